"""`audit`: each verdict in the terminal, as it is reached."""

import re
import textwrap
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from rich.table import Table
from rich.text import Text

from windtunnel.core.text import printable
from windtunnel.runner.audit import advice
from windtunnel.runner.audit.audit import Request, audit
from windtunnel.runner.audit.findings import Finding
from windtunnel.runner.results.wording import counted
from windtunnel.runner.terminal import say, show_table

MAX_NAME_WIDTH = 32
_STYLES = {"repeats": "yellow", "safe": "green", "read_only": "green", "unknown": "dim"}


def main(
    words: Sequence[str], globs: Sequence[str], arguments: Path | None, start_seconds: float | None, *, trust: bool
) -> int:
    model = None
    if settings := list(takewhile(re.compile(r"\+?model(\.[\w.]+)?=").match, words)):
        from windtunnel.runner.audit.proposal import language_model  # It imports Hydra.

        model = language_model(settings, trusted=trust)
    terminal = _Terminal()
    result = audit(Request(words[len(settings) :], globs, arguments, model, start_seconds, trust), terminal)
    say()
    for sentence in advice.summary(result):
        say(printable(sentence), "bold")
    say(advice.LIMITS, "dim")
    say(f"\nResults: {terminal.folder}\nReport:  {terminal.folder / 'report.html'}")
    return 1 if result.false_hints else 0


class _Terminal:
    def began(self, folder: Path, names: Sequence[str]) -> None:
        self.folder, self._width = folder, min(max(map(len, names)), MAX_NAME_WIDTH)
        say(f"Auditing {counted(len(names), 'tool')}. Each verdict is saved in {folder} as it is reached.", "dim")

    def notice(self, sentence: str) -> None:
        say(printable(sentence), "yellow")

    def found(self, name: str, finding: Finding) -> None:
        said = Text(printable(finding.evidence))
        if finding.false_hint:
            said.append(f" Its {finding.false_hint} is false.", "red")
        for case, check in finding.key.by_case().items() if finding.key else ():
            said.append(f"\nIts key, {case}: {advice.HONOURED[check.honoured]}. {printable(check.evidence)}")
        said.append(f"\n{printable(finding.advice)}", "bold" if finding.verdict == "repeats" else "dim")
        row = Table.grid(padding=(0, 2))
        for width in (self._width, len("read_only"), None):
            row.add_column(width=width, overflow="fold")
        row.add_row(Text(printable(name)), Text(finding.verdict, _STYLES[finding.verdict]), said)
        show_table(row)
        if finding.paste:  # Outside the table, which would wrap it.
            say(textwrap.indent(finding.paste, "    "), "cyan")
