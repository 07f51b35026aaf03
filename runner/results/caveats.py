"""The table of caveats. Each is drawn from the stored trials, so it survives `resume` and reaches every view."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from windtunnel.core.events import CallEvent
from windtunnel.core.faults.blame import unstruck_calls
from windtunnel.core.settings.tool_rules import matches
from windtunnel.core.text import as_text
from windtunnel.runner.results import measures
from windtunnel.runner.results.records import Summary, TrialRecord
from windtunnel.runner.results.series import Draw, Series
from windtunnel.runner.results.wording import GROUNDS, counted, duration, how_to_start_clean, listed

MIN_TRIALS_FOR_LATENCY = 30
FEW_TRIALS = f"fewer than {MIN_TRIALS_FOR_LATENCY} trials"
HIGH_LAG_MS = 50


@dataclass(frozen=True)
class CaveatRule:
    kind: str
    draw: Draw
    text: Callable[[Series, Summary], str | None]
    """None if the caveat does not apply to the run."""
    warns: bool = True


RULES: list[CaveatRule] = []


def caveat(draw: Draw = measures.passed, *, warns: bool = True) -> Callable[[Callable[..., str | None]], None]:
    """Adds a rule whose kind is the function's name. The function is given what `draw` took from each trial."""
    return lambda text: RULES.append(CaveatRule(text.__name__, draw, text, warns))


def if_any(draw: Draw, *, warns: bool = True) -> Callable[[Callable[[Series], str | None]], None]:
    """Like `caveat`, for one that applies only if `draw` found something in some trial."""

    def add(text: Callable[[Series], str | None]) -> None:
        RULES.append(CaveatRule(text.__name__, draw, lambda found, _: text(found) if found.count() else None, warns))

    return add


@caveat(warns=False)
def planner(_: Series, summary: Summary) -> str:
    return summary.planner


@caveat(warns=False)
def rescored(_: Series, summary: Summary) -> str | None:
    return summary.rescored_from and "The stored trials were scored again from their records, without running them."


@caveat()
def incomplete(trials: Series, summary: Summary) -> str | None:
    if summary.status == "complete" and len(trials.values) >= summary.planned:
        return None
    state = {"running": "is unfinished", "pending": "has not begun", "setup_failed": "could not be set up"}
    text = f"The run {state.get(summary.status, f'was {summary.status}')}, and has no trials."
    if trials.values or summary.status in ("complete", "incomplete", "interrupted"):
        text = f"Stopped after {len(trials.values):,} of {counted(summary.planned, 'trial')}."
    return f"{text} {summary.reason or ''}".strip()


@if_any(lambda trial: f"{trial.id}: {trial.error}" if trial.outcome == "error" and not trial.overloaded else None)
def errors(messages: Series) -> str:
    known = messages.known()
    return f"{counted(len(known), 'trial')} ended in error, counted as not passed. The first, {known[0]}"


@if_any(lambda trial: trial.overloaded)
def overload(overloaded: Series) -> str:
    return (
        f"{counted(overloaded.count(), 'trial')} timed out because Windtunnel's own processes were queueing or "
        "stalled. That is an error, counted as not passed, and as no harm of the agent's. `resume` runs such trials "
        "again, one at a time. To avoid them, lower concurrency or raise recovery.timeout."
    )


@caveat(warns=False)
def run_again(trials: Series, _: Summary) -> str | None:
    count = len(trials.conditions.run_again)
    return f"After overload, {counted(count, 'trial')} had to be run again, one at a time." if count else None


@if_any(measures.uninjected)
def uninjected(failures: Series) -> str:
    counts = Counter(failures.pooled())
    named = listed(f"{count:,} {kind} at {service}" for (service, kind), count in counts.most_common())
    attempts = f"{counted(counts.total(), 'attempt')} in {counted(failures.count(), 'trial')}"
    return f"{attempts} failed with no fault injected: {named}."


def _model_failures(trial: TrialRecord) -> tuple[str, ...]:
    """Such as a full context. The provider's own trouble is in no trial that was scored."""
    calls = (call for call in unstruck_calls(trial.events) if call.role == "model")
    return tuple(str(call.error) for call in calls if call.failure)


@if_any(_model_failures)
def model_failures(failures: Series) -> str:
    errors = failures.pooled()
    return (
        f"{counted(len(errors), 'call')} to the model failed with no fault injected, which counts against the agent. "
        f"The first: {errors[0]}"
    )


