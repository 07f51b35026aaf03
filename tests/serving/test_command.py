"""`serve`, from its start to its end."""

import json
import signal
import socket
import subprocess
import sys

import httpx2
import psutil
import pytest

from tests.conftest import Finished
from tests.external.support import BUYER, trial_of
from tests.serving.support import TRIP, answer, serving
from tests.support.experiments import purchase
from tests.support.listening import wait_until
from tests.support.namespace import network_namespace


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "request_", "expected"),
    [
        (["architecture=third", "protocol=mcp-stdio"], TRIP, "is booked"),
        (["scenario=enrichment", "architecture=lad"], "Who is U-105?", "Priya Raman"),
        (["scenario=hotel", "architecture=delegated", "protocol=local"], "When does the spa open?", "07:00"),
    ],
)
def test_any_scenario_and_architecture_is_served(words, request_, expected):
    with network_namespace(), serving(*words) as served:
        assert expected in str(answer(served.send(request_)))


@pytest.mark.slow
def test_a_users_own_agent_is_served(write):
    with serving(write("own.yaml", trial_of(BUYER)), "--trust") as served:
        assert answer(served.send("Buy 3 bolts.")) == "Bought 3 for 6.0"


@pytest.mark.slow
def test_a_served_agent_is_found_by_mdns(spawn):
    words = ["scenario=hotel", "architecture=lad", "architecture.consent=all", "~servers.concierge", "concurrency=32"]
    hotel = ["concierge", "scenario=hotel", "protocol=a2a", "port=8001", "serve.network.ssid=Guests"]
    with network_namespace(), serving(*hotel, advertise=True):
        assert httpx2.get("http://127.0.0.1:8001/.well-known/lad/agents").json()["network"] == {"ssid": "Guests"}
        process = spawn(*words, "architecture.browse_seconds=2", "cases=[spa-hours]")
        out, err = process.communicate(timeout=120)
    assert process.returncode == 0, out + err
    [trial] = Finished(0, out, err).trials
    [discovery] = [event for event in trial.events if event.type == "discovery"]
    assert (discovery.mechanism, discovery.found[0][:17]) == ("mdns", "grand_azure_hotel")
    assert "07:00" in str(trial.answer)


@pytest.mark.slow
def test_a_service_on_stdio_answers_and_ends_with_its_input(run, write):
    arguments = ["-m", "runner", "serve", "till", str(write("till.yaml", purchase())), "--trust", "protocol=mcp-stdio"]
    checks = [{"name": "bought", "assert": "answer == 'Bought 3 for 6.0'"}]
    servers = {"till": {"command": sys.executable, "args": arguments}}
    assert run(purchase(scenario={"checks": checks}, servers=servers)).metrics["success_rate"] == 1
    assert subprocess.run([sys.executable, *arguments], input=b"", capture_output=True, timeout=60).returncode == 0


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["bookng"], "Did you mean 'booking'?"),
        (["visit"], "There is no service 'visit'"),
        (["booking", "protocol=local"], "no wire"),
        (["booking", "faults=flaky"], "makes none"),
        (["mine", "servers.mine.command=cat"], "third party"),
        (["registry", "protocol=mcp-stdio"], "lists addresses"),
        (["serve.token_env=NO_SUCH_VARIABLE"], "NO_SUCH_VARIABLE is not set"),
        (["model=gpt-4o"], "OPENAI_API_KEY"),
        (["-m", "protocol=mcp,a2a"], "not a sweep"),
    ],
)
def test_what_cannot_be_served_is_refused(windtunnel, words, complaint):
    assert complaint in windtunnel("serve", *words, "port=0", expect=2).err


def test_a_port_in_use_is_refused(windtunnel):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in windtunnel("serve", f"port={taken.getsockname()[1]}", expect=2).err


def _is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_the_server(number, status, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving() as served:
        children = psutil.Process(served.process.pid).children(recursive=True)
        assert len(children) == 1 + 2 * 3  # the supervisor, and each server with its keeper
        assert any(tmp_path.glob("windtunnel-*/*/ledger.db"))
        served.process.send_signal(number)
        assert served.process.wait(60) == status
        wait_until(lambda: all(map(_is_gone, children)))
    assert not any(tmp_path.glob("windtunnel-*"))


@pytest.mark.slow
def test_ctrl_c_stops_a_service_that_waits_on_its_input(spawn):
    process = spawn("serve", "booking", "protocol=mcp-stdio", stdin=subprocess.PIPE)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), file=process.stdin, flush=True
    )
    assert json.loads(process.stdout.readline())["result"]["serverInfo"]["name"] == "booking"
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    wait_until(lambda: all(map(_is_gone, children)))
