"""`rescore`: score stored trials under edited checks, into a new folder. No service and no agent is called."""

import asyncio
import copy
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from windtunnel.components.scenario import Case
from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.core.network import Directory, Network
from windtunnel.core.settings.server import Server
from windtunnel.core.usercode import userfile
from windtunnel.runner.config import env_file
from windtunnel.runner.config.build import build, resolve, validate
from windtunnel.runner.config.cases import case_file, numbered, read_cases
from windtunnel.runner.config.files import escape_all
from windtunnel.runner.config.jobs import Invocation, Job, Study
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.diagnosis.exploration import judge_again
from windtunnel.runner.execution.runs.environment import effects_left_out
from windtunnel.runner.execution.runs.interruption import run_loop
from windtunnel.runner.execution.runs.preflight import check_names
from windtunnel.runner.execution.runs.run import conclude
from windtunnel.runner.execution.sweeps.layout import check_hashes, save_config
from windtunnel.runner.execution.sweeps.sweep import run_and_compare
from windtunnel.runner.results import older
from windtunnel.runner.results.fault_map import FaultMap
from windtunnel.runner.results.folder import RunFolder, SweepFolder, lack_of_room, new_folder, open_folder
from windtunnel.runner.results.recorder import Recorder
from windtunnel.runner.results.records import Conditions, Status
from windtunnel.runner.results.tally import Tally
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
    if any(run.summary().rescoring for run in source.runs()):
        raise SetupError(f"{path} is an unfinished rescore. Resume it, or rescore the folder that it was made from.")
    if cut_off := next((run for run in source.runs() if run.lacks_trials(run.summary())), None):
        raise SetupError(f"{cut_off.trials_file} has lost its last trials. Resume {path}, and then rescore it.")
    for setting in next(Study(replace(edits, file=None)).settings.cells()):
        if not _is_adjustable(setting.key):
            keys = ", ".join([*(f"scenario.{key}" for key in SCORING), "a case's expect", *SETTINGS])
            raise SetupError(f"rescore runs nothing, so it can't change {setting.key}. It can change {keys}.")
    with userfile.reloading():
        jobs = [_edited(run, edits) for run in source.runs()]
        target = new_folder("rescored")
        folder = SweepFolder(target) if isinstance(source, SweepFolder) else RunFolder(target)
        try:
            with folder.locked():
                if isinstance(source, SweepFolder):
                    _copy_sweep(source, SweepFolder(target))
                for old, new, (job, _) in zip(source.runs(), folder.runs(), jobs, strict=True):
                    _lay_out(old, new, job)
                return _score_and_compare(folder, dict(zip(folder.runs(), jobs, strict=True)))
        except Exception:
            if not _has_paid_verdicts(folder, (job for job, _ in jobs)):
                shutil.rmtree(target)
            raise


def resume_rescoring(folder: RunFolder | SweepFolder, words: Sequence[str], *, trust: bool) -> Results:
    """Score the trials that a `rescore` did not reach. The caller holds the folder's lock."""
    if not all(word.startswith("tracking") for word in words):
        raise SetupError(f"{folder.path} is an unfinished rescore, so resume can change only tracking.")
    with userfile.reloading():
        jobs = {}
        for run in folder.runs():
            job, scenario = _edited(run, Invocation(None, words, trust=trust))
            if (summary := run.summary()).rescoring:
                if summary.check_hashes != check_hashes(job.config):
                    raise SetupError(f"A check has changed since {folder.path} was begun. Run rescore again.")
                scenario = _edited(_source(run), Invocation(trust=trust))[1]
            jobs[run] = job, scenario
        return _score_and_compare(folder, jobs)


def _score_and_compare(folder: RunFolder | SweepFolder, jobs: Mapping[RunFolder, tuple[Job, Json]]) -> Results:
    """Each job comes with the scenario that its trials were first scored under."""
    for run, (job, before) in jobs.items():
        try:
            if run.summary().rescoring:
                _score(run, job, before)
        except KeyboardInterrupt:
            _stop(run, "interrupted")
            break
        except (SetupError, OSError) as error:
            if not _has_paid_verdicts(folder, (job for job, _ in jobs.values())):
                raise
            _stop(run, "incomplete", Scrubber([job.config])(lack_of_room(error) or str(error)))
            break
    configs = {run: job.config for run, (job, _) in jobs.items()}
    with Tracker(list(configs.values())) as tracker:
        return run_and_compare(folder, configs, tracker, plan=None)


