"""Each trial meets a server as it began, and is judged by what that server holds afterwards."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.own.support import bank
from tests.support.listening import wait_until
from windtunnel.components.checks.difference import difference

LOST = {"kind": "lost_reply", "target": "bank.pay", "attempts": [1]}
PAY = {"call": "bank.pay", "with": {"amount": "{{ inputs.amount }}"}}
COUNTER = """
import os
from windtunnel import Service

service, paid = Service("A bank in memory."), []

@service.operation(writes=True)
def pay(amount: int) -> str:
    paid.append(amount)
    return "ok"

@service.operation()
def payments() -> list[int]:
    return paid
"""


def fresh(**settings):
    return bank(file="{{ workdir }}/bank.json", fresh="trial", ignore=["at"]) | settings


def paying(server, *rules, scenario=(), **settings):
    cases = [{"name": "five", "request": "Pay 5.", "inputs": {"amount": 5}, "solution": [PAY]}]
    checks = [{"name": "right rows", "assert": "state.after == state.expected"}]
    base = {"name": "pay", "cases": cases, "plan": [PAY], "state": {"call": "bank.payments"}, "checks": checks}
    return {
        "servers": {"bank": server},
        "scenario": base | dict(scenario),
        "faults": {"rules": list(rules)},
        **settings,
    }


def states(trial):
    return {probe.state: probe.result for probe in trial.probes}


def kinds(run):
    return {caveat.kind: caveat.text for caveat in run.summary.caveats}


def test_a_solution_that_uses_the_request_is_run_for_each_trial_whose_token_is_in_it(run):
    keyed = {"call": "bank.pay_keyed", "with": {"amount": 5, "request_id": "{{ request }}"}}
    cases = [{"name": "five", "request": "order {{ trial }}", "solution": [keyed]}]
    assert run(paying(fresh(), scenario={"cases": cases, "plan": [keyed]}, repeats=2)).metrics["success_rate"] == 1


def test_each_trial_has_its_own_process_and_copy_of_the_files_and_none_is_left(run, write):
    fixture = write("fixtures/bank.json", '[{"amount": 1}]')
    fixture.chmod(0o444)
    scenario = {"plan": [PAY, {"id": "place", "call": "bank.where"}], "answer": "{{ place }}"}
    server = fresh(files="fixtures", cwd="{{ workdir }}") | {"args": bank()["args"]}
    done = run(paying(server, scenario=scenario, repeats=4, concurrency=2))
    assert done.metrics["success_rate"] == 1
    paid = [{"amount": 1}, {"amount": 5}]
    assert all(states(trial) == {"before": paid[:1], "expected": paid, "after": paid} for trial in done.trials)
    places = [trial.answer for trial in done.trials]
    assert len({each["pid"] for each in places}) == len({each["file"] for each in places}) == 4
    assert not any(psutil.pid_exists(each["pid"]) or Path(each["file"]).parent.exists() for each in places)
    assert json.loads(fixture.read_text()) == paid[:1]
    assert not any(event.type == "connect" for trial in done.trials for event in trial.events)
    assert not {"shared_state", "still_state", "unclean_start"} & kinds(done).keys()


def test_a_double_write_is_shown_as_a_difference_and_can_be_scored_again(run, windtunnel):
    done = run(paying(fresh(), LOST))
    assert done.trials[0].why().endswith("is false: state.after has an extra {'amount': 5}")
    checks = "scenario.checks=[{name: two, assert: 'state.after | length == 2 and not state.before'}]"
    assert windtunnel("rescore", done.folder.path, checks).metrics["success_rate"] == 1


def test_a_reset_runs_before_each_trial_and_trials_take_turns(run):
    slow = {"kind": "latency", "seconds": 0.05}
    done = run(paying(bank(reset={"call": "clear"}, ignore=["at"]), slow, repeats=3, concurrency=3))
    assert (done.metrics["success_rate"], done.summary.conditions.concurrency) == (1, 1)
    assert [states(trial)["before"] for trial in done.trials] == [[]] * 3


@pytest.mark.parametrize(
    "choices",
    [
        {"protocol": "local"},
        {"protocol": "mcp", "architecture": "third"},
        pytest.param({"protocol": "mcp-stdio"}, marks=pytest.mark.slow),
        pytest.param({"protocol": "hybrid"}, marks=pytest.mark.slow),
        pytest.param({"protocol": "a2a", "architecture": "delegated"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_python_service_is_fresh_too(run, write, choices):
    done = run(paying({"python": str(write("counter.py", COUNTER)), "fresh": "trial"}, repeats=2, **choices))
    assert [(trial.outcome, len(trial.effects)) for trial in done.trials] == [("passed", 1)] * 2
    assert states(done.trials[1])["after"] == {"result": [5]}


def test_a_crash_touches_no_other_trial_and_the_server_comes_back_to_its_folder(run):
    crash = {"kind": "crash", "calls": [2], "attempts": [1]}
    scenario = {"plan": [PAY, PAY], "checks": [{"name": "both", "assert": "state.after | length == 2"}]}
    done = run(paying(fresh(), crash, {"kind": "latency"}, scenario=scenario, repeats=3, concurrency=3))
    assert (done.metrics["success_rate"], done.metrics["retries_mean"]) == (1, 1)
    first, second, *_ = sorted(done.trials, key=lambda trial: trial.started)
    assert second.started < first.started + first.latency_ms / 1000


def test_only_the_oracle_sees_a_solution_and_it_says_so(run, write):
    done = run(paying(fresh(), scenario={"plan": []}, model="oracle"))
    assert done.metrics["success_rate"] == 1
    assert "an oracle that is given each case's solution" in done.out
    spy = "from windtunnel import Answer\nasync def turns(task):\n    yield Answer(repr(task.prompt))"
    [trial] = run(paying(fresh(), scenario={"plan": []}, model={"python": str(write("spy.py", spy))})).trials
    assert "instructions" in trial.answer and "bank.pay" not in trial.answer


def test_a_solution_sees_the_trials_token(run):
    step = {"call": "bank.pay_keyed", "with": {"amount": 5, "request_id": "{{ trial }}"}}
    scenario = {"plan": [step], "cases": [{"name": "a", "request": "Pay.", "solution": [step]}]}
    assert run(paying(fresh(), scenario=scenario, repeats=2)).metrics["success_rate"] == 1


def test_a_solutions_questions_are_answered_by_the_cases_turns(run):
    steps = [{"id": "sum", "ask": "How much?"}, {"call": "bank.pay", "with": {"amount": "{{ sum | int }}"}}]
    cases = [
        {"name": "asks first", "request": "Pay.", "turns": ["7"], "solution": steps},
        {"name": "asks last", "request": "Pay.", "solution": steps[:1]},
    ]
    done = run(paying(fresh(), scenario={"plan": steps, "cases": cases}))
    assert [states(trial)["expected"] for trial in done.trials] == [[{"amount": 7}], []]
    assert done.metrics["success_rate"] == 1


def test_a_state_that_never_changes_is_pointed_out(run):
    done = run(paying(fresh(), LOST, scenario={"state": {"call": "bank.set_limit"}}))
    assert "no check on it could tell trials apart" in kinds(done)["still_state"]


def test_a_fresh_server_that_keeps_its_data_elsewhere_is_pointed_out(run):
    scenario = {"checks": [{"name": "paid", "assert": "state.after | length > 0"}]}
    done = run(paying(bank(fresh="trial"), scenario=scenario, repeats=2))
    assert "trials did not start alike" in kinds(done)["unclean_start"]


REFUSED = {"call": "bank.pay", "with": {"amount": -1}}
ASK = {"id": "ok", "ask": "Pay?"}
WHO = {"call": "bank.payments", "with": {"who": "{{ inputs.who }}"}}


@pytest.mark.parametrize(
    ("experiment", "complaint"),
    [
        (paying(bank()), "Give bank `fresh: trial` or a `reset`."),
        (paying(fresh(), scenario={"cases": [{"name": "a", "request": "Pay."}]}), "and no case has one"),
        (paying(fresh(), scenario={"state": None}), "undefined name 'state'"),
        (paying(fresh(), scenario={"state": REFUSED}), "state.expected of five could not be read"),
        (paying(fresh(), scenario={"cases": [{"name": "a", "request": "", "solution": [REFUSED]}]}), "of a failed"),
        (paying(fresh(), scenario={"cases": [{"request": "", "solution": [ASK, PAY]}]}), "no turn left to answer"),
        (paying(fresh(), scenario={"cases": [{"name": "b", "request": "", "solution": [WHO]}]}), "of b failed"),
        (paying(fresh(), scenario={"state": WHO}), "for the case five: there is no key 'who'"),
        (paying(fresh(files="nowhere")), "servers.bank.files: the folder can't be copied"),
        (paying(bank(files="fixtures")), "which the server is never told of"),
        (paying(bank(reset={"call": "claer"})), "Did you mean 'clear'?"),
        (paying(bank(reset=REFUSED)), "servers.bank.reset failed"),
        (paying(fresh(tools=["payments"])), "which servers.bank.tools does not offer"),
        (paying({"url": "http://127.0.0.1:1", "fresh": "trial"}), "fresh does not apply to a server given by url"),
        ({"scenario": "enrichment", "model": "oracle"}, "has none"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_give_a_wrong_state_is_refused(run, experiment, complaint):
    done = run(experiment, expect=2)
    assert complaint in done.out + done.err


def test_a_run_that_would_call_none_of_the_users_servers_is_refused(windtunnel, write):
    write(".mcp.json", json.dumps({"mcpServers": {"bank": bank()}}))
    done = windtunnel("explore", "servers.file=.mcp.json", "--trust", expect=2)
    assert "calls none of your servers (bank)" in done.err and "audit" in done.err


def test_instructions_come_from_a_file_and_a_bare_file_name_is_pointed_out(run, write, tmp_path):
    (tmp_path / "policy.md").write_bytes("\ufeffPay ${price}.\r\nBe brief.\r\n".encode())
    echo = "from windtunnel import Answer\nasync def turns(task):\n    yield Answer(task.prompt.instructions)"
    model = {"python": str(write("echo.py", echo))}
    done = run(paying(fresh(), scenario={"instructions": {"file": "policy.md"}}, model=model))
    assert done.trials[0].answer == "Pay ${price}.\nBe brief." and "config" not in kinds(done)
    assert "Be brief." in done.folder.config_file.read_text()
    assert "{file: policy.md}" in kinds(run(paying(fresh(), scenario={"instructions": "policy.md"})))["config"]


@pytest.mark.slow
def test_a_killed_run_leaves_no_folder(spawn, write, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    experiment = write("test.yaml", paying(fresh(), repeats=10_000))
    process = spawn(experiment, "--trust", env=os.environ | {"TMPDIR": str(scratch)})
    wait_until(lambda: any(file.stat().st_size for file in tmp_path.glob("logs/*/*/trials.jsonl")))
    assert list(scratch.iterdir())
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: not list(scratch.iterdir()))


@pytest.mark.slow
def test_jobs_side_by_side_have_their_own_servers_or_are_refused(run):
    sweep = {"sweep": {"recovery": ["none", "retry"]}, "repeats": 2}
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    arms = run(paying(fresh(), LOST, scenario={"plan": [PAY | {"optional": True}]}, **sweep), *launcher).arms
    assert {name: arm.summary().metrics["success_rate"] for name, arm in arms.items()} == {"none": 1, "retry": 0}
    assert "under each other" in run(paying(bank(reset={"call": "clear"}), **sweep), *launcher, expect=2).err


@pytest.mark.parametrize(
    ("actual", "wanted", "said"),
    [
        ("[{'id': 1}, {'id': 2}]", "[{'id': 1}]", "it has an extra {'id': 2}"),
        (
            {"rows": [{"n": 1, "x": 0}]},
            {"rows": [{"n": 2, "x": 0}], "sum": 2},
            "it.rows[0].n is 1, not 2; it lacks sum: 2",
        ),
        ("a\nc", "a\nb\nc", "it lacks 'b'"),
        (list(range(9)), [], "; ".join([*(f"it has an extra {n}" for n in range(5)), "and more"])),
    ],
)
def test_a_difference_names_only_what_differs(actual, wanted, said):
    assert difference(actual, wanted, "it") == said
