import json
import sys
from pathlib import Path

import pytest

import windtunnel as api
from tests.library.test_api import LOST, small
from tests.serving.support import asking
from tests.serving.test_link import stranger
from tests.support.experiments import TILL

NOTES = """
import os
from pathlib import Path
from windtunnel import Service

service = Service("Keeps notes.")

@service.operation()
def read(name: str) -> str:
    with Path("calls.txt").open("a") as calls:
        calls.write(name)
    return {"long": "x" * 200_000 + "end", "secret": f"key {os.environ['NOTES_API_KEY']}"}.get(name, name)
"""


def check(name, expression, **more):
    return {"name": name, "assert": expression, **more}


def probe(name):
    return {"call": "notes.read", "with": {"name": name}}


WHOLE = [
    check("long", "calls[0].result.endswith('end')"),
    check("secret", "calls[1].result | length == 24"),
    check("probed", "probe == 'short'", probe=probe("short")),
]


def verdicts(results):
    return {each.name: each.passed for each in results.runs[0].trials[0].checks}


def test_edited_checks_give_what_a_new_run_would_and_the_old_folder_stays(run, windtunnel, write):
    experiment = small(LOST, repeats=8, sweep={"recovery": ["none", "retry"]}) | {"recovery.backoff": 0}
    old = run(experiment)
    files = {path: path.read_bytes() for path in old.folder.path.rglob("*.json*")}
    experiment["scenario"] |= {"checks": [check("bought", "effects | length > 0")], "scores": {"n": "effects | length"}}
    edited = write("edited.yaml", experiment | {"gates": {"success_rate": {"min": 0.9}}})

    rescored, again = windtunnel("rescore", old.folder.path, edited, "--trust", expect=1), run(experiment)
    assert files == {path: path.read_bytes() for path in files}
    for arm in ("none", "retry"):
        new, fresh, before = (each.arms[arm].summary().metrics for each in (rescored, again, old))
        for name in ("success_rate", "check/bought", "score/n", "false_claim_rate", "duplicate_effect_rate"):
            assert new[name] == fresh[name]
        assert new["latency_p50_ms"] == before["latency_p50_ms"]
        assert "check/bought once" not in new
    assert new["success_rate"] > before["success_rate"]


def test_what_the_record_lacks_is_never_graded_and_unchanged_verdicts_stand(write, monkeypatch, tmp_path):
    monkeypatch.setenv("NOTES_API_KEY", "sk-0123456789abcdefg")
    plan = [{"id": name, **probe(name)} for name in ("long", "secret")]
    scenario = {"plan": plan, "answer": "Done.", "checks": WHOLE}
    old = api.run(small(scenario=scenario, servers={"notes": {"python": str(write("notes.py", NOTES))}}))
    assert verdicts(old) == {"long": True, "secret": True, "probed": True}
    calls = (tmp_path / "calls.txt").read_text()

    added = [check("same probe", "probe == 'other'", probe=probe("short")), check("two", "calls | length == 2")]
    new = api.rescore(old, {"scenario.checks": [*WHOLE, *added]})
    assert verdicts(new) == verdicts(old) | {"same probe": False, "two": True}
    assert (old.metrics["success_rate"], new.metrics["success_rate"]) == (1, 0)

    write("swallow.py", "def check(facts):\n try: return 'end' in str(facts['calls'])\n except Exception: return False")
    for edit, said in [
        ({"scenario.checks": [check("long", "'end' in calls[0].result")]}, r"calls\[0\].result`, which was clipped"),
        ({"scenario.checks": [check("secret", "'sk-' in calls[1].result")]}, r"calls\[1\].result.*secret blanked"),
        ({"scenario.checks": [check("all", "'end' in calls | tojson")]}, "clipped"),
        ({"scenario.checks": [{"name": "mine", "python": "swallow.py"}]}, "clipped"),
        ({"scenario.scores": {"size": "calls[0].result | length"}}, "The score 'size'.*clipped"),
        ({"scenario.checks": [check("probed", "probe", probe=probe("other"))]}, "never recorded"),
        ({"scenario.cases": [{"name": "three", "request": "Sell."}]}, "must be run again"),
        ({"recovery": "safe"}, "can't change recovery"),
    ]:
        with pytest.raises(api.SetupError, match=said):
            api.rescore(old, edit)
    assert list(tmp_path.glob("logs/rescored/*")) == [new.folder]
    assert (tmp_path / "calls.txt").read_text() == calls


