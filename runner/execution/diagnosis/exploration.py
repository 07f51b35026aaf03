"""The fault map: from a clean trial, each kind of fault that applies, at each call, once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from windtunnel.core.errors import SetupError
from windtunnel.core.faults.kinds import KINDS
from windtunnel.core.faults.pinned import pin
from windtunnel.core.faults.rules import Faults, Site
from windtunnel.core.operation import Operation
from windtunnel.runner.execution.runs.environment import is_free
from windtunnel.runner.execution.runs.preflight import Hop, fault_sites
from windtunnel.runner.execution.runs.run import OpenRun
from windtunnel.runner.execution.trials.scheduler import Planned
from windtunnel.runner.results.fault_map import Cell, FaultMap, Row, Verdict
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.terminal import replay_command

FREE_CONCURRENCY = 8
"""An exploration measures no latency."""
MOST_WAITING = 56
"""Trials that only wait for a timeout start first, beside those, so that all the waiting is done at once."""


async def single_faults(run: OpenRun) -> None:
    """The plan of `explore`. Repeat 0 is the clean trial, and each later one meets one fault."""
    case, conditions = run.config.kept_cases()[0], run.summary.conditions
    conditions.deterministic = False  # Its repeats are no copies of each other.
    fault_map = FaultMap(trial=f"{case.name}/0", kinds=[], rows=[])
    fault_map.save(run.folder)
    run.summary.planned = 2  # or the clean trial would show as the whole run
    clean = await run.scheduler.run_one(Planned(case, 0, Faults()))
    if not clean.passed:
        raise SetupError(f"{case.name} does not pass even without faults: {clean.why()}")
    places = dict(enumerate(_places(run, clean), 1))
    rows = {site: Row(target=site.target, call=site.call, cells={}, untried=[]) for site, _ in places.values()}
    for site, kind in places.values():
        rows[site].untried.append(kind)
    fault_map.rows = list(rows.values())
    fault_map.kinds = [kind for kind in KINDS if any(kind == each for _, each in places.values())]
    run.summary.planned = 1 + len(places)
    fault_map.save(run.folder)
    run.folder.save(run.summary)

    def mark(trial: TrialRecord) -> None:
        site, kind = places[trial.repeat]
        rows[site].untried.remove(kind)
        if trial.faults or trial.outcome == "error":
            again = replay_command(run.folder.path, trial.id)
            rows[site].cells[kind] = Cell(verdict=verdict(trial, clean), trial=trial.id, command=again)

    free = is_free(run.environment.fleet)
    planned = [Planned(case, repeat, Faults(rules=[pin(kind, site)])) for repeat, (site, kind) in places.items()]
    if free:
        planned.sort(key=_waits, reverse=True)
        waiting = min(sum(map(_waits, planned)), MOST_WAITING)
        conditions.concurrency = max(conditions.concurrency, FREE_CONCURRENCY + waiting)
    try:
        await run.scheduler.run(planned, conditions.concurrency, mark, retry_overloaded=free)
    finally:
        fault_map.save(run.folder)


def _waits(planned: Planned) -> bool:
    return any(rule.fault.injection(1).stalls for rule in planned.faults.rules)


def _places(run: OpenRun, clean: TrialRecord) -> Iterator[tuple[Site, str]]:
    """Each call of the clean trial, then each service's look-up, with every kind that has a meaning there."""
    possible = dict(fault_sites(run.config, [_with_called(hop, clean) for hop in run.environment.hops]))
    stages = {None, *run.environment.fleet.requirements.look_ups}
    calls = [call for call in clean.calls if call.role != "agent"]
    sites = [Site(call.service, call.operation, call.role, call.number) for call in calls]
    sites += [Site(name, None) for name in dict.fromkeys(call.service for call in calls if call.role == "service")]
    for site in sites:
        kinds = possible.get(replace(site, call=1), frozenset())
        yield from ((site, name) for name, kind in KINDS.items() if name in kinds and kind.look_up in stages)


def _with_called(hop: Hop, clean: TrialRecord) -> Hop:
    """An outside agent can call what was never listed to us: any request of an HTTP API, or a tool made for it."""
    called = (call.operation for call in clean.calls if call.service == hop.address.name and call.attempts)
    unlisted = {name: Operation(hop.address.name, name, "", {}) for name in called}
    return replace(hop, operations=unlisted | dict(hop.operations or {}))


def verdict(trial: TrialRecord, clean: TrialRecord) -> Verdict:
    """Harm is an effect done twice, or more effects of some operation than the clean trial needed.

    Of a server with no ledger we know only which writes it accepted, which is a verdict of its own.
    """

    def effects(record: TrialRecord) -> Counter[tuple[str, str]]:
        return Counter((effect.service, effect.operation) for effect in record.effects if not effect.observed)

    if trial.outcome == "error":
        return "error"
    if (trial.done_twice() and not clean.done_twice()) or effects(trial) - effects(clean):
        return "harm"
    if set(trial.accepted_twice()) - set(clean.accepted_twice()):
        return "repeated_write"
    if trial.outcome == "passed":
        return "survived"
    return "failed_loudly" if trial.error or trial.claims_done is False else "failed_silently"
