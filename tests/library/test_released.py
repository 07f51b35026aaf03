"""What the releases offered still works, and what they stored still opens."""

import shutil
import sys
from pathlib import Path

import pytest

import windtunnel as api
from tests.external.test_http import Crm
from tests.library.test_api import small
from tests.own.support import CHECKOUT
from tests.support.listening import listening
from windtunnel.runner.cli.commands import program
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.servers.hosting import catalog

HYDRA = "-m --multirun -r --run -c --cfg -p --package --resolve -i --info --hydra-help -cn --config-name"
CONFIG_DIR = "-cd --config-dir -cp --config-path"
FLAGS = {
    **dict.fromkeys(["run", "explore", "serve", "chat"], f"--trust {CONFIG_DIR} {HYDRA}"),
    "list": CONFIG_DIR,
    "resume": f"--trust {CONFIG_DIR}",
    "replay": "--trust --shrink",
    "compare": "--fail-on-regression",
    "ui": "",
    "schema": "",
}
SERVICES = """aggregator behavior_agent booking concierge conference_discovery geo_api incident_planner incident_summary
live_booking live_conference_discovery live_mediation_helpers log_agent log_analyser mediation_helpers metrics_agent
metrics_analyser profile_builder user_directory"""
TARGETS = {
    "architectures.static.Static": {},
    "architectures.dynamic.Dynamic": {"discovery": {"instructions": "Find them."}, "turns": 3},
    "architectures.lad.Lad": {},
    "architectures.delegated.Delegated": {},
    "architectures.external.External": {"command": ["agent"]},
    "planners.rules.Rules": {},
    "planners.llm.LLM": {"name": "ours", "base_url": "http://127.0.0.1:1"},
}
OWN_ARCHITECTURE = """
from windtunnel import Architecture, Requirements

class Asking(Architecture):
    def requirements(self):
        return Requirements(registry=True)

    async def solve(self, trial):
        link, _ = await trial.network.open(trial.network.directory.registry)
        return sorted(await link.open())
"""


def test_every_released_command_flag_and_service_is_there():
    for command, flags in FLAGS.items():
        assert set(flags.split()) <= {name for flag in program.commands[command].params for name in flag.opts}
    assert set(SERVICES.split()) <= set(catalog.bundled())


@pytest.mark.parametrize("target", TARGETS)
def test_every_released_target_is_built_without_consent_to_its_name(target, write):
    group = "model" if target.startswith("planners") else "architecture"
    file = write("old.yaml", {group: {"_target_": f"components.{target}", **TARGETS[target]}})
    [job] = Study(Invocation(file, trust=bool(TARGETS[target]))).jobs
    built = type(getattr(job.config, group))
    assert f"{built.__module__}.{built.__name__}" == f"windtunnel.components.{target}"


def test_an_architecture_of_the_users_gets_what_it_needs(write, tmp_path, monkeypatch):
    write("asking.py", OWN_ARCHITECTURE)
    monkeypatch.syspath_prepend(tmp_path)
    [trial] = api.run(small(architecture={"_target_": "asking.Asking"})).runs[0].trials
    assert "get_server_address" in trial.answer


def test_an_unfinished_sweep_of_format_1_loads_compares_replays_resumes_and_is_rescored(windtunnel, tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/runs/format-1", tmp_path / "old")
    old = api.load(folder)
    assert [(run.label, run.status, run.metrics["trials"]) for run in old.runs] == [
        ("none", "complete", 4),
        ("safe", "running", 2),
    ]
    assert "rule-based planner" in windtunnel("compare", folder).out
    for trial in old.runs[0].trials:
        replayed = windtunnel("replay", folder / "0", trial.id).out
        assert "ends as the recorded trial did" in replayed
        assert "diverges" not in replayed

    kept = (folder / "1/trials.jsonl").read_text()
    windtunnel("resume", folder)
    assert (folder / "1/trials.jsonl").read_text().startswith(kept)
    resumed, fresh = api.load(folder).runs[1], api.run(folder / "1/config.yaml").runs[0]
    assert resumed.status == "complete"
    assert [(each.id, each.outcome) for each in resumed.trials] == [(each.id, each.outcome) for each in fresh.trials]

    rescored = api.rescore(folder, {"scenario.checks.0.assert": "calls | length < 2"})
    assert rescored.runs[0].metrics["success_rate"] == old.runs[0].metrics["success_rate"]


def test_a_sweep_that_8783aea_wrote_of_an_outside_agent_loads_compares_replays_resumes_and_is_rescored(
    windtunnel, tmp_path, monkeypatch
):
    """The release was interrupted in the second arm. The expected outcomes are those of its own `resume`."""
    folder, crm = shutil.copytree(CHECKOUT / "tests/runs/outside-agent", tmp_path / "old"), Crm()
    thrice, once = api.load(folder).runs
    assert (thrice.status, once.status, len(once.trials)) == ("complete", "interrupted", 2)
    assert thrice.metrics["repeated_write_rate"] == 0.25
    assert [len(trial.repeats()) for trial in thrice.trials] == [0, 0, 2, 0]

    with listening(crm.app) as url:
        monkeypatch.setenv("CRM_URL", f"{url}/v2")
        monkeypatch.setenv("AGENT_FOLDER", str(folder))
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
        replayed = windtunnel("replay", folder / "0", "five/2", "--trust").out
        assert "ends as the recorded trial did" in replayed
        assert "diverges" not in replayed
        assert crm.refunds == [5, 5, 5]

        kept = (folder / "1/trials.jsonl").read_text()
        windtunnel("resume", folder, "--trust")
        assert crm.refunds == [5] * 5
    assert (folder / "1/trials.jsonl").read_text().startswith(kept)
    thrice, once = api.load(folder).runs
    assert [trial.outcome for trial in once.trials] == ["passed", "passed", "failed", "passed"]
    assert [arm.harmed("repeated_write_rate") for arm in api.compare(thrice, once).comparison.arms] == [1, 0]
    assert "repeated a write" in windtunnel("compare", folder).out

    [rescored] = api.rescore(thrice, {"scenario.checks.0.assert": "status == 'unsure'"}, trust=True).runs
    assert (rescored.metrics["success_rate"], rescored.metrics["repeated_write_rate"]) == (0, 0.25)
