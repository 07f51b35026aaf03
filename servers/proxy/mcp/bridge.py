"""MCP's streamable HTTP, in every revision, in front of a server that does not speak it itself."""

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Protocol

from mcp_types import INVALID_REQUEST, PARSE_ERROR
from mcp_types.methods import CACHEABLE_METHODS

from windtunnel.components.protocols.mcp.jsonrpc import SESSION_HEADER, error, is_stateless
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.wire.messages import STATUS_BY_KIND, Request, Response
from windtunnel.core.wire.sse import as_event


class Channel(Protocol):
    """JSON-RPC messages to and from one server. `client` is the agent's session id, or empty if it has none."""

    def ask(self, client: str, message: Json, request: Request) -> AsyncGenerator[Json]:
        """Send the message that came in the request. Yield what the server sends about it, ending with its response."""

    async def tell(self, client: str, message: Json) -> None:
        """Send a notification, or a response."""

    def listen(self, client: str) -> AsyncGenerator[Json] | None:
        """What the server sends by itself. None if it never does."""

    def forget(self, client: str) -> None: ...


class Bridge:
    """An upstream. It gives out session ids but never requires one."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def __call__(self, request: Request) -> Response:
        client = request.headers.get(SESSION_HEADER, "")
        if request.method == "GET" and (messages := self._channel.listen(client)):
            return Response.stream(_events(messages))
        if request.method == "DELETE" and client:
            self._channel.forget(client)
            return Response()
        if request.method != "POST":
            return Response.json(error(None, INVALID_REQUEST, "Method not allowed"), 405, {"allow": "POST"})
        try:
            match message := request.json:
                case {"id": _, "method": str()}:
                    return await self._answer(client, message, request)
                case {"method": str()} | {"id": _}:
                    await self._channel.tell(client, message)
                    return Response(202)
        except Failure as failure:
            if failure.kind not in STATUS_BY_KIND:
                raise
            return Response.error(STATUS_BY_KIND[failure.kind], str(failure), failure.retry_after)
        code = PARSE_ERROR if isinstance(message, str) else INVALID_REQUEST
        return Response.json(error(None, code, "The body is not one JSON-RPC message"), 400)

    async def _answer(self, client: str, message: Json, request: Request) -> Response:
        client = secrets.token_hex(16) if message["method"] == "initialize" else client
        headers = {SESSION_HEADER: client} if client else {}
        replies = self._channel.ask(client, message, request)
        if is_stateless(message):
            replies = _stamped(replies, message["method"])
        reply = await anext(replies)
        if "method" in reply and "text/event-stream" in request.headers.get("accept", ""):
            return Response.stream(_events(replies, reply), headers)
        async with aclosing(replies):
            while "method" in reply:
                reply = await anext(replies)
        return Response.json(reply, headers=headers)


async def _stamped(replies: AsyncGenerator[Json], method: str) -> AsyncGenerator[Json]:
    """With the fields that a result of the stateless revision must have, where the server's revision has none."""
    stamp = {"resultType": "complete"} | ({"ttlMs": 0, "cacheScope": "private"} if method in CACHEABLE_METHODS else {})
    async with aclosing(replies):
        async for reply in replies:
            yield reply | {"result": stamp | reply["result"]} if isinstance(reply.get("result"), dict) else reply


async def _events(messages: AsyncGenerator[Json], *first: Json) -> AsyncGenerator[bytes]:
    async with aclosing(messages):
        for message in first:
            yield as_event(message, "message")
        async for message in messages:
            yield as_event(message, "message")
