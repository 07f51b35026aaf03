"""The gate for CI: is a candidate worse than its baseline? What it can't judge is an error, never a pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from windtunnel.core.errors import SetupError
from windtunnel.runner.comparison.arms import HarmDone, Sample
from windtunnel.runner.comparison.comparison import Comparison
from windtunnel.runner.comparison.contrasts import ONLY_ERRORS, Contrast, Pairs, RateDifference
from windtunnel.runner.comparison.settings import RUN, Settings, config_of, spell
from windtunnel.runner.config.gate import Gate
from windtunnel.runner.results import gates, measures, older
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.results.metrics import HARMS, REPEATS, Metric
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.series import MIN_REPEATS_FOR_CERTAINTY
from windtunnel.runner.results.tally import Tally
from windtunnel.runner.results.wording import counted, listed, p_value, percent, points

Reader: TypeAlias = Callable[[RunFolder], Iterable[TrialRecord]]
"""Gives a run's trials as judged by today's rules, whichever release stored them."""

WIDE_GAP = 0.2
"""If the test can't tell a change of this much from chance, the runs are too small to pass the gate."""


@dataclass
class Ruling:
    regressions: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    """Each could hide a regression, so the gate does not pass."""
    small_changes: list[str] = field(default_factory=list)
    """These are for the worse, but narrow and within chance. They fail nothing."""

    def sentences(self) -> list[str]:
        """The gravest first."""
        passed = "No regression is shown." if self.small_changes else "No regression found."
        return [*(self.problems() or [passed]), *self.small_changes]

    def problems(self) -> list[str]:
        return [*(f"Regression: {each}" for each in self.regressions), *(f"No verdict: {x}" for x in self.unjudged)]


def judge(
    baseline: Sequence[RunFolder], candidate: Sequence[RunFolder], read: Reader
) -> tuple[list[RunFolder], Comparison, Ruling]:
    """The runs are each of the baseline's, followed by the candidate's with the same swept values."""
    if len(baseline) == len(candidate) == 1:
        couples = [(Settings(), baseline[0], candidate[0])]
    else:
        couples = [(run.summary().swept, run, _counterpart(run, candidate)) for run in baseline]
        for run in candidate:
            _counterpart(run, baseline)
    runs, samples = [], []
    for swept, old, new in couples:
        if not old.summary().status == new.summary().status == "skipped":
            runs += [old, new]
            samples += [
                Sample.of(run, swept | {RUN: role}, Tally.of(read(run)))
                for run, role in ((old, "baseline"), (new, "candidate"))
            ]
    if not samples:
        raise SetupError("Can't judge a regression: every run was skipped.")
    for arm in (sample.arm for sample in samples):
        if arm.status != "complete" or not arm.trials or arm.trials < arm.planned:
            progress = f"{arm.status}, with {arm.trials} of {arm.planned} trials"
            raise SetupError(f"Can't judge a regression: {arm.folder} is {progress}. The gate needs whole runs.")
    comparison = Comparison.of(samples, Pairs([(index, index + 1) for index in range(0, len(samples), 2)]))
    for contrast in comparison.contrasts:
        if contrast.unpaired not in (None, ONLY_ERRORS):
            folders = f"{runs[contrast.first].path} and {runs[contrast.second].path}"
            raise SetupError(f"Can't judge a regression: {folders} can't be paired, because {contrast.unpaired}.")
    ruling = Ruling()
    for contrast in comparison.contrasts:
        old_at, new_at = contrast.first, contrast.second
        _Couple(samples[old_at], samples[new_at], runs[old_at], runs[new_at], read, contrast).judge(ruling)
    if errors := sum(arm.errors for arm in comparison.arms):
        ruling.unjudged.append(f"{counted(errors, 'trial')} ended in error, which could hide a regression.")
    return runs, comparison, ruling


def _counterpart(run: RunFolder, others: Sequence[RunFolder]) -> RunFolder:
    swept = run.summary().swept
    found = [other for other in others if other.summary().swept == swept]
    if len(found) != 1:
        raise SetupError(
            f"Can't judge a regression: {run.path} ({spell(swept) or 'not part of a sweep'}) has no one counterpart. "
            "Give two runs, or two sweeps over the same values."
        )
    return found[0]


