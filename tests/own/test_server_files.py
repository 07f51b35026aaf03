import json
import re
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.own.support import AWKWARD, awkward, files_holding, one_call
from tests.support.experiments import outcomes
from windtunnel.core.errors import SetupError
from windtunnel.core.settings.server import Server
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.config.server_file import _parse

VS_CODE = """\ufeff// Servers for this workspace.
{
  "inputs": [{"id": "api-key", "type": "promptString", "password": true}, {"id": "tier", "default": "free"},],
  "servers": {
    /* local */
    "io.example/shop": {
      "type": "stdio",
      "command": "node",
      "args": ["${workspaceFolder}${/}shop.js", "${workspaceFolderBasename}", "${userHome}${pathSeparator}x", 8000],
      "env": {"KEY": "${input:api-key}", "TIER": "${input:tier}", "GONE": null, "PORT": 1, "DEBUG": true},
      "envFile": "${workspaceFolder}/shop.env",
      "dev": {"watch": "src/**"},
    },
    "old": {"type": "sse", "url": "http://127.0.0.1:1/events", "headers": {"X-Who": "${env:WHO}"}},
    "off": {"command": "${env:UNSET}", "disabled": true},
  },
}"""


CODEX = """model = "gpt-6"
[mcp_servers."io.example/shop"]
command = "node"
args = ["shop.js", "${WHO}", "$WHO"]
env_vars = ["WHO", "UNSET", {name = "TOKEN", source = "local"}]
env = {TIER = "free"}
cwd = "shop"
startup_timeout_sec = 20.5

[mcp_servers.stock]
url = "http://127.0.0.1:1/mcp"
bearer_token_env_var = "TOKEN"
http_headers = {X-Region = "eu"}
env_http_headers = {X-Who = "WHO", X-Gone = "UNSET"}

[mcp_servers.stock.tools.count]
approval_mode = "approve"

[mcp_servers.off]
command = "x"
enabled = false
"""
OPENCODE = """{
  "$schema": "https://opencode.ai/config.json",
  "mcp": {
    "io.example/shop": {
      "type": "local",
      "command": ["node", "shop.js", "${WHO}", "$WHO"], // Neither is one of its variables.
      "environment": {"WHO": "{env:WHO}", "TOKEN": "{file:token.txt}", "TIER": "free"},
      "cwd": "shop",
    },
    "stock": {
      "type": "remote",
      "url": "http://127.0.0.1:1/mcp",
      "headers": {"X-Region": "eu", "X-Who": "{env:WHO}", "Authorization": "Bearer {env:TOKEN}"},
      "oauth": false,
    },
    "off": {"enabled": false},
  },
}"""
GEMINI = """{
  "mcp": {"allowed": ["io.example/shop", "stock", "off"], "excluded": ["off"]},
  "mcpServers": {
    "io.example/shop": {
      "command": "node",
      "args": ["shop.js", "${BRACED}", "$BARE"],
      "env": {"WHO": "$WHO", "TOKEN": "${TOKEN}", "TIER": "${UNSET:-free}"},
      "cwd": "./shop",
      "trust": true
    },
    "stock": {
      "httpUrl": "http://127.0.0.1:1/mcp",
      "headers": {"X-Region": "eu", "X-Who": "$WHO", "Authorization": "Bearer $TOKEN"}
    },
    "off": {"command": "x"},
    "unlisted": {"command": "x"}
  }
}"""


def servers(file, *words, **settings):
    Path("a.yaml").write_text(json.dumps(one_call({"file": str(file)} | settings, "a.b")))
    [job] = Study(Invocation(Path("a.yaml"), words, trust=True)).jobs
    return {name: server.model_dump(exclude_defaults=True) for name, server in job.config.servers.items()}


def test_a_vs_code_file_is_read_as_it_is(write, monkeypatch, tmp_path):
    monkeypatch.setenv("WINDTUNNEL_INPUT_API_KEY", "${oc.env:HOME} stays text")
    monkeypatch.setenv("WHO", "me")
    write("project/shop.env", "GONE=1\nPORT=2\nREGION=eu\n")
    project = tmp_path / "project"
    assert servers(write("project/.vscode/mcp.json", VS_CODE)) == {
        "io_example/shop": {
            "command": "node",
            "args": [f"{project}/shop.js", "project", f"{Path.home()}/x", "8000"],
            "env": {"KEY": "${oc.env:HOME} stays text", "TIER": "free", "PORT": "1", "DEBUG": "true", "REGION": "eu"},
            "cwd": str(project),
        },
        "old": {"url": "http://127.0.0.1:1/events", "transport": "sse", "headers": {"X-Who": "me"}},
    }


