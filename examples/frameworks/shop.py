"""A shop on the MCP SDK. An order is placed each time that it is asked for, unless it comes with an idempotency key.

python shop.py PORT     serves streamable HTTP at http://127.0.0.1:PORT/mcp
"""

import sys
from uuid import uuid4

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

shop = MCPServer("shop", log_level="WARNING")
READ_ONLY = ToolAnnotations(read_only_hint=True)
orders: dict[str, int] = {}


@shop.tool(annotations=READ_ONLY)
async def find_item(name: str) -> dict[str, str]:
    """Look up an item by its name, in the singular."""
    return {"sku": f"{name[0].upper()}-100"}


@shop.tool()
async def place_order(sku: str, count: int, idempotency_key: str = "") -> dict[str, int]:
    """Order some of an item."""
    return {"id": orders.setdefault(idempotency_key or uuid4().hex, len(orders) + 1)}


@shop.tool(annotations=READ_ONLY)
async def count_orders() -> dict[str, int]:
    """How many orders have been placed."""
    return {"orders": len(orders)}


if __name__ == "__main__":
    shop.run("streamable-http", port=int(sys.argv[1]))
