"""`rescore`: score stored trials under edited checks, into a new folder. No service and no agent is called."""

import copy
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from windtunnel.components.scenario import Case
from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.core.network import Directory, Network
from windtunnel.core.usercode import userfile
from windtunnel.runner.config.build import build, resolve, validate
from windtunnel.runner.config.cases import case_file, numbered, read_cases
from windtunnel.runner.config.files import escape_all
from windtunnel.runner.config.jobs import Invocation, Job, Study
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.diagnosis.exploration import verdict
from windtunnel.runner.execution.runs.interruption import run_loop
from windtunnel.runner.execution.runs.preflight import check_names
from windtunnel.runner.execution.runs.run import conclude
from windtunnel.runner.execution.sweeps.layout import check_hashes, save_config
from windtunnel.runner.execution.sweeps.sweep import run_and_compare
from windtunnel.runner.results import older
from windtunnel.runner.results.fault_map import FaultMap
from windtunnel.runner.results.folder import RunFolder, SweepFolder, new_folder, open_folder
from windtunnel.runner.results.recorder import Recorder
from windtunnel.runner.scoring.changes import Rescorer
from windtunnel.runner.scoring.score import Scorer
from windtunnel.runner.study_results import Results
from windtunnel.runner.tracking.tracker import Tracker

SCORING = ("checks", "let", "scores", "claims_done")
"""The keys of a scenario that judge a trial, besides each case's `expect`."""
SETTINGS = ("gates", "name", "tracking")
_NOTHING_TO_START = {
    "servers": {},
    "registry": None,
    "architecture": {"_target_": "components.architectures.static.Static"},
    "model": {"_target_": "components.planners.rules.Rules"},
}
"""In place of the saved ones, whose files and keys may be gone and are not needed."""


def rescore(path: Path, edits: Invocation) -> Results:
    """Of an experiment file in `edits`, only what judges a trial is taken."""
    source = open_folder(path)
    for setting in next(Study(replace(edits, file=None)).settings.cells()):
        if not _is_adjustable(setting.key):
            keys = ", ".join([*(f"scenario.{key}" for key in SCORING), "a case's expect", *SETTINGS])
            raise SetupError(f"rescore runs nothing, so it can't change {setting.key}. It can change {keys}.")
    with userfile.reloading():
        jobs = {run: _edited(run, edits) for run in source.runs()}
        target = new_folder("rescored")
        try:
            folder = _copy_sweep(source, target) if isinstance(source, SweepFolder) else RunFolder(target)
            for (run, (job, before)), new in zip(jobs.items(), folder.runs(), strict=True):
                _rescore_run(run, new, job, before)
        except BaseException:
            shutil.rmtree(target)
            raise
    configs = {new: job.config for new, (job, _) in zip(folder.runs(), jobs.values(), strict=True)}
    with Tracker(list(configs.values())) as tracker:
        return run_and_compare(folder, configs, tracker, plan=None)


def _is_adjustable(key: str) -> bool:
    match key.split("."):
        case ["scenario", "cases"] | ["scenario", "cases", _, "expect", *_]:
            return True
        case ["scenario", name, *_]:
            return name in SCORING
        case [name, *_]:
            return name in SETTINGS
    return False


def _edited(run: RunFolder, edits: Invocation) -> tuple[Job, dict[str, Json]]:
    """The run's job with the edits, and its scenario without them."""
    saved = Study(Invocation(run.config_file, trust=edits.trust))
    tree, choices = saved.composed(next(saved.settings.cells()))
    del tree["hydra"]
    saved.require_consent([(tree, ())])
    before = copy.deepcopy(resolve({**tree, **_NOTHING_TO_START, "tracking": {}})["scenario"])
    cases = copy.deepcopy(tree["scenario"]["cases"])
    study, swept = Study(edits), run.summary().swept
    cells = (
        cell for cell in study.settings.cells() if all(swept.get(each.key, each.label) == each.label for each in cell)
    )
    cell = next(cells, None) or next(study.settings.cells())
    if any(setting.key == "scenario" for setting in cell):
        scenario = study.composed([each for each in cell if each.key == "scenario"])[0]["scenario"]
        is_whole = "cases" in scenario
        tree["scenario"] = {key: value for key, value in tree["scenario"].items() if not (is_whole and key in SCORING)}
        tree["scenario"] |= {key: scenario[key] for key in (*SCORING, "cases") if key in scenario}
    for setting in cell:
        if _is_adjustable(setting.key):
            study.assign(tree, setting)
    study.require_consent([(tree, cell)])
    tree["scenario"]["cases"] = _with_new_expectations(cases, tree["scenario"]["cases"])
    config = build(resolve(tree | _NOTHING_TO_START), lambda _: None)
    check_names(config)
    return Job(config, tree, choices), before


def _with_new_expectations(cases: list[Json], edited: Json) -> list[Json]:
    """A case that was run stays as it was asked. One that the edits leave out keeps its `expect` too."""
    given = escape_all(read_cases(*file)) if (file := case_file(edited)) else numbered(edited)
    by_name = {case.name: case for case in (validate(Case, each, ("scenario", "cases")) for each in given)}
    kept = []
    for case in map(Case.model_validate, cases):
        new = by_name.get(case.name, case)
        if new.model_copy(update={"expect": case.expect}) != case:
            raise SetupError(f"The case '{case.name}' now asks something else, so it must be run again.")
        kept.append(new.model_dump(exclude_defaults=True))
    return kept


def _copy_sweep(source: SweepFolder, target: Path) -> SweepFolder:
    sweep = SweepFolder(target)
    sweep.save(source.summary().model_copy(update={"key": secrets.token_hex(8), "mlflow_run_id": None}))
    return sweep


def _rescore_run(old: RunFolder, new: RunFolder, job: Job, before: Mapping[str, Json]) -> None:
    config, summary = job.config, old.summary()
    network = Network(Directory())
    delegated = older.was_delegated(summary, job.tree["architecture"], old.trials())
    scorer = Scorer(config.scenario, delegated, network, stored=True)
    rescorer = Rescorer(scorer, before, summary.check_hashes)
    new.path.mkdir(parents=True, exist_ok=True)
    save_config(new, job)

    async def score_each(recorder: Recorder) -> None:
        try:
            for trial in old.trials():
                await rescorer.rescore(trial)
                recorder.add(trial)
        finally:
            await network.close()

    with Recorder(new, Scrubber([config])) as recorder:
        run_loop(score_each(recorder))
    if fault_map := FaultMap.of(old):
        trials = {trial.id: trial for trial in new.trials()}
        for cell in (cell for row in fault_map.rows for cell in row.cells.values()):
            cell.verdict = verdict(trials[cell.trial], trials[fault_map.trial])
        fault_map.save(new)
    summary.key, summary.rescored_from = secrets.token_hex(8), str(old.path)
    summary.name, summary.gates, summary.check_hashes = config.name, config.gates, check_hashes(config)
    summary.mlflow_run_id, summary.tracking_uri, summary.uploaded = None, None, False
    conclude(new, summary, recorder.tally)
