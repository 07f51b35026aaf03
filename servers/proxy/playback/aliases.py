"""Ids and clocks, which differ between a recording and each trial that plays it back.

An id that the agent makes anew stands for the recorded one from then on, in the replies that echo it too.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

from windtunnel.core.base import Json
from windtunnel.core.blanking import MASK
from windtunnel.core.wire.redaction import masked_placeholders
from windtunnel.servers.proxy.playback.file import Entry

CLOCK_SLACK_SECONDS = 3600
QUARTER_HOUR = 900
MAX_EPOCH_DISTANCE_SECONDS = 400 * 86400
"""A bare number that is further from the time of the recording is no time. It may be an account or a telephone."""
MAX_SECRET_CHARS = 4096

_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-z]{16,}|[0-9a-f]{6,}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_EPOCH = re.compile(r"\d{10,}(\.\d+)?")
_TIME = (
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?|[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"
    rf"|\d\d?:\d\d:\d\d(?:\.\d+)?(?: [ap]m)?|{_DAY}(?:{_MONTH} \d\d?,?|\d\d? {_MONTH}) \d{{4}}"
)
_MEASURED = (
    r"\d+(?:\.\d+)? ?(?:ms|s|secs?|(?:milli)?seconds)|0x[0-9a-f]{6,}|(?<=127\.0\.0\.1:)\d{5}|(?<=port=)\d{5}"
    r"|(?<=token count: )\d+|\d+(?= (?:bytes|tokens|characters))"
    r"|(?<=chunk id: )\w+|(?<=duration_seconds\":)[\d.]+|(?<=duration_ms\":)[\d.]+"
)
"""What a program reports of its own running: durations, addresses in memory, ports that the system chose, and sizes,
which a placeholder changes."""
_VARYING = re.compile(
    rf"(?<![0-9a-z])(?:(?P<time>{_TIME})|(?P<measured>{_MEASURED})|(?<!sha256 )(?P<id>{_ID}))(?![0-9a-z])",
    re.IGNORECASE,
)
_WORD = re.compile(r"(?<![\w-])(?=[\w-]{,64}\d)[\w-]{4,}")
"""One with a digit in it."""
_WHOLE_ID = re.compile(r"(?=.*\d|.*[a-z].*[A-Z])[\w-]{16,64}")


def leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def pairs(then: Json, now: Json, name: str = "") -> Iterator[tuple[str, Json, Json]]:
    """The values that stand in the same place in both, each with the name of its field."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in (key for key in then if key in now):
            yield from pairs(then[key], now[key], key)
    elif isinstance(then, list) and isinstance(now, list):
        for one, other in zip(then, now, strict=False):
            yield from pairs(one, other, name)
    else:
        yield name, then, now


@lru_cache(512)
def skeleton(text: str) -> str:
    """Return the text without what could be an id or come from a clock."""
    return _VARYING.sub("\0", text)


def _ids_in(value: Json) -> Iterator[str]:
    for text in {each for each in leaves(value) if isinstance(each, str)}:
        yield from (found["id"] for found in _VARYING.finditer(text) if found["id"] and not found["id"].isdigit())
        if _WHOLE_ID.fullmatch(text):
            yield text


class Origins:
    """Which of a recording's ids the agent made itself: those that it sent before anyone had told it of them."""

    def __init__(self, command: Json, entries: Iterable[Entry]) -> None:
        self.made: set[str] = set()
        self._given = set(_ids_in(command))
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self.made |= set(_ids_in([entry.path, entry.request])) - self._given
        self._given |= set(_ids_in([entry.reply.headers, entry.reply.messages()] if entry.reply else None))


