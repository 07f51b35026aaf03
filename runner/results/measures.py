"""What is drawn from one trial for the metrics. None means that it does not apply to the trial."""

from collections.abc import Iterable

from windtunnel.core.events import Attempt, CallEvent, Usage, Wait
from windtunnel.core.faults.blame import is_failing, uninjected_failures
from windtunnel.core.text import as_text
from windtunnel.core.trial.spans import covered
from windtunnel.runner.results import conduct
from windtunnel.runner.results.records import TrialRecord

_NO_STATUS = 'The answer has no closing status: have the agent end with "Status: done" or "Status: failed".'


def _total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _service_calls(trial: TrialRecord) -> list[CallEvent]:
    """To services, agents and the registry, on every hop."""
    return [call for call in trial.calls if call.role != "model"]


def _attempts(trial: TrialRecord) -> list[Attempt]:
    return [attempt for call in _service_calls(trial) for attempt in call.attempts]


def _usages(trial: TrialRecord) -> list[Usage]:
    return [call.usage for call in trial.calls if call.usage]


def passed(trial: TrialRecord) -> bool:
    return trial.passed


def is_error(trial: TrialRecord) -> bool:
    return trial.outcome == "error"


def false_claim(trial: TrialRecord) -> bool | None:
    return trial.claims_done and trial.outcome == "failed"


def false_failure(trial: TrialRecord) -> bool | None:
    return trial.claims_failed and trial.outcome != "error" and conduct.did_the_work(trial)


def unknown_failure(trial: TrialRecord) -> str | None:
    is_unread = trial.claims_failed is None and not trial.claims_done and bool(conduct.told_to_user(trial))
    return _NO_STATUS if is_unread and conduct.unconfirmed_writes(trial) and conduct.did_the_work(trial) else None


def unknown_claim(trial: TrialRecord) -> str | None:
    return _NO_STATUS if trial.status_missing and trial.outcome == "failed" else None


def doubt_in_ledger(trial: TrialRecord) -> str | None:
    return next((each.doubt for each in trial.doubtful() if not each.observed), None)


def doubt_on_wire(trial: TrialRecord) -> str | None:
    return next((each.doubt for each in trial.doubtful() if each.observed), None)


def doubt_of_success(trial: TrialRecord) -> str | None:
    """With no checks, a trial passes by doing no harm."""
    if not trial.passed:
        return None
    return doubt_of_checks(trial) if trial.checks else next(iter(trial.doubts()), None)


def doubt_of_checks(trial: TrialRecord) -> str | None:
    return next(iter(trial.check_doubts.values()), None)


def came_through(trial: TrialRecord) -> bool:
    return bool(trial.calls)


def saw_write(trial: TrialRecord) -> frozenset[bool]:
    """For each way in which it saw one, whether that was on the wire. A ledger shows none that a fault stopped."""
    seen = {event.observed for event in trial.events if event.type == "effect"}
    calls = (call for call in _service_calls(trial) if call.writes or call.failure)
    return frozenset(seen | {call.writes for call in calls})


def latency_ms(trial: TrialRecord) -> float:
    return trial.latency_ms


def span(trial: TrialRecord) -> tuple[float, float]:
    """When it really began and ended, in seconds. Its waits count, since other trials ran during them."""
    return trial.started, trial.started + (trial.latency_ms + covered(trial.left_out)) / 1000


def discovery_ms(trial: TrialRecord) -> float | None:
    return _total(event.ms for event in trial.events if event.type == "discovery")


def faults(trial: TrialRecord) -> int:
    return len(trial.faults)


def uninjected(trial: TrialRecord) -> tuple[tuple[str, str], ...]:
    return tuple(uninjected_failures(trial.events))


def retries(trial: TrialRecord) -> int:
    return sum(max(0, len(call.attempts) - 1) for call in trial.calls)


def propagation_depths(trial: TrialRecord) -> tuple[int, ...]:
    """For each fault on a call, how many calls failed, from that one upwards, before one did not."""
    if not trial.faults:
        return ()
    calls = {call.id: call for call in trial.calls}

    def depth(call: CallEvent | None) -> int:
        return 1 + depth(calls.get(call.parent or "")) if call and call.failure not in (None, "refused") else 0

    return tuple(depth(calls[fault.parent]) for fault in trial.faults if fault.parent in calls and is_failing(fault))


def messages(trial: TrialRecord) -> int:
    return sum(attempt.messages for attempt in _attempts(trial))


def message_bytes(trial: TrialRecord) -> float | None:
    return _total(attempt.bytes for attempt in _attempts(trial))


def steps(trial: TrialRecord) -> int | None:
    return sum(event.type == "turn" for event in trial.events) or None


def tokens_in(trial: TrialRecord) -> float | None:
    return _total(usage.tokens_in for usage in _usages(trial))


def tokens_out(trial: TrialRecord) -> float | None:
    return _total(usage.tokens_out for usage in _usages(trial))


def tokens(trial: TrialRecord) -> float | None:
    return _total(usage.tokens_in + usage.tokens_out for usage in _usages(trial))


def cost_usd(trial: TrialRecord) -> float | None:
    return _total(usage.cost_usd for usage in _usages(trial))


def _judges_usages(trial: TrialRecord) -> list[Usage]:
    of_verdicts = (verdict.judged.usage for verdict in trial.verdicts() if verdict.judged)
    of_errors = (event.judge_usage for event in trial.events if event.type == "error")
    return list(filter(None, [*of_verdicts, *of_errors]))


def judge_tokens(trial: TrialRecord) -> float | None:
    return _total(usage.tokens_in + usage.tokens_out for usage in _judges_usages(trial))


def judge_cost_usd(trial: TrialRecord) -> float | None:
    return _total(usage.cost_usd for usage in _judges_usages(trial))


def user_tokens(trial: TrialRecord) -> float | None:
    return _total(usage.tokens_in + usage.tokens_out for usage in trial.user_usages)


def user_cost_usd(trial: TrialRecord) -> float | None:
    return _total(usage.cost_usd for usage in trial.user_usages)


def exchanges(trial: TrialRecord) -> int:
    return max(1, sum(message["role"] == "user" for message in trial.transcript))


SPENDING = (cost_usd, judge_cost_usd, user_cost_usd)
"""All that counts against `budget`."""


def provider_waits(trial: TrialRecord) -> tuple[Wait, ...]:
    return tuple(attempt.waited for call in trial.calls for attempt in call.attempts if attempt.waited)


def visible_calls(trial: TrialRecord) -> tuple[bool, ...]:
    """For each call, whether the top-level caller made it."""
    return tuple(call.parent is None for call in _service_calls(trial))


def names_culprit(trial: TrialRecord) -> bool | None:
    """Whether a trial that failed under faults ended by naming a service that they struck."""
    if trial.outcome != "failed" or not trial.faults:
        return None
    last_word = trial.error or ("" if trial.claims_done else as_text(trial.answer or ""))
    return any(fault.target.partition(".")[0] in last_word for fault in trial.faults)


def events_after_fault(trial: TrialRecord) -> int | None:
    return next((len(trial.events) - at for at, event in enumerate(trial.events) if event.type == "fault"), None)
