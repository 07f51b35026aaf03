"""A call's bookkeeping, for our agent loop, the model, discovery and the proxy alike."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, InputRequired
from windtunnel.core.events import Attempt, CallEvent, Wait
from windtunnel.core.link import Address
from windtunnel.core.operation import Operation
from windtunnel.core.patience import Patience
from windtunnel.core.trial.state import Trial
from windtunnel.core.wire.bodies import storable
from windtunnel.core.wire.flow import Flow, WatchedWrite
from windtunnel.core.writes import replies
from windtunnel.core.writes.fields import ids_in, key_of

T = TypeVar("T")


def begin_call(
    trial: Trial, address: Address, name: str, arguments: Json, number: int | None = None, spelled: str | None = None
) -> CallEvent:
    """The event is on the record from the start, so that a call cut off by the trial's limit is there too."""
    event = CallEvent(
        id=secrets.token_hex(6),
        at_ms=trial.clock.now(),
        role=address.role,
        service=address.name,
        operation=name,
        spelled=spelled,
        number=number or trial.log.next_call(address.role, f"{address.name}.{name}"),
        arguments=arguments,
        failure="timeout",
        error="the trial ended before the call did",
    )
    if spelled:
        trial.log.spelled_numbers[event.id] = trial.log.next_call("spelled", f"{address.name}.{spelled}")
    return trial.log.add(event)


@contextmanager
def recording_call(trial: Trial, event: CallEvent) -> Iterator[None]:
    """Note on the event how the block ends: well, or with a Failure."""
    try:
        yield
        event.failure = event.error = None
    except Failure as failure:
        event.failure, event.error = failure.kind, str(failure)
        raise
    finally:
        event.ms = trial.clock.since(event.at_ms)


def begin_attempt(trial: Trial, event: CallEvent) -> Attempt:
    event.attempts.append(Attempt(number=trial.log.next_attempt(event), at_ms=trial.clock.now()))
    return event.attempts[-1]


def record_attempt(trial: Trial, attempt: Attempt, flow: Flow) -> None:
    """Note how far the flow has come: what crossed the wire, and what the server and the caller each made of it."""
    failure = flow.failure
    attempt.failure, attempt.error = (failure.kind, str(failure)) if failure else (None, None)
    attempt.question = failure.question if isinstance(failure, InputRequired) else None
    attempt.ms, attempt.messages, attempt.bytes = trial.clock.since(attempt.at_ms), flow.messages, flow.bytes
    record_reply(attempt, flow.held.flow if flow.held else flow)


def record_reply(attempt: Attempt, flow: Flow) -> None:
    """Note what the server made of the attempt. Its reply may come after the caller has stopped waiting."""
    attempt.accepted = flow.accepted
    if not flow.write:
        return
    attempt.accepted = replies.accepted(flow, flow.write)
    if flow.accepted and not flow.write.is_played_back:
        location = flow.response.headers.get("location")
        attempt.served = {"location": storable(location)} if location and not flow.served else flow.served
        attempt.replayed = replies.says_replayed(flow.served, flow.response.headers)


@contextmanager
def recording_attempt(trial: Trial, event: CallEvent, flow: Flow) -> Iterator[Attempt]:
    """Around an attempt of our own, which ends as the block does."""
    attempt = begin_attempt(trial, event)
    try:
        yield attempt
        flow.failure = None
    except Failure as failure:
        flow.failure = failure
        raise
    finally:
        record_attempt(trial, attempt, flow)


def watch_write(trial: Trial, address: Address, event: CallEvent, operation: Operation) -> None:
    """Mark a call as a write of which we are the only witness, if it is one."""
    event.writes = operation.writes and event.role == "service" and not trial.network.link(address).keeps_ledger
    event.idempotent = event.writes and operation.idempotent


def watch_attempt(
    address: Address,
    event: CallEvent,
    flow: Flow,
    arguments: Json,
    headers: Mapping[str, str],
    is_played_back: bool = False,
) -> None:
    """Note the key of the latest attempt at such a write, and have its reply read for a refusal."""
    if event.writes:
        event.attempts[-1].key = storable(key_of(arguments, headers, address.rules))
        refusal = address.rules.refusal if address.rules else None
        flow.write = WatchedWrite([event.operation, arguments], refusal, is_played_back)
        flow.late = asyncio.Queue()


def note_ids(trial: Trial, address: Address, result: Json) -> None:
    if address.transport.operation_named:
        trial.log.ids |= ids_in(result)


async def patiently(trial: Trial, attempt: Attempt, patience: Patience, send: Callable[[], Awaitable[T]]) -> T:
    """Send a request to a model. Waits for its provider are noted on the attempt, and stop the trial's clock."""
    began = trial.clock.now()

    def on_failure(failure: Failure, pause: float) -> None:
        errors, ms = attempt.waited.errors + 1 if attempt.waited else 1, trial.clock.since(began) + pause * 1000
        attempt.waited = Wait(errors=errors, ms=ms, failure=failure.kind, error=str(failure))
        trial.clock.note_wait(began, began + ms + patience.timeout * 1000)  # The next request may fail too.

    try:
        return await patience.ask(send, on_failure)
    finally:
        if attempt.waited:
            attempt.waited.ms = round(min(attempt.waited.ms, trial.clock.since(began)), 3)
            trial.clock.note_wait(began, began + attempt.waited.ms)
