"""A curve names its rule and target, and holds only runs that differ in that rate."""

from tests.comparison.stored import store, trials
from windtunnel.runner.comparison import compare
from windtunnel.runner.report.curves import fault_rate_panels


def panels(*runs, fault="error"):
    """Each run is its rates of `unavailable` and of `error`, and how many of its 10 trials passed."""
    stored = []
    for unavailable, error, passes in runs:
        rules = [{"kind": "unavailable", "rate": unavailable}, {"kind": "error", "rate": error, "target": "shop.*"}]
        config = {"faults": {"rules": [rule for rule in rules if rule["rate"]]}}
        stored.append(store(f"{unavailable} {error}", trials(passes, 10, fault=fault), config=config))
    return fault_rate_panels(compare(stored).arms)


def points(panel):
    (line,) = panel.lines
    return [(rate, arm.success.count) for rate, arm in line.points]


def test_a_run_with_no_faults_is_no_point_on_a_curve_that_has_a_steady_rule():
    (panel,) = panels((0, 0, 10), (0.3, 0.05, 3), (0.3, 0.1, 2), (0.3, 0.3, 1))
    assert (panel.title, panel.context) == ("error on shop.*", "unavailable on every service at 30%")
    assert points(panel) == [(0.05, 3), (0.1, 2), (0.3, 1)]


def test_a_curve_starts_at_the_run_that_has_only_its_steady_rules():
    (panel,) = panels((0, 0, 10), (0.3, 0, 4), (0.3, 0.1, 2), (0.3, 0.3, 1))
    assert points(panel) == [(0, 4), (0.1, 2), (0.3, 1)]


def test_rules_that_rise_together_share_a_curve():
    (panel,) = panels((0, 0, 10), (0.4, 0.2, 2), (0.1, 0.05, 8))
    assert panel.title == "unavailable on every service, rising with error on shop.* at 5%, 20%"
    assert (points(panel), panel.unstruck) == ([(0, 10), (0.1, 8), (0.4, 2)], [])


def test_a_grid_of_two_rates_has_a_curve_for_each_row_and_column():
    grid = panels((0.1, 0.1, 9), (0.1, 0.5, 5), (0.5, 0.1, 4), (0.5, 0.5, 1))
    assert [[passes for _, passes in points(panel)] for panel in grid] == [[9, 4], [5, 1], [9, 5], [4, 1]]


def test_rates_at_which_no_fault_fired_are_marked():
    (panel,) = panels((0, 0, 10), (0, 0.5, 10), (0, 1, 10), fault=None)
    assert panel.unstruck == ["50%", "100%"]


def test_both_ends_of_a_curve_have_a_label_however_close_their_neighbours():
    (panel,) = panels((0, 0, 10), (0, 0.05, 9), (0, 0.5, 5), (0, 0.95, 1), (0, 1, 0))
    assert list(panel.axis.ticks.values()) == ["0%", "50%", "100%"]
