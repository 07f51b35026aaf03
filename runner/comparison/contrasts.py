"""Two arms, trial by trial. Every difference is the second arm's figure less the first's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, SerializerFunctionWrapHandler, computed_field, model_serializer

from windtunnel.runner.comparison.arms import Sample
from windtunnel.runner.comparison.statistics import (
    ALPHA,
    MIN_FOR_ANYTIME_MEANS,
    anytime_means,
    anytime_proportions,
    holm,
    paired_means,
    paired_proportions,
)
from windtunnel.runner.results import measures
from windtunnel.runner.results.caveats import FEW_TRIALS, MIN_TRIALS_FOR_LATENCY
from windtunnel.runner.results.metrics import COSTS, HARMS
from windtunnel.runner.results.series import Draw
from windtunnel.runner.results.wording import counted

MOST_FOR_ALL_PAIRS = 8
"""Of more values of one setting, each is set against the leading one alone, so that the work grows with the arms."""
ONLY_ERRORS = "in every pair of trials one ended in error"


class Difference(BaseModel):
    first: float
    second: float
    """Each arm's mean over the pairs."""
    value: float
    low: float
    high: float
    """The 95% interval of this difference alone."""
    p: float
    p_holm: float = 1
    """Corrected for every contrast of the same measure in the comparison."""

    @property
    def direction(self) -> int:
        """1 or -1 if the corrected test tells the arms apart, else 0."""
        return int(np.sign(self.value)) if self.p_holm < ALPHA else 0

    def flipped(self) -> Self:
        ends = {"low": -self.high, "high": -self.low}
        return self.model_copy(update={"first": self.second, "second": self.first, "value": -self.value, **ends})


class RateDifference(Difference):
    only_first: int
    only_second: int
    """The discordant pairs."""

    def flipped(self) -> Self:
        return super().flipped().model_copy(update={"only_first": self.only_second, "only_second": self.only_first})


class Contrast(BaseModel):
    first: int
    second: int
    """Indexes into the comparison's arms."""
    differs_in: list[str]
    unpaired: str | None = None
    """Why the trials can't be paired. There are no figures then."""
    pairs: int = 0
    by_case: bool = False
    """Both arms are deterministic, so a pair is a case and not a trial."""
    certain: bool = False
    """Both are surely so, and a case on which they differ is no fluke."""
    sequential: bool = False
    """One of the arms is, so the intervals and tests are those that hold wherever it stopped."""
    cases_won: list[str] = []
    cases_lost: list[str] = []
    """If `by_case`, those that only the second arm passes, and only the first."""
    success: RateDifference | None = None
    harms: dict[str, RateDifference] = {}
    costs: dict[str, Difference] = {}
    scores: dict[str, Difference] = {}
    """By metric, by the cost's key and by name, as in an arm."""
    latency_doubts: list[str] = []

    @model_serializer(mode="wrap")
    def _with_released_keys(self, dump: SerializerFunctionWrapHandler) -> Any:
        """`comparison.json` has had these from the first release."""
        data = dump(self)
        return data | {name: data["harms"].get(f"{name}_rate") for name in ("duplicate_effect", "false_claim")}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["better", "worse", "not distinguishable", "not paired"]:
        """Say how the second arm's success compares with the first's."""
        if self.success is None:
            return "not paired"
        if not self.success.direction:
            return "not distinguishable"
        return "better" if self.success.direction > 0 else "worse"

    @property
    def is_trade_off(self) -> bool:
        """The arm that passes more also does more harm."""
        ahead = self.success.direction if self.success else 0
        return any(ahead * harm.value > 0 for harm in self.harms.values())

    @property
    def plain_verdict(self) -> str:
        """With its harm. Cases that always end differently are a fact, even where they are too few for the test."""
        if self.is_trade_off:
            return f"{self.verdict}, but {'more' if self.verdict == 'better' else 'less'} harm"
        if self.verdict != "not distinguishable" or not (self.certain and (self.cases_won or self.cases_lost)):
            return self.verdict
        sides = {"better": self.cases_won, "worse": self.cases_lost}
        return ", ".join(f"{word} on {counted(len(cases), 'case')}" for word, cases in sides.items() if cases)

    def ending_at(self, arm: int) -> Self:
        """The same contrast with the given arm as the second."""
        if arm == self.second:
            return self
        return self.model_copy(
            update={
                "first": self.second,
                "second": self.first,
                "success": self.success and self.success.flipped(),
                "harms": {metric: harm.flipped() for metric, harm in self.harms.items()},
                "costs": {measure: cost.flipped() for measure, cost in self.costs.items()},
                "scores": {name: score.flipped() for name, score in self.scores.items()},
                "cases_won": self.cases_lost,
                "cases_lost": self.cases_won,
            }
        )


