"""A real model as the proxy's upstream: the request goes out under our key, which the agent never sees."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from httpx2 import Headers

from windtunnel.core.http import Http
from windtunnel.core.link import Address
from windtunnel.servers.proxy.messages import Request, Response
from windtunnel.servers.proxy.upstream import HttpUpstream, without_key

_CREDENTIALS = ("authorization", "x-api-key", "api-key")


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
        sent = Headers([each for each in request.headers.multi_items() if each[0] not in self._dropped])
        if request.envelope:
            sent.setdefault("X-Client-Request-Id", request.envelope.trial)
        response = await self._upstream(replace(request, headers=sent))
        kept = (each for each in response.headers.raw if each[0].lower() != b"content-length")
        headers = Headers([(name, without_key(value, self._key)) for name, value in kept])
        if not response.has_events:
            return Response(response.status, headers, without_key(await response.read(), self._key))
        return Response(response.status, headers, self._events(response), response.close)

    async def _events(self, response: Response) -> AsyncGenerator[bytes]:
        async for event in response.events():
            yield without_key(event, self._key)
