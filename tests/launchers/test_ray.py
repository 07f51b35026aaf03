"""Hydra's Ray launcher, on two real nodes that can't see the driver's folder."""

import os
import shutil
from pathlib import Path

import pytest

from tests.launchers.cluster import MLFLOW, cluster, ray_environment
from tests.launchers.support import (
    BEFORE_THE_GATE,
    Gate,
    assert_equals_a_serial_sweep,
    finish,
    lines,
    wait_until_gone,
    worker_of,
)
from tests.own.test_fresh_state import LOST, fresh, paying, states
from tests.support.experiments import TILL, purchase
from tests.support.listening import wait_until
from tests.support.model import KEY, loopback_model
from tests.support.namespace import network_namespace
from windtunnel.runner.results.folder import open_folder

pytestmark = pytest.mark.slow

RAY = "hydra/launcher=ray"
DRIVERS_KEY = "sk-driver-0123456789"


@pytest.fixture(autouse=True)
def offline():
    with network_namespace(), ray_environment():
        yield


@pytest.mark.timeout(600)
def test_sweeps_on_two_nodes(spawn, write, tmp_path, monkeypatch):
    """One test, since a cluster is slow to start."""
    (tmp_path / "driver").mkdir()
    monkeypatch.chdir(tmp_path / "driver")
    unbarred = Gate(tmp_path / "unbarred")
    unbarred.open()
    serial = spawn(write("serial.yaml", unbarred.sweep()), "--trust")
    with cluster(tmp_path, hidden=tmp_path / "driver"):
        launched = sweep_that_loses_its_driver_and_then_a_worker(spawn, write, tmp_path)
        assert_equals_a_serial_sweep(launched, finish(serial).folder, MLFLOW)
        a_node_uses_its_own_keys_and_files(spawn, write)
        each_trial_has_a_fresh_server(spawn, write)
        an_arm_of_a_decided_sweep_is_resumed_as_far_as_the_sweep_went(spawn)


def sweep_that_loses_its_driver_and_then_a_worker(spawn, write, tmp_path):
    gate = Gate(tmp_path / "gate")
    file = write("driver/a.yaml", gate.sweep())
    driver = spawn(file, "--trust", RAY, f"tracking.uri={MLFLOW}", "hydra.sweep.dir=out", tracking=True)
    servers = gate.held()
    assert {Path(worker_of(server).cwd()).name for server in servers} == {"head", "second"}
    runs = open_folder(Path("out")).runs()
    wait_until(lambda: sorted(lines(run.trials_file) for run in runs) == [0, BEFORE_THE_GATE, BEFORE_THE_GATE])
    early = {run: run.trials_file.read_bytes() for run in runs if run.trials_file.exists()}
    workers = [*map(worker_of, servers)]
    driver.kill()
    wait_until_gone([*servers, *workers])

    driver = spawn("resume", "out", RAY)
    server = gate.held()[0]
    worker_of(server).kill()
    wait_until_gone([server])
    gate.open()
    launched = finish(driver)
    assert launched.err.count("its worker was lost") == 1
    assert all(run.trials_file.read_bytes().startswith(trials) for run, trials in early.items())
    return launched.folder


def a_node_uses_its_own_keys_and_files(spawn, write):
    for node in ("head", "second"):
        write(f"{node}/.env", f"SHARED_API_KEY={KEY}")
    os.environ.update(SHARED_API_KEY=DRIVERS_KEY, PRIVATE_API_KEY=DRIVERS_KEY)
    private = str(Path(shutil.copy(TILL, ".")).resolve())
    sweep = {
        "model.api_key_env": ["SHARED_API_KEY", "PRIVATE_API_KEY"],
        "servers.till.python": {"shared": TILL, "private": private},
    }
    with loopback_model(lambda _: "No.", key=KEY) as model:
        experiment = purchase(protocol="local", model={"name": "local", "base_url": model.url}, sweep=sweep)
        finished = finish(spawn(write("driver/b.yaml", experiment), "--trust", RAY), expect=2)
    assert len(model.seen) == 1
    summaries = [run.summary() for run in finished.folder.runs()]
    assert [each.status for each in summaries] == ["complete", *["setup_failed"] * 3]
    assert all(each.reason.startswith("On the node ") and each.reason in finished.err for each in summaries[1:])
    assert f"There is no Python file at {private}" in summaries[1].reason
    assert "PRIVATE_API_KEY is not set" in summaries[2].reason
    assert KEY not in finished.out + finished.err


def each_trial_has_a_fresh_server(spawn, write):
    server = fresh(cwd=str(Path.cwd().parent))
    experiment = paying(server, LOST, repeats=2, sweep={"recovery.attempts": [1, 2]})
    arms = finish(spawn(write("driver/c.yaml", experiment), "--trust", RAY)).arms
    assert [[len(states(trial)["after"]) for trial in arms[key].trials()] for key in "12"] == [[1, 1], [2, 2]]


def an_arm_of_a_decided_sweep_is_resumed_as_far_as_the_sweep_went(spawn):
    words = ["scenario=enrichment", "protocol=local", "recovery=none,safe", "until=decided", "repeats=3"]
    arm = finish(spawn("-m", *words)).arms["none"]
    arm.trials_file.write_text("".join(arm.trials_file.read_text().splitlines(keepends=True)[:-1]))
    finish(spawn("resume", arm.path, RAY))
    assert lines(arm.trials_file) == 12


def test_a_cluster_that_is_down_is_an_error_before_anything_is_written(spawn):
    assert "`ray start`" in finish(spawn(RAY), expect=2).err
    assert not Path("logs").exists()
