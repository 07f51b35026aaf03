"""Forwarding one exchange as it streams, with an injection enacted on the agent's own connection."""

import asyncio
import math
from collections.abc import AsyncGenerator
from typing import NoReturn

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, FailureKind
from windtunnel.core.faults.http import retry_after
from windtunnel.core.faults.primitives import Cut, Drop, Hang, Kill, Refuse, Rewrite, Unreachable
from windtunnel.core.faults.wire import GATEWAY_ERRORS, Wire
from windtunnel.core.link import MAX_MESSAGE_BYTES
from windtunnel.core.text import as_text, clip
from windtunnel.servers.proxy.exchange import Exchange
from windtunnel.servers.proxy.messages import Response, Upstream, data_of, decode, storable

MAX_HELD_BYTES = 2**22
"""A reply that is being cut is cut here at the latest, so that an endless one does not fill the memory."""
STATUS_BY_KIND: dict[FailureKind, int] = {
    "denied": 401,
    "timeout": 408,
    "rate_limited": 429,
    "internal": 500,
    "unavailable": 503,
}
"""For an upstream of our own, which has a `Failure` to pass on where a server would have a response."""


class Reader:
    """Reads the outcome of a call from its reply, as that passes. Each protocol has a subclass."""

    max_bytes = MAX_MESSAGE_BYTES
    """A larger body is passed on, and read as a note of its size."""

    def __init__(self) -> None:
        self.message: Json = None
        self.is_done = False
        """The outcome is known. Clients hang up at that point, without waiting for a stream to end."""
        self.has_result = True
        """False for an outcome that only leads to one, such as a task that is under way."""

    def read(self, message: Json) -> None:
        """Take in the whole body, or the data of one event: JSON, or else text."""
        self.message = message

    def outcome(self, response: Response) -> Json:
        """Return the call's result, or raise the `Failure` that the server reported."""
        if response.status >= 400:
            detail = clip(as_text(self.message or ""), 400)
            raise Failure.from_status(response.status, detail, retry_after(response.headers))
        return self.message

    def accepted(self, response: Response) -> bool | None:
        """Whether the server has taken on the work, as far as the reply has been read. None if it has not said."""
        return True

    def asks_the_agent(self, message: Json) -> bool:
        """Whether the server waits for an answer to this event, which a fault in the reply must then let through."""
        return False

    def rewritten(self, message: Json, rewrite: Rewrite) -> Json:
        return rewrite.apply(message)


async def pass_on(exchange: Exchange, upstream: Upstream) -> None:
    """Forward a request that is no call: no fault strikes it, and it is not recorded."""
    try:
        response = await upstream(exchange.request)
        try:
            await exchange.send(response)
        finally:
            await response.aclose()
    except Failure:
        exchange.drop()


