"""The model's interfaces. A planner that is also a model implements one of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.events import Event, Usage
from windtunnel.core.link import Address
from windtunnel.core.operation import Operation


class Model(ABC):
    """What the proxy serves to an outside agent. `api` is the model API that the agent chose, if one did."""

    @abstractmethod
    def endpoint(self, api: str | None = None) -> Address: ...

    @abstractmethod
    def proxy_port(self) -> int | None:
        """Where the proxy serves the model to a deployed agent, if it does."""

    def request_fields(self, api: str | None = None) -> dict[str, Json]:
        """What the config sets in each request to the model, an outside agent's included."""
        return {}

    @abstractmethod
    def usage(self, reply: Json, api: str | None = None) -> Usage | None:
        """The tokens and the cost of one reply."""


class LanguageModel(Model):
    """A provider's model, which our own agent loop consults too."""

    @abstractmethod
    def cut_off_and_remark(self, reply: Json) -> tuple[str | None, str | None]:
        """Why a reply ended before the model had finished, and what it said as it called tools. Each may be None."""

    @abstractmethod
    def schema_changes(self, operations: Sequence[Operation]) -> Mapping[str, Sequence[str]]:
        """By operation, how the schema that the model is shown differs from the server's."""

    @abstractmethod
    def has_prices(self) -> bool: ...

    @abstractmethod
    def advice(self, failure: Failure) -> str:
        """Which settings to look at when the model can't be used."""

    @abstractmethod
    def replaying(self, events: Sequence[Event], token: str) -> Self:
        """A copy that gets its replies from the record of the trial that had this token."""
