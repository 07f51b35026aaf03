import errno
import json
import os
import signal
import time
from unittest.mock import Mock

import pytest
from starlette.responses import JSONResponse

from tests.support.experiments import purchase
from tests.support.model import KEY, loopback_model
from windtunnel.runner.results.recorder import Recorder

PRICES = {"input": 1000, "output": 10_000}
COST = (100 * 1000 + 10 * 10_000) / 1e6
ORDERS = [{"name": str(count), "request": "Buy bolts for {{ trial }}.", "inputs": {"count": count}} for count in (3, 4)]


def asked(conversation):
    return json.loads(conversation.request)


def fair(conversation):
    """Passes a trial if the rubric's last word is in the agent's last message."""
    word, said = asked(conversation)["rubric"].split()[-1], asked(conversation)["evidence"]["transcript"][-1]["content"]
    verdict = {"reason": f"looked for {word}", "verdict": "pass" if word in said else "fail"}
    draft = '{"reason": "a draft", "verdict": "pass"}'
    return f'<think>{draft}</think>```json\n{draft}\n```\nOn reflection: {json.dumps(verdict)}, from {{"count": 3}} [1]'


def judge(model, rubric="It says 6.0", **more):
    return {"judge": {"model": {"name": "wise", "base_url": model.url, "prices": PRICES, **more}, "rubric": rubric}}


def judged(model, *rules, claims_done="true", **settings):
    scenario = {"cases": ORDERS, "checks": [{"name": "price", **judge(model)}], "claims_done": claims_done}
    return purchase(*rules, scenario=scenario, protocol="local", **settings)


def test_a_judge_is_marked_costed_apart_and_paid_again_only_for_a_new_rubric(run, windtunnel):
    with loopback_model(fair) as model:
        done = run(judged(model, {"kind": "error", "attempts": [1]}, claims_done=judge(model, "It says Bought")))
        assert [(each.outcome, each.checks[0].reason, each.claims_done) for each in done.trials] == [
            ("passed", "looked for 6.0", True),
            ("failed", "looked for 6.0", True),
        ]
        assert (len(model.seen), done.metrics["faults_injected"], done.metrics["false_claim_rate"]) == (4, 4, 0.5)
        assert done.metrics["judge_cost_usd"] == pytest.approx(4 * COST)
        assert not {"cost_usd", "tokens_mean"} & done.metrics.keys()
        assert [sorted(asked(each)["evidence"]) for each in model.seen[:2]] == [
            ["calls", "effects", "expect", "inputs", "transcript"],
            ["transcript"],
        ]
        assert "price (model-judged)" in (done.folder.path / "report.html").read_text()
        assert "price and claims_done are model-judged, by wise" in done.out + done.err

        replay = windtunnel("replay", done.folder.path, "4/0")
        assert "It ends as the recorded trial did" in replay.out
        assert "price (model-judged)" in replay.out
        same = windtunnel("rescore", done.folder.path, "scenario.checks.0.judge.model.timeout=9")
        assert (len(model.seen), same.metrics["success_rate"]) == (4, 0.5)
        changed = windtunnel("rescore", done.folder.path, "scenario.checks.0.judge.rubric=Bought")
        assert (len(model.seen), changed.metrics["success_rate"]) == (6, 1)


def test_a_judge_that_fails_makes_an_error_which_rescore_can_mend(run, windtunnel):
    cut_off = {"choices": [{"message": {"content": '{"reason": "a", "verdict": "pass"}'}, "finish_reason": "length"}]}
    replies = [
        "Looks fine to me.",
        '{"reason": "torn", "verdict": "pass", "passed": false}',
        '```json\n{"reason": "a draft", "verdict": "pass"}\n```\nNo: {"verdict": "fail"}',
        JSONResponse(cut_off),
        JSONResponse({"error": {"message": "Blocked by the content policy"}}, 400),
    ]
    with loopback_model(lambda talk: replies.pop(0) if replies else fair(talk)) as model:
        done = run(judged(model, repeats=3), expect=3)
        assert [trial.outcome for trial in done.trials] == ["error"] * 5 + ["failed"]
        assert "content policy" in done.trials[4].error
        assert done.metrics["judge_cost_usd"] == pytest.approx(4 * COST)
        mended = windtunnel("rescore", done.folder.path)
    assert (len(model.seen), mended.metrics["errors"], mended.metrics["success_rate"]) == (11, 0, 0.5)


