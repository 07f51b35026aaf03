"""The trials as the page holds them: a short row each, and timelines in zipped batches that open on demand."""

import base64
import gzip
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

from pydantic_core import to_json

from windtunnel.core.base import Json
from windtunnel.core.events import (
    CallEvent,
    ConnectEvent,
    DiscoveryEvent,
    EffectEvent,
    ErrorEvent,
    Event,
    FaultEvent,
    MessageEvent,
    PlaybackEvent,
    RestartEvent,
    TurnEvent,
)
from windtunnel.core.text import as_text, clip
from windtunnel.runner.comparison.arms import Arm
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.results.logs import sentence
from windtunnel.runner.results.metrics import HARMS
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.story import explain_outcome, messages_of
from windtunnel.runner.results.wording import GROUNDS, effect_word

MOST_TIMELINES = 12_000
BATCH = 100
LONGEST_TEXT = 10_000
LONGEST_VALUE = 500
LONGEST_NOTE = 140


class Batch(NamedTuple):
    rows: list[list[Json]]
    timelines: str
    """A JSON list with an entry for each row, gzipped, in base 64."""


@dataclass
class Quota:
    """Which trials get a timeline when not all can: failures first, and each kind spread evenly over the runs."""

    totals: dict[bool, int]
    allowed: dict[bool, int]
    seen: dict[bool, int]
    """All three by whether the trial passed."""

    @classmethod
    def of(cls, arms: Sequence[Arm]) -> Self:
        passed = sum(arm.success.count for arm in arms if arm.success)
        failed = sum(arm.trials for arm in arms) - passed
        allowed = {False: min(failed, MOST_TIMELINES), True: min(passed, max(0, MOST_TIMELINES - failed))}
        return cls({False: failed, True: passed}, allowed, {False: 0, True: 0})

    def admits(self, passed: bool) -> bool:
        total = self.totals[passed] or 1
        self.seen[passed] += 1
        return self.seen[passed] * self.allowed[passed] % total < self.allowed[passed]


def batches(runs: Sequence[RunFolder], quota: Quota) -> Iterator[Batch]:
    entries = (
        (_row(index, trial), _timeline(trial) if quota.admits(trial.outcome == "passed") else None)
        for index, run in enumerate(runs)
        for trial in run.trials()
    )
    while (batch := _packed(list(islice(entries, BATCH)))).rows:
        yield batch


def _packed(entries: Sequence[tuple[list[Json], Json]]) -> Batch:
    """In a function of its own, so that one batch's timelines are freed before the next is read."""
    timelines = to_json([timeline for _, timeline in entries])
    return Batch([row for row, _ in entries], base64.b64encode(gzip.compress(timelines, 6, mtime=0)).decode())


def _row(run: int, trial: TrialRecord) -> list[Json]:
    note = explain_outcome(trial) or _text(trial.answer)
    faults = [fault.kind for fault in trial.faults]
    drawn = ((harm.heading, metric.draw(trial)) for metric, harm in HARMS.items() if not trial.overloaded)
    harms = {heading.lower(): done if isinstance(done, list) else [] for heading, done in drawn if done}
    return [run, trial.id, trial.outcome, round(trial.latency_ms, 2), faults, harms, note[:LONGEST_NOTE]]


def _text(value: Json, limit: int = LONGEST_TEXT) -> str:
    return "" if value is None else clip(as_text(value), limit)


def _timeline(trial: TrialRecord) -> dict[str, Json]:
    repeats = {id(effect): _repeat(effect) for effect in trial.repeats()}
    return {
        "why": _text(explain_outcome(trial)) if trial.error else "",
        "conversation": list(_conversation(trial)),
        "checks": [[check.label, check.passed, _text(check.reason, LONGEST_VALUE)] for check in trial.checks],
        "steps": [
            {
                "type": event.type,
                "depth": depth,
                "at": round(event.at_ms, 1),
                **_step(event),
                **repeats.get(id(event), {}),
            }
            for depth, event in _nested(trial.events)
            if not (isinstance(event, TurnEvent) and event.calls)
        ],
    }


