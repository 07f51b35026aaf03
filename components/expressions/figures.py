"""The times of day and the numbers that an English text gives, however it writes them."""

import re
import unicodedata
from collections.abc import Mapping

from windtunnel.core.base import Json
from windtunnel.core.expressions.cpu_limit import search

_UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_VALUES = {word: value for value, word in enumerate(_UNITS + _TEENS)} | dict(
    zip(_TENS, range(20, 100, 10), strict=True)
)
_SPELT = re.compile(rf"\b(?:({'|'.join(_TENS)})[ -]({'|'.join(_UNITS[1:])})|({'|'.join(_VALUES)}))\b", re.IGNORECASE)

_TIME = re.compile(
    r"""(?<![\d:])(?<!\d[.,])(?P<past>half\ past\ )?(?P<hour>[01]?\d|2[0-3])
    (?:(?P<mark>[:.h\ ])(?P<minute>[0-5]\d))?(?::00)?(?!\d)(?P<oclock>\ o'?clock)?
    \ ?(?:(?P<morning>a\.?\ ?m\b|in\ the\ morning)
    |(?P<later>p\.?\ ?m\b|in\ the\ (?:afternoon|evening)|at\ night|tonight))?""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER = re.compile(r"\b24/7\b|\d{1,3}(?:,\d{3})+|\d+(?:[.,]\d+)?")


def plain(text: str) -> str:
    """With ordinary spaces, hyphens and apostrophes, no Markdown emphasis, and numbers below 100 in digits."""
    text = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", re.sub(r"[*_`\u00ad\u200b-\u200d\u2060]", "", text))
    spaced = " ".join(text.split())
    return _SPELT.sub(lambda spelt: str(sum(_VALUES[word.lower()] for word in spelt.groups() if word)), spaced)


def times(text: str) -> list[list[str]]:
    """Each time of day, as the HH:MM that it may mean: one for "7 pm" or "07:00", and two for "7 o'clock"."""
    found = [match for match in _TIME.finditer(plain(text)) if _readings(match)]
    is_24_hour = any(map(_is_24_hour, found))
    return [_readings(match, is_24_hour) for match in found]


def numbers(text: str) -> list[float]:
    """Those that are not part of a time of day."""
    rest = _TIME.sub(lambda match: " " if _readings(match) else match[0], plain(text))
    digits = (re.sub(r",(?=\d{3}\b)", "", each).replace(",", ".") for each in _NUMBER.findall(rest) if each != "24/7")
    return [float(each) for each in digits]


def states(text: str, expect: Mapping[str, Json]) -> bool:
    """Whether the text has any of these that is given: a `time` (HH:MM), a `number`, or a match of `fact`."""
    has_fact = "fact" in expect and any(search(expect["fact"], each) for each in (text, plain(text)))
    has_time = any(expect.get("time") in readings for readings in times(text))
    return has_fact or has_time or expect.get("number") in numbers(text)


def times_not_in(text: str, source: str) -> list[str]:
    """The times of day that the text gives and the source does not."""
    known = {reading for readings in times(source) for reading in readings}
    return [readings[0] for readings in times(text) if known.isdisjoint(readings)]


def _is_24_hour(match: re.Match[str]) -> bool:
    return int(match["hour"]) > 12 or match["hour"].startswith("0")


def _readings(match: re.Match[str], is_24_hour: bool = False) -> list[str]:
    hour, minute = int(match["hour"]), 30 if match["past"] else int(match["minute"] or 0)
    if match["morning"] or match["later"]:
        hours = [hour if hour > 12 else hour % 12 + (12 if match["later"] else 0)]
    elif match["mark"] in (":", "h") or match["past"] or match["oclock"] or (match["mark"] and match["hour"][0] == "0"):
        hours = [hour] if is_24_hour or _is_24_hour(match) else [hour % 12, hour % 12 + 12]
    else:
        hours = []
    return [f"{each:02}:{minute:02}" for each in hours]
