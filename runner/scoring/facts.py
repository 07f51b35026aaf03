"""A trial's record as the facts that checks read."""

from bisect import bisect

from windtunnel.components.scenario import Case
from windtunnel.core.base import Json
from windtunnel.core.events import CallEvent, EffectEvent
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.story import messages_of
from windtunnel.runner.scoring.status import closing_status


class _Spelled(str):
    """An HTTP request's method and path as they were sent, which also equals the name of its operation."""

    operation: str

    @classmethod
    def of(cls, event: CallEvent | EffectEvent) -> "_Spelled":
        spelled = cls(event.spelled)
        spelled.operation = event.operation
        return spelled

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.operation)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: object) -> bool:
        return str(part) in str(self) or str(part) in self.operation

    __hash__ = str.__hash__


def facts_of(trial: TrialRecord, case: Case, *, delegated: bool) -> dict[str, Json]:
    def what(event: CallEvent | EffectEvent) -> dict[str, Json]:
        fields = {key: getattr(event, key) for key in ("service", "operation", "arguments", "result")}
        fields["operation"] = _Spelled.of(event) if event.spelled else event.operation
        return fields | {"exchange": 1 + bisect(later, event.at_ms)} if later or case.turns or case.persona else fields

    later = [event.at_ms for event in trial.events if event.type == "message" and event.role == "user"]
    calls = _planned_calls(trial, delegated=delegated)
    return {
        "answer": "" if trial.answer is None else trial.answer,
        "status": trial.closing_status or closing_status(trial.answer),  # The first release stored none.
        "effects": [what(effect) for effect in trial.effects],
        "calls": [what(call) | {"failure": call.failure, "error": call.error} for call in calls],
        "state": {probe.state: probe.result for probe in trial.probes if probe.state},
        "transcript": messages_of(trial),
        "request": trial.request,
        "inputs": case.inputs,
        "expect": case.expect,
        "trial": trial.request_id,
    }


def _planned_calls(trial: TrialRecord, *, delegated: bool) -> list[CallEvent]:
    """The calls to services as the planner saw them: where an agent fronts a service, the call to that agent."""
    hops = {
        call.id: call
        for call in trial.calls
        if call.role in ("service", "agent") and call.service != "registry" and (call.parent or not delegated)
    }
    # An agent that is asked twice makes the same call twice. It is one call, and its last outcome stands.
    return list({(call.target, call.number): call for call in hops.values() if call.parent not in hops}.values())
