"""Judging a run's gates. One on harm passes only on evidence."""

from collections.abc import Callable

from windtunnel.runner.config.gate import Gate
from windtunnel.runner.results import measures
from windtunnel.runner.results.metrics import HARMS, REPEATS, Metric
from windtunnel.runner.results.records import Conditions, Summary
from windtunnel.runner.results.series import Draw, Series
from windtunnel.runner.results.wording import counted

DRAWS = (measures.came_through, measures.saw_write)
"""What gates need of each trial, beside the metrics."""
HIDING_WRITES = ("unseen_writes", "unmatched_writes", "writes_between_trials")
"""The kinds of caveat which say that some writes were not counted."""


def judge_gates(summary: Summary, metrics: dict[str, Metric], series: Callable[[Draw], Series]) -> None:
    """Fill in which gates failed, and which can't be judged."""
    is_whole = summary.status == "complete" and all(caveat.kind != "overload" for caveat in summary.caveats)
    summary.failed_gates, summary.unmeasured_gates, summary.unjudged_gates = [], [], {}
    has_checks = any(name.startswith("check/") for name in metrics)
    # With no checks a trial passes by doing no harm, so a gate on success is one on harm.
    on_success = [name for name, each in metrics.items() if each.doubt is measures.doubt_of_success and not has_checks]
    on_harm = {*on_success, *(each.name for each in HARMS)}
    on_observed_writes = {*on_success, *(name for name, is_observed in REPEATS.items() if is_observed)}
    hiding = [caveat.text for caveat in summary.caveats if caveat.kind in HIDING_WRITES]
    unseen = [each.text for each in summary.caveats if each.kind == "unseen_writes" and summary.conditions.proxied]
    for name, gate in summary.gates.items() if is_whole else ():
        if name not in summary.metrics:
            summary.unmeasured_gates.append(name)
        elif breach := gate.breach(summary.metrics[name]):
            summary.failed_gates.append(f"{name}: {breach}")
        elif name in on_harm and summary.conditions.proxied and not series(measures.came_through).count():
            summary.unmeasured_gates.append(name)
            summary.unjudged_gates[name] = (
                "no call came through the proxy. Give the agent each server's address as {{ servers.NAME.url }}, "
                "{{ mcp_config }} or its `listen` port."
            )
        elif name in on_observed_writes and hiding:
            summary.unjudged_gates[name] = f"some writes may not have been counted. {hiding[0]}"
        elif unseen and _rests_on_effects(metrics[name], summary.conditions):
            summary.unjudged_gates[name] = unseen[0]
        elif name in REPEATS and REPEATS[name] not in series(measures.saw_write).pooled():
            advice = "Check that a case leads to one, and that the server's `writes` names it."
            summary.unjudged_gates[name] = f"the run saw no write. {advice}"
        elif why := _tipped(metrics[name], gate, summary, series):
            summary.unjudged_gates[name] = why


def _rests_on_effects(metric: Metric, conditions: Conditions) -> bool:
    rests_on_checks = metric.doubt is measures.doubt_of_success or metric.name.startswith("check/")
    return rests_on_checks and conditions.checks_read_effects


def _tipped(metric: Metric, gate: Gate, summary: Summary, series: Callable[[Draw], Series]) -> str | None:
    """Why the gate would fail if every trial in doubt had gone the wrong way."""
    if metric.doubt is None or not (doubts := series(metric.doubt)).count():
        return None
    values, worst = series(metric.draw), metric.better == "lower"
    assumed = [worst if doubt else value for value, doubt in zip(values.values, doubts.values, strict=True)]
    bound = metric.summed(Series(assumed, values.cases, values.conditions))
    if bound is None or not gate.breach(bound):
        return None
    return f"{counted(doubts.count(), 'trial')} in doubt could break it. {next(filter(None, doubts.values))}"
