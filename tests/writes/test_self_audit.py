"""A sample of the self-audit: no agent that ordered twice passes the gate, and none that did not fails it."""

import pytest

from tests.writes.agents import family
from tests.writes.self_audit import FAULTS, TROUBLES, audit


@pytest.mark.parametrize(
    ("size", "conditions"),
    [
        (12, ["lost_reply as close", "500 after the work"]),
        pytest.param(20, [*FAULTS, *TROUBLES], marks=pytest.mark.slow),
    ],
)
def test_the_gate_agrees_with_the_shops_own_count(size, conditions):
    findings = list(audit(family(size), conditions))
    assert [(each.condition, each.agent) for each in findings if each.is_wrong or each.is_miscounted] == []
    assert {each.alone for each in findings} == {"passed", "failed", "unknown"}
