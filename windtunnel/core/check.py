"""The check's interface: it judges a finished trial from the evidence that was collected."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from pydantic import BaseModel, Field

from windtunnel.core.base import Component, Json
from windtunnel.core.events import Usage
from windtunnel.core.network import Network
from windtunnel.core.planner import Call


class Judged(BaseModel):
    """How a language model came to give a verdict."""

    model: str
    usage: Usage | None = None
    fingerprint: str
    """A hash of the rubric and of what the trial said and did."""


class Verdict(BaseModel):
    name: str
    passed: bool
    reason: str
    judged: Judged | None = Field(None, exclude_if=lambda judged: judged is None)

    @property
    def label(self) -> str:
        """Its name, as every view shows it."""
        return f"{self.name} (model-judged)" if self.judged else self.name


@dataclass(frozen=True)
class Evidence:
    """A finished trial, as checks see it."""

    facts: Mapping[str, Json]
    """`answer`, `status`, `effects`, `calls`, `request`, `inputs`, `expect`, `trial`, and what `let` adds."""
    probe: Callable[[Call], Awaitable[Json]]
    """What a fault-free read of a service gave when the trial ended. The check asked for it in `probes`."""
    answer_names: frozenset[str] = frozenset({"answer"})
    """The facts that come from the answer, whose type is up to the agent."""
    network: Network | None = None
    """A check may reach a judge through it, and never a service."""
    stored: bool = False
    """The trial was read from disk, to be scored again."""


class Check(Component, ABC):
    """Judges a finished trial."""

    name: str

    def probes(self, facts: Mapping[str, Json]) -> list[Call]:
        """The reads of services that `judge` will need. They are made first, and stored with the trial."""
        return []

    def reads(self, fact: str) -> bool:
        """Whether its verdict may depend on this fact."""
        return True

    def source(self) -> Json:
        """All that defines the check. While it stays the same, so does a stored verdict."""
        return self.model_dump()

    @abstractmethod
    async def judge(self, evidence: Evidence) -> Verdict | None:
        """Return None if the check does not apply to this trial. An exception makes the trial an `error`."""
