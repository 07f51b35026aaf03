"""The writes that a server with no ledger accepted are counted from the wire, and agree with what it stored."""

import json

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.own import bank as bank_server
from tests.own.support import bank, one_call
from tests.support.listening import listening
from windtunnel.core.settings.tool_rules import ToolRules

LOST = {"kind": "lost_reply", "attempts": [1]}
BRIEF = {"recovery.timeout": 0.5}


def paying(server, *rules, tool="pay", amount=5, **settings):
    return one_call({"bank": server}, f"bank.{tool}", {"amount": amount}, faults={"rules": list(rules)}, **settings)


def kinds(run):
    return {caveat.kind: caveat.text for caveat in run.summary.caveats}


@pytest.fixture
def stored(tmp_path):
    return lambda: json.loads((tmp_path / "bank.json").read_text())


@pytest.fixture(params=["json"])
def bank_url(tmp_path, request):
    async def serve(http):
        message = await http.json()
        reply = bank_server.reply(message, tmp_path / "bank.json", key=http.headers.get("idempotency-key"))
        if message.get("params", {}).get("arguments", {}).get("amount") == 504:
            return Response(status_code=504)
        if reply and request.param == "events":
            return Response(f"event: message\r\ndata: {json.dumps(reply)}\r\n\r\n", media_type="text/event-stream")
        return JSONResponse(reply) if reply else Response(status_code=202)

    with listening(Starlette(routes=[Route("/mcp", serve, methods=["POST"])])) as url:
        yield f"{url}/mcp"


def each_way_of_failing(server, run, stored):
    """One call for each fault, so that one run shows them all."""
    faults = [
        *({"kind": "lost_reply", "as": form} for form in ("close", "hang", "504")),
        *({"kind": kind} for kind in ("truncated", "reset", "timeout", "error", "lost_reply")),
    ]
    rules = [fault | {"calls": [number], "attempts": [1]} for number, fault in enumerate(faults, 1)]
    experiment = paying(server | {"writes": ["pay*"]}, *rules, **BRIEF)
    amounts = [1, 2, 3, 4, 5, 6, 7, -8]
    experiment["scenario"]["plan"] = [{"call": "bank.pay", "with": {"amount": n}, "optional": True} for n in amounts]
    experiment["scenario"] |= {"answer": "done", "checks": [{"name": "once", "assert": "effects | length == 7"}]}
    done = run(experiment)
    [trial] = done.trials
    seen = [effect.arguments["amount"] for effect in trial.effects]
    assert seen == [row["amount"] for row in stored()] == [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7]
    assert all(effect.observed for effect in trial.effects)
    assert (done.metrics["repeated_write_rate"], trial.accepted_twice(), trial.outcome) == (1, ["bank.pay"], "failed")
    assert "duplicate_effect_rate" not in done.metrics
    assert "unanswered_writes" not in kinds(done)


def test_every_accepted_write_is_seen_on_stdio(run, stored):
    each_way_of_failing(bank(), run, stored)


@pytest.mark.parametrize("bank_url", ["json", "events"], indirect=True)
def test_every_accepted_write_is_seen_on_http(run, stored, bank_url):
    each_way_of_failing({"url": bank_url}, run, stored)


def test_without_writes_the_rate_is_measured_and_gated_but_effects_stay_empty(run):
    done = run(paying(bank("bare"), LOST, repeats=2, gates={"repeated_write_rate": {"max": 0}}), expect=1)
    assert (done.metrics["repeated_write_rate"], done.trials[0].effects) == (1, [])
    assert "servers.bank.writes would tell reads apart" in kinds(done)["no_annotations"]
    assert "fresh: trial" in kinds(done)["shared_state"]


def test_a_repeated_read_or_a_refused_write_is_no_harm_and_a_hint_is_trusted_aloud(run):
    experiment = paying(bank(), LOST, tool="set_limit")
    experiment["scenario"]["plan"] += [{"call": "bank.payments"}]
    done = run(experiment)
    assert done.metrics["repeated_write_rate"] == 0
    assert "1 of bank.set_limit, marked idempotent" in kinds(done)["trusted_repeats"]
    assert "no_annotations" not in kinds(done)
    experiment["servers"]["bank"]["writes"] = ["set_limit"]
    assert run(experiment).trials[0].accepted_twice() == ["bank.set_limit"]


@pytest.mark.slow
def test_a_write_with_no_reply_from_the_server_is_unknown(run, bank_url):
    for experiment in (paying(bank(), tool="pay_and_stall"), paying({"url": bank_url}, amount=504)):
        done = run(experiment | BRIEF | {"recovery.attempts": 2}, expect=None)
        assert [attempt.accepted for attempt in done.trials[0].calls[0].attempts] == [None, None]
        assert "no reply to 2 writes" in kinds(done)["unanswered_writes"]


