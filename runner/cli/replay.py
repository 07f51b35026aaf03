"""`replay DIR TRIAL`: run one trial again with the same faults, and with `--shrink` find the fewest that matter."""

import asyncio
import re
from pathlib import Path

from windtunnel.core.errors import SetupError, suggestion
from windtunnel.core.faults.pinned import as_fired
from windtunnel.core.faults.rules import Faults
from windtunnel.core.processes.supervisor import temporary_folder
from windtunnel.core.refilling import relearn
from windtunnel.core.text import printable
from windtunnel.core.usercode import userfile
from windtunnel.runner.cli.timeline import show_timeline
from windtunnel.runner.config.jobs import Job, saved_job
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.diagnosis.divergence import first_divergence
from windtunnel.runner.execution.diagnosis.shrink import experiment_file, shrink, symptoms
from windtunnel.runner.execution.runs.environment import open_environment
from windtunnel.runner.execution.trials.scheduler import Planned, Scheduler
from windtunnel.runner.execution.trials.silence import patience
from windtunnel.runner.execution.trials.user import recorded_turns
from windtunnel.runner.results import older
from windtunnel.runner.results.fault_map import FaultMap
from windtunnel.runner.results.folder import RunFolder, open_folder, write_whole
from windtunnel.runner.results.recorder import as_stored
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.verdicts import VERDICTS, judge
from windtunnel.runner.study_results import Exit
from windtunnel.runner.terminal import say


def main(path: Path, trial_id: str, *, shrink: bool, trust: bool) -> int:
    folder = open_folder(path)
    if not isinstance(folder, RunFolder):
        runs = "\n".join(f"  {run.path}  ({run.summary().label})" for run in folder.runs())
        raise SetupError(f"{path} is a sweep. Name one of its runs:\n{runs}")
    recorded = _find(folder, trial_id)
    if shrink and recorded.outcome != "failed":
        raise SetupError(
            f"Only a failed trial can be shrunk, and the outcome of {recorded.id} is '{recorded.outcome}'."
        )
    job = saved_job(folder.config_file, trust=trust)
    say(printable(folder.summary().planner), "dim")
    with temporary_folder() as scratch, userfile.reloading():
        return asyncio.run(_replay(folder, job, recorded, scratch / "ledger.db", shrinking=shrink))


def _find(folder: RunFolder, wanted: str) -> TrialRecord:
    ids = []
    for trial in folder.trials():
        if wanted in (trial.id, trial.request_id) or trial.id == f"{wanted}/0":
            return trial
        ids.append(trial.id)
    raise SetupError(f"{folder.path} has no trial '{wanted}'. {suggestion(wanted, ids)}")


async def _replay(folder: RunFolder, job: Job, recorded: TrialRecord, ledger: Path, *, shrinking: bool) -> Exit:
    config, scrub = job.config, Scrubber([job.config])
    if model := config.language_model:
        config = config.model_copy(update={"model": model.replaying(recorded.events, recorded.request_id)})
    for each in config.scenario.judges():
        each.recall(recorded.verdicts())
    fault_map = FaultMap.of(folder)
    clean = _find(folder, fault_map.trial) if fault_map and recorded.id != fault_map.trial else None
    places = (place for place, cell in fault_map.cells() if cell.trial == recorded.id) if fault_map else ()
    faults = next((place.faults() for place in places), as_fired(recorded.faults) if fault_map else config.faults)
    if older.rename_requests(recorded, config.servers) and not fault_map:  # Under its new names it would draw others.
        faults = as_fired((fault for fault in recorded.faults if fault.rule is not None), config.faults)
    silence = patience(clean) if clean and config.architecture.requirements().proxy else None
    [case] = [case for case in config.scenario.cases if case.name == recorded.case]
    relearn(recorded.request, case.request)
    if config.scenario.user:  # Its recorded messages are sent in its place.
        case = case.model_copy(update={"turns": recorded_turns(config, recorded)})
        config = config.model_copy(update={"scenario": config.scenario.model_copy(update={"user": None})})

    async with open_environment(config, ledger) as environment:
        scheduler = Scheduler(environment.fleet)

        async def rerun(faults: Faults) -> TrialRecord:
            return as_stored(await scheduler.run_one(Planned(case, recorded.repeat, faults, clean, silence)), scrub)[0]

        trial = await rerun(faults)
        if not shrinking:
            show_timeline(trial)
        if fault_map and not shrinking:
            found = judge(trial, clean, expects_fault=clean is not None, recorded_answer=fault_map.recorded_answer)
            say(f"Verdict: {': '.join(filter(None, [VERDICTS[found.verdict].words, found.what]))}.", "bold")
        if where := first_divergence(recorded, trial):
            say(f"The replay diverges at {where}.", "yellow")
        if symptoms(trial) != symptoms(recorded):
            say(f"It does not end as the recorded trial did, whose outcome was '{recorded.outcome}'.", "yellow")
            return Exit.INCOMPLETE if shrinking or trial.outcome == "error" else Exit.DONE
        if not shrinking:
            say("It ends as the recorded trial did.", "dim")
            return Exit.INCOMPLETE if trial.outcome == "error" else Exit.DONE
        has_recordings = config.model is not job.config.model or bool(job.config.scenario.user)
        fewest, trial = await shrink(trial, faults, rerun, recorded=has_recordings)

    show_timeline(trial)
    file = folder.path / f"shrunk-{re.sub(r'[^A-Za-z0-9_-]', '-', recorded.id)}.yaml"
    write_whole(file, experiment_file(job, trial, fewest))
    say(f"\nOf the {len(recorded.faults)} faults that fired, it takes {len(fewest.rules)} to fail in the same way:")
    say(str(file))
    return Exit.DONE