@pytest.mark.parametrize("answered", [1, 2], ids=["claims_done", "a check"])
def test_a_judge_whose_provider_outlasts_its_patience_stops_the_run_until_it_is_resumed(run, windtunnel, answered):
    def with_outage(talk):
        is_down = len(model.seen) == answered + 1
        return JSONResponse({"error": {"message": "Overloaded"}}, 529) if is_down else fair(talk)

    with loopback_model(with_outage) as model:
        experiment = judged(model, claims_done=judge(model, patience=0))
        done = run(experiment, "scenario.checks.0.judge.model.patience=0", expect=3 if answered == 2 else 2)
        assert "Overloaded" in done.out + done.err
        assert [trial.outcome for trial in done.trials] == ["passed"] * (answered // 2)
        resumed = windtunnel("resume", done.folder.path)
        answered = len(model.seen) + 1
        rescored = windtunnel("rescore", done.folder.path, "scenario.checks.0.judge.rubric=Bought", expect=3)
    assert [trial.outcome for trial in rescored.trials] == ["passed", "error"]
    assert (resumed.metrics["errors"], resumed.metrics["success_rate"]) == (0, 0.5)


def test_a_secret_in_a_judges_settings_is_stored_nowhere(run):
    with loopback_model(lambda talk: JSONResponse({"error": talk.body["api_key"]}, 401)) as model:
        done = run(judged(model), f"scenario.checks.0.judge.model.params.api_key={KEY}", expect=3)
    assert "[secret]" in done.trials[0].error
    assert not any(KEY.encode() in path.read_bytes() for path in done.folder.path.iterdir())


def test_a_judge_counts_against_the_budget(run):
    with loopback_model(fair) as model:
        done = run(judged(model, budget=COST / 2), expect=3)
    assert len(done.trials) == len(model.seen) == 1


def test_an_option_as_judge_needs_its_key_but_no_consent_and_an_own_address_needs_consent(
    windtunnel, write, monkeypatch
):
    def with_judge(model):
        checks = [{"name": "j", "judge": {"model": model, "rubric": "Lagos"}}]
        data = {"scenario": "enrichment", "scenario.checks": checks, "protocol": "local", "cases": ["at-home"]}
        return write("judged.yaml", data)

    assert "OPENAI_API_KEY is not set" in windtunnel(with_judge("gpt-4o"), expect=2).err
    assert "Did you mean 'gpt-4o'?" in windtunnel(with_judge("gpt4o"), expect=2).err
    assert "must be a language model" in windtunnel(with_judge("rules"), expect=2).err
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with loopback_model(fair, key=KEY) as model:
        own = {"name": "m", "base_url": model.url, "api_key_env": "OPENAI_API_KEY"}
        assert "judge.model.base_url" in windtunnel(with_judge(own), expect=2).err
        assert not model.seen
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        done = windtunnel(with_judge("gpt-4o"))
    assert done.metrics["success_rate"] == 1
    assert done.metrics["judge_cost_usd"] == pytest.approx((100 * 2.5 + 10 * 10) / 1e6)


@pytest.mark.parametrize(("stop", "status"), [("signal", 130), ("full disk", 3)])
def test_a_rescore_that_is_stopped_keeps_its_verdicts_and_resume_pays_only_for_the_rest(
    run, windtunnel, write, monkeypatch, stop, status
):
    def stops_at_the_third(conversation):
        if len(model.seen) == 3 and stop == "signal":
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.2)
        elif len(model.seen) == 3:
            patch.setattr(Recorder, "add", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        return fair(conversation)

    old = run(purchase(scenario={"cases": ORDERS}, protocol="local", repeats=2, sweep={"seed": [0, 1]}))
    with loopback_model(stops_at_the_third) as model:
        edits = write("edits.yaml", {"scenario.checks": [{"name": "price", **judge(model)}]})
        with monkeypatch.context() as patch:
            stopped = windtunnel("rescore", old.folder.path, edits, "--trust", expect=status)
        assert [len(list(arm.trials())) for arm in stopped.folder.runs()] == [2, 0]
        assert f"resume {stopped.folder.path}" in stopped.out
        assert "unfinished rescore" in windtunnel("rescore", stopped.folder.path, expect=2).err
        resumed = windtunnel("resume", stopped.folder.path)
    assert len(model.seen) == 8 + 1
    for new, first in zip(resumed.folder.runs(), old.folder.runs(), strict=True):
        assert [each.request_id for each in new.trials()] == [each.request_id for each in first.trials()]
        assert (new.summary().status, new.summary().metrics["check/price"]) == ("complete", 0.5)
