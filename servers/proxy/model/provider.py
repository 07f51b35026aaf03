"""A real model as the proxy's upstream: the request goes out under our key, which the agent never sees."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from multidict import CIMultiDict

from windtunnel.core.link import Address
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.messages import Request, Response, without
from windtunnel.core.wire.upstream import HttpUpstream, without_key

_CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Provider:
    def __init__(self, http: Http, address: Address, *, agent_has_key: bool) -> None:
        """A deployed agent may bring a key of its own, which is sent on if we have none."""
        [credential] = address.headers.values()
        self._key = credential.removeprefix("Bearer ").encode()
        keeps_agents = agent_has_key and self._key == b"none"
        self._dropped = () if keeps_agents else _CREDENTIALS
        self._upstream = HttpUpstream(http, address.url, {} if keeps_agents else address.headers)

    async def __call__(self, request: Request) -> Response:
        """A whole reply is read here, and a stream is not."""
        sent = without(request.headers, *self._dropped)
        if request.envelope:
            sent.setdefault("X-Client-Request-Id", request.envelope.trial)
        response = await self._upstream(replace(request, headers=sent))
        body = self._events(response) if response.has_events else without_key(await response.read(), self._key)
        response = response.with_body(body)
        headers = ((name, value.encode(errors="replace")) for name, value in response.headers.items())
        response.headers = CIMultiDict((name, without_key(value, self._key).decode()) for name, value in headers)
        return response

    async def _events(self, response: Response) -> AsyncGenerator[bytes]:
        async for event in response.events():
            yield without_key(event, self._key)
