import json
import os
import sys
from pathlib import Path

import pytest
import yaml
from starlette.responses import JSONResponse

from tests.external.support import trial_of
from tests.support.experiments import calls
from tests.support.model import KEY, loopback_model

EXAMPLE = Path(__file__).parents[2] / "examples/openai-agent"
ASKER = "print(persist(lambda: chat('Hello'))['choices'][0]['message']['content'])"


def choose(model):
    os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"] = KEY, model.url
    return "model=gpt-4o"


def buy(conversation):
    has_bought = conversation.body["messages"][-1]["role"] == "tool"
    return "Bought 3" if has_bought else conversation.call("buy", count=3)


def test_the_model_is_reached_under_faults_without_its_key_and_replayed_without_it(run, windtunnel):
    source = f"{ASKER}\nassert 'loopback' not in str(os.environ)"
    with loopback_model(lambda _: "Good day", key=KEY) as model:
        finished = run(trial_of(source, {"kind": "rate_limit", "target": "model", "attempts": [1]}), choose(model))
    [trial] = finished.trials
    [call] = calls(trial, "model")
    assert (trial.answer, call.operation) == ("Good day", "main")
    assert [attempt.failure for attempt in call.attempts] == ["rate_limited", None]
    assert [each.body["model"] for each in model.seen] == ["gpt-4o"]
    assert finished.metrics["tokens_in_mean"] == 100
    assert finished.metrics["cost_usd"] == pytest.approx((100 * 2.5 + 10 * 10) / 1e6)
    assert "model" not in finished.summary.conditions.protocol_versions  # The agent, not `model.api`, chooses the API.

    del os.environ["OPENAI_API_KEY"]
    replayed = windtunnel("replay", finished.folder.path, trial.id).out
    assert "It ends as the recorded trial did" in replayed
    assert "diverges" not in replayed


def test_a_streaming_client_gets_the_same_completion(run):
    source = """
import openai
with openai.OpenAI().chat.completions.stream(
    model="mine", messages=[{"role": "user", "content": "Hi"}], stream_options={"include_usage": True}
) as stream:
    whole = stream.get_final_completion()
wanted = [[call.function.name, call.function.arguments] for call in whole.choices[0].message.tool_calls]
print(__import__("json").dumps([wanted, whole.choices[0].finish_reason, whole.usage.total_tokens]))
"""
    experiment = trial_of("") | {"architecture": {"command": [sys.executable, "-c", source]}}
    with loopback_model(lambda _: [("a", {"n": 1}), ("b", {})]) as model:
        [trial] = run(experiment, choose(model)).trials
    assert json.loads(trial.answer) == [[["a", '{"n": 1}'], ["b", "{}"]], "tool_calls", 110]
    assert calls(trial, "model")[0].usage.tokens_out == 10


@pytest.mark.parametrize(("limit", "reason"), [("turns=2", "limit of 2 turns"), ("tokens=200", "limit of 200")])
def test_limits_stop_an_agent_that_never_would(run, limit, reason):
    with loopback_model(lambda _: "Go on") as model:
        [trial] = run(trial_of("while True: chat('More')"), choose(model), f"limits.{limit}").trials
    assert reason in trial.error
    assert len(model.seen) == 2


def test_an_api_that_the_proxy_cannot_count_is_a_set_up_error(run):
    with loopback_model(buy) as model:
        finished = run(trial_of("chat('Hello', '/embeddings')"), choose(model), expect=2)
    assert "/embeddings, but the proxy serves only" in finished.out + finished.err
    assert not model.seen


def test_an_endpoint_that_quotes_the_key_does_not_hand_it_to_the_agent(run, tmp_path):
    source = f"""
reply = send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {{"messages": []}}).getresponse()
with open({str(tmp_path / "told")!r}, "wb") as told:
    told.write(reply.read())
"""
    with loopback_model(lambda _: JSONResponse({"error": {"message": f"Bad key {KEY}"}}, 401)) as model:
        run(trial_of(source), choose(model), expect=2)
    assert "Bad key [secret]" in (tmp_path / "told").read_text()


@pytest.mark.slow
def test_the_example_buys_twice_when_its_sdk_retries_a_lost_reply(run, windtunnel):
    windtunnel(EXAMPLE / "experiment.yaml", "--trust", "--cfg", "job")
    architecture = yaml.safe_load((EXAMPLE / "experiment.yaml").read_text())["architecture"] | {"cwd": str(EXAMPLE)}
    architecture["command"][0] = sys.executable
    experiment = trial_of("", {"kind": "lost_reply", "attempts": [1]}) | {"architecture": architecture}
    with loopback_model(buy, key=KEY) as model:
        [trial] = run(experiment, choose(model)).trials
    assert (trial.answer, len(trial.effects)) == ("Bought 3", 2), trial.error
    assert [attempt.failure for attempt in calls(trial)[0].attempts] == ["disconnected", None]
    assert model.seen[0].instructions == "You buy 3 bolts."
