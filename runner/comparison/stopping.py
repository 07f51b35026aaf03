"""The rule of `until: decided`: one arm's success beats every other's, and that arm is not shown to do more harm."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from windtunnel.runner.comparison.arms import Arm
from windtunnel.runner.comparison.contrasts import Contrast
from windtunnel.runner.comparison.run_findings import describe_harm
from windtunnel.runner.comparison.statistics import ALPHA, anytime_mcnemar, holm
from windtunnel.runner.results.metrics import HARMS
from windtunnel.runner.results.wording import counted, listed, points


class Standings:
    """The test on success, from running counts. It tells cheaply when a whole comparison is worth making."""

    def __init__(self, arms: int) -> None:
        self._wins = np.zeros((arms, arms), dtype=int)
        """How many trials the row's arm passed and the column's failed."""

    def add(self, outcomes: ArrayLike) -> None:
        """A row for each arm and a column for each trial: 1 if it passed, 0 if it failed, NaN if it was not judged."""
        self._wins += np.equal(outcomes, 1).astype(int) @ np.equal(outcomes, 0).T

    def verdicts(self) -> list[tuple[int, int]]:
        """Each arm that is shown to be better than another, and that other."""
        wins, pairs = self._wins.tolist(), list(combinations(range(len(self._wins)), 2))
        corrected = holm([anytime_mcnemar(wins[a][b], wins[b][a]) for a, b in pairs])
        decided = (pair for pair, p in zip(pairs, corrected, strict=True) if p < ALPHA)
        return [(a, b) if wins[a][b] > wins[b][a] else (b, a) for a, b in decided]

    def has_leader(self) -> bool:
        winners = [winner for winner, _ in self.verdicts()]
        return any(winners.count(arm) == len(self._wins) - 1 for arm in winners)


def _leader(arms: Sequence[Arm], contrasts: Sequence[Contrast]) -> list[Contrast]:
    """The contrasts, each with it as the second, of the arm whose success beats every other's. Empty if none does."""
    running = [index for index, arm in enumerate(arms) if arm.status != "skipped"]
    for index in running:
        own = [each.ending_at(index) for each in contrasts if index in (each.first, each.second)]
        if sum(each.verdict == "better" for each in own) == len(running) - 1:
            return own
    return []


def _does_more_harm(contrast: Contrast) -> bool:
    return any(harm.direction > 0 for harm in contrast.harms.values())


def is_decided(arms: Sequence[Arm], contrasts: Sequence[Contrast]) -> bool:
    return bool(wins := _leader(arms, contrasts)) and not any(map(_does_more_harm, wins))


def describe_decision(arms: Sequence[Arm], contrasts: Sequence[Contrast]) -> str:
    size = counted(min(each.pairs for each in contrasts), "case" if contrasts[0].by_case else "paired trial")
    if not (wins := _leader(arms, contrasts)):
        copies = " Repeats are copies, so only more cases can help." if all(each.certain for each in contrasts) else ""
        return f"Not decided at {size}: no run is shown to pass more than every other.{copies}"
    leader = arms[wins[0].second]
    lead = f"{leader.label} passes more than every other run"
    if safer := listed(arms[each.first].label for each in wins if _does_more_harm(each)):
        return f"Not decided at {size}: {lead}, but it does more harm than {safer}."
    harm = describe_harm(leader)
    return f"Decided at {size}: {lead}{f', but {harm}' if harm else '.'}{_undecided_harm(arms, wins)}"


def _undecided_harm(arms: Sequence[Arm], wins: Sequence[Contrast]) -> str:
    """For each harm, against the arm that may yet do the least of it."""
    clauses = []
    for name in (metric.name for metric in HARMS):
        if still_open := [each for each in wins if name in each.harms and not each.harms[name].direction]:
            worst = max(still_open, key=lambda each: each.harms[name].high)
            gap = worst.harms[name]
            clauses.append(
                f"{name} differs from that of {arms[worst.first].label} by {points(gap.value)} points "
                f"(95% interval {points(gap.low)} to {points(gap.high)})"
            )
    return f" Whether it does more harm is still open: {'; '.join(clauses)}." if clauses else ""
