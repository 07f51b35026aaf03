"""A trial's effects, from the ledger or from the writes that we saw accepted, and which of them repeat another."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from windtunnel.core.base import Json
from windtunnel.core.errors import TRANSIENT
from windtunnel.core.events import Attempt, CallEvent, EffectEvent, Trust
from windtunnel.core.faults.blame import is_failing
from windtunnel.core.settings.server import Server
from windtunnel.core.text import as_text, clip, printable
from windtunnel.core.writes import replies
from windtunnel.core.writes.fields import dotted, leaves, mentions
from windtunnel.core.writes.sameness import Difference, Write, compare, fingerprint, given_before, has_own_id
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.restarts import mark_unapproved
from windtunnel.runner.results.wording import listed
from windtunnel.runner.results.writes import NEARBY

TOGETHER_MS = 100
"""Requests that begin within this of each other were sent side by side, and neither is a retry of the other."""
_ASKS_FOR_ANOTHER = re.compile(r"\b(another|more|second|twice|too|also|as well)\b", re.IGNORECASE)
_ASKS_AGAIN = re.compile(r"\b(again|same|repeat)\b", re.IGNORECASE)
_DECLINES = re.compile(r"\b(no|not|nothing|never|stop|cancel)\b|n['\u2019]t\b", re.IGNORECASE)
_AGREES = re.compile(r"\b(yes|yeah|yep|ok|okay|sure|go ahead|confirm(ed)?|approved?|thanks?)\b", re.IGNORECASE)


@dataclass(eq=False)
class _Sent:
    """A write that took effect, or may have."""

    effect: EffectEvent
    write: Write
    attempt: Attempt
    call: CallEvent | None
    failed: bool
    """The agent did not get the reply."""

    @property
    def ended_ms(self) -> float:
        return self.attempt.at_ms + self.attempt.ms


def assess(trial: TrialRecord, servers: Mapping[str, Server], inputs: Json = None) -> None:
    """Add the observed effects to the trial's events, relate each effect to those before it, and fill `effects`."""
    trial.events[:] = [event for event in trial.events if not (event.type == "effect" and event.observed)]
    history = _History(trial, inputs)
    by_target = defaultdict(list)
    for number, sent in enumerate(sorted(history.writes(), key=lambda each: each.attempt.at_ms), 1):
        sent.effect.identity = f"write-{number}"
        by_target[sent.effect.target].append(sent)
    for writes in by_target.values():
        service = writes[0].effect.service
        relations = _Relations(
            history, servers.get(service), is_whole_job=service == "agent" and service not in servers
        )
        for sent in writes:
            relations.add(sent)
        trial.events += [effect for effect in _kept([sent.effect for sent in writes]) if effect.observed]
    trial.events.sort(key=lambda event: event.at_ms)
    made = (event for event in trial.events if event.type == "effect" and not (event.unknown or event.trusted))
    trial.effects = [effect for effect in made if _is_shown_to_checks(effect, servers)]
    mark_unapproved(trial, servers)
    trial.is_assessed = True


def _kept(effects: list[EffectEvent]) -> Iterator[EffectEvent]:
    """Leave out each write with an unknown outcome that is taken to be one effect with another write."""
    counted = {effect.identity for effect in effects if not effect.unknown}
    for effect in effects:
        if not effect.unknown or effect.doubt or effect.identity not in counted:
            counted.add(effect.identity)
            yield effect


def left_out(trial: TrialRecord) -> list[EffectEvent]:
    """The writes that took effect, or may have, and that are not in `effects`."""
    shown = {effect.service for effect in trial.effects}
    effects = [event for event in trial.events if type(event) is EffectEvent and not event.trusted]
    return [effect for effect in _kept(effects) if effect.unknown or effect.service not in shown]


def _is_shown_to_checks(effect: EffectEvent, servers: Mapping[str, Server]) -> bool:
    """An observed write joins `effects` only where the config, and not a hint or its absence, says what writes."""
    return not effect.observed or (effect.service in servers and servers[effect.service].declares_writes)


