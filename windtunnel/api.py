"""The Python API. docs/python.md is its manual."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, TypeAlias

from windtunnel.core.errors import SetupError
from windtunnel.in_process import call, call_async
from windtunnel.runner.comparison.comparison import distinct_runs
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.execution import rescore as rescoring
from windtunnel.runner.execution.diagnosis.testing import run_tests
from windtunnel.runner.execution.sweeps.study import run_study
from windtunnel.runner.results.folder import open_folder
from windtunnel.runner.study_results import Exit, Results, Run

StrPath: TypeAlias = str | PathLike[str]
Experiment: TypeAlias = StrPath | Mapping[str, Any] | None
Stored: TypeAlias = StrPath | Results | Run


def run(
    experiment: Experiment = None,
    overrides: Mapping[str, Any] | None = None,
    /,
    *,
    trust: bool = False,
    config_dir: StrPath | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Run an experiment file, a mapping that says what such a file would, or the default config.

    `overrides` and `settings` are the command line's `key=value`. A file that would start commands or name addresses
    needs `trust`; a mapping is your own code, and does not. It raises `SetupError` where the command line exits with 2.
    A failed gate, or a run that stopped early, is in the results.
    """
    invocation = _invocation(experiment, overrides, settings, trust, config_dir, verbose)
    return _if_set_up(call(partial(_run, invocation), verbose=verbose))


async def run_async(
    experiment: Experiment = None,
    overrides: Mapping[str, Any] | None = None,
    /,
    *,
    trust: bool = False,
    config_dir: StrPath | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """`run`, without blocking your event loop. Cancelling it is like Ctrl-C: the run's folder can be resumed."""
    invocation = _invocation(experiment, overrides, settings, trust, config_dir, verbose)
    return _if_set_up(await call_async(partial(_run, invocation), verbose=verbose))


def test(
    *files: StrPath,
    accept: bool = False,
    live: Sequence[str] = (),
    real_writes: bool = False,
    trust: bool = False,
    config_dir: StrPath | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Try every fault on recorded agents, as `windtunnel test` does. By default on each such file in this folder.

    Harm is in the results: `exit_status`, `findings`, and each run's `fault_map`. `live` names what is really
    called: `model`, or servers. If one of those would be written to, it raises `NotTrusted` without `real_writes`.
    """
    for file in files:
        _require("A file", file, str | PathLike, "a path")
    _require("live", live, list | tuple, "a list of names")
    _require("real_writes", real_writes, bool, "True or False")
    _require("accept", accept, bool, "True or False")
    invocation = _invocation(None, None, settings, trust, config_dir, verbose)
    work = partial(run_tests, [*map(Path, files)], invocation, accept=accept, live=live, real_writes=real_writes)
    return _if_set_up(call(work, verbose=verbose))


vars(test)["__test__"] = False  # or pytest would collect it from any module that imports it


def load(folder: StrPath) -> Results:
    """Open the folder of a run or a sweep. Nothing in it is run."""
    stored = open_folder(_folder(folder))
    return Results(stored.path, stored.runs())


def compare(*stored: Stored) -> Results:
    """Set runs against each other, trial by trial. The answer is in `findings` and `comparison`."""
    given = (each.runs if isinstance(each, Results) else load(_folder(each)).runs for each in stored)
    return Results(None, distinct_runs(run.stored for runs in given for run in runs))


def rescore(
    stored: Stored,
    edits: Experiment = None,
    /,
    *,
    trust: bool = False,
    config_dir: StrPath | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Results:
    """Score stored trials again, into a new folder. `edits` is an experiment file, or keys such as `scenario.checks`.

    It calls no service and no agent, and raises `SetupError` if an edited check needs what the record does not hold.
    """
    file, overrides = (None, edits) if isinstance(edits, Mapping) else (edits, None)
    invocation = _invocation(file, overrides, settings, trust, config_dir, verbose)
    return _if_set_up(call(partial(rescoring.rescore, _folder(stored), invocation), verbose=verbose))


def _run(invocation: Invocation) -> Results:
    return run_study(Study(invocation))


def _if_set_up(results: Results) -> Results:
    if results.exit_status != Exit.BAD_SETUP:
        return results
    reasons = [*results.problems, *(run.summary.reason for run in results.runs)]
    reasons += [gate.problem for run in results.runs if run.summary.unmeasured_gates for gate in run.gates]
    folder = results.folder or results.runs[0].folder.parent
    raise SetupError("\n".join([*dict.fromkeys(filter(None, reasons)), f"The results are in {folder}."]))


def _invocation(
    experiment: Experiment,
    overrides: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
    trust: bool,
    config_dir: StrPath | None,
    verbose: bool,
) -> Invocation:
    _require("The experiment", experiment, str | PathLike | Mapping | None, "a path or a mapping")
    _require("overrides", overrides, Mapping | None, "a mapping, such as {'recovery.timeout': 2}")
    _require("trust", trust, bool, "True or False")  # The text "false" would otherwise be consent.
    _require("verbose", verbose, bool, "True or False")
    _require("config_dir", config_dir, str | PathLike | None, "a path")
    for key in [*(overrides or ()), *(experiment if isinstance(experiment, Mapping) else ())]:
        _require(f"The key {key!r}", key, str, "text")
    return Invocation(
        Path(experiment) if isinstance(experiment, str | PathLike) else experiment,
        trust=trust,
        config_dir=None if config_dir is None else Path(config_dir),
        overrides={**(overrides or {}), **settings},
    )


def _require(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}.")


def _folder(stored: Stored) -> Path:
    _require("A stored run", stored, str | PathLike | Results | Run, "its folder or its results")
    folder = stored.folder if isinstance(stored, Results | Run) else stored
    if folder is None:
        raise TypeError("A comparison has no folder of its own. Give one of its runs.")
    return Path(folder)
