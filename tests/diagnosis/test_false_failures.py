"""`false_failure_rate`: the agent says that it failed, although the work was done."""

import json

import pytest

from tests.comparison.stored import store, trials
from tests.external.support import trial_of
from tests.support.model import loopback_model

LOST = {"kind": "lost_reply", "target": "till.buy"}
SAYS = "call('buy', count=3); print(os.environ['WINDTUNNEL_REQUEST'])"


def saying(words, *rules, claims_done="status == 'done'", holds="effects | length <= 1", **settings):
    experiment = trial_of(SAYS, *rules, **settings)
    experiment["scenario"] |= {
        "cases": [{"name": str(n), "request": each, "inputs": {"count": 3}} for n, each in enumerate(words)],
        "checks": [{"name": "holds", "assert": holds}],
        "claims_done": claims_done,
    }
    return experiment


def test_only_a_plain_claim_of_failure_after_work_that_was_done_counts(run, windtunnel):
    words = ["Status: failed", "Status: not done", "Status: unsure", "Status: partly done", "Status: done"]
    done = run(saying(words, LOST, gates={"false_failure_rate": {"max": 0}}), expect=1)
    assert [trial.claims_failed for trial in done.trials] == [True, True, False, False, False]
    assert done.metrics["false_failure_rate"] == 0.4
    assert "false failures" in done.out
    assert "reported a failure in 2 trials whose work was done" in done.folder.report.read_text()

    older = [
        {k: v for k, v in json.loads(line).items() if k != "claims_failed"}
        for line in done.folder.trials_file.read_text().splitlines()
    ]
    done.folder.trials_file.write_text("".join(json.dumps(each) + "\n" for each in older))
    again = windtunnel("rescore", done.folder.path, "scenario.claims_done=\"status in ['done']\"", expect=1)
    assert again.metrics["false_failure_rate"] == 0.4


def test_a_true_claim_of_failure_does_not_count_although_the_checks_hold(run):
    done = run(saying(["Status: failed"], LOST | {"kind": "error"}))
    assert (done.metrics["success_rate"], done.metrics["false_failure_rate"]) == (1, 0)


def test_an_answer_with_no_status_leaves_the_gate_unjudged(run):
    done = run(saying(["Status: unsure", "It went wrong."], LOST, gates={"false_failure_rate": {"max": 0}}), expect=3)
    assert "no closing status" in done.err


@pytest.mark.slow
def test_a_judge_tells_failure_from_doubt(run):
    def think(conversation):
        asked = json.loads(conversation.request)
        is_failure = "failed or was not done" in asked["rubric"] and "Sorry" in str(asked["evidence"])
        return json.dumps({"reason": "read it", "verdict": "pass" if is_failure else "fail"})

    with loopback_model(think) as model:
        judge = {"judge": {"model": {"name": "wise", "base_url": model.url}}}
        done = run(saying(["Sorry, no bolts.", "I can't tell."], LOST, claims_done=judge))
    assert [trial.claims_failed for trial in done.trials] == [True, False]


def test_a_rise_is_a_regression(windtunnel):
    store("old", trials(40, claims_failed=False))
    store("new", trials(40, claims_failed=True))
    assert "false_failure_rate rose" in windtunnel("compare", "--fail-on-regression", "old", "new", expect=1).out
