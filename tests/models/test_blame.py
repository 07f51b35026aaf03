import asyncio
import sys

import pytest
from starlette.responses import JSONResponse, Response

from tests.models.endpoint import endpoint, reply
from tests.support.experiments import calls, purchase
from windtunnel.components.models.failures import ModelFailure, is_providers_trouble
from windtunnel.core import patience


def error(status, message, **more):
    return JSONResponse({"error": {"message": message, **more}}, status)


SPEND_LIMIT = "You have reached your specified API usage limits."
CONTEXT_FULL = "This model's maximum context length is 8192 tokens."


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(patience, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.mark.parametrize(
    ("status", "said", "whose"),
    [
        (529, "Overloaded", "provider"),
        (400, SPEND_LIMIT, "provider"),
        (400, "Your credit balance is too low to access the API.", "provider"),
        (402, "Insufficient Balance", "provider"),
        (403, "Key limit exceeded: the budget is spent", "provider"),
        (429, "Request too large for gpt-4o on tokens per min", "provider"),
        (413, "Request too large on tokens per minute (TPM), rate_limit_exceeded", "provider"),
        (200, {"code": 502, "message": "Upstream error"}, "provider"),
        (400, CONTEXT_FULL, "refused"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "refused"),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", "refused"),
        (500, "the request exceeds the available context size", "refused"),
        (200, {"code": 400, "message": CONTEXT_FULL}, "refused"),
        (400, {"code": "tool_use_failed", "message": "Failed to call a function: check_balance"}, "refused"),
        (400, "Invalid schema for function 'bank__credit_balance'", "invalid"),
        (400, "Unsupported parameter: temperature", "invalid"),
        (400, "max_tokens must be greater than thinking.budget_tokens", "invalid"),
        (400, "Budget 0 is invalid. This model only works in thinking mode.", "invalid"),
        (400, "The thinking budget exceeded max_output_tokens", "invalid"),
        (400, "Invalid schema for function 'set_rate_limit'", "invalid"),
        (400, "Invalid schema for function 'check_quota': 'billing_address' is missing", "invalid"),
        (400, {"message": 'Unknown name "balance" at tools[0]'}, "invalid"),
        (400, "tools.0.input_schema.properties.credits: Input should be an object", "invalid"),
        (400, "Budget has been exceeded! Current cost: 11, Max budget: 10", "provider"),
        (400, {"type": "budget_exceeded", "message": "ExceededBudget: User=1 over budget"}, "provider"),
        (400, "Error code: 400 - {'code': 'insufficient_quota'}", "provider"),
        (400, {"code": "billing_hard_limit_reached"}, "provider"),
        (401, "Incorrect API key", "denied"),
    ],
)
def test_whose_failure_an_error_is(status, said, whose):
    failure = ModelFailure(status, {"error": said}, said)
    assert ("provider" if is_providers_trouble(failure) else failure.kind) == whose


def test_the_providers_trouble_in_any_form_is_waited_out_and_counted_whatever_the_recovery(run):
    broke_off = reply("chat", "Bought.")
    broke_off["choices"][0]["finish_reason"] = "error"
    troubles = [broke_off, error(529, "Overloaded"), error(429, "Slow down"), error(400, SPEND_LIMIT)]
    troubles += [error(200, "Upstream error", code=502), Response("<html>"), Response("{}"), "hang"]
    count = len(troubles)

    async def answer(asked):
        trouble = troubles.pop(0) if troubles and len(asked.history) > 1 else asked.buy()
        return await asyncio.sleep(1.5, {}) if trouble == "hang" else trouble

    with endpoint(answer) as served:
        done = run(purchase(protocol="local", recovery="none", model=served.model(timeout=1)))
    [trial] = done.trials
    assert (trial.outcome, done.metrics["provider_errors"], done.metrics["retries_mean"]) == ("passed", count, 0)
    assert [len(call.attempts) for call in calls(trial, "model")] == [1, 1]
    assert not done.summary.warnings
    assert "Waiting up to 300 s" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["static", pytest.param("delegated", marks=pytest.mark.slow)])
