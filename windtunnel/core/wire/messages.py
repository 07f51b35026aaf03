"""HTTP requests and responses, as links and the proxy both hold them."""

import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from math import ceil
from typing import Self, TypeAlias

from multidict import CIMultiDict

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, FailureKind
from windtunnel.core.link import Envelope
from windtunnel.core.wire import sse
from windtunnel.core.wire.bodies import check_size, decode, decompress, decompress_stream, encode
from windtunnel.core.wire.egress import Egress

Headers: TypeAlias = CIMultiDict[str]

MAX_REDIRECTS = 5
"""Only those to the same origin are followed, such as /mcp to /mcp/."""
STATUS_BY_KIND: dict[FailureKind, int] = {
    "denied": 401,
    "timeout": 408,
    "rate_limited": 429,
    "internal": 500,
    "unavailable": 503,
}
"""An upstream of our own has a `Failure` where a server would have a response, and answers with this status."""


@dataclass
class Request:
    method: str
    path: str
    """It includes the query, as the caller wrote it. It follows the upstream's own URL."""
    headers: Headers = field(default_factory=CIMultiDict)
    body: bytes = b""
    base_url: str = ""
    """An outside agent's address for the server, which `path` follows."""
    envelope: Envelope | None = None
    """Only an attempt at a call has one. Only an upstream of our own reads it."""
    egress: Egress | None = None
    """Only a request that was intercepted on its way to the server has one. It goes on as the agent sent it."""

    @property
    def bare_path(self) -> str:
        """The path without its query."""
        return self.path.partition("?")[0]

    @cached_property
    def content(self) -> bytes | None:
        """The body without its Content-Encoding. None if that can't be undone."""
        with suppress(Failure):
            return decompress(self.body, self.headers)
        return None

    @cached_property
    def json(self) -> Json:
        """The content as JSON, or else as text."""
        return decode(self.body if self.content is None else self.content)

    def with_json(self, value: Json) -> "Request":
        return replace(self, headers=without(self.headers, "content-encoding"), body=encode(value))


@dataclass
class Response:
    status: int = 200
    headers: Headers = field(default_factory=CIMultiDict)
    body: bytes | AsyncIterable[bytes] = b""
    close: Callable[[], Awaitable[object]] | None = None
    """Frees what a streamed body holds, whether or not it was read."""

    @classmethod
    def json(cls, value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Self:
        return cls(status, CIMultiDict({"content-type": "application/json", **(headers or {})}), encode(value))

    @classmethod
    def error(cls, status: int, message: str, wait: float | None = None) -> Self:
        # HTTP allows only whole seconds. The models' SDKs prefer the second header.
        headers = {} if wait is None else {"retry-after": str(ceil(wait)), "retry-after-ms": str(round(wait * 1000))}
        return cls.json({"error": {"message": message}}, status, headers)

    @classmethod
    def stream(cls, events: AsyncGenerator[bytes], headers: Mapping[str, str] | None = None) -> Self:
        own = {"content-type": "text/event-stream", "cache-control": "no-cache"}
        return cls(200, CIMultiDict({**own, **(headers or {})}), events, events.aclose)

    @property
    def has_events(self) -> bool:
        return self.headers.get("content-type", "").lower().startswith("text/event-stream")

    def decompressed(self) -> "Response":
        if "content-encoding" not in self.headers:
            return self
        headers = without(self.headers, "content-encoding", "content-length")
        return replace(self, headers=headers, body=decompress_stream(self.chunks(), self.headers))

    async def chunks(self) -> AsyncGenerator[bytes]:
        if isinstance(self.body, bytes):
            yield self.body
        else:
            async for chunk in self.body:
                yield chunk

    def events(self) -> AsyncGenerator[bytes]:
        return sse.split(self.decompressed().chunks())

    async def read(self) -> bytes:
        """The whole body, decompressed."""
        whole = bytearray()
        try:
            async for chunk in self.decompressed().chunks():
                whole += chunk
                check_size(len(whole))
        finally:
            await self.aclose()
        return bytes(whole)

    def with_body(self, body: bytes | AsyncIterable[bytes]) -> "Response":
        """Return the response with another body, which is not compressed."""
        return replace(self, headers=without(self.headers, "content-encoding", "content-length"), body=body)

    async def edited(self, edit: Callable[[Json], Json]) -> "Response":
        """Change the body, or the data of each event. What `edit` returns as it came keeps its bytes."""
        if self.has_events:
            return self.with_body(sse.edited(event, edit) async for event in self.events())
        before = decode(body := await self.read())
        return self.with_body(body if (after := edit(before)) is before else encode(after))

    async def aclose(self) -> None:
        if self.close:
            await self.close()


Upstream: TypeAlias = Callable[[Request], Awaitable[Response]]
"""Where requests are sent. It raises `Failure`, also from a body, where a connection would break."""


def is_below(path: str, folder: str) -> bool:
    """Whether the path is the folder itself, or lies in it. The folder has no closing slash."""
    return f"{path}/".startswith(f"{folder}/")


def without(headers: Headers, *names: str) -> Headers:
    kept = headers.copy()
    for name in names:
        kept.popall(name, None)
    return kept


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The header in seconds, be it a number or a date."""
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
