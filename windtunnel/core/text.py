"""Free text: clipping it, and finding the JSON in a model's reply."""

import json
import re
from collections.abc import Iterator

from pydantic_core import from_json

from windtunnel.core.base import Json

_LEADING_THOUGHTS = re.compile(r"(?:\s*<(think|thinking|thought)>.*?(?:</\1>|\Z))+", re.DOTALL)
_END_OF_THOUGHTS = re.compile(r"""(?<![ `'"(])</think>|</think>(?=\n)""")
"""A closing tag that is not being quoted in a sentence."""
_OPENING = re.compile(r"""\{\s*(?:["'}]|\w+:)|\[(?:[-+.,\deE\s]|true|false|null)*+[][{"]""")
"""A bracket that begins JSON, or an attempt at it, unlike most brackets in prose."""
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]|```', re.DOTALL)
_encode = json.JSONEncoder(ensure_ascii=False).encode


def json_or_text(text: str) -> Json:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else _encode(value)


def as_object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def printable(text: str) -> str:
    """One line that can't move a terminal's cursor or forge a line in a log."""
    line = " ".join(text.split())
    return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def without_thinking(text: str) -> str:
    """A model's reply, less the thoughts that come before it. A tag anywhere else is part of what it says."""
    if thoughts := _LEADING_THOUGHTS.match(text):
        return text[thoughts.end() :].strip()
    end = _END_OF_THOUGHTS.search(text)  # Some chat templates open the tag themselves, in the prompt.
    if end and not ("</think>" in (span := _bracketed(text)) and isinstance(json_or_text(span), dict | list)):
        before = text[: end.start()]
        if "<think>" not in before and before.count("```") % 2 == 0:
            return text[end.end() :].strip()
    return text.strip()


def _bracketed(text: str) -> str:
    """From the first opening bracket to the last closing one."""
    opening = re.search(r"[\[{]", text)
    return text[opening.start() : max(text.rfind("]"), text.rfind("}")) + 1] if opening else ""


def embedded_json(text: str, like: Json = None) -> Json:
    """The JSON object or list in a reply, be it bare, fenced or amid prose; else the text.

    Of several it is the last that has the shape of `like`, since a draft comes before the answer. If a broken object
    follows that one, it may be the answer, so there is none.
    """
    pieces = list(json_pieces(text))
    best = max((_likeness(piece, like) for piece in pieces if piece is not None), default=0)
    last = next((each for each in reversed(pieces) if each is None or _likeness(each, like) == best), None)
    return text if last is None else last


def _likeness(value: Json, like: Json) -> int:
    match value, like:
        case dict(), dict():
            return 3 if value.keys() & like.keys() else 2
        case [first, *_], [wanted, *_] if type(first) is type(wanted):
            return 3
        case [int()], _:  # It is most likely a citation.
            return 0
    return 2 if type(value) is type(like) else 1


def json_pieces(text: str) -> Iterator[Json]:
    """Each outermost object or list in a text, and None for each broken object. What is inside one is no piece."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _TOKEN.finditer(text, opening.start()):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if not depth or token[0] == "```":
                end = token.end()
                break
        if isinstance(value := json_or_text(piece := text[opening.start() : end]), dict | list):
            yield value
        elif "{" in piece:
            yield None
