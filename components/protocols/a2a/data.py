"""JSON through A2A's data parts, which hold every number as a double and keep no order of keys."""

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.operation import referred_to

_MAX_EXACT = 2**53


def check_exact(value: Json) -> Json:
    """Refuse an integer that would arrive as a different one."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_exact(item)
    elif isinstance(value, int) and abs(value) > _MAX_EXACT:
        raise Failure("invalid", f"A2A can't carry the integer {value} exactly; send it as a string")
    return value


def restore(value: Json, schema: Json, root: Json = None) -> Json:
    """Make whole numbers integers again unless the schema wants a float, and put keys back in the schema's order."""
    root = schema if root is None else root
    choices = _alternatives(schema, root)
    if isinstance(value, float):
        types = [choice.get("type") for choice in choices]
        return int(value) if value.is_integer() and ("integer" in types or "number" not in types) else value
    if isinstance(value, list):
        items = {"anyOf": [choice.get("items") for choice in choices]}
        return [restore(item, items, root) for item in value]
    if isinstance(value, dict):
        known = {key: each for choice in choices for key, each in choice.get("properties", {}).items()}
        others = {"anyOf": [choice.get("additionalProperties") for choice in choices]}
        keys = [*(key for key in known if key in value), *sorted(value.keys() - known.keys())]
        return {key: restore(value[key], known.get(key, others), root) for key in keys}
    return value


def _alternatives(schema: Json, root: Json) -> list[Json]:
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        return _alternatives(referred_to(root, schema["$ref"]), root)
    branches = schema.get("anyOf") or schema.get("oneOf")
    return [each for branch in branches for each in _alternatives(branch, root)] if branches else [schema]
