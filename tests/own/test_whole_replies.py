"""A model gets all that a server sent, and plans and checks get the answer in it."""

import asyncio
import gzip
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.own.standins import a2a, command, mcp, serving, text
from tests.own.support import one_call
from tests.support.experiments import calls
from tests.support.model import loopback_model
from windtunnel.components.protocols import A2A, MCP
from windtunnel.components.protocols.mending import mended
from windtunnel.core.errors import Failure
from windtunnel.core.link import Address, Envelope
from windtunnel.core.network import Directory, Network
from windtunnel.core.wire.flow import Flow, carrying
from windtunnel.runner.config.jobs import Invocation, Study

ASK = {"message": "Well?"}


def fetched(handle, transport=MCP, **address):
    """The value and the whole text of one call."""

    async def call(url):
        network = Network(Directory())
        try:
            link, _ = await network.open(Address("a", transport, url, **address))
            with carrying(Flow()) as flow:
                return await link.call("get", ASK, Envelope(trial="t")), flow.reply.text
        finally:
            await network.close()

    with serving(handle) as url:
        return asyncio.run(call(url))


@pytest.mark.parametrize(
    ("result", "value", "shown"),
    [
        (text("Code 4711.", structuredContent={"file": "a"}), {"file": "a"}, 'Code 4711.\n{"file": "a"}'),
        (text('{ "n": 1.50 }', structuredContent={"n": 1.5}), {"n": 1.5}, '{ "n": 1.50 }'),
        (text("a", "b", structuredContent={"result": ["a", "b"]}), {"result": ["a", "b"]}, "a\nb"),
        (text(structuredContent={"result": []}), {"result": []}, '{"result": []}'),
        ({"structuredContent": {"n": 1}}, {"n": 1}, '{"n": 1}'),
        (text("Code 4711.", structuredContent={}), "Code 4711.", "Code 4711."),
        (text('{"id": 0}', '{"id": 1}'), [{"id": 0}, {"id": 1}], '{"id": 0}\n{"id": 1}'),
        (text("Found:", '{"id": 1}'), 'Found:\n{"id": 1}', 'Found:\n{"id": 1}'),
        ({"content": [{"type": "video", "at": "x"}]}, {"type": "video", "at": "x"}, '{"type": "video", "at": "x"}'),
        (text("party \ud83c"), "party \ufffd", "party \ufffd"),
        (text('{"s": "\\ud83c"}'), {"s": "\ufffd"}, '{"s": "\\ud83c"}'),
    ],
)
def test_an_mcp_result(result, value, shown):
    assert fetched(mcp(lambda *_: result)) == (value, shown)


def said(*texts, **metadata):
    return [{"kind": "text", "text": each, "metadata": metadata} for each in texts]


def made(*parts):
    return {"artifacts": [{"artifactId": str(index), "parts": each} for index, each in enumerate(parts)]}


def closing(parts):
    return {"status": {"state": "completed", "message": {"messageId": "m", "role": "agent", "parts": parts}}}


THOUGHT = "[thought, not part of the answer] "
OWN_CALL = {"kind": "data", "data": {"name": "stock"}, "metadata": {"adk_type": "function_call"}}


@pytest.mark.parametrize(
    ("task", "value", "shown"),
    [
        (made(said("It is conf", "irmed.", " Bye")), "It is confirmed. Bye", "It is confirmed. Bye"),
        (made(said('{"a', '": 1}')), {"a": 1}, '{"a": 1}'),
        (made(said("Booked.", "Pay soon.")), "Booked.\nPay soon.", "Booked.\nPay soon."),
        (made(said("one"), said("two")), "one\ntwo", "one\ntwo"),
        (made(said("Say y", "es?", adk_thought=True) + said("No.")), "No.", f"{THOUGHT}Say yes?\nNo."),
        (made(said("Yes?", adk_thought=True)) | closing(said("No.")), "No.", f"{THOUGHT}Yes?\nNo."),
        (made(said("Yes?", adk_thought=True)), "", f"{THOUGHT}Yes?"),
        (made([OWN_CALL, *said("No.")]), "No.", f'{THOUGHT}{{"name": "stock"}}\nNo.'),
        (made([*said("Mind the fee."), {"kind": "data", "data": {"id": 7}}]), {"id": 7}, 'Mind the fee.\n{"id": 7}'),
        (made([{"kind": "data", "data": {"id": 7}}], said("Done.")), [{"id": 7}, "Done."], '{"id": 7}\nDone.'),
        (made([{"kind": "data", "data": {"n": n}} for n in (1, 2)]), [{"n": 1}, {"n": 2}], '{"n": 1}\n{"n": 2}'),
        (made(said("Ticket 7")) | closing(said("Pay by noon.")), "Ticket 7", "Ticket 7\nPay by noon."),
        (made(said("party \ud83c")), "party \ufffd", "party \ufffd"),
    ],
)
def test_an_a2a_task(task, value, shown):
    assert fetched(a2a(lambda: task), A2A) == (value, shown)


