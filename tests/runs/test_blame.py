"""Whose failure is it? A timeout may be a fault's, the service's or the harness's, and only the last is an error."""

import asyncio
import json
import time

import pytest

from tests.own.support import bank, one_call
from tests.support.experiments import purchase
from windtunnel.core.events import Attempt, CallEvent, FaultEvent
from windtunnel.core.faults.blame import uninjected_failures
from windtunnel.runner.execution.trials.overload import Lag
from windtunnel.runner.execution.trials.waits import leave_out_waits
from windtunnel.runner.results.records import TrialRecord

SHOP = """
import asyncio, time
from pathlib import Path
from windtunnel import Service

service = Service("A shop.")

@service.operation(writes=True)
async def buy(how: str) -> str:
    if how == "stall" and not Path("stalled").exists():
        Path("stalled").touch()
        asyncio.get_running_loop().call_soon(time.sleep, 1.2)  # The process stands still while this only waits.
        await asyncio.sleep(0.01)
    if how == "wait":
        await asyncio.sleep(1.2)
    if how == "block":
        time.sleep(1.2)
    return "ok"
"""


@pytest.fixture
def shop(write):
    def experiment(how, **settings):
        servers = {"shop": {"python": str(write("shop.py", SHOP))}}
        return one_call(servers, "shop.buy", {"how": how}, **{"recovery.timeout": 0.5} | settings)

    return experiment


def kinds(done):
    return {caveat.kind: caveat.text for caveat in done.summary.caveats}


@pytest.mark.parametrize("protocol", ["local", pytest.param("hybrid", marks=pytest.mark.slow)])
def test_a_stall_of_ours_is_an_error_and_no_harm_and_resume_runs_that_trial_again(run, windtunnel, shop, protocol):
    done = run(shop("stall", protocol=protocol, repeats=2, gates={"success_rate": {"min": 1}}), expect=3)
    first, second = done.trials
    assert (first.outcome, second.outcome, len(first.effects) > 1) == ("error", "passed", True)
    assert first.error == "shop.buy timed out because Windtunnel's own processes were queueing or stalled"
    assert (done.metrics["errors"], done.metrics["duplicate_effect_rate"], done.summary.failed_gates) == (1, 0, [])
    assert "timeout at shop" in kinds(done)["uninjected"]
    assert f"resume {done.folder.path}" in done.out

    again = windtunnel("resume", done.folder.path)
    assert [(trial.id, trial.outcome) for trial in again.trials] == [("only/1", "passed"), ("only/0", "passed")]
    assert "1 trial had to be run again" in again.out
    assert json.loads(again.folder.overloaded_file.read_text())["request_id"] == first.request_id


@pytest.mark.parametrize(("how", "protocol"), [("wait", "local"), pytest.param("block", "mcp", marks=pytest.mark.slow)])
def test_a_service_that_is_slow_by_itself_fails_its_trial_and_is_named(run, shop, how, protocol):
    done = run(shop(how, protocol=protocol, recovery="none"))
    assert (done.trials[0].outcome, done.metrics["uninjected_failures"]) == ("failed", 1)
    assert "1 attempt in 1 trial failed with no fault injected: 1 timeout at shop." in done.err


@pytest.mark.parametrize("rule", [{"kind": "timeout"}, {"kind": "latency", "seconds": 5}])
def test_an_injected_timeout_stays_a_failure_however_the_harness_stalls(run, write, rule):
    stalling = "import time\ndef check(_): return time.sleep(0.1) is None"
    checks = [{"name": "stalls", "python": str(write("stall.py", stalling))}]
    settings = {"protocol": "local", "recovery": "none", "recovery.timeout": 0.02, "repeats": 4, "concurrency": 2}
    done = run(purchase(rule, scenario={"checks": checks}, **settings))
    assert {trial.outcome for trial in done.trials} == {"failed"}
    assert (done.metrics["uninjected_failures"], done.summary.warnings) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize(("stall", "outcome", "status"), [(0, "failed", 0), (1.5, "error", 3)])
def test_a_third_partys_timeout_is_ours_only_if_the_runner_stood_still(run, write, stall, outcome, status):
    planner = f"""
import asyncio, time
from windtunnel import Answer, Call

async def turns(task):
    asyncio.get_running_loop().call_later(0.05, time.sleep, {stall})
    yield [Call("bank.pay_and_stall", {{"amount": 1}})]
    yield Answer("")
"""
    model = {"_target_": "components.planners.own.OwnPlanner", "python": str(write("plan.py", planner))}
    experiment = one_call({"bank": bank()}, "bank.pay", model=model, recovery="none", **{"recovery.timeout": 1})
    assert run(experiment, expect=status).trials[0].outcome == outcome


@pytest.mark.parametrize(("began_ms", "is_ours"), [(9000, True), (0, False)])
def test_a_stall_counts_against_the_call_that_it_held_up_and_not_against_one_after_a_wait(began_ms, is_ours):
    """The call takes 100 ms after a wait of 9 s, and the stall begins `began_ms` into the trial."""
    lag = Lag()

    async def stall():
        with lag.watching():
            began = time.time()
            time.sleep(0.15)
            await asyncio.sleep(0.001)
        return began

    call = CallEvent(id="c", at_ms=9000, ms=100, role="service", service="s", operation="o", number=1)
    names = {"id": "a/0", "case": "a", "repeat": 0, "request_id": "t", "outcome": "failed"}
    trial = TrialRecord(**names, started=asyncio.run(stall()) - began_ms / 1000, latency_ms=9100, events=[call])
    leave_out_waits(trial, [(0, 9000)])
    assert lag.took_most_of(trial, call.at_ms, call.ms) == is_ours


def test_failures_that_follow_from_a_fault_are_not_called_uninjected():
    def call(service, *failures):
        attempts = [Attempt(number=number, at_ms=0, failure=each) for number, each in enumerate(failures, 1)]
        where = {"role": "service", "service": service, "operation": "o", "number": 1}
        return CallEvent(id=service, at_ms=0, attempts=attempts, **where)

    def fault(kind, service):
        return FaultEvent(at_ms=0, parent=service, kind=kind, rule=0, target=service)

    events = [
        *(call("struck", "internal", "disconnected"), fault("error", "struck")),
        *(call("delayed", "internal"), fault("latency", "delayed")),
        *(call("killed", "disconnected", "timeout"), fault("crash", "killed")),
        *(call("gone", "unreachable", "unreachable"), fault("moved", "gone")),
        call("honest", "refused"),
    ]
    assert list(uninjected_failures(events)) == [("struck", "disconnected"), ("delayed", "internal")]
