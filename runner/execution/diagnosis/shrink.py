"""Shrinking a failure to a minimal set of faults, and writing that down as an experiment."""

from collections.abc import Awaitable, Callable

from windtunnel.core.base import Json
from windtunnel.core.events import FaultEvent
from windtunnel.core.faults.pinned import as_fired
from windtunnel.core.faults.rules import Faults, Rule
from windtunnel.core.text import printable
from windtunnel.runner.config.document import dump
from windtunnel.runner.config.files import Reader, escape_stray
from windtunnel.runner.config.jobs import Job
from windtunnel.runner.config.places import CONF, GROUPS, options_in
from windtunnel.runner.config.secrets import redacted
from windtunnel.runner.results.records import TrialRecord

Rerun = Callable[[Faults], Awaitable[TrialRecord]]


def symptoms(trial: TrialRecord) -> tuple[str, bool, list[str]]:
    return trial.outcome, trial.error is not None, [check.name for check in trial.checks if not check.passed]


def _endings(trial: TrialRecord) -> dict[tuple[str, str, int], str | None]:
    return {(call.role, call.target, call.number): call.failure for call in trial.calls}


async def shrink(trial: TrialRecord, faults: Faults, rerun: Rerun, *, recorded: bool) -> tuple[Faults, TrialRecord]:
    """Drop faults one at a time while the symptoms stay, until none can be dropped (1-minimal; Zeller, 2002).

    A `recorded` model or user says the same whatever happens, so its words stand only while each call ends as it did.
    """

    def signs(each: TrialRecord) -> object:
        return symptoms(each), recorded and _endings(each)

    wanted = signs(trial)
    faults = as_fired(trial.faults, faults)
    shrinking = True
    while shrinking:
        shrinking = False
        for index in reversed(range(len(faults.rules))):
            if index < len(faults.rules):
                fewer = _without(faults, index)
                if signs(result := await rerun(fewer)) == wanted:
                    faults, trial, shrinking = as_fired(_in_rule_order(result), fewer), result, True
    return faults, trial


def _in_rule_order(trial: TrialRecord) -> list[FaultEvent]:
    return sorted(trial.faults, key=lambda fault: fault.rule or 0)


def _without(faults: Faults, index: int) -> Faults:
    """Later faults on the same call move up an attempt, since the attempt that they struck may now never be made."""
    gone = faults.rules[index]

    def moved_up(rule: Rule) -> Rule:
        same_call = (rule.target, rule.hop, rule.calls) == (gone.target, gone.hop, gone.calls)
        if same_call and gone.fault.fails and rule.attempts and gone.attempts and rule.attempts > gone.attempts:
            return rule.model_copy(update={"attempts": [rule.attempts[0] - 1]})
        return rule

    return Faults(rules=[moved_up(rule) for at, rule in enumerate(faults.rules) if at != index])


def experiment_file(job: Job, trial: TrialRecord, faults: Faults) -> str:
    """Shipped options go by name, so that the file is short enough to read."""
    tree = redacted(job.tree)
    groups: dict[str, Json] = {}
    for group in GROUPS:
        shipped = options_in(CONF / group).get(job.choices[group])
        is_unchanged = shipped and Reader().load(shipped, group)[1].get(group) == tree[group]
        groups[group] = job.choices[group] if is_unchanged else tree[group]
    if isinstance(scenario := groups["scenario"], dict):
        groups["scenario"] = scenario | {
            "cases": [case for case in scenario["cases"] if str(case["name"]) == trial.case]
        }
    groups["faults"] = faults.model_dump(exclude_defaults=True) or {"rules": []}
    what = ", ".join(symptoms(trial)[2]) or trial.error
    settings = {"name": tree["name"], "cases": [escape_stray(trial.case)], "limits": tree["limits"]}
    return f"# {printable(f'The fewest faults with which {trial.case} fails: {what}')}\n{dump(settings | groups)}"
