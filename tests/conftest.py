import gc
import logging
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from hypothesis import settings

from windtunnel.core.blanking import LEARNED
from windtunnel.core.processes import supervisor
from windtunnel.core.secrets.matching import Matcher
from windtunnel.runner.config.composer import Composer
from windtunnel.runner.config.places import CONF, GROUPS
from windtunnel.runner.results.folder import open_folder

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """As the program does: the collector need not keep visiting every SDK's classes."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs the browser, Node and Ray, so there a test that skips for want of one has failed."""
    report = yield
    if report.skipped and os.environ.get("WINDTUNNEL_NEEDS_PEERS"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@dataclass
class Finished:
    """A command that has ended, and the run or sweep that it wrote."""

    status: int
    out: str
    err: str

    @cached_property
    def folder(self):
        return open_folder(Path(re.findall(r"^Results: +(.+)$", self.out, re.MULTILINE)[-1]))

    @cached_property
    def summary(self):
        return self.folder.summary()

    @property
    def metrics(self):
        return self.summary.metrics

    @cached_property
    def trials(self):
        return list(self.folder.trials())

    @cached_property
    def arms(self):
        """A sweep's runs by their swept values: `arms["third", "mcp"]`, or `arms["third"]` for one key."""
        values = {run: tuple(run.summary().swept.values()) for run in self.folder.runs()}
        return {key if len(key) > 1 else key[0]: run for run, key in values.items()}


@pytest.fixture(autouse=True, scope="session")
def supervisor_starts_outside_any_namespace():
    """It outlives the test that starts it, and every later server and upload would be in that test's namespace."""
    supervisor.preload()


@pytest.fixture(autouse=True, scope="session")
def shipped_options_are_composed_once():
    """Hydra takes a quarter of a second each time, and most tests pick the same few options."""
    compose, composed = Composer.tree, {}

    def tree(self, overrides):
        only_picks = all(each.partition("=")[0] in GROUPS for each in overrides)
        if not (only_picks and self.folders == [CONF] and self.config_name == "config"):
            return compose(self, overrides)
        if (key := tuple(overrides)) not in composed:
            composed[key] = compose(self, overrides)
        return composed[key]

    with patch.object(Composer, "tree", tree):
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in an empty folder, with no key, no proxy and no way to reach a real model or MLflow server."""
    monkeypatch.chdir(tmp_path)
    vars(LEARNED).update(vars(Matcher()))  # One test's password may be another's ordinary text.
    before = dict(os.environ)
    for name in before:
        if re.search(r"API_KEY$|_BASE_URL$|^MLFLOW_|^DUFFEL_|^LITEAPI_|_PROXY$", name, re.IGNORECASE):
            del os.environ[name]
    os.environ.update(XDG_STATE_HOME=str(tmp_path / ".state"), COLUMNS="200")
    handlers, level = logging.root.handlers[:], logging.root.level
    yield
    logging.root.handlers[:] = handlers  # Hydra's --info and its launchers configure logging.
    logging.root.setLevel(level)
    os.environ.clear()
    os.environ.update(before)


def _words(args, tracking):
    words = [str(arg) for arg in args]
    runs_trials = not words or words[0] not in ("list", "ui", "compare", "replay", "resume", "schema", "--help")
    return [*words, "tracking.enabled=false"] if runs_trials and not tracking else words


def _checked(finished, expect):
    assert expect in (None, finished.status), f"exit {finished.status}\n{finished.out}\n{finished.err}"
    assert "Traceback" not in finished.err, finished.err
    return finished


@pytest.fixture
def windtunnel(capfd):
    """Run a command line in this process, which spares its imports. Servers are real processes all the same."""
    from windtunnel.runner.cli.main import main

    def run(*args, expect=0, tracking=False):
        capfd.readouterr()
        status = main(_words(args, tracking))
        return _checked(Finished(status, *capfd.readouterr()), expect)

    return run


@pytest.fixture
def spawn():
    """Start a command line as a process of its own, for tests of signals and of commands that keep running."""
    started = []

    def start(*args, tracking=False, **options):
        command = [sys.executable, "-m", "runner", *_words(args, tracking)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(windtunnel, write):
    """Run an experiment that is given as data."""
    return lambda experiment, *args, **options: windtunnel(write("test.yaml", experiment), "--trust", *args, **options)


@pytest.fixture
def write(tmp_path):
    """Save text, or data as YAML, in the test's folder."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return path

    return save
