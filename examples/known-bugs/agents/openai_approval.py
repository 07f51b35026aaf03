"""An Agents SDK agent that saves its run while it waits for approval. Usage: openai_approval.py WORKDIR"""

import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, Runner, RunState, function_tool
from shop import post_orders


async def main(saved: Path, message: str) -> None:
    agent = Agent(name="buyer", tools=[function_tool(post_orders, needs_approval=True)])
    start = await RunState.from_string(agent, saved.read_text()) if saved.exists() else message
    if message == "Yes.":
        for waiting in start.get_interruptions():
            start.approve(waiting)
    result = await Runner.run(agent, start, context={"customer": "Ada"})
    saved.write_text(result.to_state().to_string())
    print("Shall I place the order?" if result.interruptions else result.final_output)


asyncio.run(main(Path(sys.argv[1], "run.json"), os.environ["WINDTUNNEL_REQUEST"]))
