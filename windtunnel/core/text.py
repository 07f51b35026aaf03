"""Free text: clipping it, and finding the JSON in a model's reply."""

import json
import re

from pydantic_core import from_json

from windtunnel.core.base import Json

_LEADING_THOUGHTS = re.compile(r"(?:\s*<(think|thinking|thought)>.*?(?:</\1>|\Z))+", re.DOTALL)
_END_OF_THOUGHTS = re.compile(r"""(?<![ `'"(])</think>|</think>(?=\n)""")
"""A closing tag that is not being quoted in a sentence."""
_encode = json.JSONEncoder(ensure_ascii=False).encode


def json_or_text(text: str) -> Json:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else _encode(value)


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


def embedded_json(text: str) -> Json:
    """The JSON object or list in a reply, be it bare, fenced or amid prose; else the text."""
    # A fence in a broken object is part of one of its strings.
    fenced = [] if text.lstrip().startswith('{"') else text.split("```")[1:-1:2]
    for candidate in (_bracketed(text), *(re.sub(r"\A\w+", "", block) for block in reversed(fenced))):
        if isinstance(value := json_or_text(candidate), dict | list):
            return value
    return text
