"""One HTTP exchange on aiohttp's pool and parser.

With a cap on httpx's own pool, hung calls make other trials queue; without, each request scans every connection.
aiohttp's session would repeat what httpx has done (headers, cookies, redirects, decoding) at twice the exchange's cost,
and would send a PUT or a DELETE again, unseen, when a connection closes.
"""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from windtunnel.core.link import is_loopback

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 4
"""Shorter than any usual server's, so that a request never meets a connection that is being closed."""
MAX_HEADER_BYTES = 2**16

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)


class Incoming(httpx2.AsyncByteStream):
    """A reply whose head has come. To iterate is to read its body, as it was sent."""

    def __init__(self, head: RawResponseMessage, body: aiohttp.StreamReader, connection: Connection) -> None:
        self.status, self.headers, self.raw_headers = head.code, head.headers, head.raw_headers
        self._body = body
        self._connection = connection
        body.on_eof(connection.release)

    def whole(self) -> bytes | None:
        """The body, if all of it has come, unencoded. It is then small, since a full buffer stops the reading."""
        is_plain = "content-length" in self.headers and "content-encoding" not in self.headers
        return self._body.read_nowait() if is_plain and self._body.is_eof() else None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while chunk := await self._body.readany():
                yield chunk

    async def aclose(self) -> None:
        if not self._body.is_eof():  # or else its connection is back in the pool
            self._body.set_exception(aiohttp.ClientConnectionError("Connection closed"))
            self._connection.close()


class Connections:
    def __init__(self) -> None:
        self._pool: aiohttp.TCPConnector | None = None
        self._route = lru_cache(_route)

    async def send(self, method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> Incoming:
        """The errors are httpx's. `safe` recovery rests on this: a `ConnectError` says that nothing was sent."""
        self._pool = self._pool or aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
        try:
            route = self._route(url)
            connection = await self._pool.connect(route, [], _TIMEOUT)
        except (OSError, ValueError, aiohttp.ClientError, HttpProcessingError) as error:
            raise httpx2.ConnectError(str(error) or f"no connection in {CONNECT_SECONDS} s") from None
        try:
            with _as_httpx_errors():
                return await _exchange(connection, route, method, headers, body)
        except BaseException:
            connection.close()
            raise

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()


async def _exchange(
    connection: Connection, route: aiohttp.ClientRequest, method: str, given: Iterable[tuple[str, str]], body: bytes
) -> Incoming:
    protocol, headers = connection.protocol, CIMultiDict(route.headers)
    assert protocol is not None
    headers.update(given)
    if body or method in route.POST_METHODS:
        headers["Content-Length"] = str(len(body))
    target = route.url if route.proxy and not route.is_ssl() else route.url.raw_path_qs
    protocol.set_response_params(
        skip_payload=method == "HEAD", read_until_eof=True, auto_decompress=False, max_field_size=MAX_HEADER_BYTES
    )
    writer = StreamWriter(protocol, route.loop)
    await writer.write_headers(f"{method} {target} HTTP/1.1", headers)
    await writer.write(body, drain=False)  # A server may answer before it has read it all.
    head, rest = await protocol.read()
    while head.code in (100, 102, 103):
        head, rest = await protocol.read()
    return Incoming(head, rest, connection)


def _route(address: str) -> aiohttp.ClientRequest:
    """What the pool needs to connect. It holds the headers that follow from that: the host, and a proxy's password."""
    url = URL(address, encoded=True)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(f"not an HTTP address: {url.with_user(None) if url.host else url}")
    proxy = None if is_loopback(url.host) or proxy_bypass(url.host) else getproxies().get(url.scheme)
    return aiohttp.ClientRequest(
        "GET",
        url.with_user(None),  # httpx has made a header of the user and password.
        skip_auto_headers=("accept", "accept-encoding", "user-agent"),
        proxy=URL(proxy) if proxy else None,
        ssl=httpx2.create_ssl_context() if url.scheme == "https" else True,  # 20 ms, which plain HTTP need not pay
    )


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise httpx2.ReadError(str(error)) from None
    except (aiohttp.ClientError, HttpProcessingError) as error:
        raise httpx2.RemoteProtocolError(str(error)) from None
