"""Protocol x shape of reply x fault: a link and the proxy give the same outcome and acceptance, and the right ones."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from itertools import product

import httpx2
import pytest

from tests.own.standins import a2a, command, mcp, serving, text
from tests.support.experiments import calls
from tests.wire.support import fleet_for, new_trial
from windtunnel.components import protocols
from windtunnel.components.models.apis import APIS
from windtunnel.core.errors import Failure
from windtunnel.core.link import Envelope
from windtunnel.core.trial.calls import Peer, make_call
from windtunnel.core.trial.completions import model_operation
from windtunnel.core.wire.messages import Request

EVENTS = {"content-type": "text/event-stream"}
BEFORE = {"error": "internal", "rate_limit": "rate_limited", "unavailable": "unavailable", "reset": "disconnected"}
AFTER = {
    ("lost_reply", "close"): "disconnected",
    ("lost_reply", "504"): "internal",
    ("truncated", "close"): "disconnected",
}
STATUSES = {
    "401": ((401, {}), "denied", False),
    "429": ((429, {}), "rate_limited", False),
    "502": ((502, b"<html>"), "internal", None),
    "503": ((503, {}), "unavailable", False),
}
"""Here and below, by name: what the server replies, the kind of failure, and whether the server accepted the call."""


def stream(*messages, first=""):
    return 200, (first + "".join(f"data: {json.dumps(each)}\n\n" for each in messages)).encode(), EVENTS


HTTP = STATUSES | {
    "200": ((200, {"id": 1}), None, True),
    "202 with text": ((202, b"queued"), None, True),
    "204": ((204, b""), None, True),
    "302": ((302, b"", {"location": "/orders"}), None, True),
    "303": ((303, {}, {"location": "/orders"}), None, True),
    "422": ((422, {"detail": "no"}), "invalid", False),
    "a stream": (stream({"n": 1}, {"n": 2}), None, True),
}


def http_server(request, shape):
    return HTTP[shape][0]


PROGRESS = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "working"}}
MCP = STATUSES | {
    "a result": ({"result": text("done")}, None, True),
    "an empty result": ({"result": {}}, None, True),
    "isError": ({"result": text("sold out", isError=True)}, "refused", False),
    "-32000": ({"error": {"code": -32000, "message": "No funds"}}, "refused", False),
    "-32602": ({"error": {"code": -32602, "message": "Bad"}}, "invalid", False),
    "-32603": ({"error": {"code": -32603, "message": "Oops"}}, "internal", None),
    "not JSON-RPC": ((200, {"ok": True}), "malformed", None),
    "a stream": (lambda head: stream(PROGRESS, head | {"result": text("done")}), None, True),
    "a stream with no reply": (stream(PROGRESS), "disconnected", None),
    "a stream to resume": (stream(first="id: 1\nretry: 1\ndata: \n\n"), None, True),
    "a redirect": ((307, b"", {"location": "/mcp/moved"}), None, True),
}


def mcp_server(request, shape, asked={}):  # noqa: B006
    if request.command == "GET":
        return stream(asked | {"result": text("done")})
    asked.update(jsonrpc="2.0", id=request.json["id"])
    return _framed(MCP["a result" if request.path.endswith("moved") else shape][0], asked)


def task(state, **fields):
    return {"result": {"kind": "task", "id": "t", "contextId": "c", "status": {"state": state}, **fields}}


DONE = [{"artifactId": "a", "parts": [{"kind": "text", "text": "done"}]}]
MESSAGE = {"kind": "message", "messageId": "m", "role": "agent", "parts": DONE[0]["parts"]}
A2A = STATUSES | {
    "completed": (task("completed", artifacts=DONE), None, True),
    "a message": ({"result": MESSAGE}, None, True),
    "rejected": (task("rejected"), "refused", False),
    "input-required": (task("input-required"), "refused", False),
    "auth-required": (task("auth-required"), "denied", False),
    "-32603": ({"error": {"code": -32603, "message": "Oops"}}, "internal", None),
    "-32005": ({"error": {"code": -32005, "message": "Wrong type"}}, "invalid", False),
    "no task": ({"result": {}}, "malformed", None),
    "completed when polled": (task("working"), None, True),
    "failed when polled": (task("working"), "refused", False),
}


def a2a_server(request, shape):
    reply = task(shape.split()[0], artifacts=DONE) if request.json["method"] == "tasks/get" else A2A[shape][0]
    return _framed(reply, {"jsonrpc": "2.0", "id": request.json["id"]})


def _framed(reply, head):
    return reply(head) if callable(reply) else (200, head | reply) if isinstance(reply, dict) else reply


def is_in_mcp_call(request):
    return "last-event-id" in request.headers or (request.json or {}).get("method") == "tools/call"


def is_in_a2a_call(request):
    params = (request.json or {}).get("params", {})
    return "message" in params or params.get("id") == "t"


PROTOCOLS = {
    "http": ("POST /orders", HTTP, http_server, lambda request: request.command == "POST", lambda _: (200, {})),
    "url": ("get", MCP, mcp_server, is_in_mcp_call, mcp(None, protocolVersion="2025-11-25")),
    "agent": ("get", A2A, a2a_server, is_in_a2a_call, a2a(dict)),
}


async def by_link(fleet, operation, rules, message="Go."):
    trial, peer = await new_trial(fleet, *rules)
    async with trial.backlog:
        await make_call(trial, peer, operation, {"message": message})
    return trial


async def through_proxy(fleet, operation, rules, message="Go."):
    """The agent is the protocol's SDK, with no flow of ours around it."""
    trial, peer = await new_trial(fleet, *rules)
    async with trial.backlog, fleet.network.proxy.admit(trial, [peer]) as session:
        address = replace(peer.address, name="proxied", url=session.urls["peer"])
        if address.start:
            address = replace(address, transport=protocols.MCP, start=None)
        link, _ = await fleet.network.open(address)
        with suppress(Failure):
            await link.call(operation, {"message": message}, Envelope(trial="t"))
        await fleet.network.disconnect(address)
    return trial


