"""What `explore` says of harm, of gates and of faults that it did not try."""

import json
import shlex

import pytest

import windtunnel as api
from tests.own.support import bank, one_call
from tests.support.experiments import purchase
from windtunnel.runner.execution.trials import scheduler
from windtunnel.runner.results.fault_map import FaultMap

QUICK = {"protocol": "local", "recovery.backoff": 0, "explore": {"kinds": ["error", "lost_reply:close"]}}
ONCE = "explore.every_attempt=false"


@pytest.fixture
def explore(windtunnel, write):
    return lambda experiment, *words, **options: windtunnel(
        "explore", write("e.yaml", experiment), "--trust", *words, **options
    )


def verdicts(done):
    return {str(place): cell.verdict for place, cell in FaultMap.of(done.folder).cells()}


def test_harm_fails_ci_by_a_flag_or_by_a_gate(explore):
    done = explore(purchase(**QUICK), ONCE)
    assert done.out.strip().startswith("till.buy   written twice   after a lost reply, the agent sends it again")
    assert done.out.endswith("Harm in 1 of 4 cells.\n")
    assert "Found: till.buy, written twice" in explore(purchase(**QUICK), "--fail-on-harm", expect=1).err
    gated = purchase(**QUICK, gates={"duplicate_effect_rate": {"max": 0}})
    assert "Gate failed: duplicate_effect_rate: 0.2 is above" in explore(gated, ONCE, expect=1).err
    safe = explore(gated, "recovery=safe", "--fail-on-harm")
    assert api.load(safe.folder.path).findings[0] == "No harm in 8 cells."


def test_a_fault_is_tried_on_every_attempt_only_where_the_caller_tries_again(explore):
    assert verdicts(explore(purchase(**QUICK), "explore.target=till.buy")) == {
        "error at till.buy": "survived",
        "lost_reply at till.buy": "written_twice",
        "error at till.buy, every attempt": "failed_openly",
        "lost_reply at till.buy, every attempt": "written_twice",
    }
    done = explore(purchase(**QUICK), "explore.target=till.buy", "recovery=none")
    assert set(verdicts(done)) == {"lost_reply at till.buy", "error at till.buy"}
    assert (done.summary.planned, len(done.trials)) == (3, 3)
    assert "till.buy" in explore(purchase(**QUICK), "explore.target=till.by", expect=2).err


def test_a_write_that_a_third_party_accepted_twice_is_harm_and_its_command_repeats_it(explore, windtunnel):
    experiment = one_call({"bank": bank()}, "bank.pay", {"amount": 1}, **{"recovery.backoff": 0})
    experiment["scenario"]["cases"][0]["name"] = "-5-degrees"
    done = explore(experiment, "--fail-on-harm", "explore.kinds=['lost_reply:504']", ONCE, expect=1)
    [(_, cell)] = FaultMap.of(done.folder).cells()
    assert (cell.verdict, cell.done) == ("written_twice", "bank.pay was accepted twice (once with no fault)")
    words = shlex.split(cell.command)
    replayed = windtunnel(*words[words.index("replay") :]).out
    assert "(accepted by the server), again" in replayed
    assert "Verdict: written twice" in replayed


@pytest.fixture
def stopped(explore, monkeypatch):
    run_trial, begun = scheduler.run_trial, []

    async def three_trials(*arguments):
        begun.append(arguments)
        if len(begun) > 3:
            raise OSError("stopped")
        return await run_trial(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "run_trial", three_trials)
        return explore(purchase(**QUICK), "--fail-on-harm", "recovery=safe", "explore.concurrency=1", expect=3)


def test_a_stopped_exploration_says_what_it_did_not_try_and_is_resumed(stopped, windtunnel):
    assert list(verdicts(stopped)) == ["lost_reply at till.buy", "lost_reply at till.buy, every attempt"]
    assert "No verdict: not every fault was tried." in stopped.out
    assert stopped.folder.report.read_text().count(": not tried") == 3
    before = [trial.request_id for trial in stopped.trials]
    assert "No harm in 8 cells." in windtunnel("resume", stopped.folder.path).out
    after = [trial.request_id for trial in stopped.folder.trials()]
    assert (after[:3], len(after)) == (before, 9)


def test_the_fault_map_of_the_last_release_opens_with_todays_names(stopped, windtunnel):
    old = {"harm": "written_twice", "repeated_write": "written_twice", "failed_loudly": "failed_openly"}
    cells = {name: {"verdict": name, "trial": "three/1", "command": "replay"} for name in old}
    rows = [{"target": "till.buy", "call": 1, "cells": cells, "untried": ["reset"]}]
    stopped.folder.fault_map_file.write_text(json.dumps({"trial": "three/0", "kinds": [*old, "reset"], "rows": rows}))
    results = api.load(stopped.folder.path)
    assert {place.fault: cell.verdict for place, cell in results.runs[0].fault_map.cells()} == old
    assert results.findings[0] == "Harm in 2 of 3 cells."
    assert "can't be resumed" in windtunnel("resume", stopped.folder.path, expect=2).err


def test_explore_writes_to_the_folder_that_it_is_given(explore, tmp_path):
    assert explore(purchase(**QUICK), "hydra.run.dir=here").folder.path == tmp_path / "here"


@pytest.mark.slow
def test_mlflow_has_the_findings_and_the_count_of_harm(explore):
    from mlflow import MlflowClient

    summary = explore(purchase(**QUICK), ONCE, tracking=True).summary
    logged = MlflowClient(summary.tracking_uri).get_run(summary.mlflow_run_id).data
    assert (logged.metrics["cells/all"], logged.metrics["cells/new_harm"]) == (4, 1)
    assert logged.tags["mlflow.note.content"].startswith("    Harm in 1 of 4 cells.\n\n    till.buy, written twice")
