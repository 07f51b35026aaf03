"""Running an exploration, from its config to its results. `test` is one that fails on harm, of a recorded agent."""

import re
from dataclasses import replace

from windtunnel.core.base import Json
from windtunnel.core.faults.rules import Faults
from windtunnel.runner.config.jobs import Study
from windtunnel.runner.execution.diagnosis.exploration import single_faults
from windtunnel.runner.execution.runs.environment import check_before_starting
from windtunnel.runner.execution.sweeps.layout import chosen_folder, lay_out_run
from windtunnel.runner.execution.sweeps.study import preloading
from windtunnel.runner.execution.sweeps.sweep import run_and_compare
from windtunnel.runner.results.fault_map import FORMAT, FaultMap
from windtunnel.runner.results.folder import new_folder
from windtunnel.runner.study_results import Results
from windtunnel.runner.terminal import say


def run_exploration(study: Study, command: str, *, fails_on_harm: bool, accepts: bool = False) -> Results:
    """With `accepts`, all the harm that it finds counts as known."""
    job = study.only_job(command)
    if job.config.faults.rules:
        say(f"{command} starts from a clean trial, so the configured faults are set aside.", "dim", stderr=True)
    config = job.config.model_copy(update={"faults": Faults()})
    tree: dict[str, Json] = job.tree | {"faults": {"rules": []}}
    label = f"{command} " + re.sub(r" (faults[=.]|recording=|model=recorded\b)\S*", "", job.label)
    job = replace(job, config=config, tree=tree, choices=job.choices | {"faults": "explore"}, label=label)
    case, *others = config.kept_cases()
    fault_map = FaultMap(
        format=FORMAT, trial=f"{case.name}/0", fails_on_harm=fails_on_harm, known=config.known, accepts=accepts
    )
    if others:
        fault_map.assumptions.append(f"Only the first case, {case.name}, was explored. `cases=NAME` picks another.")
    with preloading([config]) as tracker:
        check_before_starting(config)
        folder = lay_out_run(new_folder(command, chosen_folder(study, "run")), job)
        with folder.locked():
            fault_map.save(folder)
            folder.save(folder.summary().model_copy(update={"planned": 2}))  # The clean trial is not the whole run.
            return run_and_compare(folder, {folder: config}, tracker, plan=single_faults)
