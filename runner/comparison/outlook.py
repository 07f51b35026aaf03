"""What would settle a comparison whose leader is not yet told apart from some rival."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import NormalDist, median_low

from pydantic import BaseModel

from windtunnel.core.trial.spans import covered
from windtunnel.runner.comparison.arms import Sample
from windtunnel.runner.comparison.contrasts import Contrast
from windtunnel.runner.comparison.settings import is_circumstance
from windtunnel.runner.comparison.statistics import ALPHA, anytime_proportions, paired_proportions
from windtunnel.runner.results import measures
from windtunnel.runner.results.wording import counted, number, points

MARGIN = 0.05
"""A gap that is shown to be smaller than this is settled too."""
_Z80 = NormalDist().inv_cdf(0.8)


class Outlook(BaseModel):
    repeats: int
    """In all, for `resume DIR repeats=N`."""
    seconds: float
    cost_usd: float | None
    """Of the trials to be added to every arm, if they are like those so far."""
    text: str


def outlook(samples: Sequence[Sample], contrasts: Sequence[Contrast], untested: int) -> Outlook | None:
    """For the rival that would take longest. None if all is settled, or if repeats would not help."""
    measured = {index: sample for index, sample in enumerate(samples) if sample.arm.status != "skipped"}
    if not measured or any(each.arm.status != "complete" or not each.arm.trials for each in measured.values()):
        return None
    if any("repeats" in each.arm.settings for each in measured.values()):  # `resume` can't give them one total.
        return None
    undecided = [each for each in contrasts if each.verdict == "not distinguishable"]
    choices = [each for each in undecided if not any(map(is_circumstance, each.differs_in))]
    own = [
        each.ending_at(leader)
        for leader in _leaders(measured)
        for each in choices
        if leader in (each.first, each.second)
    ]
    level = ALPHA / (1 + len(undecided) - len(own) + untested)  # Holm's, once the leaders' other rivals are beaten
    needs = []
    for contrast in own:
        if (gap := contrast.success) and not contrast.by_case and max(-gap.low, gap.high) > MARGIN:
            counts = gap.only_second, gap.only_first, contrast.pairs
            pairs, shows_gap = pairs_needed(*counts, level, anytime=contrast.sequential)
            so_far = min(_repeats(samples[contrast.first]), _repeats(samples[contrast.second]))
            repeats = math.ceil(so_far * pairs / contrast.pairs)
            needs.append((repeats, so_far, shows_gap, gap.value, contrast.first, contrast.second))
    if not needs:
        return None
    repeats, so_far, shows_gap, seen, rival, leader = max(needs)
    seconds, cost = _price(list(measured.values()), repeats)
    names = f"{samples[leader].arm.label} and {samples[rival].arm.label}"
    aim = f"show that {names} are within {points(MARGIN)} points, if they are as close as they look"
    if shows_gap:
        aim = f"tell {names} apart four times in five, if the gap is the {points(abs(seen))} points seen"
    price = _time(seconds) + (f" and ${number(cost)}" if cost else "")
    text = (
        f"About {counted(repeats - so_far, 'more repeat')} would {aim}. "
        f"That is about {price} of trials: resume with repeats={repeats}."
    )
    return Outlook(repeats=repeats, seconds=seconds, cost_usd=cost, text=text)


def _leaders(samples: Mapping[int, Sample]) -> Iterator[int]:
    """The leading run in each circumstance. Nobody chooses between circumstances, so they are not rivals."""
    alike = defaultdict(list)
    for index, sample in samples.items():
        alike[tuple(value for key, value in sample.arm.settings.items() if is_circumstance(key))].append(index)
    return (min(rivals, key=lambda index: samples[index].arm.standing()) for rivals in alike.values())


def pairs_needed(gained: int, lost: int, pairs: int, level: float, *, anytime: bool) -> tuple[int, bool]:
    """How many in all would settle it, and whether by showing a gap. Otherwise they show it to be within the margin."""
    estimate = anytime_proportions if anytime else paired_proportions
    gained, lost = max(gained, lost), min(gained, lost)
    variance, total = (gained + lost) / pairs - ((gained - lost) / pairs) ** 2, pairs
    while True:
        total = math.ceil(total * 1.1)
        expected = gained * total / pairs, lost * total / pairs
        bad_luck = _Z80 * math.sqrt(variance * (total - pairs)) / 2  # Four times in five it is no worse.
        ahead, behind = round(max(0, expected[0] - bad_luck)), round(expected[1] + bad_luck)
        if ahead > behind and estimate(ahead, behind, total).p < level:
            return total, True
        if estimate(math.floor(expected[0]), math.floor(expected[1]), total).high <= MARGIN:
            return total, False


def _repeats(sample: Sample) -> int:
    return max(sample.tally.repeats) + 1


def _price(samples: Sequence[Sample], repeats: int) -> tuple[float, float | None]:
    growth = [(sample.tally, max(0, repeats / _repeats(sample) - 1)) for sample in samples]
    between = _usual_gap([span for tally, _ in growth for span in tally.values(measures.span)])
    seconds = sum((covered(tally.values(measures.span)) + between * len(tally)) * more for tally, more in growth)
    spent = ((cost, more) for tally, more in growth for draw in measures.SPENDING for cost in tally.values(draw))
    costs = [cost * more for cost, more in spent if cost is not None]
    return seconds, sum(costs) if costs else None


def _usual_gap(spans: Sequence[tuple[float, float]]) -> float:
    """The seconds that a trial takes besides its span: for fresh servers and grading.

    It is the median, so that a pause between runs or before a `resume` does not count.
    """
    starts, ends = zip(*sorted(spans), strict=True)
    return median_low(max(0.0, start - end) for start, end in zip(starts[1:], accumulate(ends, max), strict=False))


def _time(seconds: float) -> str:
    if seconds < 120:
        return counted(max(1, round(seconds)), "second")
    return counted(round(seconds / 60), "minute") if seconds < 7200 else counted(seconds / 3600, "hour")
