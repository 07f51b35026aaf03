import shlex

import pytest

from tests.library.test_api import LOST, NO_SERVER, small
from tests.own.test_fresh_state import fresh, paying

GATES = {"success_rate": {"min": 0.5}, "duplicate_effect_rate": {"max": 0}}


@pytest.fixture
def session(capfd, monkeypatch):
    """Run pytest in the test's folder. test_installed.py has it find the plugin by itself."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*words):
        status = pytest.main(["-p", "windtunnel.pytest_plugin", "--assert=plain", "-s", "-rA", *words])
        return status, capfd.readouterr().out

    return run


def test_each_gate_of_each_arm_is_a_test_and_a_failure_can_be_replayed(session, write, windtunnel, tmp_path):
    lost = LOST | {"rate": 1, "attempts": [1]}
    write("buy.windtunnel.yaml", small(lost, gates=GATES, sweep={"recovery": ["retry", "safe"]}))
    write("other.yaml", "not: collected")
    status, out = session("--windtunnel-trust")
    assert status == pytest.ExitCode.TESTS_FAILED
    for metric in GATES:
        assert f"FAILED buy.windtunnel.yaml::{metric}[recovery=retry]" in out
        assert f"PASSED buy.windtunnel.yaml::{metric}[recovery=safe]" in out
    assert "duplicate_effect_rate: 1 is above the maximum of 0" in out
    assert len(list(tmp_path.glob("logs/*/*"))) == 1
    replay = shlex.split(next(line for line in out.splitlines() if line.startswith("Replay:")))
    assert "ends as the recorded trial did" in windtunnel(*replay[replay.index("replay") :]).out


def test_a_gate_that_an_oracle_passed_says_so(session, write):
    write(
        "pay.windtunnel.yaml",
        paying(fresh(), model="oracle", gates={"success_rate": {"min": 1}}, tracking={"enabled": False}),
    )
    status, out = session("--windtunnel-trust", "-rN", "pay.windtunnel.yaml")
    assert status == pytest.ExitCode.OK
    assert "success_rate: These results come from an oracle" in out


@pytest.mark.parametrize(
    ("experiment", "words", "said"),
    [
        (small(), ["--windtunnel-trust"], "has no gates"),
        (small(gates=GATES), [], "run again with --windtunnel-trust"),
    ],
)
def test_a_file_that_cannot_run_or_cannot_fail_is_a_collection_error(session, write, tmp_path, experiment, words, said):
    write("buy.windtunnel.yaml", experiment)
    status, out = session(*words)
    assert (status, said in out) == (pytest.ExitCode.INTERRUPTED, True), out
    assert not (tmp_path / "logs").exists()


def test_a_misspelt_key_fails_every_gate(session, write):
    write("buy.windtunnel.yaml", small(gates=GATES, repeat=2))
    status, out = session("--windtunnel-trust")
    assert (status, "2 failed" in out, "Did you mean 'repeats'?" in out) == (pytest.ExitCode.TESTS_FAILED, True, True)


FIXTURES = """
import pytest

@pytest.fixture(scope="module", autouse=True, params=["1", "2"])
def seed(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FROM_FIXTURE", request.param)
        yield
"""


@pytest.mark.parametrize("words", [[], pytest.param(["-p", "xdist.plugin", "-n2"], marks=pytest.mark.slow)])
def test_a_file_runs_once_for_each_value_of_a_fixture_and_sees_what_that_set(session, write, tmp_path, words):
    write("conftest.py", FIXTURES)
    write("buy.windtunnel.yaml", small(gates=GATES, name="run-${oc.env:FROM_FIXTURE}", protocol="local"))
    status, out = session("--windtunnel-trust", "--import-mode=importlib", *words)
    assert (status, "4 passed" in out) == (pytest.ExitCode.OK, True), out
    assert len(list(tmp_path.glob("logs/**/summary.json"))) == 2


@pytest.mark.parametrize(
    "broken",
    [
        NO_SERVER,
        {"scenario.checks": [{"name": "broken", "assert": "1 / (effects | length - 1) > 0"}]},
    ],
)
def test_a_gate_never_passes_on_a_run_that_broke(session, write, broken):
    write("buy.windtunnel.yaml", small(gates={"success_rate": {"max": 1}}) | broken)
    status, out = session("--windtunnel-trust")
    assert (status, "can't be judged" in out) == (pytest.ExitCode.TESTS_FAILED, True), out
