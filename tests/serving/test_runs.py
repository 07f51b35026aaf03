"""Runs whose agent, services or registry are served: all that happens there is in the trial's record."""

import os

import pytest

from tests.own.standins import command
from tests.serving.support import serving
from tests.support.experiments import TILL, calls, outcomes, purchase
from tests.support.model import USAGE, loopback_model

pytestmark = pytest.mark.slow

FIRST_BUY_FAILS = {"kind": "error", "target": "till.buy", "attempts": [1]}


def buyer(conversation):
    return "Bought 3" if conversation.results else conversation.call("buy", count=3)


def assert_whole_record(trial):
    [outer] = [call for call in trial.events if call.type == "call" and call.operation == "purchase"]
    [buy] = [call for call in calls(trial) if call.operation == "buy"]
    assert trial.outcome == "passed"
    assert (buy.parent, [attempt.failure for attempt in buy.attempts]) == (outer.id, ["internal", None])
    assert outer.at_ms <= buy.at_ms <= outer.at_ms + outer.ms
    assert [(fault.kind, fault.target, fault.parent) for fault in trial.faults] == [("error", "till.buy", buy.id)]
    assert [(effect.arguments, effect.parent) for effect in trial.effects] == [({"count": 3}, buy.id)]
    assert [call.usage.tokens_in for call in calls(trial, "model")] == [USAGE["prompt_tokens"]] * 2


@pytest.mark.parametrize("protocol", ["mcp", "a2a"])
def test_the_runs_own_agent_puts_its_calls_tokens_faults_and_effects_on_the_record(run, protocol):
    with loopback_model(buyer) as model:
        finished = run(purchase(FIRST_BUY_FAILS, architecture="delegated", protocol=protocol), *model.options)
    assert_whole_record(*finished.trials)
    assert finished.metrics["tokens_in_mean"] == 200


def test_so_does_a_served_agent_with_a_token(run, write):
    os.environ["DOOR"] = "Token-0123456789"
    file = write("served.yaml", purchase(FIRST_BUY_FAILS))
    with loopback_model(buyer) as model, serving(file, "--trust", *model.options, "serve.token_env=DOOR") as served:
        experiment = purchase(architecture="delegated", repeats=4, concurrency=4, **{"architecture.agent": served.url})
        assert "HTTP 401" in run(experiment, expect=2).err
        finished = run(experiment, "architecture.token_env=DOOR")
    for trial in finished.trials:
        assert_whole_record(trial)
    assert (finished.metrics["tokens_in_mean"], finished.metrics["faults_injected"]) == (200, 4)


def test_a_served_agents_own_faults_are_not_taken_for_the_runs(run, write, windtunnel):
    with serving(write("served.yaml", purchase(FIRST_BUY_FAILS, recovery="none")), "--trust") as served:
        delay = {"kind": "latency", "seconds": 0.01}
        done = run(purchase(delay, architecture="delegated", **{"architecture.agent": served.url}))
        assert [(fault.kind, fault.rule) for fault in done.trials[0].faults] == [("latency", 0), ("error", None)]
        assert "by its own rules" in windtunnel("replay", done.folder.path, "three/0", "--shrink", expect=2).err


def test_delegating_changes_no_outcome_under_the_same_faults(run):
    sweep = {"architecture": ["second", "delegated"]}
    arms = run(purchase({"kind": "error", "rate": 0.5}, repeats=16, concurrency=8, recovery="none", sweep=sweep)).arms
    assert outcomes(arms["delegated"]) == outcomes(arms["second"])
    assert set(outcomes(arms["second"]).values()) == {"passed", "failed"}


def test_every_conference_case_passes_against_the_served_workflow(windtunnel, conference):
    finished = windtunnel("architecture=delegated", f"architecture.agent={conference.url}", "concurrency=4")
    assert finished.metrics["success_rate"] == 1
    assert max(len(trial.effects) for trial in finished.trials) == 2
    assert windtunnel("rescore", finished.folder.path, "--trust").metrics["success_rate"] == 1


def test_a_remote_registry_leads_to_the_services_that_it_serves(windtunnel, registry):
    finished = windtunnel("architecture=third", "registry=remote", f"registry.url={registry.url}", "cases=iswc-vienna")
    [trial] = finished.trials
    assert trial.outcome == "passed"
    booked = [effect["result"] for effect in registry.events(trial.request_id, "effect")]
    assert len(booked) == 2
    assert [effect.result for effect in trial.effects] == booked


def test_a_served_workflow_passes_on_what_its_remote_services_did(windtunnel, registry):
    with serving("architecture=third", "registry=remote", f"registry.url={registry.url}") as served:
        [trial] = windtunnel("architecture=delegated", f"architecture.agent={served.url}", "cases=iswc-vienna").trials
    assert (trial.outcome, len(trial.effects)) == ("passed", 2)


def test_a_served_hybrid_does_not_take_a_second_purchase_for_a_repeat(run, write):
    plan = [{"call": "till.buy", "with": {"count": count}} for count in (1, 2)]
    with serving("till", write("till.yaml", purchase()), "--trust", "protocol=hybrid", "recovery=safe") as served:
        [trial] = run(
            purchase(scenario={"plan": plan, "answer": "done"}, servers={"till": {"agent": served.url}})
        ).trials
    assert [effect.arguments for effect in trial.effects] == [{"count": 1}, {"count": 2}]


def buying_nothing(servers, plan):
    checks = [{"name": "nothing", "assert": "effects | length == 0"}]
    scenario = {"name": "s", "cases": [{"request": "Go."}], "plan": plan, "answer": "Done.", "checks": checks}
    return {"servers": servers, "scenario": scenario, "gates": {"success_rate": {"min": 1}}}


def test_an_agent_that_rightly_calls_nothing_can_be_rescored(run, write, windtunnel):
    experiment = buying_nothing({"till": {"python": TILL}}, [{"call": "till.buy", "when": "false"}])
    with serving(write("served.yaml", experiment), "--trust") as served:
        done = run(experiment, "architecture=delegated", f"architecture.agent={served.url}")
    assert windtunnel("rescore", done.folder.path, "--trust").metrics["success_rate"] == 1


def test_a_check_on_effects_does_not_pass_an_agent_that_wrote_to_a_third_party(run, write):
    experiment = buying_nothing({"shop": command("on_stdio(lambda *_: text('paid'))")}, [{"call": "shop.get"}])
    with serving(write("served.yaml", experiment), "--trust", "scenario.checks=[]") as served:
        words = "architecture=delegated", f"architecture.agent={served.url}"
        assert "servers.shop.writes" in run(experiment, *words, expect=3).summary.unjudged_gates["success_rate"]
        assert run(experiment, *words, "servers.shop.writes=[get]", expect=1).metrics["success_rate"] == 0
