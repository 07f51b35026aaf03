"""The two agents that stand between a caller and services. Each is just a service whose operations make calls."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from windtunnel.components.scenario import Scenario, Skill
from windtunnel.core.base import Json
from windtunnel.core.errors import TRANSIENT, Failure
from windtunnel.core.link import Address
from windtunnel.core.operation import Operation
from windtunnel.core.service import Handler, Service
from windtunnel.core.trial.calls import connect, make_call
from windtunnel.core.trial.state import Trial


def relay(build: Callable[[], Service]) -> Service:
    """`protocol=hybrid`: it has the operations of the one service in its directory, and does them by calling it."""
    service = build()
    return replace(service, handlers=_passing_on(each.operation for each in service.handlers.values()))


@dataclass
class Relayed:
    """A third party's MCP server behind a relay, which can be built once the server has said what it offers."""

    address: Address
    description: str
    operations: dict[str, Operation] = field(default_factory=dict)
    keeps_ledger: bool = False

    def relay(self) -> Service:
        return Service(self.description, handlers=_passing_on(self.operations.values()))


def _passing_on(operations: Iterable[Operation]) -> dict[str, Handler]:
    return {each.name: Handler(each, partial(_pass_on, each.name), is_agent=True) for each in operations}


async def _pass_on(operation: str, arguments: Json, trial: Trial) -> Json:
    assert trial.answering
    [address] = trial.network.directory.services.values()
    result = await make_call(trial, await connect(trial, address), operation, arguments, number=trial.answering.number)
    if failure := result.failure:
        # The attempts are spent. Were the caller to retry as well, hybrid would get their square.
        kind = "gave_up" if failure.kind in TRANSIENT else failure.kind
        raise Failure(kind, str(failure).partition(": ")[2])  # The caller names the operation again.
    return result.value


def workflow(scenario: Scenario, solve: Callable[[Trial], Awaitable[Json]]) -> Service:
    """A scenario's whole job as one skill that takes plain text."""
    skill = scenario.skill or Skill(id=scenario.name, description=f"Carries out a request of {scenario.name}.")
    service = Service(skill.description, title=f"{scenario.name} agent")
    inputs = {case.request: case.inputs for case in scenario.cases}

    @service.operation(writes=True, name=skill.id, description=skill.description, tags=skill.tags)
    async def carry_out(request: str, trial: Trial) -> Json:
        first = next((message["content"] for message in trial.conversation.transcript), request)
        trial.inputs = trial.inputs or inputs.get(first, {})
        return await trial.respond(request, solve)

    service.handlers[skill.id] = replace(service.handlers[skill.id], converses=True)
    return service