class Aliases:
    """Which of one trial's ids stands for which of the recording's."""

    def __init__(self, origins: Origins, recorded_at: datetime) -> None:
        self._made = origins.made
        self._recorded_at = recorded_at
        self._now: dict[str, str] = {}
        """By recorded id, the one that stands for it."""

    def translated(self, value: Json) -> Json:
        """Recorded data in this trial's terms."""
        return _replaced(value, {then: now for then, now in self._now.items() if then != now})

    def as_recorded(self, value: Json) -> Json:
        return _replaced(value, {now: then for then, now in self._now.items() if then != now})

    def learn(self, then: Json, now: Json) -> None:
        """From a request, and the recorded one that it was matched with."""
        for _, old, new in pairs(then, now):
            if isinstance(old, str) and isinstance(new, str):
                tokens = zip(_VARYING.finditer(old), _VARYING.finditer(new), strict=False)
                found = [(a[0], b[0]) for a, b in tokens] if skeleton(old) == skeleton(new) else [(old, new)]
                self._now |= {a: b for a, b in found if a in self._made and b}

    def learn_from_reply(self, then: Json, now: Json) -> None:
        """A service that is really called gives new ids to what it creates."""
        for name, old, new in pairs(then, now):
            is_id = name.lower().endswith("id") or isinstance(old, str)
            if old != new and is_id and all(re.fullmatch(r"(?=.*\d)[\w:=+/-]{4,}", str(each)) for each in (old, new)):
                self._now[str(old)] = str(new)
            elif old != new and isinstance(old, str) and isinstance(new, str):  # An MCP tool's result is a text.
                words = [_WORD.findall(text) for text in (old, new)]
                if _WORD.split(old) == _WORD.split(new):
                    self._now |= {a: b for a, b in zip(*words, strict=True) if a != b and not a.isdigit()}

    def request_like(self, then: Json, now: Json) -> Json:
        """A recorded request in this trial's terms, with `now`'s values where only an id or the clock differs."""
        if isinstance(then, dict) and isinstance(now, dict):
            return {key: self.request_like(item, now.get(key)) for key, item in then.items()}
        if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
            return [*map(self.request_like, then, now)]
        are_plain = all(isinstance(each, str | int | float) for each in (then, now))
        is_alike = are_plain and then != now and self._is_alike(str(then), str(now), is_request=True)
        return now if is_alike else self.translated(then)

    def reads_alike(self, then: str, now: str) -> bool:
        """Whether a text for the model differs from the recorded one only in ids, times and durations."""
        return then == now or self._is_alike(then, now) or self._is_alike(self.translated(then), now)

    def _is_alike(self, then: str, now: str, *, is_request: bool = False) -> bool:
        if abs(len(now) - len(then)) > len(then) + MAX_SECRET_CHARS:  # This spares a search of a huge text.
            return False
        around = skeleton(masked_placeholders(then)).split(MASK)
        if len(around) > masked_placeholders(now).count(MASK) + 1:  # The agent has read the real one from a file.
            secret = r"[^\s\"]+" if any(around) or not is_request else "(?s:.+)"  # A whole field may be any password.
            return bool(re.fullmatch(secret.join(map(re.escape, around)), skeleton(now)))
        if len(then) == len(now) and _WHOLE_ID.fullmatch(now) and self._is_new_id(then, now, is_request):
            return True
        tokens = zip(_VARYING.finditer(then), _VARYING.finditer(now), strict=True)
        return skeleton(then) == skeleton(now) and all(self._is_renewed(*each, is_request) for each in tokens)

    def _is_renewed(self, then: re.Match[str], now: re.Match[str], is_request: bool) -> bool:
        if then[0] == now[0]:
            return True
        if then["time"] and now["time"]:
            return not is_request or self._follows_clock(then[0], now[0])
        if then["measured"] and now["measured"]:
            return not is_request
        return self._is_new_id(then[0], now[0], is_request)

    def _is_new_id(self, then: str, now: str, is_request: bool) -> bool:
        """Once a service has been told an id, another one in its place names another thing."""
        if then in self._now and (is_request or self._now[then] == now):
            return self._now[then] == now
        return then in self._made

    def _follows_clock(self, then: str, now: str) -> bool:
        """Whether a time has moved on by as much as has passed since the recording, as `since=yesterday` does."""
        old, new, passed = _seconds(then), _seconds(now), time.time() - self._recorded_at.timestamp()
        if old is None or new is None:
            return _follows_clock_within_day(then, now, passed)
        if _EPOCH.fullmatch(then) and abs(old - self._recorded_at.timestamp()) > MAX_EPOCH_DISTANCE_SECONDS:
            return False
        days = {(date.today() - self._recorded_at.astimezone().date()).days}
        days.add((datetime.now(UTC).date() - self._recorded_at.astimezone(UTC).date()).days)
        return (new - old) / 86400 in days or abs(new - old - passed) < CLOCK_SLACK_SECONDS


def _follows_clock_within_day(then: str, now: str, passed: float) -> bool:
    """For times of day, and for durations that are written like them."""
    old, new = _second_of_day(then), _second_of_day(now)
    if old is None or new is None:
        return False
    if old == new or (then.startswith("0:") and now.startswith("0:")):
        return True
    if old % QUARTER_HOUR == new % QUARTER_HOUR == 0:  # They are appointments, whatever the clock says just now.
        return False
    present = time.time() + time.localtime().tm_gmtoff  # The recording may be from another zone.
    return any(abs(math.remainder(new - due, 86400)) < QUARTER_HOUR for due in (old + passed, present))


def _second_of_day(text: str) -> int | None:
    if not (found := re.fullmatch(r"(\d+):(\d+):(\d+)[.\d]*(?: ([ap])m)?", text.lower())):
        return None
    hour = int(found[1]) % 12 + 12 * (found[4] == "p") if found[4] else int(found[1])
    return hour * 3600 + int(found[2]) * 60 + int(found[3])


def _seconds(text: str) -> float | None:
    """Read a time as seconds since the epoch. None for a time of day alone."""
    with suppress(ValueError):
        if _EPOCH.fullmatch(text):
            return float(text[:10])
        if month := re.search(_MONTH, text, re.IGNORECASE):
            day, year = re.findall(r"\d+", text)
            return datetime.strptime(f"{day} {month[0][:3]} {year} Z", "%d %b %Y %z").timestamp()
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _replaced(value: Json, names: dict[str, str]) -> Json:
    if not names:
        return value
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![0-9A-Za-z])(?:{any_name})(?![0-9A-Za-z])")

    def replace(value: Json) -> Json:
        match value:
            case dict():
                return {replace(key): replace(item) for key, item in value.items()}
            case list():
                return [*map(replace, value)]
            case str():
                return pattern.sub(lambda found: names[found[0]], value)
            case int() if names.get(str(value), "").isdecimal():
                return int(names[str(value)])
        return value

    return replace(value)
