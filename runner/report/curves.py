"""Success against the rate of a fault. A curve holds only runs that differ in that rate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from windtunnel.core.base import Json
from windtunnel.core.faults.rules import Rule
from windtunnel.core.text import as_text
from windtunnel.runner.comparison.arms import Arm
from windtunnel.runner.comparison.settings import group_of, spell
from windtunnel.runner.report.charts import Axis
from windtunnel.runner.results.wording import listed

COLOURS = 6
MOST_TICKS = 6
_DEFAULTS = {field.alias or name: field.default for name, field in Rule.model_fields.items()}

Rates: TypeAlias = tuple[float, ...]
"""The rate of each of a run's rules."""


class Line(NamedTuple):
    label: str
    colour: int
    points: list[tuple[float, Arm]]
    """The run at each rate."""


class Panel(NamedTuple):
    title: str
    context: str
    """What is the same at every point."""
    rising: str
    """The kind of fault whose rate is on the axis."""
    axis: Axis
    lines: list[Line]

    @property
    def unstruck(self) -> list[str]:
        """The rates at which no fault fired, on some line."""
        points = (point for line in self.lines for point in line.points)
        return list(dict.fromkeys(_percent(rate) for rate, arm in points if rate and not arm.faults_fired))


def fault_rate_panels(arms: Sequence[Arm]) -> list[Panel]:
    """Lines that differ in one other setting, by preference the recovery, share a panel."""
    alike: dict[tuple[str, tuple[str, ...]], dict[Rates, Arm]] = defaultdict(dict)
    by_faults: dict[object, Arm] = {}
    for arm in arms:
        names, rates = tuple(map(_name, arm.fault_rules)), tuple(rule.get("rate", 1) for rule in arm.fault_rules)
        if arm.success and not arm.explored and all(isinstance(rate, int | float) for rate in rates):
            others = spell(_apart_from_faults(arm))
            alike[others, names][rates] = by_faults[others, _active(names, rates)] = arm
    panels: dict[tuple[str, str, str], list[Line]] = defaultdict(list)
    colours: dict[str, int] = {}
    for (others, names), runs in alike.items():
        for rising, series in _series(sorted(runs)):
            fixed = tuple(0 if index in rising else rate for index, rate in enumerate(series[0]))
            points = [(rates[rising[0]], runs[rates]) for rates in series]
            if points[0][0] and (start := by_faults.get((others, _active(names, fixed)))):
                points.insert(0, (0, start))
            arm = runs[series[0]]
            settings = _apart_from_faults(arm)
            key = next((key for key in settings if group_of(key) == "recovery"), next(iter(settings), None))
            label = f"{key}={settings.pop(key)}" if key else "success"
            steady = [f"{name} at {_percent(rate)}" for name, rate in _active(names, fixed)]
            context = listed([*steady, *filter(None, [spell(settings)])], most=12)
            heading = _title(names, rising, series), context, str(arm.fault_rules[rising[0]].get("kind"))
            panels[heading].append(Line(label, colours.setdefault(label, len(colours) % COLOURS), points))
    return [Panel(*heading, _axis(lines), lines) for heading, lines in panels.items()]


def _series(runs: Sequence[Rates]) -> Iterator[tuple[list[int], Sequence[Rates]]]:
    """Which rules rise, and the runs in order: all that vary if they rise at every step, or else each by itself."""
    varying = [index for index, rates in enumerate(zip(*runs, strict=True)) if len(set(rates)) > 1]
    if varying and all(low[index] < high[index] for low, high in pairwise(runs) for index in varying):
        yield varying, runs
        return
    for index in varying:
        groups = defaultdict(list)
        for rates in runs:
            groups[rates[:index], rates[index + 1 :]].append(rates)
        yield from (([index], group) for group in groups.values() if len(group) > 1)


def _title(names: Sequence[str], rising: Sequence[int], series: Sequence[Rates]) -> str:
    first, *others = rising

    def beside(index: int) -> str:
        if all(rates[index] == rates[first] for rates in series):
            return f"{names[index]} at the same rate"
        return f"{names[index]} at {', '.join(_percent(rates[index]) for rates in series)}"

    return f"{names[first]}, rising with {listed(map(beside, others), most=12)}" if others else names[first]


def _name(rule: Mapping[str, Json]) -> str:
    rest = {key: value for key, value in rule.items() if key not in ("kind", "rate", "target")}
    details = spell({key: as_text(value) for key, value in sorted(rest.items()) if value != _DEFAULTS.get(key)})
    target = rule.get("target") if rule.get("target") not in (None, "*") else "every service"
    return f"{rule.get('kind')} on {target}" + (f" ({details})" if details else "")


def _active(names: Sequence[str], rates: Rates) -> tuple[tuple[str, float], ...]:
    return tuple((name, rate) for name, rate in zip(names, rates, strict=True) if rate)


def _apart_from_faults(arm: Arm) -> dict[str, str]:
    return {key: value for key, value in arm.settings.items() if group_of(key) != "faults"}


def _percent(rate: float) -> str:
    return f"{rate * 100:.3g}%"


def _axis(lines: Sequence[Line]) -> Axis:
    """Both ends have a label, and so has each rate between them that there is room for."""
    rates = sorted({rate for line in lines for rate, _ in line.points})
    span = rates[-1] - rates[0]
    ticks = rates[:1]
    for rate in rates:
        if min(rate - ticks[-1], rates[-1] - rate) >= span / MOST_TICKS - 1e-9:
            ticks.append(rate)
    return Axis(rates[0] - span / 20, rates[-1] + span / 20, {rate: _percent(rate) for rate in (*ticks, rates[-1])})
