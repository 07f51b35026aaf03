"""One A2A agent does the whole job."""

from typing import Annotated

from pydantic import Field

from windtunnel.components.architectures.deployed import Deployed
from windtunnel.components.architectures.skills import skill_for
from windtunnel.core.architecture import Architecture, Requirements
from windtunnel.core.base import Json
from windtunnel.core.errors import GaveUp
from windtunnel.core.settings import risk
from windtunnel.core.settings.server import Server
from windtunnel.core.trial.calls import connect, make_call
from windtunnel.core.trial.state import Trial


class Delegated(Architecture):
    agent: Annotated[str | None, risk.ADDRESS] = Field(None, pattern=r"^https?://")
    """A running agent. By default the run serves the scenario's workflow itself."""
    token_env: Annotated[str | None, risk.KEY] = None
    """The environment variable that holds that agent's bearer token."""

    def requirements(self) -> Requirements:
        if self.agent:
            return Requirements(remote_agent=Server(agent=self.agent, token_env=self.token_env))
        return Requirements(workflow=True)

    def with_listening_proxy(self) -> Architecture:
        return Deployed(agent=self.agent, token_env=self.token_env) if self.agent else self

    async def solve(self, trial: Trial) -> Json:
        assert trial.network.directory.agent
        peer = await connect(trial, trial.network.directory.agent)
        if (skill := skill_for(trial, peer.operations)) is None:
            raise GaveUp("the agent has no skill that takes plain text")
        result = await make_call(trial, peer, skill.name, {skill.text_argument: trial.request})
        if result.failure:
            raise GaveUp(str(result.failure))
        return result.value
