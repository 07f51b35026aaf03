"""The Python API, as a guest in someone else's program."""

import ast
import asyncio
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import hydra
import psutil
import pytest
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime

import windtunnel
from tests.support.experiments import purchase
from tests.support.listening import wait_until
from windtunnel.runner.study_results import Exit, Results

LOST = {"kind": "lost_reply", "target": "till.buy", "rate": 0.5}
NO_SERVER = {
    "servers": {"till": {"command": "no-such-program"}},
    "scenario.checks": [{"name": "a", "assert": "answer"}],
}


def small(*rules, **settings):
    return purchase(*rules, **{"protocol": "local", "tracking": {"enabled": False}} | settings)


def test_a_file_that_broke_down_keeps_its_status_beside_one_that_passed():
    broken, passed = windtunnel.run(small()), windtunnel.run(small())
    broken.verdict = Exit.INCOMPLETE
    assert [Results.joined(parts).exit_status for parts in ([broken, passed], [passed, broken])] == [3, 3]


def test_a_sweep_gives_runs_findings_and_a_table_and_can_be_loaded_and_compared():
    results = windtunnel.run(small(LOST, sweep={"recovery": ["none", "safe"]}), {"recovery.backoff": 0}, repeats=16)
    none, safe = results.runs
    assert (none.choices["recovery"], safe.swept) == ("none", {"recovery": "safe"})
    assert none.metrics["success_rate"] == sum(trial.passed for trial in none.trials) / 16 < 1
    assert any("rule-based planner" in caveat.text for caveat in none.caveats)
    with pytest.raises(windtunnel.SetupError, match=r"sweep of 2 runs.*\.runs"):
        _ = results.metrics

    table = results.to_pandas()
    assert {"recovery", "case", "repeat", "outcome", "latency_ms", "tokens", "cost_usd"} <= set(table)
    assert table["check/bought once"].dtype == bool
    passed = (table.outcome == "passed").groupby(table.recovery).mean()
    assert passed.to_dict() == {run.label: run.metrics["success_rate"] for run in results.runs}
    assert table.attrs["caveats"] == [caveat.text for caveat in results.caveats]

    loaded = windtunnel.load(results.folder)
    assert [run.metrics for run in loaded.runs] == [none.metrics, safe.metrics]
    assert "safe" in results.findings[0]
    assert loaded.findings == results.findings == windtunnel.compare(none, str(safe.folder)).findings


def test_it_prints_nothing_and_leaves_the_callers_hydra_logging_signals_and_folder_alone(capfd, write):
    def state():
        loggers = [logging.root, *map(logging.getLogger, ("mcp", "asyncio", "uvicorn"))]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        theirs = GlobalHydra.instance().hydra, JobRuntime().get("name"), hydra.version.getbase()
        return [(each.level, each.handlers[:]) for each in loggers], handlers, theirs, Path.cwd(), dict(os.environ)

    with hydra.initialize_config_dir(str(write("theirs/app.yaml", {"a": 1}).parent), "theirs", version_base="1.2"):
        before = state()
        results = windtunnel.run(small({"kind": "reset"}, protocol="mcp", recovery="none"))
        assert state() == before
        assert hydra.compose("app", ["a=2"]) == {"a": 2}
    assert results.metrics["faults_injected"] == 1
    assert capfd.readouterr() == ("", "")

    windtunnel.run(small(), verbose=True)
    assert "1/1" in capfd.readouterr().out


def test_it_runs_in_a_running_loop_and_in_threads_at_once():
    async def notebook():
        blocking = windtunnel.run(small(), repeats=1)
        return [blocking, *await asyncio.gather(*(windtunnel.run_async(small(), repeats=n) for n in (2, 3)))]

    with ThreadPoolExecutor() as threads:
        threaded = [threads.submit(windtunnel.run, small(protocol="mcp"), repeats=n) for n in (4, 5)]
        results = [*asyncio.run(notebook()), *(each.result() for each in threaded)]
    assert [(each.metrics["trials"], each.metrics["success_rate"]) for each in results] == [(n, 1) for n in range(1, 6)]


