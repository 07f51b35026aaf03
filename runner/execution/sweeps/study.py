"""Running a study. The slow imports come last, so that the child processes do theirs meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from windtunnel.core.processes import supervisor
from windtunnel.runner.config.jobs import Study
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.execution.launch.engine import launching
from windtunnel.runner.tracking.tracker import Tracker

if TYPE_CHECKING:
    from windtunnel.runner.study_results import Results


def run_study(study: Study) -> "Results":
    configs = [job.config for job in study.jobs]
    with preloading(configs) as tracker, launching(study, configs) as engine:
        from windtunnel.runner.execution.sweeps.layout import lay_out
        from windtunnel.runner.execution.sweeps.sweep import run_and_compare

        folder = lay_out(study)
        with folder.locked():
            return run_and_compare(folder, dict(zip(folder.runs(), configs, strict=True)), tracker, engine)


@contextmanager
def preloading(configs: list[RunConfig]) -> Iterator[Tracker]:
    """Start MLflow's process, and have the supervisor import the fronts that the servers will need."""
    with Tracker(configs) as tracker:
        hosting = (config for config in configs if config.hosted_servers())
        if fronts := {each.front_module for config in hosting for each in config.protocol.transports() if each.front}:
            supervisor.preload(*fronts)
        yield tracker
