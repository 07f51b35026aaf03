"""The link to an MCP server, over streamable HTTP, stdio or legacy SSE."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from windtunnel.components.protocols import MCP, labels
from windtunnel.components.protocols.mcp import content
from windtunnel.components.protocols.mcp.codec import McpCodec, failure_of
from windtunnel.components.protocols.mcp.session import Session
from windtunnel.core.base import Json
from windtunnel.core.errors import UNKNOWN_OUTCOME, Failure, describe
from windtunnel.core.faults.primitives import Kill
from windtunnel.core.link import Address, Envelope, Link
from windtunnel.core.network import CONNECT_SECONDS
from windtunnel.core.operation import Operation
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.flow import current, read_by
from windtunnel.core.wire.forwarding import forward_message

_NO_SESSION = re.compile(r"no valid session|(invalid|missing|unknown) session|server not initialized", re.IGNORECASE)
"""Servers that follow the TypeScript SDK's examples say so with status 400, where the specification has 404."""


class _SessionLost(Failure):
    """The server turned the call away unread."""


class McpLink(Link):
    def __init__(self, address: Address, http: Http) -> None:
        self.version = ""
        self._address = address
        self._http = http
        self._sessions: list[Session] = []
        self._operations: dict[str, Operation] = {}
        """Those that the server lists now. Each session keeps it current, in place."""
        self._probes = True

    async def open(self) -> Mapping[str, Operation]:
        if not self._sessions or self._sessions[-1].over.is_set():
            self._sessions = [session for session in self._sessions if not session.owner.done()]
            self._sessions.append(Session(self._address, self._http, self._operations, probes=self._probes))
        session = self._sessions[-1]
        await session.ready()
        if session.failure and session.probes and self._address.start and not (self.version or self._address.hosted):
            self._probes = False  # Early Python SDKs stop at a method that they don't know, as the probe's is.
            return await self.open()
        if session.failure:
            raise Failure(session.failure.kind, str(session.failure), session.failure.retry_after)
        self.version, self.keeps_ledger, self.session_id = session.version, session.serves_windtunnel, session.id
        # A hosted service's prompt must be the same on every protocol, and only MCP has a place for instructions.
        self.instructions = "" if self._address.hosted else session.instructions
        return self._operations

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        with read_by(McpCodec(self._operations.get(operation))) as flow:
            send = partial(self._send, operation, arguments, envelope)
            has_fault = flow.injection.request or flow.injection.reply
            try:
                if self._address.transport != MCP:
                    return await forward_message(
                        flow, partial(send, kills=isinstance(has_fault, Kill)), is_on_stream=True
                    )
                try:
                    await send()
                except _SessionLost:
                    await self.open()  # The specification has a client start a new session, so this is no retry.
                    await send()
                return flow.outcome()
            except Failure as failure:
                self._sessions[-1].is_in_doubt |= failure.kind in UNKNOWN_OUTCOME and not (has_fault or flow.reply)
                raise

    async def _send(self, operation: str, arguments: Json, envelope: Envelope, kills: bool = False) -> Json:
        """Returns the server's JSON-RPC response. Over HTTP, the codec has read it already."""
        session, flow = self._sessions[-1], current()
        session.first_offered = session.first_offered or set(self._operations)
        meta: Any = {labels.ENVELOPE: envelope.model_dump_json(exclude_defaults=True)}
        if kills:
            await session.kill()
        try:
            reply = await session.client.call_tool(operation, arguments, meta=meta)
        except asyncio.CancelledError:
            session.is_in_doubt = True
            raise
        except Exception as error:
            is_unknown = flow.response.status == 400 and _NO_SESSION.search(str(error))
            if is_unknown or isinstance(error, SessionNotFoundError):
                session.over.set()
                raise _SessionLost("unreachable", "the server no longer knows the session") from None
            if flow.has_ended:
                return None
            if session.over.is_set():
                raise Failure("disconnected", await session.exit_report() or "the connection closed") from None
            if self._address.transport == MCP or isinstance(error, ConnectionClosedError):
                raise _as_failure(error) from None
            if not isinstance(error, MCPError):
                raise Failure("malformed", describe(error)) from None
            return {"id": None, "error": error.error.model_dump()}
        await session.until_tools_are_current()
        return {"id": None, "result": (reply.meta or {})[content.ORIGINAL]}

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
            raise current().failure or _as_failure(error) from None
        return "\n".join(each.text if isinstance(each, types.TextResourceContents) else each.blob for each in contents)

    def doubt(self) -> None:
        """Check the server before the next trial, since someone who shares it got no reply."""
        self._sessions[-1].is_in_doubt = True

    async def answers(self) -> bool:
        session = self._sessions[-1]
        return session.over.is_set() or not session.is_in_doubt or await session.answers()

    async def renew_if_spoiled(self) -> str | None:
        session, reason = self._sessions[-1], None
        if not await self.answers():
            reason = "it had stopped answering"
        elif not session.over.is_set() and (gone := session.first_offered - self._operations.keys()):
            reason = f"it had withdrawn {', '.join(sorted(gone))}"
        if reason:
            await session.close()
        return reason

    async def close(self) -> None:
        for session in self._sessions:
            await session.close()


def _as_failure(error: Exception) -> Failure:
    """For an error of the SDK's, where no codec has read a reply."""
    if isinstance(error, ConnectionClosedError):
        return Failure("disconnected", error.message)
    return (
        failure_of(error.error.model_dump()) if isinstance(error, MCPError) else Failure("malformed", describe(error))
    )
