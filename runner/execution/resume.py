"""`resume DIR`: finish a run or a sweep, and upload what MLflow does not have."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from windtunnel.core.errors import SetupError
from windtunnel.runner.config.jobs import Invocation, Study, saved_job
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.execution.diagnosis.exploration import single_faults
from windtunnel.runner.execution.launch.choice import chosen_launcher
from windtunnel.runner.execution.launch.engine import launching
from windtunnel.runner.execution.rescore import resume_rescoring
from windtunnel.runner.execution.runs.run import every_trial
from windtunnel.runner.execution.runs.sources import source_hashes
from windtunnel.runner.execution.sweeps import more_repeats
from windtunnel.runner.execution.sweeps.study import preloading
from windtunnel.runner.execution.sweeps.sweep import run_and_compare, unfinished
from windtunnel.runner.results.fault_map import FORMAT, FaultMap
from windtunnel.runner.results.folder import RunFolder, SweepFolder, open_folder, replacing
from windtunnel.runner.results.records import Caveat
from windtunnel.runner.results.tally import Tally
from windtunnel.runner.results.wording import listed
from windtunnel.runner.study_results import Results
from windtunnel.runner.tracking.remembered import send_again, with_tracking

ADJUSTABLE = ("budget", "repeats", "tracking")
"""Anything else would mix two experiments in one run."""


def resume(
    path: Path, words: Sequence[str], *, trust: bool, config_dir: Path | None = None, allow_edits: bool = False
) -> Results:
    for_launcher = [word for word in words if re.match(r"[+~]*hydra[./]launcher\b", word)]
    words = [word for word in words if word not in for_launcher]
    for word in words:
        if word.partition("=")[0].partition(".")[0] not in ADJUSTABLE:
            raise SetupError(f"resume can change only {', '.join(ADJUSTABLE)} and the launcher, not {word}.")
    folder = open_folder(path)
    tracked = with_tracking(folder.runs(), words)
    if any(run.summary().rescoring for run in folder.runs()):
        with folder.locked():
            send_again(folder.runs(), words)
            return resume_rescoring(folder, tracked, trust=trust)
    fault_map = FaultMap.of(folder) if isinstance(folder, RunFolder) else None
    if fault_map and fault_map.format != FORMAT and _has_trials_to_run(folder.runs()[0]):
        raise SetupError(f"{path} is another release's exploration, which can't be resumed. Run explore again.")
    if fault_map and for_launcher:
        raise SetupError(f"{path} is an exploration, which runs here and can't use a launcher.")
    with folder.locked():
        configs = {run: saved_job(run.config_file, tracked, trust=trust).config for run in folder.runs()}
        sets_repeats = any(word.startswith("repeats") for word in words)
        growing = more_repeats.growing(configs) if sets_repeats else []
        if isinstance(folder, RunFolder) and not sets_repeats:
            configs[folder] = more_repeats.as_stopped(folder, configs[folder])
        due = {run: config for run, config in configs.items() if run in growing or _has_trials_to_run(run)}
        edits = _edits(folder.runs(), due, allowed=allow_edits)
        in_rounds = isinstance(folder, SweepFolder) and folder.summary().rounds
        launch = Invocation(None, for_launcher, in_rounds, trust, config_dir, overrides={"rounds": in_rounds})
        chosen_launcher(study := Study(launch), len(due))  # It may refuse, and nothing has been changed yet.
        if growing and isinstance(folder, SweepFolder):
            more_repeats.run_past_decision(folder)
        for run, config in due.items():
            with nullcontext() if run == folder else run.locked():
                if run in growing:
                    more_repeats.grow(run, config.repeats, trust=trust)
                _reopen(run, edits)
        send_again(folder.runs(), words)
        with preloading([*configs.values()]) as tracker, launching(study, unfinished(configs).values()) as engine:
            return run_and_compare(folder, configs, tracker, engine, single_faults if fault_map else every_trial)


def _has_trials_to_run(run: RunFolder) -> bool:
    summary = run.summary()
    if summary.status == "complete":
        return run.lacks_trials(summary) or any(caveat.kind == "overload" for caveat in summary.caveats)
    return summary.status != "skipped"


def _edits(runs: Sequence[RunFolder], due: Mapping[RunFolder, RunConfig], *, allowed: bool) -> list[Caveat]:
    """Refuse, unless it is allowed, to run trials on files that differ from those that earlier trials ran on."""
    now = {file: digest for run, config in due.items() for file, digest in source_hashes(run, config).items()}
    begun = (run for run in runs if next(run.trials(), None))
    before = (each for run in begun for each in run.summary().conditions.sources.items())
    if not (edited := listed(file for file, digest in before if now.get(file, digest) != digest)):
        return []
    if not allowed:
        raise SetupError(
            f"{edited} changed after the first trials ran, so the rest would measure something else. "
            "Undo the change, or run the experiment anew. If it can't affect the results, add --allow-edits."
        )
    return [Caveat(kind="edited", text=f"{edited} changed before a resume, so not all trials ran the same code.")]


def _reopen(run: RunFolder, caveats: Sequence[Caveat]) -> None:
    """Mark the run as unfinished, and take out the trials that met overload."""
    summary = run.summary()
    overloaded = [trial.id for trial in run.trials() if trial.overloaded]
    summary.conditions.run_again = list(dict.fromkeys([*summary.conditions.run_again, *overloaded]))
    summary.conditions.caveats = list(dict.fromkeys([*summary.conditions.caveats, *caveats]))
    if summary.status == "complete":
        summary.status, summary.uploaded = "incomplete", False
    Tally.of(trial for trial in run.trials() if not trial.overloaded).conclude(summary)
    run.save(summary)
    if overloaded:
        with replacing(run.trials_file) as draft, draft.open("wb") as kept, run.overloaded_file.open("ab") as aside:
            for trial in run.trials():
                (aside if trial.overloaded else kept).write(trial.model_dump_json().encode() + b"\n")
