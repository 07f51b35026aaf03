"""A user's own config folder, and their own Python files."""

import pytest

from tests.support.experiments import purchase
from windtunnel.runner.config.jobs import Invocation, Study

SERVICE = '''
from __future__ import annotations

from dataclasses import dataclass

from prices_of_pens import PRICE

from windtunnel.core.service import Service


@dataclass
class Receipt:
    paid: int


def service(discount: int = 0) -> Service:
    pens = Service("Sells pens.")

    @pens.operation(writes=True)
    def buy(count: int) -> Receipt:
        """Buy some pens."""
        return Receipt(count * PRICE - discount)

    return pens
'''
PLANNER = """
from windtunnel.core.planner import Answer
from windtunnel.core.planner import Call


async def turns(task):
    [bought] = yield [Call("pens.buy", {"count": task.inputs["count"]})]
    yield Answer(bought.value["paid"])
"""
CHECK = """
def paid(facts):
    total = sum(effect["result"]["paid"] for effect in facts["effects"])
    return total == facts["answer"] == facts["expect"]["paid"], f"paid {total}"
"""


@pytest.mark.parametrize("protocol", ["mcp", "local"])
def test_a_config_folder_brings_its_own_scenario_service_planner_and_check(windtunnel, write, protocol):
    files = {"pens": SERVICE, "prices_of_pens": "PRICE = 5", "planner": PLANNER, "checks": CHECK}
    for name, code in files.items():
        write(f"mine/code/{name}.py", code)
    write("mine/scenario/pens.csv", "name,request,inputs.count,expect.paid\nright,Buy.,2,9\nwrong,Buy.,3,9\n")
    checks = [{"name": "paid", "python": "../code/checks.py:paid"}]
    write("mine/scenario/pens.yaml", {"name": "pens", "cases": "pens.csv", "checks": checks})
    write("mine/servers/pens.yaml", {"pens": {"python": "../code/pens.py", "options": {"discount": 1}}})
    write("mine/model/thrifty.yaml", "# Buys at once.\npython: ../code/planner.py")
    write("mine/experiment/pens.yaml", {"scenario": "pens", "model": "thrifty"})

    finished = windtunnel("--config-dir", "mine", "experiment=pens", f"protocol={protocol}", "--trust")
    verdicts = [(trial.outcome, trial.checks[0].reason) for trial in finished.trials]
    assert verdicts == [("passed", "paid 9"), ("failed", "paid 14")]
    assert "your planner" in finished.out
    assert "Buys at once." in windtunnel("list", "--config-dir", "mine").out
    assert "ends as the recorded trial did" in windtunnel("replay", finished.folder.path, "wrong").out


@pytest.mark.parametrize(
    ("group", "name", "option", "field", "value"),
    [
        ("faults", "flaky", {"rules": []}, "rules", []),
        ("protocol", "mcp", {"wire": "stdio"}, "wire", "stdio"),
        ("model", "gpt-4o", {"name": "ours", "base_url": "http://127.0.0.1:1"}, "name", "ours"),
        ("architecture", "second", {"command": ["agent"]}, "command", ["agent"]),
        ("registry", "office", {"url": "http://127.0.0.1:1"}, "url", "http://127.0.0.1:1"),
    ],
)
def test_an_option_can_be_added_to_a_group_or_replace_a_built_in(write, tmp_path, group, name, option, field, value):
    write(f"mine/{group}/{name}.yaml", option)
    [job] = Study(Invocation(words=[f"{group}={name}"], trust=True, config_dir=tmp_path / "mine")).jobs
    assert getattr(getattr(job.config, group), field) == value


AS_CHECK = {"scenario.checks": [{"name": "mine", "python": "mine.py"}]}
AS_PLANNER = {"model": {"python": "mine.py"}}
AS_SERVICE = {"servers.till.python": "mine.py"}


@pytest.mark.parametrize(
    ("use", "code", "said"),
    [
        (AS_CHECK, "def chek(facts): ...", "defines no 'check'. Did you mean 'chek'?"),
        (AS_CHECK, "check = 3", "is not a function"),
        (AS_CHECK, "\n\n1 / 0", "mine.py, line 3: ZeroDivisionError"),
        (AS_CHECK, "raise SystemExit(0)", "SystemExit"),
        (AS_PLANNER, "def turns(:", "SyntaxError"),
        (AS_PLANNER, "def turns(task):\n    yield 1", "must be an async generator"),
        (AS_SERVICE, "service = 3", "is not a windtunnel.Service"),
    ],
)
def test_a_file_that_cannot_serve_is_a_set_up_error(run, write, use, code, said):
    write("mine.py", code)
    assert said in run(purchase(protocol="local") | use, expect=2).err


@pytest.mark.parametrize(
    ("use", "code", "said"),
    [
        (AS_CHECK, "def check(facts):\n    return facts['nothing']", "KeyError"),
        (AS_CHECK, "def check(facts):\n    pass", "not True or False"),
        (AS_PLANNER, "async def turns(task):\n    yield 1 / 0", "ZeroDivisionError"),
        (AS_PLANNER, "async def turns(task):\n    yield 'Done.'", "a list of Call, or an Answer"),
        (AS_PLANNER, "async def turns(task):\n    return\n    yield", "ended without an Answer"),
    ],
)
def test_a_check_or_planner_that_breaks_makes_the_trial_an_error(run, write, use, code, said):
    write("mine.py", code)
    [trial] = run(purchase(protocol="local") | use, expect=3).trials
    assert trial.outcome == "error"
    assert said in trial.error


def test_a_planner_or_check_that_changes_its_data_changes_no_other_trial(run, write):
    write(
        "mine.py",
        "from windtunnel import Answer\n"
        "async def turns(task): yield Answer(task.inputs['todo'].pop())\n"
        "def check(facts): return facts['answer'] == facts['inputs']['todo'].pop() == 2\n",
    )
    cases = [{"name": "a", "request": "Go.", "inputs": {"todo": [1, 2]}}]
    experiment = purchase(scenario={"cases": cases}, protocol="local", repeats=3) | AS_CHECK | AS_PLANNER
    assert run(experiment).metrics["success_rate"] == 1
