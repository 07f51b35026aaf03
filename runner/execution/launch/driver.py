"""The driver: it hands runs to workers, takes their results, and sees that each run ends once, here and in MLflow."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from windtunnel.core.errors import SetupError
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.launch.engine import Engine
from windtunnel.runner.execution.launch.messages import Begin, End, Message, Progress, Ready, RunCopy
from windtunnel.runner.execution.launch.worker import whole_lines
from windtunnel.runner.execution.runs.run import conclude
from windtunnel.runner.results.folder import RunFolder, SweepFolder
from windtunnel.runner.results.recorder import Recorder
from windtunnel.runner.results.records import Status, Summary
from windtunnel.runner.terminal import say
from windtunnel.runner.tracking.tracker import Tracker

MAX_STARTS = 3
"""A run may be what kills its workers."""


@dataclass
class _Job:
    run: RunFolder
    config: RunConfig
    starts: int = 0
    worker: str | None = None
    """The only one that is listened to. One that was given up for dead may still be talking."""
    ended: bool = False
    lock: ExitStack = field(default_factory=ExitStack)


class Driver:
    def __init__(
        self, engine: Engine, configs: Mapping[RunFolder, RunConfig], tracker: Tracker, sweep: SweepFolder | None
    ) -> None:
        self._engine = engine
        self._jobs = [_Job(run, config) for run, config in configs.items()]
        self._tracker = tracker
        self._sweep = sweep
        self._scrub = Scrubber(configs.values())
        self._is_remote = engine.launcher.is_ray

    def drive(self) -> None:
        """How each run went is left in its summary. Raises SetupError if the launcher can't go on."""
        status: Status = "incomplete"
        try:
            self._launch_until_done()
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        finally:
            with _interruption_deferred():
                self._engine.stop()
                for job in self._jobs:
                    if job.starts and not job.ended:
                        self._end(job, self._stopped(job, status))

    def _launch_until_done(self) -> None:
        """When one of joblib's workers dies it kills the rest, and Ray's launcher stops at the first job it loses."""
        while True:
            before = [(job.starts, job.ended) for job in self._jobs]
            problem = self._scrub(self._engine.serve(self._answer))
            self._engine.stop()
            if all(job.ended for job in self._jobs):
                return
            if before == [(job.starts, job.ended) for job in self._jobs]:
                raise SetupError(f"The launcher could not start a job: {problem}")
            say(f"{problem}\nThe unfinished runs are launched again.", "yellow", stderr=True)
            self._engine.start()

    def _answer(self, message: Message) -> Any:
        with _interruption_deferred():
            match message:
                case Ready():
                    return [number for number, job in enumerate(self._jobs) if not job.ended]
                case Begin():
                    return self._begin(self._jobs[message.job], message.worker)
                case Progress() if message.worker == self._jobs[message.job].worker:
                    self._store(self._jobs[message.job], message)
                case End() if message.worker == self._jobs[message.job].worker:
                    self._take_back(self._jobs[message.job], message)
            return None

    def _begin(self, job: _Job, worker: str) -> tuple[RunFolder, RunConfig] | RunCopy | None:
        run = job.run
        if job.starts == MAX_STARTS and not job.ended:
            self._end(job, self._stopped(job, "incomplete", f"It lost its worker {MAX_STARTS} times."))
        if job.ended:
            return None
        if job.starts:
            say(f"{run.summary().label}: its worker was lost, and another takes over.", "yellow", stderr=True)
        else:
            if self._sweep:
                job.lock.enter_context(run.locked())
            self._tracker.begin(run, job.config)
        job.starts, job.worker = job.starts + 1, worker
        summary = run.summary()
        summary.status, summary.reason, summary.uploaded = "running", None, False
        summary.conditions.parallel_jobs = True
        run.save(summary)
        if not self._is_remote:
            return run, job.config
        trials = whole_lines(run.trials_file.read_bytes()) if run.trials_file.exists() else b""
        saved, config = run.config_file.read_bytes(), job.config
        return RunCopy(version("agent-windtunnel"), saved, config.budget, config.repeats, summary, trials)

    def _store(self, job: _Job, progress: Progress) -> None:
        job.run.save(job.run.summary().model_copy(update={"conditions": progress.conditions}))
        with job.run.trials_file.open("ab") as trials:
            trials.truncate(progress.offset)
            trials.write(progress.lines)

    def _take_back(self, job: _Job, end: End) -> None:
        summary = end.summary
        if end.problem:
            begun = job.run.trials_file.exists() and job.run.trials_file.stat().st_size
            summary = self._stopped(job, "incomplete" if begun else "setup_failed", self._scrub(end.problem))
        self._end(job, summary)
        summary, ended = job.run.summary(), sum(each.ended for each in self._jobs)
        say(f"Run {ended} of {len(self._jobs)}, {summary.label}: {summary.status.replace('_', ' ')}", stderr=True)

    def _stopped(self, job: _Job, status: Status, reason: str | None = None) -> Summary:
        summary = job.run.summary()
        if summary.status == "running":  # or its worker ended it, and died before it could say so
            summary.status, summary.reason = status, reason
        return summary

    def _end(self, job: _Job, summary: Summary | None) -> None:
        """Given a summary, draw the metrics, the logs and the report from the trials that are here."""
        job.ended, job.worker = True, None
        with job.lock:
            try:
                if summary:
                    with Recorder(job.run, self._scrub) as recorder:
                        conclude(job.run, summary, recorder.tally)
            except OSError as error:
                say(
                    f"{job.run.path} can't be written: {error.strerror}. Free some room, then resume.",
                    "red",
                    stderr=True,
                )
            self._tracker.end(job.run, job.config)


@contextmanager
def _interruption_deferred() -> Iterator[None]:
    """Hold the first Ctrl-C. In mid-upload it would end the tracker, and leave the other runs RUNNING in MLflow."""

    if threading.current_thread() is not threading.main_thread():
        yield  # It is interrupted only while it waits for a message.
        return

    def hold(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)

    usual = signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        was_held = signal.signal(signal.SIGINT, usual) is not hold
    if was_held:
        raise KeyboardInterrupt
