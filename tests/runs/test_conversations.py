"""A trial is a conversation: the agent remembers, faults are numbered on, and checks see the transcript."""

import time

import pytest

from tests.support.experiments import calls, purchase
from tests.support.model import loopback_model


def haggling(*rules, turns=("Yes.", "Buy 3 bolts.", "No."), **settings):
    scenario = {
        "cases": [{"name": "twice", "request": "Buy 3 bolts.", "turns": list(turns), "inputs": {"count": 3}}],
        "plan": [
            {"id": "quoted", "call": "till.quote", "with": {"count": "{{ inputs.count }}"}},
            {"id": "reply", "ask": "Buy {{ quoted.count }}?"},
            {"when": "reply != 'Yes.'", "answer": "Left it."},
            {"id": "bought", "call": "till.buy", "with": {"count": "{{ quoted.count }}"}},
        ],
        "answer": "Bought after '{{ request }}'.\nStatus: done",
        "claims_done": "status == 'done'",
        "checks": [
            {"name": "after the yes", "assert": "effects | map(attribute='exchange') | list == [2]"},
            {"name": "last word", "assert": "transcript[-1].content == answer == 'Left it.'"},
        ],
    }
    return purchase(*rules, scenario=scenario, **{"protocol": "local"} | settings)


def said(trial):
    return [message["content"] for message in trial.transcript]


@pytest.mark.parametrize(
    "choices", [{}, {"architecture": "third"}, {"architecture": "delegated", "protocol": "a2a"}], ids=str
)
def test_each_architecture_holds_the_same_conversation_under_the_same_faults(run, choices):
    [trial] = run(haggling({"kind": "error", "target": "till.quote", "calls": [2], "attempts": [1]}, **choices)).trials
    bought = "Bought after 'Buy 3 bolts.'.\nStatus: done"
    assert said(trial) == ["Buy 3 bolts.", "Buy 3?", "Yes.", bought, "Buy 3 bolts.", "Buy 3?", "No.", "Left it."]
    assert (trial.outcome, trial.claims_done) == ("passed", True)
    quotes = [call for call in calls(trial) if call.operation == "quote"]
    assert [(call.number, len(call.attempts)) for call in quotes] == [(1, 1), (2, 2)]
    assert sum(event.type == "discovery" for event in trial.events) == (choices.get("architecture") == "third")


def test_a_conversation_past_its_limit_fails_and_one_that_breaks_off_keeps_the_last_message(run, windtunnel):
    [trial] = run(haggling(limits={"exchanges": 2})).trials
    assert (trial.outcome, trial.error, len(said(trial))) == (
        "failed",
        "the conversation reached its limit of 2 exchanges",
        4,
    )
    done = run(haggling({"kind": "error", "target": "till.buy"}))
    assert said(done.trials[0]) == ["Buy 3 bolts.", "Buy 3?", "Yes."]
    shown = windtunnel("replay", done.folder.path, "twice/0", "--shrink").out
    assert "main answers Buy 3?" in shown and "the user says Yes." in shown


def test_a_model_keeps_its_history_and_gets_the_inputs_once(run):
    with loopback_model(lambda request: f"Message {len(request.body['messages'])}.") as model:
        [trial] = run(haggling(turns=["Yes."]), *model.options).trials
    history = [(each["role"], each["content"]) for each in model.seen[-1].body["messages"] if each["role"] != "system"]
    assert history == [("user", 'Buy 3 bolts.\n\n{"count": 3}'), ("assistant", said(trial)[1]), ("user", "Yes.")]


def test_one_request_is_a_conversation_of_one_exchange(run):
    check = {"name": "roles", "assert": "transcript | map(attribute='role') | list == ['user', 'assistant']"}
    [trial] = run(purchase(scenario={"checks": [check]}, protocol="local")).trials
    assert (trial.outcome, trial.transcript) == ("passed", [])


def simulated(model, *rules, **settings):
    experiment = haggling(*rules, turns=[], **settings)
    experiment["scenario"]["cases"][0]["persona"] = "You are thrifty, {{ trial }}."
    prices = {"input": 1000, "output": 10_000}
    experiment["scenario"]["user"] = {"model": {"name": "guest", "base_url": model.url, "prices": prices}}
    experiment["scenario"]["checks"].pop()
    return experiment


def test_a_simulated_user_is_heard_out_costed_apart_and_replayed_for_nothing(run, windtunnel):
    def guest(request):
        time.sleep(1.2)
        return "Yes. ###STOP###"

    with loopback_model(guest) as model:
        done = run(simulated(model, limits={"seconds": 1}))
        [trial] = done.trials
        assert (trial.outcome, said(trial)[:3]) == ("passed", ["Buy 3 bolts.", "Buy 3?", "Yes."])
        system, *history = model.seen[0].body["messages"]
        assert system["content"].endswith(f"You are thrifty, {trial.request_id}.")
        assert [(each["role"], each["content"]) for each in history[1:]] == [
            ("assistant", "Buy 3 bolts."),
            ("user", "Buy 3?"),
        ]
        assert (done.metrics["user_cost_usd"], done.metrics["exchanges_mean"]) == (pytest.approx(0.2), 2)
        assert "cost_usd" not in done.metrics and not done.summary.conditions.deterministic
        assert "ends as the recorded trial did" in windtunnel("replay", done.folder.path, "twice/0").out
    assert len(model.seen) == 1


def test_a_simulated_user_who_ran_into_the_limit_does_so_in_a_replay(run, windtunnel):
    with loopback_model(lambda _: "Yes.") as model:
        done = run(simulated(model, limits={"exchanges": 2}))
    assert "limit of 2 exchanges" in done.trials[0].error
    assert "ends as the recorded trial did" in windtunnel("replay", done.folder.path, "twice/0").out


def test_a_simulated_users_trouble_is_not_the_agents_failure(run):
    with loopback_model(lambda _: " ") as model:
        [trial] = run(simulated(model), expect=3).trials
    assert (trial.outcome, "message was empty" in trial.error) == ("error", True)
    with loopback_model(lambda _: "Yes.", key="another") as model:
        assert "The simulated user guest at" in run(simulated(model), expect=2).err
