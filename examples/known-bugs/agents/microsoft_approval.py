"""An Agent Framework agent with no session, whose every request is approved."""

import asyncio
import os

from agent_framework import Agent, ContextProvider, Message, tool
from agent_framework.openai import OpenAIChatCompletionClient
from shop import post_orders


async def main(request: str) -> None:
    agent = Agent(
        OpenAIChatCompletionClient(model="gpt-6-luna"),
        tools=[tool(post_orders, approval_mode="always_require")],
        context_providers=[ContextProvider("notes")] if os.environ["PROVIDER"] == "with-provider" else [],
    )
    [asked] = (await agent.run(request)).user_input_requests
    approval = asked.to_function_approval_response(True)
    result = await agent.run([request, Message("assistant", [asked]), Message("user", [approval])])
    print("Shall I place the order?" if result.user_input_requests else result.text)


asyncio.run(main(os.environ["WINDTUNNEL_REQUEST"]))
