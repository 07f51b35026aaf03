"""A third party's MCP server on HTTP as an upstream that takes any revision, with or without `initialize`."""

from windtunnel.components.protocols.mcp.jsonrpc import SESSION_HEADER, is_request, is_stateless
from windtunnel.core.base import Json
from windtunnel.core.link import Address
from windtunnel.core.network import Network
from windtunnel.core.wire.messages import Request, Response
from windtunnel.core.wire.upstream import HttpUpstream
from windtunnel.servers.proxy.mcp.bridge import Bridge
from windtunnel.servers.proxy.mcp.link_channel import LinkChannel

_NOT_UNDERSTOOD = (400, 404, 406, 422)


class HttpServer:
    """Every request is forwarded. What the server refuses for its revision, or for want of a session, goes by link."""

    def __init__(self, network: Network, address: Address) -> None:
        self._link = network.link(address)
        self._direct = HttpUpstream(network.http, address.url, address.headers, follows_redirects=True)
        self._by_link = Bridge(LinkChannel(network, address))
        self._link_sessions: set[str] = set()

    async def __call__(self, request: Request) -> Response:
        client = request.headers.get(SESSION_HEADER)
        if client in self._link_sessions:
            return await self._by_link(request)
        response = await self._direct(request)
        if client or response.status not in _NOT_UNDERSTOOD or not self._is_of_another_revision(request.json):
            return response
        await response.aclose()
        response = await self._by_link(request)
        if SESSION_HEADER in response.headers:
            self._link_sessions.add(response.headers[SESSION_HEADER])
        return response

    def _is_of_another_revision(self, message: Json) -> bool:
        """A client whose `server/discover` is refused falls back by itself, and then gets all that the server has."""
        if not is_request(message) or message["method"] == "server/discover":
            return False
        server_is_stateless = self._link.version >= "MCP 2026"
        if message["method"] == "initialize":
            return server_is_stateless
        return message["method"] in ("tools/list", "tools/call") and not (server_is_stateless and is_stateless(message))