@if_any(measures.provider_waits, warns=False)
def provider_trouble(waits: Series) -> str:
    pooled = waits.pooled()
    return (
        f"The model's provider failed {counted(sum(each.errors for each in pooled), 'request')} of its own accord, "
        f"which were sent again. The {duration(sum(each.ms for each in pooled))} of waiting count in no latency and "
        f"no limit. It said: {pooled[0].error}"
    )


@if_any(lambda trial: tuple(call.cut_off for call in trial.calls if call.cut_off))
def cut_off_replies(reasons: Series) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(reasons.pooled()).most_common())
    return f"Replies of the model were cut off ({kinds}). A limit on tokens in model.params may be too low."


@if_any(lambda trial: tuple((each.name, each.judged.model) for each in trial.verdicts() if each.judged), warns=False)
def model_judged(verdicts: Series) -> str:
    names, models = (list(dict.fromkeys(column)) for column in zip(*verdicts.pooled(), strict=True))
    return (
        f"{listed(names, most=20)} {'is' if len(names) == 1 else 'are'} model-judged, by {listed(models)}, and a judge "
        "can be wrong. Its tokens and cost are counted apart from the agent's."
    )


@if_any(lambda trial: bool(trial.playback("prompt_changed")))
def prompt_changed(_: Series) -> str:
    return (
        "The prompt has changed since the recording. The recorded replies still drive the agent, "
        "so this says nothing of the new prompt. Record again to test it."
    )


@if_any(lambda trial: next((f"{trial.id}: {event.text}" for event in trial.playback("unknown")), None))
def past_the_recording(requests: Series) -> str:
    known = requests.known()
    return f"{counted(len(known), 'trial')} ended at a request that the recording can't answer. The first, {known[0]}"


def _model_replies(trial: TrialRecord) -> list[CallEvent]:
    return [call for call in trial.calls if call.role == "model" and not call.failure]


def _called_tools(trial: TrialRecord) -> bool | None:
    decided = any(event.type == "turn" and event.calls for event in trial.events)
    return decided or any(call.role == "service" for call in trial.calls) or (False if _model_replies(trial) else None)


@caveat(_called_tools)
def no_tool_call(called: Series, _: Summary) -> str | None:
    text = "The model made no tool call in the whole run. Its endpoint may be dropping `tools` silently."
    return text if called.known() and not called.count() else None


@if_any(lambda trial: tuple(bool(call.usage) for call in _model_replies(trial)))
def no_usage(has_usage: Series) -> str | None:
    if not any(replies := has_usage.pooled()):
        return "The model's endpoint reports no usage, so tokens, cost and their limits are not measured."
    missing = f"{replies.count(False):,} of the model's {len(replies):,} replies"
    return None if all(replies) else f"No usage was reported for {missing}, so tokens and cost are too low."


def _hung_up_on_model(trial: TrialRecord) -> bool:
    attempts = (attempt for call in trial.calls if call.role == "model" for attempt in call.attempts)
    return any(each.abandoned and each.accepted is None for each in attempts)


@if_any(_hung_up_on_model)
def partial_usage(hung_up: Series) -> str:
    trials = counted(hung_up.count(), "trial")
    return f"In {trials} the agent hung up before the model had finished, so tokens and cost are too low."


@if_any(lambda trial: trial.status_missing)
def missing_status(missing: Series) -> str:
    return (
        f"In {missing.count():,} of {counted(len(missing.values), 'trial')} the answer had no closing status, such as "
        '"Status: done". Whether it claimed success is unknown, so false_claim_rate leaves those trials out.'
    )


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
        if unused and (
            reads := sorted({operation for operation, _, writes in seen if not writes and operation.count(" ") == 1})
        ):
            return (
                f"No request matched '{unused[0]}' in servers.{server}.writes, and {listed(reads)} counted as reading."
            )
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


def _reopened_links(trial: TrialRecord) -> tuple[str, ...]:
    connects = (event for event in trial.events if event.type == "connect")
    return tuple(f"{each.service}: {each.reopened}" for each in connects if each.reopened)


