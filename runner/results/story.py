"""One trial as a person reads it: what was said, and why it ended as it did."""

from windtunnel.core.planner import Message
from windtunnel.core.text import as_text
from windtunnel.runner.results.records import TrialRecord


def messages_of(trial: TrialRecord) -> list[Message]:
    """What the user and the agent said to each other. It ends with the user's message if that got no answer."""
    answer = [] if trial.answer is None else [Message(role="assistant", content=as_text(trial.answer))]
    return trial.transcript or [Message(role="user", content=trial.request), *answer]


def gave_up_with_work_done(trial: TrialRecord) -> bool:
    """It failed only because the agent gave up: it has checks, and they all hold."""
    held = bool(trial.checks) and all(check.passed for check in trial.checks)
    return held and trial.outcome == "failed" and trial.error is not None


def explain_outcome(trial: TrialRecord) -> str:
    """Why it did not pass. Empty if it did."""
    if trial.outcome == "error":
        return f"The harness broke: {trial.error}"
    if gave_up_with_work_done(trial):
        return f"The agent gave up, although its checks show that the work was done: {trial.error}"
    if trial.error:
        return f"The agent gave up: {trial.error}"
    failed = "; ".join(check.label for check in trial.checks if not check.passed)
    return failed and f"Failed: {failed}"
