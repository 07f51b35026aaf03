"""Running an exploration, from its config to its results. `test` is one that fails on harm, of a recorded agent."""

import re
from collections.abc import Collection
from dataclasses import replace

from windtunnel.core.base import Json
from windtunnel.core.faults.rules import Faults
from windtunnel.runner.config.jobs import Study
from windtunnel.runner.config.live import with_live
from windtunnel.runner.execution.diagnosis.exploration import single_faults
from windtunnel.runner.execution.runs.environment import check_before_starting
from windtunnel.runner.execution.sweeps.layout import chosen_folder, lay_out_run
from windtunnel.runner.execution.sweeps.study import preloading
from windtunnel.runner.execution.sweeps.sweep import run_and_compare
from windtunnel.runner.results.fault_map import FORMAT, FaultMap
from windtunnel.runner.results.folder import new_folder
from windtunnel.runner.results.wording import listed
from windtunnel.runner.study_results import Results
from windtunnel.runner.terminal import say
from windtunnel.servers.proxy.playback.file import read_recording


def run_exploration(
    study: Study, command: str, *, fails_on_harm: bool, accepts: bool = False, live: Collection[str] = ()
) -> Results:
    """With `accepts`, all the harm that it finds counts as known. What `live` names is not played back."""
    job = study.only_job(command)
    if job.config.faults.rules:
        say(f"{command} starts from a clean trial, so the configured faults are set aside.", "dim", stderr=True)
    config = job.config.model_copy(update={"faults": Faults()})
    config = with_live(config, live) if live else config
    tree: dict[str, Json] = job.tree | {"faults": {"rules": []}}
    name = job.experiment if config.recording and job.experiment else re.sub(r" faults[=.]\S*", "", job.label)
    job = replace(job, config=config, tree=tree, choices=job.choices | {"faults": "explore"}, label=f"{command} {name}")
    case, *others = config.kept_cases()
    fault_map = FaultMap(
        format=FORMAT, trial=f"{case.name}/0", fails_on_harm=fails_on_harm, known=config.known, accepts=accepts
    )
    if config.recording:
        fault_map.recorded_answer = read_recording(config.recording.path).head.answer
    if live:
        fault_map.assumptions.append(f"Really called: {listed(sorted(live))}.")
    if others:
        fault_map.assumptions.append(f"Only the first case, {case.name}, was explored. `cases=NAME` picks another.")
    with preloading([config]) as tracker:
        check_before_starting(config)
        folder = lay_out_run(new_folder(command, chosen_folder(study, "run")), job)
        with folder.locked():
            fault_map.save(folder)
            folder.save(folder.summary().model_copy(update={"planned": 2}))  # The clean trial is not the whole run.
            return run_and_compare(folder, {folder: config}, tracker, plan=single_faults)
