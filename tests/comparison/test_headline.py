"""What the findings say of random sweeps, checked against the counts that the sweeps were made from."""

import random
import re
from itertools import product

import pytest

from tests.comparison.stored import sweep, trial
from windtunnel.runner.comparison import compare

REPEATS = 12
NAMED_BEST = re.compile(r"(?:With faults=(\w+), )?recovery=(\w+) (?:did best|passed most)")
SAME_ELSEWHERE = re.compile(r"The verdict is the same (?:for every value of faults|with faults=(.+))\.")
ON_COST = re.compile(r"(With \w+=\w+, )?\S+ (and \w+ differ in cost|costs more than).*|That is about .* of trials")


def random_sweep(rng):
    """By faults and recovery, the repeats that pass and those that order twice. Ties are made likely."""
    values = ["a", "b", "c", "d"][: rng.randint(2, 4)]
    return {
        arm: tuple(
            set(rng.sample(range(REPEATS), rng.choice(sizes))) for sizes in ([0, 0, 1, 10, 12, 12], [0, 0, 2, 6])
        )
        for arm in product(["x", "y", "z"][: rng.randint(2, 3)], values)
    }


def findings_of(folder, arms, rng):
    records = {}
    for arm, (passes, doubles) in arms.items():
        ms = rng.choice([1, 10, 100])
        made = (trial("a", n, n in passes, orders=1 + (n in doubles), ms=ms + rng.random()) for n in range(REPEATS))
        records[" ".join(arm)] = list(made)
    return compare(sweep(folder, "faults recovery", records)).findings


def named_best(findings, arms):
    for finding in findings:
        if named := NAMED_BEST.match(finding):
            contexts = {named[1]}
            if same := SAME_ELSEWHERE.search(finding):
                contexts |= set(re.findall(r"\b[xyz]\b", same[1])) if same[1] else {faults for faults, _ in arms}
            yield from ((faults, named[2], "did best" in named[0]) for faults in contexts)


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 70), marks=pytest.mark.slow)])
def test_no_arm_is_named_best_over_a_safer_one_and_latency_changes_only_what_is_said_of_cost(seeds):
    checked = 0
    for seed in seeds:
        arms = random_sweep(rng := random.Random(seed))
        findings, retimed = (findings_of(f"{seed}-{n}", arms, rng) for n in range(2))
        counts = {arm: (len(passes), len(doubles)) for arm, (passes, doubles) in arms.items()}
        for faults, recovery, is_praised in named_best(findings, arms):
            passes, harm = counts[faults, recovery]
            rivals = [count for (context, _), count in counts.items() if context == faults]
            assert not any(more >= passes and less < harm for more, less in rivals), (seed, findings)
            assert not (is_praised and harm), (seed, findings)
            checked += 1
        said = [[text for each in one if (text := ON_COST.sub("", each).strip())] for one in (findings, retimed)]
        assert said[0] == said[1], seed
    assert checked >= len(seeds) / 2
