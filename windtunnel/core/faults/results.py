"""What `wrong_result` puts in place of a result."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from windtunnel.core.base import Json

Fits: TypeAlias = Callable[[Json], bool]
"""Whether a result keeps to the output schema. A client rejects one that does not, so it would be no success."""

HTML = (
    "<!DOCTYPE html>\n<html><head><title>Sign in</title></head>"
    "<body><h1>Sign in</h1><p>Please sign in to continue.</p></body></html>"
)
HUGE_CHARACTERS = 1_000_000
"""About 250,000 tokens, which is more than most models take."""
_LOG_LINE = "DEBUG handled the request, and nothing is left to do\n"


def empty(result: Json, fits: Fits) -> Json:
    nothing = type(result)() if isinstance(result, dict | list) else ""
    return nothing if fits(nothing) else _field_by_field(result, "", fits)


def html(result: Json, fits: Fits) -> Json:
    return HTML if fits(HTML) else _field_by_field(result, HTML, fits)


def _field_by_field(value: Json, text: str, fits: Fits) -> Json:
    """Return the value with `text` for each string and every other field empty, as far as the schema allows."""
    if not isinstance(value, dict):
        changed = text if isinstance(value, str) else type(value)()
        return changed if fits(changed) else value
    fields = dict(value)
    for name, field in value.items():
        fields[name] = _field_by_field(field, text, partial(_fits_with, fits, fields, name))
    return fields


def _fits_with(fits: Fits, fields: dict[str, Json], name: str, field: Json) -> bool:
    return fits(fields | {name: field})


def huge(result: Json) -> Json:
    """The true result is still there, for an agent that can find it."""
    log = _LOG_LINE * (HUGE_CHARACTERS // len(_LOG_LINE) + 1)
    if isinstance(result, dict):
        return result | {"debug_log": log}
    return f"{result}\n{log}" if isinstance(result, str) else {"result": result, "debug_log": log}
