"""Which of a sweep's settings matter, judged by the pairs of runs that differ in nothing else."""

from collections import defaultdict
from collections.abc import Sequence

from windtunnel.runner.comparison.contrasts import Contrast
from windtunnel.runner.comparison.settings import is_circumstance
from windtunnel.runner.results.metrics import HARMS
from windtunnel.runner.results.wording import listed, points

MANY_SETTINGS = 3
"""With so many, a reader needs to be told where to look."""


def influences(contrasts: Sequence[Contrast]) -> dict[str, dict[str, float]]:
    """For each setting, the widest gap that it is shown to make in success and in each harm.

    Those that make one come first: choices before circumstances, and then the widest.
    """
    gaps: dict[str, dict[str, float]] = defaultdict(dict)
    for contrast in contrasts:
        if contrast.success and len(contrast.differs_in) == 1:
            own = gaps[contrast.differs_in[0]]
            for name, gap in {"success": contrast.success, **contrast.harms}.items():
                if gap.direction or (contrast.certain and gap.only_first + gap.only_second):
                    own[name] = max(own.get(name, 0), abs(gap.value))
    order = sorted(gaps, key=lambda key: (not gaps[key], is_circumstance(key), -max(gaps[key].values(), default=0)))
    return {setting: gaps[setting] for setting in order}


def describe_influences(contrasts: Sequence[Contrast]) -> str | None:
    found = influences(contrasts)
    matter = [setting for setting, gaps in found.items() if gaps]
    if len(found) < MANY_SETTINGS or not matter:
        return None
    others = listed((setting for setting in found if setting not in matter), most=8, joint="or")
    verb = "matters" if len(matter) == 1 else "matter"
    sizes = "; ".join(f"{setting} moves {_sizes(found[setting])}" for setting in matter)
    rest = f" No difference in success or harm was distinguishable for {others}." if others else ""
    return f"Of the {len(found)} settings, {listed(matter, most=8)} {verb}. Changing only {sizes}.{rest}"


def _sizes(gaps: dict[str, float]) -> str:
    """Success, and the gravest harm."""
    harms = [metric.name for metric in HARMS if metric.name in gaps]
    names = ["success"] * ("success" in gaps) + harms[:1]
    return listed(
        f"{name} by up to {points(gaps[name])} points" if gaps[name] else f"{name} on single cases" for name in names
    )
