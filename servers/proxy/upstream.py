"""A server on HTTP as the proxy's upstream."""

import base64
import re
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import suppress

import httpx2

from windtunnel.core.faults.http import as_failure
from windtunnel.core.http import Http
from windtunnel.core.wire.connections import Incoming
from windtunnel.servers.proxy.messages import Request, Response

MAX_REDIRECTS = 3
"""Only those to the same origin are followed, such as /mcp to /mcp/."""
MIN_KEY_LENGTH = 6
"""A shorter one, such as `none`, is no secret, and would match ordinary text."""
_CREDENTIAL = re.compile("authorization|key|token|secret")
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade"}
)
_NOT_SENT = _HOP_BY_HOP | {"host", "content-length", "expect"}
_OF_ENCODED_BODY = _HOP_BY_HOP | {"content-length", "content-encoding"}


class HttpUpstream:
    """A request's path is put after `url`, so it can name no other host. `headers` replace the agent's."""

    def __init__(self, http: Http, url: str, headers: Mapping[str, str], *, follows_redirects: bool = False) -> None:
        self._connections = http.connections
        self._redirects = MAX_REDIRECTS if follows_redirects else 0
        parts = httpx2.URL(url)
        self._origin = f"{parts.scheme}://{parts.netloc.decode()}"
        self._path, _, self._query = parts.raw_path.decode().partition("?")
        own = {"accept-encoding": "identity"}
        if parts.userinfo:
            own["authorization"] = "Basic " + base64.b64encode(f"{parts.username}:{parts.password}".encode()).decode()
        self._headers = own | {name.lower(): value for name, value in headers.items()}
        self._replaced = _NOT_SENT | self._headers.keys()
        keys = (value.rpartition(" ")[2] for name, value in self._headers.items() if _CREDENTIAL.search(name))
        self._keys = [key.encode() for key in keys]

    async def __call__(self, request: Request) -> Response:
        headers = [each for each in request.headers.multi_items() if each[0] not in self._replaced]
        headers += self._headers.items()
        target = self._target(request.path)
        for redirects_left in range(self._redirects, -1, -1):
            try:
                reply = await self._connections.send(request.method, self._origin + target, headers, request.body)
            except httpx2.RequestError as error:
                raise as_failure(error) from None
            moved = self._on_this_origin(target, reply.headers.get("location"))
            if not (moved and redirects_left and reply.status in (307, 308)):
                break
            await reply.aclose()
            target = moved
        response = _response(reply)
        if moved and moved.startswith(own_path := self._path.rstrip("/")):  # The agent would leave the proxy.
            response.headers["location"] = request.base_url + moved.removeprefix(own_path)
        return await self._without_keys(response) if self._keys and response.status in (400, 401, 403) else response

    def _target(self, asked: str) -> str:
        path, _, query = asked.partition("?")
        queries = "&".join(dict.fromkeys(filter(None, [self._query, query])))
        return (self._path.rstrip("/") + path if path else self._path) + (f"?{queries}" if queries else "")

    def _on_this_origin(self, target: str, location: str | None) -> str | None:
        """The path and query that a Location leads to."""
        if location:
            with suppress(httpx2.InvalidURL):
                moved = httpx2.URL(self._origin + target).join(location)
                if f"{moved.scheme}://{moved.netloc.decode()}" == self._origin:
                    return moved.raw_path.decode()
        return None

    async def _without_keys(self, response: Response) -> Response:
        body = await response.read()
        for key in self._keys:
            body = without_key(body, key)
        response.headers.pop("content-length", None)
        return Response(response.status, response.headers, body)


def without_key(sent: bytes, key: bytes) -> bytes:
    """A server may quote a key that it refuses."""
    return sent.replace(key, b"[secret]") if len(key) >= MIN_KEY_LENGTH else sent


def _response(reply: Incoming) -> Response:
    is_encoded = "content-encoding" in reply.headers
    left_out = _OF_ENCODED_BODY if is_encoded else _HOP_BY_HOP
    headers = httpx2.Headers([each for each in reply.raw_headers if each[0].decode().lower() not in left_out])
    if (body := reply.whole()) is not None:
        return Response(reply.status, headers, body)
    chunks = httpx2.Response(200, headers=reply.raw_headers, stream=reply).aiter_bytes() if is_encoded else reply
    return Response(reply.status, headers, _with_failures(chunks), reply.aclose)


async def _with_failures(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes]:
    try:
        async for chunk in chunks:
            yield chunk
    except httpx2.RequestError as error:
        raise as_failure(error) from None
