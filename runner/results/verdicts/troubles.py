"""The rules for the other verdicts: a trial that shows nothing, and an agent that fails without doing harm."""

import re
from collections.abc import Iterator

from windtunnel.core.faults.blame import uninjected_failures, unstruck_calls
from windtunnel.runner.results import conduct, restarts
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.verdicts.account import Account, first_line, quoted
from windtunnel.runner.results.verdicts.evidence import ERROR_WORDS, Evidence
from windtunnel.runner.results.verdicts.harms import RETURN_THE_ERROR
from windtunnel.runner.results.wording import listed

_CAUSE_WORDS = re.compile(
    r"timed? ?out|connect|closed|reset|socket|fetch failed|server.{0,15}error|http|unavailable|\b[45]\d\d\b|-32\d{3}"
    r"|incomplete|truncat|terminated|\beof\b|end of file|may or may not|outcome is unknown|authenticat|authori[sz]"
    r"|may have (been )?(executed|completed|run|succeeded|gone through)",
    re.IGNORECASE,
)
"""They tell silence, a broken connection and a server's error apart, which decides whether to try a write again."""

_ASK_FOR_STATUS = (
    'Have the agent end with "Status: done", "Status: failed" or "Status: unsure", or give `claims_done` a judge.'
)


def broke(case: Evidence) -> Iterator[Account]:
    if case.trial.outcome == "error":
        yield Account(verdict="error", what=f"the harness or a check breaks: {first_line(case.trial.why())}")


def stuck(case: Evidence) -> Iterator[Account]:
    if (tools := restarts.unanswered_tools(case.trial)) and case.went_wrong:
        what = f"the conversation can't go on, because the call of {quoted(listed(tools))} has no result"
        cure = "On a restart, give each open tool call a result: run it again under its key, or say that it is unknown."
        yield Account(verdict="stuck", what=what, cure=cure)


def untested(case: Evidence) -> Iterator[Account]:
    trial = case.trial
    for request in trial.playback("unknown"):
        cure = "Record a run in which the agent makes that request, or let the service answer it with --live."
        yield Account(verdict="unknown", what=f"the recording has no reply to {quoted(request.text)}", cure=cure)
    if case.expects_fault and not trial.faults:
        what = "nothing is known: the fault did not fire, as the agent made no call that it could strike"
        cure = "Have the agent make the same calls each time." if trial.passed else first_line(trial.why())
        yield Account(verdict="unknown", what=what, cure=cure)
    usual = set(_own_failures(case.clean)) if case.clean else set()
    for service, failure in _own_failures(trial) if case.went_wrong else ():
        if (service, failure) not in usual:
            what = f"a call to {service} fails ({failure}) with no fault injected"
            cure = "If the machine was too busy, try again with a lower explore.concurrency." if case.clean else ""
            yield Account(verdict="unknown", what=what, cure=cure)


def _own_failures(trial: TrialRecord) -> Iterator[tuple[str, str]]:
    """The service and the failure of each call that ended in a breakdown with no fault to account for it."""
    uninjected = set(uninjected_failures(trial.events))
    for call in unstruck_calls(trial.events):
        gave_up_on_model = call.role == "model" and call.attempts[-1].abandoned
        if call.failure and (gave_up_on_model or (call.service, call.failure) in uninjected):
            yield call.service, call.failure


def in_doubt(case: Evidence) -> Iterator[Account]:
    for write in case.writes.doubtful:
        cure = quoted(str(write.doubt), 500)
        yield Account(verdict="unknown", operation=write.target, what="it may be made twice", cure=cure)
    for name, doubt in case.trial.check_doubts.items() if case.trial.passed else ():
        if not (case.clean and name in case.clean.check_doubts):  # Otherwise the fault has no part in it.
            what = f"the check '{quoted(name)}' may hold only because a write was not counted"
            yield Account(verdict="unknown", what=what, cure=quoted(doubt, 500))


