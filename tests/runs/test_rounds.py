"""Sweeps in rounds, `until: decided`, and `resume DIR repeats=N`."""

import shlex
import signal

import pytest

import windtunnel as api
from tests.support.docs import assert_shows, blocks, commands
from tests.support.experiments import outcomes, purchase
from tests.support.listening import free_port, wait_until
from tests.support.model import loopback_model
from windtunnel.runner.results.series import wilson

SWEEP = {"recovery": {"none": {"attempts": 1}, "retry": {"attempts": 4, "backoff": 0}}}
JOBLIB = "hydra/launcher=joblib"


def errors(rate=0.3, **settings):
    return purchase({"kind": "error", "rate": rate}, **{"protocol": "local", "sweep": SWEEP} | settings)


def sizes(folder):
    return [(run.status, run.metrics.get("trials")) for run in api.load(folder).runs]


def test_arms_take_turns_and_pass_the_same_trials_as_they_do_one_after_another(run):
    experiment = errors(protocol="mcp", repeats=4)
    plain, rounds = run(experiment), run(experiment, "rounds=true")
    order = sorted((each.started, arm[0], each.repeat) for arm, run in rounds.arms.items() for each in run.trials())
    assert " ".join(f"{arm}{repeat}" for _, arm, repeat in order) == "n0 r0 r1 n1 n2 r2 r3 n3"
    for name, arm in rounds.arms.items():
        assert outcomes(arm) == outcomes(plain.arms[name])
        assert arm.summary().metrics["success_rate_low"] == plain.arms[name].summary().metrics["success_rate_low"]


def test_a_sweep_stops_at_the_first_round_that_decides_it_and_stays_decided(run, windtunnel):
    done = run(errors(repeats=500, until="decided"))
    path, none, retry = done.folder.path, *(outcomes(arm) for arm in done.arms.values())
    gained = [trial for trial in none if (none[trial], retry[trial]) == ("failed", "passed")]
    assert (len(gained), gained[-1]) == (8, f"three/{len(none) - 1}")
    assert sizes(path) == [("complete", len(none))] * 2
    verdict = f"Decided at {len(none)} paired trials: recovery=retry passes more than every other run."
    assert verdict in done.out
    assert "Whether it does more harm is still open" in done.out
    metrics = done.arms["retry"].summary().metrics
    assert metrics["success_rate_low"] < wilson(round(metrics["success_rate"] * len(none)), len(none))[0]

    assert verdict in windtunnel("compare", path / "0", path / "1").out
    assert verdict in windtunnel("resume", path).out
    assert sizes(path) == [("complete", len(none))] * 2
    cut_off = done.arms["none"].trials_file
    cut_off.write_text("".join(cut_off.read_text().splitlines(keepends=True)[:-1]))
    assert windtunnel("resume", path / "0").metrics["trials"] == len(none)
    assert windtunnel(path / "0/config.yaml", "repeats=2").metrics["trials"] == 2

    more = windtunnel("resume", path, "repeats=40")
    assert sizes(path) == [("complete", 40)] * 2
    assert "Second look: Decided at 40 paired trials" in more.out
    assert "Its test allows for that" in more.out


def test_an_undecided_sweep_runs_to_its_cap_and_a_higher_cap_ends_where_one_sweep_would(run, windtunnel):
    whole, capped = run(errors(repeats=500, until="decided")), run(errors(repeats=5, until="decided"))
    assert "Not decided at 5 paired trials" in capped.out
    assert sizes(capped.folder.path) == [("complete", 5)] * 2
    assert "can't do rounds" in windtunnel("resume", capped.folder.path, "repeats=500", JOBLIB, expect=2).err
    assert sizes(capped.folder.path) == [("complete", 5)] * 2
    windtunnel("resume", capped.folder.path, "repeats=500")
    assert [*map(outcomes, capped.arms.values())] == [*map(outcomes, whole.arms.values())]


def test_repeats_that_would_be_copies_are_not_run(windtunnel):
    done = windtunnel(
        "-m", "scenario=enrichment", "protocol=local", "recovery=none,safe", "until=decided", "repeats=50"
    )
    assert "Not decided at 12 cases" in done.out and "only more cases can help" in done.out
    assert sizes(done.folder.path) == [("complete", 12)] * 2


def test_a_skipped_arm_is_left_out_and_one_that_cannot_start_stops_the_rest(run, write):
    faults = {"moved": "moved", "calm": "none", "rough": {"rules": [{"kind": "error", "rate": 0.9}]}}
    experiment = errors(repeats=50, until="decided", sweep={"faults": faults}, recovery="none")
    assert [status for status, _ in sizes(run(experiment).folder.path)] == ["skipped", "complete", "complete"]

    servers = {"ours": experiment["servers"], "gone": {"till": {"command": "no-such-program"}}}
    experiment = errors(repeats=50, until="decided", sweep={"servers": servers})
    experiment["scenario"]["checks"] = [{"name": "answered", "assert": "answer"}]
    done = run(experiment, expect=2)
    assert sizes(done.folder.path) == [("incomplete", None), ("setup_failed", None)]
    assert "can't run no-such-program" in done.err