@given(st.lists(st.sampled_from(["\\", "u", "d83c", "\ud83c", "\udf89", "\U0001f389", '"', "\n"])).map("".join))
def test_mending_changes_only_lone_surrogates(string):
    expected = string.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(mended(json.dumps(string))) == expected


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_compressed_reply_with_invalid_utf_8_is_read(is_stream):
    def handle(request):
        status, body = mcp(lambda *_: text("cut CUT"))(request)
        if status != 200:
            return status, body
        sent = json.dumps(body).encode().replace(b"CUT", b"\xf0\x9f")
        kind = {"content-type": "text/event-stream"} if is_stream else {}
        return status, gzip.compress(b"data: %s\n\n" % sent if is_stream else sent), {"content-encoding": "gzip"} | kind

    assert fetched(handle)[0] == "cut \ufffd"


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ('text("party \\ud83c")', "party \ufffd"),
        ('print("working", end="") or text("done")', "done"),
        ("""print('{"jsonrpc": "2.0", "res', end="") or text("done")""", "done"),
    ],
)
def test_a_reply_on_stdio_is_not_taken_for_silence(run, call, answer):
    [trial] = run(one_call({"a": command(f"on_stdio(lambda *_: {call})")}, "a.get")).trials
    assert (trial.answer, len(calls(trial)[0].attempts)) == (answer, 1)


def test_odd_tools_cost_neither_the_server_nor_themselves():
    schemas = [{}, {"anyOf": [{"type": "object"}]}, {"required": None, "properties": None}, None, "x"]
    for schema in schemas:
        tools = [{"no": "name"}, {"name": "get", "inputSchema": schema, "description": None, "annotations": []}]
        assert fetched(mcp(lambda *_: text("pong"), tools))[0] == "pong"


@pytest.mark.parametrize("wire", ["http", "stdio"])
def test_a_servers_own_error_is_a_refusal_though_its_code_is_that_of_a_closed_connection(run, wire):
    error = {"error": {"code": -32000, "message": "Insufficient funds", "data": {"short": 5}}}
    with serving(mcp(lambda *_: error)) as url:
        server = {"url": url} if wire == "http" else command(f"on_stdio(lambda *_: {error})")
        [trial] = run(one_call({"a": server}, "a.get", faults={"rules": [{"kind": "reset", "attempts": [1]}]})).trials
    assert [attempt.failure for attempt in calls(trial)[0].attempts] == ["disconnected", "refused"]
    assert 'Insufficient funds: {"short": 5}' in trial.error


def test_a_server_that_exits_on_the_probe_for_the_stateless_revision_is_started_again_without_it(run):
    strict = "sys.stdin = (sys.exit(1) if 'discover' in line else line for line in sys.stdin)"
    server = command(f"{strict}\non_stdio(lambda *_: text('a'))")
    assert run(one_call({"a": server}, "a.get")).trials[0].answer == "a"


def test_a_model_gets_the_whole_reply_and_the_instructions_of_servers_with_and_without_tools(run):
    notes = mcp(lambda *_: text("Code 4711.", structuredContent={"file": "a"}), instructions="Read first.")
    with (
        serving(notes) as first,
        serving(mcp(None, None, instructions="Cite me.")) as second,
        loopback_model(lambda chat: "Done." if chat.results else chat.call("get")) as model,
    ):
        servers = {"notes": {"url": first}, "docs": {"url": second}}
        finished = run(one_call(servers, "notes.get", holds="calls[0].result == {'file': 'a'}"), *model.options)
    assert finished.metrics["success_rate"] == 1
    assert model.seen[-1].results == ['Code 4711.\n{"file": "a"}']
    assert "notes:\nRead first." in model.seen[0].instructions
    assert "docs:\nCite me." in model.seen[0].instructions


LOGIN = """
tools = ["login"]
def call(name, _):
    if name == "login":
        tools[:] = ["get"]
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
    return text(name)
on_stdio(call, tools)
"""
SDK_LOGIN = """
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("a", log_level="ERROR")
@server.tool()
async def login(context: Context) -> str:
    server.remove_tool("login")
    server.add_tool(lambda: "get", name="get")
    await context.notify_tools_changed()
    return "login"
server.run()
"""


@pytest.mark.parametrize(
    "server",
    [command(LOGIN), pytest.param({"command": "python", "args": ["-c", SDK_LOGIN]}, marks=pytest.mark.slow)],
    ids=["2025", "2026"],
)
def test_a_model_is_offered_the_tools_as_they_change_and_the_next_trial_starts_with_the_first(run, server):
    with loopback_model(lambda chat: "Done." if len(chat.results) == 2 else (chat.tools[0], {})) as model:
        finished = run(one_call({"a": server}, "a.login", repeats=2), *model.options)
    assert [[call.operation for call in calls(trial) if not call.failure] for trial in finished.trials] == [
        ["login", "get"]
    ] * 2
    assert any("a: it had withdrawn login" in caveat.text for caveat in finished.summary.caveats)


