"""A sweep that can be held in mid-course, and what every launcher must make of it."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.conftest import Finished
from tests.support.experiments import purchase
from tests.support.listening import wait_until
from windtunnel.runner.tracking import store

ARMS = ["mcp", "a2a", "mcp-stdio"]
TRIALS = 12
BEFORE_THE_GATE = 3


class Gate:
    """Each run stops at its fourth trial until the gate is opened."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.service = shutil.copy(Path(__file__).with_name("gated_till.py"), folder)
        (folder / "hold").touch()

    def sweep(self):
        cases = [{"name": f"buy-{n}", "request": f"Buy {n} bolts.", "inputs": {"count": n}} for n in range(1, 5)]
        lost = {"kind": "lost_reply", "target": "till.buy", "rate": 0.4}
        experiment = purchase(lost, scenario={"cases": cases}, repeats=3, sweep={"protocol": ARMS})
        return experiment | {"servers": {"till": {"python": str(self.service)}}, "recovery.timeout": 200}

    def held(self, count=2):
        """Wait for that many living processes to be held, and return them."""

        def enough():
            pids = [int(file.stem) for file in self.folder.glob("*.held")]
            found = [psutil.Process(pid) for pid in pids if alive(pid)]
            return len(found) >= count and found

        return wait_until(enough, 120)

    def open(self):
        (self.folder / "hold").unlink()


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(processes):
    wait_until(lambda: not any(alive(process.pid) for process in processes), 30)


def worker_of(server):
    """A server's parent is its keeper, a child of the worker's supervisor."""
    return server.parent().parent().parent()


def finish(process, expect=0):
    out, err = process.communicate(timeout=200)
    assert process.returncode == expect, f"{out}\n{err}"
    assert "Traceback" not in err, err
    return Finished(process.returncode, out, err)


def results(sweep):
    """Trial for trial, all that does not depend on the clock."""

    def essence(trial):
        effects = [(effect.operation, effect.arguments) for effect in trial.effects]
        return trial.id, trial.outcome, trial.answer, trial.checks, effects, [fault.kind for fault in trial.faults]

    def counts(metrics):
        return {
            name: value for name, value in metrics.items() if not any(s in name for s in ("_ms", "_per_s", "bytes"))
        }

    return {
        run.summary().label: (run.summary().status, counts(run.summary().metrics), [*map(essence, run.trials())])
        for run in sweep.runs()
    }


def mlflow_runs(uri):
    """Each run's id, status and count of trials. Asked in a process of its own, to keep MLflow out of this one."""
    script = """
import json, sys, mlflow
client = mlflow.MlflowClient(sys.argv[1])
runs = client.search_runs([client.get_experiment_by_name("windtunnel").experiment_id])
print(json.dumps({run.info.run_id: [run.info.status, run.data.metrics.get("trials")] for run in runs}))
"""
    asked = subprocess.run(
        [sys.executable, "-c", script, uri], env=store.environment(), capture_output=True, check=True, timeout=120
    )
    return json.loads(asked.stdout)


def assert_equals_a_serial_sweep(launched, serial, uri):
    assert results(launched) == results(serial)
    assert {trial.outcome for trial in launched.runs()[0].trials()} == {"passed", "failed"}
    assert all(run.summary().conditions.parallel_jobs for run in launched.runs())
    assert not any(run.summary().conditions.parallel_jobs for run in serial.runs())
    assert launched.report.exists()
    assert (launched.path / "comparison.json").exists()
    for ours, theirs in zip(launched.runs(), serial.runs(), strict=True):
        assert ours.report.exists()
        assert lines(ours.path / "evaluation.log") == lines(theirs.path / "evaluation.log") > 0
    expected = {run.summary().mlflow_run_id: ["FINISHED", TRIALS] for run in launched.runs()}
    assert mlflow_runs(uri) == expected | {launched.summary().mlflow_run_id: ["FINISHED", None]}


def lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0
