"""A command that runs under a recording is isolated."""

import os
import sys
from pathlib import Path

import pytest

from tests.interception.test_passing_on import serving
from windtunnel.servers.isolation.view import obstacle

CHARGES = 'print(call("POST", "/charges", {"cents": 500}))'
"""What is recorded."""
IGNORES_THE_PROXY = """
import glob, http.client, os, socket, sys, time
for name in list(os.environ):
    if name.lower().endswith("_proxy"):
        del os.environ[name]
def reaches(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0 and client.recv(9) == b"real"
workdir, trial = os.environ["WINDTUNNEL_WORKDIR"], os.environ["WINDTUNNEL_TRIAL"]
folders = [".", os.path.expanduser("~"), "/tmp", workdir]
for folder in folders:
    open(f"{folder}/{trial}.cell", "w").close()
open("notes", "a").write(" changed")
client = http.client.HTTPConnection(os.environ["SHOP_URL"].removeprefix("http://"))
client.request("POST", "/charges", '{"cents": 500}', {"content-type": "application/json"})
status = client.getresponse().status
time.sleep(0.3)
searched = [*folders, f"{workdir}/../../*/workdir"]
seen = {os.path.basename(path) for folder in searched for path in glob.glob(f"{folder}/*.cell")}
print(status, seen == {f"{trial}.cell"}, open("notes").read(), *map(reaches, map(int, sys.argv[1:])))
"""


@pytest.mark.slow
@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
def test_an_agent_that_ignores_the_proxy_reaches_no_host_and_changes_no_file(
    windtunnel, write, tmp_path, record, world
):
    os.environ["HOME"] = str(write("home/.profile", "").parent)
    record(CHARGES)
    notes, reached = write("notes", "mine"), []
    write("agent.py", IGNORES_THE_PROXY)

    def real(name):
        return serving(lambda client: (reached.append(name), client.sendall(b"real")))

    with real("host") as host, real("database") as database:
        command = f"architecture.command=[{sys.executable},-I,agent.py,'{host}','{database}']"
        words = command, f"pass=['127.0.0.1:{database}']", "repeats=2", "concurrency=2"
        trials = windtunnel("agent.windtunnel.yaml", "--trust", *words).trials
    assert [trial.answer for trial in trials] == ["200 True mine changed False True"] * 2
    assert [len(trial.effects) for trial in trials] == [1, 1]
    assert (world.log, reached, notes.read_text()) == ([], ["database"] * 2, "mine")
    assert not [
        *tmp_path.rglob("*.cell"),
        *(path for each in trials for path in Path("/tmp").glob(f"{each.request_id}*")),
    ]


def test_only_the_command_line_turns_isolation_off(windtunnel, record, monkeypatch):
    record(CHARGES)
    monkeypatch.setattr("windtunnel.servers.isolation.view.obstacle", lambda: "Not on this system.")
    refusal = windtunnel("agent.windtunnel.yaml", "--trust", expect=2).err
    assert "Not on this system. To go on without isolation, add isolate=false" in " ".join(refusal.split())
    assert windtunnel("agent.windtunnel.yaml", "--trust", "isolate=false").trials[0].passed
    given = Path("agent.windtunnel.yaml").read_text()
    for line in ("isolate: false", "sweep: {isolate: [false]}"):
        Path("agent.windtunnel.yaml").write_text(f"{given}\n{line}\n")
        assert "only the command line" in " ".join(windtunnel("agent.windtunnel.yaml", "--trust", expect=2).err.split())
