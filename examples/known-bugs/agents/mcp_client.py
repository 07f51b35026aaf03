"""Makes one call with the MCP SDK's client, on its default settings."""

import asyncio
import os

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def main() -> None:
    async with streamable_http_client(os.environ["SHOP"]) as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        try:
            await session.call_tool("place_order", {"item": "bolts"})
            print("Status: done")
        except Exception as error:
            print(f"{error}\nStatus: unsure")


asyncio.run(main())