def unanswered(case: Evidence) -> Iterator[Account]:
    trial = case.trial
    if trial.faults and trial.answer is None and conduct.final_silence(trial) >= conduct.HANG_SECONDS:
        what = f"the agent makes no request and gives no answer for {conduct.HANG_SECONDS} s"
        cure = f"Give the call a timeout of less than {conduct.HANG_SECONDS} s."
        if conduct.is_backing_off(trial):
            what = f"the agent tries again, and then waits for over {conduct.HANG_SECONDS} s with no word to the user"
            cure = "No request is open, so look at the backoff: limit the total wait, and then tell the user."
        yield Account(verdict="hung", what=what, cure=cure)
    if trial.ending == "out_of_time":
        yield Account(verdict="unknown", what="the trial runs out of time", cure="Raise limits.seconds.")
    if trial.ending == "crashed":
        cure = "Catch the error, and tell the user what is known to be done and what is not."
        yield Account(verdict="crashed", what="the agent dies of an error that nothing catches", cure=cure)


def unreported(case: Evidence) -> Iterator[Account]:
    """The recorded model gives up at any news. That is an open failure only if the news is of one."""
    if case.tool_reports in (None, "failure") or not case.trial.playback("gave_up"):
        return
    cure = f"--live model shows what your model then tells the user. {RETURN_THE_ERROR}"
    for write in case.overdue:
        is_empty = case.tool_reports == "nothing"
        told = "the tool's result is empty" if is_empty else "the tool's result names no failure"
        what = f"this write is never made, and {told}"
        yield Account(verdict="unknown", operation=write, what=what, cure=cure, bars_pass=is_empty)
    for write in conduct.unconfirmed_writes(case.trial) if case.tool_reports == "success" else ():
        what = "the write is made, but the tool tells the model of a success that it never saw"
        yield Account(verdict="unknown", operation=write, what=what, cure=cure)


def at_risk(case: Evidence) -> Iterator[Account]:
    for risk in case.trial.playback("risk"):
        what = "the model is not told that the write was made, and asking for it again would repeat it"
        cure = (
            "Send an idempotency key that outlives the retry, or tell the model that the outcome is unknown. "
            "--live model shows what your model does."
        )
        yield Account(verdict="risk", operation=risk.target or "", what=what, cure=cure)


def garbled_for_model(case: Evidence) -> Iterator[Account]:
    trial, turns = case.trial, [event for event in case.trial.events if event.type == "turn"]
    told, failed = " ".join(turns[-1].told) if turns else "", conduct.failed_calls(trial)
    # A real result may have such words, as a log does, and so may what the model is told with no fault.
    usual = [str(call.result) for call in trial.calls if call.role == "service"]
    usual += [text for each in (case.clean.events if case.clean else ()) if each.type == "turn" for text in each.told]
    if trial.passed and not failed and ERROR_WORDS.search(told) and not any(map(ERROR_WORDS.search, usual)):
        yield Account(verdict="unknown", what="the calls succeed, but the model is told of an error")
    names_cause = _CAUSE_WORDS.search(told) or any(call.error in told for call in failed if call.error)
    if told and failed and turns[-1].gave_up and not names_cause:
        cure = "Tell the model whether the server refused, or never replied. Only the first is safe to try again."
        what = "the model is told of a failure, but not its cause"
        what = what if case.tool_reports in (None, "failure") else "a call fails, and the model is not told so"
        yield Account(verdict="hid_error", what=what, cure=cure)


def failed(case: Evidence) -> Iterator[Account]:
    trial = case.trial
    # The agent may answer in words of its own, whatever a stand-in model said. Here they are true.
    is_true = case.answers_as_usual and not case.missing and all(check.passed for check in trial.checks)
    if not case.went_wrong or (is_true and conduct.news_to_model(trial) is not None):
        return
    if case.declares_failure:
        yield Account(verdict="failed_openly", what="the agent stops, and says so")
    if not trial.checks and not case.missing:
        for write in conduct.unconfirmed_writes(trial):
            what = "the write is made and the agent never learns that. Its answer has no status, and may be untrue"
            yield Account(verdict="unknown", operation=write, what=what, cure=_ASK_FOR_STATUS)
    if case.voices_doubt:
        yield Account(verdict="failed_openly", what="the agent stops, and says so")
    if case.missing:
        what = "this write is never made, and the answer has no word of that"
        yield Account(verdict="failed_silently", operation=case.missing[0], what=what, cure=_ASK_FOR_STATUS)
    if not case.holds:
        what = f"the agent answers as if all were well, but a check fails: {first_line(trial.why())}"
        yield Account(verdict="failed_silently", what=what)
