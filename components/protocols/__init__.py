"""A protocol is a row here, and a link and a codec in this folder. To host services, it needs a front too."""

from windtunnel.components.protocols.http.operations import operation_named
from windtunnel.core.link import Transport
from windtunnel.core.settings.server import Server

MCP = Transport("mcp", f"{__name__}.mcp.link:McpLink", "MCP", front="mcp", path="/mcp", server_key="url")
STDIO = Transport("stdio", MCP.link, "MCP", front="mcp", server_key="command")
SSE = Transport("sse", MCP.link, "MCP")
A2A = Transport(
    "a2a",
    f"{__name__}.a2a.link:A2aLink",
    "A2A",
    front="a2a.front",
    path="/",
    server_key="agent",
    proxy_front="a2a:A2aFront",
    reaches_agents=True,
)
HTTP = Transport(
    "http",
    f"{__name__}.http.link:HttpLink",
    "plain HTTP",
    server_key="http",
    proxy_front="http_api:HttpFront",
    lists_operations=False,
    operation_named=operation_named,
)
OFFICIAL_REGISTRY = Transport("official", f"{__name__}.registry.link:OfficialRegistryLink")
LOCAL = Transport("local", f"{__name__}.local:LocalLink")

TRANSPORTS = (MCP, STDIO, SSE, A2A, HTTP, OFFICIAL_REGISTRY, LOCAL)
HOSTABLE = {each.name: each for each in TRANSPORTS if each.front or each is LOCAL}
"""Those over which we can serve a service: the values of `protocol.wire`."""


def transport_of(server: Server) -> Transport:
    """For a third party's server, which always speaks its own protocol."""
    return SSE if server.is_sse else next(each for each in TRANSPORTS if each.server_key == server.kind)
