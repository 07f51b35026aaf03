"""The arguments file: what the user, or a model, knows about a server's tools that their schemas do not say."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.runner.config.document import read

Arguments = dict[str, Json]


class Call(NamedTuple):
    tool: str
    arguments: Arguments


@dataclass
class Given:
    tools: dict[str, Arguments] = field(default_factory=dict)
    every: Arguments = field(default_factory=dict)
    """By parameter, for each tool that has it."""
    reads: list[Call] = field(default_factory=list)
    setup: list[Call] = field(default_factory=list)
    proposed: set[str] = field(default_factory=set)
    """The tools whose arguments came from a model. Made-up ones are tried if those are refused."""

    def names(self) -> Iterator[str]:
        yield from self.tools
        yield from (call.tool for call in (*self.reads, *self.setup))

    def of_server(self, spellings: dict[str, str]) -> "Given":
        """The part that concerns one server. `spellings` has its tools under every name that they may be given."""

        def own(calls: list[Call]) -> list[Call]:
            return [Call(spellings[tool], arguments) for tool, arguments in calls if tool in spellings]

        tools = dict(own([Call(*each) for each in self.tools.items()]))
        return Given(tools, self.every, own(self.reads), own(self.setup))

    def as_data(self) -> dict[str, Json]:
        reads, setup = ([dict([call]) for call in calls] for calls in (self.reads, self.setup))
        sections = {"every": self.every, "reads": reads, "setup": setup}
        return {key: value for key, value in sections.items() if value} | self.tools


def read_given(path: Path) -> Given:
    document, given = read(path), Given()
    for key, value in document.data.items():
        if key in ("reads", "setup") and isinstance(value, list):
            for index, entry in enumerate(value):
                if not (call := _call(entry)):
                    problem = f"each entry of {key} is a tool's name, or `name: {{its arguments}}`"
                    raise SetupError(f"{document.where([key, str(index)])}: {problem}.")
                getattr(given, key).append(call)
        elif not isinstance(value, dict):
            wanted = "a list of tools" if key in ("reads", "setup") else "a mapping of its arguments"
            raise SetupError(f"{document.where([key])}: {key} must be {wanted}.")
        elif key == "every":
            given.every = value
        else:
            given.tools[key] = value
    return given


def _call(entry: Json) -> Call | None:
    match list(entry.items()) if isinstance(entry, dict) else entry:
        case str(tool):
            return Call(tool, {})
        case [(str(tool), dict() | None as arguments)] if isinstance(entry, dict):
            return Call(tool, arguments or {})
    return None
