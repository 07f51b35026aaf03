"""The commands and their flags. Each imports its work when it is run, so that help and errors come at once."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from windtunnel.runner.config.jobs import Invocation
    from windtunnel.runner.study_results import Results

Handler = Callable[..., int]

_WORDS = "[FILE.yaml] [key=value ...]"
_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_PATH = click.Path(path_type=Path, readable=False)

_folder = click.argument("folder", metavar="DIR", type=_PATH)
_trust = click.option("--trust", is_flag=True, help="Let a file start commands and name addresses, without asking.")
_config_dir = click.option(
    "--config-dir", "-cd", "--config-path", "-cp", type=_PATH, metavar="DIR", help="Your own options for any group."
)


class _Program(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`run` needs no name, and flags may stand before the name of another command."""
        valued = {
            name for flag in run.params if isinstance(flag, click.Option) and not flag.is_flag for name in flag.opts
        }
        words = (at for at, word in enumerate(args) if word[:1] != "-" and not (at and args[at - 1] in valued))
        at = next(words, None)
        if at is not None and (advice := _advice_to_record(args[:at], args[at:])):
            from windtunnel.core.errors import SetupError

            raise SetupError(advice)
        if at is not None and args[at] in self.commands:
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif not {"-h", "--help", "--version"} & set(args):
            args = ["run", *args]
        else:
            args = [word for word in args if word in ("-h", "--help", "--version")]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _advice_to_record(flags: Sequence[str], words: Sequence[str]) -> str | None:
    """For someone who gave their agent's command, or looks for a command that sets things up."""
    first = words[0]
    if first in program.commands or re.search(r"=|^~|\.ya?ml$", first, re.I):
        return None
    if first == "init":
        opening, agent = "There is no init, since `record` writes the config.", "COMMAND"
    elif "--" in flags or (len(words) > 1 and shutil.which(first)):
        opening, agent = f"'{first}' is not a command of Windtunnel's.", shlex.join(words)
    else:
        return None
    from windtunnel.runner.terminal import command

    steps = f"  {command('record', '--', agent)}\n  {command('test')}"
    return f"{opening} To test your agent, record one real run of it, and then test that:\n{steps}"


@click.group(
    cls=_Program,
    subcommand_metavar=f"[COMMAND] {_WORDS}",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit: 0 done, 1 a gate failed, 2 bad config or set-up, 3 incomplete, 130 interrupted.",
)
@click.version_option(package_name="agent-windtunnel", message="Windtunnel %(version)s")
def program() -> None:
    """Windtunnel breaks an agent's calls, and grades what really happened.

    \b
      windtunnel record -- python agent.py      run it once, for real
      windtunnel test                           play that back under every fault

    An experiment is one option from each group in `list`, and is logged to MLflow. The default model needs no key.
    With no command, it runs:

    \b
      python -m runner scenario=conference architecture=third model=gpt-4o
      python -m runner -m protocol=mcp,a2a faults=flaky repeats=5      sweep, and compare
      python -m runner experiment=double-booking                       a ready-made study
      python -m runner my-experiment.yaml recovery.timeout=2 --trust   a file; the line wins

    Each command has its own --help. `run --help` lists --json, --junit and Hydra's flags.
    """
    from windtunnel.runner.config.env_file import load_env_file

    load_env_file()


def _is_file(word: str) -> bool:
    from windtunnel.core.errors import SetupError, suggestion

    if "=" in word or word.startswith("~"):
        return word.lower().endswith((".yaml", ".yml")) and ("=" not in word or Path(word).exists())
    if word.lower().endswith((".yaml", ".yml")) or Path(word).is_file():
        return True
    raise SetupError(f"'{word}' is not a command, a YAML file or key=value. {suggestion(word, program.commands)}")


def _invocation(words: Sequence[str], **flags: Any) -> "Invocation":
    from windtunnel.core.errors import SetupError
    from windtunnel.runner.config.jobs import Invocation

    files = list(filter(_is_file, words))
    if len(files) > 1:
        raise SetupError(f"Give one experiment file, not {len(files)}.")
    return Invocation(Path(files[0]) if files else None, [word for word in words if word not in files], **flags)


