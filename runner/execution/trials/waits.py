"""Taking waits that are not the agent's out of a trial's times, so that every view leaves them out."""

from windtunnel.core.events import Attempt, CallEvent, ConnectEvent, DiscoveryEvent, TurnEvent
from windtunnel.core.patience import Span
from windtunnel.core.trial.spans import time_within
from windtunnel.runner.results.records import TrialRecord


def leave_out_waits(trial: TrialRecord, pauses: list[Span]) -> None:
    attempts = [attempt for call in trial.calls for attempt in call.attempts]
    trial.left_out = pauses + [(each.at_ms, each.at_ms + each.waited.ms) for each in attempts if each.waited]
    if not trial.left_out:
        return
    for held in attempts:
        held.delivered_ms = held.delivered_ms and without_waits(trial, 0, held.delivered_ms)
    for timed in (*trial.events, *attempts, *(each.duplicate for each in attempts if each.duplicate)):
        if isinstance(timed, Attempt | CallEvent | ConnectEvent | DiscoveryEvent | TurnEvent):
            timed.ms = without_waits(trial, timed.at_ms, timed.ms)
        timed.at_ms = without_waits(trial, 0, timed.at_ms)
    trial.latency_ms = without_waits(trial, 0, trial.latency_ms)


def without_waits(trial: TrialRecord, start_ms: float, ms: float) -> float:
    """How much of a stretch of real time counts as the trial's."""
    return round(max(0, ms - time_within(trial.left_out, start_ms, start_ms + ms)), 3)