def test_a_cancelled_run_leaves_no_server_and_a_folder_to_resume(tmp_path):
    def servers():
        return {each.pid for child in psutil.Process().children() for each in child.children()}

    async def cancel():
        running = asyncio.create_task(windtunnel.run_async(small(protocol="mcp"), repeats=100_000))
        while not any(file.stat().st_size for file in tmp_path.glob("logs/*/*/trials.jsonl")) and not running.done():
            await asyncio.sleep(0.02)
        during = servers()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return during

    before = servers()
    assert asyncio.run(cancel()) - before
    wait_until(lambda: servers() <= before)  # The process that kept a server ends just after it.
    [run] = windtunnel.load(next(tmp_path.glob("logs/*/*"))).runs
    assert (run.status, run.metrics["success_rate"]) == ("interrupted", 1)


def test_a_second_run_sees_an_edit_to_the_users_file_and_to_what_that_imports(write):
    write("mine.py", "from rule import WANTED\ndef check(facts): return WANTED in facts['answer']")
    rates = []
    for wanted in ("Bought", "Sold out"):
        write("rule.py", f"WANTED = {wanted!r}")
        results = windtunnel.run(small(), {"scenario.checks": [{"name": "mine", "python": "mine.py"}]})
        rates.append(results.metrics["success_rate"])
    assert rates == [1, 0]


def test_a_file_needs_consent_and_a_failed_gate_is_a_result(write):
    file = write("mine.yaml", small({"kind": "error"}, recovery="none", gates={"success_rate": {"min": 0.9}}))
    with pytest.raises(windtunnel.NotTrusted, match=r"(?s)runs Python code.*trust=True"):
        windtunnel.run(file)
    results = windtunnel.run(str(file), trust=True)
    assert results.exit_status == 1
    assert [gate.problem for gate in results.runs[0].gates] == ["success_rate: 0 is below the minimum of 0.9"]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: windtunnel.run(small(), repeat=2), "Did you mean 'repeats'?"),
        (lambda: windtunnel.run(small(), repeats=object()), "only what YAML can"),
        (lambda: windtunnel.run("missing.yaml"), "missing.yaml"),
        (lambda: windtunnel.run(small() | NO_SERVER), "did not start"),
        (lambda: windtunnel.load("."), "not the folder of a run"),
        (lambda: windtunnel.compare(), "at least two"),
    ],
)
def test_bad_input_raises_a_setup_error(call, said, capfd):
    with pytest.raises(windtunnel.SetupError) as raised:
        call()
    assert said in str(raised.value)
    assert capfd.readouterr() == ("", "")


def test_importing_the_package_or_its_plugin_imports_nothing_else():
    code = "import sys, pytest; old = {*sys.modules}; import windtunnel.pytest_plugin; print(*{*sys.modules} - old)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert set(imported.split()) == {"windtunnel", "windtunnel.pytest_plugin"}


def test_every_interface_is_exported_and_type_checkers_are_told_the_same():
    extended = "Answer Architecture Call Check Component Envelope Evidence Failure GaveUp Handler Json Link Operation "
    extended += "Planner Refusal Requirements Result Service Task Trial Turns Verdict"
    assert set(extended.split()) <= set(dir(windtunnel))

    tree = ast.parse(Path(windtunnel.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.col_offset]
    declared = {each.name: getattr(import_module(node.module), each.name) for node in imports for each in node.names}
    assert {name: getattr(windtunnel, name) for name in windtunnel.__all__} == declared


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: windtunnel.run("a.yaml", trust="false"), "trust must be True or False, not str"),
        (lambda: windtunnel.rescore("run", trust=1), "trust must be True or False, not int"),
        (lambda: windtunnel.run(["seed=1"]), "a path or a mapping, not list"),
        (lambda: windtunnel.run(None, "seed=1"), "overrides must be a mapping"),
        (lambda: windtunnel.run(None, {1: 2}), "The key 1 must be text"),
        (lambda: windtunnel.load(None), "not NoneType"),
        (lambda: windtunnel.compare(["a", "b"]), "not list"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, said):
    with pytest.raises(TypeError, match=said):
        call()
