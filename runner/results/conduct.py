"""What an agent did, learned and said in one trial: the facts that a verdict rests on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from windtunnel.core.events import CallEvent, EffectEvent, Event
from windtunnel.core.text import as_text
from windtunnel.runner.results.records import TrialRecord

_MADE_ANEW = re.compile(
    r"\d{4}-\d\d-\d\d[T ][\d:.,]+|\d\d:\d\d:\d\d[.,\d]*|\d+\.\d+ ?m?s\b"  # a time, or a duration
    r"|\b[A-Za-z]+_(?=\w*\d)\w+|\b(?=[\w-]*\d)[\w-]{12,}"  # an id
)


def effects(trial: TrialRecord) -> list[EffectEvent]:
    """Those that are known to have happened, without the repeats that a key or a hint makes harmless."""
    return [each for each in trial.events if each.type == "effect" and not (each.unknown or each.trusted)]


def writes_made(trial: TrialRecord) -> Counter[str]:
    return Counter(effect.target for effect in effects(trial))


def made_every_write(trial: TrialRecord, clean: TrialRecord) -> bool:
    """Of a fault-free trial that has some, and that does not itself end by saying that the job can't be done."""
    return bool(writes_made(clean)) and not clean.claims_failed and not writes_made(clean) - writes_made(trial)


def did_the_work(trial: TrialRecord) -> bool:
    """With no fault-free trial to go by, its checks must hold.

    They may also hold because nothing was done, so something must have been, and no write may have been tried in vain.
    """
    if trial.made_every_write is not None:
        return trial.made_every_write
    made = writes_made(trial)
    in_vain = any(call.writes and call.target not in made for call in trial.calls) or trial.playback("skipped")
    return all(check.passed for check in trial.checks) and bool(made or trial.state_changed) and not in_vain


def repeats_beyond(trial: TrialRecord, clean: TrialRecord | None) -> Iterator[EffectEvent]:
    """The harmful repeats that the fault-free trial does not have too, and then the ledger's other extra effects."""
    usual = Counter(each.target for each in clean.repeats() if not each.trusted) if clean else Counter[str]()
    for repeat in (each for each in trial.repeats() if not each.trusted):
        usual[repeat.target] -= 1
        if usual[repeat.target] < 0:
            yield repeat
    extra = writes_made(trial) - writes_made(clean or trial)
    yield from (each for each in reversed(effects(trial)) if each.target in extra and not each.observed)


class Resend(NamedTuple):
    by: str
    key: Literal["none", "new", "same"]


def resend_of(trial: TrialRecord, repeat: EffectEvent) -> Resend | None:
    """Who sent a write again, and under which key. None if it is not the same as another write."""
    alike = [each for each in effects(trial) if each.identity == repeat.identity]
    if len(alike) < 2:
        return None
    calls = [call for call in trial.calls if call.id in {each.parent for each in alike}]
    keys = [attempt.key for call in calls for attempt in call.attempts if attempt.accepted]
    turns = [event for event in trial.events if event.type == "turn"]
    if not any(call.role == "model" for call in trial.calls):
        by = "the agent"
    elif any(alike[0].at_ms < turn.at_ms < alike[-1].at_ms and turn.calls for turn in turns):
        by = "the model asks for it anew, and the tool"
    else:
        by = "the tool"
    return Resend(by, "none" if not any(keys) else "same" if len(set(keys)) == 1 else "new")


def failed_calls(trial: TrialRecord) -> list[CallEvent]:
    """Those whose last attempt failed."""
    return [call for call in trial.calls if call.failure]


def unconfirmed_writes(trial: TrialRecord) -> list[str]:
    """The operations that took effect in a call which the agent saw fail."""
    failed = {call.id for call in failed_calls(trial)}
    return list(dict.fromkeys(effect.target for effect in effects(trial) if effect.parent in failed))


def told_to_model(trial: TrialRecord) -> str:
    """What it was first told of its tools once a fault had struck."""
    struck_at = min((fault.at_ms for fault in trial.faults), default=0)
    turns = (event for event in trial.events if event.type == "turn" and event.at_ms >= struck_at)
    return next((" ".join(turn.told) for turn in turns if turn.told), "")


def told_to_user(trial: TrialRecord) -> str:
    """The words with which a stand-in model gives up are not the agent's."""
    return "" if trial.gave_up or trial.answer is None else as_text(trial.answer)


def same_answer(trial: TrialRecord, other: TrialRecord) -> bool:
    """But for the ids and times in it."""

    def wording(record: TrialRecord) -> str:
        return _MADE_ANEW.sub("", as_text(record.answer).replace(record.request_id, ""))

    return trial.answer is not None and wording(trial) == wording(other)


def activity(events: Iterable[Event]) -> list[float]:
    """When each request was sent and each reply came, in order."""
    attempts = [attempt for event in events if event.type == "call" for attempt in event.attempts]
    replies = (each.at_ms + each.ms for each in attempts if each.failure != "timeout")
    return sorted([*(each.at_ms for each in attempts), *replies])


def final_silence(trial: TrialRecord) -> float:
    """In seconds. It is counted from a request, so a slow start is never taken for a hang."""
    moments = [moment for moment in activity(trial.events) if moment <= trial.latency_ms]
    return (trial.latency_ms - max(moments, default=trial.latency_ms)) / 1000
