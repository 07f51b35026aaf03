"""What `explore` says of harm, of gates and of faults that it did not try."""

import shlex

import pytest

import windtunnel as api
from tests.own.support import bank, one_call
from tests.support.experiments import purchase
from windtunnel.runner.execution.trials import scheduler
from windtunnel.runner.results.fault_map import FaultMap

QUICK = {"protocol": "local", "recovery.backoff": 0}


@pytest.fixture(autouse=True)
def two_kinds(monkeypatch):
    """The other kinds wait for timeouts."""
    from windtunnel.runner.execution.diagnosis import exploration

    monkeypatch.setattr(exploration, "KINDS", {kind: exploration.KINDS[kind] for kind in ("error", "lost_reply")})


@pytest.fixture
def explore(windtunnel, write):
    return lambda experiment, *words, **options: windtunnel(
        "explore", write("e.yaml", experiment), "--trust", *words, **options
    )


def test_harm_fails_ci_by_a_flag_or_by_a_gate(explore):
    assert "1 of 4: did harm" in explore(purchase(**QUICK)).out
    assert "1 fault led to harm" in explore(purchase(**QUICK), "--fail-on-harm", expect=1).err
    gated = purchase(**QUICK, gates={"duplicate_effect_rate": {"max": 0}})
    assert "Gate failed: duplicate_effect_rate: 0.2 is above" in explore(gated, expect=1).err
    safe = explore(gated, "recovery=safe", "--fail-on-harm")
    assert "No single fault made it do harm" in api.load(safe.folder.path).findings[-1]


def test_a_write_that_a_third_party_accepted_twice_has_its_own_verdict(explore, windtunnel):
    experiment = one_call({"bank": bank()}, "bank.pay", {"amount": 1}, **{"recovery.backoff": 0})
    experiment["scenario"]["cases"][0]["name"] = "-5-degrees"
    done = explore(experiment, "--fail-on-harm", expect=1)
    (row,) = FaultMap.of(done.folder).rows
    assert {kind: cell.verdict for kind, cell in row.cells.items()} == {
        "error": "survived",
        "lost_reply": "repeated_write",
    }
    assert "Whether it acted twice is for `state` or `audit` to show" in done.out
    assert api.load(done.folder.path).findings[1:] == [
        "It had a write accepted twice under 1 fault: lost_reply, at bank.pay."
    ]
    words = shlex.split(row.cells["lost_reply"].command)
    assert "(accepted by the server), again" in windtunnel(*words[words.index("replay") :]).out


def test_a_stopped_exploration_says_what_it_did_not_try(explore, windtunnel, monkeypatch):
    run_trial = scheduler.run_trial

    async def until_the_write(fleet, case, repeat, *rest):
        if repeat > 2:
            raise OSError("stopped")
        return await run_trial(fleet, case, repeat, *rest)

    monkeypatch.setattr(scheduler, "run_trial", until_the_write)
    monkeypatch.setattr("windtunnel.runner.execution.diagnosis.exploration.FREE_CONCURRENCY", 1)
    done = explore(purchase(**QUICK), "--fail-on-harm", expect=3)
    assert "till.buy   ? ?" in done.out
    findings = api.load(done.folder.path).findings
    assert findings[0] == "Only 2 of 4 faults were tried, so nothing is known of the rest."
    assert findings[1].endswith("tried one at a time in 1 place.")
    assert "No single fault" not in " ".join(findings)
    assert done.folder.report.read_text().count("at till.buy: not tried") == 2
    assert "can't be resumed" in windtunnel("resume", done.folder.path, expect=2).err


def test_explore_writes_to_the_folder_that_it_is_given(windtunnel, write, tmp_path):
    done = windtunnel("explore", write("a.yaml", purchase(**QUICK)), "--trust", "hydra.run.dir=here")
    assert done.folder.path == tmp_path / "here"
