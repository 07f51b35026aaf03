"""When a held or a duplicated request is delivered, and how its reply is recorded."""

import asyncio
from contextlib import suppress
from functools import partial

from windtunnel.core.errors import Failure
from windtunnel.core.events import Attempt, CallEvent
from windtunnel.core.operation import Operation
from windtunnel.core.trial.attempts import record_attempt, record_reply
from windtunnel.core.trial.state import Trial
from windtunnel.core.wire.flow import Deferred, Flow, carrying

MIN_REPLY_SECONDS = 60
"""Nobody waits for these replies, so a short timeout of the caller's must not leave their outcome unknown."""


def hold(trial: Trial, event: CallEvent, attempt: Attempt, held: Deferred) -> None:
    async def deliver() -> None:
        await _deliver(trial, held)
        attempt.delivered_ms = trial.clock.now()
        record_reply(attempt, held.flow)

    trial.backlog.hold(event.service, deliver)


def after_attempt(trial: Trial, operation: Operation, event: CallEvent, attempt: Attempt, flow: Flow) -> None:
    """Deliver the attempt's duplicate, and if it was a write, the requests that it has overtaken."""
    if flow.duplicate:
        trial.backlog.start(event.service, partial(_deliver_again, trial, attempt, flow.duplicate))
        flow.duplicate = None
    if operation.writes:
        trial.backlog.release(event.service, before_ms=attempt.at_ms)


def await_late_reply(trial: Trial, attempt: Attempt, flow: Flow) -> None:
    """The caller no longer waits. If the server has yet to answer a write, record what it says when it does."""
    late, hand_on = flow.late, flow.on_end
    if late is None or not flow.lacks_reply:
        flow.late = None
        return

    def on_end() -> None:
        hand_on()
        if flow.accepted is not None:  # An SDK went on reading the reply by itself.
            late.put_nowait(Deferred(flow, partial(asyncio.sleep, 0)))

    async def read() -> None:
        try:
            reply = await late.get()
            with suppress(Failure):
                await reply.send()
            if reply.flow.accepted is not None:
                record_reply(attempt, reply.flow)
        finally:
            flow.late = None

    flow.on_end = on_end
    trial.backlog.overhear(read)


async def _deliver_again(trial: Trial, first: Attempt, duplicate: Deferred) -> None:
    second = Attempt(number=first.number, at_ms=trial.clock.now(), key=first.key, arguments=first.arguments)
    first.duplicate = second
    await _deliver(trial, duplicate)
    record_attempt(trial, second, duplicate.flow)


async def _deliver(trial: Trial, request: Deferred) -> None:
    seconds = max(MIN_REPLY_SECONDS, trial.setup.recovery.timeout)
    with carrying(request.flow), suppress(Failure):
        try:
            async with asyncio.timeout(seconds):
                await request.send()
        except TimeoutError:
            request.flow.end(Failure("timeout", f"no reply in {seconds:g} s"))
