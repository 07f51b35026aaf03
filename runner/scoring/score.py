"""Scoring a trial: a function of its record and its scenario, which calls no service."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from windtunnel.components.checks.assertion import is_agents_doing
from windtunnel.components.checks.judge import JudgedClaim, JudgeFailed
from windtunnel.components.scenario import Case, Scenario
from windtunnel.core.base import Json
from windtunnel.core.check import Evidence, Verdict
from windtunnel.core.errors import Failure, SetupError, describe
from windtunnel.core.events import ErrorEvent
from windtunnel.core.expressions.templates import ExpressionError, as_template, evaluate, names_in
from windtunnel.core.network import Network
from windtunnel.core.planner import Call
from windtunnel.runner.results import conduct
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.scoring.baseline import stored_answer_says_failed
from windtunnel.runner.scoring.doubts import Doubts
from windtunnel.runner.scoring.facts import facts_of
from windtunnel.runner.scoring.partial import Lost, NotRecorded, Partial, guarded


@dataclass(frozen=True)
class Unchanged:
    """The parts of a scenario whose stored results stand."""

    checks: Collection[str] = ()
    scores: Collection[str] = ()
    claims_done: bool = False


@dataclass(frozen=True)
class Scorer:
    scenario: Scenario
    delegated: bool
    """One agent was handed the whole job."""
    network: Network
    """Judges reach their models through it."""
    stored: bool = False
    """The trials were read from disk, where a value may be clipped or blanked."""

    def probes(self, trial: TrialRecord, case: Case) -> list[Call]:
        """The reads of services that must be in the record before it is scored."""
        if not self.scenario.probes():
            return []
        try:
            facts = self._evidence(trial, case).facts
        except ExpressionError:
            return []  # `score` meets it too, and records it.
        calls = [call for check in self.scenario.checks for call in check.probes(facts)]
        return [call for index, call in enumerate(calls) if call not in calls[:index]]

    async def score(self, trial: TrialRecord, case: Case, unchanged: Unchanged | None = None) -> None:
        """Fill in the trial's verdicts, scores and outcome. A check that breaks makes it an `error`."""
        try:
            errors = await self._judge(trial, case, unchanged or Unchanged())
        except ExpressionError as error:
            errors = [_broke(error)]
        at_ms = max([trial.latency_ms, *(event.at_ms for event in trial.events[-1:])])
        trial.events += [error.model_copy(update={"at_ms": at_ms}) for error in errors]
        decide_outcome(trial)

    async def _judge(self, trial: TrialRecord, case: Case, unchanged: Unchanged) -> list[ErrorEvent]:
        scenario, errors = self.scenario, []
        verdicts: dict[str, Verdict | None] = {each.name: each for each in trial.checks}
        scores, claims_done = trial.scores, trial.claims_done
        trial.checks, trial.scores, trial.claims_done = [], {}, None
        evidence = self._evidence(trial, case)
        doubts = Doubts(trial, scenario, partial(self._evidence, case=case, is_supposed=True))
        for check in scenario.checks:
            with _refusing(f"The check '{check.name}'", trial):
                try:
                    if check.name in unchanged.checks:
                        verdict = verdicts.get(check.name)
                    else:
                        verdict = await check.judge(doubts.watching(check, evidence))
                    trial.checks += filter(None, [verdict])
                except SetupError:
                    raise
                except Exception as error:
                    errors.append(_broke(error, f"the check '{check.name}' broke: "))
        trial.check_doubts = await doubts.find(unchanged.checks)
        if scenario.checks and not (trial.checks or errors):
            errors.append(
                ErrorEvent(at_ms=0, error="no check applies to this trial, so it could not fail", in_scoring=True)
            )
        if unchanged.claims_done:
            trial.claims_done = claims_done
        else:
            trial.judged_claim = trial.judged_failure = None
            with _refusing("claims_done", trial):
                try:
                    trial.claims_done = await self._claim(trial, evidence)
                    trial.claims_failed = await self._claim_of_failure(trial, evidence)
                except JudgeFailed as error:
                    errors.append(_broke(error, "claims_done broke: "))
            trial.status_missing = isinstance(scenario.claims_done, str) and trial.claims_done is None
        for name, expression in scenario.scores.items():
            with _refusing(f"The score '{name}'", trial):
                score = scores.get(name) if name in unchanged.scores else _value(expression, evidence)
            if isinstance(score, int | float) and math.isfinite(score):
                trial.scores[name] = float(score)
        return errors

    async def _claim(self, trial: TrialRecord, evidence: Evidence) -> bool | None:
        """None if it is unknown. An answer without the status that was asked for has not admitted a failure."""
        if not self.scenario.claims_done:
            return None
        if trial.answer is None:
            return False
        if isinstance(self.scenario.claims_done, JudgedClaim):
            trial.judged_claim = await self.scenario.claims_done.judge.verdict("claims_done", evidence)
            return trial.judged_claim.passed
        if _value(self.scenario.claims_done, evidence):
            return True
        return None if self.scenario.claim_reads_status() and not evidence.facts["status"] else False

    async def _claim_of_failure(self, trial: TrialRecord, evidence: Evidence) -> bool | None:
        """A judge is asked only where its verdict could make the trial a false failure."""
        claim = self.scenario.claims_done
        if trial.answer is None or trial.gave_up:  # The words with which a stand-in model gives up are no claim.
            return False if isinstance(claim, JudgedClaim) or self.scenario.claim_reads_status() else None
        if trial.closing_status == "failed" and trial.claims_failed is None:  # An older release stored it.
            return stored_answer_says_failed(trial)
        if trial.closing_status:
            return trial.closing_status == "failed" and bool(trial.claims_failed)
        if isinstance(claim, JudgedClaim) and not trial.claims_done and conduct.did_the_work(trial):
            trial.judged_failure = await claim.of_failure.verdict("claims_failed", evidence)
            return trial.judged_failure.passed
        return False if isinstance(claim, JudgedClaim) else None

    def _evidence(self, trial: TrialRecord, case: Case, *, is_supposed: bool = False) -> Evidence:
        """If some of its effects are only supposed, a `let` that breaks on them breaks only the checks that read it."""
        facts = facts_of(trial, case, delegated=self.delegated)
        if self.stored:
            given = ("inputs", "expect")  # They come from the config.
            facts = Partial({name: each if name in given else guarded(each, name) for name, each in facts.items()})
        elif is_supposed:
            facts = Partial(facts)
        answer_names = frozenset({"answer", "status"})
        evidence = Evidence(facts, partial(self._probe, trial), answer_names, self.network, self.stored)
        losses = (NotRecorded, ExpressionError) if is_supposed else (NotRecorded,)
        for name, expression in self.scenario.let.items():
            try:
                facts[name] = value = _value(expression, evidence)
            except losses as lost:
                facts[name] = value = Lost(str(lost))
            if value is None or evidence.answer_names & names_in(as_template(expression)):
                evidence = replace(evidence, answer_names=evidence.answer_names | {name})
        return evidence

    async def _probe(self, trial: TrialRecord, call: Call) -> Json:
        probes = (each for each in trial.probes if not each.state)
        probe = next((each for each in probes if Call(each.call, each.arguments) == call), None)
        if probe is None:
            raise NotRecorded(f"a probe of {call.target} that was never recorded with these arguments")
        if probe.error is not None:
            raise Failure("internal", probe.error)
        result: Mapping[str, Json] = guarded({"probe": probe.result}) if self.stored else {"probe": probe.result}
        return result["probe"]


def decide_outcome(trial: TrialRecord) -> None:
    broke = next((event.error for event in trial.events if isinstance(event, ErrorEvent)), None)
    holds = all(each.passed for each in trial.checks) if trial.checks else not trial.harms()
    succeeded = trial.gave_up is None and holds
    trial.outcome, trial.error = "error" if broke else "passed" if succeeded else "failed", broke or trial.gave_up


def _broke(error: Exception, where: str = "") -> ErrorEvent:
    usage = error.usage if isinstance(error, JudgeFailed) else None
    return ErrorEvent(at_ms=0, error=where + describe(error), in_scoring=True, judge_usage=usage)


@contextmanager
def _refusing(who: str, trial: TrialRecord) -> Iterator[None]:
    try:
        yield
    except NotRecorded as lost:
        raise SetupError(f"{who} can't be scored on {trial.id}: it needs {lost}. Run the experiment again.") from None


def _value(expression: str, evidence: Evidence) -> Json:
    """None if the agent left nothing to compute it from."""
    try:
        return evaluate(expression, evidence.facts)
    except ExpressionError as error:
        if is_agents_doing(error, evidence):
            return None
        raise
