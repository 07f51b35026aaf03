"""The OpenAI Agents SDK in a DBOS workflow, with each tool as a step. Usage: agent.py MCP_URL REQUEST [--resume]"""

import asyncio
import os
import sys

from agents import Agent, function_tool
from dbos import DBOS, SetWorkflowID
from dbos_openai_agents import DBOSRunner
from mcp import Client

JOB = "job-1"
url, request, *resume = sys.argv[1:]


async def call_shop(tool: str, **arguments: object) -> str:
    async with Client(url) as shop:
        return str((await shop.call_tool(tool, arguments)).structured_content)


@function_tool
@DBOS.step()
async def find_item(name: str) -> str:
    """Look up an item by its name, in the singular."""
    return await call_shop("find_item", name=name)


@function_tool
@DBOS.step()
async def place_order(sku: str, count: int) -> str:
    """Order some of an item."""
    cure = {"idempotency_key": f"{DBOS.workflow_id}/{DBOS.step_id}"} if os.environ.get("CURE") == "key" else {}
    return await call_shop("place_order", sku=sku, count=count, **cure)


@DBOS.workflow()
async def run_agent(request: str) -> str:
    result = await DBOSRunner.run(Agent(name="assistant", tools=[find_item, place_order]), request)
    return result.final_output


DBOS(config={"name": "assistant"})
DBOS.launch()  # This also recovers a workflow that was interrupted.
try:
    if resume:
        print(DBOS.retrieve_workflow(JOB).get_result())
    else:
        with SetWorkflowID(JOB):
            print(asyncio.run(run_agent(request)))
finally:
    DBOS.destroy()
