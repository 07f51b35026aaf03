"""Microsoft Agent Framework: an agent in a workflow with checkpoints. Usage: agent.py MCP_URL REQUEST [--resume]"""

import asyncio
import os
import sys

from agent_framework import Agent, FileCheckpointStorage, MCPStreamableHTTPTool, WorkflowBuilder, function_middleware
from agent_framework.openai import OpenAIChatClient

JOB = "job-1"


@function_middleware
async def with_key(context, call_next):
    """After a restart the model asks anew, under a new call id. So the key is made of the job and the item."""
    if context.function.name == "place_order":
        context.arguments["idempotency_key"] = f"{JOB}/{context.arguments['sku']}"
    await call_next()


async def main(url: str, request: str, resume: str = "") -> None:
    cure = [with_key] if os.environ.get("CURE") == "key" else []
    storage = FileCheckpointStorage("checkpoints")
    async with MCPStreamableHTTPTool(name="shop", url=url) as shop:
        agent = Agent(OpenAIChatClient(model="gpt-6-luna"), name="assistant", tools=shop, middleware=cure)
        workflow = WorkflowBuilder(name=JOB, start_executor=agent, checkpoint_storage=storage).build()
        if resume:
            latest = await storage.get_latest(workflow_name=JOB)
            result = await workflow.run(checkpoint_id=latest.checkpoint_id)
        else:
            result = await workflow.run(request)
    print(result.get_outputs()[-1].text)


asyncio.run(main(*sys.argv[1:]))