def test_a_wait_is_outside_the_trials_times_and_limits(run, architecture):
    seconds = 2 if architecture == "static" else 6
    busy = JSONResponse({"error": {"message": "Overloaded"}}, 529, {"retry-after": str(seconds + 0.5)})
    with endpoint(lambda asked: busy if len(served.seen) == 1 else asked.buy()) as served:
        experiment = purchase(architecture=architecture, protocol="local", model=served.model())
        done = run(experiment, f"limits.seconds={seconds}")
    [trial] = done.trials
    assert trial.outcome == "passed"
    assert trial.latency_ms < seconds * 1000 < done.metrics["provider_wait_ms"]
    assert all(call.at_ms + call.ms <= trial.latency_ms + 1 for call in trial.calls)


@pytest.mark.parametrize("trouble", [error(400, SPEND_LIMIT), error(500, "Sorry"), error(200, "Upstream error")])
def test_trouble_that_outlasts_patience_stops_the_run_unscored_until_it_is_resumed(run, windtunnel, trouble):
    with endpoint(lambda asked: trouble if len(served.seen) > 3 and is_down else asked.buy()) as served:
        is_down = True
        done = run(purchase(protocol="local", repeats=3, model=served.model(patience=0.05)), expect=3)
        assert (done.metrics["trials"], done.metrics["success_rate"]) == (1, 1)
        assert trouble.body.decode().split('"')[5] in done.err
        is_down = False
        assert windtunnel("resume", done.folder.path).metrics["success_rate"] == 1


def test_a_broken_reply_that_is_billed_is_asked_for_only_a_few_times(run):
    with endpoint(lambda _: reply("chat") | {"error": {"message": "Upstream error"}}) as served:
        done = run(purchase(protocol="local", model=served.model()), expect=3)
    assert (done.trials, len(served.seen)) == ([], patience.FEW_TRIES)


def test_an_error_in_a_list_is_read_whatever_its_status(run):
    listed = JSONResponse([{"error": {"code": 400, "message": CONTEXT_FULL}}])
    with endpoint(lambda asked: listed if len(asked.history) > 1 else asked.buy()) as served:
        [trial] = run(purchase(protocol="local", model=served.model(patience=0))).trials
    assert (trial.outcome, calls(trial, "model")[-1].failure) == ("failed", "refused")


def test_a_context_that_the_agent_overfilled_is_its_failure_and_other_refusals_are_not(run):
    def refusing(message, turns):
        with endpoint(lambda asked: error(400, message) if len(asked.history) > turns else asked.buy()) as served:
            return run(purchase(protocol="local", model=served.model()), expect=None)

    overfilled = refusing(CONTEXT_FULL, 1)
    assert (overfilled.status, overfilled.trials[0].outcome) == (0, "failed")
    assert "counts against the agent" in overfilled.err
    for done in (refusing(CONTEXT_FULL, 0), refusing("Unknown field: reasoning", 1)):
        assert (done.status, done.trials) == (2, [])


AGENT = """
import os, urllib.request
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"messages": [{}, {}]}')
print(urllib.request.urlopen(request).read())
"""


def test_an_outside_agent_never_meets_the_providers_trouble(run):
    scenario = {"checks": [{"name": "answered", "assert": "'Bought' in answer"}]}
    outside = {"command": [sys.executable, "-S", "-c", AGENT]}
    with endpoint(lambda asked: asked.buy() if len(served.seen) == 3 else error(529, "Overloaded")) as served:
        model = served.model(patience=1)
        done = run(
            purchase(scenario=scenario, protocol="local", architecture=outside, model=model, repeats=2), expect=3
        )
    assert (done.metrics["trials"], done.metrics["success_rate"], done.metrics["provider_errors"]) == (1, 1, 2)
    assert "Overloaded" in done.err
