"""An agno agent that may retry once, and streams its answer."""

import asyncio
import os

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run.agent import RunEvent
from shop import post_orders


async def main() -> None:
    agent = Agent(model=OpenAIChat(id="gpt-6-luna"), tools=[post_orders], retries=1)
    async for event in agent.arun(os.environ["WINDTUNNEL_REQUEST"], stream=True):
        if event.event in (RunEvent.run_content, RunEvent.run_error):
            print(event.content or "", end="")


asyncio.run(main())
