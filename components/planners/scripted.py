"""The scenario's plan as a model for an outside agent, whose retries and timeouts can then be tested with no key."""

from contextlib import aclosing
from typing import Annotated

from pydantic import Field

from windtunnel.components.planners.rules import Rules
from windtunnel.components.protocols import LOCAL
from windtunnel.core.base import Json, Port
from windtunnel.core.events import Usage
from windtunnel.core.link import Address
from windtunnel.core.model import Model
from windtunnel.core.planner import Answer, Task, Turns
from windtunnel.core.settings import risk


class Scripted(Rules, Model):
    retries: int = Field(0, ge=0, strict=True)
    """How often it asks for a tool again after an error. At 0, any repeat is the agent's own."""
    listen: Annotated[Port | None, risk.LISTENS] = None
    """The port on which the proxy serves it to a deployed agent."""

    def describe(self) -> str:
        return "a scripted model that follows the plan, not a language model"

    def endpoint(self, api: str | None = None) -> Address:
        """The proxy answers an outside agent itself. Our own loop follows the plan with no model."""
        return Address("model", LOCAL, "local:scripted", "model")

    def proxy_port(self) -> int | None:
        return self.listen

    def usage(self, reply: Json, api: str | None = None) -> Usage:
        return Usage(tokens_in=0, tokens_out=0, cost_usd=0)

    async def turns(self, task: Task) -> Turns:
        async with aclosing(super().turns(task)) as plan:
            calls = await anext(plan)
            while not isinstance(calls, Answer):
                results = list((yield calls))
                for _ in range(self.retries):
                    if failed := [index for index, result in enumerate(results) if result.failure]:
                        again = yield [calls[index] for index in failed]
                        for index, result in zip(failed, again, strict=True):
                            results[index] = result
                calls = await plan.asend(results)
            yield calls
