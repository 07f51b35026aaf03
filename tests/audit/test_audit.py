import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.own.standins import mcp, serving, text
from tests.own.support import files_holding
from tests.support.peers import peer
from windtunnel.core.operation import Operation
from windtunnel.runner.audit.arguments import made_up
from windtunnel.runner.cli.main import main

SHOP = Path(__file__).with_name("shop.py")
READS = {"annotations": {"readOnlyHint": True}}


@pytest.fixture
def audit(capfd, monkeypatch):
    monkeypatch.setattr("windtunnel.runner.audit.examination.IDLE_SECONDS", 0.01)
    monkeypatch.setattr("windtunnel.runner.audit.examination.SETTLE_SECONDS", 0)

    def start(*words, expect=0):
        """The findings, or what was said if it was refused."""
        shutil.rmtree("logs", ignore_errors=True)
        status, said = main(["audit", *map(str, words)]), capfd.readouterr()
        assert status == expect, said.out + said.err
        assert " \n" not in said.out
        return (
            said.err if status == 2 else json.loads(next(Path("logs/audits").glob("*/audit.json")).read_text())["tools"]
        )

    return start


def shop(*words):
    return ["--", sys.executable, "-S", SHOP, *words]


def verdicts(tools):
    return {name: " ".join(filter(None, [each["verdict"], each["false_hint"]])) for name, each in tools.items()}


def test_each_kind_of_tool_gets_its_verdict_amid_values_that_change_by_themselves(audit):
    expected = {
        "delete_user": "safe",
        "peek": "repeats readOnlyHint",
        "status": "read_only",
        "prose": "read_only",
        "mark_read": "safe readOnlyHint",
        "cached": "unknown",
        "find": "read_only",
        "pay": "repeats",
        "top_up": "repeats idempotentHint",
        "set_limit": "safe",
        "set_logged": "safe",
        "create_user": "safe",
        "send_mail": "unknown",
        "refund": "unknown",
        "crash": "unknown",
    }
    tools = audit("--trust", *shop("memory", *[name for name in expected if name != "crash"]), expect=1)
    tools |= audit("--trust", *shop("memory", "crash"))
    assert verdicts(tools) == expected
    assert tools["top_up"]["evidence"].endswith("went from 0 to 5. After the second, it went from 5 to 10.")
    assert "The second was refused" in tools["create_user"]["evidence"]
    assert "that can't be done" in tools["refund"]["evidence"]
    assert "out of memory" in tools["crash"]["evidence"]
    assert not Path("requests.jsonl").exists()


def test_a_figure_in_prose_is_told_from_the_uptime_beside_it(audit):
    tools = audit("--trust", *shop("memory", "prose", "top_up"), expect=1)
    assert verdicts(tools) == {"prose": "read_only", "top_up": "repeats idempotentHint"}


def test_with_no_read_only_tool_a_journal_of_calls_is_no_effect_beside_a_real_one(audit):
    assert verdicts(audit("--trust", *shop("sqlite", "set_logged"))) == {"set_logged": "safe"}


def test_a_database_is_compared_by_its_rows(audit):
    tools = audit("--trust", *shop("sqlite", "set_limit", "top_up"), expect=1)
    assert verdicts(tools) == {"set_limit": "safe", "top_up": "repeats idempotentHint"}
    assert "the file shop.db (t) gained an item" in tools["top_up"]["evidence"]


def test_it_lists_the_tools_and_asks_and_a_relative_script_is_found(audit, write):
    write("here.py", f"import runpy; runpy.run_path({str(SHOP)!r})")
    said = audit("--", sys.executable, "-S", "here.py", "memory", "status", "pay", expect=2)
    for line in (
        "status  (marked read-only",
        "pay  (may write",
        "no sandbox",
        str(Path("here.py").absolute()),
        "--trust",
    ):
        assert line in said
    assert not Path("logs").exists()


@pytest.mark.parametrize("kind", ["url", "file"])
def test_a_running_server_has_only_the_named_tools_written_to_and_its_secrets_kept(audit, write, kind):
    made, key = [], "sk-0123456789abcdef"

    def call(name, arguments):
        made.extend([(name, arguments)] * (name != "list"))
        return text("\n".join(f"<script>\x1b[2J{key}" for _ in made))

    with serving(mcp(call, [{"name": "list", **READS}, "pay", "shred"])) as url:
        entry = {"url": url, "headers": {"X-Api-Key": key}}
        where = f"{url}/?token={key}" if kind == "url" else write("mcp.json", json.dumps({"mcpServers": {"s": entry}}))
        assert verdicts(audit("--trust", where)) == {"list": "read_only", "pay": "unknown", "shred": "unknown"}
        assert made == []
        tools = audit("--trust", "--tool", "p*", "--arguments", write("a.yaml", "pay: {order: 7}"), where)
    assert made == [("pay", {"order": 7})] * 2
    assert verdicts(tools) == {"list": "read_only", "pay": "repeats", "shred": "unknown"}
    assert files_holding("&lt;script&gt;", "logs")
    assert files_holding("0123456789", "logs") == []


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--tool", "pey", *shop("memory", "pay")], "--tool pey matches no tool. Did you mean 'pay'?"),
        (["--arguments", "typo.yaml", *shop("memory", "pay")], "there is no tool 'pey'"),
        (["--arguments", "flat.yaml", *shop("memory", "pay")], "line 1: pay must be a mapping"),
        (shop("memory"), "no tools to audit"),
        (["--", "no-such-program"], "can't run no-such-program"),
        (["gone.json"], "There is no file"),
        (["ws://127.0.0.1:1"], "Give one http(s) URL"),
    ],
)
def test_bad_input_is_refused_with_the_cause(audit, write, words, said):
    write("typo.yaml", "pey: {}")
    write("flat.yaml", "pay: 5")
    assert said in audit("--trust", *words, expect=2)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "examples": ["A-1"], "default": "B"}, "A-1"),
        ({"type": "string", "default": "B", "enum": ["C", "B"]}, "B"),
        ({"anyOf": [{"type": "null"}, {"enum": ["C"]}], "default": None}, "C"),
        ({"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5}, 15),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5),
        ({"type": ["null", "string"], "minLength": 9}, "audit-xxx"),
        ({"type": "array", "minItems": 2, "items": {"type": "string", "format": "date"}}, ["2001-01-01"] * 2),
        ({"$ref": "#/$defs/Leg"}, {"to": "audit"}),
        (
            {"allOf": [{"$ref": "#/$defs/Leg"}, {"required": ["n"], "properties": {"n": {"const": 2}}}]},
            {"to": "audit", "n": 2},
        ),
    ],
)
def test_made_up_arguments_fit_the_schema(schema, value):
    leg = {
        "type": "object",
        "properties": {"to": {"type": "string"}, "then": {"$ref": "#/$defs/Leg"}},
        "required": ["to"],
    }
    tool = Operation("s", "t", "", {"properties": {"x": schema}, "required": ["x"], "$defs": {"Leg": leg}})
    assert made_up(tool) == {"x": value}
    tool.check_arguments(made_up(tool))


@pytest.mark.slow
def test_every_write_of_the_published_memory_server_is_safe(audit):
    script = peer("@modelcontextprotocol/server-memory") / "dist/index.js"
    tools = audit("--trust", "--", "env", "MEMORY_FILE_PATH={{ workdir }}/memory.jsonl", "node", script)
    assert sorted(verdicts(tools).values()) == ["read_only"] * 3 + ["safe"] * 6
