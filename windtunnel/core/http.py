"""The HTTP connections that every link shares."""

from collections.abc import Mapping

import httpx2

from windtunnel.core.faults.http import FaultTransport
from windtunnel.core.http_client import BoundedResponse, HttpClient, WholeResponse
from windtunnel.core.wire.connections import Connections


class Http:
    def __init__(self) -> None:
        self.connections = Connections()
        """The proxy sends on them itself, since httpx's objects would double its cost."""

    def transport(self, *, faults: bool = True) -> httpx2.AsyncBaseTransport:
        transport = _Transport(self.connections)
        return FaultTransport(transport) if faults else transport

    def client(self, headers: Mapping[str, str] | None = None, *, faults: bool = True) -> httpx2.AsyncClient:
        """Each SDK gets a client of its own, because some add headers to it. Callers bound each attempt themselves."""
        return HttpClient(transport=self.transport(faults=faults), headers=headers, timeout=None)

    async def close(self) -> None:
        await self.connections.close()


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers, body = request.headers.multi_items(), await request.aread()
        reply = await self._connections.send(request.method, str(request.url), headers, body)
        if (content := reply.whole()) is not None:
            return WholeResponse(reply.status, reply.raw_headers, content)
        is_events = reply.headers.get("content-type", "").startswith("text/event-stream")
        kind = httpx2.Response if is_events and request.method == "GET" else BoundedResponse  # Its reader limits each.
        return kind(reply.status, headers=reply.raw_headers, stream=reply)
