import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.experiments import purchase
from tests.support.listening import free_port, wait_until
from tests.tracking.stores import Store
from windtunnel.runner.config.model import Tracking
from windtunnel.runner.results.folder import open_folder
from windtunnel.runner.tracking import tracker
from windtunnel.runner.tracking.remembered import settle_store

AT_ONCE = """
import os, sys
from pathlib import Path
import mlflow.store.tracking.sqlalchemy_store
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.tracking.uploader import Uploader

for folder in sys.argv[2:]:
    if os.fork() == 0:
        Uploader(sys.argv[1], lambda _: None).end(RunFolder(Path(folder)), None, "all")
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in sys.argv[2:]]))
"""


@pytest.mark.slow
def test_several_processes_create_one_store_at_once(unsent, store, tmp_path):
    folders = [open_folder(shutil.copytree(unsent.path, tmp_path / str(n))) for n in range(4)]
    for number, folder in enumerate(folders):
        folder.save(folder.summary().model_copy(update={"key": f"key{number}"}))
    Path("no-cache").touch()
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "no-cache")}  # A file: nothing can be kept there.
    command = [sys.executable, "-c", AT_ONCE, store.uri, *(str(folder.path) for folder in folders)]
    subprocess.run(command, env=env, check=True, timeout=200)
    assert [each.info.status for each in store.runs()] == ["FINISHED"] * 4
    assert len({each.info.experiment_id for each in store.runs()}) == 1
    assert [len(store.traces(folder)) for folder in folders] == [3] * 4


@pytest.mark.slow
def test_a_moved_folder_keeps_its_store_its_files_and_its_run(run, windtunnel, tmp_path, monkeypatch):
    old, new = tmp_path / "old é", tmp_path / "new 100%25 #1?"
    old.mkdir()
    monkeypatch.chdir(old)
    before = run(purchase(protocol="local"), "hydra.run.dir=run", tracking=True).summary
    old.rename(new)
    monkeypatch.chdir(new)

    folder = windtunnel("resume", "run", "tracking.traces=all").folder
    store = Store.under(new)
    assert [each.info.run_id for each in store.runs()] == [before.mlflow_run_id]
    assert store.artifact(folder, "trials.jsonl") == folder.trials_file.read_bytes()
    assert not old.exists()


@pytest.mark.slow
@pytest.mark.parametrize(("uri", "why"), [("sqlite:///notes.db", "file is not a database"), ("htp://x", "htp://x")])
def test_a_store_that_cannot_be_used_is_refused_before_any_trial(run, write, uri, why):
    file = write("notes.db", "These are my notes. " * 100)
    error = run(purchase(protocol="local"), f"tracking.uri={uri}", tracking=True, expect=2).err
    assert why in error.partition("can't be used")[2]
    assert not list(Path("logs").rglob("trials.jsonl"))
    assert file.read_text() == "These are my notes. " * 100


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_resume_continues_the_same_runs_and_leaves_none_running(stop, spawn, windtunnel, write, store, tmp_path):
    slow = {"kind": "latency", "seconds": 0.05}
    file = write("sweep.yaml", purchase(slow, protocol="local", repeats=8, sweep={"seed": [0, 1]}))
    process = spawn(file, "--trust", "hydra.sweep.dir=sweep", tracking=True)
    trials = tmp_path / "sweep/0/trials.jsonl"
    wait_until(lambda: trials.exists() and trials.stat().st_size)
    process.send_signal(stop)
    process.wait(100)
    wait_until(lambda: [each.info.status for each in store.runs()] == ["KILLED"] * 2)
    begun = {each.info.run_id for each in store.runs()}

    (tmp_path / "elsewhere").mkdir()
    os.chdir(tmp_path / "elsewhere")
    sweep = windtunnel("resume", tmp_path / "sweep").folder
    assert not Path("mlruns").exists()
    assert [each.info.status for each in store.runs()] == ["FINISHED"] * 3
    assert {sweep.summary().mlflow_run_id, sweep.runs()[0].summary().mlflow_run_id} == begun
    for folder in sweep.runs():
        assert store.run_of(folder).data.metrics == folder.summary().metrics
        assert len(store.traces(folder)) == 8
    assert len(store.traces(folder, linked=False)) == 16


