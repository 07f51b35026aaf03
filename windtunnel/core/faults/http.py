"""Faults on HTTP. This transport sits under every SDK, so each meets a fault as it would on a bad network."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx2

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, describe
from windtunnel.core.faults.primitives import Cut, Drop, Hang, Refuse, Rewrite, Unreachable
from windtunnel.core.faults.wire import Wire, current
from windtunnel.core.text import json_or_text


class FaultTransport(httpx2.AsyncBaseTransport):
    """Enacts the current attempt's injection, and notes on its wire what passed and what failed."""

    def __init__(self, inner: httpx2.AsyncBaseTransport) -> None:
        self._inner = inner

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        wire = current()
        wire.status = wire.broken = None
        try:
            response = await self._exchange(request, wire)
        except httpx2.TransportError as error:
            wire.broken = as_failure(error)
            raise
        wire.count()
        if response.status_code >= 400:
            wire.status, wire.retry_after = response.status_code, retry_after(response.headers)
        if response.is_closed:
            wire.count(len(response.content), messages=0)
        else:
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Watched(response.stream, wire)
        return response

    async def _exchange(self, request: httpx2.Request, wire: Wire) -> httpx2.Response:
        is_the_call = not wire.taken  # and not a poll or a notification that follows it
        injection = wire.take()
        if isinstance(injection.request, Unreachable):
            raise httpx2.ConnectError("All connection attempts failed")
        wire.count(int(request.headers.get("content-length", 0)))
        match injection.request:
            case Hang():
                await asyncio.Event().wait()
            case Drop():
                raise httpx2.ReadError("Connection reset by peer")
            case Refuse() as refusal:
                return _refused(refusal)

        if is_the_call:
            for name, value in wire.headers.items():
                request.headers[name] = value
            wire.accepted = None
        response = await self._inner.handle_async_request(request)
        if is_the_call and response.has_redirect_location:
            wire.taken = wire.accepted = False  # The server has not done the work yet: the next request is the call.
            return response
        if injection.reply is None:
            return response
        try:
            body = await response.aread()
        finally:
            await response.aclose()
        response.request = request
        wire.keep(_messages(response), response.status_code)
        match injection.reply:
            case Hang():
                await asyncio.Event().wait()
            case Refuse() as refusal:
                return _refused(refusal)
            case Cut() as cut:
                return _like(response, _Body(body[: len(body) // 2], cut))
            case Rewrite() as rewrite:
                return _like(response, _Body(_rewritten(response, rewrite).encode()))
        raise httpx2.RemoteProtocolError("Server disconnected without sending a response.")


def _refused(refusal: Refuse) -> httpx2.Response:
    headers = {} if refusal.retry_after is None else {"retry-after": f"{refusal.retry_after:g}"}
    return httpx2.Response(refusal.status, headers=headers, stream=_Body(refusal.phrase.encode()))


def _like(response: httpx2.Response, body: httpx2.AsyncByteStream) -> httpx2.Response:
    headers = {key: value for key, value in response.headers.items() if key == "content-type"}
    return httpx2.Response(response.status_code, headers=headers, stream=body)


def _is_event_stream(response: httpx2.Response) -> bool:
    return bool(response.headers.get("content-type", "").startswith("text/event-stream"))


def _messages(response: httpx2.Response) -> list[Json]:
    if _is_event_stream(response):
        return [json_or_text(event.data) for event in httpx2.EventSource(response, max_event_size=None)]
    return [json_or_text(response.text)]


def _rewritten(response: httpx2.Response, rewrite: Rewrite) -> str:
    def apply(text: str) -> str:
        return json.dumps(rewrite.apply(json_or_text(text)))

    if _is_event_stream(response):
        return re.sub(r"(?m)(?<=^data:) ?\{[^\r\n]*", lambda event: apply(event[0]), response.text)
    return apply(response.text)


def retry_after(headers: httpx2.Headers) -> float | None:
    """The header in seconds, be it a number or a date."""
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def as_failure(error: httpx2.RequestError) -> Failure:
    never_sent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
    return Failure("unreachable" if never_sent else "disconnected", describe(error))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, content: bytes, cut: Cut | None = None) -> None:
        self._content = content
        self._cut = cut

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._content
        if self._cut and self._cut.stalls:
            await asyncio.Event().wait()
        if self._cut:
            raise httpx2.RemoteProtocolError("peer closed connection without sending complete message body")


class _Watched(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, wire: Wire) -> None:
        self._stream = stream
        self._wire = wire

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._wire.count(len(chunk), messages=0)
                yield chunk
        except httpx2.TransportError as error:
            self._wire.broken = as_failure(error)
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()
