"""The architecture's interface: it finds services and gets a trial from its request to an answer."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from windtunnel.core.base import Component, Json
from windtunnel.core.faults.kinds import LookUp
from windtunnel.core.network import Directory
from windtunnel.core.settings.server import Server
from windtunnel.core.trial.setup import Setup
from windtunnel.core.trial.state import Trial


@dataclass(frozen=True)
class Requirements:
    """What a run must provide for an architecture, besides the scenario's services."""

    registry: bool = False
    adverts: bool = False
    """The services are announced by mDNS."""
    proxy: bool = False
    """For an agent of the user's: a program, or one that is deployed."""
    deployed: bool = False
    """That agent is told no addresses, so it meets the proxy only at `listen` ports."""
    restarts: bool = False
    """That agent can be killed, since it has a command that starts it again."""
    workflow: bool = False
    """The scenario's whole job, served as an A2A agent."""
    remote_agent: Server | None = None
    """A running agent that does the whole job."""
    meets_strangers: bool = False
    """It may call agents that the config does not name."""
    look_ups: frozenset[LookUp] = frozenset({"address"})
    """The stages of discovery that it goes through, at which a fault can strike."""

    @property
    def delegates(self) -> bool:
        return self.workflow or self.remote_agent is not None

    @property
    def outside_agent(self) -> bool:
        """The agent is not our loop, so our planner has no say."""
        return self.proxy or self.remote_agent is not None


class Architecture(Component, ABC):
    """Gets a trial from its request to an answer."""

    @abstractmethod
    async def solve(self, trial: Trial) -> Json:
        """Return the answer, or raise `GaveUp`."""

    def session(self, trial: Trial) -> AbstractAsyncContextManager[Callable[[Trial], Awaitable[Json]]]:
        """Holds what must last for the whole conversation, and gives what answers each message in place of `solve`."""
        return nullcontext(self.solve)

    def with_listening_proxy(self) -> "Architecture":
        """What takes its place when a server or the model has `listen`."""
        return self

    def requirements(self) -> Requirements:
        return Requirements()

    def objections(self, setup: Setup, directory: Directory) -> Iterator[str]:
        """Each reason why a run with this set-up would measure nothing."""
        return iter(())
