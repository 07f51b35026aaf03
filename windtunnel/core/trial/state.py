"""A trial in progress: who it is, what it has done, and which faults it meets."""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from windtunnel.core.base import Json
from windtunnel.core.conversation import Conversation, Message
from windtunnel.core.errors import GaveUp
from windtunnel.core.events import CallEvent, Event, FaultEvent
from windtunnel.core.faults.kinds import Fault
from windtunnel.core.faults.rules import Faults, Site, chance
from windtunnel.core.link import Envelope
from windtunnel.core.network import Network
from windtunnel.core.patience import Span, WaitLog
from windtunnel.core.setup import Setup
from windtunnel.core.text import as_text
from windtunnel.core.trial.spans import time_within

AnyEvent = TypeVar("AnyEvent", bound=Event)

RECHECK_SECONDS = 0.1


def new_token() -> str:
    return f"t{secrets.token_hex(10)}"


@dataclass(kw_only=True)
class Trial:
    """An agent in another process works on a copy, and hands its events over through the ledger."""

    setup: Setup
    network: Network
    faults: Faults
    request: str
    """The user's latest message."""
    conversation: Conversation = field(default_factory=Conversation)
    inputs: Mapping[str, Json] = field(default_factory=dict)
    case: str = ""
    repeat: int = 0
    token: str = field(default_factory=new_token)
    """The request id. No other trial, run or replay shares it."""
    started: float = field(default_factory=time.time)
    answering: Envelope | None = None
    """In a served agent, the call that it is answering."""
    scope: str = ""
    """In a service that consults the model, a suffix that keeps this call's turns numbered apart from its others'."""
    waits: WaitLog | None = None
    pauses: list[Span] = field(default_factory=list)
    moved: dict[str, bool] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many calls have begun, by role and target."""
    attempts: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    """How many attempts have begun, by role, target and call."""

    def __post_init__(self) -> None:
        # Processes agree on the wall clock, but only the monotonic one is safe for durations.
        self._origin = time.perf_counter() - (time.time() - self.started)

    def now(self) -> float:
        """Milliseconds since the trial began."""
        return round((time.perf_counter() - self._origin) * 1e6) / 1000

    def since(self, at_ms: float) -> float:
        return round((self.now() - at_ms) * 1000) / 1000

    def record(self, event: AnyEvent) -> AnyEvent:
        event.parent = event.parent or (self.answering.call if self.answering else None)
        self.events.append(event)
        return event

    def next_call(self, role: str, target: str) -> int:
        self.calls[role, target] += 1
        return self.calls[role, target]

    def next_attempt(self, call: CallEvent) -> int:
        self.attempts[call.role, call.target, call.number] += 1
        return self.attempts[call.role, call.target, call.number]

    def messages(self) -> list[Message]:
        """The conversation, up to and with the message that is being answered."""
        return [*self.conversation.transcript, Message(role="user", content=self.request)]

    async def respond(self, message: str, solve: Callable[["Trial"], Awaitable[Json]]) -> Json:
        """One exchange of the conversation. One that fails is left out of the transcript."""
        conversation = self.conversation
        async with conversation.lock:
            self.request, conversation.asks = message, False
            answer = await solve(self)
            conversation.transcript = [*self.messages(), Message(role="assistant", content=as_text(answer))]
        return answer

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

    def strike(self, site: Site, possible: Callable[[Fault], bool], call_id: str | None = None) -> list[Fault]:
        """Record and return the faults that fire at the site. Of those that fail an attempt, only the first does."""
        struck: list[Fault] = []
        for index, rule in self.faults.firing(self.setup.seed, self.case, self.repeat, site):
            fault = rule.fault
            if possible(fault) and not (fault.fails and any(each.fails for each in struck)):
                struck.append(fault)
                place = {"target": site.target, "hop": rule.hop, "call": site.call, "attempt": site.attempt}
                self.record(FaultEvent(at_ms=self.now(), parent=call_id, kind=rule.kind, rule=index, **place))
        return struck

    def jitter(self, *key: object) -> float:
        return chance(self.setup.seed, self.case, self.repeat, "jitter", *key)

    def check_tokens(self) -> None:
        if limit := self.setup.limits.tokens:
            usages = (event.usage for event in self.events if event.type == "call" and event.usage)
            if (used := sum(usage.tokens_in + usage.tokens_out for usage in usages)) > limit:
                raise GaveUp(f"the trial used {used:,} tokens, over its limit of {limit:,}")

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For time that is not the agent's, such as a simulated user's. It counts in no limit and no latency."""
        began = self.now()
        self.note_wait(began, math.inf)
        try:
            yield
        finally:
            self.pauses.append((began, self.now()))
            self.note_wait(*self.pauses[-1])

    def note_wait(self, began: float, until: float) -> None:
        if self.waits:
            self.waits.note_wait(self.token, (began, until))

    @asynccontextmanager
    async def timeout(self, seconds: float, since_ms: float | None = None) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, but time in which any process waits for the model's provider does not count."""
        async with asyncio.timeout(None) as limit:
            timer = _Timer(self, limit, self.now() if since_ms is None else since_ms, seconds)
            try:
                yield limit
            finally:
                timer.handle.cancel()

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        try:
            async with self.timeout(self.setup.limits.seconds, since_ms=0) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise GaveUp(f"the trial reached its limit of {self.setup.limits.seconds:g} s") from None


class _Timer:
    """When the seconds are up it expires the limit, unless some of them went on waits."""

    def __init__(self, trial: Trial, limit: asyncio.Timeout, began: float, seconds: float) -> None:
        self._trial, self._limit, self._began, self._seconds = trial, limit, began, seconds
        self.handle = asyncio.get_running_loop().call_later(seconds - trial.since(began) / 1000, self._check)

    def _check(self) -> None:
        trial, loop = self._trial, asyncio.get_running_loop()
        waited = time_within(trial.waits.waits(trial.token), self._began, trial.now()) if trial.waits else 0
        if trial.since(self._began) - waited >= self._seconds * 1000:
            self._limit.reschedule(loop.time())
        else:
            self.handle = loop.call_later(RECHECK_SECONDS if waited else 0, self._check)
