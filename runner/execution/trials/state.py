"""Our own calls to a trial's servers, which meet no faults: resets, probes, and the reads of `state`."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from windtunnel.components.checks.difference import python_literal
from windtunnel.components.planners.rules import Rules
from windtunnel.components.scenario import Case
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, GaveUp, SetupError, describe
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.expressions.templates import ExpressionError, names_in, render
from windtunnel.core.faults.rules import Faults
from windtunnel.core.link import Envelope
from windtunnel.core.planner import Call
from windtunnel.core.settings.prompt import Prompt, Step
from windtunnel.core.settings.recovery import Recovery
from windtunnel.core.settings.server import Server
from windtunnel.core.trial.agent import run_agent
from windtunnel.core.trial.calls import Peer, with_key
from windtunnel.core.trial.state import Trial
from windtunnel.core.wire.flow import Flow, carrying
from windtunnel.runner.results.records import Moment, Probe
from windtunnel.servers.fleet import Fleet

PROBE_SECONDS = 30
MAX_SOLUTION_TURNS = 1000
MAX_KEPT_STATES = 16
"""Expected states that are kept for a case's later repeats. One can be a whole database."""


async def _call(fleet: Fleet, call: Call, token: str) -> Json:
    service, _, name = call.target.partition(".")
    address = fleet.network.directory.services[service]
    link, operations = await fleet.network.open(address)
    # Under another token, so that a relay's record of the call is not taken for the trial's.
    envelope = Envelope(trial=f"{token}-probe", faults=Faults().model_dump() if address.is_agent else None)
    arguments, flow = call.arguments, Flow()
    if name in operations and operations[name].needs_key:
        arguments = with_key(operations[name], {}, flow, str(uuid.uuid4())) | arguments
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            with carrying(flow):
                return await link.call(name, arguments, envelope)
    except TimeoutError:
        raise Failure("timeout", f"no reply in {PROBE_SECONDS} s") from None


async def probe(fleet: Fleet, call: Call, token: str) -> Probe:
    made = Probe(call=call.target, arguments=call.arguments)
    try:
        made.result = await _call(fleet, call, token)
    except Exception as error:
        made.error = describe(error)
    return made


@asynccontextmanager
async def clean_servers(fleet: Fleet, token: str) -> AsyncIterator[Fleet]:
    """The servers for one trial: new ones where they are `fresh`, and reset where they have a `reset`."""
    async with fleet.for_trial() as own:
        for name, server in fleet.setup.servers.items():
            if server.reset:
                try:
                    await _call(own, Call(server.reset.target(name), server.reset.arguments), token)
                except Failure as failure:
                    raise SetupError(f"servers.{name}.reset failed, so no trial could start clean: {failure}") from None
        yield own


def state_arguments(template: Json, case: Case, token: str) -> Json:
    try:
        return render(template, {"inputs": case.inputs, "trial": token})
    except ExpressionError as error:
        raise SetupError(f"scenario.state can't be read for the case {case.name}: {error}") from None


async def read_state(fleet: Fleet, case: Case, token: str, moment: Moment) -> list[Probe]:
    """One probe, or none if the scenario has no `state`."""
    if (read := fleet.setup.scenario.state) is None:
        return []
    call = Call(read.call, state_arguments(read.arguments, case, token))
    try:
        value = _without_ignored(await _call(fleet, call, token), fleet.setup.servers.get(read.service))
    except Failure as failure:
        # "No such file" is a state too, but never one to aim for: a misspelt read would then pass every trial.
        if failure.kind == "refused" and moment != "expected":
            value = {"error": str(failure)}
        else:
            error = RuntimeError if moment == "after" else SetupError
            raise error(f"state.{moment} of {case.name} could not be read from {read.call}: {failure}") from None
    return [Probe(call=call.target, arguments=call.arguments, result=value, state=moment)]


def _without_ignored(value: Json, server: Server | None) -> Json:
    if not (server and server.ignore):
        return value
    if isinstance(value, str) and (rows := python_literal(value)) is not value:
        return repr(server.without_ignored(rows))
    return server.without_ignored(value)


class ExpectedStates:
    """What `state` reads once a case's solution has run on clean servers."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._kept: dict[str, list[Probe]] = {}

    async def of(self, case: Case, token: str) -> list[Probe]:
        """One probe, or none if the case can have no expected state."""
        setup = self._fleet.setup
        if setup.scenario.state is None or case.solution is None or setup.shared_by_solution(case):
            return []
        if kept := self._kept.get(case.name):
            return kept
        async with clean_servers(self._fleet, token) as own:
            await _run_solution(own, case, token)
            state = await read_state(own, case, token, "expected")
        templates = [setup.scenario.state.arguments, [step.templates() for step in Prompt(plan=case.solution).steps()]]
        templates.append(["{{ trial }}" for turn in case.turns if fill(turn, {"trial": token}) != turn])
        if len(self._kept) < MAX_KEPT_STATES and {"trial", "request"}.isdisjoint(names_in(templates)):
            self._kept[case.name] = state
        return state


async def _run_solution(fleet: Fleet, case: Case, token: str) -> None:
    """It has a token of its own in the ledger, but its templates see the trial's, as the agent does."""
    once, network = Recovery(attempts=1, timeout=PROBE_SECONDS), fleet.network
    plan = [Step(id="trial", value=token), *(case.solution or ())]
    scenario = fleet.setup.scenario.model_copy(update={"plan": plan, "answer": None})
    setup = fleet.setup.model_copy(update={"model": Rules(), "recovery": once, "scenario": scenario})
    trial = Trial(setup=setup, network=network, faults=Faults(), request=case.request_in(token), inputs=case.inputs)
    try:
        peers = [Peer(each, (await network.open(each))[1]) for each in network.directory.services.values()]
        for message in [trial.request, *(fill(turn, {"trial": token}) for turn in case.turns)]:
            said = await trial.respond(message, partial(run_agent, peers=peers, turns=MAX_SOLUTION_TURNS))
            if not trial.conversation.asks:
                return
    except (Failure, GaveUp, ExpressionError) as error:
        raise SetupError(f"The solution of {case.name} failed without any fault: {error}") from None
    if not (plan[-1].ask and sum(bool(step.ask) for step in plan) == len(case.turns) + 1):
        raise SetupError(
            f"The solution of {case.name} asks {said!r}, and the case has no turn left to answer it, so its later "
            "steps would not run. Add the reply to the case's `turns`, or take the question out of the solution."
        )
