"""Reading what older releases stored. Each function works out something that they did not write."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice

from pydantic import ValidationError

from windtunnel.components.architectures.outside import STACK_TRACE
from windtunnel.components.protocols.http.operations import operation_named
from windtunnel.core.base import Json
from windtunnel.core.blanking import has_mark
from windtunnel.core.settings.server import Server
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.core.text import as_text
from windtunnel.core.writes.fields import key_of
from windtunnel.core.writes.replies import acceptance
from windtunnel.runner.config.gate import Gate
from windtunnel.runner.results.effects import assess
from windtunnel.runner.results.records import Caveat, Summary, TrialRecord

_RENAMED_VERDICTS = {"harm": "written_twice", "repeated_write": "written_twice", "failed_loudly": "failed_openly"}


def complete_summary(summary: Summary, config: dict[str, Json]) -> None:
    """The first release stored no caveats, gates or conditions, but its saved config implies them."""
    conditions, rules = summary.conditions, (config.get("faults") or {}).get("rules") or []
    conditions.set_faults([rule.get("rate", 1) for rule in rules], follows_plan="rule-based planner" in summary.planner)
    services = [server.get("service") for server in (config.get("servers") or {}).values() if isinstance(server, dict)]
    conditions.self_contained = bool(services) and all(each and not each.startswith("live_") for each in services)
    conditions.concurrency = config["concurrency"] if isinstance(config.get("concurrency"), int) else 1
    conditions.caveats = [Caveat(kind="stored", text=text) for text in summary.warnings]
    summary.caveats = [Caveat(kind="planner", text=summary.planner, warns=False), *conditions.caveats]
    with suppress(ValidationError):  # A bound may be an interpolation. Failed gates are in the summary anyway.
        summary.gates = {name: Gate.model_validate(gate) for name, gate in (config.get("gates") or {}).items()}


def complete_trial(trial: TrialRecord) -> TrialRecord:
    """8783aea said only in its errors that the agent had hung up, crashed or run out of time."""
    for attempt in (attempt for call in trial.calls for attempt in call.attempts):
        attempt.abandoned |= attempt.error == "the agent stopped waiting"
    if trial.gave_up and "ending" not in trial.model_fields_set:
        has_crashed = STACK_TRACE.search(trial.gave_up) or trial.gave_up.startswith("the agent was killed by signal")
        is_out_of_time = trial.gave_up.startswith("the trial reached its limit of")
        trial.ending = "out_of_time" if is_out_of_time else "crashed" if has_crashed else None
    # In the first release, two effects were the same if their operation and their arguments were.
    for effect in (*trial.effects, *trial.events):
        if effect.type == "effect" and not effect.identity:
            call = json.dumps([effect.target, effect.arguments], sort_keys=True)
            effect.identity = hashlib.sha256(call.encode()).hexdigest()[:16]
    return trial


def reassess(trial: TrialRecord, servers: Mapping[str, Json]) -> None:
    """Judge an older trial's writes by today's rules, as far as it recorded them. `servers` are as they were saved.

    It kept no lost reply and no key but a configured one. Blanked arguments can't be compared, so they stay as judged.
    """
    if trial.is_assessed or any(has_mark(as_text(call.arguments)) for call in trial.calls):
        return
    rules = {name: _rules_of(server) for name, server in servers.items() if isinstance(server, dict | Server)}
    struck = {(fault.parent, fault.attempt) for fault in trial.faults}
    rename_requests(trial, rules)
    for call in (call for call in trial.calls if call.writes):
        for attempt in call.attempts:
            attempt.key = attempt.key or key_of(call.arguments, {}, None)
            if attempt.accepted and not attempt.failure:
                attempt.served = call.result
                attempt.accepted = acceptance(call.result, [call.operation, call.arguments])
            elif not attempt.accepted and attempt.failure == "internal" and (call.id, attempt.number) not in struck:
                attempt.accepted = None
    assess(trial, rules)


def may_lack_keys(trial: TrialRecord, servers: Mapping[str, Json]) -> bool:
    """Whether a repeat in it may have had an idempotency header, which 8783aea read only if it was configured."""
    repeated = (servers.get(effect.service) or {} for effect in trial.repeats() if effect.observed)
    return any(server.get("http") and not server.get("idempotency") for server in repeated)


def _rules_of(server: dict[str, Json] | Server) -> Server:
    """Build only the server's rules. Its address is not needed, and may name a variable that is no longer set."""
    if isinstance(server, Server):
        return server
    rules = ToolRules.model_validate({key: server[key] for key in server.keys() & {"writes", "ignore", "idempotency"}})
    return Server.model_construct(**dict(rules), http=server.get("http"))


def rename_requests(trial: TrialRecord, servers: Mapping[str, Server]) -> bool:
    """8783aea named an HTTP operation by its method and path as they were sent. Returns whether any name changes."""
    numbers: Counter[str] = Counter()
    calls = [call for call in trial.calls if call.service in servers and servers[call.service].http]
    for call in calls if not trial.is_assessed else ():
        operation = servers[call.service].applied_to(operation_named(call.service, call.operation, call.arguments))
        numbers[operation.target] += 1
        call.operation, call.spelled, call.number = operation.name, operation.spelled, numbers[operation.target]
        call.writes, call.idempotent = call.writes and operation.writes, call.writes and operation.idempotent
    return not trial.is_assessed and any(call.spelled for call in calls)


def has_check_doubts(trial: TrialRecord) -> bool:
    """8783aea did not look for checks that hold only because `effects` leaves a write out."""
    return "check_doubts" in trial.model_fields_set


def separate_errors(trial: TrialRecord) -> None:
    """The first release kept the agent's giving up in `error`, and did not mark the errors of checks."""
    if "gave_up" not in trial.model_fields_set:
        unanswered = "it gave no answer" if trial.answer is None else None
        trial.gave_up = unanswered if trial.outcome == "error" else trial.error
    for event in trial.events:
        if event.type == "error" and event.error.startswith(("the check '", "no check ")):
            event.in_scoring = True


def was_delegated(summary: Summary, architecture: Mapping[str, Json], trials: Iterable[TrialRecord]) -> bool:
    """An older summary does not say. With `listen` ports, its A2A agent was a deployed one."""
    if summary.delegated is not None:
        return summary.delegated
    if any(trial.traffic for trial in islice(trials, 1)):
        return False
    return "agent" in architecture or str(architecture.get("_target_")).endswith("Delegated")


def saw_effects(
    summary: Summary, config: Json, undeclared: list[str], trials: Callable[[], Iterable[TrialRecord]]
) -> bool:
    """An older summary does not say whether the run could see any. `undeclared` are the servers that show none."""
    conditions = summary.conditions
    if conditions.sees_effects is not None:
        return conditions.sees_effects
    if conditions.checks_read_effects:  # The run would have been refused otherwise.
        return True
    if config["architecture"].get("agent") and was_delegated(summary, config["architecture"], trials()):
        # Only an agent that keeps a ledger tells us what it did within our call.
        return any(trial.effects or any(call.parent for call in trial.calls) for trial in trials())
    return conditions.has_ledger or (undeclared != conditions.off_ledger if undeclared else bool(config["servers"]))


def complete_fault_map(stored: Json, *, is_finished: bool) -> None:
    """8783aea had other names for the verdicts, and the first release did not say which faults were left untried."""
    for row in stored["rows"]:
        for cell in row["cells"].values():
            cell["verdict"] = _RENAMED_VERDICTS.get(cell["verdict"], cell["verdict"])
        if "untried" not in row and not is_finished:
            row["untried"] = [kind for kind in stored["kinds"] if kind not in row["cells"]]
