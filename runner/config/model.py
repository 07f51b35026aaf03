"""A run's whole config, typed: the system under test, and how to run and track it."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from windtunnel.components.scenario import Case
from windtunnel.components.system import System
from windtunnel.core.base import Amount, Component, Count, Seconds
from windtunnel.core.errors import suggestion
from windtunnel.core.link import Address
from windtunnel.core.settings import risk
from windtunnel.runner.config.exploration import Exploration
from windtunnel.runner.config.gate import Gate

PROTOCOL_UNUSED = (
    "`protocol` applies only to services that Windtunnel hosts, and a third party's server speaks its own, "
    "though `hybrid` puts an agent in front of an MCP server. "
    "To try your functions on every protocol, give them as a `python` service."
)


class Tracking(Component):
    enabled: bool = True
    uri: Annotated[str | None, risk.ADDRESS] = None
    """By default MLFLOW_TRACKING_URI, or else SQLite at mlruns/mlflow.db under the working directory."""
    traces: Literal["sample", "all", "none"] = "sample"
    """Which trials become MLflow traces. The sample is bounded, and favours failures."""


def _origin(text: str) -> str:
    """As a browser sends it."""
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?", origin := text.lower().removesuffix("/")):
        raise ValueError("an origin is a scheme, a host and maybe a port, such as https://app.example. No wildcard")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")


class Serve(Component):
    token_env: Annotated[str | None, risk.KEY] = None
    """The environment variable that holds the bearer token which callers must send."""
    open: Annotated[bool, risk.NETWORK] = False
    """Listen beyond loopback with no token."""
    advertise: bool = True
    """Announce a service that is served over A2A by mDNS, on the interface of `host`."""
    network: Annotated[dict[Literal["ssid", "realm"], str], risk.NETWORK] = Field(default_factory=dict)
    """What the LAD listing says of the network that it is on."""
    origins: Annotated[
        tuple[Annotated[str, AfterValidator(_origin)], ...], risk.Risk("lets web pages read the card")
    ] = ()
    """Web pages that may read the LAD listing and the agent card, such as `https://app.example`. No wildcard."""
    keep_seconds: Seconds = 600
    """How long the ledger keeps a call's events and idempotency key, at least."""


class RunConfig(System):
    name: str = Field("windtunnel", min_length=1)
    """The MLflow experiment."""
    repeats: Count = 1
    """Trials per case."""
    rounds: bool = False
    """A sweep's arms take turns, a repeat at a time, so that any drift in speed falls on all alike."""
    until: Literal["decided"] | None = None
    """Run a sweep in rounds, and stop once one arm's success beats every other's. `repeats` is then the cap."""
    cases: Annotated[list[str] | None, BeforeValidator(lambda one: [one] if isinstance(one, str | int) else one)] = None
    """The names of the cases to keep. By default all."""
    concurrency: Count = Field(1, le=1024)
    """Trials at once. Above 1, latency includes queueing."""
    budget: Amount | None = None
    """Dollars. No trial begins once the run has spent this much."""
    gates: dict[str, Gate] = Field(default_factory=dict)
    """Bounds on metrics. Breaking one exits with 1."""
    explore: Exploration = Exploration()
    known: Annotated[list[str], BeforeValidator(lambda lines: lines or [])] = Field(default_factory=list)
    """The harm that `test --accept` has put up with, so that only new harm fails."""
    tracking: Tracking = Tracking()
    host: Annotated[str, risk.NETWORK] = "127.0.0.1"
    port: int | None = Field(None, strict=True, ge=0, le=65535)
    """`host` and `port` are for `serve` and `chat`."""
    serve: Serve = Serve()

    @model_validator(mode="after")
    def _cases_exist(self) -> Self:
        names = {case.name for case in self.scenario.cases}
        if self.cases == []:
            raise ValueError("cases is empty, so there would be no trial")
        for name in self.cases or ():
            if name not in names:
                raise ValueError(f"cases: {self.scenario.name} has no case '{name}'. {suggestion(name, names)}")
        return self

    @property
    def in_rounds(self) -> bool:
        return self.rounds or self.until is not None

    def kept_cases(self) -> list[Case]:
        return [case for case in self.scenario.cases if self.cases is None or case.name in self.cases]

    def uses_protocol(self) -> bool:
        """Whether the agent calls anything that we host. A third party's server speaks its own protocol."""
        required = self.architecture.requirements()
        hosts = (required.registry and not self.registry) or bool(self.hosted_servers() or self.relayed_servers())
        return hosts and not required.remote_agent

    def follows_plan(self) -> bool:
        """Whether the scenario's written plan decides the calls."""
        return self.model.follows_plan and not self.architecture.requirements().outside_agent

    def served_model(self) -> Address | None:
        """The model that the proxy offers to an outside agent."""
        model = self.outside_model
        return model.endpoint("chat") if model and self.architecture.requirements().proxy else None

    def serves_plan(self) -> bool:
        """Whether an outside agent has the written plan for its model."""
        return self.model.follows_plan and self.served_model() is not None

    def system(self) -> System:
        """The part that servers are given."""
        return System.model_construct(**{name: getattr(self, name) for name in System.model_fields})
