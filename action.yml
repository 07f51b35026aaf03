name: Windtunnel
description: Try every fault on a recorded agent, and fail the job if it does new harm.

inputs:
  directory:
    description: The folder that holds the *.windtunnel.yaml files.
    default: .
  arguments:
    description: More words for `windtunnel test`, such as a file or `explore.target=stripe.*`.
    default: ""
  artifact:
    description: The name under which the report is kept. Each job of a workflow needs its own.
    default: windtunnel

runs:
  using: composite
  steps:
    - name: Install Windtunnel
      shell: bash
      # In an environment of its own, which stays off the PATH so that the agent keeps the job's Python and packages.
      run: |
        python3 -m venv "$RUNNER_TEMP/windtunnel-uv"
        "$RUNNER_TEMP/windtunnel-uv/bin/pip" install --quiet uv
        uv="$RUNNER_TEMP/windtunnel-uv/bin/uv"
        "$uv" venv --quiet --clear --no-project --python '>=3.11' "$RUNNER_TEMP/windtunnel"
        cd "$GITHUB_ACTION_PATH"
        "$uv" pip install --quiet --python "$RUNNER_TEMP/windtunnel" --constraint constraints.txt .

    - name: Allow isolation
      shell: bash
      # Ubuntu 24.04 bars an ordinary user from the namespaces in which the agent is run.
      run: |
        if grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        fi

    - name: Test
      shell: bash
      working-directory: ${{ inputs.directory }}
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        COLUMNS: "120"
      # The output quotes the agent, so GitHub must read no command in the log and no Markdown in the summary.
      run: |
        read -r -d '' -a words <<< "$ARGUMENTS" || true
        token=$("$RUNNER_TEMP/windtunnel/bin/python" -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$token"
        status=0
        "$RUNNER_TEMP/windtunnel/bin/windtunnel" test --trust --junit logs/junit.xml tracking.enabled=false "${words[@]}" \
          2> >(tee "$RUNNER_TEMP/windtunnel.err" >&2) | tee "$RUNNER_TEMP/windtunnel.out" || status=$?
        echo "::$token::"
        shown=$RUNNER_TEMP/windtunnel.out
        [ -s "$shown" ] || shown=$RUNNER_TEMP/windtunnel.err
        { printf '## Windtunnel\n\n'; sed 's/^/    /' "$shown"; } >> "$GITHUB_STEP_SUMMARY"
        exit "$status"

    - name: Keep the report
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: |
          ${{ inputs.directory }}/logs/**/report.html
          ${{ inputs.directory }}/logs/junit.xml
        if-no-files-found: ignore
