"""What has happened in a trial so far, and the numbering of its calls and attempts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from windtunnel.core.events import CallEvent, Event
from windtunnel.core.link import Envelope

AnyEvent = TypeVar("AnyEvent", bound=Event)


@dataclass
class EventLog:
    answering: Envelope | None
    """In a served agent, the call that it is answering."""
    events: list[Event] = field(default_factory=list)
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many calls have begun, by role and target."""
    attempts: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    """How many attempts have begun, by role, target and call."""
    spelled_numbers: dict[str, int] = field(default_factory=dict)
    """By the id of an HTTP call, which call it is of the method and path as they were sent."""
    ids: set[str] = field(default_factory=set)
    """Those that HTTP APIs have given out, by which an id in a later path is known."""

    def add(self, event: AnyEvent) -> AnyEvent:
        event.parent = event.parent or (self.answering.call if self.answering else None)
        self.events.append(event)
        return event

    def next_call(self, role: str, target: str) -> int:
        self.calls[role, target] += 1
        return self.calls[role, target]

    def next_attempt(self, call: CallEvent) -> int:
        self.attempts[call.role, call.target, call.number] += 1
        return self.attempts[call.role, call.target, call.number]

    def count_calls_before(self, earlier: Iterable[Event]) -> None:
        """In a served agent, number calls on from those that it made for the user's earlier messages."""
        for event in earlier:
            if event.type == "call" and self.answering and event.parent != self.answering.call:
                self.calls[event.role, event.target] = max(self.calls[event.role, event.target], event.number)

    def continue_from(self, earlier: Iterable[Event]) -> None:
        """When an agent is asked again, its attempts go on from where they were, and so meet new faults."""
        for event in earlier:
            if event.type == "call":
                self.attempts[event.role, event.target, event.number] += len(event.attempts)

    def tokens_used(self) -> int:
        usages = (event.usage for event in self.events if event.type == "call" and event.usage)
        return sum(usage.tokens_in + usage.tokens_out for usage in usages)