class Pairs(NamedTuple):
    chosen: list[tuple[int, int]]
    left_out: int = 0
    """The correction counts these too, since the results decided which pairs were chosen."""


def neighbours(samples: Sequence[Sample]) -> Pairs:
    """The arms that differ in one setting. An arm with no such neighbour is set against the one most like it."""
    measured = {index: sample.arm for index, sample in enumerate(samples) if sample.arm.trials}
    groups: dict[object, list[int]] = defaultdict(list)
    for index, arm in measured.items():
        for key in arm.settings:
            groups[key, *(value for other, value in arm.settings.items() if other != key)].append(index)
    chosen: list[tuple[int, int]] = []
    for group in groups.values():
        if len(group) <= MOST_FOR_ALL_PAIRS:
            chosen += combinations(group, 2)
        else:
            leader = min(group, key=lambda index: measured[index].standing())
            chosen += (_ordered(index, leader) for index in group if index != leader)
    chosen.sort()
    left_out = sum(math.comb(len(group), 2) for group in groups.values()) - len(chosen)
    paired = {index for pair in chosen for index in pair}
    for index in measured if len(measured) > 1 else ():
        if index not in paired:
            others = (other for other in measured if other != index)
            nearest = min(others, key=lambda other: len(_differences(samples[index], samples[other])))
            chosen.append(_ordered(index, nearest))
            paired |= {index, nearest}
    if measured and all(arm.sequential for arm in measured.values()):  # Its leader must beat every other arm.
        leader = min(measured, key=lambda index: measured[index].standing())
        chosen = sorted({*chosen, *(_ordered(index, leader) for index in measured if index != leader)})
        left_out = math.comb(len(measured), 2) - len(chosen)
    return Pairs(chosen, left_out)


def _ordered(a: int, b: int) -> tuple[int, int]:
    return min(a, b), max(a, b)


def contrast_all(samples: Sequence[Sample], pairs: Pairs) -> list[Contrast]:
    contrasts = [_contrast(samples, *pair) for pair in pairs.chosen]
    scores = {name for each in contrasts for name in each.scores}
    families: list[Sequence[Difference | None]] = [
        [each.success for each in contrasts],
        *([each.harms.get(metric.name) for each in contrasts] for metric in HARMS),
        *([each.costs.get(cost.key) for each in contrasts] for cost in COSTS.values()),
        *([each.scores.get(name) for each in contrasts] for name in scores),
    ]
    for family in families:
        tested = [difference for difference in family if difference]
        for difference, p in zip(tested, holm([each.p for each in tested], pairs.left_out), strict=True):
            difference.p_holm = p
    return contrasts


def _differences(a: Sample, b: Sample) -> list[str]:
    return [key for key, value in a.arm.settings.items() if b.arm.settings.get(key) != value]


def _obstacle(a: Sample, b: Sample) -> str | None:
    if a.arm.explored or b.arm.explored:
        return "a fault map's trials each met a different fault"
    if a.seed != b.seed:
        return "their seeds differ"
    complete = a.arm.status == b.arm.status == "complete"
    if a.cases != b.cases or (complete and a.arm.success_by_case.keys() != b.arm.success_by_case.keys()):
        return "their cases differ"
    if set(a.tally.trials()).isdisjoint(b.tally.trials()):
        return "they have no trial in common"
    return ONLY_ERRORS if a.judged().keys().isdisjoint(b.judged()) else None


