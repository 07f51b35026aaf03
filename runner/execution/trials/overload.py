"""Telling the timeouts that our own processes caused, by queueing or stalling, from those of the system under test."""

import asyncio
import time
from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from windtunnel.core.events import Attempt, CallEvent, ErrorEvent
from windtunnel.core.faults.rules import Faults
from windtunnel.core.trial.spans import time_within
from windtunnel.runner.execution.trials.waits import without_waits
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.series import percentile
from windtunnel.runner.scoring.score import decide_outcome
from windtunnel.servers.fleet import Fleet

TICK_SECONDS = 0.02
MOST_STALLS = 10_000


class Lag:
    """How late the runner's event loop is for its timers. When that is large, latency measures the harness."""

    def __init__(self) -> None:
        self._ms = array("f")
        self._stalls: deque[tuple[float, float]] = deque(maxlen=MOST_STALLS)
        """When each began and ended, in seconds since the epoch."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            late = max(0, loop.time() - timer.when())
            self._ms.append(late * 1000)
            if late > TICK_SECONDS:
                self._stalls.append((time.time() - late, time.time()))
            timer = loop.call_later(TICK_SECONDS, tick)

        timer = loop.call_later(TICK_SECONDS, tick)
        try:
            yield
        finally:
            timer.cancel()

    def p99_ms(self) -> float | None:
        return percentile(self._ms, 99)

    def took_most_of(self, trial: TrialRecord, at_ms: float, ms: float) -> bool:
        """Whether stalls filled more than half of a stretch of the trial's own time, which leaves out its waits."""

        def own_ms(moment: float) -> float:
            return without_waits(trial, 0, max(0, moment - trial.started) * 1000)

        stalls = [(own_ms(began), own_ms(ended)) for began, ended in self._stalls if ended > trial.started]
        return time_within(stalls, at_ms, at_ms + ms) > ms / 2


def mark_if_overloaded(trial: TrialRecord, fleet: Fleet, faults: Faults, lag: Lag) -> None:
    """Make the trial an `error` if a timeout of our own making may have failed it or made it repeat a write."""
    if trial.outcome == "error" or (trial.passed and not trial.repeats()):
        return
    if cause := next(_causes(trial, fleet, faults, lag), None):
        error = f"{cause} because Windtunnel's own processes were queueing or stalled"
        trial.events.append(ErrorEvent(at_ms=trial.events[-1].at_ms if trial.events else 0, error=error, overload=True))
        decide_outcome(trial)


def _causes(trial: TrialRecord, fleet: Fleet, faults: Faults, lag: Lag) -> Iterator[str]:
    # Hosted services note when they are slow for their caller, but they do not know an outside agent's timeouts.
    hosted = set() if fleet.requirements.outside_agent else {address.name for address, _ in fleet.hosted_in_use()}
    for call in trial.calls:
        is_hosted = call.service in hosted
        if is_hosted and not call.failure and sum(effect.parent == call.id for effect in trial.effects) <= 1:
            continue  # A retry made up for any timeout, and left no trace.
        for attempt in call.attempts:
            if attempt.failure != "timeout" or _is_injected(trial, call, attempt, faults):
                continue
            if is_hosted:
                is_overload = call.role == "agent" or not fleet.ledger.was_slow(call.id)
            else:
                is_overload = lag.took_most_of(trial, attempt.at_ms, attempt.ms)
            if is_overload:
                yield f"{call.target} timed out"
    cut_off = [call for call in trial.calls if call.failure and call.attempts and not call.attempts[-1].failure]
    if (
        trial.gave_up
        and trial.latency_ms >= fleet.setup.limits.seconds * 1000
        and lag.took_most_of(trial, 0, trial.latency_ms)
        and not any(_is_injected(trial, call, call.attempts[-1], faults) for call in cut_off)
        and not any(fleet.ledger.was_slow(call.id) for call in trial.calls if call.role == "service")
    ):
        yield "the trial ran out of time"


def _is_injected(trial: TrialRecord, call: CallEvent, attempt: Attempt, faults: Faults) -> bool:
    """Whether a fault failed the attempt, held it up for half of its time, or had killed a server before it."""
    delay_ms = 0.0
    for event in trial.faults:
        fault = None if event.rule is None else faults.rules[event.rule].fault
        if fault and fault.touches_other_trials and event.at_ms < attempt.at_ms + attempt.ms:
            return True
        if (event.parent, event.attempt) == (call.id, attempt.number):
            if not fault or fault.fails:
                return True
            delay_ms += fault.injection(attempt.ms / 1000).delay * 1000
    return delay_ms > attempt.ms / 2
