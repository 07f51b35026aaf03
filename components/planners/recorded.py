"""The model of a `recording`. The proxy plays it back to an outside agent."""

from windtunnel.components.models.prices import Prices
from windtunnel.components.protocols import LOCAL
from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.core.events import Usage
from windtunnel.core.link import Address
from windtunnel.core.model import Model
from windtunnel.core.planner import Planner, Task, Turns


class Recorded(Planner, Model):
    prices: Prices | None = None
    """For `--live model`, if none are listed for the model."""

    def describe(self) -> str:
        return "a recording of the agent's model and services"

    def endpoint(self, api: str | None = None) -> Address:
        return Address("model", LOCAL, "local:recorded", "model")

    def proxy_port(self) -> None:
        return None

    def usage(self, reply: Json, api: str | None = None) -> Usage:
        return Usage(tokens_in=0, tokens_out=0, cost_usd=0)

    def turns(self, task: Task) -> Turns:
        raise SetupError("model=recorded answers only the agent that was recorded.")