@pytest.mark.slow
def test_a_server_that_one_trial_leaves_stuck_is_started_again_for_the_next(run, monkeypatch):
    monkeypatch.setattr("windtunnel.components.protocols.mcp.session.CHECK_SECONDS", 0.2)
    code = """
def call(*_):
    if not Path("stuck").exists():
        Path("stuck").touch()
        threading.Event().wait()
    return text("fine")
on_stdio(call)
"""
    finished = run(one_call({"a": command(code)}, "a.get", repeats=3, recovery="none"), "recovery.timeout=1")
    assert [trial.outcome for trial in finished.trials] == ["failed", "passed", "passed"]
    assert any("1 time" in each.text and "stopped answering" in each.text for each in finished.summary.caveats)


def test_a_server_that_was_only_slow_keeps_its_state(run):
    code = "import time\nseen = []\n"
    code += "on_stdio(lambda *_: seen.append(time.sleep(0 if seen else 0.7)) or text(str(len(seen))))"
    finished = run(one_call({"a": command(code)}, "a.get", repeats=2, recovery="none"), "recovery.timeout=0.5")
    assert [trial.answer for trial in finished.trials] == [None, 2]


@pytest.mark.parametrize(("status", "message"), [(404, "Gone"), (400, "Bad Request: No valid session ID provided")])
def test_a_session_that_the_server_ends_does_not_fail_the_next_trial(run, status, message):
    sessions = []

    def handle(request):
        if request.json and request.json["method"] == "initialize":
            sessions.append("open")
        elif request.json and request.json["method"] == "tools/call" and sessions[-1] == "ended":
            return status, {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}
        return *mcp(end)(request), {"mcp-session-id": str(len(sessions))}

    def end(*_):
        sessions[-1] = "ended"
        return text("bye")

    with serving(handle) as url:
        assert run(one_call({"a": {"url": url}}, "a.get", repeats=3, recovery="none")).metrics["success_rate"] == 1
    assert sessions == ["ended"] * 3


def redirecting(handle, status=307, base=""):
    def moved(request):
        is_there = request.path.startswith("/new")
        return handle(request) if is_there else (status, b"", {"location": f"{base}/new{request.path}"})

    return moved


@pytest.mark.parametrize("kind", ["url", "agent"])
def test_a_lost_reply_strikes_the_reply_and_not_the_redirect_before_it(run, kind):
    done = []
    handle = mcp(lambda *_: done.append(1) or text("ok")) if kind == "url" else a2a(lambda: done.append(1) or {})
    faults = {"rules": [{"kind": "lost_reply", "attempts": [1]}]}
    with serving(redirecting(handle)) as url:
        finished = run(one_call({"a": {kind: url}}, "a.get", ASK, holds="true", faults=faults))
    assert (len(done), finished.metrics["repeated_write_rate"]) == (2, 1)


def test_an_agent_is_followed_to_another_server_unless_it_has_credentials():
    seen = []
    with serving(lambda request: seen.append(request.headers) or a2a(lambda: made(said("here")))(request)) as other:
        moved = redirecting(None, 301, other)
        with pytest.raises(Failure, match=f"redirects to {other}/new"):
            fetched(moved, A2A, headers={"X-Api-Key": "secret"})
        assert not seen
        assert fetched(moved, A2A)[0] == "here"


@pytest.mark.parametrize(("words", "tasks"), [([], 1), (["recovery.timeout=0.1"], 3)])
def test_someone_elses_agent_has_a_longer_timeout_than_a_tool_unless_one_is_set(run, write, words, tasks):
    given = []
    write("conf/recovery/brisk.yaml", {"timeout": 0.1, "agent_timeout": 30})
    with serving(a2a(lambda: given.append(1) or time.sleep(0.4) or made(said("done")))) as url:
        run(one_call({"a": {"agent": url}}, "a.get", ASK), "--config-dir", "conf", "recovery=brisk", *words)
    assert len(given) == tasks


def test_each_shipped_recovery_gives_an_agent_a_minute():
    study = Study(Invocation(None, ["recovery=none,retry,safe,failover"], multirun=True))
    assert [job.config.recovery.timeout_for_agents() for job in study.jobs] == [60] * 4


@pytest.mark.parametrize("spelling", ["{}", "{:04}"])
def test_an_id_that_comes_back_in_quotes_is_the_same_id(run, spelling):
    code = f"""for line in sys.stdin:
    if reply := mcp_reply(json.loads(line), lambda *_: text("here"), ["get"]):
        print(json.dumps(reply | {{"id": {spelling!r}.format(reply["id"])}}), flush=True)"""
    [trial] = run(one_call({"a": command(code)}, "a.get")).trials
    assert trial.answer == "here"
