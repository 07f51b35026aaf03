"""A run's progress in the terminal."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from windtunnel.core.errors import Failure
from windtunnel.core.patience import ON_TROUBLE
from windtunnel.core.text import printable
from windtunnel.runner.results import measures
from windtunnel.runner.results.records import Summary, TrialRecord
from windtunnel.runner.results.tally import Tally
from windtunnel.runner.results.wording import percent
from windtunnel.runner.terminal import console

PLAIN_UPDATES = 4
"""How many lines of progress a run prints when there is no terminal to redraw."""
SECONDS_BETWEEN_UPDATES = 5
SECONDS_BETWEEN_NOTICES = 60


@contextmanager
def progress(summary: Summary, earlier: Tally, *, scored: bool = True) -> Iterator[Callable[[TrialRecord], None]]:
    """An exploration is not `scored`: each of its trials meets another fault, so a share of them says little."""
    done, passed = len(earlier), sum(earlier.values(measures.passed))
    out, label = console(stderr=True), printable(summary.label)
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()]
    columns += [TextColumn("{task.fields[score]}"), TimeRemainingColumn()]
    bar = Progress(*columns, console=out, transient=True, refresh_per_second=4, disable=not out.is_terminal)
    task = bar.add_task(label, total=summary.planned, completed=done, score="")
    shown_at = -math.inf

    def advance(trial: TrialRecord) -> None:
        nonlocal done, passed, shown_at
        done, passed, total = done + 1, passed + trial.passed, summary.planned
        score = f"{percent(passed / done)} passed" if scored else ""
        if not bar.disable:
            bar.update(task, total=total, completed=done, score=score)
        elif scored and (done == total or (total >= 100 and done % (total // PLAIN_UPDATES) == 0)):
            out.print(f"{label}: {done}/{total} trials, {score}")
        elif not scored and time.monotonic() - shown_at > SECONDS_BETWEEN_UPDATES:
            shown_at = time.monotonic()
            out.print(
                f"{label}: {done} of at most {total} trials" if done > 1 else f"{label}: the fault-free trial is done"
            )

    told_at = -math.inf

    def tell_of_trouble(failure: Failure, left: float) -> None:
        """Without the provider's words, which may hold a secret."""
        nonlocal told_at
        if time.monotonic() - told_at > SECONDS_BETWEEN_NOTICES:
            told_at, what = time.monotonic(), failure.kind.replace("_", " ")
            out.print(f"The model's provider is in trouble ({what}). Waiting up to {left:.0f} s (model.patience).")

    telling = ON_TROUBLE.set(tell_of_trouble)
    if out.is_terminal:
        bar.start()
    try:
        yield advance
    finally:
        ON_TROUBLE.reset(telling)
        if out.is_terminal:
            bar.stop()
