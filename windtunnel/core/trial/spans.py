"""Measuring spans of time that may overlap."""

from collections.abc import Iterable


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of the union of some (start, end) spans that begin at 0 or later."""
    length = reached = 0.0
    for start, end in sorted(spans):
        length += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return length


def time_within(spans: Iterable[tuple[float, float]], start: float, end: float) -> float:
    """How much of the time from `start`, which is 0 or later, to `end` some span covers."""
    return covered((max(began, start), min(until, end)) for began, until in spans if began < end)
