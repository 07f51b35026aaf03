"""The one aggregation: it keeps the few values that metrics and caveats draw from each trial, and not its events."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

from windtunnel.runner.results import gates, measures
from windtunnel.runner.results.breakdown import Breakdown
from windtunnel.runner.results.caveats import RULES
from windtunnel.runner.results.metrics import HARMS, METRICS, Metric, check_metric, score_metric
from windtunnel.runner.results.records import Caveat, Conditions, Summary, TrialRecord
from windtunnel.runner.results.restart_harms import RestartedTrials
from windtunnel.runner.results.series import Draw, Series
from windtunnel.runner.results.wording import counted, listed
from windtunnel.runner.results.writes import SecondLook

MOST_OF_A_KIND = 4
"""Caveats of one kind differ in their figures, so a large sweep would have one for each run."""


class Tally:
    def __init__(self) -> None:
        self.cases: list[str] = []
        self.repeats: list[int] = []
        self.breakdown = Breakdown()
        self._columns: dict[Draw, list[Any]] = {row.draw: [] for rows in (METRICS, RULES) for row in rows}
        self._columns |= {draw: [] for draw in (*gates.DRAWS, *(row.doubt for row in METRICS)) if draw}
        self._second_look = SecondLook()
        self._restarted = RestartedTrials()
        self._scenarios: dict[tuple[object, str], Metric] = {}
        """The metrics of the checks and scores that the trials have had."""

    @classmethod
    def of(cls, trials: Iterable[TrialRecord]) -> Self:
        tally = cls()
        for trial in trials:
            tally.add(trial)
        return tally

    def __len__(self) -> int:
        return len(self.cases)

    def add(self, trial: TrialRecord) -> None:
        checks = [*(check.name for check in trial.checks), *trial.check_doubts]
        for row, names in ((check_metric, checks), (score_metric, trial.scores)):
            for name in names:
                if (row, name) not in self._scenarios:
                    metric = self._scenarios[row, name] = row(name)
                    self._columns |= {draw: [None] * len(self) for draw in (metric.draw, metric.doubt) if draw}
        self.breakdown.add(len(self), trial)
        self.cases.append(trial.case)
        self.repeats.append(trial.repeat)
        for draw, column in self._columns.items():
            column.append(draw(trial))
        for metric in HARMS if trial.overloaded else ():  # Any harm that it did may be ours.
            self._columns[metric.draw][-1] = None
        self._second_look.add(len(self) - 1, trial)
        self._restarted.add(len(self) - 1, trial)

    def _revise(self) -> None:
        """Judge again the trials whose case has since had a fault-free trial."""
        for index, drawn in self._restarted.revised():
            for draw, value in drawn.items():
                self._columns[draw][index] = value
        for index, judgement, rests_on_harm in self._second_look.revised():
            for harm, doubt, observed in (
                (TrialRecord.done_twice, measures.doubt_in_ledger, False),
                (TrialRecord.accepted_twice, measures.doubt_on_wire, True),
            ):
                self._columns[harm][index] = sorted(
                    {each.target for each in judgement.repeats if each.observed == observed}
                )
                self._columns[doubt][index] = next(
                    (each.doubt for each in judgement.doubtful if each.observed == observed), None
                )
            if rests_on_harm:
                self._columns[measures.doubt_of_success][index] = judgement.explain() or None

    def trials(self) -> list[tuple[str, int]]:
        """The case and repeat of each."""
        return list(zip(self.cases, self.repeats, strict=True))

    def values(self, draw: Draw) -> Sequence[Any]:
        self._revise()
        return self._columns[draw]

    def series(self, draw: Draw, conditions: Conditions) -> Series:
        return Series(self.values(draw), self.cases, conditions)

    def table(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in (*METRICS, *self._scenarios.values())}

    def metrics(self, conditions: Conditions) -> dict[str, int | float]:
        rows = self.table().items() if self else ()
        values = {name: metric.summed(self.series(metric.draw, conditions)) for name, metric in rows}
        return {name: value for name, value in values.items() if value is not None}

    def caveats(self, summary: Summary) -> list[Caveat]:
        texts = ((rule, rule.text(self.series(rule.draw, summary.conditions), summary)) for rule in RULES)
        drawn = [Caveat(kind=rule.kind, text=text, warns=rule.warns) for rule, text in texts if text]
        return [*drawn, *(each for each in summary.conditions.caveats if each.text not in map(str, drawn))]

    def conclude(self, summary: Summary) -> None:
        """Put the metrics, the gates' verdicts and the caveats in the summary."""
        summary.metrics = self.metrics(summary.conditions)
        summary.caveats = self.caveats(summary)
        gates.judge_gates(summary, self.table(), lambda draw: self.series(draw, summary.conditions))
        summary.warnings = [caveat.text for caveat in summary.caveats if caveat.warns]


def merged_caveats(runs: Sequence[tuple[str, Sequence[Caveat]]]) -> list[Caveat]:
    """From each run's label and caveats: each caveat once, naming the runs that have it unless all do."""
    holders: dict[Caveat, list[str]] = {}
    for label, caveats in runs:
        for caveat in caveats:
            holders.setdefault(caveat, []).append(label)
    merged: list[Caveat] = []
    seen: Counter[str] = Counter()
    rest: dict[tuple[str, bool], list[str]] = {}
    for caveat, labels in holders.items():
        seen[caveat.kind] += 1
        if seen[caveat.kind] > MOST_OF_A_KIND and caveat.kind not in ("planner", "stored"):
            rest.setdefault((caveat.kind, caveat.warns), []).extend(labels)
            continue
        merged.append(caveat.model_copy(update={"text": _scope(caveat, labels, len(runs)) + caveat.text}))
    for (kind, warns), labels in rest.items():
        last = max(index for index, caveat in enumerate(merged) if caveat.kind == kind)
        text = f"The like holds for {counted(len(set(labels)), 'more run')}: {listed(labels)}."
        merged.insert(last + 1, Caveat(kind=kind, text=text, warns=warns))
    return merged


def _scope(caveat: Caveat, labels: Sequence[str], runs: int) -> str:
    """Which runs it is about. A figure in a caveat is one run's, and must not read as the total of several."""
    has_figure = caveat.kind != "planner" and any(map(str.isdigit, caveat.text))
    each = "each of " if has_figure and len(labels) > 1 else ""
    if len(labels) == runs:
        return each and f"For each of the {runs} runs: "
    return f"For {each}{listed(labels) if len(labels) <= 3 else f'{len(labels)} of the {runs} runs'}: "