def test_a_check_is_judged_again_when_its_file_or_what_it_reads_has_changed(write):
    write("mine.py", "def check(facts): return True")
    scenario = {
        "cases": [{"name": "three", "request": "Buy.", "inputs": {"count": 3}, "expect": {"count": 3}}],
        "let": {"wanted": "expect.count"},
        "checks": [{"name": "mine", "python": "mine.py"}, check("count", "effects[0].result.count == wanted")],
    }
    old = api.run(small(scenario=scenario))
    assert verdicts(api.rescore(old, {"scenario.cases.0.expect.count": 4})) == {"mine": True, "count": False}
    write("mine.py", "def check(facts): return False")
    assert verdicts(api.rescore(old)) == {"mine": False, "count": True}


OWN_ARCHITECTURE = """
from windtunnel.components.architectures.static import Static

class Named(Static):
    agent: str = "clerk"
"""


def test_an_architecture_of_your_own_shows_checks_the_same_calls_as_it_did_live(write, monkeypatch):
    monkeypatch.syspath_prepend(write("named.py", OWN_ARCHITECTURE).parent)
    scenario = {"checks": [check("two calls", "calls | length == 2")]}
    old = api.run(small(scenario=scenario, architecture={"_target_": "named.Named", "agent": "teller"}))
    new = api.rescore(old, {"scenario.checks.0.assert": "2 == calls | length"})
    assert verdicts(new) == verdicts(old) == {"two calls": True}


def test_a_check_on_effects_is_not_passed_by_writes_that_were_left_out_of_them(run, windtunnel, write):
    code = "import sys; sys.path.append(sys.argv[1])\nfrom kit import *\n@tool\ndef pay(): return 'paid'\nserve()"
    shop = {"command": sys.executable, "args": ["-S", "-c", code, str(Path(__file__).parents[1] / "audit")]}
    scenario = {"name": "s", "cases": [{"request": "Pay."}], "plan": [{"call": "shop.pay"}] * 2, "answer": "Paid."}
    once = ["scenario.checks=[{name:once,assert:'effects | length <= 1'}]", "gates.success_rate.min=1", "--trust"]

    undeclared = run({"servers": {"shop": shop}, "scenario": scenario}).folder.path
    assert "A check reads `effects`" in windtunnel("rescore", undeclared, *once, expect=2).err
    mixed = run({"servers": {"shop": shop, "bank": shop | {"writes": ["pay"]}}, "scenario": scenario}).folder.path
    assert "leaves out shop.pay" in windtunnel("rescore", mixed, *once, expect=3).summary.unjudged_gates["success_rate"]
    declared = run({"servers": {"shop": shop | {"writes": ["pay"]}}, "scenario": scenario}).folder.path
    assert windtunnel("rescore", declared, *once, expect=1).summary.conditions.checks_read_effects


NO_EFFECTS = "scenario.checks=[{name:none,assert:'effects | length == 0'}]"


def test_a_check_on_effects_is_refused_where_no_server_could_show_one(run, windtunnel):
    scenario = {"name": "s", "cases": [{"request": "Pay."}]}
    experiment = {"architecture": {"command": [sys.executable, "-c", "print('Paid.')"]}, "scenario": scenario}
    folder = run(experiment).folder.path
    assert "has a ledger" in windtunnel("rescore", folder, NO_EFFECTS, "--trust", expect=2).err


@pytest.mark.parametrize("beside", [{}, {"till": {"python": TILL}}], ids=["alone", "beside a ledger"])
def test_a_check_on_effects_is_refused_for_an_agent_with_no_ledger(run, windtunnel, beside):
    with stranger("1.0") as (url, _):
        experiment = asking(url, architecture="delegated") | {"servers": beside}
        folder = run(experiment, f"architecture.agent={url}").folder.path
    assert "has a ledger" in windtunnel("rescore", folder, NO_EFFECTS, "--trust", expect=2).err
    summary = json.loads((folder / "summary.json").read_text())
    del summary["conditions"]["sees_effects"]  # as in a folder of 8783aea
    (folder / "summary.json").write_text(json.dumps(summary))
    assert "has a ledger" in windtunnel("rescore", folder, NO_EFFECTS, "--trust", expect=2).err


def test_a_server_that_is_a_copy_of_another_is_rescored(run, windtunnel):
    folder = run(small(servers={"till": {"python": TILL}, "other": "${servers.till}"})).folder.path
    assert windtunnel("rescore", folder, NO_EFFECTS, "--trust").metrics["success_rate"] == 0


def test_a_copy_that_lost_its_last_trials_is_not_rescored_into_a_complete_run(run, windtunnel):
    folder = run(small(repeats=2)).folder
    folder.trials_file.write_bytes(folder.trials_file.read_bytes().splitlines(keepends=True)[0])
    refused = windtunnel("rescore", folder.path, "gates.success_rate.min=1", expect=2)
    assert "has lost its last trials" in refused.err
