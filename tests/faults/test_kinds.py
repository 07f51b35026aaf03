"""Each kind of fault on each protocol: what the caller sees, and how often the work is done."""

import psutil
import pytest

from tests.support.experiments import PROTOCOLS, calls, purchase

FAILURE_AND_EFFECTS = {
    "timeout": ("timeout", 1),
    "error": ("internal", 1),
    "rate_limit": ("rate_limited", 1),
    "unavailable": ("unavailable", 1),
    "reset": ("disconnected", 1),
    "lost_reply": ("disconnected", 2),
    "truncated": ("disconnected", 2),
    "bad_schema": ("malformed", 2),
    "crash": ("disconnected", 1),
    "slow": ("timeout", 1),
    "latency": (None, 1),
    "late": ("internal", 2),
    "duplicate": (None, 2),
}
EXCEPTIONS = {("mcp-stdio", "truncated"): ("timeout", 2), ("a2a", "slow"): ("timeout", 2)}


def each_kind_once(protocol, **settings):
    """One trial that buys once for each kind, with a different count. The first attempt meets that kind."""
    kinds = [kind for kind in FAILURE_AND_EFFECTS if (protocol, kind) != ("local", "crash")]
    rules = [{"kind": kind, "calls": [n], "attempts": [1], "seconds": 0.15} for n, kind in enumerate(kinds, 1)]
    plan = [{"call": "till.buy", "with": {"count": n}} for n, _ in enumerate(kinds, 1)]
    scenario = {"plan": plan, "answer": "done"}
    return kinds, purchase(*rules, scenario=scenario, protocol=protocol, **{"recovery.timeout": 1} | settings)


def effects_by_kind(kinds, trial):
    return {kind: sum(each.arguments == {"count": n} for each in trial.effects) for n, kind in enumerate(kinds, 1)}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_kind_fails_one_attempt_and_leaves_the_connection_whole(run, protocol):
    kinds, experiment = each_kind_once(protocol)
    [trial] = run(experiment).trials
    made = dict(zip(kinds, calls(trial), strict=True))
    effects = effects_by_kind(kinds, trial)
    assert {kind: (made[kind].attempts[0].failure, effects[kind]) for kind in kinds} == {
        kind: EXCEPTIONS.get((protocol, kind), FAILURE_AND_EFFECTS[kind]) for kind in kinds
    }
    assert [call.result for call in made.values()] == [
        {"count": n, "price": 2.0 * n, "note": None} for n in range(1, len(kinds) + 1)
    ]
    assert [fault.kind for fault in trial.faults] == kinds
    assert made["rate_limit"].attempts[0].backoff_ms == 150
    assert made["latency"].ms >= 150


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["mcp", "a2a"])
def test_safe_does_the_work_once_whatever_the_fault(run, protocol):
    kinds, experiment = each_kind_once(protocol, recovery="safe")
    [trial] = run(experiment).trials
    assert effects_by_kind(kinds, trial) == dict.fromkeys(kinds, 1)
    assert trial.error is None


@pytest.mark.parametrize("protocol", ["mcp", "mcp-stdio", "a2a"])
def test_crash_really_kills_the_process(run, write, protocol):
    source = (
        "import os\nfrom windtunnel import Service\nservice = Service('x')\n"
        "@service.operation()\ndef pid() -> int:\n    return os.getpid()\n"
    )
    scenario = {
        "plan": [{"id": "before", "call": "till.pid"}, {"id": "after", "call": "till.pid"}],
        "answer": ["{{ before.result }}", "{{ after.result }}"],
        "checks": [{"name": "another process", "assert": "answer[0] != answer[1]"}],
    }
    experiment = purchase({"kind": "crash", "calls": [2], "attempts": [1]}, scenario=scenario, protocol=protocol)
    done = run(
        experiment | {"servers": {"till": {"python": str(write("pid.py", source))}}}, "repeats=3", "concurrency=3"
    )
    assert done.metrics["success_rate"] == 1
    assert not any(psutil.pid_exists(pid) for trial in done.trials for pid in trial.answer)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_refusal_is_never_retried_and_integers_stay_integers(run, protocol):
    cases = [{"name": str(n), "request": "Buy.", "inputs": {"count": n}} for n in (3, 101, "many")]
    bought, refused, invalid = run(purchase(scenario={"cases": cases}, protocol=protocol)).trials
    assert bought.answer == "Bought 3 for 6.0"
    assert refused.error == "till.quote refused: sold out"
    assert {len(event.attempts) for event in refused.events if event.type == "call"} == {1}
    assert "count" in invalid.error
    assert invalid.events[1].attempts == []


def test_a_rule_on_the_agent_hop_repeats_the_inner_call_whose_attempts_count_on(run):
    outer = {"kind": "lost_reply", "target": "till.buy", "hop": "agent", "attempts": [1]}
    inner = {"kind": "error", "target": "till.buy", "attempts": [1]}
    done = run(purchase(outer, inner, protocol="hybrid", sweep={"recovery": ["retry", "safe"]}))
    [retried], [safe] = done.arms["retry"].trials(), done.arms["safe"].trials()
    assert [[each.number for each in call.attempts] for call in calls(retried)[1:]] == [[1, 2], [3]]
    assert (len(retried.effects), len(safe.effects)) == (2, 1)


def test_the_metrics_of_one_known_trial(run):
    rules = [{"kind": "error", "target": "till.quote", "attempts": [1]}, {"kind": "error", "target": "till.buy"}]
    done = run(purchase(*rules, sweep={"protocol": ["mcp", "hybrid"]}))
    names = ["faults_injected", "retries_mean", "messages_mean", "steps_mean", "traceability", "decision_clarity"]
    names += ["propagation_depth_max", "propagation_depth_mean", "failed_without_fault", "false_claim_rate"]
    direct, relayed = (done.arms[protocol].summary().metrics for protocol in ("mcp", "hybrid"))
    assert [direct[name] for name in names] == [4, 3, 10, 2, 1, 1, 1, 0.75, 0, 0]
    assert [relayed[name] for name in names] == [4, 3, 14, 2, 0.5, 1, 2, 1.5, 0, 0]
    assert not {"cost_usd", "tokens_in_mean", "discovery_ms_mean", "passed_latency_p50_ms"} & direct.keys()


def test_the_time_limit_fails_a_trial_whose_call_hangs(run):
    [trial] = run(purchase({"kind": "timeout"}, protocol="mcp"), "limits.seconds=0.2").trials
    assert (trial.outcome, trial.error) == ("failed", "the trial reached its limit of 0.2 s")
    assert calls(trial)[0].failure == "timeout"
