"""MCP's messages on a process's standard input and output.

The SDK's own stdio transport hides its process, and we must be able to kill it.
"""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from mcp.shared.message import SessionMessage
from mcp_types import (
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)

from windtunnel.components.protocols.mending import mended
from windtunnel.core.link import MAX_MESSAGE_BYTES, Process
from windtunnel.core.text import clip

MAX_OPENINGS = 20
_OPENING = re.compile(r'^\s*\{|\{\s*"(jsonrpc|id|result|error|method)"')


def line_of(message: JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode()


def _message(line: bytes | str) -> JSONRPCMessage | None:
    try:
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        return None


def _salvaged(line: bytes) -> JSONRPCMessage | None:
    """Read a line that does not parse. Passing over a reply would turn it into a timeout, and a write into two."""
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
            self.process.stdin.write(line_of(item.message) + b"\n")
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