@pytest.mark.parametrize("key", PROTOCOLS)
def test_a_link_and_the_proxy_give_one_answer(write, key):
    operation, shapes, server, is_in_call, otherwise = PROTOCOLS[key]
    table = [(shape, [], kind, accepted, True) for shape, (_, kind, accepted) in shapes.items()]
    table += [("401", [{"kind": "unauthorized"}], "denied", False, False)]
    table += [("401", [{"kind": fault}], kind, False, False) for fault, kind in BEFORE.items()]
    for (fault, form), kind in AFTER.items():
        for shape, (_, _, accepted) in shapes.items():
            # The reply that is lost says that the task has begun, and nobody polls it.
            table.append((shape, [{"kind": fault, "as": form}], kind, "polled" in shape or accepted, True))
    now = {}

    def handle(request):
        if not is_in_call(request):
            return otherwise(request)
        now["reached"] = True
        return server(request, now["shape"])

    async def fill(url):
        async with fleet_for(write, {key: url + "/mcp" * (key == "url"), "writes": ["*"]}) as fleet:
            for shape, rules, *expected in table:
                if shape == "a stream to resume" and rules:
                    continue  # The SDK asks for the lost reply again, which the test below covers.
                for way in (by_link, through_proxy):
                    now.update(shape=shape, reached=False)
                    [call] = calls(await way(fleet, operation, rules))
                    [attempt] = call.attempts
                    if (got := [attempt.failure, attempt.accepted, now["reached"]]) != expected:
                        yield shape, rules, way.__name__, got, expected

    async def wrong_cells(url):
        return [each async for each in fill(url)]

    with serving(handle) as url:
        assert asyncio.run(wrong_cells(url)) == []


ON_STDIO = """
for asked in map(json.loads, sys.stdin):
    if asked["method"] == "tools/call":
        reply = {"jsonrpc": "2.0", "id": asked["id"]} | REPLIES[asked["params"]["arguments"]["message"]]
        print(json.dumps(reply), flush=True)
    elif reply := mcp_reply(asked, None):
        print(json.dumps(reply), flush=True)
"""


