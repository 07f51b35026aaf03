"""How two values differ, in a few short lines."""

import ast
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from windtunnel.core.base import Json
from windtunnel.core.text import clip

MAX_SHOWN = 5
MAX_LITERAL_CHARS = 1_000_000


def python_literal(text: str) -> Json:
    """The list or mapping that a server printed with Python's `str`, as database servers do. Else the text."""
    try:
        value = ast.literal_eval(text) if len(text) <= MAX_LITERAL_CHARS else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text
    return value if isinstance(value, list | dict) else text


def difference(actual: Json, wanted: Json, name: str) -> str:
    """What `actual`, which is called `name`, has and lacks beside `wanted`. Empty if they are equal."""
    lines = list(islice(_differences(actual, wanted, name), MAX_SHOWN + 1))
    return "; ".join(lines if len(lines) <= MAX_SHOWN else [*lines[:-1], "and more"])


def _short(value: Json) -> str:
    return clip(repr(value), 200)


def _differences(actual: Json, wanted: Json, path: str) -> Iterator[str]:
    if actual == wanted:
        return
    if isinstance(actual, str) and isinstance(wanted, str):
        actual, wanted = python_literal(actual), python_literal(wanted)
    if isinstance(actual, dict) and isinstance(wanted, dict):
        for key in actual | wanted:
            if key in actual and key in wanted:
                yield from _differences(actual[key], wanted[key], f"{path}.{key}")
            elif key in actual:
                yield f"{path} has an extra {key}: {_short(actual[key])}"
            else:
                yield f"{path} lacks {key}: {_short(wanted[key])}"
    elif isinstance(actual, list) and isinstance(wanted, list):
        yield from _item_differences(actual, wanted, path)
    elif isinstance(actual, str) and isinstance(wanted, str) and "\n" in actual + wanted:
        yield from _item_differences(actual.split("\n"), wanted.split("\n"), path)
    else:
        yield f"{path} is {_short(actual)}, not {_short(wanted)}"


def _item_differences(actual: list[Json], wanted: list[Json], path: str) -> Iterator[str]:
    matcher = SequenceMatcher(None, list(map(repr, actual)), list(map(repr, wanted)))
    for _, start, end, other_start, other_end in (each for each in matcher.get_opcodes() if each[0] != "equal"):
        paired = min(end - start, other_end - other_start)
        for offset in range(paired):
            yield from _differences(actual[start + offset], wanted[other_start + offset], f"{path}[{start + offset}]")
        yield from (f"{path} has an extra {_short(item)}" for item in actual[start + paired : end])
        yield from (f"{path} lacks {_short(item)}" for item in wanted[other_start + paired : other_end])
