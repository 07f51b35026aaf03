"""An agent that is already running, and reaches its servers at `listen` ports."""

import json
import socket
from contextlib import contextmanager

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

from tests.external.plain import post, request
from tests.external.support import against
from tests.own.standins import command
from tests.own.support import bank
from tests.support.experiments import TILL, calls
from tests.support.listening import free_port, listening

LOST = {"kind": "lost_reply", "attempts": [1]}


@contextmanager
def deployed(work):
    """At /chat, and as an A2A agent. `work` is given the body that was posted, in a thread."""

    async def chat(http):
        try:
            return JSONResponse({"text": await run_in_threadpool(work, await http.json())})
        except RuntimeError as error:
            return PlainTextResponse(f"RuntimeError: {error}", 500)

    async def a2a(http):
        asked = await http.json()
        if "message" not in asked["params"]:
            return JSONResponse({"jsonrpc": "2.0", "id": asked["id"], "error": {"code": -32001, "message": "no task"}})
        text = await run_in_threadpool(work, {"text": asked["params"]["message"]["parts"][0]["text"]})
        message = {"messageId": "1", "role": "ROLE_AGENT", "parts": [{"text": text}]}
        return JSONResponse({"jsonrpc": "2.0", "id": asked["id"], "result": {"message": message}})

    def card(http):
        interface = {"url": f"{http.base_url}a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return JSONResponse({"name": "Buyer", "supportedInterfaces": [interface]})

    routes = [Route("/chat", chat, methods=["POST"]), Route("/a2a", a2a, methods=["POST"])]
    with listening(Starlette(routes=[*routes, Route("/.well-known/agent-card.json", card)])) as url:
        yield url


def asking(url, servers, *rules, **settings):
    body = {"session": "{{ trial }}", "text": "{{ message }}", "history": "{{ messages }}"}
    architecture = {"url": f"{url}/chat", "body": body, "answer": "{{ reply.text }}", "quiet_seconds": 0}
    return against(servers, "", *rules, protocol="local", **settings) | {"architecture": architecture}


def caveats(run):
    return {caveat.kind: caveat.text for caveat in run.summary.caveats}


@pytest.fixture
def port():
    return free_port()


def paying(port, tool="pay", **arguments):
    def work(body):
        replies = (post(f"http://127.0.0.1:{port}/mcp", request(tool, **arguments or {"amount": 5})) for _ in range(2))
        next(reply for reply in replies if isinstance(reply, dict))
        return f"Done: {body['text']}"

    return work


def test_it_is_asked_one_trial_at_a_time_and_its_repeated_write_is_seen(run, port):
    bodies = []
    server = bank(file="{{ workdir }}/bank.json", fresh="trial", listen=port)
    scenario = {
        "cases": [{"name": "only", "request": 'Pay "{{ messages }}".', "turns": ["Again."]}],
        "state": {"call": "pay.payments"},
        "checks": [{"name": "paid", "assert": "state.after | length == 3"}],
    }
    with deployed(lambda body: bodies.append(body) or paying(port)(body)) as url:
        done = run(asking(url, {"pay": server}, LOST | {"calls": [1]}, scenario=scenario, repeats=2, concurrency=2))
    assert (done.metrics["success_rate"], done.metrics["repeated_write_rate"]) == (1, 1)
    assert [body["session"] for body in bodies] == [trial.request_id for trial in done.trials for _ in "ab"]
    assert [message["content"] for message in bodies[1]["history"]] == [
        'Pay "{{ messages }}".',
        'Done: Pay "{{ messages }}".',
        "Again.",
    ]
    assert done.trials[0].answer == "Done: Again."
    assert not caveats(done).keys() & {"between_trials", "never_reached"}


@pytest.mark.slow
def test_an_a2a_agent_meets_the_faults_behind_it_and_not_on_the_way_to_it(run, windtunnel, port):
    with deployed(paying(port, "buy", count=3)) as url:
        experiment = asking(url, {"till": {"python": TILL, "listen": port}}, LOST)
        experiment |= {"architecture": {"agent": url}, "protocol": "mcp"}
        done = run(experiment)
    [trial] = done.trials
    assert (trial.answer, len(trial.effects), [fault.target for fault in trial.faults]) == (
        "Done: Go.",
        2,
        ["till.buy"],
    )
    checks = "scenario.checks=[{name: called, assert: 'calls | length == 1'}]"
    assert windtunnel("rescore", done.folder.path, checks, "--trust").metrics["success_rate"] == 1


@pytest.mark.slow
def test_an_older_run_of_an_a2a_agent_that_only_read_can_be_rescored_on_effects(run, windtunnel, port):
    with deployed(paying(port, "quote", count=3)) as url:
        experiment = asking(url, {"till": {"python": TILL, "listen": port}})
        folder = run(experiment | {"architecture": {"agent": url}}, "scenario.checks=[]").folder.path
    summary = json.loads((folder / "summary.json").read_text())
    del summary["delegated"], summary["conditions"]["sees_effects"]
    (folder / "summary.json").write_text(json.dumps(summary))
    checks = "scenario.checks=[{name: none, assert: 'effects | length == 0'}]"
    assert windtunnel("rescore", folder, checks, "--trust").metrics["success_rate"] == 1


def test_a_check_on_effects_passes_no_agent_whose_writes_may_go_around_the_proxy(run, windtunnel, port):
    once = "scenario.checks=[{name: once, assert: 'effects | length <= 1'}]", "gates.success_rate.min=1"
    with deployed(paying(port, "get")) as url:
        shop = command("on_stdio(lambda *_: text('paid'))") | {"listen": port}
        experiment = asking(url, {"crm": {"http": url}, "shop": shop})
        assert "also needs `listen`" in run(experiment, *once, expect=2).err
        folder = run(experiment, "scenario.checks=[]").folder.path
        assert "has a ledger" in windtunnel("rescore", folder, *once, "--trust", expect=2).err

        seen = *once, "servers.shop.writes=[get]"
        assert "calls to crm" in run(experiment, *seen, expect=3).summary.unjudged_gates["success_rate"]
        assert run(experiment, *seen, "servers.crm.writes=[]").metrics["success_rate"] == 1


def test_a_conversation_is_one_visit_to_the_proxy_and_a_call_that_the_user_asks_for_again_is_new(run, port):
    def work(body):
        return body["text"] == "Thanks." or post(f"http://127.0.0.1:{port}/mcp", request("pay", amount=5))

    scenario = {"cases": [{"name": "only", "request": "Pay.", "turns": ["Try again.", "Thanks."]}]}
    with deployed(work) as url:
        done = run(asking(url, {"pay": bank(listen=port)}, LOST | {"calls": [1]}, scenario=scenario))
    assert [(call.number, call.failure) for call in calls(done.trials[0])] == [(1, "disconnected"), (2, None)]
    assert done.metrics["repeated_write_rate"] == 1
    assert "never_reached" not in caveats(done)


def test_writes_that_go_around_the_proxy_are_not_reported_as_free_of_repeats(run, port):
    with deployed(paying(port, "buy", count=3)) as url:
        done = run(asking(url, {"till": {"python": TILL, "listen": port}, "pay": bank()}))
    assert "repeated_write_rate" not in done.metrics
    assert "calls to pay" in caveats(done)["unseen_writes"]


def test_a_request_between_trials_is_passed_on_without_faults_and_counted(run, port):
    ping, late = f"http://127.0.0.1:{port}/v1/ping", []

    def reset(_):
        late.append(httpx2.get(ping).text)
        return PlainTextResponse("")

    routes = [Route("/v1/ping", lambda _: PlainTextResponse("pong")), Route("/v1/reset", reset, methods=["POST"])]
    with listening(Starlette(routes=routes)) as api, deployed(lambda _: httpx2.get(ping).status_code) as url:
        servers = {"api": {"http": f"{api}/v1", "listen": port, "reset": {"call": "POST /reset"}}}
        done = run(asking(url, servers | {"idle": bank(listen=free_port())}, {"kind": "error"}, repeats=2))
    assert late == ["pong"] * 2
    assert [(trial.answer, trial.outcome, len(calls(trial))) for trial in done.trials] == [(500, "passed", 1)] * 2
    assert caveats(done)["between_trials"].startswith("2 requests")
    assert "idle" in caveats(done)["never_reached"]


def test_an_agent_that_never_comes_through_the_proxy_passes_nothing(run, port):
    scenario = {"cases": [{"name": name, "request": name} for name in ("greet", "pay")]}
    with deployed(lambda _: "Done") as url:
        refused = run(asking(url, {"pay": bank(listen=port)}, scenario=scenario, repeats=50), expect=2)
        assert "Give a server or the model `listen" in run(asking(url, {"pay": bank()}), expect=2).err
    assert f"never came through the proxy, so nothing was tested. Point it at 127.0.0.1:{port}" in refused.err
    assert refused.trials == []

    with deployed(lambda body: paying(port)(body) if body["text"] == "pay" else "Hello") as url:
        assert len(run(asking(url, {"pay": bank(listen=port)}, scenario=scenario)).trials) == 2


def test_its_error_is_reported_with_the_fault_that_came_before(run, port):
    def work(_):
        raise RuntimeError(post(f"http://127.0.0.1:{port}/mcp", request("pay", amount=5)))

    with deployed(work) as url:
        [trial] = run(asking(url, {"pay": bank(listen=port)}, {"kind": "unavailable"})).trials
    assert trial.error == "the agent failed (HTTP 500) after unavailable on pay.pay: RuntimeError: 503"


def test_a_wrong_address_port_or_answer_is_a_set_up_error(run, port):
    with deployed(paying(port)) as url, socket.create_server(("127.0.0.1", 0)) as taken:
        experiment = asking(url, {"pay": bank(listen=port)})
        problems = {
            f"architecture.url={url}/wrong": "did not take the request: HTTP 404",
            "architecture.answer='{{ reply.txet }}'": "architecture.answer does not fit",
            f"servers.pay.listen={taken.getsockname()[1]}": "Choose another servers.pay.listen",
        }
        for override, said in problems.items():
            assert said in run(experiment, override, expect=2).err