class Forwarding:
    """One attempt at a call. `until_outcome` is the part that is timed and recorded, and `finish` must follow it."""

    def __init__(self, exchange: Exchange, upstream: Upstream, reader: Reader, wire: Wire) -> None:
        self._exchange = exchange
        self._upstream = upstream
        self._reader = reader
        self._wire = wire
        self._response: Response | None = None
        self._rest: AsyncGenerator[bytes] | None = None
        """What the agent is still to get of a reply that is reaching it."""
        self.served: Json = None
        """The server's own result, even if a fault then lost it."""

    async def until_outcome(self) -> Json:
        """Return the result that the agent got, or raise its failure. If it gets neither, wait to be cancelled."""
        wire, injection = self._wire, self._wire.injection
        wire.accepted = False
        if injection.delay:
            await asyncio.sleep(injection.delay)
        wire.count(len(self._exchange.request.body))
        await self._withhold(injection.request)
        wire.accepted = False if isinstance(injection.request, Kill) else None
        try:
            self._response = response = await self._upstream(self._exchange.request)
        except Failure as failure:
            wire.accepted = False if failure.kind == "unreachable" else wire.accepted
            self._drop(failure)
        try:
            parts = await self._relay(response)
        except Failure as failure:
            self._drop(failure)
        finally:
            if response.status < 400:  # The start of a reply may say so, whoever hangs up before its end.
                wire.accepted = self._reader.accepted(response)

        failure_reported = self._note_outcome(response)
        await self._withhold(injection.reply)
        wire.count()
        self._rest = parts
        if failure_reported:
            raise failure_reported
        return injection.reply.change(self.served) if isinstance(injection.reply, Rewrite) else self.served

    async def finish(self) -> None:
        try:
            if self._rest:
                async for part in self._rest:
                    await self._exchange.write(part)
                await self._exchange.end()
        except Failure:
            self._exchange.drop()
        finally:
            if self._response:
                await self._response.aclose()

    async def _relay(self, response: Response) -> AsyncGenerator[bytes]:
        """Read the reply as far as its outcome, and send the agent as much of that as the fault allows."""
        reader, primitive = self._reader, self._wire.injection.reply
        if isinstance(primitive, Rewrite):
            response = await response.edited(lambda message: self._rewrite(message, primitive))
        parts = response.events() if response.has_events else response.chunks()
        is_whole = primitive is None or isinstance(primitive, Rewrite)
        if is_whole:
            await self._exchange.begin(response)
        body, held, size = bytearray(), bytearray(), 0
        async for part in parts:
            size += len(part)
            message = data_of(part) if response.has_events else None
            if message is not None and not isinstance(primitive, Rewrite):
                reader.read(message)
            if not response.has_events and size <= reader.max_bytes:
                body += part

            if is_whole or reader.asks_the_agent(message):
                await self._write(response, bytes(held) + part)
                held.clear()
            elif isinstance(primitive, Cut):
                held += part
                due = max(0, len(held) - math.ceil(size / 2))  # The agent has half of what has come so far.
                await self._write(response, bytes(held[:due]))
                del held[:due]
                if len(held) > MAX_HELD_BYTES:
                    await self._withhold(primitive)
            if reader.is_done:
                break
        if not (response.has_events or isinstance(primitive, Rewrite)):
            reader.read(decode(body) if size <= reader.max_bytes else f"[{size:,} bytes]")
        return parts

    def _rewrite(self, message: Json, rewrite: Rewrite) -> Json:
        self._reader.read(message)
        return self._reader.rewritten(message, rewrite)

    def _note_outcome(self, response: Response) -> Failure | None:
        try:
            self.served = storable(self._reader.outcome(response))
        except Failure as failure:
            is_unknown = failure.kind in ("disconnected", "malformed") or response.status in GATEWAY_ERRORS
            self._wire.accepted = None if is_unknown else False
            return Failure(failure.kind, storable(str(failure)), failure.retry_after)
        return None

    async def _write(self, response: Response, part: bytes) -> None:
        """The headers wait for a first byte: alone, they would be the whole of an empty reply that is to be cut."""
        if part:
            self._wire.count(len(part), messages=0)
            await self._exchange.begin(response)
            await self._exchange.write(part)

    async def _withhold(self, primitive: object) -> None:
        """Return only if the primitive lets the message through."""
        match primitive:
            case Hang() | Cut(stalls=True):
                await asyncio.Event().wait()
            case Refuse() if not self._exchange.has_begun:
                response = refusal(primitive.status, primitive.phrase, primitive.retry_after)
                await self._exchange.send(response)
                self._wire.count(len(await response.read()))
                raise primitive.failure()
            case Refuse() | Drop():
                self._drop(Failure("disconnected", "the connection closed before the reply"))
            case Cut():
                self._drop(Failure("disconnected", "the reply was cut short"))
            case Unreachable():
                self._drop(Failure("unreachable", "nothing listens at the address"))

    def _drop(self, failure: Failure) -> NoReturn:
        self._exchange.drop()
        raise failure


def refusal(status: int, message: str, wait: float | None = None) -> Response:
    # HTTP allows only whole seconds. The models' SDKs prefer the second header.
    headers = {} if wait is None else {"retry-after": str(math.ceil(wait)), "retry-after-ms": str(round(wait * 1000))}
    return Response.error(status, message, headers)
