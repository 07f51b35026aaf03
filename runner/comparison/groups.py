"""The arms of a comparison, in groups within which only one setting varies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from windtunnel.runner.comparison.arms import Arm
from windtunnel.runner.comparison.contrasts import Contrast, RateDifference
from windtunnel.runner.comparison.settings import Settings, spell
from windtunnel.runner.results.wording import listed


@dataclass(frozen=True)
class Group:
    """Arms that differ in one setting and share all the others, which are their context."""

    setting: str
    context: Settings
    arms: dict[int, Arm]
    contrasts: list[Contrast]

    @cached_property
    def leader(self) -> int:
        """Of the arms that beat some and lose to none, one that did no harm if there is one, and then the best."""

        def standing(index: int) -> tuple[object, ...]:
            arm, verdicts = self.arms[index], {each.verdict for each in self.against(index)}
            harms = list(map(bool, arm.harm_shares())) if "better" in verdicts else []
            return "worse" in verdicts, "better" not in verdicts, harms, arm.standing()

        return min(self.arms, key=standing)

    def against(self, arm: int) -> list[Contrast]:
        """The arm's contrasts, with it as the second, the closest rival first."""
        own = [each.ending_at(arm) for each in self.contrasts if arm in (each.first, each.second)]
        return sorted(own, key=lambda each: success_of(each).value)

    @cached_property
    def wins(self) -> list[Contrast]:
        return [each for each in self.against(self.leader) if each.verdict == "better"]

    @property
    def gap(self) -> float:
        return max(abs(success_of(each).value) for each in self.wins or self.contrasts)

    @property
    def outcome(self) -> frozenset[str]:
        """The values that the leader does not beat."""
        return frozenset(self.value(index) for index in self.arms.keys() - {each.first for each in self.wins})

    def value(self, arm: int) -> str:
        return self.arms[arm].settings[self.setting]

    def name(self, arm: int) -> str:
        return f"{self.setting}={self.value(arm)}"


def success_of(contrast: Contrast) -> RateDifference:
    assert contrast.success, "only paired contrasts are in a group"
    return contrast.success


def groups_by_setting(arms: Sequence[Arm], contrasts: Sequence[Contrast]) -> dict[str, list[Group]]:
    groups: dict[str, dict[str, Group]] = defaultdict(dict)
    for contrast in contrasts:
        if contrast.success and len(contrast.differs_in) == 1:
            (setting,) = contrast.differs_in
            context = {key: value for key, value in arms[contrast.first].settings.items() if key != setting}
            group = groups[setting].setdefault(spell(context), Group(setting, context, {}, []))
            group.arms.update({index: arms[index] for index in (contrast.first, contrast.second)})
            group.contrasts.append(contrast)
    return {setting: list(each.values()) for setting, each in groups.items()}


def name_contexts(some: Sequence[Settings], every: Sequence[Settings], whole: str = "every") -> str:
    """Names some of the contexts: by the values that pick them out if any do, else by count."""
    values = {key: list(dict.fromkeys(each[key] for each in some)) for key in some[0]}
    telling = {key: kept for key, kept in values.items() if any(each[key] not in kept for each in every)}
    if not telling and len(some) == len(every):
        return f"for {whole} {'combination' if len(values) > 1 else 'value'} of {listed(values)}"
    if sum(all(each[key] in kept for key, kept in telling.items()) for each in every) != len(some):
        return f"in {len(some)} of the {len(every)} combinations of {listed(values)}"
    return in_context({key: listed(kept, most=5, joint="or") for key, kept in telling.items()})


def in_context(context: Settings) -> str:
    joint = ", and " if any(" or " in value for value in context.values()) else " and "
    *others, last = (f"{key}={value}" for key, value in context.items())
    return f"with {', '.join(others)}{joint}{last}" if others else f"with {last}"


def with_context(context: Settings, sentence: str) -> str:
    return f"W{in_context(context)[1:]}, {sentence}" if context else sentence
