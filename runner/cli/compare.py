"""`compare DIR...`: set stored runs against each other, or gate a candidate against its baseline."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from windtunnel.core.errors import SetupError
from windtunnel.core.text import printable
from windtunnel.runner.comparison import Comparison, compare
from windtunnel.runner.comparison.comparison import distinct_runs
from windtunnel.runner.comparison.regression import Ruling, judge
from windtunnel.runner.report import write_sweep_report
from windtunnel.runner.results.folder import new_folder, open_folder
from windtunnel.runner.results.metrics import HARMS
from windtunnel.runner.results.wording import p_value, percent, signed
from windtunnel.runner.scoring.baseline import by_todays_rules
from windtunnel.runner.study_results import Exit, Results
from windtunnel.runner.terminal import new_table, say, show_table

MOST_CONTRASTS = 24
"""Beyond this many, a table in the terminal buries the findings. The report has them all."""
_STYLES = {Exit.GATE_FAILED: "bold red", Exit.INCOMPLETE: "red", Exit.DONE: "green"}


def main(folders: list[Path], fail_on_regression: bool) -> Results:
    given = [open_folder(folder).runs() for folder in folders]
    if fail_on_regression:
        if len(given) != 2:
            raise SetupError("--fail-on-regression takes two folders: the baseline, then the candidate.")
        runs, comparison, ruling = judge(given[0], given[1], by_todays_rules)
    else:
        runs = distinct_runs(run for each in given for run in each)
        comparison, ruling = compare(runs), None
    findings, verdict = comparison.findings, ruling.sentences() if ruling else []
    comparison.findings = [*verdict, *findings]
    folder = new_folder("comparisons")
    try:
        write_sweep_report(folder, runs, comparison)
    except OSError as error:
        raise SetupError(f"Can't write the report in {folder}: {error.strerror}.") from None

    status = _status(ruling) if ruling else Exit.DONE
    if verdict:
        _paragraph(verdict, _STYLES[status])
    _show_arms(comparison)
    if 0 < len(comparison.contrasts) <= MOST_CONTRASTS:
        _show_contrasts(comparison)
    _paragraph(comparison.caveats, "dim")
    _paragraph(f"- {finding}" for finding in findings)
    results = Results(folder, runs, comparison)
    results.verdict, results.problems = status, ruling.problems() if ruling else []
    say(f"Report: {folder / 'report.html'}")
    return results


def _status(ruling: Ruling) -> Exit:
    if ruling.regressions:
        return Exit.GATE_FAILED
    return Exit.INCOMPLETE if ruling.unjudged else Exit.DONE


def _paragraph(sentences: Iterable[str], style: str | None = None) -> None:
    say("\n".join(map(printable, sentences)) + "\n", style)


def _show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = new_table()
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    show_table(table)
    say()


def _show_arms(comparison: Comparison) -> None:
    harms = {
        metric.name: harm for metric, harm in HARMS.items() if any(arm.harmed(metric.name) for arm in comparison.arms)
    }
    rows = []
    for arm in comparison.arms:
        if rate := arm.success:
            interval = f"{percent(rate.low)} to {percent(rate.high)}"
            shares = (percent(done.trials / done.of) if (done := arm.harms.get(name)) else "" for name in harms)
            rows.append([arm.label, f"{arm.trials:,}", percent(rate.value), interval, *shares])
        else:
            rows.append([arm.label, "0", arm.status])
    _show(["Run", "Trials", "Passed", "95% interval", *(harm.heading for harm in harms.values())], rows)


def _show_contrasts(comparison: Comparison) -> None:
    rows = []
    for contrast in comparison.contrasts:
        first, second = comparison.arms[contrast.first], comparison.arms[contrast.second]
        row = [second.label, " ".join(first.settings[key] for key in contrast.differs_in), contrast.plain_verdict]
        if gap := contrast.success:
            row.append(f"{signed(gap.value * 100)} ({signed(gap.low * 100)} to {signed(gap.high * 100)})")
            row += [f"{gap.only_second}, {gap.only_first}", p_value(gap.p_holm)]
            changes = ((harm, contrast.harms.get(metric.name)) for metric, harm in HARMS.items())
            row.append(
                ", ".join(f"{harm.heading.lower()} {signed(by.value * 100)}" for harm, by in changes if by and by.value)
            )
        rows.append(row)
    _show(["Run", "Against", "Verdict", "Points (95%)", "Won, lost", "Corrected p", "Harm, points"], rows)
