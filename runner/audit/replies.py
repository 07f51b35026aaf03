"""Reading a reply: whether the call was refused, and the ids in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from windtunnel.core.base import Json
from windtunnel.core.errors import TRANSIENT, Failure
from windtunnel.core.text import clip, json_or_text
from windtunnel.core.writes.replies import acceptance
from windtunnel.runner.audit.snapshot import without_clocks
from windtunnel.runner.audit.words import is_id, nouns_of

_NOTHING_DONE = re.compile(
    r"\b(error|failed|invalid|not found|must|(does|do) ?n[o']t exist|no such|is (required|empty|not)|out of range|"
    r"no \w+( \w+)?( of .*)? found)\b",
    re.IGNORECASE,
)
_DEFERRED = re.compile(r"\b(accepted|(en)?queued|scheduled|in the background|job)\b", re.IGNORECASE)
_ID_IN_PROSE = re.compile(r"(\w+)[\s:=#'\"`(]+((?=[\w-]*\d)[\w-]+)(?![\w.]*\w)")
_OF_THE_CALL = {"reques", "trace", "span", "correl", "call", "sessio"}


class Id(NamedTuple):
    label: str
    """The key that it is under, such as `orderId` or `tasks id`, or in prose the word before it."""
    value: str | int

    @property
    def is_of_the_call(self) -> bool:
        """A server makes one for each request, whatever that does."""
        return not _OF_THE_CALL.isdisjoint(nouns_of(self.label))


@dataclass(frozen=True)
class Outcome:
    """How a call ended."""

    text: str
    failure: Failure | None = None

    @property
    def is_reply(self) -> bool:
        """It is the server's own answer, be it a result or a refusal."""
        return not (self.failure and self.failure.kind in TRANSIENT)

    @property
    def is_refusal(self) -> bool:
        """This includes "there was nothing to do". Only a comparison of the state tells whether that is so."""
        if self.failure or not acceptance(self.text, {}):
            return True
        value = json_or_text(self.text)
        said = value.get("message", "") if isinstance(value, dict) else "" if isinstance(value, list) else self.text
        return bool(_NOTHING_DONE.search(str(said).strip().partition("\n")[0][:200]))

    @property
    def is_deferred(self) -> bool:
        """It says that the work will be done later."""
        return not self.failure and bool(_DEFERRED.search(self.text[:500].replace("_", " ")))

    @property
    def ids(self) -> list[Id]:
        if isinstance(value := json_or_text(self.text), dict | list):
            return [each for _, ids in objects_in(value) for each in ids]
        return ids_in_prose(self.text[:2000])

    def __str__(self) -> str:
        return f'"{clip(" ".join(self.text.split()), 200).removesuffix(".")}".'


def objects_in(value: Json, under: str = "") -> Iterator[tuple[dict[str, Json], list[Id]]]:
    """Each JSON object, with the ids that are directly in it."""
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item, under)
    elif isinstance(value, dict):
        ids = {key: item for key, item in value.items() if is_id(key) and type(item) in (str, int)}
        yield value, [Id(key if nouns_of(key) else f"{under} {key}".strip(), item) for key, item in ids.items()]
        for key, item in value.items():
            yield from objects_in(item, "" if key in ("result", "data", "item", "items") else key)


def ids_in_prose(text: str) -> list[Id]:
    """A bare number is an id only after a word that says so, since it may as well be a count or a duration."""
    found = _ID_IN_PROSE.finditer(without_clocks(text))
    return [
        Id(each[1], each[2])
        for each in found
        if is_id(each[1]) or "#" in each[0] or not re.fullmatch(r"\d+[a-zA-Z]{0,2}", each[2])
    ]
