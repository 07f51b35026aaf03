"""One plan for a team's own service on MCP, on A2A and behind `protocol=hybrid`, judged by the service's own count."""

from collections import Counter
from pathlib import Path

import pytest

from tests.own import standins
from tests.own.support import bank, one_call
from tests.support.experiments import calls

SKILLS = {name: name.replace("_", "-") for name in ("get_order", "issue_refund", "count_refunds")}
LOST = {"kind": "lost_reply", "target": "desk.issue_refund", "attempts": [1]}


def desk(arm, way, **settings):
    where = {
        "stdio": {},
        "mcp": {"url": "http://127.0.0.1:{{ port }}/mcp"},
        "a2a": {"agent": "http://127.0.0.1:{{ port }}"},
    }
    args = [str(Path(__file__).with_name("desk.py")), way, *(["{{ port }}"] if where[way] else [])]
    command = {"command": "python", "args": args, "env": {"DESK_LOG": "refunds.txt", "DESK_ARM": arm}}
    return {"desk": where[way] | command | {"writes": ["issue_refund"]} | settings}


def refund(*rules, **settings):
    arguments = {"id": "{{ order.id }}", "cents": "{{ order.cents }}", "message": "Sorry"}
    scenario = {
        "name": "refund",
        "cases": [{"name": "seven", "request": "Refund order 7."}],
        "plan": [
            {"id": "order", "call": "desk.get_order", "with": {"id": 7}},
            {"call": "desk.issue_refund", "with": arguments},
        ],
        "answer": "Refunded {{ order.cents }}",
        "checks": [{"name": "paid", "probe": {"call": "desk.count_refunds"}, "assert": "probe.count >= 1"}],
    }
    return {"scenario": scenario, "faults": {"rules": list(rules)}, **settings}


def paid():
    return Counter(Path("refunds.txt").read_text().splitlines())


@pytest.mark.slow
def test_servers_can_be_swept_over_mcp_and_a2a(run):
    wrapped = {"action": "{{ skill }}", "params": "{{ arguments }}"}
    arms = {
        "mcp": desk("mcp", "mcp"),
        "a2a": desk("a2a", "a2a", skills=SKILLS),
        "wrapped": desk("wrapped", "a2a", skills=SKILLS, send=wrapped),
    }
    finished = run(refund(LOST, recovery="retry", sweep={"servers": arms}))
    assert paid() == {f"{arm} 7 1250 Sorry": 2 for arm in arms}
    for arm in arms:
        [trial] = finished.arms[arm].trials()
        assert (trial.outcome, trial.answer, len(trial.effects)) == ("passed", "Refunded 1250", 2)


@pytest.mark.slow
@pytest.mark.parametrize(("way", "settings"), [("mcp", {}), ("stdio", {"fresh": "trial", "hide": ["count_*"]})])
def test_hybrid_puts_an_agent_in_front_of_an_mcp_server(run, way, settings):
    spares_no_probe = {"kind": "error", "target": "desk.count_refunds"}
    experiment = refund(LOST, spares_no_probe, servers=desk("x", way, **settings), recovery="retry")
    arms = run(experiment | {"sweep": {"protocol": ["mcp", "hybrid"]}}).arms
    assert paid() == {"x 7 1250 Sorry": 4}
    for protocol, agent_calls in (("mcp", 0), ("hybrid", 2)):
        [trial] = arms[protocol].trials()
        assert (trial.outcome, len(calls(trial, "agent")), len(trial.effects)) == ("passed", agent_calls, 2)
        assert arms[protocol].summary().metrics["repeated_write_rate"] == 1


@pytest.mark.slow
def test_a_safe_retry_at_the_relay_does_not_repeat_a_third_partys_write(run):
    rules = [{"kind": "lost_reply", "attempts": [1], "hop": hop} for hop in ("service", "agent")]
    experiment = one_call({"bank": bank()}, "bank.pay", {"amount": 5}, protocol="hybrid", recovery="safe")
    [trial] = run(experiment | {"faults": {"rules": rules}}).trials
    assert [len(each.attempts) for each in (*calls(trial, "agent"), *calls(trial))] == [2, 1]
    assert sum(event.type == "effect" for event in trial.events) == 1


def data(value):
    return {"kind": "data", "data": value}


def text(value):
    return {"kind": "text", "text": value}


@pytest.mark.parametrize(
    ("settings", "arguments", "parts"),
    [
        ({}, {"message": "Hi"}, [text("Hi")]),
        ({}, {}, [data({})]),
        ({}, {"id": 7, "tags": ["a"]}, [data({"id": 7, "tags": ["a"]})]),
        ({}, {"id": 7, "message": "Hi"}, [data({"id": 7, "message": "Hi"}), text("Hi")]),
        ({"send": "{{ arguments }}"}, {"message": "Hi"}, [data({"message": "Hi"})]),
        ({"send": "{{ dict(arguments, do=name) }}"}, {"id": 7}, [data({"id": 7, "do": "look"})]),
        ({"send": "Please {{ skill }} order {{ arguments.id }}."}, {"id": 7}, [text("Please get order 7.")]),
    ],
)
def test_what_an_a2a_agent_is_sent_for_a_steps_arguments(run, settings, arguments, parts):
    [message] = sent_to_agent(run, settings, arguments)
    assert (message["parts"], message["metadata"]["skill"]) == (parts, "get")


def test_an_idempotency_key_joins_the_data_and_stays_the_same(run):
    faults = {"rules": [{"kind": "lost_reply", "attempts": [1]}]}
    first, second = sent_to_agent(run, {"idempotency": {"argument": "key"}}, {"id": 7}, recovery="safe", faults=faults)
    assert first["parts"] == second["parts"]
    assert first["parts"][0]["data"].keys() == {"id", "key"}


def sent_to_agent(run, settings, arguments, **experiment):
    messages, answer = [], standins.a2a(dict)

    def handle(request):
        if request.json and request.json["method"] == "message/send":
            messages.append(request.json["params"]["message"])
        return answer(request)

    with standins.serving(handle) as url:
        servers = {"a": {"agent": url, "skills": {"find": "get", "look": "get"}} | settings}
        run(one_call(servers, "a.look", arguments, **experiment))
    return messages


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"skills": {"look": "gett"}}, "has no skill 'gett'. Did you mean 'get'?"), ({"send": "{{ args }}"}, "not args")],
)
def test_a_misspelt_skill_or_template_is_refused(run, settings, said):
    with standins.serving(standins.a2a(dict)) as url:
        assert said in run(one_call({"a": {"agent": url} | settings}, "a.look"), expect=2).err
