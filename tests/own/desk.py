"""A team's own service, on the official SDKs: `desk.py stdio`, `desk.py mcp PORT` or `desk.py a2a PORT`.

Each refund is also a line in the file that DESK_LOG names, which is the service's own count.
"""

import os
import sys
from pathlib import Path

from pydantic import BaseModel

refunds = []


class Order(BaseModel):
    id: int
    cents: int


class Refunds(BaseModel):
    count: int


def get_order(id: int) -> Order:
    """Look up an order."""
    return Order(id=id, cents=1250)


def issue_refund(id: int, cents: int, message: str) -> Refunds:
    """Pay an order back, with a message for the customer."""
    refunds.append(id)
    with Path(os.environ["DESK_LOG"]).open("a") as log:
        print(os.environ["DESK_ARM"], int(id), int(cents), message, file=log)
    return count_refunds()


def count_refunds() -> Refunds:
    """Say how many refunds there have been."""
    return Refunds(count=len(refunds))


OPERATIONS = [get_order, issue_refund, count_refunds]


def mcp_server():
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("desk")
    for each in OPERATIONS:
        server.tool(annotations=ToolAnnotations(read_only_hint=each is not issue_refund))(each)
    return server


def a2a_app(port):
    """Its skills have hyphens in their ids. It takes the skill from the metadata, or else `{action, params}`."""
    from a2a.helpers import get_data_parts, new_data_message
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
    from a2a.server.tasks import InMemoryTaskStore
    from a2a.types import AgentCard, AgentInterface, AgentSkill
    from starlette.applications import Starlette

    skills = {each.__name__.replace("_", "-"): each for each in OPERATIONS}

    class Executor(AgentExecutor):
        async def execute(self, context, event_queue):
            [data] = get_data_parts(context.message.parts)
            skill, arguments = (
                (data["action"], data["params"]) if "action" in data else (context.message.metadata["skill"], data)
            )
            await event_queue.enqueue_event(new_data_message(skills[skill](**arguments).model_dump()))

        async def cancel(self, context, event_queue):
            raise NotImplementedError

    card = AgentCard(
        name="desk",
        description="Refunds orders.",
        version="1",
        supported_interfaces=[
            AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        default_input_modes=["text/plain"],
        skills=[AgentSkill(id=name, name=name, description=each.__doc__) for name, each in skills.items()],
    )
    handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])


match sys.argv[1:]:
    case ["stdio"]:
        mcp_server().run()
    case ["mcp", port]:
        mcp_server().run("streamable-http", port=int(port))
    case ["a2a", port]:
        import uvicorn

        uvicorn.run(a2a_app(port), port=int(port))