def _composes(handler: Handler) -> Handler:
    """For a command that takes a file, overrides and Hydra's flags. It is given them as an Invocation."""

    @click.argument("words", nargs=-1, metavar=_WORDS)
    @click.option("--multirun", "-m", is_flag=True, help="Sweep the keys that are given several values.")
    @click.option("--run", "-r", is_flag=True, expose_value=False, hidden=True)
    @_trust
    @_config_dir
    @click.option("--config-name", "-cn", default="config", metavar="NAME", help="Hydra's primary config.")
    @click.option("--cfg", "-c", type=click.Choice(["job", "hydra", "all"]), help="Show the config, and run nothing.")
    @click.option("--package", "-p", metavar="KEY", help="With --cfg, show only this part.")
    @click.option("--resolve", "resolved", is_flag=True, help="With --cfg, resolve interpolations.")
    @click.option("--info", "-i", type=click.Choice(_TOPICS), is_flag=False, flag_value="all", help="Hydra's state.")
    @click.option("--hydra-help", is_flag=True, help="Hydra's own help.")
    @wraps(handler)
    def command(words: Sequence[str], hydra_help: bool, **flags: Any) -> int:
        if handler.__name__ == "serve":
            flags["service"] = next((word for word in words if not re.search(r"=|^~|\.ya?ml$", word, re.I)), None)
            words = [word for word in words if word != flags["service"]]
        composing = {name: flags.pop(name) for name in ("multirun", "trust", "config_dir", "config_name")}
        showing = {name: flags.pop(name) for name in ("cfg", "package", "resolved", "info")}
        invocation = _invocation(words, **composing)
        if showing["cfg"] or showing["info"] or hydra_help:
            from windtunnel.runner.cli import inspect

            return inspect.main(invocation, **showing)
        if showing["package"] or showing["resolved"]:
            raise click.UsageError("--package and --resolve go with --cfg.")
        return handler(invocation, **flags)

    return command


def _reports(handler: Callable[..., "Results"]) -> Handler:
    """For a command that ends in results."""

    @click.option("--json", "as_json", is_flag=True, help="Print the results as JSON. All else goes to standard error.")
    @click.option("--junit", type=_PATH, metavar="FILE", help="Write the results as JUnit XML.")
    @wraps(handler)
    def command(*arguments: Any, as_json: bool, junit: Path | None, **flags: Any) -> int:
        from windtunnel.runner.terminal import writing

        with writing("stderr" if as_json else "all"):
            results = handler(*arguments, **flags)
        if as_json:
            click.echo(json.dumps(results.to_dict(), indent=2))
        if junit:
            from windtunnel.runner.report.junit import write_junit

            write_junit(results, junit)
        return results.exit_status

    return command


def _announced(results: "Results") -> "Results":
    from windtunnel.runner.cli.outcome import announce

    announce(results)
    return results


def _if_begun(results: "Results") -> "Results":
    """An exploration that stopped before it had a cell has nothing to show but the reason."""
    from windtunnel.core.errors import SetupError

    run, *others = results.runs
    if run.summary.reason and not (others or results.problems or (run.fault_map and run.fault_map.rows)):
        raise SetupError(run.summary.reason)
    return results


@program.command(short_help="Run one config, or a sweep. This is the default.")
@_composes
@_reports
def run(invocation: "Invocation") -> "Results":
    """Run one config, or a sweep.

    Groups: scenario, servers, architecture, registry, protocol, model, faults, recovery. `list` shows their options.

    Settings: name, seed, repeats, cases, concurrency, limits.*, budget, gates.*, tracking.*
    """
    from windtunnel.runner.config.jobs import Study

    study = Study(invocation)
    assert study.jobs  # An error in the config waits for no other import.
    from windtunnel.runner.execution.sweeps.study import run_study

    return _announced(run_study(study))


@program.command("list")
@_config_dir
def list_options(config_dir: Path | None) -> int:
    """Show each group's options, and the experiments."""
    from windtunnel.runner.cli import options

    return options.main(config_dir)


@program.command()
@_composes
@click.option(
    "--fail-on-harm", is_flag=True, help="Exit with 1 if a write is repeated, or the user is told what is false."
)
@_reports
def explore(invocation: "Invocation", fail_on_harm: bool) -> "Results":
    """Try every fault at every call, and map what breaks."""
    from windtunnel.runner.config.jobs import Study
    from windtunnel.runner.execution.diagnosis.study import run_exploration

    results = run_exploration(Study(invocation), "explore", fails_on_harm=fail_on_harm)
    return _announced(_if_begun(results))


@program.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", default="agent", metavar="NAME", help="What the two files are called. By default, agent.")
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND ...")
def record(name: str, words: Sequence[str]) -> int:
    """Run your agent once, for real, and record its calls for `test`.

    It writes NAME.windtunnel.yaml and NAME.recording.jsonl, which hold no credential and are meant to be committed.
    The agent really calls its model and its services, so point it at test accounts.
    """
    from windtunnel.runner.cli import record

    return record.main(name, words)


@program.command(short_help="Try every fault on a recorded agent, with no key.")
@click.argument("words", nargs=-1, metavar="[FILE ...] [key=value ...]")
@click.option("--live", multiple=True, metavar="NAME", help="Really call `model`, or a server. It can be repeated.")
@click.option("--accept", is_flag=True, help="List the harm that is found as `known`, so that only new harm fails.")
@_trust
@_config_dir
@_reports
def test(words: Sequence[str], live: Sequence[str], accept: bool, trust: bool, config_dir: Path | None) -> "Results":
    """Try every fault on a recorded agent, with no key and no real service.

    With no FILE, it takes each *.windtunnel.yaml here that has a `recording`.

    It exits with 1 if a write is repeated or the user is told what is false, and with 3 if it can't tell, as when the
    agent no longer follows its recording.
    """
    from windtunnel.runner.execution.diagnosis.testing import run_tests

    files = [word for word in words if _is_file(word)]
    invocation = _invocation([word for word in words if word not in files], trust=trust, config_dir=config_dir)
    return _announced(_if_begun(run_tests([*map(Path, files)], invocation, accept=accept, live=live)))


