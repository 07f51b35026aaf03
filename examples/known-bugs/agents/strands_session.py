"""A Strands agent whose session is kept in files. Usage: strands_session.py WORKDIR"""

import os
import sys

from shop import post_orders
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.session import FileSessionManager

agent = Agent(
    model=OpenAIModel(model_id="gpt-6-luna"),
    tools=[tool(post_orders)],
    session_manager=FileSessionManager("order", storage_dir=sys.argv[1]),
    callback_handler=None,
)
print(agent(os.environ["WINDTUNNEL_REQUEST"]))
