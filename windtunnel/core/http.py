"""The HTTP connections that every link shares."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from yarl import URL

from windtunnel.core.faults.http import FaultTransport
from windtunnel.core.http_client import BoundedResponse, HttpClient, WholeResponse
from windtunnel.core.link import is_loopback

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 4
"""Shorter than any usual server's, so that a request never meets a connection that is being closed."""
MAX_HEADER_BYTES = 2**16


class Http:
    def __init__(self) -> None:
        self._connections = _Connections()
        self.send = self._connections.send

    def transport(self, *, faults: bool = True) -> httpx2.AsyncBaseTransport:
        return FaultTransport(self._connections) if faults else self._connections

    def client(self, headers: Mapping[str, str] | None = None, *, faults: bool = True) -> httpx2.AsyncClient:
        """Each SDK gets a client of its own, because some add headers to it. Callers bound each attempt themselves."""
        return HttpClient(transport=self.transport(faults=faults), headers=headers, timeout=None)

    async def close(self) -> None:
        await self._connections.close_all()


class _Connections(httpx2.AsyncBaseTransport):
    """The SDKs' requests, carried by aiohttp.

    With a cap on httpx's own pool, hung calls make other trials queue; without, each request scans every connection.
    It also costs more CPU, which would be noise in every latency.
    """

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._route = lru_cache(_route)

    async def send(self, method: str, url: str, headers: list[tuple[str, str]], body: bytes) -> aiohttp.ClientResponse:
        """The proxy calls this itself, since httpx's objects would double its cost. The errors are httpx's."""
        self._session = self._session or _new_session()
        with _as_httpx_errors():
            return await self._session.request(
                method, headers=headers, data=body or None, allow_redirects=False, **self._route(url)
            )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        reply = await self.send(request.method, str(request.url), request.headers.multi_items(), await request.aread())
        if has_come_whole(reply):
            return WholeResponse(reply.status, reply.raw_headers, reply.content.read_nowait())
        is_subscription = request.method == "GET" and reply.content_type == "text/event-stream"
        kind = httpx2.Response if is_subscription else BoundedResponse  # Its reader limits each event.
        return kind(reply.status, headers=reply.raw_headers, stream=ReplyBody(reply))

    async def close_all(self) -> None:
        """Not `aclose`, which each SDK calls when it closes its own client."""
        if self._session:
            await self._session.close()


def has_come_whole(reply: aiohttp.ClientResponse) -> bool:
    """If so, it is small: aiohttp stops reading when its buffer is full."""
    return reply.content.is_eof() and reply.content_length is not None and "content-encoding" not in reply.headers


def _new_session() -> aiohttp.ClientSession:
    """Headers, cookies and decoding are left to httpx."""
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
        skip_auto_headers=("accept", "content-type", "user-agent"),
    )
    session._retry_connection = False  # It would send a PUT or a DELETE again, unseen, when a connection closes.
    return session


def _route(address: str) -> dict[str, Any]:
    """Loading the certificates takes 20 ms or more, which plain HTTP need not pay."""
    url = URL(address, encoded=True).with_user(None)  # httpx has made a header of the user and password.
    direct = is_loopback(url.host or "") or proxy_bypass(url.host or "")
    proxy = None if direct else getproxies().get(url.scheme)
    return {"url": url, "proxy": proxy, "ssl": httpx2.create_ssl_context() if url.scheme == "https" else True}


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    """`safe` recovery rests on this: only a `ConnectError` says that the request surely was not sent."""
    try:
        yield
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
        raise httpx2.ConnectError(str(error)) from None
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
        raise httpx2.ConnectError(f"not an HTTP address: {error}") from None
    except OSError as error:
        raise httpx2.ReadError(str(error)) from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        raise httpx2.RemoteProtocolError(str(error)) from None


class ReplyBody(httpx2.AsyncByteStream):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while chunk := await self._reply.content.readany():
                yield chunk

    async def aclose(self) -> None:
        self._reply.close()  # A reply that came whole has given its connection back already.