@program.command()
@click.argument("words", nargs=-1, required=True, metavar="[model=NAME] (-- COMMAND ... | URL | SERVER-FILE)")
@click.option("--trust", is_flag=True, help="Call the tools without asking.")
@click.option("--tool", "globs", multiple=True, metavar="GLOB", help="The writing tools to call. It can be repeated.")
@click.option("--arguments", type=_PATH, metavar="FILE", help="YAML or JSON: the arguments to use, by tool.")
@click.option(
    "--start-timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="How long the server may take to start.",
)
def audit(
    words: Sequence[str], trust: bool, globs: Sequence[str], arguments: Path | None, start_timeout: float | None
) -> int:
    """Find which tools of an MCP server are safe to retry.

    It calls each tool twice, and compares what the read-only tools and the server's files show. It exits with 1 if a
    tool's readOnlyHint or idempotentHint is false.

    A command's changes to files are thrown away, but a database that it connects to is real. At a URL or in a server
    file it calls only the read-only tools and those named by --tool. With model=NAME, a model proposes the arguments.
    """
    from windtunnel.runner.cli import audit

    return audit.main(words, globs, arguments, start_timeout, trust=trust)


@program.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=_PATH)
@click.option("--fail-on-regression", is_flag=True, help="Given BASELINE CANDIDATE, exit with 1 if it is worse.")
@_reports
def compare(folders: Sequence[Path], fail_on_regression: bool) -> "Results":
    """Compare stored runs, trial by trial."""
    from windtunnel.runner.cli import compare

    return compare.main(list(folders), fail_on_regression)


@program.command()
@_folder
@click.argument("trial")
@click.option("--shrink", is_flag=True, help="Find the fewest faults with which it fails in the same way.")
@_trust
def replay(folder: Path, trial: str, shrink: bool, trust: bool) -> int:
    """Run one trial again with the same faults.

    TRIAL is CASE/REPEAT, a case's name, or a request id.
    """
    from windtunnel.runner.cli import replay

    return replay.main(folder, trial, shrink=shrink, trust=trust)


@program.command()
@_folder
@click.argument("words", nargs=-1, metavar="[key=value ...]")
@_trust
@_config_dir
@click.option("--allow-edits", is_flag=True, help="Go on although a file that earlier trials ran on has changed.")
@_reports
def resume(folder: Path, words: Sequence[str], trust: bool, config_dir: Path | None, allow_edits: bool) -> "Results":
    """Finish a run or a sweep that was stopped.

    It runs the trials that are missing or that met overload, and uploads what MLflow lacks. budget, tracking.* and the
    launcher can be changed. repeats=N adds repeats up to N in all, even to a finished one.
    """
    from windtunnel.runner.execution.resume import resume

    return _announced(resume(folder, words, trust=trust, config_dir=config_dir, allow_edits=allow_edits))


@program.command()
@_folder
@click.argument("words", nargs=-1, metavar=_WORDS)
@_trust
@_config_dir
@_reports
def rescore(folder: Path, words: Sequence[str], trust: bool, config_dir: Path | None) -> "Results":
    """Score stored trials again, under edited checks.

    It writes a new folder, and calls no service and no agent. Of FILE.yaml it takes what judges a trial: the checks,
    let, scores, claims_done, each case's expect, and the gates.
    """
    from windtunnel.runner.execution.rescore import rescore

    return _announced(rescore(folder, _invocation(words, trust=trust, config_dir=config_dir)))


@program.command(options_metavar="[OPTIONS] [SERVICE]")
@_composes
def serve(invocation: "Invocation", service: str | None) -> int:
    """Serve a scenario as an A2A agent, or one service.

    Settings: host, port, protocol, serve.*
    """
    from windtunnel.runner.cli import serve

    return serve.main(invocation, service)


@program.command()
@_composes
def chat(invocation: "Invocation") -> int:
    """Chat in the browser with an agent found by mDNS."""
    from windtunnel.runner.cli import chat

    return chat.main(invocation)


@program.command()
@click.argument("words", nargs=-1, metavar="[host=HOST] [port=PORT] [tracking.uri=URI]")
def ui(words: Sequence[str]) -> int:
    """Open MLflow on your runs."""
    from windtunnel.runner.cli import ui

    return ui.main(words)


@program.command()
def schema() -> int:
    """Print the JSON Schema of experiment files."""
    from windtunnel.runner.config.schema import experiment_schema

    click.echo(json.dumps(experiment_schema(), indent=1))
    return 0
