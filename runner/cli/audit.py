"""`audit`: its results in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from windtunnel.core.text import printable
from windtunnel.runner.audit import report
from windtunnel.runner.audit.audit import audit
from windtunnel.runner.terminal import new_table, say, show_table

_STYLES = {"repeats": "yellow", "safe": "green", "read_only": "green", "unknown": "dim"}


def main(words: Sequence[str], globs: Sequence[str], arguments: Path | None, *, trust: bool) -> int:
    result = audit(words, globs, arguments, trusted=trust)
    table = new_table()
    for title in ("tool", "verdict", "evidence"):
        table.add_column(title, overflow="fold")
    for name in report.in_order(result):
        finding = result.tools[name]
        verdict = Text(finding.verdict, _STYLES[finding.verdict])
        if finding.false_hint:
            verdict.append(f"\nfalse {finding.false_hint}", "red")
        table.add_row(Text(printable(name)), verdict, Text(printable(finding.evidence)))
    show_table(table)
    say()
    for sentence in report.findings(result):
        say(printable(sentence), "bold")
    say(report.LIMITS, "dim")
    folder = report.save(result)
    say(f"\nResults: {folder}\nReport:  {folder / 'report.html'}")
    return 1 if result.false_hints else 0
