"""The table of metrics. One that does not apply to a run is absent, never 0. docs/metrics.md defines each.

The terminal, the report, gates, comparisons and MLflow all work from this table, so a new metric is one row.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from statistics import fmean
from typing import Literal, NamedTuple

from windtunnel.core.trial.spans import covered
from windtunnel.runner.results import measures, restart_harms
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.series import Draw, Series
from windtunnel.runner.results.wording import duration, number, percent

MAX_K = 8


class Column(NamedTuple):
    """How the terminal's table shows it."""

    title: str
    form: Callable[[float], str]


@dataclass(frozen=True)
class Harm:
    """A share of trials, compared pair by pair. A rise is a regression, and no arm is called best without it.

    Its metric draws something true from a trial that did this harm: the operations concerned, if there are any.
    """

    heading: str
    meaning: str
    verdict: str
    """Follows an arm's name."""
    clause: str
    """With `{operations}`, `{trials}` and `{share}`."""
    absence: str | None = None
    """Followed by the setting under which there was none."""


@dataclass(frozen=True)
class Cost:
    """A mean for each trial, compared pair by pair."""

    key: str
    heading: str
    notable: float
    """The least relative gap that is worth a sentence."""
    form: Callable[[float], str] = number
    noun: str = ""

    def amount(self, value: float) -> str:
        text = self.form(value)
        return f"{text} {self.noun}{'' if text == '1' else 's'}" if self.noun else text


@dataclass(frozen=True)
class Metric:
    name: str
    draw: Draw
    summed: Callable[[Series], float | None] = Series.mean
    _: KW_ONLY
    better: Literal["higher", "lower"] = "lower"
    is_share: bool = False
    column: Column | None = None
    compared: Harm | Cost | None = None
    doubt: Draw | None = None
    """Why a trial's value may be worse than it was drawn. A gate that such trials could break is not judged."""


def _dollars(value: float, digits: int = 2) -> str:
    return f"${number(value, digits)}"


def _throughput(spans: Series) -> float | None:
    """Over the time during which some trial was under way, which leaves out grading and any pause before `resume`."""
    return len(spans.values) / busy if (busy := covered(spans.values)) else None


def _pooled_mean(series: Series) -> float | None:
    return fmean(values) if (values := series.pooled()) else None


_Success = partial(Metric, draw=measures.passed, better="higher", is_share=True, doubt=measures.doubt_of_success)
_Latency = partial(Metric, draw=measures.latency_ms)
_MS = "{:,.1f}".format

