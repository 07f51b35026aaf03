"""Finding the checks that hold only because `effects` leaves some writes out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from windtunnel.components.checks.judge import JudgeCheck
from windtunnel.components.scenario import Scenario
from windtunnel.core.base import Json
from windtunnel.core.check import Check, Evidence
from windtunnel.core.events import EffectEvent
from windtunnel.core.text import clip, printable
from windtunnel.runner.results import older
from windtunnel.runner.results.effects import left_out
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.scoring.partial import NotRecorded, Partial

MAX_TRIED_ALONE = 8
"""Of the writes with an unknown outcome, any of which may have been the only one to take effect."""


class Doubts:
    def __init__(self, trial: TrialRecord, scenario: Scenario, evidence_of: Callable[[TrialRecord], Evidence]) -> None:
        self._trial, self._scenario, self._evidence_of = trial, scenario, evidence_of
        self._left_out = left_out(trial)
        self._read: dict[str, set[str]] = defaultdict(set)

    def watching(self, check: Check, evidence: Evidence) -> Evidence:
        """Note what the check reads. It may be costly, so it is run again only if it read `effects`."""
        return replace(evidence, facts=_Watched(evidence.facts, self._read[check.name])) if self._left_out else evidence

    async def find(self, unchanged: Collection[str]) -> dict[str, str]:
        """By check, once the trial has its verdicts. One that is `unchanged` keeps the doubt that was stored."""
        if not self._left_out:
            return {}
        trial, from_effects = self._trial, self._scenario.derived_from("effects")
        failed = {verdict.name for verdict in trial.checks if not verdict.passed}
        doubts: dict[str, str | None] = {}
        for check in (check for check in self._scenario.checks if check.name not in failed):
            if check.name not in unchanged:
                doubts[check.name] = await self._doubt_of(check) if from_effects & self._read[check.name] else None
            elif older.has_check_doubts(trial):
                doubts[check.name] = trial.check_doubts.get(check.name)
            elif any(map(check.reads, from_effects)):
                doubts[check.name] = await self._doubt_of(check)
        return {name: doubt for name, doubt in doubts.items() if doubt}

    async def _doubt_of(self, check: Check) -> str | None:
        unknown = [write for write in self._left_out if write.unknown]
        if isinstance(check, JudgeCheck):  # A model is not paid twice, so only a possible repeat counts against it.
            return next((write.doubt for write in unknown if write.doubt and check.reads("effects")), None)
        alone = [[write] for write in unknown[:MAX_TRIED_ALONE] if len(self._left_out) > 1]
        for writes in (*alone, self._left_out):
            if not await self._holds_with(check, writes):
                return _why_left_out(writes[0])
        return None

    async def _holds_with(self, check: Check, writes: list[EffectEvent]) -> bool:
        effects = sorted([*self._trial.effects, *writes], key=lambda effect: effect.at_ms)
        try:
            verdict = await check.judge(self._evidence_of(self._trial.model_copy(update={"effects": effects})))
        except (Exception, NotRecorded):  # It may need a result, which a write with an unknown outcome lacks.
            return False
        return verdict is None or verdict.passed


class _Watched(Partial):
    def __init__(self, facts: Mapping[str, Json], read: set[str]) -> None:
        super().__init__(dict.items(facts) if isinstance(facts, dict) else facts)  # Copying is not reading.
        self._read = read

    def __getitem__(self, key: str) -> Json:
        self._read.add(key)
        return super().__getitem__(key)

    def __deepcopy__(self, memo: dict[int, object]) -> "_Watched":
        return _Watched(super().__deepcopy__(memo), self._read)


def _why_left_out(write: EffectEvent) -> str:
    """With what would settle it."""
    if not write.unknown:
        return f"`effects` leaves out {write.target}. List the writes in servers.{write.service}.writes, or give []."
    return write.doubt or (
        f"`effects` leaves out {write.target}, whose outcome is unknown: '{clip(printable(write.unknown), 120)}'. "
        "A check that reads `state` or a `probe` instead would show whether it was done."
    )
