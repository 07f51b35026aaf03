"""Keeping the reply to a write coming after its caller has hung up. It still tells us whether the server did it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from windtunnel.core.wire.flow import Flow
from windtunnel.core.wire.messages import Request, Response, Upstream

Coming: TypeAlias = Callable[[], Awaitable[Response]]


async def send_overheard(
    flow: Flow, request: Request, upstream: Upstream, read: Callable[[Flow, Request, Coming], Awaitable[None]]
) -> Response:
    """Send the request. If the caller gives up, what is to come of the reply goes to `flow.late`, for `read`."""
    if flow.late is None or flow.codec.is_cancelled_by_hanging_up(request):
        return await upstream(request)

    def leave(response: Coming) -> bool:
        # A caller may come back for a stream that can be resumed, and the server would then find us on it.
        if flow.late is None or not flow.lacks_reply or flow.codec.is_unfinished or flow.codec.awaits_caller:
            return False
        flow.late.put_nowait(flow.deferred(lambda later: read(later, request, response)))
        return True

    sending = asyncio.ensure_future(upstream(request))
    try:
        response = await asyncio.shield(sending)
    except asyncio.CancelledError:
        if not leave(lambda: sending):
            sending.cancel()
        raise
    if not response.has_events:
        return response
    stream = _Stream(flow, response)

    async def close() -> None:
        if not leave(stream.from_the_start):
            await stream.close()

    return replace(response, body=stream.chunks(), close=close)


class _Stream:
    """A stream of events that outlasts a reader who is cancelled."""

    def __init__(self, flow: Flow, response: Response) -> None:
        self._flow, self._response, self._rest = flow, response, response.chunks()
        self._seen: list[bytes] = []
        self._next: asyncio.Future[bytes | None] | None = None

    async def chunks(self) -> AsyncGenerator[bytes]:
        for seen in self._seen[:]:
            yield seen
        while True:
            self._next = self._next or asyncio.ensure_future(anext(self._rest, None))
            chunk, self._next = await asyncio.shield(self._next), None
            if chunk is None:
                return
            if self._flow.lacks_reply:
                self._seen.append(chunk)
            yield chunk

    async def from_the_start(self) -> Response:
        return replace(self._response, body=self.chunks(), close=self.close)

    async def close(self) -> None:
        if self._next:
            self._next.cancel()
            await asyncio.gather(self._next, return_exceptions=True)
        await self._response.aclose()