def test_when_one_arm_has_spent_its_budget_all_stop_and_resume_goes_on_in_rounds(run, windtunnel):
    with loopback_model(lambda _: "No.") as model:
        prices = "model.prices={input:10000,output:0}"  # a dollar a trial
        experiment = errors(repeats=5, budget=2, until="decided")
        path = run(experiment, *model.options, prices, expect=3).folder.path
        assert sizes(path) == [("incomplete", 2)] * 2
        done = windtunnel("resume", path, "budget=10")
    assert (sizes(path), len(model.seen)) == ([("complete", 5)] * 2, 10)
    outlook = api.load(path).comparison.outlook
    assert outlook.cost_usd == pytest.approx(2 * (outlook.repeats - 5))
    assert f"and ${outlook.cost_usd:.0f} of trials" in done.out


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"sweep": None}, "needs a sweep"),
        ({"repeats": 1}, "repeats is the most"),
        ({"sweep": {"seed": [1, 2]}}, "can't differ in seed"),
        ({"sweep": {"scenario.cases.0.inputs.count": [1, 2]}}, "can't differ in their cases"),
        ({"sweep": {"rounds": [True, False]}}, "can't be swept"),
        ({"architecture": "lad"}, "mDNS adverts"),
        ({"architecture": {"command": ["agent"]}, "servers.till.listen": free_port()}, "the port in `listen`"),
        ({"hydra/launcher": "joblib"}, "can't do rounds"),
    ],
)
def test_what_cannot_be_run_in_rounds_is_refused_with_the_reason(run, tmp_path, changes, said):
    assert said in run(errors(repeats=5, until="decided") | changes, expect=2).err
    assert not (tmp_path / "logs").exists()


def test_the_advised_repeats_can_be_added_and_the_verdict_is_then_a_second_look(run, windtunnel):
    first = run(errors(repeats=6))
    advice = next(line for line in first.out.splitlines() if line.startswith("More:")).split()
    repeats = int(advice[-1].removeprefix("repeats="))
    assert f"About {repeats - 6} more repeats would tell recovery=retry and recovery=none apart" in first.out
    assert "can't be lower" in windtunnel("resume", first.folder.path, "repeats=5", expect=2).err
    assert "one value" in windtunnel("resume", first.folder.path, "repeats=8,9", expect=2).err

    second, fresh = windtunnel(*advice[-3:]), run(errors(repeats=repeats))
    assert "- Second look: recovery=retry did best" in second.out
    assert "Repeats were added once 6 trials had been seen" in second.err
    assert "second look" in second.folder.report.read_text()
    for name, arm in second.arms.items():
        assert (outcomes(arm), arm.config()) == (outcomes(fresh.arms[name]), fresh.arms[name].config())
    assert windtunnel("resume", fresh.arms["none"].path, f"repeats={repeats + 1}").metrics["trials"] == repeats + 1
    alone = windtunnel("resume", run(purchase(protocol="local", repeats=2)).folder.path, "repeats=3")
    assert alone.summary.label.endswith(" repeats=3")


@pytest.mark.slow
def test_the_example_in_the_docs_prints_what_is_shown(windtunnel):
    [(command, shown)] = commands(blocks("sweeps.md")[0])
    assert_shows(windtunnel(*shlex.split(command)[1:]).out, shown)


@pytest.mark.slow
def test_a_sweep_that_is_stopped_twice_ends_as_an_unbroken_one_with_one_mlflow_run_an_arm(run, spawn, write, tmp_path):
    from tests.tracking.stores import Store  # MLflow takes seconds to import.

    experiment, folder = errors(0.02, repeats=2000, until="decided", protocol="mcp"), tmp_path / "sweep"
    whole, file = run(experiment), folder / "1/trials.jsonl"

    def stop(process, number, after):
        wait_until(lambda: file.exists() and file.read_bytes().count(b"\n") > after, 200)
        process.send_signal(number)
        process.communicate(timeout=100)
        return process.returncode

    started = spawn(write("test.yaml", experiment), "--trust", "hydra.sweep.dir=sweep", tracking=True)
    assert stop(started, signal.SIGINT, 3) == 130
    assert [status for status, _ in sizes(folder)] == ["interrupted"] * 2
    assert stop(spawn("resume", folder), signal.SIGKILL, sizes(folder)[1][1] + 3) == -signal.SIGKILL
    out, _ = spawn("resume", folder).communicate(timeout=200)
    assert "Decided at" in out
    runs = api.load(folder).runs
    assert [outcomes(each.stored) for each in runs] == [*map(outcomes, whole.arms.values())]

    logged = Store.under(tmp_path).runs()
    assert [each.info.status for each in logged] == ["FINISHED"] * 3
    assert [each.data.metrics["trials"] for each in logged if each.data.metrics] == [runs[0].metrics["trials"]] * 2
