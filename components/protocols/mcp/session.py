"""One life of a connection to an MCP server: its transport, its handshake, and its list of tools."""

import asyncio
import contextvars
from contextlib import AsyncExitStack, nullcontext, suppress
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client import MCPMessage, NotificationFilter
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from windtunnel.components.protocols import MCP, SSE
from windtunnel.components.protocols.mcp import content
from windtunnel.components.protocols.mcp.jsonrpc import SESSION_HEADER
from windtunnel.components.protocols.mcp.pipes import Pipes
from windtunnel.components.protocols.mcp.tap import Tap
from windtunnel.components.protocols.mending import MendingTransport
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, SlowStart, describe
from windtunnel.core.link import MAX_MESSAGE_BYTES, Address
from windtunnel.core.network import CHECK_SECONDS, CONNECT_SECONDS, START_SECONDS
from windtunnel.core.operation import Operation
from windtunnel.core.wire.client import Http, HttpClient
from windtunnel.core.wire.flow import Flow, carrying, current

MAX_PAGES = 1000
SILENCE_SECONDS = START_SECONDS - 5
"""A command that has not answered by then is ended, in time for its standard error to be the reason."""
RELIST_SECONDS = 1
"""How long a call waits for the new list of tools, once the server has said that it changed."""
CLOSE_SECONDS = 3


