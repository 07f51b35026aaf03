"""An exploration in the terminal: what went wrong, the grid, and the conclusion."""

import textwrap

from rich.text import Text

from windtunnel.runner.cli.grid import STYLES, mark, show_grid, show_key
from windtunnel.runner.results.fault_map import FaultMap, Row
from windtunnel.runner.results.map_findings import Finding, basis, conclusion, findings_of
from windtunnel.runner.results.verdicts import VERDICTS
from windtunnel.runner.results.wording import counted, listed, operation_name
from windtunnel.runner.study_results import Run
from windtunnel.runner.terminal import command, console, say

UNTRIED = "-"
HEADING_WIDTH = 14
MOST_OF_A_VERDICT = 4
"""Of the findings that are no harm. The report has them all."""


def show_exploration(run: Run) -> None:
    fault_map = run.fault_map
    assert fault_map
    findings = findings_of(fault_map)
    for verdict, look in VERDICTS.items():
        alike = [each for each in findings if each.cell.verdict == verdict and not each.known]
        shown = alike if look.tone == "harm" else alike[:MOST_OF_A_VERDICT]
        for finding in shown:
            _show_finding(finding)
        if rest := len(alike) - len(shown):
            say(f"\nThe report has {counted(rest, 'more finding')} of the kind '{look.words}'.", "dim")
    if known := [each for each in findings if each.known]:
        say("\n".join(["", *map(str, known)]), "dim")
    if rows := fault_map.gravest_first():
        say()
        show_grid(fault_map.kinds, [_marks(row) for row in rows])
        show_key(filter(fault_map.count, VERDICTS), *[f"{UNTRIED} not tried"] * bool(fault_map.untried))
    say("\n".join(["", *basis(fault_map)]), "dim")
    if gates := run.summary.gates:
        say(f"The gates on {listed(gates)} are judged on these trials: the clean one, and one for each cell.", "dim")


def show_conclusion(run: Run, who: str = "") -> None:
    fault_map = run.fault_map
    assert fault_map
    style = "bold red" if fault_map.new_harm else "bold green" if fault_map.is_conclusive else "bold yellow"
    say(who + conclusion(fault_map), style)
    if advice := _advice(fault_map, is_test=run.label.startswith("test ")):
        say(advice, "dim")


def _advice(fault_map: FaultMap, *, is_test: bool) -> str:
    if not is_test or fault_map.accepts:
        return ""
    if fault_map.new_harm:
        return f"To put up with it for now, so that only new harm fails: {command('test', '--accept')}"
    if cured := len({*fault_map.known} - {*fault_map.known_now()}):
        return f"Cured: {counted(cured, 'line')} of `known`. To keep it so: {command('test', '--accept')}"
    return ""


def _show_finding(finding: Finding) -> None:
    tone, out = VERDICTS[finding.cell.verdict].tone, console()
    say()
    out.print(Text.assemble((finding.subject, "bold"), "   ", (finding.verdict, STYLES[tone]), "   ", finding.clause))
    for heading, text in finding.details().items():
        lines = [text] if heading == "Repeat" else textwrap.wrap(text, max(40, out.width - HEADING_WIDTH))
        body = f"\n{' ' * HEADING_WIDTH}".join(lines)
        out.print(Text.assemble((f"  {heading}:".ljust(HEADING_WIDTH), "dim"), body), soft_wrap=True)


def _marks(row: Row) -> tuple[str, dict[str, Text]]:
    marks = {fault: Text(UNTRIED, "dim") for fault in row.untried}
    marks |= {fault: mark(cell.verdict) for fault, cell in row.cells.items()}
    name = operation_name(row.target) + f" #{row.call}" * (row.call > 1)
    return "  on every attempt" if row.every_attempt else name, marks
