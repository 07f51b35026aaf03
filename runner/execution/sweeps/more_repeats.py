"""`resume DIR repeats=N`: raising the repeats of stored runs."""

import re
from collections.abc import Mapping

from windtunnel.core.errors import SetupError
from windtunnel.runner.config.jobs import saved_job
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.execution.sweeps.layout import save_config
from windtunnel.runner.results.fault_map import FaultMap
from windtunnel.runner.results.folder import RunFolder, SweepFolder
from windtunnel.runner.results.records import Caveat
from windtunnel.runner.results.wording import counted


def growing(configs: Mapping[RunFolder, RunConfig]) -> list[RunFolder]:
    """The runs whose config, with the new `repeats`, has more trials than they had planned."""
    runs = []
    for run, config in configs.items():
        summary = run.summary()
        before = summary.planned // len(config.kept_cases())
        if FaultMap.of(run) or "repeats" in summary.swept:
            raise SetupError(f"{run.path} is an exploration or sweeps repeats, so its repeats can't be changed.")
        if summary.status != "skipped" and config.repeats < before:
            raise SetupError(f"{run.path} has {before} repeats. repeats is the new total, so it can't be lower.")
        if summary.status != "skipped" and config.repeats > before:
            runs.append(run)
    return runs


def grow(run: RunFolder, repeats: int, *, trust: bool) -> None:
    job, summary = saved_job(run.config_file, [f"repeats={repeats}"], trust=trust), run.summary()
    save_config(run, job)
    if seen := sum(1 for _ in run.trials()):
        text = f"Repeats were added once {counted(seen, 'trial')} had been seen, so any verdict is a second look. "
        if summary.conditions.sequential:
            text += "Its test allows for that."
        else:
            text += "Each look is another chance of a false difference, which the 5% and the intervals don't allow for."
        summary.conditions.caveats.append(
            Caveat(kind="second_look", text=text, warns=not summary.conditions.sequential)
        )
    summary.label = re.sub(r"(?<= repeats=)\d+", str(repeats), summary.label)
    summary.planned = len(job.config.kept_cases()) * repeats
    if summary.status == "complete":
        summary.status, summary.uploaded = "incomplete", False
    run.save(summary)


def as_stopped(run: RunFolder, config: RunConfig) -> RunConfig:
    """An arm's saved `repeats` is the cap of `until: decided`, which its sweep may have stopped short of."""
    if not (summary := run.summary()).conditions.sequential:
        return config
    return config.model_copy(update={"repeats": summary.planned // len(config.kept_cases())})


def run_past_decision(sweep: SweepFolder) -> None:
    """Whoever adds repeats to a sweep that has stopped by itself wants them all."""
    if (summary := sweep.summary()).stopped_at:
        sweep.save(summary.model_copy(update={"until": None, "stopped_at": None}))