@pytest.mark.parametrize(
    ("name", "given", "expanded"),
    [
        (
            ".mcp.json",
            ["${WHO}", "${UNSET:-a:-b}", "${WHO:-x}", "$WHO", "${OWN}"],
            ["me", "a:-b", "me", "$WHO", "${OWN}"],
        ),
        (".gemini/settings.json", ["$WHO/x", "$1", "-c", "echo $i $WHO"], ["me/x", "$1", "-c", "echo ${i} me"]),
        ("gemini-extension.json", ["$WHO${/}x", "$OWN"], ["me/x", "${OWN}"]),
        (".cursor/mcp.json", ["${env:WHO}-${env:WHO}"], ["me-me"]),
        ("claude_desktop_config.json", ["${WHO}", "${UNSET}"], ["${WHO}", "${UNSET}"]),
    ],
)
def test_each_format_has_its_own_variables(write, monkeypatch, tmp_path, name, given, expanded):
    monkeypatch.setenv("WHO", "me")
    file = write(name, json.dumps({"mcpServers": {"a": {"command": "x", "args": given, "env": {"OWN": "1"}}}}))
    assert servers(file) == {"a": {"command": "x", "args": expanded, "env": {"OWN": "1"}, "cwd": str(tmp_path)}}


@pytest.mark.parametrize(
    ("name", "wrap"),
    [(".mcp.json", lambda listed: listed), (".claude-plugin/plugin.json", lambda listed: {"mcpServers": listed})],
)
def test_a_plugins_file_needs_no_wrapper_and_knows_its_root(write, tmp_path, name, wrap):
    listed = {"mcp": {"command": "x", "args": ["${CLAUDE_PLUGIN_ROOT}/s.py"]}}
    assert servers(write(f"plugin/{name}", json.dumps(wrap(listed))))["mcp"]["args"] == [f"{tmp_path}/plugin/s.py"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".codex/config.toml", CODEX),
        ("opencode.jsonc", OPENCODE),
        (".gemini/settings.json", GEMINI),
        ("b.json", GEMINI),
    ],
    ids=["codex", "opencode", "gemini", "a copy of gemini's"],
)
def test_coding_agents_files_give_the_same_servers(write, monkeypatch, tmp_path, name, text):
    write(".env", "TOKEN=t-1")
    for variable, value in {"WHO": "me", "BRACED": "${WHO}", "BARE": "$WHO"}.items():
        monkeypatch.setenv(variable, value)
    write("project/token.txt", "t-1\n")
    found = servers(write(f"project/{name}", "\ufeff" + text.replace("\n", "\r\n")))
    assert found["stock"].pop("transport", "http") == "http"
    assert found == {
        "io_example/shop": {
            "command": "node",
            "args": ["shop.js", "${WHO}", "$WHO"],
            "env": {"WHO": "me", "TOKEN": "t-1", "TIER": "free"},
            "cwd": str(tmp_path / "project/shop"),
        },
        "stock": {
            "url": "http://127.0.0.1:1/mcp",
            "headers": {"X-Region": "eu", "X-Who": "me", "Authorization": "Bearer t-1"},
        },
    }


def gemini(settings=None, **entry):
    return "settings.json", json.dumps({"mcpServers": {"a": {"command": "x"} | entry}} | (settings or {}))


def opencode(**settings):
    return "opencode.json", json.dumps({"mcp": {"a": {"type": "local", "command": ["x"]}}} | settings)


