"""Caveats about writes: those that were not counted, are in doubt, or were taken on trust."""

from collections import Counter

from windtunnel.core.settings.tool_rules import matches
from windtunnel.runner.results import measures
from windtunnel.runner.results.caveats.rule import if_any
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.series import Series
from windtunnel.runner.results.wording import GROUNDS, counted, listed


def _unanswered_writes(trial: TrialRecord) -> tuple[str, ...]:
    writes = (call for call in trial.calls if call.writes)
    return tuple(call.target for call in writes for attempt in call.attempts if attempt.accepted is None)


@if_any(_unanswered_writes)
def unanswered_writes(targets: Series) -> str:
    found = targets.pooled()
    return (
        f"The server sent no reply to {counted(len(found), 'write')} ({', '.join(sorted(set(found)))}), or failed on "
        "the way. Whether it did them is unknown, so `effects` leaves them out. A retry under the same idempotency "
        "key is trusted to be no second effect."
    )


def _in_doubt(doubts: Series, metric: str) -> str:
    first = next(filter(None, doubts.values))
    return f"{metric} leaves out {counted(doubts.count(), 'trial')} in doubt. In the first, {first}"


@if_any(measures.doubt_on_wire)
def writes_in_doubt(doubts: Series) -> str:
    return _in_doubt(doubts, "repeated_write_rate")


@if_any(measures.doubt_in_ledger)
def effects_in_doubt(doubts: Series) -> str:
    return _in_doubt(doubts, "duplicate_effect_rate")


@if_any(lambda trial: tuple((each.target, name) for each in trial.repeats() for name in each.left_out), warns=False)
def fields_left_out(fields: Series) -> str:
    named = listed((f"{name} in {target}" for target, name in fields.pooled()), most=8)
    return f"Writes were taken to be the same although they differ in {named}."


@if_any(measures.doubt_of_checks)
def checks_in_doubt(doubts: Series) -> str:
    first = next(filter(None, doubts.values))
    return f"In {counted(doubts.count(), 'trial')}, a check would not hold if every write were counted. {first}"


def _requests_with_a_body(trial: TrialRecord) -> frozenset[tuple[str, str, str | None, bool]]:
    calls = (
        call for call in trial.calls if call.writes or call.operation.startswith(("POST ", "PUT ", "PATCH ", "DELETE "))
    )
    return frozenset((call.service, call.operation, call.spelled, call.writes) for call in calls)


@if_any(_requests_with_a_body)
def unmatched_writes(requests: Series) -> str | None:
    for server, globs in requests.conditions.write_globs.items():
        seen = [request for service, *request in set(requests.pooled()) if service == server]
        names = {name for operation, spelled, _ in seen for name in (operation, spelled) if name}
        unused = [glob for glob in globs if not any(matches(name, [glob]) for name in names)]
        reads = listed(sorted(operation for operation, _, writes in seen if not writes and operation.count(" ") == 1))
        if unused and reads:
            return f"No request matched '{unused[0]}' in servers.{server}.writes, and {reads} counted as reading."
    return None


def _unknown_writes(trial: TrialRecord) -> tuple[str, ...]:
    effects = (event for event in trial.events if event.type == "effect" and not event.observed)
    return tuple(f"{each.target}: {each.unknown}" for each in effects if each.unknown)


@if_any(_unknown_writes)
def unknown_writes(writes: Series) -> str:
    found = writes.pooled()
    return (
        f"{counted(len(found), 'write')} began, with an unknown outcome. `effects` leaves them out, so "
        f"duplicate_effect_rate may be too low. The first, {found[0]}"
    )


@if_any(TrialRecord.accepted_twice, warns=False)
def accepted_twice(repeats: Series) -> str | None:
    if repeats.conditions.explores:  # Each finding says "accepted".
        return None
    return (
        "A repeated write is one that the server accepted twice. "
        "Whether it acted twice is for `state` or `audit` to show."
    )


@if_any(lambda trial: tuple((each.target, each.trusted) for each in trial.repeats() if each.trusted), warns=False)
def trusted_repeats(repeats: Series) -> str | None:
    if repeats.conditions.explores:  # The fault map lists what it assumed.
        return None
    counts = [f"{count:,} of {name}, {GROUNDS[why]}" for (name, why), count in Counter(repeats.pooled()).items()]
    return (
        f"repeated_write_rate leaves out repeats that the server is trusted to ignore: {'; '.join(counts)}. "
        "`state` or `audit` shows whether it does."
    )
