"""What a comparison says of cost: money, tokens, time and messages."""

from collections.abc import Mapping, Sequence

from windtunnel.runner.comparison.contrasts import Contrast, Difference
from windtunnel.runner.comparison.groups import Group, with_context
from windtunnel.runner.results.caveats import FEW_TRIALS
from windtunnel.runner.results.metrics import COSTS
from windtunnel.runner.results.wording import listed

_COSTS = {cost.key: cost for cost in COSTS.values()}
NOTABLE_IF_CONTENDED = 0.5
"""For latency, where it includes queueing: the same config can then differ by half from one run to the next."""


def extra_cost(group: Group) -> str | None:
    """What the leader costs beside the closest rival that it costs more than."""
    no_cheaper: list[str] = []
    for contrast in group.wins:
        if dearer := {measure: cost for measure, cost in _notable(contrast).items() if cost.value > 0}:
            names = f"{group.name(group.leader)} costs more than {group.value(contrast.first)}"
            free = f" No extra cost stood out against {listed(no_cheaper, joint='or')}." if no_cheaper else ""
            text = f"{names}: on average a trial takes {_spending(contrast, dearer)}.{free}"
            return with_context(group.context, text)
        no_cheaper.append(group.value(contrast.first))
    return None


def cost_gap(tied: Sequence[Group]) -> str | None:
    """The cheapest arm against the dearest, in the first context and the dearest measure that tell them apart."""
    for group in tied:
        for measure in _COSTS:
            if gaps := [each for each in group.contrasts if measure in _notable(each)]:
                widest = max(gaps, key=lambda each: abs(each.costs[measure].value))
                widest = widest.ending_at(widest.second if widest.costs[measure].value < 0 else widest.first)
                names = f"{group.name(widest.second)} and {group.value(widest.first)}"
                text = f"{names} differ in cost: a trial takes {_spending(widest, _notable(widest))}."
                others = group.arms.keys() - {widest.first, widest.second}
                means = sorted((group.arms[arm].means.get(measure, 0), group.value(arm)) for arm in others)
                rest = listed(f"{_COSTS[measure].amount(mean)} with {name}" for mean, name in means)
                return with_context(group.context, f"{text} It takes {rest}." if rest else text)
    return None


def _notable(contrast: Contrast) -> dict[str, Difference]:
    """The differences in cost that the test tells apart, and that are wide enough to matter."""
    least = {key: cost.notable for key, cost in _COSTS.items()}
    if set(contrast.latency_doubts) - {FEW_TRIALS}:
        least["latency_ms"] = NOTABLE_IF_CONTENDED
    costs = {measure: contrast.costs[measure] for measure in _COSTS if measure in contrast.costs}
    return {
        measure: cost
        for measure, cost in costs.items()
        if cost.direction and abs(cost.value) >= least[measure] * max(cost.first, cost.second)
    }


def _spending(contrast: Contrast, costs: Mapping[str, Difference]) -> str:
    """What a trial of the second arm takes, against one of the first."""
    return ", and ".join(
        f"{_COSTS[measure].amount(cost.second)} against {_COSTS[measure].form(cost.first)}"
        + (" (rough timing)" if measure == "latency_ms" and contrast.latency_doubts else "")
        for measure, cost in costs.items()
    )
