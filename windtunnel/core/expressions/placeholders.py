"""Filling `{{ name }}` in a command or a request. Only the given names are replaced, and the rest stays text."""

import re
from collections.abc import Mapping

from windtunnel.core.base import Json

_PLACEHOLDER = re.compile(r"\{\{\s*([^\s{}]+)\s*\}\}")


def fill(value: Json, names: Mapping[str, str]) -> Json:
    """Fill them in one pass, so that a placeholder inside a value that is put in stays as it is."""
    if isinstance(value, dict):
        return {key: fill(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, names) for item in value]
    return _PLACEHOLDER.sub(lambda found: names.get(found[1], found[0]), value) if isinstance(value, str) else value
