"""A language model as a service: consulting it is a call like any other, with faults, recovery and an event."""

from functools import lru_cache

from windtunnel.core.base import Json
from windtunnel.core.operation import Operation
from windtunnel.core.planner import Result
from windtunnel.core.trial.attempts import begin_call
from windtunnel.core.trial.calls import Peer, finish_call
from windtunnel.core.trial.state import Trial


@lru_cache(maxsize=256)
def model_operation(agent: str) -> Operation:
    """Each agent's turns are numbered apart, so that a discovery phase does not shift the main agent's faults.

    The shape of a reply depends on the API, so the link checks it.
    """
    return Operation("model", agent, "", {"type": "object"}, {"type": "object"}, writes=False)


async def consult(trial: Trial, agent: str, request: Json) -> Result:
    model = trial.setup.language_model
    assert model, "this planner has no language model to consult"
    address = model.endpoint()
    operation = model_operation(agent + trial.scope)
    event = begin_call(trial, address, operation.name, None)
    result = await finish_call(trial, Peer(address, {operation.name: operation}), event, request)
    event.usage = model.usage(result.value)
    if not result.failure:
        event.cut_off, event.remark = model.cut_off_and_remark(result.value)
    trial.check_tokens()
    return result