def _conversation(trial: TrialRecord) -> Iterator[tuple[str, str]]:
    """Each line's kind and text. After a user's message come the agent's calls and what it said as it made them."""
    later = [event.at_ms for event in trial.events if event.type == "message" and event.role == "user"]
    calls: dict[int, list[CallEvent]] = {}
    for call in trial.calls:
        if call.parent is None:
            calls.setdefault(bisect(later, call.at_ms), []).append(call)
    for place, message in enumerate(messages_of(trial)):
        yield message["role"], _text(message["content"])
        for call in calls.pop(place // 2, []):
            if call.remark:
                yield "remark", _text(call.remark)
            elif call.role != "model":
                yield ("failed call", f"{call.target} ({call.failure})") if call.failure else ("call", call.target)


def _nested(events: Sequence[Event]) -> Iterator[tuple[int, Event]]:
    """Each event with its depth, after the call that it happened in, so that parallel calls don't interleave."""
    ids = {event.id for event in events if isinstance(event, CallEvent)}
    children: dict[str | None, list[Event]] = {}
    for event in events:
        children.setdefault(event.parent if event.parent in ids else None, []).append(event)

    def below(parent: str | None, depth: int) -> Iterator[tuple[int, Event]]:
        for event in children.pop(parent, []):
            yield depth, event
            if isinstance(event, CallEvent):
                yield from below(event.id, depth + 1)

    return below(None, 0)


def _step(event: Event) -> dict[str, Json]:
    match event:
        case CallEvent():
            tries = [
                [round(each.at_ms, 1), round(each.ms, 1), each.backoff_ms, each.failure] for each in event.attempts
            ]
            failures = {f"attempt {each.number}": each.error for each in event.attempts if each.error != event.error}
            tokens = event.usage and f"{event.usage.tokens_in} in, {event.usage.tokens_out} out"
            details = _details(arguments=event.arguments, **failures, result=event.result, error=event.error)
            details = _words(said=event.remark) | details | _details(tokens=tokens)
            call = {"name": event.target, "role": event.role, "ms": event.ms, "failure": event.failure}
            return call | {"attempts": tries, "more": details}
        case FaultEvent():
            return {"name": event.kind, "more": _details(target=event.target, call=event.call, attempt=event.attempt)}
        case EffectEvent():
            details = _details(arguments=event.arguments, result=event.result, unknown=event.unknown)
            step: dict[str, Json] = {"name": event.target, "badge": effect_word(event), "more": details}
            return step | ({"tone": "fault"} if event.unknown else {})
        case DiscoveryEvent():
            details = _details(found=", ".join(event.found), notes="; ".join(event.notes) or None)
            return {"name": event.mechanism, "ms": event.ms, "more": details}
        case ConnectEvent():
            failure = event.error and "failed"
            return {"name": event.service, "ms": event.ms, "failure": failure, "more": _details(error=event.error)}
        case TurnEvent():
            return {"type": "answer", "name": event.agent, "ms": event.ms, "more": _words(answer=event.answer)}
        case MessageEvent():
            kind = "user" if event.role == "user" else "answer"
            return {"type": kind, "name": _text(event.text, LONGEST_NOTE), "more": _words(message=event.text)}
        case RestartEvent():
            details = _details(**{"tool calls with no result": ", ".join(event.unanswered) or None})
            return {"name": "the agent, after it was killed", "tone": "fault", "more": details}
        case PlaybackEvent():
            return {"name": _text(sentence(event), LONGEST_NOTE), "more": _words(text=event.text)}
        case ErrorEvent():
            return {"name": _text(event.error, LONGEST_NOTE), "more": _details(error=event.error)}


def _repeat(effect: EffectEvent) -> dict[str, Json]:
    if effect.trusted:
        return {"badge": f"accepted again, {GROUNDS[effect.trusted]}", "tone": "quiet"}
    return {"badge": f"{effect_word(effect)} again", "tone": "harm"}


def _words(**values: Json) -> dict[str, str]:
    return {name: _text(value) for name, value in values.items() if value is not None}


def _details(**values: Json) -> dict[str, str]:
    return {name: _text(value, LONGEST_VALUE) for name, value in values.items() if value is not None}
