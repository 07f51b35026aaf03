"""Writing to the terminal, where text from users, models and servers must stay text."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal, TypeAlias

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from windtunnel.core.text import printable

Output: TypeAlias = Literal[
    "all",
    "stderr",  # Standard output is kept for JSON.
    "none",
]
_OUTPUT: ContextVar[Output] = ContextVar("output", default="all")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@contextmanager
def writing(output: Output) -> Iterator[None]:
    token = _OUTPUT.set(output)
    try:
        yield
    finally:
        _OUTPUT.reset(token)


class _Console(Console):
    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        """Everything that is printed passes here. Rich's own styles and cursor moves are not in a segment's text."""
        for text, style, control in super().render(renderable, options):
            yield Segment(text if control else _CONTROL.sub(lambda found: repr(found[0])[1:-1], text), style, control)


def console(*, stderr: bool = False) -> Console:
    """Text is never markup here. Off a terminal, nothing is wrapped."""
    if _OUTPUT.get() == "none":
        return Console(quiet=True, force_terminal=False, force_jupyter=False, markup=False)
    stream = sys.stderr if stderr or _OUTPUT.get() == "stderr" else sys.stdout
    width = None if stream.isatty() else 400
    return _Console(file=stream, markup=False, emoji=False, highlight=False, width=width, force_jupyter=False)


def say(text: str = "", style: str | None = None, *, stderr: bool = False) -> None:
    lines = (line[: len(line) - len(line.lstrip(" "))] + _tame(line.lstrip(" ")) for line in text.split("\n"))
    console(stderr=stderr).print("\n".join(lines), style=style, soft_wrap=True)


def new_table(*, collapse_padding: bool = False) -> Table:
    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=collapse_padding)


def show_table(table: Table) -> None:
    """Rich pads each row to the widest, which in a pipe or a file leaves hundreds of trailing spaces."""
    out = console()
    for segments in out.render_lines(table, pad=False):
        line = Text.assemble(*((each.text, each.style or "") for each in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def _tame(line: str) -> str:
    return line if line.isprintable() else printable(line)


def command(*words: str) -> str:
    """A command line as the user starts the program, so that it can be pasted."""
    if Path(sys.argv[0]).name == "windtunnel":
        return " ".join(["windtunnel" if shutil.which("windtunnel") else sys.argv[0], *words])
    python = Path(sys.executable)
    if (on_path := shutil.which("python")) and Path(on_path).parent == python.parent:
        return " ".join(["python -m runner", *words])
    shortest = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    return " ".join([f"{shortest} -m runner", *words])


def replay_command(folder: Path, trial: str) -> str:
    """After `--`, a case named `-5-degrees` is not taken for a flag."""
    return command("replay", shlex.quote(str(folder)), *["--"] * trial.startswith("-"), shlex.quote(trial))
