"""Mending the text of a message that no strict JSON parser would read.

A JavaScript server that cuts a string in the middle of an emoji sends half of a surrogate pair, and one that cuts bytes
sends invalid UTF-8. Their own clients read both. Here each becomes U+FFFD, and a message that parses is left alone.
"""

import re
from collections.abc import AsyncIterator

import httpx2

from windtunnel.core.base import Json
from windtunnel.core.text import json_or_text

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(?P<lone>u(?i:d[89a-f][\da-f]{2}))|.)")


def mended(text: str) -> str:
    if not _SURROGATE.search(text):
        return text
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["lone"] else escape[0], text)


def _mended_bytes(data: bytes | bytearray) -> bytes:
    return mended(data.decode(errors="replace")).encode()


def value_in(text: str) -> Json:
    """The JSON that a part's text holds, or else that very text."""
    whole = mended(text)
    return text if (value := json_or_text(whole)) is whole else value


class MendingTransport(httpx2.AsyncBaseTransport):
    """It sits under the SDKs, since they parse the replies themselves."""

    def __init__(self, inner: httpx2.AsyncBaseTransport) -> None:
        self._inner = inner

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._inner.handle_async_request(request)
        if response.is_closed and _mended_bytes(response.content) == response.content:
            return response
        response.request = request
        headers = [each for each in response.headers.raw if each[0].lower() != b"content-encoding"]
        return httpx2.Response(response.status_code, headers=headers, stream=_Lines(response))


class _Lines(httpx2.AsyncByteStream):
    """Passes on whole lines, since neither a character nor an escape spans two."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = bytearray()
        async for chunk in self._response.aiter_bytes():
            if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
                yield _mended_bytes(held + chunk[:end])
                held.clear()
            held += chunk[end:]
        yield _mended_bytes(held)

    async def aclose(self) -> None:
        await self._response.aclose()