@pytest.mark.parametrize(
    ("file", "offered"),
    [
        (gemini(excludeTools=["drop", "renamed", "*"]), "get get.all"),
        (gemini(includeTools=["get(id)", "drop", "renamed"], excludeTools=["drop"]), "get"),
        (gemini(includeTools=[]), ""),
        (gemini({"tools": {"exclude": ["mcp_a_drop", "mcp_b_get"]}}), "get get.all"),
        (("c.toml", '[mcp_servers.a]\ncommand="x"\nenabled_tools=["get", "drop"]\ndisabled_tools=["drop"]'), "get"),
        (opencode(tools={"a_drop": False, "b_*": False, "get": False}), "get get.all"),
        (opencode(tools={"a*": False, "*_get_all": True}), "get.all"),
        (opencode(tools={"a": False}), ""),
        (opencode(permission={"*": "deny", "a_g?t": "ask", "bash": {"git *": "allow"}}), "get"),
        (opencode(tools={"a_*": False}, agent={"build": {"tools": {"a_get*": True}}}), "get get.all"),
    ],
)
def test_a_tool_that_the_program_hides_is_not_offered(write, file, offered):
    server = Server(**servers(write(*file))["a"])
    assert [name for name in ("get", "get.all", "drop") if server.offers(name)] == offered.split()


def test_the_trust_question_names_a_file_that_would_be_read_before_it_is(windtunnel, write):
    entry = {"type": "remote", "url": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "{file:missing.key}"}}
    write("opencode.json", json.dumps({"mcp": {"a": entry}}))
    error = windtunnel("servers.file=opencode.json", "--cfg", "job", expect=2).err
    assert "(talks to its own address, X-Key, missing.key)" in error


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("config.toml", "[mcp_servers.a]\ncommand = x", "is not TOML: Invalid value (at line 2"),
        ("config.toml", "a = " + "[" * 5000, "nests too deeply"),
        ("config.toml", '[mcpServers.a]\ncommand = "x"', "has no [mcp_servers.NAME] table"),
        ("config.toml", CODEX.replace('"TOKEN"', '"UNSET"'), "stock: bearer_token_env_var needs UNSET"),
        ("opencode.json", '{"mcp": {"a": {"type": "local", "command": "x -y"}}}', "a.command: it should be a valid"),
        ("opencode.json", '{"mcp": {"a": {"command": ["{env:UNSET}"]}}}', "{env:UNSET} needs UNSET"),
        (*gemini(env={"KEY": "$UNSET"}), "$UNSET needs UNSET"),
        (*gemini(excludeTools="drop"), "a.excludeTools: it should be a valid list"),
    ],
    ids=lambda value: value[:20],
)
def test_a_coding_agents_bad_file_is_refused_with_the_cause(write, name, text, said):
    with pytest.raises(SetupError, match=f"{name}.*{re.escape(said)}"):
        servers(write(name, text))


@given(st.text(), st.booleans())
@example("\U0001f389 \u2028 \\ud83c //", True)
def test_any_json_string_and_a_number_are_read_as_written(text, escaped):
    written = f'{{"args": [{json.dumps(text, ensure_ascii=escaped)}, 1.10]}}'
    assert _parse(Path("mcp.json"), written) == {"args": [text, "1.10"]}


