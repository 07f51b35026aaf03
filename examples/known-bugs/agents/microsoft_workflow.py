"""An Agent Framework workflow that resumes from its latest checkpoint. Usage: microsoft_workflow.py WORKDIR"""

import asyncio
import os
import sys

from agent_framework import Agent, FileCheckpointStorage, WorkflowBuilder, WorkflowContext, executor
from agent_framework.openai import OpenAIChatCompletionClient
from shop import post_orders


@executor
async def intake(request: str, context: WorkflowContext[str]) -> None:
    await context.send_message(request)


async def main(storage: FileCheckpointStorage, request: str) -> None:
    buyer = Agent(OpenAIChatCompletionClient(model="gpt-6-luna"), name="buyer", tools=[post_orders])
    builder = WorkflowBuilder(name="order", start_executor=intake, checkpoint_storage=storage)
    workflow = builder.add_edge(intake, buyer).build()
    latest = await storage.get_latest(workflow_name="order")
    result = await (workflow.run(checkpoint_id=latest.checkpoint_id) if latest else workflow.run(request))
    print(result.get_outputs()[-1])


asyncio.run(main(FileCheckpointStorage(sys.argv[1]), os.environ["WINDTUNNEL_REQUEST"]))
