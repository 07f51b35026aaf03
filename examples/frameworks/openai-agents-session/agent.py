"""The OpenAI Agents SDK, with a session. Usage: agent.py MCP_URL REQUEST [--resume]"""

import asyncio
import os
import sys

from agents import Agent, Runner, SQLiteSession
from agents.mcp import MCPServerStreamableHttp

JOB = "job-1"


class KeyedServer(MCPServerStreamableHttp):
    """After a restart the model asks anew, under a new call id. So the key is made of the job and the item."""

    async def call_tool(self, tool_name, arguments, meta=None):
        if tool_name == "place_order":
            arguments = arguments | {"idempotency_key": f"{JOB}/{arguments['sku']}"}
        return await super().call_tool(tool_name, arguments, meta)


async def main(url: str, request: str, resume: str = "") -> None:
    connect = KeyedServer if os.environ.get("CURE") == "key" else MCPServerStreamableHttp
    async with connect({"url": url}) as server:
        agent = Agent(name="assistant", mcp_servers=[server])
        result = await Runner.run(agent, "Go on." if resume else request, session=SQLiteSession(JOB, "session.db"))
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
