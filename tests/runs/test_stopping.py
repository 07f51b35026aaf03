"""However a run stops, no process is left, nothing is lost, and `resume` finishes it."""

import errno
import json
import resource
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing, suppress

import psutil
import pytest

from tests.support.experiments import outcomes, purchase
from tests.support.listening import wait_until
from tests.support.model import loopback_model
from windtunnel.runner.results.folder import open_folder

FAULTS = [{"kind": "lost_reply", "rate": 0.3}, {"kind": "latency", "seconds": 0.02}]


def lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def stop(process, trials_file, after, how):
    wait_until(lambda: lines(trials_file) >= after)
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) >= 2
    process.send_signal(how)
    _, error = process.communicate(timeout=60)
    wait_until(lambda: not any(map(alive, family)), 10)
    assert "Traceback" not in error
    return process.returncode


@pytest.mark.slow
def test_a_sweep_that_is_killed_twice_ends_as_an_unbroken_one(spawn, windtunnel, write, tmp_path):
    file = write("a.yaml", purchase(*FAULTS, repeats=60, concurrency=4, sweep={"protocol": ["hybrid", "mcp-stdio"]}))
    trials_file = tmp_path / "out/0/trials.jsonl"
    first = spawn(file, "--trust", "hydra.sweep.dir=out")
    wait_until(lambda: lines(trials_file))
    assert "still being written" in windtunnel("resume", "out", expect=2).err
    assert "still being written" in windtunnel("resume", "out/0", expect=2).err
    stop(first, trials_file, 3, signal.SIGKILL)
    with trials_file.open("ab") as half:
        half.write(b'{"id": "three/59", "ca')
    stop(spawn("resume", "out"), tmp_path / "out/1/trials.jsonl", 3, signal.SIGKILL)
    before = trials_file.read_bytes()

    resumed = windtunnel("resume", "out")
    unbroken = windtunnel(file, "--trust", "protocol=local", "concurrency=60")
    assert trials_file.read_bytes() == before
    for arm in resumed.arms.values():
        records = [json.loads(line) for line in arm.trials_file.read_text().splitlines()]
        assert len(records) == arm.summary().metrics["trials"] == lines(arm.path / "evaluation.log") / 2 == 60
        assert outcomes(arm) == outcomes(unbroken.folder)
    with closing(sqlite3.connect(resumed.arms["mcp-stdio"].ledger_file)) as ledger:
        in_ledger = {token for (token,) in ledger.execute("SELECT trial FROM events")}
    assert in_ledger == {record["request_id"] for record in records if record["effects"]}


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_exits_130_with_its_summary(spawn, write, tmp_path, how):
    process = spawn(write("a.yaml", purchase(*FAULTS, repeats=5000, concurrency=4)), "--trust", "hydra.run.dir=out")
    assert stop(process, tmp_path / "out/trials.jsonl", 5, how) == 130
    summary = open_folder(tmp_path / "out").summary()
    assert (summary.status, summary.metrics["trials"]) == ("interrupted", lines(tmp_path / "out/trials.jsonl"))
    assert summary.metrics["errors"] == summary.metrics["failed_without_fault"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("limit", [100_000, 5_000_000])
def test_a_full_disk_stops_the_run_and_fails_no_trial(spawn, windtunnel, write, limit):
    """The smaller limit stops the ledger first, and the larger one the trials."""
    experiment = purchase(scenario={"answer": "Bought " + "x" * 30_000}, repeats=100, protocol="local")
    process = spawn(
        write("a.yaml", experiment),
        "--trust",
        "hydra.run.dir=out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    _, error = process.communicate(timeout=60)
    assert process.returncode == 3, error
    assert "Traceback" not in error
    metrics = windtunnel("resume", "out").metrics
    assert (metrics["trials"], metrics["success_rate"]) == (100, 1)


def test_a_spent_budget_stops_the_run_until_it_is_resumed(run, windtunnel):
    with loopback_model(lambda _: "No.") as model:
        prices = "model.prices={input:10000,output:0}"  # a dollar a trial
        stopped = run(purchase(repeats=7, budget=2, protocol="local"), *model.options, prices, expect=3)
        assert (stopped.summary.status, stopped.metrics["cost_usd"]) == ("incomplete", 2)
        assert windtunnel("resume", stopped.folder.path, expect=3).metrics["trials"] == 4
        assert windtunnel("resume", stopped.folder.path, "budget=10").metrics["trials"] == len(model.seen) == 7
    assert "only budget" in windtunnel("resume", stopped.folder.path, "seed=1", expect=2).err


@pytest.mark.parametrize("who", ["the harness", "the agent"])
def test_a_full_temporary_disk_stops_the_run_and_spoils_no_trial(run, windtunnel, write, monkeypatch, who):
    def no_room():
        raise OSError(errno.ENOSPC, "No space left on device")

    scenario = {"checks": [{"name": "answered", "assert": "answer == 'done'"}]}
    experiment = purchase(scenario=scenario, protocol="local", architecture={"command": ["cat", "answer"]})
    write("answer", "I could not write my notes.")
    with monkeypatch.context() as patch:
        if who == "the harness":
            patch.setattr(tempfile, "TemporaryDirectory", lambda **_: no_room())
        else:
            usage = shutil.disk_usage(".")._replace(free=0)
            patch.setattr(shutil, "disk_usage", lambda _: usage)
        stopped = run(experiment, expect=3)
    assert (stopped.trials, "room" in stopped.summary.reason) == ([], True)
    write("answer", "done")
    assert windtunnel("resume", stopped.folder.path).metrics["success_rate"] == 1
