"""Telling the failures that a fault caused from those that happened by themselves."""

from collections.abc import Iterable, Iterator, Sequence

from windtunnel.core.errors import TRANSIENT, FailureKind
from windtunnel.core.events import CallEvent, Event, FaultEvent
from windtunnel.core.faults.kinds import KINDS


def is_failing(fault: FaultEvent) -> bool:
    """Whether it is of a kind that fails an attempt. A later release's kind is taken to be."""
    return fault.kind not in KINDS or KINDS[fault.kind].fails


def unstruck_calls(events: Iterable[Event]) -> list[CallEvent]:
    """The calls whose last attempt met no failing fault, so that how they ended is the server's own doing."""
    events = list(events)
    struck = {(each.parent, each.attempt) for each in events if each.type == "fault" and is_failing(each)}
    calls = (event for event in events if event.type == "call" and event.attempts)
    return [call for call in calls if (call.id, call.attempts[-1].number) not in struck]


def uninjected_failures(events: Sequence[Event]) -> Iterator[tuple[str, FailureKind]]:
    """The service and the failure of each attempt that broke down with no fault to account for it."""
    faults = [event for event in events if event.type == "fault"]
    struck = {(each.parent, each.attempt) for each in faults if is_failing(each)}
    delayed = {(each.parent, each.attempt) for each in faults}
    broken = {each.target.partition(".")[0] for each in faults if _lasts(each)}
    for call in events:
        if call.type == "call" and call.role != "model" and call.service not in broken:
            for attempt in call.attempts:
                explained = delayed if attempt.failure == "timeout" else struck
                if attempt.failure and attempt.failure in TRANSIENT and (call.id, attempt.number) not in explained:
                    yield call.service, attempt.failure


def _lasts(fault: FaultEvent) -> bool:
    """Whether it goes on failing a service's calls: the process is dead, the session gone or the address wrong."""
    return (kind := KINDS.get(fault.kind)) is not None and bool(kind.touches_other_trials or kind.look_up)
