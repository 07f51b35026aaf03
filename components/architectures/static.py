"""The agent is handed a fixed list of services."""

from windtunnel.core.architecture import Architecture
from windtunnel.core.base import Json
from windtunnel.core.trial.agent import run_agent
from windtunnel.core.trial.calls import connect
from windtunnel.core.trial.state import Trial


class Static(Architecture):
    async def solve(self, trial: Trial) -> Json:
        peers = [await connect(trial, address) for address in trial.network.directory.services.values()]
        return await run_agent(trial, peers)
