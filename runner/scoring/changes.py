"""Scoring a stored trial under an edited scenario: what was not edited keeps its result."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic_core import to_json

from windtunnel.components.checks.assertion import Assertion
from windtunnel.components.checks.judge import JudgedClaim
from windtunnel.components.scenario import Case, Scenario
from windtunnel.core.base import Json
from windtunnel.core.check import Check
from windtunnel.core.events import ErrorEvent
from windtunnel.core.expressions.templates import as_template, names_in
from windtunnel.runner.results import older
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.scoring.score import Scorer, Unchanged, decide_outcome


def source_hash(check: Check) -> str:
    return hashlib.sha256(to_json(check.source())).hexdigest()[:16]


@dataclass
class Rescorer:
    scorer: Scorer
    before: Mapping[str, Json]
    """The scenario as it was saved."""
    hashes: Mapping[str, str]
    """The hashes of its checks. The first release stored none, so its Python checks count as edited."""
    servers: Mapping[str, Json]
    """The servers' settings, as they were saved."""

    def __post_init__(self) -> None:
        assertions = (Assertion.model_validate(each) for each in self.before.get("checks") or () if "assert" in each)
        hashes = self.hashes or {check.name: source_hash(check) for check in assertions}
        scenario = self.scorer.scenario
        self._same_checks = [check for check in scenario.checks if hashes.get(check.name) == source_hash(check)]
        self._cases = {case.name: case for case in scenario.cases}
        self._expected = {case.name: case.expect for case in map(Case.model_validate, self.before["cases"])}

    async def rescore(self, trial: TrialRecord) -> None:
        case, had_error = self._cases[trial.case], trial.outcome == "error"
        older.separate_errors(trial)
        trial.events = [event for event in trial.events if not (event.type == "error" and event.in_scoring)]
        effects = len(trial.effects)
        older.reassess(trial, self.servers)
        unchanged = self._unchanged(self.scorer.scenario, case, has_other_effects=len(trial.effects) != effects)
        if any(isinstance(event, ErrorEvent) for event in trial.events):  # The harness broke, so there is no evidence.
            trial.checks = [verdict for verdict in trial.checks if verdict.name in unchanged.checks]
            trial.scores = {name: score for name, score in trial.scores.items() if name in unchanged.scores}
            decide_outcome(trial)
        elif had_error:  # What has no result may never have been reached.
            judged = [verdict.name for verdict in trial.checks if verdict.name in unchanged.checks]
            keeps_claim = unchanged.claims_done and trial.judged_claim is not None
            await self.scorer.score(trial, case, Unchanged(judged, trial.scores.keys() & unchanged.scores, keeps_claim))
        else:
            await self.scorer.score(trial, case, unchanged)

    def _unchanged(self, scenario: Scenario, case: Case, *, has_other_effects: bool) -> Unchanged:
        lets = self.before.get("let") or {}
        edited = {"expect"} if case.expect != self._expected[case.name] else set()
        edited |= lets.keys() - scenario.let.keys() | ({"effects"} if has_other_effects else set())

        def is_same(expression: str | None, before: Json) -> bool:
            return expression == before and not names_in(as_template(expression or "none")) & edited

        for name, expression in scenario.let.items():
            if name in lets and not is_same(expression, lets[name]):
                edited.add(name)
        scores = self.before.get("scores") or {}
        claim, claim_before = scenario.claims_done, self.before.get("claims_done")
        if isinstance(claim, JudgedClaim):
            earlier = (
                JudgedClaim.model_validate(claim_before).judge.source() if isinstance(claim_before, dict) else None
            )
            is_same_claim = claim.judge.source() == earlier and edited.isdisjoint(claim.judge.facts)
        else:
            is_same_claim = is_same(claim, claim_before)
        return Unchanged(
            checks=[check.name for check in self._same_checks if not any(map(check.reads, edited))],
            scores=[name for name, expression in scenario.scores.items() if is_same(expression, scores.get(name))],
            claims_done=is_same_claim,
        )