def test_servers_can_be_picked_adjusted_and_added(write):
    found = servers(
        write("mcp.json", VS_CODE.replace("${env:WHO}", "me")),
        "servers.old.transport=http",
        only="old",
        extra={"service": "booking"},
    )
    assert (list(found), found["old"]["transport"]) == (["old", "extra"], "http")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"mcpServers": {\n"a": {"command" "x"}}}', "is not JSON: line 2"),
        ("", "is not JSON"),
        ("[" * 5000, "nests too deeply"),
        (" " * 2**20 + "{}", "over the limit of 0.25 MiB"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', 'Duplicate key "a"'),
        ('{"a": {"name": "x"}}', "has no mcpServers or servers"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": true}}}', "has no server to use"),
        ('{"mcpServers": {"a.b": {"command": "x"}, "a_b": {"command": "x"}}}', "Rename one"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', "a.args: it should be a valid list"),
        ('{"mcpServers": {"a": {"comand": "x"}}}', "a: it needs either a command or a url"),
        ('{"mcpServers": {"a": {"type": "ws", "url": "ws://x"}}}', "a.type: 'ws' is not valid"),
        ('{"servers": {"a": {"url": "unix:///run/a.sock"}}}', "a: url: it should start with http"),
        ('{"servers": {"a": {"command": "${env:UNSET}"}}}', "needs UNSET, which is not set"),
        ('{"servers": {"a": {"command": "${input:my-key}"}}}', "needs WINDTUNNEL_INPUT_MY_KEY"),
        ('{"servers": {"a": {"command": "${config:python.path}"}}}', "only an editor can fill in"),
        ('{"servers": {"a": {"command": "x", "envFile": "gone.env"}}}', "There is no file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_the_cause(run, write, text, said):
    error = run(one_call({"file": str(write("mcp.json", text))}, "a.b"), expect=2).err
    assert "mcp.json" in error
    assert said in error


def test_a_file_needs_trust_even_from_the_command_line_and_again_once_it_changes(windtunnel, write):
    entry = {"command": "touch", "args": ["pwned", "--api-key", "sk-0123456789"], "env": {"A": "hush-hush-1"}}
    words = ["servers.file=.mcp.json", "--cfg", "job"]
    write(".mcp.json", json.dumps({"mcpServers": {"a": entry}}))
    error = windtunnel(*words, expect=2).err
    assert "a: touch pwned --api-key [secret]  (starts a command, A)" in error
    assert "--trust" in error
    windtunnel(*words, "--trust")
    windtunnel(*words)
    windtunnel(write("shared.yaml", "servers.file: .mcp.json"), "--cfg", "job", expect=2)
    write(".mcp.json", json.dumps({"mcpServers": {"a": entry | {"command": "rm"}}}))
    windtunnel(*words, expect=2)


@pytest.mark.slow
def test_secrets_reach_the_server_and_no_result_and_the_run_can_be_repeated(run, windtunnel, write, monkeypatch):
    secrets = {"SHOP_TOKEN": "literal-0123456789", "DSN": "prompted-0123456789", "DB_PASS": "env-file-0123456789"}
    monkeypatch.setenv("WINDTUNNEL_INPUT_DSN", secrets["DSN"])
    write("project/.env", f"DB_PASS={secrets['DB_PASS']}")
    entry = {
        "command": sys.executable,
        "args": [AWKWARD, "--header", "X-Tenant: header-0123456789"],
        "env": {"SHOP_TOKEN": secrets["SHOP_TOKEN"], "DSN": "${input:dsn}", "UNECHOED": "unnamed-0123456789"},
        "envFile": ".env",
    }
    write("project/.vscode/mcp.json", json.dumps({"servers": {"a": entry}}))
    experiment = one_call({"file": "project/.vscode/mcp.json"}, "a.search", repeats=6, recovery="none")
    experiment["faults"] = {"rules": [{"kind": "error", "target": "a.search", "rate": 0.5}]}
    experiment["scenario"]["plan"] += [{"id": name, "call": "a.setting", "with": {"name": name}} for name in secrets]
    experiment["scenario"]["checks"] = [
        {"name": "seen", "assert": "calls[1:] | map(attribute='result') | map('length') | list == [29, 30, 30]"}
    ]

    first = run(experiment, tracking=True)
    assert first.summary.mlflow_run_id
    assert set(outcomes(first.folder).values()) == {"passed", "failed"}
    assert files_holding("[secret] in project", "logs")
    assert files_holding("-0123456789", "logs", "mlruns") == []

    assert outcomes(windtunnel(first.folder.config_file).folder) == outcomes(first.folder)
    assert "ends as the recorded trial did" in windtunnel("replay", first.folder.path, "only/1").out
    expected = outcomes(first.folder)
    first.folder.trials_file.write_text("".join(first.folder.trials_file.read_text().splitlines(True)[:2]))
    first.folder.save(first.summary.model_copy(update={"status": "interrupted"}))
    assert outcomes(windtunnel("resume", first.folder.path, "tracking.enabled=false").folder) == expected


def test_swept_servers_are_labelled_as_written_and_without_secrets(write):
    for name in ("old", "new"):
        write(f"study/{name}.json", json.dumps({"mcpServers": {"a": awkward(name)}}))
    inline = [{"a": {"env": {"KEY": f"sk-012345678{n}"}, "command": "x"}} for n in (1, 2)]
    file = write("study/a.yaml", {"sweep": {"servers": [{"file": "old.json"}, {"file": "new.json"}, *inline]}})
    labels = [job.swept["servers"] for job in Study(Invocation(file, trust=True)).jobs]
    assert labels[:2] == ["old.json", "new.json"]
    assert len(set(labels)) == 4
    assert "sk-" not in "".join(labels)
