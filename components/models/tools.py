"""Operations as a language model's tools."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from windtunnel.components.models.api import ModelApi
from windtunnel.components.models.schemas import fitted
from windtunnel.core.base import Json
from windtunnel.core.operation import Operation

MAX_NAME = 64


def tool_names(operations: Sequence[Operation]) -> dict[str, Operation]:
    """A distinct name for each, in the letters and length that the providers allow. MCP allows more."""
    plain = [re.sub(r"[^A-Za-z0-9_-]", "_", f"{each.service}__{each.name}") for each in operations]
    counts = Counter(plain)

    def fitted(name: str, operation: Operation) -> str:
        if len(name) <= MAX_NAME and counts[name] == 1:
            return name
        return f"{name[: MAX_NAME - 9]}_{hashlib.sha256(operation.target.encode()).hexdigest()[:8]}"

    return {fitted(name, operation): operation for name, operation in zip(plain, operations, strict=True)}


@dataclass(frozen=True)
class Toolbox:
    tools: list[Json]
    """They are in the form that a request holds."""
    targets: dict[str, str]
    """The operation that each tool's name stands for."""
    changes: dict[str, list[str]]
    """By operation, how its schema was changed for the provider."""


@lru_cache(maxsize=64)
def toolbox(operations: tuple[Operation, ...], api: ModelApi) -> Toolbox:
    box = Toolbox([], {}, {})
    for name, operation in tool_names(operations).items():
        schema, changes = fitted(operation.input_schema, inline_refs=not api.resolves_refs)
        box.tools.append(api.tool(name, operation.description, schema))
        box.targets[name] = operation.target
        if changes:
            box.changes[operation.target] = changes
    return box