def _contrast(samples: Sequence[Sample], first: int, second: int) -> Contrast:
    a, b = samples[first], samples[second]
    contrast = Contrast(first=first, second=second, differs_in=_differences(a, b), unpaired=_obstacle(a, b))
    if contrast.unpaired:
        return contrast
    in_second = b.judged()
    shared = {trial: (index, in_second[trial]) for trial, index in a.judged().items() if trial in in_second}
    trials = list(shared.values())
    contrast.by_case = a.arm.deterministic and b.arm.deterministic
    contrast.certain = a.arm.certain and b.arm.certain
    sequential = contrast.sequential = a.arm.sequential or b.arm.sequential
    fewest = MIN_FOR_ANYTIME_MEANS if sequential else 2
    cases = {case: pair for (case, _), pair in shared.items()}
    pairs = list(cases.values()) if contrast.by_case else trials

    def paired(draw: Draw, indexes: Sequence[tuple[int, int]]) -> list[tuple[Any, Any]]:
        first, second = a.tally.values(draw), b.tally.values(draw)
        return [(first[x], second[y]) for x, y in indexes]

    contrast.pairs = len(pairs)
    contrast.success = _rates(paired(measures.passed, pairs), sequential)
    if contrast.by_case:
        passes = dict(zip(cases, paired(measures.passed, pairs), strict=True))
        contrast.cases_won = [case for case, pair in passes.items() if pair == (False, True)]
        contrast.cases_lost = [case for case, pair in passes.items() if pair == (True, False)]
    for name in (name for name in a.scores if name in b.scores):
        mine, theirs = a.scores[name], b.scores[name]
        if len(scored := [(mine[x], theirs[y]) for x, y in pairs if x in mine and y in theirs]) >= fewest:
            contrast.scores[name] = _means(scored, sequential)
    for metric in HARMS:
        known = [pair for pair in paired(metric.draw, pairs) if None not in pair]
        if known and metric.name in a.arm.harms and metric.name in b.arm.harms:
            contrast.harms[metric.name] = _rates(known, sequential)
    for metric, cost in reversed(COSTS.items()):
        sample = trials if metric.draw is measures.latency_ms else pairs  # Even a copy takes its own time.
        if cost.key in a.arm.means and cost.key in b.arm.means and len(sample) >= fewest:
            contrast.costs[cost.key] = _means(paired(metric.draw, sample), sequential)
    doubts = [doubt for each in (a, b) if each.arm.latency for doubt in each.arm.latency.doubts]
    if len(trials) < MIN_TRIALS_FOR_LATENCY:
        doubts.append(FEW_TRIALS)
    contrast.latency_doubts = list(dict.fromkeys(doubts))
    return contrast


def _rates(values: Sequence[tuple[Any, Any]], sequential: bool) -> RateDifference:
    estimate = anytime_proportions if sequential else paired_proportions
    pairs = [(bool(first), bool(second)) for first, second in values]
    both, only_first, only_second = map(pairs.count, [(True, True), (True, False), (False, True)])
    return RateDifference(
        first=(both + only_first) / len(pairs),
        second=(both + only_second) / len(pairs),
        only_first=only_first,
        only_second=only_second,
        **estimate(only_second, only_first, len(pairs))._asdict(),
    )


def _means(pairs: Sequence[tuple[Any, Any]], sequential: bool) -> Difference:
    """A trial that never got as far as using any used none, and still counts."""
    first, second = np.array([[each or 0 for each in pair] for pair in pairs], dtype=float).T
    estimate = anytime_means if sequential else paired_means
    return Difference(first=first.mean(), second=second.mean(), **estimate(second - first)._asdict())
