"""`late` and `duplicate` on someone else's server, and which recovery cures them, by the server's own count."""

import pytest

from tests.faults.payments import NAMES, Payments, outside_agent, own_loop, play
from tests.own.standins import serving
from tests.support.experiments import calls

FIRST = {"calls": [1], "attempts": [1]}


def accepted(trial):
    attempts = [each for call in calls(trial) if call.writes for each in call.attempts]
    return sum(bool(copy and copy.accepted) for each in attempts for copy in (each, each.duplicate))


@pytest.mark.parametrize("way", [own_loop, outside_agent])
@pytest.mark.parametrize("key", NAMES)
def test_a_late_write_lands_after_the_next_write_or_at_the_end(write, key, way):
    overtaken, alone, doubled = play(
        write,
        key,
        way,
        ([{"kind": "late", **FIRST}], ["ada", "list", "bob", "list"]),
        ([{"kind": "late", "as": "close"}], ["ada", "list"]),
        ([{"kind": "duplicate"}], ["ada", "list"]),
    )
    ada, bob = {"who": "ada"}, {"who": "bob"}
    assert overtaken[1] == ["internal", {"charges": []}, {"id": "ch_1"} | bob, {"charges": [bob, ada]}]
    assert alone[1] == ["disconnected", {"charges": []}]
    assert doubled[1] == [{"id": "ch_1"} | ada, {"charges": [ada, ada]}]
    counts = [(accepted(trial), charges) for trial, _, charges in (overtaken, alone, doubled)]
    assert counts == [(2, ["bob", "ada"]), (1, ["ada"]), (2, ["ada", "ada"])]


def charging(url, *rules, found="result.charges | selectattr('who', 'eq', arguments.who) | first | default"):
    verify = {"POST /charges": {"call": "GET /charges", "found": found}}
    scenario = {"name": "pay", "plan": [{"call": "pay.POST /charges", "with": {"who": "{{ request }}"}}]}
    scenario |= {"answer": "Charged.", "cases": [{"name": "ada", "request": "ada"}]}
    servers = {"pay": {"http": url, "writes": ["POST /charges"], "verify": verify}}
    return {"servers": servers, "scenario": scenario, "faults": {"rules": list(rules)}, "recovery": "verify"}


def on_first_write(kind):
    return {"kind": kind, "target": "pay.POST *", "attempts": [1]}


@pytest.mark.parametrize(
    ("rules", "charges", "attempts", "outcome"),
    [
        ([on_first_write("lost_reply")], 1, 1, "passed"),
        ([on_first_write("reset")], 1, 2, "passed"),
        ([on_first_write("late")], 2, 2, "failed"),
        ([on_first_write("lost_reply"), {"kind": "error", "target": "pay.GET *"}], 1, 1, "failed"),
        ([on_first_write("lost_reply"), {"kind": "wrong_result", "as": "html", "target": "pay.GET *"}], 1, 1, "failed"),
    ],
)
def test_verify_repeats_a_write_only_if_a_read_shows_that_it_is_missing(run, rules, charges, attempts, outcome):
    server = Payments()
    with serving(server.http) as url:
        [trial] = run(charging(url, *rules)).trials
    assert (len(server.charges), len(trial.effects)) == (charges, charges)
    assert (len(calls(trial)[0].attempts), trial.outcome) == (attempts, outcome)
    assert ("could not be read back" in (trial.error or "")) == (len(rules) == 2)


@pytest.mark.parametrize(
    ("read", "complaint"),
    [
        (None, "no server names a read"),
        ({"call": "POST /refunds", "found": "result"}, "counts as a write"),
        ({"call": "GET /charges", "found": "reply.charges"}, "and not reply"),
        ({"call": "GET /charges", "found": "result.chargse"}, "there is no key 'chargse'"),
    ],
)
def test_a_read_back_that_cannot_work_is_refused(run, read, complaint):
    with serving(Payments().http) as url:
        experiment = charging(url, on_first_write("lost_reply"))
        experiment["servers"]["pay"] = {"http": url, "verify": {"POST /charges": read} if read else {}}
        assert complaint in run(experiment, expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["local", "hybrid"])
def test_which_cure_holds_against_which_fault(windtunnel, protocol):
    """The table in docs/safe-writes.md. The check reads the service's own list of charges."""
    arms = windtunnel("experiment=cures", f"protocol={protocol}").arms
    table = {}
    for (fault, _), arm in arms.items():
        [trial] = arm.trials()
        assert len(trial.effects) == len(trial.probes[0].result["charges"])
        table.setdefault(fault, []).append((len(trial.effects), trial.passed))
    once, unsaid, twice = (1, True), (1, False), (2, False)
    assert table == {
        "lost": [unsaid, twice, once, once],
        "late": [unsaid, twice, twice, once],
        "duplicated": [twice, twice, twice, once],
    }


@pytest.mark.slow
@pytest.mark.parametrize("then", [[], ["bob"]])
def test_a_late_write_outlives_the_call_to_the_agent_that_made_it(run, then):
    plan = [{"call": "pay.charge", "with": {"who": "ada"}, "optional": True}, {"id": "seen", "call": "pay.list"}]
    plan += [{"call": "pay.charge", "with": {"who": who}} for who in then]
    scenario = {"name": "pay", "cases": [{"name": "only", "request": "Go."}], "plan": plan, "answer": "{{ seen }}"}
    server, faults = Payments(), {"rules": [{"kind": "late", **FIRST}]}
    with serving(server.url) as url:
        experiment = {"servers": {"pay": {"url": url, "writes": ["charge"]}}, "scenario": scenario, "faults": faults}
        [trial] = run(experiment, "protocol=hybrid", "recovery=none").trials
    assert trial.answer == {"charges": []}
    assert server.charges == [each.arguments["who"] for each in trial.effects] == [*then, "ada"]