class Session:
    """A task of its own opens and closes it, as anyio requires. Any task may call."""

    client: Client

    def __init__(self, address: Address, http: Http, operations: dict[str, Operation], *, probes: bool) -> None:
        """Unless it `probes` for the stateless revision, it begins with `initialize`."""
        self.version = ""
        self.instructions = ""
        self.id = ""
        """What a server on streamable HTTP calls it, if that keeps sessions."""
        self.serves_windtunnel = False
        self.failure: Failure | None = None
        self.first_offered: set[str] = set()
        """The tools that it had when the first call came."""
        self.is_in_doubt = False
        """A call ended without a proper reply, so the server may be stuck."""
        self.settled = asyncio.Event()
        self.over = asyncio.Event()
        self.probes = probes
        self._address = address
        self._http = http
        self._operations = operations
        self._tools: list[Json] | None = None
        self._pipes: Pipes | None = None
        self._tools_changed = asyncio.Event()
        self._tools_are_current = asyncio.Event()
        # An empty context, or the connection would inherit the fault of the attempt that opened it.
        self.owner = asyncio.create_task(self._live(), context=contextvars.Context())

    async def ready(self) -> None:
        if self.settled.is_set():
            return
        seconds = self._address.start_seconds or (SILENCE_SECONDS if self._address.start else CONNECT_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                await self.settled.wait()
        except TimeoutError:
            if self._pipes:
                self._pipes.process.kill()
            ending = await self.exit_report() or "we gave up"
            raise SlowStart(f"it did not answer MCP in {seconds:g} s, so {ending}") from None

    async def _live(self) -> None:
        with carrying(Flow()) as flow:
            try:
                async with AsyncExitStack() as stack:
                    incoming, outgoing = await self._streams(stack)
                    tap: Any = Tap(incoming, outgoing, self.over.set, counts_bytes=self._address.transport != MCP)
                    # Results are checked by the caller, in the same way on every protocol.
                    client = Client(
                        nullcontext((tap, tap)),
                        mode="auto" if self.probes else "legacy",
                        validate_tool_results=False,
                        cache=None,
                        middleware=[NotificationFilter(self._notice)],
                    )
                    self.client = await stack.enter_async_context(client)
                    self.version, self.instructions = f"MCP {client.protocol_version}", client.instructions or ""
                    await self._list_tools()
                    self.id = flow.request.headers.get(SESSION_HEADER, "") if flow.request else ""
                    for job in (self._subscribe, self._follow_changes):
                        stack.callback(asyncio.create_task(job()).cancel)
                    await asyncio.sleep(0)  # The subscription must go out before the first call does.
                    self.settled.set()
                    await self.over.wait()
            except httpx2.HTTPStatusError as error:  # Only SSE raises it.
                self.failure = Failure.from_status(error.response.status_code)
            except Exception as error:
                if not self.settled.is_set():
                    detail = await self.exit_report() if self.over.is_set() else None
                    self.failure = flow.failure or Failure("unreachable", detail or describe(error))
            finally:
                self.over.set()
                self.settled.set()

    async def _streams(self, stack: AsyncExitStack) -> tuple[Any, Any]:
        address = self._address
        if address.start:
            process = await address.start()
            self._pipes = pipes = Pipes(process)
            stack.push_async_callback(process.stop)
            return pipes, pipes
        beneath = self._http.transport(faults=address.transport != SSE)
        transport = beneath if address.hosted else MendingTransport(beneath)
        client = HttpClient(transport=transport, headers=address.headers, timeout=None)
        if address.transport == SSE:
            streams = sse_client(
                address.url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_MESSAGE_BYTES
            )
        else:
            streams = streamable_http_client(
                address.url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,  # or one reset would end the client, and every trial with it
            )
        incoming, outgoing = await stack.enter_async_context(streams)
        return incoming, outgoing

    async def _list_tools(self) -> None:
        self._tools_changed.clear()
        tools: list[Json] = []
        cursors: set[str | None] = set()
        cursor = None
        try:
            while cursor not in cursors and len(cursors) < MAX_PAGES:  # The last page leads back to None.
                cursors.add(cursor)
                page = await self.client.list_tools(cursor=cursor)
                tools += [(tool.meta or {})[content.ORIGINAL] for tool in page.tools]
                cursor = page.next_cursor
        except MCPError as error:
            if not self._has_no_tools(error):
                raise
        if tools == self._tools:
            self._tools_changed.clear()  # or a server that announces a change with each listing would keep us here
        else:
            self._tools, self.serves_windtunnel = tools, any(map(content.is_from_windtunnel, tools))
            self._operations.clear()
            self._operations.update({tool["name"]: content.operation_of(self._address.name, tool) for tool in tools})
        if not self._tools_changed.is_set():
            self._tools_are_current.set()

    def _has_no_tools(self, error: MCPError) -> bool:
        """A server with only resources or prompts has no tools/list, and not all say so with the proper code."""
        is_reply = not isinstance(error, ConnectionClosedError) and current().response.status in (200, 400, 404, 405)
        return error.code == types.METHOD_NOT_FOUND or (is_reply and self.client.server_capabilities.tools is None)

    def _notice(self, notification: MCPMessage[Any]) -> MCPMessage[Any]:
        """A filter, unlike a handler, runs before the result that follows the notification is delivered."""
        if notification.method == "notifications/tools/list_changed":
            self._tools_are_current.clear()
            self._tools_changed.set()
        return notification

    async def _subscribe(self) -> None:
        """From the 2026 revision on, a server sends that notification only to those who ask."""
        tools = self.client.server_capabilities.tools
        if tools and tools.list_changed and self.client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with suppress(Exception):  # The server is usable without it.
                async with self.client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        pass

    async def _follow_changes(self) -> None:
        while await self._tools_changed.wait():
            try:
                await self._list_tools()
            except Exception:
                self.is_in_doubt = True
                self._tools_are_current.set()  # The old list is the best that there is.

    async def until_tools_are_current(self) -> None:
        if not self._tools_are_current.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(RELIST_SECONDS):
                    await self._tools_are_current.wait()

    async def answers(self) -> bool:
        """It asks for the tools, since the 2026 revision has no ping."""
        self.is_in_doubt = False
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await self.client.list_tools()
        except Exception:
            self.is_in_doubt = True
            return False
        return True

    async def kill(self) -> None:
        if self._pipes:
            self._pipes.process.kill()
            await self.over.wait()

    async def exit_report(self) -> str | None:
        return await self._pipes.exit_report() if self._pipes else None

    async def close(self) -> None:
        if not self.settled.is_set():
            self.owner.cancel()
        self.over.set()
        if (await asyncio.wait([self.owner], timeout=CLOSE_SECONDS))[1]:
            self.owner.cancel()
