"""The statistics of `until: decided`, and of what would settle a comparison. benchmarks/stopping.py measures them."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.stopping import UNEVEN, covers, until_decided
from tests.comparison.stored import sweep, trial, trials
from windtunnel.core.events import Usage
from windtunnel.runner.comparison import compare
from windtunnel.runner.comparison.statistics import anytime_mcnemar, anytime_means, anytime_proportions, mcnemar
from windtunnel.runner.comparison.stopping import is_decided
from windtunnel.runner.results.records import Conditions
from windtunnel.runner.results.series import Rate
from windtunnel.runner.results.tally import Tally


def sequential(keys, arms):
    return compare(sweep("s", keys, arms, conditions=Conditions(has_ledger=True, sequential=True)))


def test_looking_after_every_pair_calls_at_most_one_tie_in_twenty_different():
    """Exactly, by following the chance of every path. The ordinary test fails this."""

    def ever_rejects(test, pairs=100):
        undecided = np.ones(1)
        for total in range(1, pairs + 1):
            undecided = np.convolve(undecided, [0.5, 0.5])
            undecided *= [test(gained, total - gained) >= 0.05 for gained in range(total + 1)]
        return 1 - undecided.sum()

    assert 0.02 < ever_rejects(anytime_mcnemar) < 0.05 < 0.15 < ever_rejects(mcnemar)


def test_simulated_sweeps_stop_early_on_a_gap_and_rarely_on_a_tie():
    random = np.random.default_rng(0)
    for rates in (UNEVEN, [0.5] * 6):
        assert sum(bool(until_decided(random, rates, cap=15).verdicts) for _ in range(100)) <= 5
    endings = [until_decided(random, [0.65, 0.35]) for _ in range(60)]
    assert all(ending.verdicts == [(0, 1)] for ending in endings)
    assert np.mean([ending.rounds for ending in endings]) < 8
    assert sum(covers(ending, 0.3) for ending in endings) >= 57


def test_the_intervals_agree_with_their_tests_and_with_the_integrals_that_define_them():
    assert anytime_mcnemar(8, 0) == pytest.approx(2 * 9 / (2**9 - 1), rel=1e-3)
    for gained in range(0, 31, 3):
        gap = anytime_proportions(gained, 4, 40)
        assert -1 <= gap.low <= gap.value <= gap.high <= 1
        assert (gap.low > 0) == (gap.p < 0.05)

    values = np.random.default_rng(0).normal(0.9, 1, 12)
    t, mean = stats.ttest_1samp(values, 0).statistic, anytime_means(values)
    mixed, _ = integrate.quad(lambda size: stats.nct.pdf(t, 11, size * math.sqrt(12)) * stats.norm.pdf(size), -1, 5)
    assert mean.p == pytest.approx(stats.t.pdf(t, 11) / mixed, rel=1e-3)
    assert anytime_means(values - mean.low).p == pytest.approx(0.05)


def test_stored_runs_that_could_stop_early_get_the_wider_intervals_and_the_stricter_test():
    arms = {"none": trials(10), "safe": trials(16)}
    plain, stopped = compare(sweep("plain", "recovery", arms)), sequential("recovery", arms)
    assert (plain.contrasts[0].verdict, stopped.contrasts[0].verdict) == ("better", "not distinguishable")
    assert stopped.arms[0].success.high > plain.arms[0].success.high == Rate.among(10, 40).high
    assert stopped.findings[0].startswith("Not decided at 40 paired trials")


@pytest.mark.parametrize(
    ("duplicates", "said"),
    [
        (0, "Whether it does more harm is still open: duplicate_effect_rate differs from that of recovery=none by 0"),
        (3, "every other run, but shop.order took effect twice or more in 3 of 40 trials"),
        (20, "Not decided at 40 paired trials: recovery=retry passes more than every other run, but it does more harm"),
    ],
)
def test_a_leader_is_not_the_answer_if_it_is_shown_to_do_more_harm(duplicates, said):
    leader = [trial("a", repeat, orders=1 + (repeat < duplicates)) for repeat in range(40)]
    comparison = sequential("recovery", {"none": trials(10), "retry": leader})
    assert said in comparison.findings[0]
    assert is_decided(comparison.arms, comparison.contrasts) == (duplicates < 20)


def test_a_leader_must_also_beat_the_arms_that_are_not_its_neighbours():
    arms = {"none mcp": trials(38), "none a2a": trials(5), "safe mcp": trials(5), "safe a2a": trials(40)}
    comparison = sequential("recovery protocol", arms)
    assert not is_decided(comparison.arms, comparison.contrasts)
    assert comparison.outlook.text.count("recovery=none protocol=mcp") == 1


def test_an_open_comparison_says_how_many_repeats_would_settle_it_and_their_price():
    def arm(passes, began):
        """A trial begins every 10 s, of which 3 are its latency. The model and the user each cost a cent."""
        cent = Usage(tokens_in=1, tokens_out=1, cost_usd=0.01)
        costs = {"usage": cent, "user_usages": [cent]}
        return [trial("a", n, n in passes, ms=3000, started=began + 10 * n, **costs) for n in range(40)]

    comparison = compare(sweep("s", "recovery", {"none": arm(range(20), 0), "safe": arm(range(6, 32), 86_400)}))
    outlook, more = comparison.outlook, comparison.outlook.repeats - 40
    assert (outlook.seconds, outlook.cost_usd) == pytest.approx((2 * more * 10, 2 * more * 0.02))
    assert comparison.findings[-1].startswith(f"About {more} more repeats would tell recovery=safe and recovery=none")
    futures = np.random.default_rng(0).multinomial(more, [12 / 40, 6 / 40, 22 / 40], 1000)
    assert 0.75 < np.mean([mcnemar(12 + won, 6 + lost) < 0.05 for won, lost, _ in futures]) < 0.9

    assert "within 5 points" in compare(sweep("same", "recovery", {"none": trials(9), "safe": trials(9)})).findings[-1]
    assert compare(sweep("far", "recovery", {"none": trials(9), "safe": trials(30)})).outlook is None


def test_a_sweep_over_repeats_is_not_told_to_resume_with_more():
    assert compare(sweep("s", "repeats", {"30": trials(14, 30), "40": trials(20)})).outlook is None


def test_throughput_counts_the_waits_during_which_trials_overlap():
    """Four at once, each a second of work around nine seconds of a simulated user's."""
    four = [trial("a", n, ms=1000, left_out=[(500, 9500)]) for n in range(4)]
    assert Tally.of(four).metrics(Conditions())["throughput_per_s"] == pytest.approx(0.4)