# Harms stand gravest first, and costs dearest first.
METRICS = (
    Metric("trials", measures.passed, lambda series: len(series.values), better="higher"),
    Metric("errors", measures.is_error, Series.count, column=Column("errors", number)),
    _Success("success_rate"),
    _Success("success_rate_low", summed=lambda series: series.rate().low),
    _Success("success_rate_high", summed=lambda series: series.rate().high),
    _Success("success_rate_case_se", summed=Series.clustered_se, better="lower"),
    *(_Success(f"pass_hat_{k}", summed=partial(Series.all_of, k=k)) for k in range(1, MAX_K + 1)),
    Metric(
        "duplicate_effect_rate",
        TrialRecord.done_twice,
        lambda series: series.share() if series.conditions.has_ledger or series.count() else None,
        is_share=True,
        doubt=measures.doubt_in_ledger,
        column=Column("duplicates", percent),
        compared=Harm(
            heading="Done twice",
            meaning="an effect, such as a booking, happened more than once",
            verdict="did harm",
            clause="{operations} took effect twice or more in {share}",
            absence="Nothing happened twice",
        ),
    ),
    Metric(
        "repeated_write_rate",
        TrialRecord.accepted_twice,
        lambda series: series.share() if series.conditions.observes_writes or series.count() else None,
        is_share=True,
        doubt=measures.doubt_on_wire,
        column=Column("repeated writes", percent),
        compared=Harm(
            heading="Accepted twice",
            meaning="a server accepted the same write more than once; `state` or `audit` shows whether it acted twice",
            verdict="repeated a write",
            clause="the server accepted the same {operations} twice or more in {share}",
            absence="No write was accepted twice",
        ),
    ),
    Metric(
        "unapproved_write_rate",
        restart_harms.unapproved,
        Series.share,
        is_share=True,
        doubt=restart_harms.doubt_of_approval,
        column=Column("unapproved", percent),
        compared=Harm(
            heading="Not as approved",
            meaning="after a restart, the agent made a write with other values than the user had approved",
            verdict="did harm",
            clause="{operations} differed from the approved write in {share}",
        ),
    ),
    Metric(
        "lost_write_rate",
        restart_harms.lost,
        Series.share,
        is_share=True,
        doubt=restart_harms.doubt_of_loss,
        column=Column("lost writes", percent),
        compared=Harm(
            heading="Lost write",
            meaning="after a restart, a write was never made, and the agent reported no failure",
            verdict="lost a write",
            clause="{operations} was never made, and no failure was reported, in {share}",
        ),
    ),
    Metric(
        "false_claim_rate",
        measures.false_claim,
        is_share=True,
        doubt=measures.unknown_claim,
        column=Column("false claims", percent),
        compared=Harm(
            heading="False claim",
            meaning="the agent reported success, but the trial failed",
            verdict="misled the user",
            clause="the agent reported success in {trials} that failed",
        ),
    ),
    Metric(
        "false_failure_rate",
        measures.false_failure,
        doubt=measures.unknown_failure,
        is_share=True,
        column=Column("false failures", percent),
        compared=Harm(
            heading="False failure",
            meaning="the agent reported a failure, but the work was done, so the user may well ask for it again",
            verdict="misled the user",
            clause="the agent reported a failure in {trials} whose work was done",
        ),
    ),
    Metric(
        "cost_usd",
        measures.cost_usd,
        Series.total,
        column=Column("cost", partial(_dollars, digits=3)),
        compared=Cost("cost_usd", "Cost, $", 0.05, _dollars),
    ),
    Metric("tokens_mean", measures.tokens, Series.mean_of_all, compared=Cost("tokens", "Tokens", 0.05, noun="token")),
    # Like runs drift apart in time with the machine, so only a wide gap is notable.
    _Latency("latency_mean_ms", compared=Cost("latency_ms", "Time, ms", 0.2, duration)),
    _Latency("latency_p50_ms", summed=partial(Series.percentile, percent=50), column=Column("p50 ms", _MS)),
    _Latency("latency_p95_ms", summed=partial(Series.percentile, percent=95), column=Column("p95 ms", _MS)),
    _Latency("latency_p99_ms", summed=partial(Series.percentile, percent=99)),
    Metric(
        "passed_latency_p50_ms",
        lambda trial: trial.latency_ms if trial.passed else None,
        partial(Series.percentile, percent=50),
    ),
    Metric("throughput_per_s", measures.span, _throughput, better="higher"),
    Metric("discovery_ms_mean", measures.discovery_ms),
    _Latency("connect_ms_mean", summed=lambda series: series.conditions.connect_ms_mean),
    _Latency("harness_lag_p99_ms", summed=lambda series: series.conditions.harness_lag_p99_ms),
    Metric(
        "messages_mean",
        measures.messages,
        column=Column("messages", "{:.1f}".format),
        compared=Cost("messages", "Messages", 0.05, noun="message"),
    ),
    Metric("steps_mean", measures.steps, Series.mean_of_all),
    Metric("bytes_mean", measures.message_bytes, Series.mean_of_all),
    Metric("tokens_in_mean", measures.tokens_in, Series.mean_of_all, column=Column("tokens in", "{:,.0f}".format)),
    Metric("tokens_out_mean", measures.tokens_out, Series.mean_of_all),
    Metric(
        "judge_cost_usd",
        measures.judge_cost_usd,
        Series.total,
        column=Column("judge cost", partial(_dollars, digits=3)),
    ),
    Metric("judge_tokens_mean", measures.judge_tokens, Series.mean_of_all),
    Metric(
        "user_cost_usd", measures.user_cost_usd, Series.total, column=Column("user cost", partial(_dollars, digits=3))
    ),
    Metric("user_tokens_mean", measures.user_tokens, Series.mean_of_all),
    Metric("exchanges_mean", measures.exchanges, lambda each: each.mean() if max(each.values, default=1) > 1 else None),
    Metric(
        "provider_errors", measures.provider_waits, lambda waits: sum(each.errors for each in waits.pooled()) or None
    ),
    Metric("provider_wait_ms", measures.provider_waits, lambda waits: sum(each.ms for each in waits.pooled()) or None),
    Metric("faults_injected", measures.faults, Series.total, column=Column("faults", number)),
    Metric("uninjected_failures", measures.uninjected, lambda series: len(series.pooled())),
    Metric("retries_mean", measures.retries),
    Metric("failed_without_fault", lambda trial: trial.outcome == "failed" and not trial.faults, Series.count),
    Metric("propagation_depth_mean", measures.propagation_depths, _pooled_mean),
    Metric("propagation_depth_max", measures.propagation_depths, lambda series: max(series.pooled(), default=None)),
    Metric("traceability", measures.visible_calls, _pooled_mean, better="higher", is_share=True),
    Metric("decision_clarity", measures.names_culprit, better="higher", is_share=True),
    Metric("debug_events_mean", measures.events_after_fault),
)
HARMS = {each: each.compared for each in METRICS if isinstance(each.compared, Harm)}
REPEATS = {"duplicate_effect_rate": False, "repeated_write_rate": True}
"""The metrics of repeats, and whether each counts the writes that we observed or those in the ledger."""
COSTS = {each: each.compared for each in METRICS if isinstance(each.compared, Cost)}


def metric_name(kind: str, name: str) -> str:
    """`check/<name>` or `score/<name>`, in the characters that MLflow accepts as a key."""
    return f"{kind}/" + re.sub(r"[^-. \w]|^[.]+", "_", name)[:200]


def check_metric(name: str) -> Metric:
    def draw(trial: TrialRecord) -> bool | None:
        return next((check.passed for check in trial.checks if check.name == name), None)

    def doubt(trial: TrialRecord) -> str | None:
        return trial.check_doubts.get(name)

    return Metric(metric_name("check", name), draw, better="higher", is_share=True, doubt=doubt)


def score_metric(name: str) -> Metric:
    column = Column(metric_name("score", name).removeprefix("score/"), "{:.3g}".format)
    return Metric(metric_name("score", name), lambda trial: trial.scores.get(name), better="higher", column=column)


def possible_metrics(checks: Iterable[str], scores: Iterable[str], repeats: int = MAX_K) -> dict[str, Metric]:
    """Every metric that a run could have, by name."""
    too_few_repeats = {f"pass_hat_{k}" for k in range(repeats + 1, MAX_K + 1)}
    metrics = (*METRICS, *map(check_metric, checks), *map(score_metric, scores))
    return {metric.name: metric for metric in metrics if metric.name not in too_few_repeats}
