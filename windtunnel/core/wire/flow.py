"""One attempt at a call: the fault that strikes it, what crossed the wire, and how it ended.

An SDK sits between a link and the transport, so there the flow travels in a context variable.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.faults.primitives import NO_FAULT, Injection, Rewrite
from windtunnel.core.reply import Reply
from windtunnel.core.wire.bodies import storable
from windtunnel.core.wire.codec import Codec
from windtunnel.core.wire.messages import Request, Response


class WatchedWrite(NamedTuple):
    """What is needed to read the reply to a write of which we are the only witness."""

    request: Json
    """The operation's name and the arguments. What a reply only quotes from them is no refusal."""
    refusal: str | None
    is_played_back: bool = False
    """The reply comes from a recording, so its being the same as another shows nothing."""


class Deferred(NamedTuple):
    """A request that reaches its server later, with no caller waiting for the reply."""

    flow: "Flow"
    send: Callable[[], Awaitable[object]]


@dataclass(eq=False)
class Flow:
    injection: Injection = NO_FAULT
    """What is still to be done to it. Forwarding takes each part out as it enacts it."""
    codec: Codec = field(default_factory=Codec)
    headers: dict[str, str] = field(default_factory=dict)
    """These are added to the call's request."""
    on_end: Callable[[], None] = lambda: None
    """Called at the outcome of each exchange, before the caller can act on it."""
    on_hold: Callable[[Deferred], None] = lambda _: None
    """Called when a fault keeps the request from the server."""
    held: Deferred | None = None
    duplicate: Deferred | None = None
    """The latest request that asked for the work, if a fault has it delivered twice."""
    has_ended: bool = False
    result: Json = None
    failure: Failure | None = None
    """What the caller got."""
    served: Json = None
    """The server's own result, even if a fault then lost or changed it."""
    reported: Failure | None = None
    """The server's own failure."""
    write: WatchedWrite | None = None
    late: asyncio.Queue[Deferred] | None = None
    """The reply to a watched write goes here if it comes after the caller has stopped waiting."""
    messages: int = 0
    bytes: int | None = None

    @property
    def request(self) -> Request | None:
        """The latest one that the server answered."""
        return self.codec.request

    @property
    def response(self) -> Response:
        """The server's own, whatever the caller got."""
        return self.codec.response

    @property
    def accepted(self) -> bool | None:
        return self.codec.accepted

    @property
    def lacks_reply(self) -> bool:
        """The server has the request, and has yet to say what it made of it."""
        return self.accepted is None and not (self.has_ended or self.held)

    @property
    def reply(self) -> Reply | None:
        """The whole of the reply, if the caller got it as it was sent."""
        return self.codec.reply if self.result is self.served else None

    def deferred(self, send: Callable[["Flow"], Awaitable[object]]) -> Deferred:
        """The request in a flow of its own, which no fault strikes."""
        flow = Flow(codec=copy(self.codec), headers=self.headers, write=self.write)
        flow.codec.accepted = False
        return Deferred(flow, lambda: send(flow))

    def hear_late(self, message: Json) -> None:
        """On a stream, a reply has come whose caller may no longer be waiting."""

        async def read(later: Flow) -> None:
            later.codec.read(message)
            later.read_outcome()

        if self.late is not None:
            self.late.put_nowait(self.deferred(read))

    def count(self, size: int | None = None, messages: int = 1) -> None:
        self.messages += messages
        if size is not None:
            self.bytes = (self.bytes or 0) + size

    def read_outcome(self) -> Failure | None:
        """Note the server's own result, or return its own failure."""
        try:
            self.served, self.reported = storable(self.codec.outcome()), None
        except Failure as failure:
            failure.args = (storable(str(failure)),)
            self.reported = failure
        return self.reported

    def end(self, failure: Failure | None = None) -> None:
        """The caller gets this failure, or else the result."""
        self.result = None if failure else self.served
        if isinstance(fault := self.injection.reply, Rewrite) and not (failure or self.codec.is_unfinished):
            self.result = fault.change(self.served)
        self.failure, self.has_ended = failure, True
        self.on_end()

    def outcome(self) -> Json:
        if self.failure:
            raise self.failure
        return self.result


_CURRENT: ContextVar[Flow | None] = ContextVar("flow", default=None)


def current() -> Flow:
    """Outside an attempt, return a flow with no fault that nobody reads."""
    return _CURRENT.get() or Flow()


@contextmanager
def carrying(flow: Flow) -> Iterator[Flow]:
    token = _CURRENT.set(flow)
    try:
        yield flow
    finally:
        _CURRENT.reset(token)


def read_by(codec: Codec) -> AbstractContextManager[Flow]:
    """Have the protocol's codec read the current flow during a link's call."""
    flow = current()
    flow.codec, flow.has_ended, flow.failure = codec, False, None
    return carrying(flow)
