"""One HTTP exchange on aiohttp's pool and parser.

With a cap on httpx's own pool, hung calls make other trials queue; without, each request scans every connection.
aiohttp's session would repeat what httpx has done (headers, cookies, redirects, decoding) at twice the exchange's cost,
and would send a PUT or a DELETE again, unseen, when a connection closes.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from functools import lru_cache

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from windtunnel.core.errors import Failure
from windtunnel.core.wire.credentials import learn_reply, learn_request
from windtunnel.core.wire.egress import Egress
from windtunnel.core.wire.messages import Request, Response

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 1
"""Shorter than any usual server's (gunicorn's is 2), so that a request never meets a connection that is closing."""
MAX_HEADER_BYTES = 2**16

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)


class Connections:
    def __init__(self) -> None:
        self._pool: aiohttp.TCPConnector | None = None
        self._route = lru_cache(self._new_route)

    async def send(self, origin: str, request: Request) -> Response:
        """`safe` recovery rests on this: a failure of the kind `unreachable` says that nothing was sent."""
        learn_request(request)
        self._pool = self._pool or aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
        try:
            route = self._route(origin, request.egress or Egress())
            connection = await self._pool.connect(route, [], _TIMEOUT)
        except (OSError, ValueError, aiohttp.ClientError, HttpProcessingError) as error:
            raise Failure("unreachable", str(error) or f"no connection in {CONNECT_SECONDS} s") from None
        try:
            with _as_failure():
                response = await _exchange(connection, route, request)
        except BaseException:
            connection.close()
            raise
        learn_reply(response)
        return response

    def _new_route(self, origin: str, egress: Egress) -> aiohttp.ClientRequest:
        """What the pool needs to connect. It holds the headers that follow: the host, and a proxy's password."""
        url = URL(origin, encoded=True)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError(f"not an HTTP address: {origin}")
        return aiohttp.ClientRequest(
            "GET",
            url,
            skip_auto_headers=("accept", "accept-encoding", "user-agent"),
            proxy=egress.proxy_for(url),
            ssl=egress.tls if url.scheme == "https" else True,
        )

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()


async def _exchange(connection: Connection, route: aiohttp.ClientRequest, request: Request) -> Response:
    protocol, headers = connection.protocol, CIMultiDict(route.headers)
    assert protocol is not None
    headers.update(request.headers)
    if request.body or request.method in route.POST_METHODS or "content-length" in headers:
        headers["Content-Length"] = str(len(request.body))
    target = f"{route.url.origin()}{request.path}" if route.proxy and not route.is_ssl() else request.path
    protocol.set_response_params(
        skip_payload=request.method == "HEAD",
        read_until_eof=True,
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
    )
    writer = StreamWriter(protocol, route.loop)
    await writer.write_headers(f"{request.method} {target} HTTP/1.1", headers)
    await writer.write(request.body, drain=False)  # A server may answer before it has read it all.
    head, body = await protocol.read()
    while head.code < 200 and head.code != 101:
        head, body = await protocol.read()
    body.on_eof(connection.release)
    if body.is_eof():  # It is then small, since a full buffer stops the reading.
        return Response(head.code, CIMultiDict(head.headers), body.read_nowait())

    async def chunks() -> AsyncGenerator[bytes]:
        with _as_failure():
            while chunk := await body.readany():
                yield chunk

    async def close() -> None:
        if not body.is_eof():  # or else its connection is back in the pool
            body.set_exception(aiohttp.ClientConnectionError("the connection was closed"))
            connection.close()

    return Response(head.code, CIMultiDict(head.headers), chunks(), close)


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except (OSError, aiohttp.ClientError, HttpProcessingError) as error:
        raise Failure("disconnected", f"the connection broke: {error}") from None
