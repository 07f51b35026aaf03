import json
import os
import pty
import shutil
from pathlib import Path

import pytest

from tests.support.experiments import TILL, outcomes, purchase
from windtunnel.runner.cli.table import results_table
from windtunnel.runner.results.records import Summary
from windtunnel.runner.terminal import console

FORMAT_1 = Path(__file__).with_name("format-1")


def test_a_run_leaves_the_folder_of_the_design(windtunnel, tmp_path):
    done = windtunnel("scenario=conference", "architecture=third", "protocol=hybrid", "cases=iswc-vienna")
    folder, [trial] = done.folder.path, done.trials
    assert folder.parent == tmp_path / "logs/third"
    assert "rule-based planner, not a language model" in done.out
    line = json.loads((folder / "trials.jsonl").read_text())
    assert {"id", "case", "repeat", "outcome", "answer", "checks", "effects", "faults", "latency_ms", "events"} <= set(
        line
    )
    assert (line["id"], line["outcome"]) == ("iswc-vienna/0", "passed")
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["format"], summary["status"], summary["choices"]["architecture"]) == (1, "complete", "third")
    logs = {name: (folder / name).read_text().splitlines() for name in ("mcp.log", "mcp_summary.log", "evaluation.log")}
    assert len(logs["mcp.log"]) == len(trial.events)
    assert len(logs["mcp_summary.log"]) == sum(event.type in ("turn", "call") for event in trial.events)
    assert len(logs["evaluation.log"]) == 1 + len(trial.checks)
    assert all(trial.request_id in line for lines in logs.values() for line in lines)
    assert (folder / "report.html").exists()


@pytest.mark.parametrize(
    ("gate", "status", "said"),
    [
        ({"success_rate": {"min": 0}, "duplicate_effect_rate": {"max": 1}}, 0, ""),
        ({"success_rate": {"min": 0.9}}, 1, "success_rate: 0 is below the minimum of 0.9"),
        ({"duplicate_effect_rate": {"max": 0}}, 1, "1 is above the maximum of 0"),
        ({"check/bought once": {"min": 1}}, 1, "check/bought once"),
        ({"cost_usd": {"max": 1}}, 2, "this run has no such metric"),
        ({"sucess": {"min": 0}}, 2, "Did you mean"),
        ({"success_rate": {}}, 2, "needs min or max"),
    ],
)
def test_gates(run, gate, status, said):
    doubling = {"kind": "lost_reply", "attempts": [1]}
    assert said in run(purchase(doubling, protocol="local", gates=gate), expect=status).err


def test_a_sweep_goes_on_past_failed_jobs_and_reports_each(run):
    def dying(word):
        return {"till": {"python": TILL}, "other": {"command": "sh", "args": ["-c", f"echo {word} >&2"]}}

    servers = {"one": dying("first-words"), "fine": {"till": {"python": TILL}}, "two": dying("second-words")}
    done = run(purchase(protocol="local", sweep={"servers": servers}), expect=2)
    assert [arm.summary().status for arm in done.arms.values()] == ["setup_failed", "complete", "setup_failed"]
    assert "first-words" in done.err
    assert "second-words" in done.err


def test_text_can_not_drive_the_terminal_or_forge_a_log_line(run, windtunnel):
    evil = "\x1b]0;x\x07[bold]\nthree/9 PASSED"
    cases = [{"name": f"a{evil}", "request": evil, "inputs": {"count": 3}}]
    done = run(purchase(scenario={"cases": cases, "answer": evil, "name": evil}, protocol="local"))
    shown = done.out + done.err + windtunnel("replay", done.folder.path, done.trials[0].id).out
    logs = "".join(path.read_text() for path in done.folder.path.glob("*.log"))
    assert "\x1b" not in shown + logs
    assert "[bold]" in shown
    assert "\nthree/9" not in logs


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_with_the_running_score(spawn, write):
    screen, terminal = pty.openpty()
    experiment = purchase({"kind": "latency", "seconds": 0.1}, protocol="local", repeats=4)
    process = spawn(write("a.yaml", experiment), "--trust", stderr=terminal, env=os.environ | {"TERM": "xterm"})
    process.communicate(timeout=60)
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)
    assert "━" in shown
    assert "100% passed" in shown


def test_rare_harm_is_not_rounded_away_in_the_terminal(run):
    cases = [{"name": f"c{n}", "request": "Buy.", "inputs": {"times": 1 if n else 2}} for n in range(250)]
    plan = [{"call": "till.buy", "for_all": "range(inputs.times)", "with": {"count": 1}}]
    done = run(purchase(scenario={"cases": cases, "plan": plan, "answer": "Bought"}, protocol="local"))
    assert "250/250 trials, 99.6% passed" in done.err
    [row] = [line.split() for line in done.out.splitlines() if "249/250" in line]
    assert row.count("0.4%") == 2  # duplicates and false claims


def test_a_format_1_folder_opens_in_compare_replay_and_resume(windtunnel, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "old")
    assert "recovery" in windtunnel("compare", "old").out
    assert "It ends as the recorded trial did" in windtunnel("replay", "old/0", "today/1").out
    resumed = windtunnel("resume", "old")
    assert [len(outcomes(arm)) for arm in resumed.arms.values()] == [4, 4]
    assert resumed.arms["safe"].trials_file.read_bytes().startswith((FORMAT_1 / "1/trials.jsonl").read_bytes())


def test_an_interval_in_the_terminal_reads_100_only_where_it_is():
    metrics = {"trials": 5000, "success_rate": 0.998, "success_rate_low": 0.9963, "success_rate_high": 0.9989}
    summary = Summary(key="k", name="n", label="l", choices={}, planner="", planned=5000, metrics=metrics)
    [shown] = results_table([summary], console()).columns[2].cells
    assert shown.plain == "99.8% (99.6-99.9%)"
