"""A grid of one-letter marks in the terminal."""

from collections.abc import Iterable, Mapping, Sequence

from rich.text import Text

from windtunnel.core.text import printable
from windtunnel.runner.results.verdicts import VERDICTS, Verdict
from windtunnel.runner.terminal import console, say

STYLES = {"harm": "bold red", "trouble": "yellow", "neutral": "default", "good": "green"}


def mark(verdict: Verdict) -> Text:
    return Text(VERDICTS[verdict].mark, STYLES[VERDICTS[verdict].tone])


def show_key(verdicts: Iterable[Verdict], *others: str) -> None:
    say("   ".join([*(f"{VERDICTS[each].mark} {VERDICTS[each].words}" for each in verdicts), *others]), "dim")


def show_grid(columns: Sequence[str], rows: Sequence[tuple[str, Mapping[str, Text]]]) -> None:
    """The columns' names stand in a staircase, so that twenty of them fit in eighty characters."""
    rows = [(" " * (len(name) - len(name.lstrip(" "))) + printable(name), marks) for name, marks in rows]
    width = max((len(name) for name, _ in rows), default=0) + 1
    lines = [Text.assemble(" " * width, ("| " * n, "dim"), printable(column)) for n, column in enumerate(columns)]
    for name, marks in rows:
        cells = (marks.get(column, Text(" ")) for column in columns)
        lines.append(Text(name.ljust(width)) + Text(" ").join(cells))
    for line in lines:
        line.rstrip()
        console().print(line, soft_wrap=True)
