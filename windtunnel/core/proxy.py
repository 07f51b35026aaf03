"""What an architecture needs from the proxy, through which an outside agent reaches a trial's servers and model."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from pydantic import BaseModel, Field

from windtunnel.core.errors import GaveUp, SetupError
from windtunnel.core.link import Process

Unseen: TypeAlias = Literal["HTTP", "WebSocket", "gRPC", "TCP"]
"""What a connection carried that the proxy left out of the record. `TCP` if it does not know."""


class ProxySession(Protocol):
    """The addresses at which the proxy serves one trial."""

    urls: dict[str, str]
    """Each server in its own protocol."""
    mcp_urls: dict[str, str]
    """Each as an MCP server, but for plain HTTP APIs."""
    model_url: str
    """Empty if the run has no model to serve."""
    model_variables: dict[str, str]
    """The environment variables that point the models' SDKs at the proxy."""
    reached: set[str]
    """The servers that the agent has sent anything to, and `model`."""
    halted: asyncio.Future[GaveUp | SetupError]
    """Why the agent must not go on, should the proxy see a reason."""

    @property
    def workplace(self) -> "Workplace": ...


class Traffic(BaseModel):
    """What the proxy saw of one trial, in a run that has `listen` ports."""

    reached: bool = False
    """The agent came through the proxy."""
    missed: list[str] = Field(default_factory=list)
    """The servers, or `model`, at whose ports nothing arrived."""
    between_trials: int = 0
    """Requests that arrived while no trial's agent was at work, since the previous trial was graded."""
    writes_between_trials: int = 0
    """Those of them that were writes, and came after the run's first trial had begun."""


class Program(Process, Protocol):
    status: asyncio.Task[int]

    def stderr_tail(self) -> str: ...


class Workplace(Protocol):
    """Where one trial's commands run."""

    was_killed: bool
    """Whether a fault ended the latest command."""

    @property
    def folder(self) -> Path:
        """The trial's own, for as long as it lasts."""

    async def start(self, words: Sequence[str], env: Mapping[str, str], cwd: str | None) -> Program:
        """Its calls come through the proxy, wherever they are sent. Under a recording it is isolated."""

    async def kill(self) -> None:
        """End the latest command and all that it started, as a fault, and wait until they are gone."""


class Proxy(Protocol):
    agent_works: bool
    """In some trial of the run, the agent has reached the proxy or ended well."""
    stdio_relay: Sequence[str]
    """A command that serves over stdio the MCP address that is added to it."""

    def admit(
        self, trial: Any, peers: Sequence[Any], quiet_seconds: float = 0
    ) -> AbstractAsyncContextManager[ProxySession]:
        """Serve a `Trial`, with its `Peer`s, until the session is left and the agent has been quiet for so long."""

    def take_traffic(self) -> Traffic:
        """What the proxy saw of the latest trial."""
