"""The HTTP client that the SDKs are given, and its replies: httpx's own, in fewer steps where that changes nothing."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

import httpx2
from pydantic_core import to_json

from windtunnel.core.errors import Failure
from windtunnel.core.faults.wire import current
from windtunnel.core.link import MAX_MESSAGE_BYTES


class HttpClient(httpx2.AsyncClient):
    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        """Nearly every call is a plain POST of JSON, for which httpx would walk the headers a dozen times."""
        headers = dict(parts.get("headers") or ())
        names = set(map(str.lower, headers))
        body = parts.get("content") if parts.get("json") is None else to_json(parts["json"])
        is_plain = not (self.cookies or any(map(parts.get, ("params", "cookies", "data", "files"))))
        if not (is_plain and isinstance(body, bytes) and "content-type" in names):
            return super().build_request(method, url, **parts)
        defaults = [(name, value) for name, value in self.headers.raw if name.decode().lower() not in names]
        merged: list[Any] = [*defaults, *headers.items(), ("Content-Length", str(len(body)))]
        stream, extensions = httpx2.ByteStream(body), parts.get("extensions")
        return httpx2.Request(method, url, headers=merged, stream=stream, extensions=extensions)


class WholeResponse(httpx2.Response):
    """One that came unencoded and in one piece. `content=` would put it through httpx's decoders all the same."""

    def __init__(self, status: int, headers: Sequence[tuple[bytes, bytes]], body: bytes) -> None:
        super().__init__(status, headers=headers, stream=httpx2.ByteStream(body))
        self._content = body
        self.is_closed = self.is_stream_consumed = True

    def aiter_raw(self, chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        return self.aiter_bytes(chunk_size)


class BoundedResponse(httpx2.Response):
    """It counts the bytes as decoded, since a small compressed reply can unpack into a huge one."""

    async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        size = 0
        async with aclosing(super().aiter_bytes(chunk_size)) as chunks:
            async for chunk in chunks:
                yield chunk
                if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                    problem = f"it sent a reply over the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
                    current().broken = Failure("malformed", problem)
                    raise httpx2.RemoteProtocolError(problem)
