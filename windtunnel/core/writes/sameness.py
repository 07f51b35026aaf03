"""Whether two requests are the same one. The numbering of attempts, the metrics, playback and `audit` all ask here."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from windtunnel.core.base import Json
from windtunnel.core.events import Event
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.core.text import as_text
from windtunnel.core.writes.fields import KEY, TIME, Path, dotted, leaves, mentions, name_of

PATH = "the path"
"""Stands for an id in the path, among the fields that differ."""
MAX_DRIFT_SECONDS = 5
"""A time of sending moves on with the clock, to within this."""
MAX_OFFSET_SECONDS = 31 * 86_400
"""It may be in another zone, or be an expiry that is counted from the time of sending."""

_MADE_ANEW = re.compile(
    r"(^|_)(nonce|signature|sig|hmac|(access|auth|csrf)_token|attempts?|retry|retries|traceparent)"
    r"(_(count|number|str))?$"
)
_REQUEST_ID = re.compile(
    r"(^|_)(request|req|trace|span|correlation|client_(order|mutation|msg|message))_?id$|^client_oid$"
)
_REFERS = re.compile(
    r"(^|_)(customer|user|account|product|sku|recipient|to|from|address|sha\d*|hash|digest|commit)(_?(id|uuid)s?)?$"
)
"""A random value in such a field names something that was there before."""
_GENERATED = re.compile(
    rf"({TIME}|(?<![^\W_])(?:"
    r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}"  # a UUID
    r"|(?<!sha256 )(?=\d*[a-f])[\da-f]{12,}"  # random bytes, unlike our digest of a body that is not text
    r"|[0-7][\dA-HJKMNP-TV-Z]{25}"  # a ULID
    r"|[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"  # the seconds since 1970, or thousandths and so on
    r")(?![^\W_]))"
)
_ABSENT = object()


@dataclass(frozen=True)
class Write:
    """A request, as far as it is compared with another."""

    name: str
    """The operation as it was spelled, with any id in its path."""
    arguments: Json
    sent: float | None = None
    """It is in Unix time. Without it, any time in the arguments may be the time of sending."""
    given: Callable[[], str] = str
    """What the user and earlier replies had said. A value from there is not one that the client made."""

    @cached_property
    def values(self) -> dict[Path, Json]:
        return dict(leaves(self.arguments))


@dataclass(frozen=True)
class Difference:
    """The names of the fields in which two requests differ."""

    ignored: list[str] = field(default_factory=list)
    """The config says that these do not count."""
    fresh: list[str] = field(default_factory=list)
    """A client makes these anew for each request."""
    other: list[str] = field(default_factory=list)

    @property
    def is_same(self) -> bool:
        """Whether the second is the first one again, given that the first failed or went unanswered."""
        return not self.other


def compare(first: Write, second: Write, rules: ToolRules | None = None) -> Difference:
    difference = Difference(other=[] if first.name == second.name else [PATH])
    if first.arguments == second.arguments:
        return difference
    before, after = first.values, second.values
    paths = before | after
    counted = _counted(paths, rules)
    for path in paths:
        if (values := (before.get(path, _ABSENT), after.get(path, _ABSENT)))[0] == values[1]:
            continue
        if path not in counted:
            names = difference.ignored
        elif not (rules and _is_named(path, rules.identity)) and _is_fresh(name_of(path), values, (first, second)):
            names = difference.fresh
        else:
            names = difference.other
        if (name := dotted(path) or "the arguments") not in names:
            names.append(name)
    return difference


def fingerprint(write: Write, rules: ToolRules | None = None) -> Hashable:
    """Equal for two requests that differ only in what the config leaves out."""
    values = write.values
    whole = {path: int(value) for path, value in values.items() if isinstance(value, float) and value.is_integer()}
    return write.name, frozenset((path, repr(whole.get(path, values[path]))) for path in _counted(values, rules))


def given_before(at_ms: float, events: Iterable[Event], told: Json) -> str:
    """For `Write.given`: what the agent was told at the start, and then by the user and the services."""
    said = [told]
    for event in events:
        if event.type == "message" and event.role == "user" and event.at_ms <= at_ms:
            said.append(event.text)
        elif event.type == "call" and event.role != "model" and event.at_ms < at_ms >= event.at_ms + event.ms:
            said.append(event.result)
    return "\n".join(as_text(value) for _, value in leaves(said))


def has_own_id(write: Write) -> bool:
    """Whether it holds a random value that the client made, by which a server could know it again."""
    texts = (value for path, value in write.values.items() if not _REFERS.search(name_of(path)))
    found = (each for text in texts if isinstance(text, str) for each in _GENERATED.findall(text))
    return any(_seconds(each) is None and each not in write.given() for each in found)


def _counted(paths: Collection[Path], rules: ToolRules | None) -> Collection[Path]:
    if not rules:
        return paths
    left_out = [*rules.ignore, *filter(None, [rules.idempotency.argument if rules.idempotency else None])]
    # A server's other operations may have none of the fields in `identity`.
    named = {path for path in paths if _is_named(path, rules.identity)}
    return named or {path for path in paths if path and not _is_named(path, left_out)}


def _is_named(path: Path, names: Collection[str]) -> bool:
    """A name stands for a field at any depth, with all that it holds."""
    if not names:
        return False
    place = f".{dotted(path)}."
    return any(f".{name}." in each for name in names for each in (place, place.replace("[", ".").replace("]", "")))


def _is_fresh(name: str, values: tuple[Json, Json], writes: tuple[Write, Write]) -> bool:
    if _MADE_ANEW.search(name):
        return True
    if _ABSENT in values or _REFERS.search(name):
        return False
    texts = as_text(values[0]), as_text(values[1])
    if _REQUEST_ID.search(name) or KEY.search(name):
        return not _is_given(texts, writes)
    before, after = map(_GENERATED.split, texts)
    pairs = (pair for pair in zip(before[1::2], after[1::2], strict=True) if pair[0] != pair[1])
    return before[::2] == after[::2] and all(_is_made_anew(pair, writes) for pair in pairs)


def _is_given(texts: tuple[str, str], writes: tuple[Write, Write]) -> bool:
    return any(mentions(write.given(), text) for text, write in zip(texts, writes, strict=True))


def _is_made_anew(texts: tuple[str, str], writes: tuple[Write, Write]) -> bool:
    if _is_given(texts, writes):
        return False
    before, after, (first, second) = _seconds(texts[0]), _seconds(texts[1]), writes
    if before is None or after is None:
        return before is after
    if first.sent is None or second.sent is None:
        return True
    offset = before - first.sent
    return abs(offset) < MAX_OFFSET_SECONDS and abs(after - second.sent - offset) < MAX_DRIFT_SECONDS


def _seconds(text: str) -> float | None:
    """Since the epoch, if the text is a time."""
    if re.fullmatch(r"\d{10,19}(\.\d+)?", text):
        return float(f"{text[:10]}.{text[10:].replace('.', '')}")
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None
