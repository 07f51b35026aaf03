import socket
from pathlib import Path

import psutil
import pytest
from pydantic import ValidationError

from tests.own.support import one_call
from windtunnel.core.settings.server import Server


def counter(port="{{ port }}", **settings):
    command = {"command": "python", "args": ["-S", str(Path(__file__).with_name("counter.py"))], "env": {"PORT": port}}
    return {"api": {"http": f"http://127.0.0.1:{port}", **command, **settings}}


def pids(what):
    return {int(path.name.partition("-")[2]) for path in Path().glob(f"{what}-*")}


@pytest.mark.parametrize(("settings", "counts"), [({}, [1, 2, 3]), ({"fresh": "trial"}, [1, 1, 1])])
def test_a_server_is_started_waited_for_and_asked_to_stop(run, settings, counts):
    experiment = one_call(counter(**settings), "api.POST /count", repeats=3, concurrency=3, recovery="none")
    assert sorted(trial.answer["posts"] for trial in run(experiment).trials) == counts
    assert pids("started") <= pids("stopped")
    assert not any(map(psutil.pid_exists, pids("stopped")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ("exit", "it exited with status 7"),
        ("exit-slowly", "it exited with status 7"),
        ("close-slowly", "it had stopped answering"),
        ("hang", "it had stopped answering"),
        ("drop", None),
        ("pause", None),
    ],
)
def test_a_server_is_started_again_before_the_next_trial_only_if_it_died_or_hung(run, monkeypatch, trouble, said):
    monkeypatch.setattr("windtunnel.servers.hosting.web_server.CHECK_SECONDS", 3)
    experiment = one_call(counter(), "api.POST /{{ inputs.path }}", recovery="none")
    experiment["scenario"]["cases"] = [
        {"name": each, "request": "Go.", "inputs": {"path": each}} for each in ("before", trouble, "after")
    ]
    finished = run(experiment)
    assert [trial.outcome for trial in finished.trials] == ["passed", "failed", "passed"]
    assert finished.trials[-1].answer == {"posts": 1 if said else 2}
    reopened = [each.rpartition("The first, ")[2] for each in finished.summary.warnings if "reopened" in each]
    assert [each.partition(".")[0] for each in reopened] == ([f"api: {said}"] if said else [])


@pytest.mark.slow
def test_a_server_is_not_started_again_for_being_busy_while_another_trial_is_under_way(run, monkeypatch, write):
    monkeypatch.setattr("windtunnel.servers.hosting.web_server.CHECK_SECONDS", 2)
    clock = (
        "import asyncio\nfrom windtunnel import Service\nservice = Service('A clock.')\n"
        "@service.operation()\nasync def wait(seconds: float) -> None:\n    'Wait.'\n    await asyncio.sleep(seconds)"
    )
    servers = counter() | {"clock": {"python": str(write("clock.py", clock))}}
    experiment = one_call(servers, "", protocol="local", recovery="none", concurrency=2)
    steps = {"slow": ("count", 0, 8), "busy": ("stall", 0.5, 0), "next": ("count", 0, 0)}
    experiment["scenario"] |= {
        "cases": [{"name": name, "request": "Go.", "inputs": {"steps": list(each)}} for name, each in steps.items()],
        "plan": [
            {"call": "clock.wait", "with": {"seconds": "{{ inputs.steps[1] }}"}},
            {"id": "got", "call": "api.POST /{{ inputs.steps[0] }}"},
            {"call": "clock.wait", "with": {"seconds": "{{ inputs.steps[2] }}"}},
        ],
    }
    finished = run(experiment, "recovery.timeout=60")
    answers = {trial.case: trial.answer for trial in finished.trials}
    assert (answers["slow"], answers["next"]) == ({"posts": 1}, {"posts": 2})
    assert "reopened" not in " ".join(finished.summary.warnings)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"args": ["-Sc", "print('no database'); raise SystemExit(3)"]}, "no database"),
        ({"args": ["-Sc", "pass"]}, "its command must stay in the foreground"),
        ({"command": "no-such-program"}, "can't run no-such-program"),
    ],
)
def test_a_server_that_does_not_start_stops_the_run_with_the_cause(run, settings, said):
    error = run(one_call(counter(**settings), "api.POST /count"), expect=2).err
    assert "The server api did not start" in error
    assert said in error


def test_what_listens_at_a_fixed_port_already_is_not_taken_for_the_server(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = run(one_call(counter(taken.getsockname()[1]), "api.POST /count"), expect=2).err
    assert "something else listens" in error
    assert not pids("started")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"url": "http://a.test:{{ port }}"}, "must stand both in url and in the args or env"),
        ({"agent": "http://a.test:1", "command": "x", "args": ["{{ port }}"]}, "must stand both in agent"),
        ({"url": "http://a.test:1", "command": "x", "fresh": "trial"}, "needs a port of its own"),
        ({"url": "http://a.test:1", "fresh": "trial"}, "unless it has a command"),
        ({"url": "http://a.test:{{ prot }}", "command": "x"}, "no valid host and port"),
        ({"url": "http://a.test", "agent": "http://a.test", "command": "x"}, "exactly one of"),
        ({"python": "a.py", "command": "x"}, "exactly one of"),
        ({"url": "http://a.test", "headers": {"X-Key": "Bearer\u00a0k"}}, "X-Key holds characters that no header can"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, said):
    with pytest.raises(ValidationError, match=said):
        Server(**keys)
