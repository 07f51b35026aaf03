"""Numbers and lists as a reader wants them."""

import math
from collections.abc import Collection, Iterable

from windtunnel.core.events import EffectEvent

MINUS = "\N{MINUS SIGN}"
GROUNDS = {"key": "under the same key", "hint": "marked idempotent", "reply": "which the server says that it replayed"}
"""Why a repeat is taken to be harmless."""


def percent(share: float, digits: int = 0) -> str:
    """Show at least `digits` decimals. Only all reads as 100%, and only none as 0%."""
    while 0 < share < 1 and round(share * 100, digits) in (0, 100) and digits < 6:
        digits += 1
    return f"{share * 100:.{digits}f}%"


def number(value: float, digits: int = 2) -> str:
    """With at least so many significant digits, and no exponent."""
    if not value:
        return "0"
    places = min(9, max(0, digits - 1 - math.floor(math.log10(abs(value)))))
    text = f"{value:,.{places}f}"
    return (text.rstrip("0").removesuffix(".") if places else text).replace("-", MINUS)


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def points(share: float) -> str:
    return number(share * 100)


def duration(ms: float) -> str:
    return f"{number(ms / 1000)} s" if abs(ms) >= 1000 else f"{number(ms)} ms"


def counted(count: float, noun: str) -> str:
    text = number(count)
    return f"{text} {noun}{'' if text == '1' else 's'}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def effect_word(effect: EffectEvent) -> str:
    """What a timeline calls it, which claims no more than we know."""
    return "possible effect" if effect.unknown else "accepted" if effect.observed else "effect"


def listed(items: Iterable[str], *, most: int = 4, joint: str = "and") -> str:
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} others"]
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else "".join(names)


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def operation_name(target: str) -> str:
    """`pay POST /charges` reads better than `pay.POST /charges`. A tool keeps its dot."""
    if target == "model.main":
        return "model"
    return target.replace(".", " ", 1) if " " in target else target


def how_to_start_clean(servers: Collection[str], can_be_fresh: Collection[str]) -> str:
    ways = {
        "`fresh: trial` or a `reset`": [name for name in servers if name in can_be_fresh],
        "a `reset`": [name for name in servers if name not in can_be_fresh],
    }
    return " ".join(f"Give {listed(names)} {way}." for way, names in ways.items() if names)
