"""A trial in progress: what it runs under, with its clock, its log, its injector and its conversation."""

import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

from windtunnel.core.base import Json
from windtunnel.core.errors import GaveUp
from windtunnel.core.events import Event
from windtunnel.core.faults.rules import Faults
from windtunnel.core.link import Envelope
from windtunnel.core.network import Network
from windtunnel.core.patience import WaitLog
from windtunnel.core.planner import Message
from windtunnel.core.proxy import Unseen
from windtunnel.core.trial.backlog import Backlog
from windtunnel.core.trial.clock import Clock
from windtunnel.core.trial.conversation import Conversation
from windtunnel.core.trial.injector import Injector
from windtunnel.core.trial.log import EventLog
from windtunnel.core.trial.setup import Setup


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
    usual_keys: Collection[str | None] = ()
    """The idempotency keys of the case's fault-free trial, which may have run before a `resume` or a `replay`."""
    unseen: dict[str, Unseen] = field(default_factory=dict)
    """By `host:port`, what an outside agent connected to that is in no event."""

    def __post_init__(self) -> None:
        self.clock = Clock(self.token, self.started, self.waits)
        self.log = EventLog(self.answering)
        self.backlog = Backlog(self.clock)

    @cached_property
    def injector(self) -> Injector:
        return Injector(
            self.faults, (self.setup.seed, self.case, self.repeat), self.clock, self.log, self.answering is not None
        )

    @property
    def events(self) -> list[Event]:
        return self.log.events

    def messages(self) -> list[Message]:
        """The conversation, up to and with the message that is being answered."""
        return self.conversation.ending_with(self.request)

    async def respond(self, message: str, solve: Callable[["Trial"], Awaitable[Json]]) -> Json:
        self.request = message
        return await self.conversation.exchange(message, lambda: solve(self))

    def check_tokens(self) -> None:
        if (limit := self.setup.limits.tokens) and (used := self.log.tokens_used()) > limit:
            raise GaveUp(f"the trial used {used:,} tokens, over its limit of {limit:,}")

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        try:
            async with self.clock.timeout(self.setup.limits.seconds, since_ms=0) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise GaveUp(f"the trial reached its limit of {self.setup.limits.seconds:g} s", "out_of_time") from None
