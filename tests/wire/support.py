from contextlib import asynccontextmanager

from tests.external.support import against
from windtunnel.core.faults.rules import Faults, Rule
from windtunnel.core.trial.calls import connect
from windtunnel.core.trial.state import Trial
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.execution.runs.environment import open_environment


@asynccontextmanager
async def fleet_for(write, server, **settings):
    """What a run starts for an outside agent and one server, `peer`. The test plays the agent."""
    file = write("a.yaml", against({"peer": server}, "", recovery="none", **{"recovery.timeout": 60}, **settings))
    config = Study(Invocation(file, trust=True)).jobs[0].config
    async with open_environment(config, file.with_name("ledger.db")) as ready:
        yield ready.fleet


async def new_trial(fleet, *rules):
    faults = Faults(rules=[Rule(**rule) for rule in rules])
    trial = Trial(setup=fleet.setup, network=fleet.network, faults=faults, request="")
    return trial, await connect(trial, fleet.directory.services["peer"])
