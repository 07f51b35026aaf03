"""LangGraph's prebuilt agent, with a checkpointer. Usage: agent.py MCP_URL REQUEST [--resume]"""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.mcp import MCPAdapter
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

JOB = "job-1"


@wrap_tool_call
async def with_key(request, handler):
    """The call's id is in the checkpoint, so a resumed run sends the same key."""
    call = request.tool_call
    if call["name"] == "place_order":
        call = call | {"args": call["args"] | {"idempotency_key": f"{JOB}/{call['id']}"}}
    return await handler(request.override(tool_call=call))


async def main(url: str, request: str, resume: str = "") -> None:
    cure = [with_key] if os.environ.get("CURE") == "key" else []
    async with MCPAdapter(url) as adapter, AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = create_agent("openai:gpt-6-luna", await adapter.list_tools(), middleware=cure, checkpointer=saver)
        start = None if resume else {"messages": [{"role": "user", "content": request}]}
        result = await agent.ainvoke(start, {"configurable": {"thread_id": JOB}}, durability="sync")
    print(result["messages"][-1].text)


asyncio.run(main(*sys.argv[1:]))
