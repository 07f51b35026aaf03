"""No process and no temporary folder outlives its run."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from tests.runs.test_stopping import alive
from tests.support.experiments import purchase
from tests.support.listening import wait_until
from windtunnel.runner.results.folder import open_folder
from windtunnel.servers.hosting.process import start_command

HELPERS = """
import os, subprocess, sys, time
def start(script, **options):
    return subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, **options).stdout.readline().decode().strip()
stay, leave = "echo $$; exec sleep 600", "sleep 600 & echo $!"
pids = [start(stay), start(stay, process_group=0), start(stay, start_new_session=True)]
pids += [start(leave), start(leave, start_new_session=True), start(leave, env={})]
if sys.argv[1] == "adopted":
    pids.append(start(leave, start_new_session=True, env={}))
print(*pids, flush=True)
sys.stdin.readline()
sys.exit(7)
"""
AS_ON_MACOS = """
import os, socket, sys
from windtunnel.core.processes import keeper
keeper._prctl = None
kept = keeper.Keeper(lambda more: os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | more))
print(kept.keep([], 0))
"""


@pytest.mark.parametrize(("ending", "status"), [("exits", 7), ("is killed", -signal.SIGKILL)])
def test_a_commands_descendants_are_gone_when_its_status_comes_and_another_commands_are_not(ending, status):
    async def start():
        kind = "adopted" if sys.platform == "linux" else "marked"
        child = await start_command(["python", "-S", "-c", HELPERS, kind], {}, None)
        return child, [psutil.Process(int(pid)) for pid in (await child.stdout.readline()).split()]

    async def both():
        (first, its), (second, others) = await start(), await start()
        assert len(its) >= 6
        first.kill() if ending == "is killed" else first.stdin.write(b"\n")
        assert await first.status == status
        assert (any(map(alive, its)), all(map(alive, others))) == (False, True)
        await asyncio.gather(first.stop(), second.stop())
        assert not any(map(alive, others))

    asyncio.run(asyncio.wait_for(both(), 60))


@pytest.mark.parametrize("listens", [False, True])
def test_a_command_that_is_cancelled_at_any_step_of_its_start_leaves_nothing_open(listens):
    async def cancelled_after(steps):
        starting = asyncio.create_task(start_command(["cat"], {}, None, listens=listens))
        for _ in range(steps):
            await asyncio.sleep(0)
        was_cut = starting.cancel()
        await asyncio.wait([starting])
        if not was_cut:
            await starting.result().stop()
        await asyncio.sleep(0)  # A pipe closes in the loop's next round.
        return was_cut, psutil.Process().num_fds()

    async def at_each_step():
        return [await cancelled_after(steps) for steps in reversed(range(20))]

    (was_cut, after_a_whole_start), *others = asyncio.run(asyncio.wait_for(at_each_step(), 60))
    assert not was_cut
    assert max(open_files for was_cut, open_files in others if was_cut) <= after_a_whole_start


def test_where_orphans_cannot_be_adopted_they_are_found_by_their_environment():
    command = [sys.executable, "-c", AS_ON_MACOS, "-S", "-c", HELPERS, "marked"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as keeper:
        helpers = [psutil.Process(int(pid)) for pid in keeper.stdout.readline().split()]
        assert (len(helpers), keeper.communicate("\n", timeout=60)[0]) == (6, "7\n")
    wait_until(lambda: not any(map(alive, helpers)), 10)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["closed terminal", "SIGKILL"])
def test_a_run_that_is_cut_off_leaves_no_folder_and_no_running_run_in_mlflow(spawn, write, tmp_path, how):
    from mlflow import MlflowClient

    agent = ["sh", "-c", "touch began; sleep 600"]
    file = write("a.yaml", purchase(protocol="local") | {"architecture": {"command": agent}})
    (temporary := tmp_path / "tmp").mkdir()
    window, terminal = os.openpty()
    process = spawn(
        *(file, "--trust", "hydra.run.dir=out"),
        tracking=True,
        env=os.environ | {"TMPDIR": str(temporary)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    wait_until((tmp_path / "began").exists, 120)
    family = psutil.Process(process.pid).children(recursive=True)
    assert any(temporary.rglob("mcp.json"))
    if how == "SIGKILL":
        process.kill()
    os.close(window)
    assert process.wait(60) == (-signal.SIGKILL if how == "SIGKILL" else 130)
    wait_until(lambda: not any(map(alive, family)))
    assert not any(temporary.iterdir())
    logged = MlflowClient(f"sqlite:///{tmp_path}/mlruns/mlflow.db").get_run(
        open_folder(tmp_path / "out").summary().mlflow_run_id
    )
    assert logged.info.status == "KILLED"


@pytest.mark.slow
def test_servers_and_mlflow_start_as_they_must_on_macos(windtunnel, monkeypatch):
    monkeypatch.setattr("windtunnel.core.processes.supervisor.AWAITS_RECEIPT", True)
    monkeypatch.setattr("windtunnel.core.processes.supervisor.FORK_IS_SAFE", False)
    done = windtunnel("scenario=enrichment", "cases=at-home", tracking=True)
    assert done.metrics["success_rate"] == 1
    assert done.folder.summary().uploaded
