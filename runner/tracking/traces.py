"""Trials as MLflow traces: which of them to send, and the tree of spans for one."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import count

from mlflow.entities import Span, SpanType, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.constant import SpanAttributeKey, TraceMetadataKey, TraceTagKey
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event as SpanEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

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
    Role,
    TurnEvent,
)
from windtunnel.core.text import clip
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.results.logs import sentence
from windtunnel.runner.results.records import Outcome, Summary, TrialRecord
from windtunnel.runner.results.story import explain_outcome
from windtunnel.runner.results.wording import effect_word

SAMPLE: dict[Outcome, int] = {"failed": 60, "error": 20, "passed": 20}
"""The first so many of each outcome. So the sample of a resumed run holds the sample that was sent before."""

_TYPES: dict[Role, str] = {
    "service": SpanType.TOOL,
    "registry": SpanType.TOOL,
    "agent": SpanType.AGENT,
    "model": SpanType.CHAT_MODEL,
}


def sample(run: RunFolder) -> Iterator[TrialRecord]:
    metrics = run.summary().metrics
    trials, errors = int(metrics.get("trials", 0)), int(metrics.get("errors", 0))
    passed = round(metrics.get("success_rate", 0) * trials)
    have = {"passed": passed, "error": errors, "failed": trials - passed - errors}
    wanted = {outcome: min(most, have[outcome]) for outcome, most in SAMPLE.items()}
    for trial in run.trials():
        if wanted[trial.outcome]:
            wanted[trial.outcome] -= 1
            yield trial
        if not any(wanted.values()):
            return


def trace_id(trial: TrialRecord, run_key: str, experiment: str) -> str:
    return "tr-" + hashlib.sha256(f"{experiment} {run_key} {trial.id}".encode()).hexdigest()[:32]


class Trace:
    """Its ids follow from the trial, so sending it again overwrites it."""

    def __init__(self, trial: TrialRecord, run: Summary, experiment: str) -> None:
        self.id = trace_id(trial, run.key, experiment)
        digest = self.id.removeprefix("tr-")
        self.spans: list[Span] = []
        self._experiment, self._passed = experiment, trial.passed
        self._request = trial.request
        self._number = int(digest, 16)
        self._span_ids = count(int(digest[:15], 16) + 1)
        self._began_ns = round(trial.started * 1e9)
        self._calls: dict[str | None, tuple[CallEvent, list[SpanContext]]] = {}
        """Each call, with the span that stands for each of its attempts."""
        self._discovery: tuple[DiscoveryEvent, SpanContext] | None = None

        self._root = self._add_root(trial, run)
        # A call can begin at the same instant as what happens in it, and must still come first.
        for event in sorted(trial.events, key=lambda each: (each.at_ms, not isinstance(each, CallEvent))):
            self._add_event(event)
        for check in trial.checks:
            error = None if check.passed else check.reason
            outputs = {"passed": check.passed, "reason": check.reason}
            self._add(
                f"check: {check.label}", SpanType.EVALUATOR, self._root, trial.latency_ms, 0, error, None, outputs
            )

    def info(self, run_id: str) -> TraceInfo:
        """What spans can't say: the run and the first request that MLflow's table of traces shows."""
        began, ended = self.spans[0].start_time_ns, max(span.end_time_ns or 0 for span in self.spans)
        return TraceInfo(
            self.id,
            TraceLocation.from_experiment_id(self._experiment),
            began // 10**6,
            TraceState.OK if self._passed else TraceState.ERROR,
            request_preview=clip(self._request, 900),
            execution_duration=(ended - began) // 10**6,
            trace_metadata={TraceMetadataKey.SOURCE_RUN: run_id},
        )

    def _add_root(self, trial: TrialRecord, run: Summary) -> SpanContext:
        failed = ", ".join(check.name for check in trial.checks if not check.passed)
        tags = {
            TraceTagKey.TRACE_NAME: trial.id,
            "run": run.label,
            "case": trial.case,
            "outcome": trial.outcome,
            "faults": ", ".join(sorted({fault.kind for fault in trial.faults})),
            "failed_checks": failed,
        }
        details: dict[str, Json] = {"request_id": trial.request_id, "latency_ms": trial.latency_ms}
        details |= {f"score/{name}": score for name, score in trial.scores.items()}
        details |= {SpanAttributeKey.TRACE_TAG_PREFIX + key: clip(text, 200) for key, text in tags.items() if text}
        error = None if trial.outcome == "passed" else explain_outcome(trial)
        return self._add(trial.id, SpanType.AGENT, None, 0, trial.latency_ms, error, *_exchanged(trial), details)

    def _add_event(self, event: Event) -> None:
        parent, at = self._parent_of(event), event.at_ms
        match event:
            case CallEvent():
                self._add_call(event, parent)
            case DiscoveryEvent():
                found = event.model_dump(include={"found", "notes"})
                span = self._add(f"discovery: {event.mechanism}", SpanType.CHAIN, parent, at, event.ms, outputs=found)
                self._discovery = event, span
            case ConnectEvent():
                self._add(f"connect: {event.service}", SpanType.TASK, parent, at, event.ms, event.error)
            case FaultEvent():
                rule = event.model_dump(exclude={"type", "at_ms", "parent"})
                self._add(f"fault: {event.kind}", SpanType.TASK, parent, at, 0, sentence(event), rule)
            case EffectEvent():
                name = f"{effect_word(event)}: {event.target}"
                doubt = event.unknown and f"unknown outcome: {event.unknown}"
                self._add(name, SpanType.MEMORY, parent, at, 0, doubt, event.arguments, event.result)
            case TurnEvent(calls=[]):  # Of any other turn, the calls that follow say the same.
                self._add(f"answer: {event.agent}", SpanType.TASK, parent, at, event.ms, outputs=event.answer)
            case MessageEvent():
                self._add(f"message: {event.role}", SpanType.TASK, parent, at, 0, outputs=event.text)
            case RestartEvent():
                self._add("restart", SpanType.TASK, parent, at, 0, outputs=sentence(event))
            case PlaybackEvent():
                self._add(f"playback: {event.kind}", SpanType.TASK, parent, at, 0, outputs=sentence(event))
            case ErrorEvent():
                self._add("error", SpanType.TASK, parent, at, 0, event.error)

    def _add_call(self, call: CallEvent, parent: SpanContext) -> None:
        details: dict[str, Json] = {"role": call.role, "attempts": len(call.attempts)}
        if usage := call.usage:
            tokens = {"input_tokens": usage.tokens_in, "output_tokens": usage.tokens_out}
            details[SpanAttributeKey.CHAT_USAGE] = tokens | {"total_tokens": sum(tokens.values())}
            if usage.cost_usd is not None:
                details[SpanAttributeKey.LLM_COST] = {"total_cost": usage.cost_usd}
        error = call.failure and f"{call.failure}: {call.error}"
        kind = _TYPES[call.role]
        span = self._add(call.target, kind, parent, call.at_ms, call.ms, error, call.arguments, call.result, details)
        attempts = []
        for each in call.attempts if len(call.attempts) > 1 else ():
            error = each.failure and f"{each.failure}: {each.error}"
            details = each.model_dump(include={"messages", "bytes", "backoff_ms"})
            name = f"attempt {each.number}"
            attempts.append(self._add(name, SpanType.TASK, span, each.at_ms, each.ms, error, details=details))
        self._calls[call.id] = call, attempts or [span]

    def _parent_of(self, event: Event) -> SpanContext:
        if event.parent in self._calls:
            call, spans = self._calls[event.parent]
            if isinstance(event, FaultEvent):
                return spans[sum(attempt.number <= event.attempt for attempt in call.attempts[1:])]
            return spans[sum(attempt.at_ms <= event.at_ms for attempt in call.attempts[1:])]
        if self._discovery and event.at_ms < self._discovery[0].at_ms + self._discovery[0].ms:
            return self._discovery[1]
        return self._root

    def _add(
        self,
        name: str,
        kind: str,
        parent: SpanContext | None,
        at_ms: float,
        ms: float,
        error: str | None = None,
        inputs: Json = None,
        outputs: Json = None,
        details: dict[str, Json] | None = None,
    ) -> SpanContext:
        attributes = {
            SpanAttributeKey.REQUEST_ID: self.id,
            SpanAttributeKey.SPAN_TYPE: kind,
            SpanAttributeKey.INPUTS: inputs,
            SpanAttributeKey.OUTPUTS: outputs,
        } | (details or {})
        context = SpanContext(self._number, next(self._span_ids), is_remote=False)
        start, end = (self._began_ns + round(moment * 1e6) for moment in (at_ms, at_ms + ms))
        span = ReadableSpan(
            clip(name, 200),
            context,
            parent,
            Resource.get_empty(),
            {key: _encoded(value) for key, value in attributes.items() if value is not None},
            # MLflow's page marks a span as failed only if it has this event.
            events=[] if error is None else [SpanEvent("exception", {"exception.message": error}, end)],
            status=Status(StatusCode.OK) if error is None else Status(StatusCode.ERROR, error),
            start_time=start,
            end_time=end,
        )
        self.spans.append(Span(span))
        return context


def _exchanged(trial: TrialRecord) -> tuple[Json, Json]:
    """The top span's inputs and outputs. MLflow shows a conversation as one if it has OpenAI's shape."""
    if not trial.transcript:
        return trial.request, trial.answer
    *earlier, last = trial.transcript
    if last["role"] == "user":
        return {"messages": trial.transcript}, None
    return {"messages": earlier}, {"choices": [{"message": last}]}


def _encoded(value: Json) -> str:
    """On the way to a server an integer has 64 bits, so a larger one goes as text."""
    text = json.dumps(value, ensure_ascii=False)
    if re.search(r"\d{19}", text):
        fitted = json.loads(text, parse_int=lambda digits: int(digits) if abs(int(digits)) < 2**63 else digits)
        return json.dumps(fitted, ensure_ascii=False)
    return text