def test_a_link_and_the_proxy_give_one_answer_on_stdio(write):
    shapes = {name: row for name, row in MCP.items() if isinstance(row[0], dict)}
    shapes["no result"] = ({"result": None}, "malformed", None)
    replies = {name: reply for name, (reply, _, _) in shapes.items()}
    server = command(f"REPLIES = {replies!r}{ON_STDIO}")
    table = [(shape, [], kind, accepted) for shape, (_, kind, accepted) in shapes.items()]
    table += [("a result", [{"kind": fault}], kind, False) for fault, kind in BEFORE.items()]
    table += [(shape, [{"kind": "lost_reply"}], "disconnected", row[2]) for shape, row in shapes.items()]

    async def wrong_cells():
        wrong = []
        async with fleet_for(write, server | {"writes": ["*"]}) as fleet:
            for (shape, rules, *expected), way in product(table, (by_link, through_proxy)):
                [call] = calls(await way(fleet, "get", rules, shape))
                if (got := [call.attempts[0].failure, call.attempts[0].accepted]) != expected:
                    wrong.append((shape, rules, way.__name__, got, expected))
        return wrong

    assert asyncio.run(wrong_cells()) == []


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS.values(), ids=APIS)
def test_a_link_and_the_proxy_give_one_answer_on_a_models_api(write, monkeypatch, api):
    """A provider's own trouble is waited out, so it is left to the tests of patience."""
    whole = api.write_reply(APIS["chat"].read({"choices": [{"message": {"content": "Good day."}}]}), "m")
    shapes = {
        "a reply": ((200, whole), None, True),
        "a stream": ((200, b"".join(api.stream(whole)), EVENTS), None, True),
        "401": ((401, {"error": {"message": "Wrong key"}}), "denied", False),
        "a blocked prompt": ((400, {"error": {"message": "content_filter"}}), "refused", False),
    }
    table = [(shape, [], kind, accepted) for shape, (_, kind, accepted) in shapes.items()]
    table += [("a reply", [{"kind": fault}], kind, False) for fault, kind in BEFORE.items()]
    for ((fault, form), kind), (shape, (*_, accepted)) in product(AFTER.items(), shapes.items()):
        table.append((shape, [{"kind": fault, "as": form}], kind, accepted))
    body, now = {"model": "m"}, {}

    async def ask(fleet, rules, is_proxied):
        trial, _ = await new_trial(fleet, *(rule | {"target": "model"} for rule in rules))
        address = fleet.setup.outside_model.endpoint(api.name)
        if is_proxied:
            async with fleet.network.proxy.admit(trial, []) as session, httpx2.AsyncClient() as client:
                request = api.outgoing(Request("POST", ""), body)
                with suppress(httpx2.TransportError):
                    await client.post(api.url(session.model_url + api.base_path) + request.path, content=request.body)
        else:
            await make_call(trial, Peer(address, {"main": model_operation("main")}), "main", body)
        [attempt] = calls(trial, "model")[0].attempts
        return [attempt.failure, attempt.accepted]

    async def wrong_cells(url):
        wrong = []
        model = {"name": "m", "api": api.name, "base_url": url + api.base_path, "api_key_env": "A_KEY"}
        async with fleet_for(write, {"http": url}, model=model) as fleet:
            for (now["shape"], rules, *expected), is_proxied in product(table, (False, True)):
                if (got := await ask(fleet, rules, is_proxied)) != expected:
                    wrong.append((now["shape"], rules, is_proxied, got, expected))
        return wrong

    monkeypatch.setenv("A_KEY", "a-key-for-tests")
    with serving(lambda _: shapes[now.get("shape", "a reply")][0]) as url:
        assert asyncio.run(wrong_cells(url)) == []


@pytest.mark.parametrize("way", [by_link, through_proxy])
def test_a_fault_in_the_reply_waits_for_the_stream_that_holds_it(write, way):
    schema = {"name": "get", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}
    otherwise = mcp(None, [schema], protocolVersion="2025-11-25")

    async def strike(url):
        async with fleet_for(write, {"url": url}) as fleet:
            return [calls(await way(fleet, "get", [{"kind": kind}]))[0] for kind in ("bad_schema", "lost_reply")]

    def handle(request):
        return mcp_server(request, "a stream to resume") if is_in_mcp_call(request) else otherwise(request)

    with serving(handle) as url:
        garbled, resumed = asyncio.run(strike(url))
    assert "garbled" in garbled.error
    assert [attempt.accepted for attempt in resumed.attempts] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("key", PROTOCOLS)
def test_a_held_or_a_doubled_request_is_read_as_any_other(write, key):
    operation, shapes, server, is_in_call, otherwise = PROTOCOLS[key]
    now = {}

    def handle(request):
        if not is_in_call(request):
            return otherwise(request)
        reply = server(request, now["shape"])
        now["deliveries"] += not (request.command == "GET" or reply[0] == 307 or "tasks/get" in str(request.json))
        return reply

    async def wrong_cells(url):
        wrong = []
        async with fleet_for(write, {key: url + "/mcp" * (key == "url"), "writes": ["*"]}) as fleet:
            for (shape, (_, kind, accepted)), way in product(shapes.items(), (by_link, through_proxy)):
                # Nobody polls the task or resumes the stream of a request that has no caller.
                alone = True if "polled" in shape else None if shape == "a stream to resume" else accepted
                rows = {"late": ["internal", [alone], 1], "duplicate": [kind, [accepted, alone], 2]}
                for fault, expected in rows.items():
                    now.update(shape=shape, deliveries=0)
                    [call] = calls(await way(fleet, operation, [{"kind": fault}]))
                    [attempt] = call.attempts
                    copies = filter(None, [attempt, attempt.duplicate])
                    if (got := [attempt.failure, [each.accepted for each in copies], now["deliveries"]]) != expected:
                        wrong.append((shape, fault, way.__name__, got, expected))
        return wrong

    with serving(handle) as url:
        assert asyncio.run(wrong_cells(url)) == []
