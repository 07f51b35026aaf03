"""A tool's schema, changed only as far as providers need. Calls are still checked against the original."""

from collections.abc import Callable

from windtunnel.core.base import Json
from windtunnel.core.operation import referred_to

MAX_INLINED = 500
"""References in one schema. Definitions that share others can multiply without bound, so the rest stay references."""

_CHOICES = ("oneOf", "anyOf")
_REFUSED_AT_TOP = (*_CHOICES, "allOf", "not", "enum")
_DEFINITIONS = ("$defs", "definitions")
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "not", "if", "then", "else", "allOf", *_CHOICES)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", *_DEFINITIONS)


def fitted(schema: Json, *, inline_refs: bool) -> tuple[Json, list[str]]:
    """The schema to send, and each change that the model could notice, in words."""
    changes = []
    root = {key: value for key, value in schema.items() if key != "$schema"}
    if inline_refs and (inlined := _inlined(root)) != root:
        root = inlined
        changes.append("$ref written out")
    if refused := [key for key in ("$ref", *_REFUSED_AT_TOP) if key in root]:
        root = _flattened(root, root)
        changes.append(f"top-level {' and '.join(refused)} merged into one object")
    if (with_items := _with_items(root)) != root:
        root = with_items
        changes.append("`items` added to an array")
    return root | {"type": "object", "properties": root.get("properties", {})}, changes


def _map_children(schema: Json, change: Callable[[Json], Json]) -> Json:
    """Only where schemas are, since a property or a default may itself be called `items` or `$ref`."""

    def changed(key: str, value: Json) -> Json:
        if key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            return {name: change(each) for name, each in value.items()}
        if key in _HOLD_SCHEMAS:
            return [change(each) for each in value] if isinstance(value, list) else change(value)
        return value

    return {key: changed(key, value) for key, value in schema.items()} if isinstance(schema, dict) else schema


def _without(schema: Json, *keys: str) -> Json:
    return {key: value for key, value in schema.items() if key not in keys}


def _inlined(root: Json) -> Json:
    """A recursive reference stays, and the definitions with it."""
    done = kept = 0

    def inline(schema: Json, within: tuple[str, ...] = ()) -> Json:
        nonlocal done, kept
        if isinstance(schema, dict) and "$ref" in schema:
            ref = schema["$ref"]
            if (target := referred_to(root, ref)) is not None and ref not in within and done < MAX_INLINED:
                done += 1
                return inline(target | _without(schema, "$ref"), (*within, ref))
            kept += 1
        return _map_children(schema, lambda child: inline(child, within))

    inlined = inline(_without(root, *_DEFINITIONS))
    return root if not done else root | inlined if kept else inlined


def _flattened(schema: Json, root: Json, within: tuple[Json, ...] = ()) -> Json:
    """One object with the properties of every branch. It accepts all that the original does."""
    if not isinstance(schema, dict):
        return {}
    if "$ref" in schema and schema["$ref"] not in within:
        target = referred_to(root, schema["$ref"]) or {}
        return _flattened(target | _without(schema, "$ref"), root, (*within, schema["$ref"]))
    variants = {name: [each] for name, each in schema.get("properties", {}).items()}
    required = list(schema.get("required", []))
    for key in ("allOf", *_CHOICES):
        branches = [_flattened(each, root, within) for each in schema.get(key, [])]
        for branch in branches:
            for name, each in branch.get("properties", {}).items():
                variants[name] = [*(other for other in variants.get(name, []) if other != each), each]
        wanted = [branch.get("required", []) for branch in branches]
        required += [
            name for names in wanted for name in names if key == "allOf" or all(name in each for each in wanted)
        ]
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()}
    merged = {"properties": properties, "required": list(dict.fromkeys(required))}
    return _without(schema, "$ref", *_REFUSED_AT_TOP) | merged


def _with_items(schema: Json) -> Json:
    """OpenAI and Gemini refuse an array with no `items`."""
    schema = _map_children(schema, _with_items)
    match schema:
        case {"type": kind} if kind == "array" or (isinstance(kind, list) and "array" in kind):
            return {"items": {}} | schema
    return schema
