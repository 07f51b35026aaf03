"""Which of an agent's tools is which operation. Frameworks add prefixes to a name, change its case, and shorten it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from windtunnel.components.models.api import Tool
from windtunnel.core.operation import Operation


def tool_for(operation: Operation, tools: Sequence[Tool], operations: Sequence[Operation]) -> Tool | None:
    """The one tool that fits the operation best, of those that fit no other operation as well."""
    others = [each for each in operations if each.target != operation.target]
    fits = {tool: fit for tool in tools if (fit := _fit(tool, operation))}
    fits = {tool: fit for tool, fit in fits.items() if all(_fit(tool, other) < fit for other in others)}
    best = [tool for tool, fit in fits.items() if fit == max(fits.values())]
    return best[0] if len(best) == 1 else None


def _fit(tool: Tool, operation: Operation) -> tuple[int, ...]:
    """Greater is better, and empty is no fit."""
    if tool.namespace:
        names = tool.name, tool.namespace + tool.name
        return max(_fit(replace(tool, name=each, namespace=None), operation) for each in names)
    offered, name = _letters(tool.name), _letters(operation.name)
    named = next((len(each) for each in (_letters(operation.target), name) if offered.endswith(each)), 0)
    description = " ".join(operation.description.split())
    is_described = bool(description) and description in " ".join(tool.description.split())
    takes_the_same = tool.parameters == set(operation.input_schema.get("properties") or ())
    if offered == name or named > len(name) or sum([named > 0, is_described, takes_the_same]) >= 2:
        return named, is_described, offered == name, takes_the_same
    return ()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