def _has_paid_verdicts(folder: RunFolder | SweepFolder, jobs: Iterable[Job]) -> bool:
    """Without a judge, a rescore that failed can be done again for nothing, and is not worth a folder."""
    has_judge = any(job.config.scenario.side_models() for job in jobs)
    return has_judge and any(file.stat().st_size for file in folder.path.rglob("trials.jsonl"))


def _stop(run: RunFolder, status: Status, reason: str | None = None) -> None:
    summary = run.summary()
    summary.status, summary.reason, summary.uploaded = status, reason, False
    conclude(run, summary, Tally.of(run.trials()))


def _source(run: RunFolder) -> RunFolder:
    return open_folder(Path(str(run.summary().rescored_from))).runs()[0]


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
    env_file.ask_about_rest([tree | _NOTHING_TO_START], trusted=edits.trust)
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


def _copy_sweep(source: SweepFolder, target: SweepFolder) -> None:
    target.save(source.summary().model_copy(update={"key": secrets.token_hex(8), "mlflow_run_id": None}))


def _lay_out(old: RunFolder, new: RunFolder, job: Job) -> None:
    config, summary = job.config, old.summary()
    new.path.mkdir(parents=True, exist_ok=True)
    save_config(new, job)
    summary.key, summary.rescored_from, summary.rescoring = secrets.token_hex(8), str(old.path), True
    summary.name, summary.gates, summary.check_hashes = config.name, config.gates, check_hashes(config)
    summary.status, summary.reason, summary.mlflow_run_id, summary.uploaded = "pending", None, None, False
    summary.tracking_uri = None
    _note_what_effects_lack(summary.conditions, old, job)
    Tally().conclude(summary)
    new.save(summary)


def _note_what_effects_lack(conditions: Conditions, old: RunFolder, job: Job) -> None:
    """As before a run, a check must not hold only because the writes that would fail it are not in `effects`."""
    conditions.checks_read_effects = job.config.scenario.reads_ledger()
    conditions.caveats = [each for each in conditions.caveats if each.kind != "effects_left_out"]
    if not conditions.checks_read_effects:
        return
    servers = {name: server for name, server in job.tree["servers"].items() if isinstance(server, dict)}
    declared = {name for name, server in servers.items() if Server.model_construct(**server).declares_writes}
    left_out = [name for name in conditions.off_ledger if name not in declared]
    if not older.saw_effects(old.summary(), job.tree, left_out, old.trials):
        raise SetupError(
            "A check reads `effects`, but nothing that the agent called has a ledger. "
            "Name the server's `writes`, and run the experiment again."
        )
    if left_out:
        conditions.caveats.append(effects_left_out(left_out))


def _score(new: RunFolder, job: Job, before: Mapping[str, Json]) -> None:
    """Score the trials that the new folder lacks. It then has the status of the run that they come from."""
    config, old, network = job.config, _source(new), Network(Directory())
    original = old.summary()
    delegated = older.was_delegated(original, job.tree["architecture"], old.trials())
    scorer = Scorer(config.scenario, delegated, network, stored=True)
    rescorer = Rescorer(scorer, before, original.check_hashes, job.tree["servers"])

    async def score_each(recorder: Recorder) -> None:
        scored = {trial.id for trial in new.trials()}
        try:
            for trial in (trial for trial in old.trials() if trial.id not in scored):
                await rescorer.rescore(trial)
                recorder.add(trial)
                await asyncio.sleep(0)  # Ctrl-C is noticed only here if no check waits for anything.
        finally:
            await network.close()

    with Recorder(new, Scrubber([config])) as recorder:
        run_loop(score_each(recorder))
    if fault_map := FaultMap.of(old):
        judge_again(fault_map, new)
        fault_map.save(new)
    summary = new.summary()
    summary.status, summary.reason, summary.planned = original.status, original.reason, original.planned
    summary.rescoring = summary.uploaded = False
    conclude(new, summary, recorder.tally)