@dataclass(frozen=True)
class _Couple:
    """A run of the baseline and its counterpart."""

    old: Sample
    new: Sample
    old_run: RunFolder
    new_run: RunFolder
    read: Reader
    contrast: Contrast

    @property
    def _where(self) -> str:
        swept = spell({key: value for key, value in self.new.arm.settings.items() if key != RUN})
        return f" with {swept}" if swept else ""

    def judge(self, ruling: Ruling) -> None:
        for metric in HARMS:
            if self.new.arm.harmed(metric.name):
                self._judge_harm(metric, ruling)
        if self.contrast.success:
            self._judge_success(self.contrast.success, ruling)
        ruling.unjudged += self._unseen_harms()

    def _judge_success(self, success: RateDifference, ruling: Ruling) -> None:
        fell, lost = f"success_rate fell{self._where} {_change(success)}.", self.contrast.cases_lost
        broke = f"success_rate{self._where}: {listed(lost, most=8)} passed in the baseline and failed in the candidate."
        if (lost or success.value < 0) and self._outdated_passes() >= success.only_first:
            ruling.unjudged.append(
                f"{fell} But an older release counted the baseline's effects in another way, and its checks passed on "
                f"that count. Run `windtunnel rescore {self.old_run.path}`, and compare with the result."
            )
        elif success.direction < 0:
            ruling.regressions.append(fell)
        elif lost and self.contrast.certain:  # With no chance to allow for, a case that broke will break every time.
            ruling.regressions.append(broke)
        elif lost or success.value < 0:
            self._unproven(broke if lost else fell, -success.value, ruling)

    def _outdated_passes(self) -> int:
        trials = zip(self.old_run.trials(), self.read(self.old_run), strict=True)
        return sum(stored.passed and len(stored.effects) != len(today.effects) for stored, today in trials)

    def _judge_harm(self, metric: Metric, ruling: Ruling) -> None:
        """The candidate did some."""
        name, gap = metric.name, self.contrast.harms.get(metric.name)
        before, after = self.old.arm.harms.get(name, HarmDone()), self.new.arm.harms[name]
        new_at = [operation for operation in after.operations if operation not in before.operations]
        is_new, doubts = bool(new_at or not before.trials), self._doubts(metric)
        at = f", at {listed(new_at or after.operations)}" if after.operations else ""
        rose = f"{name} rose{self._where} {_change(gap)}{at}." if gap else ""
        if is_new and before.of and (not doubts or after.share > self._most(metric)):
            verb = "rose" if after.share > before.share else "went"
            change = f"{name} {verb}{self._where} from {percent(before.share)} to {percent(after.share)}"
            ruling.regressions.append(f"{change}{at}. The baseline never did that.")
        elif is_new:
            why = f"may have done so too. {doubts[0]}" if doubts else "did not measure it. Run the baseline again."
            ruling.unjudged.append(f"{name} is {percent(after.share)}{self._where}{at}, and the baseline {why}")
        elif gap and (gap.direction > 0 or (self.contrast.certain and gap.only_second)):
            ruling.regressions.append(rose)
        elif gap and gap.value > 0:
            self._unproven(rose, gap.value, ruling)
        elif REPEATS.get(name) and self._baseline_may_have_had_keys():
            ruling.unjudged.append(
                f"{name} is {percent(after.share)}{self._where}{at}. The baseline's repeats may have been harmless, "
                "since the release that made it did not record idempotency keys. Run the baseline again."
            )

    def _baseline_may_have_had_keys(self) -> bool:
        servers = config_of(self.old_run).get("servers") or {}
        old_has, new_has = (any(each.is_assessed for each in run.trials()) for run in (self.old_run, self.new_run))
        return new_has and not old_has and any(older.may_lack_keys(trial, servers) for trial in self.old_run.trials())

    def _doubts(self, metric: Metric) -> list[str]:
        """Why each of the baseline's trials that may have done this harm is in doubt."""
        return list(filter(None, self.old.tally.values(metric.doubt))) if metric.doubt else []

    def _unproven(self, change: str, size: float, ruling: Ruling) -> None:
        sample = counted(self.contrast.pairs, "case" if self.contrast.by_case else "paired trial")
        more = f"repeats={MIN_REPEATS_FOR_CERTAINTY}" if self.contrast.by_case else "more repeats"
        text = f"{change} That may be chance: a sample of {sample} is too small to judge it. Give both runs {more}."
        (ruling.unjudged if round(size, 9) >= WIDE_GAP else ruling.small_changes).append(text)

    def _unseen_harms(self) -> Iterator[str]:
        """Why the candidate may have done more harm than was seen, by the rules of any gate on harm."""
        summary = self.new_run.summary()
        summary.gates = {
            metric.name: Gate(max=max(self._most(metric), self.new.arm.harms.get(metric.name, HarmDone()).share))
            for metric in HARMS
            if self._is_at_stake(metric)
        }
        if any(self.new.tally.values(measures.doubt_of_checks)) and "success_rate" in summary.metrics:
            summary.gates["success_rate"] = Gate(min=min(self._surely_passed(), summary.metrics["success_rate"]))
        self.new.tally.conclude(summary)
        unmeasured = dict.fromkeys(summary.unmeasured_gates, "the candidate did not measure it, as the baseline did.")
        for name, why in (unmeasured | summary.unjudged_gates).items():
            yield f"{name}{self._where}: {why}"

    def _most(self, metric: Metric) -> float:
        """The baseline's share of this harm, had each of its trials in doubt done it."""
        harms = self.old.tally.values(metric.draw)
        doubts = self.old.tally.values(metric.doubt) if metric.doubt else [None] * len(harms)
        possible = [bool(harm or doubt) for harm, doubt in zip(harms, doubts, strict=True) if doubt or harm is not None]
        return sum(possible) / len(possible) if possible else 0

    def _surely_passed(self) -> float:
        """The baseline's success rate, had each of its trials with a check in doubt failed."""
        passes, doubts = map(self.old.tally.values, (measures.passed, measures.doubt_of_checks))
        return sum(bool(passed and not doubt) for passed, doubt in zip(passes, doubts, strict=True)) / len(passes)

    def _is_at_stake(self, metric: Metric) -> bool:
        """Two runs that are seen to write nothing can repeat nothing."""
        if metric.name not in REPEATS:
            return metric.name in self.old.arm.harms and metric.name in self.new.arm.harms
        seen = [
            kind for each in (self.old, self.new) for kinds in each.tally.values(measures.saw_write) for kind in kinds
        ]
        is_hidden = any(caveat.kind in gates.HIDING_WRITES for caveat in self.new.arm.caveats)
        is_bypassed = self.new_run.summary().conditions.proxied and not any(
            self.new.tally.values(measures.came_through)
        )
        is_measured = metric.name in self.old.arm.harms or metric.name in self.new.arm.harms
        return is_measured and (REPEATS[metric.name] in seen or is_hidden or is_bypassed)


def _change(rate: RateDifference) -> str:
    return (
        f"from {percent(rate.first)} to {percent(rate.second)} ({points(rate.value)} points, "
        f"95% interval {points(rate.low)} to {points(rate.high)}; corrected p-value {p_value(rate.p_holm)})"
    )
