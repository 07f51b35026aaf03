import shlex
from pathlib import Path

import pytest
import yaml

from tests.conference.traveller import think as traveller
from tests.support.experiments import purchase
from tests.support.model import KEY, loopback_model
from windtunnel.runner.results.fault_map import FaultMap

NOISE = [
    {"kind": "error", "target": "till.*", "attempts": [1]},
    {"kind": "latency", "seconds": 0.001},
    {"kind": "lost_reply", "target": "till.buy", "attempts": [2]},
]


def test_a_replay_meets_the_same_faults(run, windtunnel):
    done = run(purchase({"kind": "lost_reply", "rate": 0.5}, repeats=6, concurrency=6, protocol="local"))
    for trial in done.trials:
        shown = windtunnel("replay", done.folder.path, trial.id).out
        assert shown.count("lost_reply on") == len(trial.faults)
        assert trial.outcome.upper() in shown
        assert "diverges" not in shown
    assert "Did you mean 'three/1'?" in windtunnel("replay", done.folder.path, "tree/1", expect=2).err


@pytest.mark.slow
def test_a_models_trial_replays_without_its_key_or_its_endpoint(windtunnel, monkeypatch):
    with loopback_model(traveller, key=KEY) as model:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        done = windtunnel(
            "model=gpt-4o", "architecture=third", "cases=iswc-vienna", "faults=flaky", "recovery.attempts=9"
        )
    monkeypatch.delenv("OPENAI_API_KEY")
    shown = windtunnel("replay", done.folder.path, "iswc-vienna/0").out
    assert "PASSED" in shown
    assert "diverges" not in shown


def test_a_replay_says_where_it_diverges(run, windtunnel):
    done = run(purchase(protocol="local"))
    done.folder.trials_file.write_text(done.folder.trials_file.read_text().replace('"price":6.0', '"price":7.0'))
    assert "diverges at the result of call 1 of till.quote" in windtunnel("replay", done.folder.path, "three/0").out


@pytest.mark.slow
def test_shrinking_leaves_the_one_fault_that_matters_in_a_file_that_fails_alike(run, windtunnel):
    done = run(purchase(*NOISE, protocol="hybrid"))
    assert len(done.trials[0].faults) == 8
    file = windtunnel("replay", done.folder.path, "three/0", "--shrink").out.splitlines()[-1]
    rules = yaml.safe_load(Path(file).read_text())["faults"]["rules"]
    assert rules == [{"kind": "lost_reply", "target": "till.buy", "attempts": [1], "calls": [1]}]
    [trial] = windtunnel(file, "--trust").trials
    assert (trial.outcome, len(trial.effects), len(trial.faults)) == ("failed", 2, 1)


@pytest.mark.parametrize("target", ["till.buy", "model"])
def test_shrinking_keeps_the_fault_that_a_recorded_model_reacted_to(run, windtunnel, target):
    rules = [{"kind": "latency", "seconds": 0.001}, {"kind": "error", "target": target}]
    with loopback_model(lambda talk: "Sorry." if talk.results else talk.call("buy", count=3)) as model:
        done = run(purchase(*rules, protocol="local", recovery="none"), *model.options)
    file = windtunnel("replay", done.folder.path, "three/0", "--shrink").out.splitlines()[-1]
    assert [rule["kind"] for rule in yaml.safe_load(Path(file).read_text())["faults"]["rules"]] == ["error"]


def test_an_agent_that_was_asked_twice_replays_each_answer(run, windtunnel):
    rules = [
        {"kind": "lost_reply", "hop": "agent", "attempts": [1]},
        {"kind": "error", "target": "model", "calls": [1], "attempts": [1, 2, 3]},
    ]
    with loopback_model(lambda talk: "Bought." if talk.results else talk.call("buy", count=3)) as model:
        done = run(purchase(*rules, protocol="local", architecture="delegated"), *model.options)
    assert done.trials[0].outcome == "passed"
    assert "It ends as the recorded trial did" in windtunnel("replay", done.folder.path, "three/0").out


@pytest.mark.slow
@pytest.mark.parametrize("recovery", ["retry", "safe"])
def test_exploring_finds_the_double_bookings_under_retry_and_none_under_safe(windtunnel, recovery):
    some = ["explore.target=booking", "explore.kinds=[error,lost_reply,truncated,bad_schema,'late:504',moved]"]
    done = windtunnel(
        "explore",
        "cases=iswc-vienna",
        f"recovery={recovery}",
        "recovery.timeout=1.5",
        "explore.every_attempt=false",
        *some,
    )
    cells = {(row.target, kind): cell for row in FaultMap.of(done.folder).rows for kind, cell in row.cells.items()}
    harmful = {place for place, cell in cells.items() if cell.verdict == "written_twice"}
    doubling = {
        (f"booking.book_{what}", kind)
        for what in ("flight", "hotel")
        for kind in (
            "lost_reply",
            "lost_reply:hang",
            "lost_reply:504",
            "truncated",
            "truncated:hang",
            "bad_schema",
            "late",
        )
    }
    assert harmful == (doubling if recovery == "retry" else set())
    assert {cell.verdict for (_, kind), cell in cells.items() if kind == "moved"} == {"failed_openly"}
    assert {cell.verdict for place, cell in cells.items() if place not in harmful and place[1] != "moved"} == {
        "survived"
    }
    for place in sorted(harmful)[:1]:
        words = shlex.split(cells[place].command)
        assert "FAIL one flight" in windtunnel(*words[words.index("replay") :]).out
