"""The arms of a comparison, in groups within which only one setting varies."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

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
    overall: dict[str, tuple[list[float], float]]
    """For each value of the setting, its mean harms and share of failures in all contexts. It breaks a tie here."""

    @cached_property
    def leader(self) -> int:
        """Of the arms that beat some and lose to none, one that did no harm if there is one, and then the best."""

        def standing(index: int) -> tuple[object, ...]:
            arm, verdicts = self.arms[index], {each.verdict for each in self.against(index)}
            harms = list(map(bool, arm.harm_shares())) if "better" in verdicts else []
            *results, costs = arm.standing()
            return "worse" in verdicts, "better" not in verdicts, harms, results, self.overall[self.value(index)], costs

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
    def safer(self) -> list[int]:
        """The arms that pass as often as the leader with less harm, though the test puts them ahead of no other."""
        return [index for index, arm in self.arms.items() if arm.is_safer_than(self.arms[self.leader])]

    @property
    def is_led_by_best(self) -> bool:
        return not self.safer and self.arms[self.leader].judged_rate == max(a.judged_rate for a in self.arms.values())

    @property
    def outcome(self) -> Hashable:
        """Equal for two groups of which one sentence is true: who leads, over whom, and with what harm."""
        unbeaten = frozenset(self.value(index) for index in self.arms.keys() - {each.first for each in self.wins})
        harms = tuple(map(bool, self.arms[self.leader].harm_shares()))
        return self.value(self.leader), unbeaten, harms, self.is_led_by_best

    def value(self, arm: int) -> str:
        return self.arms[arm].settings[self.setting]

    def name(self, arm: int) -> str:
        return f"{self.setting}={self.value(arm)}"


def success_of(contrast: Contrast) -> RateDifference:
    assert contrast.success, "only paired contrasts are in a group"
    return contrast.success


def groups_by_setting(arms: Sequence[Arm], contrasts: Sequence[Contrast]) -> dict[str, list[Group]]:
    groups: dict[str, dict[str, Group]] = defaultdict(dict)
    overall = {setting: _overall(arms, setting) for setting in arms[0].settings}
    for contrast in contrasts:
        if contrast.success and len(contrast.differs_in) == 1:
            (setting,) = contrast.differs_in
            context = {key: value for key, value in arms[contrast.first].settings.items() if key != setting}
            group = groups[setting].setdefault(spell(context), Group(setting, context, {}, [], overall[setting]))
            group.arms.update({index: arms[index] for index in (contrast.first, contrast.second)})
            group.contrasts.append(contrast)
    return {setting: list(each.values()) for setting, each in groups.items()}


def _overall(arms: Sequence[Arm], setting: str) -> dict[str, tuple[list[float], float]]:
    by_value = defaultdict(list)
    for arm in arms:
        if arm.trials:
            by_value[arm.settings[setting]].append([*arm.harm_shares(), 1 - arm.judged_rate])
    means = {value: [*map(fmean, zip(*rows, strict=True))] for value, rows in by_value.items()}
    return {value: (harms, failures) for value, (*harms, failures) in means.items()}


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
