"""MCP's message streams, where there is no HTTP exchange for a fault to strike: stdio, and legacy SSE.

The SDK's own stdio transport hides its process, and we must be able to kill it.
"""

import json
import math
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
    jsonrpc_message_adapter,
)

from windtunnel.components.protocols.mending import mended
from windtunnel.core.errors import Failure
from windtunnel.core.faults.primitives import Cut, Drop, Hang, Injection, Kill, Refuse, Rewrite
from windtunnel.core.faults.wire import Wire, current
from windtunnel.core.link import MAX_MESSAGE_BYTES, Process
from windtunnel.core.text import clip

MAX_OPENINGS = 20
_OPENING = re.compile(r'^\s*\{|\{\s*"(jsonrpc|id|result|error|method)"')


def _line(message: JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode()


def _message(line: bytes | str) -> JSONRPCMessage | None:
    try:
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        return None


def _salvaged(line: bytes) -> JSONRPCMessage | None:
    """From a line that does not parse. Passing over a reply would turn it into a timeout, and a write into two."""
    text = mended(line.decode(errors="replace"))
    # Output with no newline, such as a banner or half of an earlier message, shares its line with the next message.
    for start in islice(_OPENING.finditer(text), MAX_OPENINGS):
        if message := _message(text[start.start() :]):
            return message
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"jsonrpc": _, "id": int() | str() as request, **rest} if "method" not in rest:
                error = ErrorData(code=PARSE_ERROR, message=f"the reply is not valid JSON-RPC: {clip(text, 200)}")
                return JSONRPCError(jsonrpc="2.0", id=request, error=error)
    return None


@dataclass
class Pipes:
    """A process's standard input and output as a stream of messages."""

    process: Process
    stray: bytes = b""
    """The last line that was no message, while there has been none: a banner, or why it won't start."""
    overflowed: bool = False
    _has_spoken: bool = False

    async def send(self, item: SessionMessage) -> None:
        with suppress(ConnectionError):  # The server is gone, which the end of its output reports.
            self.process.stdin.write(_line(item.message) + b"\n")
            await self.process.stdin.drain()

    async def __aiter__(self) -> AsyncIterator[SessionMessage]:
        try:
            async for line in self.process.stdout:
                if message := self._read(line):
                    yield SessionMessage(message)
        except ValueError:
            self.overflowed = True

    def _read(self, line: bytes) -> JSONRPCMessage | None:
        """None for a banner, or a log line on the wrong stream."""
        message = _message(line) or _salvaged(line)
        if isinstance(message, JSONRPCResponse | JSONRPCError):
            self._has_spoken, self.stray = True, b""
        elif not self._has_spoken:
            self.stray = line.strip() or self.stray
        return message

    async def exit_report(self) -> str:
        if self.overflowed:
            return f"it sent a message over the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
        ending = await self.process.exit_report()
        said = clip(self.stray.decode(errors="replace"), 300)
        return f"{ending}\nIts standard output, which is for MCP, ends: {said}" if said else ending


@asynccontextmanager
async def tapped(
    incoming: Any, outgoing: Any, *, on_end: Callable[[], None], kill: Callable[[], None] = lambda: None
) -> AsyncIterator[tuple[Any, Any]]:
    """A transport that enacts each attempt's fault on its own messages, and leaves the shared stream whole."""
    deliver, replies = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
    tap = _Tap(outgoing, deliver, kill)

    async def pump() -> None:
        with deliver, suppress(anyio.BrokenResourceError):
            async for item in incoming:
                tap.receive(item)
            on_end()

    with deliver, replies:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pump)
            yield replies, tap
            tasks.cancel_scope.cancel()


class _Tap:
    def __init__(
        self, outgoing: Any, deliver: MemoryObjectSendStream[SessionMessage | Exception], kill: Callable[[], None]
    ) -> None:
        self._outgoing = outgoing
        self._deliver = deliver
        self._kill = kill
        self._awaited: dict[RequestId | None, tuple[Wire, Injection]] = {}

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        if not isinstance(message, JSONRPCRequest):
            if isinstance(message, JSONRPCNotification) and message.method == "notifications/cancelled":
                self._awaited.pop((message.params or {}).get("requestId"), None)
            await self._outgoing.send(item)
            return
        wire = current()
        injection = wire.take()
        wire.count(len(_line(message)))
        if isinstance(injection.request, Kill):
            self._kill()
        elif not self._withholds(injection.request, message.id, wire):
            self._awaited[message.id], wire.accepted = (wire, injection), None
            await self._outgoing.send(item)

    def receive(self, item: SessionMessage | Exception) -> None:
        message = item.message if isinstance(item, SessionMessage) else None
        if isinstance(message, JSONRPCResponse | JSONRPCError) and message.id in self._awaited:
            wire, injection = self._awaited.pop(message.id)
            if injection.reply:
                wire.keep([message.model_dump(by_alias=True)])
            if self._withholds(injection.reply, message.id, wire):
                return
            if isinstance(injection.reply, Cut):
                wire.count(len(_line(message)) // 2)
                return  # Half a line names no request, so the caller can only wait for its timeout.
            if isinstance(injection.reply, Rewrite) and isinstance(message, JSONRPCResponse):
                message.result = injection.reply.apply(message.result)
            wire.count(len(_line(message)))
        self._deliver.send_nowait(item)

    def _withholds(self, primitive: object, request: RequestId | None, wire: Wire) -> bool:
        """If the primitive stops the message, tell the caller what it would see instead."""
        match primitive:
            case Drop():
                wire.broken = Failure("disconnected", "Connection closed")
                self._fail(request, CONNECTION_CLOSED, "Connection closed")
            case Refuse():
                wire.refused(primitive)
                wire.count(self._fail(request, INTERNAL_ERROR, primitive.phrase))
        return isinstance(primitive, Hang | Drop | Refuse)

    def _fail(self, request: RequestId | None, code: int, text: str) -> int:
        """Answer a request with an error, and return that reply's size."""
        reply = JSONRPCError(jsonrpc="2.0", id=request, error=ErrorData(code=code, message=text))
        self._deliver.send_nowait(SessionMessage(reply))
        return len(_line(reply))

    async def aclose(self) -> None:
        """The streams underneath belong to whoever opened them."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass
