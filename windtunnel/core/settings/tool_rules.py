"""What the config says about a server's operations, where the server itself says too little."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Self

from pydantic import Field, field_validator, model_validator

from windtunnel.core.base import Component, Json
from windtunnel.core.expressions.templates import Expression, Template, as_template, names_in
from windtunnel.core.operation import Operation


class Idempotency(Component):
    """Where a server takes an idempotency key."""

    argument: str | None = Field(None, min_length=1)
    header: str | None = Field(None, pattern=r"^[\w-]+$")

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if (self.argument is None) == (self.header is None):
            raise ValueError("idempotency has exactly one of argument and header")
        return self


class ToolRules(Component):
    writes: list[str] | None = None
    """Globs for the operations that write. They replace the server's own annotations."""
    tools: list[str] | None = Field(None, min_length=1)
    """Globs for the operations that the agent is offered. Probes may call the rest."""
    hide: list[str] = Field(default_factory=list)
    """Globs for operations that the agent is not offered. `!glob` makes an exception to the globs before it."""
    ignore: list[str] = Field(default_factory=list)
    """Fields that change by themselves. They are left out of `state`, and of what makes two writes the same."""
    identity: list[str] = Field(default_factory=list)
    """The only fields that tell two writes apart, in each operation that has any of them."""
    refusal: Expression | None = None
    """An expression over `reply` that is true if the server did not do the write, whatever its status."""
    idempotency: Idempotency | None = None
    """Where the server takes a key, if not in a usual place. `recovery=safe` puts its own there."""

    skills: dict[str, str] = Field(default_factory=dict)
    """For an `agent`: the ids on its card, by the names that plans, faults and checks use for them."""
    send: Template = None
    """For an `agent`: what a call sends, as a template over `name`, `skill` and `arguments`. A string goes as text."""

    def names_of(self, skill: str) -> list[str]:
        """One skill can stand for several operations, which `send` then tells apart."""
        return [name for name, each in self.skills.items() if each == skill] or [skill]

    @field_validator("refusal")
    @classmethod
    def _reads_the_reply(cls, expression: str | None) -> str | None:
        if unknown := names_in(as_template(expression or "none")) - {"reply"}:
            raise ValueError(f"it can use reply, and not {', '.join(sorted(unknown))}")
        return expression

    def offers(self, *names: str) -> bool:
        """Whether the agent may call the operation that has these names."""

        def covers(glob: str) -> bool:
            return any(fnmatchcase(name, glob.removeprefix("!").replace("{id}", "*")) for name in names)

        last = next(filter(covers, reversed(self.hide)), None)
        return (last is None or last.startswith("!")) and (self.tools is None or any(map(covers, self.tools)))

    def applied_to(self, operation: Operation) -> Operation:
        """The operation as a planner is shown it: the idempotency key is ours to fill in, so it is not there."""
        if self.writes is not None:
            writes = any(_names_write(glob, operation) for glob in self.writes)
            by_method = operation.idempotent and operation.name.startswith(("PUT /", "DELETE /"))
            operation = replace(operation, writes=writes, idempotent=by_method)
        schema, argument = operation.input_schema, self.idempotency.argument if self.idempotency else None
        if argument in schema.get("properties", {}):
            properties = {name: each for name, each in schema["properties"].items() if name != argument}
            required = [name for name in schema.get("required", ()) if name != argument]
            return replace(
                operation,
                input_schema=schema | {"properties": properties, "required": required},
                key_argument=argument,
                needs_key=argument in schema.get("required", ()),
            )
        if self.idempotency and operation.writes:
            in_data = argument if operation.takes_any_data else None
            return replace(operation, key_header=self.idempotency.header, key_argument=in_data)
        return operation

    def without_ignored(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.without_ignored(item) for key, item in value.items() if key not in self.ignore}
        return [self.without_ignored(item) for item in value] if isinstance(value, list) else value


class OperationsView(Mapping[str, Operation]):
    """Each operation as `change` gives it, without those for which it gives None. A server may add tools to it."""

    def __init__(self, operations: Mapping[str, Operation], change: Callable[[Operation], Operation | None]) -> None:
        self._operations = operations
        self._change = change

    def __getitem__(self, name: str) -> Operation:
        if (operation := self._change(self._operations[name])) is None:
            raise KeyError(name)
        return operation

    def __iter__(self) -> Iterator[str]:
        return (name for name, operation in self._operations.items() if self._change(operation))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _names_write(glob: str, operation: Operation) -> bool:
    """A glob that covers a whole GraphQL or JSON-RPC endpoint does not make writes of its reads."""
    if operation.spelled and operation.name.count(" ") > 1 and fnmatchcase(operation.spelled, glob):
        return operation.writes
    return any(fnmatchcase(name, glob) for name in operation.names)


def matches(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
