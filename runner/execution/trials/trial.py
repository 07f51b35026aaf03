"""One trial: let the architecture solve a case, collect the evidence, and score it."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from urllib.parse import urljoin

from windtunnel.components.scenario import Case
from windtunnel.core.base import Json
from windtunnel.core.errors import GaveUp, SetupError, describe
from windtunnel.core.events import EVENTS, ConnectEvent, ErrorEvent, Event
from windtunnel.core.faults.rules import Faults
from windtunnel.core.text import embedded_json
from windtunnel.core.trial.state import Trial, new_token
from windtunnel.runner.execution.trials.state import ExpectedStates, clean_servers, probe, read_state
from windtunnel.runner.execution.trials.user import converse, script_failed, transcript_of
from windtunnel.runner.execution.trials.waits import leave_out_waits
from windtunnel.runner.results import conduct
from windtunnel.runner.results.effects import assess
from windtunnel.runner.results.folder import lack_of_room
from windtunnel.runner.results.records import Probe, TrialRecord
from windtunnel.runner.scoring.score import Scorer, decide_outcome
from windtunnel.runner.scoring.status import closing_status, says_failed
from windtunnel.servers.fleet import Fleet

SETTLE_SECONDS = 10
"""How long past its slowest call a trial's abandoned work may take to end."""

Watch = Callable[[Trial], AbstractAsyncContextManager[object]]
"""It surrounds the agent's work, and may end it with `GaveUp`."""


async def run_trial(
    fleet: Fleet,
    case: Case,
    repeat: int,
    faults: Faults,
    expected: ExpectedStates | None = None,
    clean: TrialRecord | None = None,
    watch: Watch = nullcontext,
) -> TrialRecord:
    """Starting, resetting and reading its servers is no part of a trial's latency."""
    token = new_token()
    async with fleet.network.usable(fleet.web_servers) as reopened:
        states = await (expected or ExpectedStates(fleet)).of(case, token)
        async with clean_servers(fleet, token) as own:
            states = [*await read_state(own, case, token, "before"), *states]
            record = await _run(own, case, repeat, faults, token, states, clean, watch)
        fleet.doubt_web_servers(record.events)
        if fleet.network.proxy and fleet.setup.listening():
            record.traffic = fleet.network.proxy.take_traffic()
    record.events[:0] = [ConnectEvent(at_ms=0, ms=0, service=name, reopened=why) for name, why in reopened.items()]
    return record


async def _run(
    fleet: Fleet,
    case: Case,
    repeat: int,
    faults: Faults,
    token: str,
    states: list[Probe],
    clean: TrialRecord | None,
    watch: Watch,
) -> TrialRecord:
    setup = fleet.setup
    trial = Trial(
        setup=setup,
        network=fleet.network,
        faults=faults,
        request=case.request_in(token),
        inputs=case.inputs,
        case=case.name,
        repeat=repeat,
        token=token,
        waits=fleet.ledger,
        usual_keys={attempt.key for call in clean.calls for attempt in call.attempts} if clean else (),
    )
    record = TrialRecord(
        id=f"{case.name}/{repeat}",
        case=case.name,
        repeat=repeat,
        request_id=trial.token,
        started=trial.started,
        outcome="error",
        request=trial.request,
        latency_ms=0,
    )
    scorer = Scorer(setup.scenario, fleet.requirements.delegates, fleet.network)
    try:
        await _solve(fleet, case, trial, record, watch)
        record.made_every_write = conduct.made_every_write(record, clean) if clean else None
        record.probes = states + await read_state(fleet, case, token, "after")
        record.state_changed = any(each.result != states[0].result for each in record.probes) if states else None
        record.probes += [await probe(fleet, call, token) for call in scorer.probes(record, case)]
        await scorer.score(record, case)
    except SetupError:
        raise
    except Exception as error:
        if lack_of_room(error):
            raise  # It stops the run, and `resume` makes this trial again.
        record.events.append(ErrorEvent(at_ms=trial.clock.now(), error=describe(error)))
        decide_outcome(record)
    return record


async def _solve(fleet: Fleet, case: Case, trial: Trial, record: TrialRecord, watch: Watch) -> None:
    """Put the answer in the record, and the events of every process that worked on the trial."""
    answer: Json = None
    try:
        async with trial.backlog, trial.time_limit(), watch(trial):
            answer = await converse(fleet.setup, case, trial, record.user_usages)
    except GaveUp as error:
        record.gave_up, record.ending = str(error), error.ending
    finally:
        record.latency_ms, record.events, record.unseen = trial.clock.now(), trial.events, trial.unseen
        try:
            trial.log.events += await _events_elsewhere(fleet, trial)
        finally:
            trial.events.sort(key=lambda event: event.at_ms)
            record.faults = [event for event in trial.events if event.type == "fault"]
            assess(record, trial.setup.servers, case.inputs)
            leave_out_waits(record, trial.clock.pauses)
    record.gave_up = record.gave_up or _over_tokens(trial) or script_failed(trial)
    record.transcript = transcript_of(trial)
    # What the agent said last of its job stands, though the user may have thanked it since.
    said = [each["content"] for each in record.transcript if each["role"] == "assistant" and answer is not None]
    record.closing_status = next(filter(None, map(closing_status, [answer, *reversed(said)])), None)
    record.claims_failed = says_failed([answer, *reversed(said)])
    wants_json = isinstance(answer, str) and isinstance(trial.setup.scenario.answer, dict | list)
    record.answer = embedded_json(answer, like=trial.setup.scenario.answer) if wants_json else answer


def _over_tokens(trial: Trial) -> str | None:
    """Each process watches only its own tokens, so the sum is known only now."""
    try:
        trial.check_tokens()
    except GaveUp as error:
        return str(error)
    return None


async def _events_elsewhere(fleet: Fleet, trial: Trial) -> list[Event]:
    """What servers wrote to their ledgers, once none of them is still at work on the trial."""
    try:
        events = await fleet.settled_events(trial.token, SETTLE_SECONDS)
        async with asyncio.timeout(SETTLE_SECONDS + trial.setup.limits.seconds):
            return events + await remote_events(trial)
    except TimeoutError:
        raise TimeoutError("a service was still at work on the trial at the deadline for grading it") from None


async def remote_events(trial: Trial) -> list[Event]:
    """From Windtunnel servers that the run did not start. Their clocks start anew with each call that they answer."""
    servers = {
        urljoin(address.url, f"/trials/{trial.token}"): address
        for address, link in trial.network.opened.values()
        if link.keeps_ledger and not address.hosted and address.url.startswith("http")
    }
    unique: dict[str, Event] = {}  # Servers that were started together share a ledger.
    for url, address in servers.items():
        reply = await trial.network.http.client(address.headers, faults=False).get(url)
        unique |= {event.model_dump_json(): event for event in EVENTS.validate_json(reply.raise_for_status().content)}
    events = list(unique.values())
    starts = {event.id: event.at_ms for event in trial.events if event.type == "call"} if events else {}
    parents = {event.id: event.parent for event in events if event.type == "call"}
    for event in events:
        if event.type == "fault":
            event.rule = None
        root = event.parent
        for _ in parents:
            root = parents.get(root or "", root)
        for timed in (event, *(event.attempts if event.type == "call" else ())):
            timed.at_ms += starts.get(root or "", 0)
    return events
