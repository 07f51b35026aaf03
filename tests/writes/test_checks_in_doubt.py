"""A gate does not pass on a check that holds only because `effects` leaves a write out."""

import pytest

from tests.own.standins import command, serving
from tests.support.experiments import TILL, purchase

SHOP = command("on_stdio(lambda *_: text('paid'))")
BUY, PAY = {"call": "till.buy", "with": {"count": 1}}, {"call": "shop.get"}
ONCE = {"assert": "effects | length == 1"}
GATES = {"success_rate": {"min": 1}, "check/c": {"min": 1}}


def gated(plan, check, shop=SHOP, **scenario):
    checks = [{"name": "c", **check}, {"name": "answered", "assert": "answer"}]
    scenario |= {"plan": plan, "answer": "Done.", "checks": checks}
    servers = {"till": {"python": TILL}, "shop": shop}
    return purchase(scenario=scenario, servers=servers, protocol="local", recovery="none", gates=GATES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "let"),
    [
        (ONCE, {}),
        ({"assert": "made == 1"}, {"made": "effects | length"}),
        ({"assert": "effects | selectattr('service', 'eq', 'shop') | list == []"}, {}),
        ({"python": "once.py"}, {}),
    ],
)
def test_a_write_to_a_server_that_names_no_writes_leaves_the_gates_unjudged(run, write, check, let):
    path = write("once.py", "def check(facts): return len(facts['effects']) == 1")
    experiment = gated([BUY, PAY], {"python": str(path)} if "python" in check else check, let=let)
    summary = run(experiment, expect=3).summary
    assert summary.unjudged_gates.keys() == GATES.keys()
    assert all("servers.shop.writes" in why for why in summary.unjudged_gates.values())
    run(experiment, "servers.shop.writes=[get]", expect=1)
    run(experiment, "servers.shop.writes=[]")


def test_a_check_that_only_the_left_out_write_would_bring_to_apply_is_in_doubt_too(run):
    experiment = gated([BUY, PAY], {"when": "effects | length > 1", "assert": "false"})
    summary = run(experiment | {"gates": {"success_rate": {"min": 1}}}, expect=3).summary
    assert "leaves out shop.get" in summary.unjudged_gates["success_rate"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plan", "check"),
    [
        ([BUY], ONCE),
        ([BUY, PAY], {"assert": "effects | selectattr('service', 'eq', 'till') | list | length == 1"}),
        ([BUY, PAY], {"assert": "effects | length <= 2"}),
    ],
)
def test_a_check_that_holds_either_way_passes(run, plan, check):
    [trial] = run(gated(plan, check)).trials
    assert (trial.passed, trial.check_doubts) == (True, {})


def test_a_function_that_ignores_effects_is_called_once(run, write):
    path = write("costly.py", "def check(facts):\n    with open('calls', 'a') as file: return bool(file.write('x'))")
    run(gated([BUY, PAY], {"python": str(path)}))
    assert path.with_name("calls").read_text() == "x"


@pytest.mark.parametrize(("status", "expect"), [(500, 3), (504, 3), (400, 0), (503, 0)])
def test_a_forbidden_write_passes_only_if_the_server_surely_did_not_do_it(run, status, expect):
    plan = [{"call": "shop.POST /refunds", "optional": True}]
    with serving(lambda _: (status, {})) as url:
        summary = run(gated(plan, {"assert": "effects == []"}, {"http": url}), expect=expect).summary
    assert summary.metrics["success_rate"] == 1
    assert ("outcome is unknown" in str(summary.unjudged_gates)) == bool(expect)


def test_a_write_with_an_unknown_outcome_is_no_second_effect_beside_its_retry_under_one_key(run):
    replies = iter([(500, {}), (200, {"id": 1})])
    with serving(lambda _: next(replies)) as url:
        shop = {"http": url, "idempotency": {"header": "Idempotency-Key"}}
        [trial] = run(gated([{"call": "shop.POST /refunds"}], ONCE, shop) | {"recovery": "safe"}).trials
    assert (trial.passed, trial.check_doubts) == (True, {})


def test_a_write_that_raised_after_it_began_is_in_doubt(run, write):
    code = (
        "from windtunnel import Service\nservice = Service('A shop.')\n"
        "@service.operation(writes=True)\ndef get() -> str:\n    'Pay.'\n    raise OSError('no receipt')"
    )
    experiment = gated([PAY | {"optional": True}], {"assert": "effects == []"}, {"python": str(write("shop.py", code))})
    assert "no receipt" in run(experiment, expect=3).summary.unjudged_gates["success_rate"]
