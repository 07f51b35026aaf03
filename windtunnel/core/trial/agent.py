"""The one agent loop: ask the planner, make its calls, and repeat until it answers or runs out of turns.

Trials, the discovery phase, served agents and the chat all run it.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from functools import partial

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, GaveUp
from windtunnel.core.events import TurnEvent
from windtunnel.core.operation import Operation
from windtunnel.core.planner import Answer, Call, Result, Task
from windtunnel.core.settings.prompt import Prompt
from windtunnel.core.trial.calls import Peer, make_call
from windtunnel.core.trial.completions import consult
from windtunnel.core.trial.conversation import Conversation
from windtunnel.core.trial.state import Trial


async def run_agent(
    trial: Trial,
    peers: Sequence[Peer],
    *,
    name: str = "main",
    prompt: Prompt | None = None,
    request: str | None = None,
    inputs: Mapping[str, Json] | None = None,
    turns: int | None = None,
) -> Json:
    """Work with the peers' operations and return the answer.

    By default the job is the trial's own, and goes on with its conversation. With a `prompt`, it is a job apart.
    """
    operations = _operations(peers)
    conversation = Conversation() if prompt else trial.conversation
    task = Task(
        prompt=prompt or trial.setup.model.prompt_for(trial.setup.scenario, trial.case),
        request=trial.request if request is None else request,
        inputs=trial.inputs if inputs is None else inputs,
        trial=trial.token,
        operations=operations,
        consult=partial(consult, trial, name),
        server_instructions={peer.name: peer.instructions for peer in peers if peer.instructions},
        transcript=conversation.transcript,
        memory=conversation.memory.setdefault("planner", {}),
    )
    act = partial(_act, trial, {peer.name: peer for peer in peers})
    limit = turns or trial.setup.limits.turns
    async with aclosing(trial.setup.model.turns(task)) as planner:
        thinking = anext(planner)
        for _ in range(limit):
            began = trial.clock.now()
            decision = await thinking
            turn = trial.log.add(TurnEvent(at_ms=began, ms=trial.clock.since(began), agent=name))
            if isinstance(decision, Answer):
                turn.answer, conversation.asks = decision.value, decision.asks
                return decision.value
            turn.calls = [call.target for call in decision]
            results = [await act(*decision)] if len(decision) == 1 else await asyncio.gather(*map(act, decision))
            operations[:] = _operations(peers)
            thinking = planner.asend(results)
        thinking.close()
    raise GaveUp(f"the {name} agent reached its limit of {limit} turns")


def _operations(peers: Sequence[Peer]) -> list[Operation]:
    return [operation for peer in peers for operation in peer.operations.values()]


async def _act(trial: Trial, peers: Mapping[str, Peer], call: Call) -> Result:
    service, _, operation = call.target.partition(".")
    if service not in peers:
        return Result(failure=Failure("invalid", f"{call.target} failed: the agent has no service '{service}'"))
    return await make_call(trial, peers[service], operation, call.arguments)
