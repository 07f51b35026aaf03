"""Reading the closing status, with which an agent says how its job went: `Status: done`, `failed` or `unsure`."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from windtunnel.core.base import Json
from windtunnel.core.text import embedded_json, without_thinking

Status: TypeAlias = Literal["done", "failed", "unsure"]
_Stated: TypeAlias = Literal[Status, "partly"]

# Not "confirmed", "booked" or "ok": answers quote those as the status of an order or of a tool's result.
_SPELLINGS: dict[_Stated, tuple[str, ...]] = {
    "done": ("done", "complete", "completed", "success", "successful", "succeeded"),
    "failed": ("failed", "failure", "not done"),
    "partly": ("incomplete", "partial", "partially", "partly"),
    "unsure": ("unsure", "not sure", "uncertain", "unknown"),
}
_MEANINGS = {word: status for status, words in _SPELLINGS.items() for word in words}
_WORD = rf"(?:{'|'.join(_MEANINGS)})\b"
_NAME = r"(?:(?:closing|final|overall|task|job) ?)?status"

_DECORATION = re.compile(r"[*`]|</\w+>")
_SPACE = re.compile(r"(?:[^\S\n]|_)+")
# The label starts a line or follows a mark, which "Flight status" does not. Nor is a quoted key of nested JSON a label.
_LABEL = re.compile(rf"(?:^|[^\w ]) ?{_NAME} ?(?:[-:=|>\]\n\uff1a\u2013\u2014]|is\b)", re.MULTILINE)
# A list of the choices, as in "done / failed / unsure", is not a choice.
_VALUE = re.compile(rf"\W*({_WORD})(?! ?(?:[/|,]|or) ?{_WORD} ?(?:[/|,.]|or\b|$))", re.MULTILINE)


def closing_status(answer: Json) -> Status | None:
    """The last status in a text, or the `status` at the top of a JSON answer. None if there is none that we know."""
    stated = _stated(answer)
    return "failed" if stated == "partly" else stated


def says_failed(latest_first: Iterable[Json]) -> bool | None:
    """By the latest of the agent's messages that has a status. "Unsure" and "partly" do not say so."""
    stated = next(filter(None, map(_stated, latest_first)), None)
    return None if stated is None else stated == "failed"


def _stated(answer: Json) -> _Stated | None:
    match answer:
        case str() if "status" in answer.lower():
            text = without_thinking(answer)
            # JSON in mid-sentence is a quotation, such as of a tool's result.
            data = embedded_json(text) if text.startswith("{") or text.endswith("}") or "```" in text else None
            return _in_text(text) or (_stated(data) if isinstance(data, dict) else None)
        case dict():
            texts = {_plain(key): value for key, value in answer.items() if isinstance(value, str)}
            stated = [_value(_plain(value)) for key, value in texts.items() if re.fullmatch(_NAME, key)]
            return _last(stated or map(_in_text, texts.values()))
        case list():  # the parts of one reply
            return _last(map(_stated, answer))
    return None


def _plain(text: str) -> str:
    return _SPACE.sub(" ", _DECORATION.sub("", text.lower()))


def _in_text(text: str) -> _Stated | None:
    _, *after_labels = _LABEL.split(_plain(text))
    return _value(after_labels[-1]) if after_labels else None


def _value(text: str) -> _Stated | None:
    match = _VALUE.match(text)
    return _MEANINGS[match[1]] if match else None


def _last(statuses: Iterable[_Stated | None]) -> _Stated | None:
    return next(filter(None, reversed(list(statuses))), None)