@if_any(_reopened_links)
def reopened_links(links: Series) -> str:
    found = links.pooled()
    return (
        f"A server's link was reopened {counted(len(found), 'time')} between trials, "
        f"and a command that is started again loses what it held in memory. The first, {found[0]}."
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


def _writes_by_server(trial: TrialRecord) -> tuple[tuple[str, bool], ...]:
    """For each observed write, its server, and whether it holds the trial's token."""
    effects = (event for event in trial.events if event.type == "effect" and event.observed)
    return tuple({(each.service, trial.request_id in as_text(each.arguments)) for each in effects})


@if_any(_writes_by_server)
def shared_state(writes: Series) -> str | None:
    seen = set(writes.pooled())
    mixed = [name for name in writes.conditions.shared_servers if (name, False) in seen and (name, True) not in seen]
    if not mixed or len(writes.values) == len(writes.by_case()):
        return None
    return (
        f"All repeats share {', '.join(mixed)}, and no write holds `trial`, "
        f"so a trial may see what earlier ones wrote. {how_to_start_clean(mixed, writes.conditions.can_be_fresh)}"
    )


@caveat(lambda trial: trial.state_changed)
def still_state(changed: Series, _: Summary) -> str | None:
    text = "`state` read the same every time, so no check on it could tell trials apart. Check what it reads."
    return text if changed.known() and not changed.count() else None


def _state_before(trial: TrialRecord) -> int | None:
    before = (as_text(probe.result).replace(trial.request_id, "") for probe in trial.probes if probe.state == "before")
    return next(map(hash, before), None)


@caveat(_state_before)
def unclean_start(states: Series, _: Summary) -> str | None:
    if all(len({*each} - {None}) <= 1 for each in states.by_case().values()):
        return None
    fresh = "Keep the server's data in `{{ workdir }}` with `fresh: trial`, give it"
    advice = fresh if states.conditions.can_be_fresh else "Give the server"
    return (
        "`state.before` differs between repeats of a case, so trials did not start alike. "
        f"{advice} a `reset`, or `ignore` what changes by itself."
    )


@caveat()
def config(_: Series, summary: Summary) -> str | None:
    return " ".join(summary.config_warnings) or None


@if_any(lambda trial: trial.traffic and trial.traffic.between_trials)
def between_trials(requests: Series) -> str:
    total = sum(requests.known())
    return (
        f"{counted(total, 'request')} reached the proxy between trials, and went on with no fault and no record. "
        "The agent may go on working after it answers, or something else may use these ports."
    )


@if_any(lambda trial: trial.traffic and trial.traffic.writes_between_trials)
def writes_between_trials(writes: Series) -> str:
    return (
        f"{counted(sum(writes.known()), 'write')} came after the trial that it belongs to had ended, or from something "
        "else. Raise architecture.quiet_seconds if the agent goes on working after it answers."
    )


@caveat(lambda trial: trial.traffic and tuple(trial.traffic.missed))
def never_reached(missed: Series, _: Summary) -> str | None:
    if not (missed.known() and (names := set.intersection(*map(set, missed.known())))):
        return None
    return (
        f"No trial sent anything to the `listen` port of {', '.join(sorted(names))}. The agent may be going around it."
    )


@if_any(lambda trial: tuple(trial.unseen.items()))
def unseen(connections: Series) -> str:
    pairs = sorted(set().union(*connections.known()))
    names = [address if what in ("HTTP", "TCP") else f"{address} ({what})" for address, what in pairs]
    return (
        f"The agent also connected to {listed(names, most=8)}. No fault struck there, and no write was counted. "
        "Name an HTTP service in `servers` to test it."
    )


@caveat(measures.faults)
def no_fault(faults: Series, _: Summary) -> str | None:
    is_due = faults.values and faults.conditions.expects_faults and not faults.count()
    return "No fault fired." if is_due else None


@caveat(warns=False)
def copies(passes: Series, _: Summary) -> str | None:
    if not (passes.are_copies() and len(passes.values) > len(passes.by_case())):
        return None
    return (
        "A rule-based planner met no random faults, so repeats are copies: "
        "the interval for success counts each case once."
    )


@caveat(warns=False)
def sequential(trials: Series, _: Summary) -> str | None:
    text = (
        "The sweep could stop once it was decided. Its intervals and p-values allow for that, so they are wider. "
        "The gap seen at an early stop tends to overstate the true one."
    )
    return text if trials.conditions.sequential and trials.values else None


def timing_doubts(trials: Series) -> list[str]:
    """Why a run's times are only rough."""
    conditions = trials.conditions
    doubts = {
        "trials ran concurrently": conditions.concurrency > 1,
        "runs shared the machine": conditions.parallel_jobs,
        "the harness lagged": (conditions.harness_lag_p99_ms or 0) > HIGH_LAG_MS,
        FEW_TRIALS: len(trials.values) < MIN_TRIALS_FOR_LATENCY,
    }
    return [doubt for doubt, holds in doubts.items() if holds and trials.values]


@caveat(warns=False)
def rough_timing(trials: Series, _: Summary) -> str | None:
    if trials.conditions.explores:
        return None
    return f"Timing is rough: {'; '.join(doubts)}." if (doubts := timing_doubts(trials)) else None
