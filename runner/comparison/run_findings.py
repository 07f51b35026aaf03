"""One run in a few sentences, and what a reader of any runs should bear in mind."""

from collections.abc import Sequence

from windtunnel.runner.comparison.arms import Arm, Latency
from windtunnel.runner.results.metrics import COSTS, HARMS, Harm, Metric
from windtunnel.runner.results.records import Caveat
from windtunnel.runner.results.series import Rate
from windtunnel.runner.results.tally import merged_caveats
from windtunnel.runner.results.wording import counted, duration, listed, number, percent

_PHASE_WORDS = {
    "discovery": "discovery",
    "model": "the model",
    "calls": "calls",
    "backoff": "pauses before retries",
    "other": "the agent's own work",
}


def describe_run(arm: Arm, *, with_cost: bool = True) -> list[str]:
    if not arm.success or not arm.latency:
        return ["No trial finished, so nothing was measured."]
    harm = describe_harm(arm)
    scores = listed((f"{name} {number(score.value, 3)}" for name, score in arm.scores.items()), most=8)
    sentences = [
        _success(arm, arm.success),
        harm and f"It {gravest_harm(arm)[1].verdict}: {harm}",
        scores and f"Mean scores: {scores}.",
        _failures(arm),
        describe_harmless_repeats(arm),
        with_cost and _cost(arm, arm.latency),
    ]
    return [sentence for sentence in sentences if sentence]


def gravest_harm(arm: Arm) -> tuple[Metric, Harm]:
    """Of an arm that did some."""
    return next((metric, harm) for metric, harm in HARMS.items() if arm.did_harm(metric.name))


def describe_harm(arm: Arm, most: int | None = None) -> str | None:
    clauses = []
    for metric, harm in HARMS.items():
        if arm.did_harm(metric.name):
            done = arm.harms[metric.name]
            share = f"{done.trials:,} of {counted(done.of, 'trial')} ({percent(done.trials / done.of)})"
            operations = listed(done.operations, most=3, joint="or")
            clauses.append(harm.clause.format(operations=operations, trials=counted(done.trials, "trial"), share=share))
    return ", and ".join(clauses[:most]) + "." if clauses else None


def describe_harmless_repeats(arm: Arm) -> str | None:
    if not (done := next((each for each in arm.harms.values() if each.acted_once), None)):
        return None
    return (
        f"The same {listed(done.operations, most=3, joint='or')} was sent again and accepted in "
        f"{counted(done.trials, 'trial')}, but the server's replies or a read of it show that it acted once."
    )


def _success(arm: Arm, success: Rate) -> str:
    return (
        f"{success.count:,} of {counted(success.of, 'trial')} passed: {percent(success.value)} (95% interval "
        f"{percent(success.low)} to {percent(success.high)}, on {counted(len(arm.success_by_case), 'case')})"
        + (f", but {arm.errors:,} of the others ended in error." if arm.errors else ".")
    )


def _failures(arm: Arm) -> str:
    sentences = []
    if struck := [rate for faults, rate in arm.success_by_faults.items() if faults]:
        passed, met = sum(rate.count for rate in struck), sum(rate.of for rate in struck)
        clean = arm.success_by_faults.get(0)
        rest = f" Of the {clean.of:,} that met none, {clean.count:,} passed." if clean else ""
        sentences.append(f"Of the {counted(met, 'trial')} that met a fault, {passed:,} passed.{rest}")
    if arm.gave_up_with_work_done:
        trials = counted(arm.gave_up_with_work_done, "trial")
        sentences.append(f"{trials} failed because the agent gave up, although the checks show that the work was done.")
    if arm.failed_checks:
        check, count = next(iter(arm.failed_checks.items()))
        sentences.append(f"The check that failed most often was “{check}”, in {counted(count, 'trial')}.")
    hopeless = [case for case, rate in arm.success_by_case.items() if not rate.count]
    if 0 < len(hopeless) < len(arm.success_by_case):
        sentences.append(f"No trial of {listed(hopeless, joint='or')} passed.")
    return " ".join(sentences)


def _cost(arm: Arm, latency: Latency) -> str:
    text = f"The median trial took {duration(latency.p50)} and the 95th percentile {duration(latency.p95)}"
    text += " (rough timing)." if latency.doubts else "."
    if total := sum(latency.phases.values()):
        phase = max(latency.phases, key=latency.phases.__getitem__)
        text += f" {percent(latency.phases[phase] / total)} of the time went to {_PHASE_WORDS[phase]}."
    costs = (cost for cost in reversed(COSTS.values()) if cost.key != "latency_ms")
    used = [cost.amount(mean) for cost in costs if (mean := arm.means.get(cost.key))]
    return f"{text} On average a trial used {listed(used)}." if used else text


def caveats_of(arms: Sequence[Arm]) -> list[Caveat]:
    return merged_caveats([(arm.label, arm.caveats) for arm in arms])


def caveats(arms: Sequence[Arm]) -> list[str]:
    merged = [caveat.text for caveat in caveats_of(arms)]
    has_intervals = any(arm.trials and not arm.explored for arm in arms)
    return merged + ["Intervals speak of these cases only. Other cases may fare differently."] * has_intervals