def test_ignored_fields_do_not_make_two_writes_differ(run):
    experiment = paying(bank(ignore=["note"]), repeats=2)
    experiment["scenario"]["plan"] += [{"call": "bank.pay", "with": {"amount": 5, "note": "{{ trial }}"}}]
    done = run(experiment)
    assert done.metrics["repeated_write_rate"] == 1
    assert "shared_state" not in kinds(done)


@pytest.mark.parametrize(
    ("tool", "recovery", "payments", "rate"),
    [("pay_keyed", "safe", 1, 0), ("pay_keyed", "retry", 2, 1), ("pay_strictly", "retry", 2, 1)],
)
def test_safe_recovery_puts_its_key_in_an_argument(run, stored, tool, recovery, payments, rate):
    done = run(paying(bank(idempotency={"argument": "request_id"}), LOST, tool=tool, recovery=recovery))
    assert (done.trials[0].outcome, len(stored()), done.metrics["repeated_write_rate"]) == ("passed", payments, rate)
    assert ("trusted_repeats" in kinds(done)) == (recovery == "safe")


def test_safe_recovery_puts_its_key_in_a_header_and_each_trial_has_its_own(run, stored, bank_url):
    server = {"url": bank_url, "idempotency": {"header": "Idempotency-Key"}}
    done = run(paying(server, LOST, recovery="safe", repeats=2))
    assert (done.metrics["success_rate"], done.metrics["repeated_write_rate"], len(stored())) == (1, 0, 2)


def test_a_planner_is_offered_only_the_chosen_tools_and_not_the_key(run, write):
    planner = """
from windtunnel import Answer, Call
async def turns(task):
    [hidden] = yield [Call("bank.clear")]
    yield Answer([hidden.failure.kind, {each.name: each.input_schema for each in task.operations}])
"""
    server = bank(tools=["pay_s*"], idempotency={"argument": "request_id"})
    experiment = paying(server, model={"python": str(write("planner.py", planner))})
    experiment["scenario"]["checks"] = [{"name": "probed", "probe": {"call": "bank.payments"}, "assert": "probe == []"}]
    [trial] = run(experiment).trials
    schema = {"type": "object", "properties": bank_server.AMOUNT, "required": []}
    assert (trial.outcome, trial.answer) == ("passed", ["invalid", {"pay_strictly": schema}])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"writes": ["pya"]}, "servers.bank.writes: 'pya' matches no operation. Did you mean 'pay'?"),
        ({"idempotency": {"argument": "requestid"}}, "no operation takes 'requestid'. Did you mean 'request_id'?"),
        ({"idempotency": {"header": "Key"}}, "has no headers of its own"),
    ],
)
def test_a_rule_that_could_not_apply_is_refused(run, settings, complaint):
    done = run(paying(bank(**settings)), expect=2)
    assert complaint in done.out + done.err


def test_an_a2a_agents_accepted_tasks_are_seen_even_when_it_is_polled_in_vain(run):
    tasks = []

    async def card(http):
        interface = {"url": str(http.base_url), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return JSONResponse({"name": "a", "supportedInterfaces": [interface], "skills": [{"id": "do", "name": "do"}]})

    async def rpc(http):
        message = await http.json()
        if message["method"] != "SendMessage":
            missing = {"id": message["id"], "jsonrpc": "2.0", "error": {"code": -32001, "message": "no such task"}}
            return Response(status_code=503) if tasks else JSONResponse(missing)
        tasks.append(message["params"]["message"]["parts"][0]["text"])
        task = {"id": "1", "contextId": "1", "status": {"state": f"TASK_STATE_{tasks[-1]}"}}
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": {"task": task}})

    routes = [Route("/.well-known/agent-card.json", card), Route("/", rpc, methods=["POST"])]
    with listening(Starlette(routes=routes)) as url:
        experiment = one_call({"peer": {"agent": url, "writes": ["*"]}}, "peer.do", faults={"rules": [LOST]})
        states = ["COMPLETED", "REJECTED", "WORKING"]
        steps = [{"call": "peer.do", "with": {"message": state}, "optional": True} for state in states]
        experiment["scenario"] |= {"plan": steps, "answer": "done"}
        [trial] = run(experiment).trials
    accepted = [effect.arguments["message"] for effect in trial.effects]
    assert accepted == [task for task in tasks if task != "REJECTED"] == ["COMPLETED"] * 2 + ["WORKING"] * 3


def test_ignored_fields_are_left_out_at_any_depth():
    assert ToolRules(ignore=["at"]).without_ignored([{"at": 1, "rows": [{"at": 2, "n": 3}]}]) == [{"rows": [{"n": 3}]}]
