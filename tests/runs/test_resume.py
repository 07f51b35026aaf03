"""`resume` gives the run that an unbroken one would have, or says why it can't."""

import errno
import sys
from pathlib import Path

import pytest

import windtunnel as api
from tests.support.experiments import TILL, purchase
from windtunnel.runner.results.records import Caveat


def cut(run, keep):
    """As a copy that was cut off leaves it."""
    lines = run.trials_file.read_bytes().splitlines(keepends=True)
    run.trials_file.write_bytes(b"".join(lines[:keep]) + lines[keep][:20])


def test_a_cut_off_file_is_not_whole_in_any_view_and_resume_finishes_it(run, windtunnel):
    folder = run(purchase(protocol="local", repeats=4)).folder
    cut(folder, 1)
    loaded = api.load(folder.path)
    assert (loaded.metrics["trials"], loaded.exit_status) == (1, 3)
    assert "Stopped after 1 of 4 trials. trials.jsonl has lost its last trials." in map(str, loaded.caveats)
    resumed = windtunnel("resume", folder.path)
    assert (len(resumed.trials), resumed.summary.warnings) == (4, [])


def test_what_held_before_a_resume_is_still_said_after_it(run, windtunnel):
    folder = run(purchase(protocol="local", repeats=2)).folder
    summary = folder.summary()
    summary.conditions.caveats.append(Caveat(kind="earlier", text="Mind the first part."))
    summary.conditions.harness_lag_p99_ms = 1e6
    folder.save(summary)
    cut(folder, 1)
    resumed = windtunnel("resume", folder.path)
    assert resumed.summary.warnings == ["Mind the first part."]
    assert "the harness lagged" in resumed.folder.report.read_text()


def test_resume_refuses_to_pool_trials_from_before_and_after_an_edit(run, windtunnel, write):
    write("shop/prices.py", "EACH = 2")
    till = write("shop/till.py", Path(TILL).read_text() + "\nimport prices")
    done = run(
        purchase(protocol="local", repeats=2, servers={"till": {"python": str(till)}}), "recovery=none,safe", "-m"
    )
    prices = write("shop/prices.py", "EACH = 3  # dearer")
    windtunnel("resume", done.folder.path)  # Nothing is left to run.
    cut(done.arms["safe"], 0)  # So only the other arm has trials from before the edit.
    before = done.arms["safe"].trials_file.read_bytes()
    assert f"{prices} changed after the first trials" in windtunnel("resume", done.folder.path, expect=2).err
    assert done.arms["safe"].trials_file.read_bytes() == before
    allowed = windtunnel("resume", done.folder.path, "--allow-edits")
    assert f"For safe: {prices} changed before a resume" in allowed.err
    assert "changed before a resume" in allowed.folder.report.read_text()


def test_a_commands_script_is_watched_and_the_data_that_it_changes_is_not(run, windtunnel, write):
    script = write("bank.py", (Path(TILL).parents[1] / "own/bank.py").read_text())
    write("bank.json", "[]")
    scenario = {"plan": [{"call": "bank.pay", "with": {"amount": 1}}], "answer": "Bought"}
    server = {"command": sys.executable, "args": ["-S", "bank.py", "bank.json"], "writes": ["pay"]}
    folder = run(purchase(scenario=scenario, servers={"bank": server}, repeats=2)).folder
    cut(folder, 1)
    windtunnel("resume", folder.path)
    cut(folder, 1)
    script.write_text(script.read_text() + "# edited")
    assert f"{script} changed" in windtunnel("resume", folder.path, expect=2).err


@pytest.mark.parametrize(
    ("file", "status"),
    [("config.yaml", 2), ("sweep.json", 2), ("0/report.html", 3), ("comparison.json", 3), ("out/report.html", 3)],
)
def test_a_full_disk_gets_a_true_message_and_status_whichever_file_meets_it(run, windtunnel, monkeypatch, file, status):
    replace = Path.replace

    def replace_unless_full(draft, target):
        if target.match(file):
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_full)
        done = run(purchase(protocol="local"), "-m", "recovery=none,safe", "hydra.sweep.dir=out", expect=status)
    assert "There is no room to write" in done.err
    assert f"{file}: No space left on device" in done.err
    if status == 3:
        windtunnel("resume", "out")
        assert len(list(Path("out").rglob("report.html"))) == 3