class _History:
    """What the agent had sent, been told and seen fail, at each moment of a trial."""

    def __init__(self, trial: TrialRecord, inputs: Json) -> None:
        self._trial, self._inputs = trial, inputs
        self._calls = {call.id: call for call in trial.calls}
        self._struck = {(fault.parent, fault.attempt) for fault in trial.faults if is_failing(fault)}
        self._messages = [event for event in trial.events if event.type == "message" and event.role == "user"]
        self._failures = [(call, each) for call in trial.calls for each in call.attempts if self._failed(call, each)]

    def writes(self) -> Iterator[_Sent]:
        for event in self._trial.events:
            if event.type == "effect":
                yield self._from_ledger(event)
            elif event.type == "call" and event.writes:
                for attempt in event.attempts:
                    copies = (each for each in (attempt, attempt.duplicate) if each and each.accepted is not False)
                    yield from (self._observed(event, each) for each in copies)

    def _observed(self, call: CallEvent, attempt: Attempt) -> _Sent:
        effect = EffectEvent(
            at_ms=attempt.delivered_ms or round(attempt.at_ms + attempt.ms, 3),
            parent=call.id,
            service=call.service,
            operation=call.operation,
            spelled=call.spelled,
            arguments=call.arguments if attempt.arguments is None else attempt.arguments,
            result=None if attempt.failure else call.result,
            observed=True,
            unknown=None if attempt.accepted else attempt.error or clip(as_text(attempt.served or "no reply"), 200),
        )
        return _Sent(effect, self._write(effect, attempt), attempt, call, self._failed(call, attempt))

    def _from_ledger(self, effect: EffectEvent) -> _Sent:
        """Its reply may have been lost on any hop between the service and the agent."""
        hops: list[tuple[CallEvent, Attempt]] = []
        call = self._calls.get(effect.parent or "")
        while call and call.attempts and len(hops) < len(self._calls):
            begun = [each for each in call.attempts if each.at_ms <= effect.at_ms] or call.attempts[:1]
            hops.append((call, begun[-1]))
            call = self._calls.get(call.parent or "")
        failed = [hop for hop in hops if self._failed(*hop)]
        call, attempt = next(iter(failed or hops), (None, Attempt(number=1, at_ms=effect.at_ms)))
        return _Sent(effect, self._write(effect, attempt), attempt, call, bool(failed))

    def _write(self, effect: EffectEvent, attempt: Attempt) -> Write:
        trial = self._trial
        told = [trial.request, trial.request_id, self._inputs]
        given = cache(lambda: given_before(attempt.at_ms, trial.events, told))
        return Write(effect.spelled or effect.operation, effect.arguments, trial.started + attempt.at_ms / 1000, given)

    def _failed(self, call: CallEvent, attempt: Attempt) -> bool:
        return bool(attempt.failure) or (call.id, attempt.number) in self._struck

    def failures_before(self, sent: _Sent) -> list[tuple[CallEvent, Attempt]]:
        return [(call, each) for call, each in self._failures if each.at_ms < sent.attempt.at_ms]

    def was_answered(self, first: _Sent, before: _Sent) -> bool:
        """Whether a later attempt at the first write told the agent how it had gone."""
        attempts = first.call.attempts if first.call else []
        later = (each for each in attempts if first.attempt.at_ms < each.at_ms < before.attempt.at_ms)
        return any(each.failure not in TRANSIENT for each in later)

    def was_looked_up(self, first: _Sent, before: _Sent, fields: list[str]) -> bool:
        """Whether the agent has since read what the first write made."""
        arguments = first.write.arguments
        marks = replies.made_ids(first.attempt.served or first.effect.result or {}, arguments)
        marks = marks or {as_text(value) for path, value in leaves(arguments) if dotted(path) in fields}
        since = (call for call in self._calls.values() if first.ended_ms <= call.at_ms < before.attempt.at_ms)
        reads = (as_text(call.result) for call in since if call.service == first.effect.service and not call.writes)
        return bool(marks) and any(all(mentions(text, mark) for mark in marks) for text in reads)

    def said_between(self, first: _Sent, second: _Sent) -> str | None:
        """The user's latest message, if there was one between the two."""
        times = [message.at_ms for message in self._messages]
        before, after = bisect(times, first.attempt.at_ms), bisect(times, second.attempt.at_ms)
        return "\n".join(message.text for message in self._messages[before:after]) if after > before else None

    def asks_again(self, said: str, sent: _Sent) -> bool:
        """Whether the user's words ask for the write once more: by saying so, or by saying what it holds.

        An approval or a word of thanks may say what it holds too, and asks for no second.
        """
        if self._trial.request in said:
            return True
        if _DECLINES.search(said):
            return False
        values = (as_text(value) for _, value in leaves(sent.write.arguments) if value != self._trial.request_id)
        is_restated = any(mentions(said.lower(), value.lower()) for value in values if value)
        says_so = bool(_ASKS_AGAIN.search(said) or _ASKS_FOR_ANOTHER.search(said))
        return says_so or (is_restated and not _AGREES.search(said))


