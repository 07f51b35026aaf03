import tracemalloc
from collections import Counter

import pytest

from tests.support.experiments import purchase
from tests.support.model import loopback_model
from tests.tracking.stores import tree
from windtunnel.runner.tracking import uploader
from windtunnel.runner.tracking.traces import SAMPLE

pytestmark = pytest.mark.slow


def rewrite(folder, outcomes):
    """Make it a run whose trials ended so."""
    first = next(folder.trials())
    trials = [first.model_copy(update={"id": f"three/{n}", "outcome": each}) for n, each in enumerate(outcomes)]
    folder.trials_file.write_text("".join(trial.model_dump_json() + "\n" for trial in trials))
    counts = {"trials": len(trials), "errors": outcomes.count("error")}
    metrics = counts | {"success_rate": outcomes.count("passed") / len(trials)}
    folder.save(folder.summary().model_copy(update={"metrics": metrics}))


def test_a_trace_follows_a_trial_across_hops_with_its_faults_effects_and_checks(swept, swept_store):
    folder = swept.runs()[0]
    trace = swept_store.trace(folder, "three/1")
    assert tree(trace) == [
        "three/1!",
        "  till.quote",
        "    till.quote",
        "  till.buy",
        "    till.buy",
        "      attempt 1!",
        "        fault: lost_reply!",
        "        effect: till.buy",
        "      attempt 2",
        "        effect: till.buy",
        "  answer: main",
        "  check: bought once!",
    ]
    tags = {"outcome": "failed", "faults": "lost_reply", "failed_checks": "bought once", "case": "three"}
    assert trace.info.tags.items() >= tags.items()
    assert trace.info.state == "ERROR"
    trial = list(folder.trials())[1]
    assert trace.info.execution_duration == pytest.approx(trial.latency_ms, abs=1.1)
    buys = trace.search_spans(name="till.buy")
    assert [span.span_type for span in buys] == ["AGENT", "TOOL"]
    assert (buys[1].inputs, buys[1].outputs["price"]) == ({"count": 3}, 6)


def test_each_run_of_a_sweep_has_its_own_traces(swept, swept_store):
    states = [[each.state for each in swept_store.traces(folder)] for folder in swept.runs()]
    assert states == [["ERROR"] * 2, ["OK"] * 2]


def test_discovery_holds_its_calls(windtunnel, store):
    folder = windtunnel("architecture=third", "protocol=local", "cases=iswc-vienna").folder
    store.upload(folder)
    lines = tree(store.trace(folder, "iswc-vienna/0"))
    assert lines[1] == "  discovery: registry"
    assert {line.index("registry.") for line in lines if "registry." in line} == {4}
    assert "  booking.book_flight" in lines


def test_a_trace_counts_the_models_tokens_once(run, store):
    with loopback_model(lambda talk: "Bought" if talk.results else talk.call("buy", count=3)) as model:
        folder = run(purchase(protocol="local"), *model.options).folder
    store.upload(folder)
    usage, metrics = store.trace(folder, "three/0").info.token_usage, folder.summary().metrics
    assert (usage["input_tokens"], usage["output_tokens"]) == (metrics["tokens_in_mean"], metrics["tokens_out_mean"])


def test_the_sample_is_bounded_favours_failures_and_only_grows_with_the_run(unsent, store):
    outcomes = ["passed"] * 150 + ["failed"] * 5
    rewrite(unsent, outcomes)
    assert store.upload(unsent) == SAMPLE["passed"] + 5

    rewrite(unsent, outcomes + ["passed", "failed"] * 100 + ["error"])
    assert store.upload(unsent) == 81
    sent = Counter(each.tags["outcome"] for each in store.traces(unsent, linked=False))
    assert sent == {"passed": 20, "failed": 60, "error": 1}
    assert store.run_of(unsent).data.tags["windtunnel.traces"] == "81 of 356 trials"


def test_resume_sends_the_traces_that_were_left_out(run, windtunnel, store):
    first = run(purchase(protocol="local", repeats=120), tracking=True)
    assert "Traces sent to MLflow: 20 of 120 trials" in first.err
    again = windtunnel("resume", first.folder.path, "tracking.traces=all")
    assert "Traces sent to MLflow: 120 of 120 trials." in again.err
    for linked in (True, False):
        names = [each.tags["mlflow.traceName"] for each in store.traces(first.folder, linked=linked)]
        assert sorted(names) == sorted(trial.id for trial in first.trials)
    assert len(store.trace(first.folder, "three/0").data.spans) == 6


def test_sending_all_takes_no_more_memory_for_more_trials(unsent, store, monkeypatch):
    monkeypatch.setattr(uploader, "TRACES_PER_CALL", 2)
    first = next(unsent.trials())
    unsent.trials_file.write_text(first.model_copy(update={"answer": "x" * 200_000}).model_dump_json() + "\n")
    store.upload(unsent, "all")
    rewrite(unsent, ["passed"] * 40)
    tracemalloc.start()
    try:
        assert store.upload(unsent, "all") == 40
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < unsent.trials_file.stat().st_size


def test_none_sends_none(unsent, store):
    assert store.upload(unsent, "none") == 0
    assert store.traces(unsent, linked=False) == []
    assert store.run_of(unsent).info.status == "FINISHED"


def test_a_conversation_is_at_the_top_of_its_trace(windtunnel, store):
    folder = windtunnel("scenario=refunds", "protocol=local", "cases=no-number").folder
    store.upload(folder)
    trace, [trial] = store.trace(folder, "no-number/0"), folder.trials()
    [top] = trace.search_spans(name="no-number/0")
    assert trace.info.request_preview == trial.request
    assert [*top.inputs["messages"], top.outputs["choices"][0]["message"]] == trial.transcript
    assert len(trial.transcript) == 6


def test_a_trial_that_is_run_again_keeps_nothing_of_its_first_try(run, unsent, store):
    lost = {"kind": "lost_reply", "target": "till.buy", "attempts": [1]}
    folder = run(purchase(lost, protocol="local", repeats=2), "recovery.backoff=0").folder
    store.upload(folder)
    kept = store.trace(folder, "three/1")
    store.client.set_trace_tag(kept.info.trace_id, "note", "mine")
    assert store.trace(folder, "three/0").info.tags["failed_checks"] == "bought once"

    trials = [next(unsent.trials()), list(folder.trials())[1]]
    folder.trials_file.write_text("".join(trial.model_dump_json() + "\n" for trial in trials))
    store.upload(folder, "all")
    store.upload(unsent)
    again = store.trace(folder, "three/0")
    assert tree(again) == tree(store.trace(unsent, "three/0"))
    assert not {"failed_checks", "faults"} & again.info.tags.keys()
    assert store.trace(folder, "three/1").info.tags["note"] == "mine"
