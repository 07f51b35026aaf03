"""The planner's interface: it is given a task, and decides on calls until it has an answer."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from windtunnel.core.base import Component, Json
from windtunnel.core.errors import Failure
from windtunnel.core.operation import Operation
from windtunnel.core.reply import Reply
from windtunnel.core.settings.prompt import Prompt
from windtunnel.core.text import as_text


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True)
class Call:
    target: str
    """`service.operation`; the service ends at the first dot."""
    arguments: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """What became of a call once recovery had done what it could."""

    value: Json = None
    """The one value that plans and checks read."""
    failure: Failure | None = None
    reply: Reply | None = None
    """Every part of a successful reply, if it came by MCP or A2A."""

    @property
    def text(self) -> str:
        """What a model is shown of a success."""
        return self.reply.text if self.reply else as_text(self.value)


@dataclass(frozen=True)
class Answer:
    value: Json
    asks: bool = False
    """It is a question for the user, and the job is not done."""


@dataclass(frozen=True)
class Task:
    """All that a planner may know. It never sees `expect`, the ledger or the faults."""

    prompt: Prompt
    request: str
    inputs: Mapping[str, Json]
    trial: str
    operations: Sequence[Operation]
    """Read it for each turn: a server may add or withdraw tools."""
    consult: Callable[[Json], Awaitable[Result]]
    """Sends a request to the planner's own `endpoint`, under the trial's faults and recovery."""
    server_instructions: Mapping[str, str] = field(default_factory=dict)
    """What third parties' servers say about how to use them, by service."""
    transcript: Sequence[Message] = ()
    """The conversation before `request`. A planner is started again for each of the user's messages."""
    memory: dict[str, Any] = field(default_factory=dict)
    """Whatever the planner put here when it answered the previous message."""

    def with_server_instructions(self, instructions: str) -> str:
        """A system prompt: the instructions, and then each server's own."""
        theirs = (f"Instructions from the server {name}:\n{text}" for name, text in self.server_instructions.items())
        return "\n\n".join(filter(None, [instructions, *theirs]))

    def names(self) -> dict[str, Json]:
        """What the prompt's templates can read."""
        operations = [
            {"target": each.target, "service": each.service, "name": each.name}
            | {"description": each.description, "tags": list(each.tags), "text_argument": each.text_argument}
            for each in self.operations
        ]
        given = {"request": self.request, "inputs": self.inputs, "trial": self.trial}
        return given | {"operations": operations, "transcript": list(self.transcript)}


Turns: TypeAlias = AsyncGenerator[Sequence[Call] | Answer, Sequence[Result]]


class Planner(Component, ABC):
    """Decides the next step. Only `turns` is required."""

    follows_plan: ClassVar[bool] = False
    """It follows the scenario's written plan, so it costs nothing and leaves nothing to chance."""

    @abstractmethod
    def turns(self, task: Task) -> Turns:
        """Yield calls (several run in parallel) and receive their results, until you yield the answer."""

    def prompt_for(self, scenario: Prompt, case: str) -> Prompt:
        """What the planner is told of the scenario, which is nothing of its cases or checks."""
        return Prompt.model_construct(instructions=scenario.instructions, plan=scenario.plan, answer=scenario.answer)

    def describe(self) -> str:
        """Completes the sentence "These results come from ..."."""
        return "your planner"