class _Relations:
    """The writes of one operation so far. Each that is added is compared with them."""

    def __init__(self, history: _History, server: Server | None, *, is_whole_job: bool) -> None:
        self._history, self._server, self._is_whole_job = history, server, is_whole_job
        self._earlier: list[_Sent] = []
        self._by_content: dict[object, _Sent] = {}
        self._by_key: dict[object, _Sent] = {}
        self._unanswered: list[_Sent] = []

    def add(self, sent: _Sent) -> None:
        # To an agent that does the whole job, a user may well say "yes" twice. Only a retry is a repeat.
        content = sent.effect.parent if self._is_whole_job else fingerprint(sent.write, self._server)
        key = sent.effect.observed and sent.attempt.key and (sent.write.name, sent.attempt.key)
        self._unanswered = [each for each in self._unanswered if not self._history.was_answered(each, sent)]
        if key in self._by_key and self._is_key_honoured(self._by_key[key], sent):
            self._join(self._by_key[key], sent, "key")
        elif self._is_whole_job:
            if content in self._by_content:
                self._join(self._by_content[content], sent)
        elif self._earlier:
            self._relate(sent, self._by_content.get(content))
        self._earlier.append(sent)
        self._by_content[content] = sent
        if key:
            self._by_key[key] = sent
        others = [each for each in self._unanswered if each.effect.identity != sent.effect.identity]
        self._unanswered = [*others, sent] if sent.failed or sent.effect.unknown else others

    def _compare(self, first: _Sent, second: _Sent) -> Difference:
        return compare(first.write, second.write, self._server)

    def _is_key_honoured(self, first: _Sent, second: _Sent) -> bool:
        """A client that sends one key with all its orders has not made them one."""
        both = _replies(first, second)
        if second.attempt.replayed or replies.show_one_effect(*both):
            return True
        return not replies.show_two_effects(*both) and (first.failed or self._compare(first, second).is_same)

    def _relate(self, sent: _Sent, identical: _Sent | None) -> None:
        retried = (each for each in reversed(self._unanswered) if self._compare(each, sent).is_same)
        if first := next(retried, identical):
            self._repeat(first, sent)
            return
        failures, effect = self._history.failures_before(sent), sent.effect
        lookalike = next(
            (each for each in reversed(self._earlier[-NEARBY:]) if self._compare(each, sent).is_same), None
        )
        effect.may_repeat = bool(lookalike) or any(call.target == effect.target for call, _ in failures)
        if self._server and self._server.identity and not lookalike:
            return
        for first in reversed(self._unanswered):
            if self._could_be_retry(first, sent, fields := self._compare(first, sent).other):
                why = f"follows one whose outcome the agent never learned, and differs in {_named(fields)}"
                self._doubt(first, sent, f"{why}. {self._name_the_fields(effect)}")
                return
        if lookalike and self._history.said_between(lookalike, sent) is None:
            began = lookalike.attempt.at_ms
            is_overtaking = began + TOGETHER_MS < sent.attempt.at_ms < lookalike.ended_ms
            if is_overtaking or any(each.at_ms > began and call.id != effect.parent for call, each in failures):
                cause = "before that was answered" if is_overtaking else "after another call had failed"
                why = f"differs from an earlier one only in {_named(self._compare(lookalike, sent).fresh)}"
                self._doubt(lookalike, sent, f"{why}, and was sent {cause}. {self._name_the_fields(effect)}")

    def _could_be_retry(self, first: _Sent, second: _Sent, fields: list[str]) -> bool:
        if second.attempt.at_ms < min(first.ended_ms, first.attempt.at_ms + TOGETHER_MS):
            return False
        if first.attempt.abandoned and first.attempt.accepted and first.attempt.messages > 1:
            return False  # The agent had the status, and hung up without reading the body.
        values = (value for path, value in leaves(second.write.arguments) if dotted(path) in fields)
        texts = [isinstance(value, str) and " " in value for value in values]
        is_reworded = len(texts) >= len(fields) and all(texts)
        return is_reworded or not self._history.was_looked_up(first, second, fields)

    def _repeat(self, first: _Sent, sent: _Sent) -> None:
        """The write is the same as the first, but the user may have wanted two, or the server have made one."""
        said, both = self._history.said_between(first, sent), _replies(first, sent)
        is_retry = first in self._unanswered
        if said is not None and not is_retry and self._history.asks_again(said, sent):
            return
        has_own_key = not self._compare(first, sent).fresh and has_own_id(sent.write)
        if sent.attempt.replayed or replies.says_already_done(*both):
            self._join(first, sent, "reply")
        elif has_own_key and replies.show_one_effect(*both):
            self._join(first, sent, "key")
        elif sent.effect.observed and sent.call and sent.call.idempotent and not _has_other_id(*both):
            self._join(first, sent, "hint")
        elif said is not None and (not is_retry or _ASKS_FOR_ANOTHER.search(said)):
            why = "is the same as one before the user's latest message, which may or may not ask for a second"
            self._doubt(first, sent, f"{why}. A check on `effects` would say how many there should be.")
        else:
            self._join(first, sent)

    def _join(self, first: _Sent, sent: _Sent, trusted: Trust | None = None) -> None:
        effect, difference = sent.effect, self._compare(first, sent)
        same = [each for each in self._earlier if each.effect.identity == first.effect.identity]
        effect.identity, effect.left_out = first.effect.identity, [*difference.fresh, *difference.ignored]
        effect.same_reply = effect.observed and replies.show_one_effect(*_replies(first, sent))
        if (
            first.effect.at_ms > effect.at_ms
        ):  # The first was delivered late, so it is the one that shows as the repeat.
            first.effect.left_out, first.effect.same_reply = effect.left_out, effect.same_reply
        if trusted:
            if not all(each.effect.unknown for each in same):
                effect.trusted = trusted
        elif effect.unknown or all(each.effect.unknown for each in same):
            self._doubt(first, sent, "was sent again")

    def _doubt(self, first: _Sent, sent: _Sent, why: str) -> None:
        effect = sent.effect
        effect.may_repeat = True
        if unknown := next((each.effect for each in (sent, first) if each.effect.unknown), None):
            effect = unknown
            why = (
                f"was sent again, and the server may have done both: of one we know only "
                f"'{clip(printable(str(unknown.unknown)), 120)}'. An idempotency key would settle it, or "
                f"servers.{effect.service}.refusal if that reply means that nothing was done."
            )
        effect.doubt = f"{effect.target} {why}"

    def _name_the_fields(self, effect: EffectEvent) -> str:
        return f"servers.{effect.service}.identity would settle it, by naming the fields that tell two writes apart."


def _replies(first: _Sent, second: _Sent) -> tuple[Json, Json, Json]:
    """The two replies, and both requests."""
    requests = [[each.write.name, each.write.arguments] for each in (first, second)]
    return first.attempt.served, second.attempt.served, requests


def _has_other_id(first: Json, second: Json, requests: Json) -> bool:
    """A write that is safe to repeat may well count its versions, but it does not make a second thing."""
    ids = [reply.get("id") if isinstance(reply, dict) and "jsonrpc" not in reply else None for reply in (first, second)]
    return all(ids) and ids[0] != ids[1]


def _named(fields: list[str]) -> str:
    return listed(printable(clip(name, 60)) for name in fields)
