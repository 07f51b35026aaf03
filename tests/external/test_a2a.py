"""An A2A agent behind the proxy."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.external.support import against
from tests.support.experiments import calls
from tests.support.listening import listening
from tests.support.peers import PEERS, peer


@contextmanager
def courier():
    """An agent of version 0.3, whose card names an endpoint on another port."""
    sent = []

    async def serve(http):
        request = await http.json()
        if "message" not in request["params"]:
            return JSONResponse(
                {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32001, "message": "no task"}}
            )
        text = request["params"]["message"]["parts"][0]["text"]
        state = "rejected" if text == "nothing" else "completed"
        sent.extend([text] * (state == "completed"))
        chunks = [{"artifactId": "a", "parts": [{"kind": "text", "text": part}]} for part in ("sent ", text)]
        task = {"kind": "task", "id": "1", "contextId": "1", "status": {"state": state}, "artifacts": chunks}
        if request["method"] == "message/send":
            return JSONResponse({"jsonrpc": "2.0", "id": request["id"], "result": task})
        updates = [
            {"status": {"state": "working"}},
            *({"artifact": each, "append": True} for each in chunks),
            {"status": task["status"]},
        ]
        events = (json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": each}) for each in updates)
        return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")

    with listening(Starlette(routes=[Route("/rpc", serve, methods=["POST"])])) as endpoint:
        card = {
            "name": "Courier",
            "protocolVersion": "0.3.0",
            "url": f"{endpoint}/rpc",
            "skills": [{"id": "ship", "name": "Ship", "description": "Sends a parcel.", "tags": []}],
        }
        with listening(Starlette(routes=[Route("/.well-known/agent-card.json", lambda _: JSONResponse(card))])) as url:
            yield url, sent


def test_the_card_leads_to_the_proxy_where_each_message_is_a_call(run):
    source = """
base = os.environ["COURIER"]
url = post(base + "/.well-known/agent-card.json", None, method="GET")["url"]
def message(method, text):
    return rpc(method, message={"messageId": str(next(ids)), "role": "user", "parts": [{"kind": "text", "text": text}]})
persist(lambda: post(url, message("message/send", "a box")))
streamed = send(url, message("message/stream", "a tube")).getresponse().read().count(b"data:")
post(url, message("message/send", "nothing"))
as_tool = post(url_of("courier"), request("ship", message="a card"))["result"]["content"][0]["text"]
print(json.dumps([url == base + "/rpc", streamed, as_tool]))
"""
    with courier() as (url, sent):
        lost = {"kind": "lost_reply", "target": "courier.ship", "calls": [1], "attempts": [1]}
        experiment = against({"courier": {"agent": url, "writes": ["ship"]}}, source, lost)
        experiment["architecture"]["env"] = {"COURIER": "{{ servers.courier.url }}"}
        [trial] = run(experiment).trials
    assert json.loads(trial.answer) == [True, 4, "sent a card"]
    assert [effect.arguments["message"] for effect in trial.effects] == sent == ["a box", "a box", "a tube", "a card"]
    assert [(call.result, call.failure, len(call.attempts)) for call in calls(trial)] == [
        ("sent a box", None, 2),
        ("sent a tube", None, 1),
        (None, "refused", 1),
        ("sent a card", None, 1),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
def test_the_javascript_sdk_reaches_its_own_server_through_the_proxy(run, binding):
    peer("@a2a-js/sdk")
    script = """
import { ClientFactory } from "@a2a-js/sdk/client";
import { SendMessageRequest } from "@a2a-js/sdk";
const client = await new ClientFactory().createFromUrl(process.argv[1]);
const message = { role: "ROLE_USER", parts: [{ text: "hi" }] };
const send = (messageId) => client.sendMessage(SendMessageRequest.fromJSON({ message: { messageId, ...message } }));
console.log((await send("1").catch(() => send("2"))).artifacts[0].parts[0].content.value);
"""
    command = ["node", "--input-type=module", "-e", script, "{{ servers.echo.url }}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", PEERS / "a2a-agent.js", binding], **pipes) as server:
        servers = {"echo": {"agent": server.stdout.readline().strip()}}
        experiment = against(servers, "", {"kind": "lost_reply", "attempts": [1]})
        [trial] = run(experiment | {"architecture": {"command": command, "cwd": str(PEERS)}}).trials
    assert (trial.answer, calls(trial)[0].result, trial.accepted_twice()) == (
        "you said hi",
        "you said hi",
        ["echo.echo"],
    )
