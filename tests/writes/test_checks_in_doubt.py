"""A gate does not pass on a check that holds only because `effects` leaves a write out."""

import json

import pytest

from tests.own.standins import command, serving
from tests.support.experiments import TILL, purchase
from tests.support.model import loopback_model

SHOP = command("on_stdio(lambda *_: text('paid'))")
BUY, PAY = {"call": "till.buy", "with": {"count": 1}}, {"call": "shop.get"}
ONCE = {"assert": "effects | length == 1"}
GATES = {"success_rate": {"min": 1}, "check/c": {"min": 1}}
FUNCTIONS = """
import json
def check(facts): return len(facts.get("effects")) == 1
def as_json(facts): return len(json.loads(json.dumps(facts))["effects"]) == 1
"""
REFUND = {"call": "shop.POST /refunds", "optional": True}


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
        ({"python": "once.py:as_json"}, {}),
    ],
)
def test_a_write_to_a_server_that_names_no_writes_leaves_the_gates_unjudged(run, write, check, let):
    folder = write("once.py", FUNCTIONS).parent
    experiment = gated([BUY, PAY], {"python": str(folder / check["python"])} if "python" in check else check, let=let)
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
    with serving(lambda _: (status, {})) as url:
        summary = run(gated([REFUND], {"assert": "effects == []"}, {"http": url}), expect=expect).summary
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


@pytest.fixture
def failing():
    with serving(lambda request: (200, {"id": 1}) if request.path == "/fine" else (500, {})) as url:
        yield {"http": url}


def test_one_of_two_unknown_writes_may_be_the_only_one(run, failing):
    plan = [REFUND, REFUND | {"call": "shop.POST /credits"}]
    [trial] = run(gated(plan, {"assert": "effects | length in [0, 2]"}, failing), expect=3).trials
    assert list(trial.check_doubts) == ["c"]


def test_a_let_that_needs_an_unknown_result_puts_only_its_readers_in_doubt(run, failing):
    let = {"ids": "effects | map(attribute='result') | map('length') | list"}
    [trial] = run(gated([REFUND], {"assert": "ids == []"}, failing, let=let), expect=3).trials
    assert list(trial.check_doubts) == ["c"]


@pytest.mark.parametrize("paths", [("refunds", "fine"), ("fine", "refunds")])
def test_a_doubt_counts_though_no_trial_before_it_has_had_the_check(run, failing, paths):
    cases = [{"name": each, "request": "Go.", "inputs": {"path": each}} for each in paths]
    check = {"when": "effects", "assert": "effects[0].operation == 'POST /fine'"}
    experiment = gated([REFUND | {"call": "shop.POST /{{ inputs.path }}"}], check, failing, cases=cases)
    assert "check/c" in run(experiment, "concurrency=1", expect=3).summary.unjudged_gates


@pytest.mark.slow
def test_a_judge_is_asked_once_and_a_possible_repeat_puts_its_pass_in_doubt(run):
    replies = iter([(500, {}), (200, {"id": 1})])
    passes = '{"reason": "One payment.", "verdict": "pass"}'
    with serving(lambda _: next(replies)) as url, loopback_model(lambda _: passes) as model:
        judge = {"model": {"name": "m", "base_url": model.url}, "rubric": "Paid once.", "evidence": ["effects"]}
        summary = run(gated([REFUND], {"judge": judge}, {"http": url}) | {"recovery": "retry"}, expect=3).summary
    assert "may have done both" in summary.unjudged_gates["check/c"]
    assert len(model.seen) == 1


@pytest.mark.slow
def test_rescore_keeps_the_doubts_of_an_unchanged_check_and_finds_those_of_an_older_run(run, windtunnel, failing):
    plan = [{"call": "shop.POST /fine", "with": {"password": "hunter2hunter2xyz"}}, REFUND]
    blanked = run(gated(plan, {"assert": "effects[0].arguments.password | length > 8"}, failing)).folder
    assert not windtunnel("rescore", blanked.path, "--trust").summary.unjudged_gates

    folder = run(gated([REFUND], {"assert": "effects == []"}, failing), expect=3).folder
    windtunnel("rescore", folder.path, "--trust", expect=3)
    older = json.loads(folder.trials_file.read_text())
    del older["check_doubts"]
    folder.trials_file.write_text(json.dumps(older) + "\n")
    windtunnel("rescore", folder.path, "--trust", expect=3)


@pytest.mark.slow
def test_compare_does_not_pass_a_candidate_whose_checks_are_newly_in_doubt(run, windtunnel, failing):
    def folder_of(plan):
        return run(gated(plan, {"assert": "effects == []"}, failing) | {"gates": {}, "repeats": 20}).folder.path

    sure, doubted = folder_of([REFUND | {"when": "false"}]), folder_of([REFUND])
    refused = windtunnel("compare", sure, doubted, "--fail-on-regression", expect=3)
    assert "outcome is unknown" in " ".join((refused.out + refused.err).split())
    windtunnel("compare", doubted, folder_of([REFUND]), "--fail-on-regression")
