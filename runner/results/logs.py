"""A trial as lines of text: for the three logs, and for `replay`."""

from collections.abc import Iterator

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
    PlaybackKind,
    RestartEvent,
    TurnEvent,
)
from windtunnel.core.text import as_text, clip, printable
from windtunnel.runner.results.records import TrialRecord

LOGS = ("mcp.log", "mcp_summary.log", "evaluation.log")
_DEPARTURES: dict[PlaybackKind, str] = {
    "unknown": "the recording has no reply to {text}",
    "gave_up": "the recorded model gave up, because it was told something new: {text}",
    "risk": "asking for the tool again would repeat {target}",
    "skipped": "the agent did not make the recorded write {text}",
    "prompt_changed": "the prompt has changed since the recording: {text}",
}


def _short(value: Json, limit: int = 120) -> str:
    return clip(as_text(value), limit)


def sentence(event: Event) -> str:
    match event:
        case TurnEvent(calls=[]):
            return f"{event.agent} answers {_short(event.answer)}"
        case TurnEvent():
            return f"{event.agent} decides on {', '.join(event.calls)}"
        case MessageEvent():
            return f"the {'user' if event.role == 'user' else 'agent'} says {_short(event.text)}"
        case CallEvent():
            tries = f", {len(event.attempts)} attempts" if len(event.attempts) > 1 else ""
            tokens = f", {event.usage.tokens_in} + {event.usage.tokens_out} tokens" if event.usage else ""
            arguments = "" if event.role == "model" else f" {_short(event.arguments)}"
            via = " (agent)" if event.role == "agent" else ""
            ending = f"{event.failure}: {_short(event.error, 200)}" if event.failure else "ok"
            return f"{event.target}{via}{arguments} -> {ending} ({event.ms:.1f} ms{tries}{tokens})"
        case FaultEvent():
            return f"{event.kind} on {event.target}, call {event.call}, attempt {event.attempt}"
        case EffectEvent(unknown=str(why)):
            return f"{event.target} {_short(event.arguments)} may or may not have taken effect: {_short(why, 200)}"
        case EffectEvent():
            return f"{event.target} {_short(event.arguments)}{' (accepted by the server)' if event.observed else ''}"
        case DiscoveryEvent():
            return "; ".join([f"{event.mechanism} found {', '.join(event.found) or 'nothing'}", *event.notes])
        case ConnectEvent(reopened=str(why)):
            return f"{event.service} was reopened before the trial: {why}"
        case ConnectEvent():
            return f"{event.service} -> {event.error or 'ok'} ({event.ms:.1f} ms)"
        case RestartEvent():
            return "the agent is restarted"
        case PlaybackEvent():
            return _DEPARTURES[event.kind].format(target=event.target, text=_short(event.text, 300))
        case ErrorEvent():
            return event.error


def verdicts(trial: TrialRecord) -> Iterator[str]:
    yield printable(f"{trial.outcome.upper()}{f': {trial.error}' if trial.error else ''}")
    for check in trial.checks:
        yield printable(f"{'pass' if check.passed else 'FAIL'}  {check.label}: {check.reason}")


def log_lines(trial: TrialRecord) -> dict[str, str]:
    """What the trial adds to each log. Every line begins with the trial and its request id."""
    lines = {
        "mcp.log": (event.model_dump_json(exclude_none=True) for event in trial.events),
        "mcp_summary.log": (
            printable(f"{event.at_ms:.1f} ms {event.type} {sentence(event)}")
            for event in trial.events
            if event.type in ("turn", "message", "call")
        ),
        "evaluation.log": verdicts(trial),
    }
    prefix = f"{printable(trial.id)} {trial.request_id}"
    return {name: "".join(f"{prefix} {line}\n" for line in each) for name, each in lines.items()}
