"""An MCP server on the official SDK, which answers in event streams. Usage: mcp_stand_in.py PORT"""

import sys

from mcp.server import MCPServer

server = MCPServer("shop")
orders: list[str] = []


@server.tool()
def place_order(item: str) -> str:
    orders.append(item)
    return "Placed."


@server.tool()
def list_orders() -> list[str]:
    return orders


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
