"""Where an exploration strikes: each fault that applies, at each call of the fault-free trial."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from windtunnel.core.events import CallEvent
from windtunnel.core.faults.kinds import KINDS
from windtunnel.core.faults.primitives import Injection
from windtunnel.core.faults.rules import Site
from windtunnel.core.operation import Operation
from windtunnel.runner.config.exploration import Exploration
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.execution.runs.environment import Environment
from windtunnel.runner.execution.runs.preflight import Hop, fault_sites
from windtunnel.runner.results.fault_map import Place
from windtunnel.runner.results.records import TrialRecord

ONLY_IF_NAMED = ("duplicate",)


def places(config: RunConfig, environment: Environment, clean: TrialRecord) -> Iterator[Place]:
    """The writes, which meet every form of a fault, then the other calls, the model's, and each service's look-up."""
    possible = dict(fault_sites(config, [_with_called(hop, clean) for hop in environment.hops]))
    stages = {None, *environment.fleet.requirements.look_ups}
    writes = write_calls(clean)
    others = [call for call in clean.calls if call.role not in ("agent", "model") and call not in writes]
    calls = [*writes, *others, *_model_calls(clean, writes)]
    sites = [(Site(call.service, call.operation, call.role, call.number), call in writes) for call in calls]
    in_session = {Site(call.service, call.operation, call.role, call.number) for call in calls if call.in_session}
    services = dict.fromkeys(call.service for call in clean.calls if call.role == "service")
    for site, is_write in [*sites, *((Site(name, None), False) for name in services)]:
        kinds = possible.get(replace(site, call=1), frozenset()) if is_aimed_at(site, config.explore.target) else ()
        for name, kind in KINDS.items():
            if name in kinds and kind.look_up in stages and (site in in_session or not kind.needs_session):
                faults = forms_of(name, config.explore, is_write=is_write)
                yield from (Place(fault, site.target, site.call) for fault in faults)


def forms_of(kind: str, exploration: Exploration, *, is_write: bool) -> list[str]:
    """Each `Place.fault` of this kind that is to be tried at a call."""
    wanted = exploration.kinds or [name for name in KINDS if name not in ONLY_IF_NAMED]
    return [
        f"{kind}:{form}" if index else kind
        for index, form in enumerate(KINDS[kind].forms or [""])
        if f"{kind}:{form}" in wanted or (kind in wanted and (is_write or not index))
    ]


def write_calls(trial: TrialRecord) -> list[CallEvent]:
    with_effects = {effect.parent for effect in trial.made()}
    return [call for call in trial.calls if call.role == "service" and (call.writes or call.id in with_effects)]


def injection_at(place: Place) -> Injection:
    return place.faults().rules[0].fault.injection(1)


def _model_calls(clean: TrialRecord, writes: Sequence[CallEvent]) -> list[CallEvent]:
    """Between two writes, one failure of the model is like another: the same writes are made, and the same are not."""
    by_writes_before: dict[int, CallEvent] = {}
    for call in (call for call in clean.calls if call.role == "model"):
        by_writes_before.setdefault(sum(write.at_ms < call.at_ms for write in writes), call)
    return list(by_writes_before.values())


def is_aimed_at(site: Site, glob: str | None) -> bool:
    if glob is None:
        return True
    return fnmatchcase(site.target, glob) or fnmatchcase(site.service, glob.removesuffix(".*"))


def _with_called(hop: Hop, clean: TrialRecord) -> Hop:
    """An outside agent can call what was never listed to us: any request of an HTTP API, or a tool made for it."""
    called = (call for call in clean.calls if call.service == hop.address.name and call.attempts)
    unlisted = {call.operation: Operation(call.service, call.operation, "", {}, writes=call.writes) for call in called}
    return replace(hop, operations=unlisted | dict(hop.operations or {}))
