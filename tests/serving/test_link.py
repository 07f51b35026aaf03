"""Our client against third parties' agents, written here without an SDK, with the quirks that real ones have."""

import os
from contextlib import contextmanager

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.serving.support import asking
from tests.support.experiments import calls
from tests.support.listening import listening
from windtunnel.components.protocols.a2a.card import reachable

METHODS = {
    "1.0": ("SendMessage", "GetTask"),
    "0.3": ("message/send", "tasks/get"),
    "dialect": ("SendMessage", "GetTask"),
}
CARD_PATH = "/.well-known/agent-card.json"


def card_fields(version, url):
    return {
        "1.0": {"supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]},
        "dialect": {"url": url, "protocolVersions": ["1.0"]},
    }.get(version, {"url": url, "protocolVersion": version})


def task_in(version, state, text):
    status = {
        "1.0": {
            "state": f"TASK_STATE_{state.upper().replace('-', '_')}",
            "message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]},
        },
        "0.3": {
            "state": state,
            "message": {
                "kind": "message",
                "messageId": "m",
                "role": "agent",
                "parts": [{"kind": "text", "text": text}],
            },
        },
        "dialect": {"state": state, "message": {"role": "agent", "parts": [{"type": "text", "text": text}]}},
    }
    return {"id": "the-task", "status": status[version]} | ({} if version == "dialect" else {"contextId": "c"})


@contextmanager
def stranger(speaks, claims=None, *, states=(), card_path=CARD_PATH, host="127.0.0.1", needs=None, skills=("echo",)):
    """Each request about the task moves it to the next of `states`, and then it is completed."""
    sent, remaining = [], iter(states)

    async def card(request):
        fields = card_fields(claims or speaks, f"http://{host}:{request.url.port}/rpc")
        return JSONResponse({"name": "Echo", "skills": [{"id": each, "name": each} for each in skills], **fields})

    async def rpc(request):
        if not (needs or {}).items() <= dict(request.headers).items():
            return JSONResponse({}, 401)
        body = await request.json()
        send, get = METHODS[speaks]
        reply = {"jsonrpc": "2.0", "id": body["id"]}
        if body["method"] not in (send, get):
            return JSONResponse(reply | {"error": {"code": -32601, "message": "Method not found"}})
        assert request.headers.get("a2a-version") == (None if speaks == "dialect" else speaks)
        if body["method"] == send:
            sent.append(body["params"]["message"])
        elif body["params"]["taskId" if speaks == "dialect" else "id"] != "the-task":
            return JSONResponse(reply | {"error": {"code": -32001, "message": "Task not found"}})
        state = next(remaining, "completed")
        task = task_in(speaks, state, f"you said {sent[-1]['parts'][0]['text']}" if state == "completed" else "Which?")
        return JSONResponse(reply | {"result": {"task": task} if (speaks, body["method"]) == ("1.0", send) else task})

    with listening(Starlette(routes=[Route(card_path, card), Route("/rpc", rpc, methods=["POST"])])) as url:
        yield url, sent


@pytest.mark.parametrize(
    ("speaks", "claims", "version"),
    [
        ("1.0", "1.0", "A2A 1.0"),
        ("0.3", "0.3.0", "A2A 0.3"),
        ("0.3", "0.2.5", "A2A 0.3"),
        ("dialect", "dialect", "A2A LAD dialect"),
        ("0.3", "1.0", "A2A 0.3 (its card says 1.0)"),
        ("0.3", "dialect", "A2A 0.3 (its card says LAD dialect)"),
        ("1.0", "0.3.0", "A2A 1.0 (its card says 0.3)"),
    ],
)
def test_a_task_that_is_still_working_is_followed_in_the_version_that_the_agent_speaks(run, speaks, claims, version):
    with stranger(speaks, claims, states=["submitted", "working"]) as (url, sent):
        finished = run(asking(url))
    [trial] = finished.trials
    assert (trial.outcome, len(sent), calls(trial)[0].attempts[0].messages) == ("passed", 1, 6)
    assert finished.summary.conditions.protocol_versions == {"peer": version}
    if speaks == "dialect":
        del sent[0]["metadata"]
        assert sent == [{"role": "user", "parts": [{"type": "text", "text": "hello"}]}]


@pytest.mark.parametrize(
    ("card_path", "given"),
    [
        (CARD_PATH, "/"),
        (CARD_PATH, CARD_PATH),
        ("/.well-known/agent.json", ""),
        ("/agents/echo" + CARD_PATH, "/agents/echo"),
        ("/cards/echo", "/cards/echo"),
    ],
)
def test_the_url_is_a_base_or_the_cards_own(run, card_path, given):
    with stranger("1.0", card_path=card_path) as (url, _):
        assert run(asking(url + given)).metrics["success_rate"] == 1
        assert "no agent card at /typo/.well-known" in run(asking(f"{url}/typo"), expect=2).err


def test_a_wildcard_on_the_card_means_where_the_card_came_from(run):
    with stranger("1.0", host="[::]") as (url, _):
        assert run(asking(url)).metrics["success_rate"] == 1
    for named in ("http://0.0.0.0:80/a?b", "http://[::]:80/a?b", "http://localhost:80/a?b", "/a?b"):
        assert reachable(named, "https://agent.example:8443/card.json") == "https://agent.example:8443/a?b"
    assert reachable("https://other.example/a", "https://agent.example") == "https://other.example/a"
    assert reachable("http://localhost:2/", "http://127.0.0.1:1") == "http://localhost:2/"


@pytest.mark.parametrize("speaks", list(METHODS))
def test_a_question_reaches_the_planner_and_the_next_call_answers_it(run, speaks):
    with stranger(speaks, states=["input-required"]) as (url, sent):
        experiment = asking(url, repeats=2)
        experiment["scenario"]["plan"].insert(0, {"call": "peer.echo", "with": {"message": "hi"}, "optional": True})
        first, second = run(experiment).trials
    assert calls(first)[0].error == "the task is input-required (call again to answer): Which?"
    assert [message.get("taskId") for message in sent] == [None, "the-task", None, None]
    assert (first.outcome, second.outcome) == ("passed", "passed")


@pytest.mark.parametrize(
    ("state", "kind"), [("failed", "refused"), ("auth-required", "denied"), ("working", "timeout")]
)
def test_a_task_that_does_not_complete_fails_the_call(run, state, kind):
    with stranger("1.0", states=[state] * 1000) as (url, _):
        [trial] = run(asking(url, recovery="none"), f"recovery.timeout={0.3 if state == 'working' else 60}").trials
    assert (trial.outcome, calls(trial)[0].failure) == ("failed", kind)


def test_a_token_and_headers_are_sent_and_a_missing_one_stops_the_run(run):
    os.environ["PEER"] = "Token-0123456789"
    with stranger("0.3", needs={"authorization": "Bearer Token-0123456789", "x-team": "blue"}) as (url, _):
        server = {"agent": url, "headers": {"X-Team": "blue"}}
        assert "HTTP 401" in run(asking(server), expect=2).err
        assert run(asking(server | {"token_env": "PEER"})).metrics["success_rate"] == 1


def test_an_agent_with_no_skills_still_takes_a_message(run):
    with stranger("1.0", skills=()) as (url, _):
        assert run(asking(url, skill="send_message")).metrics["success_rate"] == 1


def test_a_third_partys_agent_is_not_graded_on_a_ledger_that_it_does_not_keep(windtunnel):
    with stranger("1.0") as (url, sent):
        assert "has no ledger" in windtunnel("architecture=delegated", f"architecture.agent={url}", expect=2).err
    assert sent == []