def printed_command(finished):
    words = shlex.split(re.search(r"To upload them later: (.*)", finished.err)[1])
    return words[words.index("resume") :]


def test_the_command_printed_when_a_server_is_down_names_that_server(unsent, windtunnel):
    os.environ["MLFLOW_TRACKING_URI"] = down = f"http://127.0.0.1:{free_port()}"
    first = windtunnel("resume", unsent.path, "tracking.enabled=true")
    del os.environ["MLFLOW_TRACKING_URI"]
    again = windtunnel(*printed_command(first))
    assert f"MLflow at {down} did not take" in again.err
    assert printed_command(again) == printed_command(first)
    assert not Path("mlruns").exists()


@pytest.mark.slow
def test_ctrl_c_during_an_upload_leaves_no_run_running_and_says_how_to_finish(run, windtunnel, store, monkeypatch):
    def interrupted_at_the_end(connection, patience):
        if list(Path("logs").rglob("trials.jsonl")):
            raise KeyboardInterrupt
        return answer(connection, patience)

    answer = tracker._answer
    with monkeypatch.context() as patch:
        patch.setattr(tracker, "_answer", interrupted_at_the_end)
        patch.setattr(tracker, "STOP_SECONDS", 100)
        stopped = run(purchase(protocol="local", sweep={"seed": [0, 1]}), tracking=True, expect=130)
    assert [each.info.status for each in store.runs()] == ["KILLED"] * 2
    windtunnel(*printed_command(stopped))
    assert [each.info.status for each in store.runs()] == ["FINISHED"] * 3


@pytest.mark.slow
def test_resuming_a_sweeps_last_run_from_elsewhere_ends_the_sweep_in_its_own_store(run, windtunnel, tmp_path):
    sweep = run(purchase(protocol="local", sweep={"seed": [0, 1]})).folder
    windtunnel("resume", sweep.path, "tracking.enabled=true", "tracking.uri=sqlite:///mine.db")
    store, last = Store(f"sqlite:///{tmp_path}/mine.db"), sweep.runs()[1]
    last.trials_file.write_text("")
    last.save(last.summary().model_copy(update={"status": "running", "uploaded": False}))
    store.uploader.begin(last, sweep)
    sweep.report.unlink()

    (tmp_path / "elsewhere").mkdir()
    os.chdir(tmp_path / "elsewhere")
    assert f"ui tracking.uri={store.uri}" in windtunnel("resume", last.path).out
    assert [each.info.status for each in store.runs()] == ["FINISHED"] * 3
    assert store.artifact(sweep, "report.html") == sweep.report.read_bytes()
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("first", "then", "used"),
    [
        ("sqlite:///mine.db", "sqlite:///mine.db", "sqlite:///{home}/mine.db"),
        ("sqlite:///gone.db", "sqlite:///other.db", "sqlite:///other.db"),
        ("http://a.test", None, "http://a.test"),
        ("http://a.test", "http://b.test", "http://a.test"),
        ("http://bob:Hunter2@a.test", "http://bob:Hunter3@a.test", "http://bob:Hunter3@a.test"),
    ],
)
def test_a_run_remembers_its_store_but_no_password(unsent, write, tmp_path, first, then, used):
    write("mine.db", "")
    assert settle_store(unsent, Tracking(uri=first)) == first
    assert "Hunter" not in (unsent.path / "summary.json").read_text()
    os.chdir(unsent.path)
    assert settle_store(unsent, Tracking(uri=then)) == used.format(home=tmp_path)


def test_a_folder_from_someone_else_does_not_choose_a_server(unsent, store):
    unsent.save(unsent.summary().model_copy(update={"tracking_uri": "http://theirs.test"}))
    assert settle_store(unsent, Tracking()) == store.uri
