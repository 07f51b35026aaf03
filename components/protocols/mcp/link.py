"""The link to an MCP server, over streamable HTTP, stdio or legacy SSE."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from windtunnel.components.protocols import labels
from windtunnel.components.protocols.mcp import content
from windtunnel.components.protocols.mcp.session import Session
from windtunnel.core.base import Json
from windtunnel.core.errors import UNKNOWN_OUTCOME, Failure, FailureKind, describe
from windtunnel.core.faults.wire import Wire, current
from windtunnel.core.http import Http
from windtunnel.core.link import Address, Envelope
from windtunnel.core.network import CONNECT_SECONDS
from windtunnel.core.operation import Operation
from windtunnel.core.text import as_text

_BY_CODE: dict[int, FailureKind] = {
    types.INTERNAL_ERROR: "internal",
    types.PARSE_ERROR: "malformed",
    types.INVALID_REQUEST: "invalid",
    types.INVALID_PARAMS: "invalid",
    types.METHOD_NOT_FOUND: "invalid",
}
"""Any other code is the server's own no. That includes -32000, though the SDK uses it for a closed connection too."""
_NO_SESSION = re.compile(r"no valid session|(invalid|missing|unknown) session|server not initialized", re.IGNORECASE)
"""Servers that follow the TypeScript SDK's examples say so with status 400, where the specification has 404."""


class _SessionLost(Failure):
    """The server turned the call away unread."""


class McpLink:
    def __init__(self, address: Address, http: Http) -> None:
        self.version = ""
        self.keeps_ledger = False
        self.instructions = ""
        self._address = address
        self._http = http
        self._sessions: list[Session] = []
        self._operations: dict[str, Operation] = {}
        """Those that the server lists now. Each session keeps it current, in place."""
        self._checking = asyncio.Lock()

    async def open(self) -> Mapping[str, Operation]:
        if not self._sessions or self._sessions[-1].over.is_set():
            self._sessions = [session for session in self._sessions if not session.owner.done()]
            self._sessions.append(Session(self._address, self._http, self._operations))
        session = self._sessions[-1]
        await session.ready()
        if session.failure:
            raise Failure(session.failure.kind, str(session.failure), session.failure.retry_after)
        self.version, self.keeps_ledger = session.version, session.is_ours
        # A hosted service's prompt must be the same on every protocol, and only MCP has a place for instructions.
        self.instructions = "" if self._address.hosted else session.instructions
        return self._operations

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        try:
            result = await self._send(operation, arguments, envelope)
        except _SessionLost:
            await self.open()  # The specification has a client start a new session, so this is no retry.
            current().taken = False
            result = await self._send(operation, arguments, envelope)
        known = self._operations.get(operation)
        value, reply = content.read_result(result, has_schema=bool(known and known.output_schema))
        current().reply = reply
        await self._sessions[-1].until_tools_are_current()
        if result.get("isError"):
            raise Failure.from_label(content.failure_label(result), reply.text)
        return value

    async def _send(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        session, wire = self._sessions[-1], current()
        session.first_offered = session.first_offered or set(self._operations)
        meta: Any = {labels.ENVELOPE: envelope.model_dump_json(exclude_defaults=True)}
        try:
            reply = await session.client.call_tool(operation, arguments, meta=meta)
        except asyncio.CancelledError:
            session.is_in_doubt = True
            raise
        except Exception as error:
            if isinstance(error, SessionNotFoundError) or (wire.status == 400 and _NO_SESSION.search(str(error))):
                session.over.set()
                raise _SessionLost("unreachable", "the server no longer knows the session") from None
            if session.over.is_set():
                raise Failure("disconnected", await session.exit_report() or "the connection closed") from None
            failure = _as_failure(error, wire)
            is_ours = wire.injection.request or wire.injection.reply
            session.is_in_doubt |= failure.kind in UNKNOWN_OUTCOME and not is_ours
            raise failure from None
        return (reply.meta or {})[content.ORIGINAL]

    async def resources(self) -> list[str]:
        """The URIs on the first page. None if the server has no resources, or fails to list them."""
        client = self._sessions[-1].client
        if client.server_capabilities.resources:
            with suppress(MCPError, ValueError, TimeoutError):
                async with asyncio.timeout(CONNECT_SECONDS):
                    return [each.uri for each in (await client.list_resources()).resources]
        return []

    async def read_resource(self, uri: str) -> str:
        try:
            contents = (await self._sessions[-1].client.read_resource(uri)).contents
        except Exception as error:
            raise _as_failure(error, current()) from None
        return "\n".join(each.text if isinstance(each, types.TextResourceContents) else each.blob for each in contents)

    def doubt(self) -> None:
        """Check the server before the next trial, since someone who shares it got no reply."""
        self._sessions[-1].is_in_doubt = True

    async def end_if_spoiled(self, *, is_idle: bool) -> str | None:
        async with self._checking:
            session = self._sessions[-1]
            if session.over.is_set():
                return None
            reason = None
            if session.is_in_doubt and not await session.answers():
                reason = "it had stopped answering"
            elif is_idle and (gone := session.first_offered - self._operations.keys()):
                reason = f"it had withdrawn {', '.join(sorted(gone))}"
            if reason:
                await session.close()
            return reason

    async def close(self) -> None:
        for session in self._sessions:
            await session.close()


def _as_failure(error: Exception, wire: Wire) -> Failure:
    if not isinstance(error, MCPError):
        return wire.failure() or Failure("malformed", describe(error))
    is_cut_off = isinstance(error, ConnectionClosedError) or error.message.startswith("SSE stream failed")
    said = error.message if error.data in (None, "") else f"{error.message}: {as_text(error.data)}"
    return wire.failure(said) or Failure("disconnected" if is_cut_off else _BY_CODE.get(error.code, "refused"), said)
