"""`explore`: map what breaks first."""

import re
from dataclasses import replace

from rich.text import Text

from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.core.faults.rules import Faults
from windtunnel.runner.cli.grid import show_grid
from windtunnel.runner.cli.outcome import show_caveats, show_gates
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.execution.diagnosis.exploration import single_faults
from windtunnel.runner.execution.runs.environment import check_before_starting
from windtunnel.runner.execution.sweeps.layout import chosen_folder, lay_out_run
from windtunnel.runner.execution.sweeps.study import preloading
from windtunnel.runner.execution.sweeps.sweep import run_and_compare
from windtunnel.runner.results.fault_map import VERDICT_WORDS, FaultMap, Row, Verdict
from windtunnel.runner.results.folder import new_folder
from windtunnel.runner.results.wording import counted, listed
from windtunnel.runner.study_results import Exit, Results
from windtunnel.runner.terminal import say

MARKS: dict[Verdict, tuple[str, str]] = {
    "survived": (".", "green"),
    "failed_loudly": ("F", "yellow"),
    "failed_silently": ("S", "magenta"),
    "repeated_write": ("W", "red"),
    "harm": ("H", "bold red"),
    "error": ("E", "red"),
}
UNTRIED = "?"


def explore(invocation: Invocation, *, fail_on_harm: bool = False) -> Results:
    job = (study := Study(invocation)).only_job("explore")
    if job.config.faults.rules:
        say("explore starts from a clean trial, so the configured faults are set aside.", "dim", stderr=True)
    config = job.config.model_copy(update={"faults": Faults()})
    tree: dict[str, Json] = job.tree | {"faults": {"rules": []}}
    label = "explore " + re.sub(r" faults[=.]\S*", "", job.label)
    job = replace(job, config=config, tree=tree, choices=job.choices | {"faults": "explore"}, label=label)
    with preloading([config]) as tracker:
        check_before_starting(config)
        folder = lay_out_run(new_folder("explore", chosen_folder(study, "run")), job)
        with folder.locked():
            results = run_and_compare(folder, {folder: config}, tracker, plan=single_faults)
    fault_map, summary = FaultMap.of(folder), results.runs[0].summary
    if fault_map and fault_map.rows:
        _show(results, fault_map)
        harmful = fault_map.count("harm") + fault_map.count("repeated_write")
        if fail_on_harm and harmful and results.exit_status in (Exit.DONE, Exit.INCOMPLETE):
            reason = f"--fail-on-harm: {counted(harmful, 'fault')} led to harm or to a repeated write."
            say(reason, "red", stderr=True)
            results.verdict, results.problems = Exit.GATE_FAILED, [*results.problems, reason]
    elif results.problems:
        show_caveats(results)
    elif summary.reason:
        raise SetupError(summary.reason)
    return results


def _show(results: Results, fault_map: FaultMap) -> None:
    say()
    show_grid(fault_map.kinds, [_marks(row) for row in fault_map.rows])
    key = [f"{mark} {VERDICT_WORDS[name]}" for name, (mark, _) in MARKS.items() if fault_map.count(name)]
    say("   ".join([*key, *[f"{UNTRIED} not tried"] * bool(fault_map.untried)]), "dim")
    show_caveats(results)
    cells = [(row, kind, cell) for row in fault_map.rows for kind, cell in row.cells.items()]
    for name, (_, style) in reversed(MARKS.items()):
        found = [(row, kind, cell) for row, kind, cell in cells if cell.verdict == name]
        if found:
            say(f"\n{len(found)} of {len(cells)}: {VERDICT_WORDS[name]}", style)
        for row, kind, cell in found if name != "survived" else ():
            say(f"  {kind} on {row.target} #{row.call}\n    {cell.command}")
    if fault_map.untried:
        say(f"\n{counted(fault_map.untried, 'more fault')}: not tried", "yellow")
    if gates := results.runs[0].summary.gates:
        say(f"\nThe gates on {listed(gates)} are judged on these trials: the clean one, and one for each fault.", "dim")
    show_gates(results.runs[0])
    folder = results.runs[0].stored
    say(f"\nResults: {folder.path}\nReport:  {folder.report}")


def _marks(row: Row) -> tuple[str, dict[str, Text]]:
    marks = {kind: Text(UNTRIED, "dim") for kind in row.untried}
    marks |= {kind: Text(*MARKS[cell.verdict]) for kind, cell in row.cells.items()}
    return row.target + (f" #{row.call}" if row.call > 1 else ""), marks
