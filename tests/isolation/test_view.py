"""An isolated program tries to write to and reach what each test has set up."""

import os
import pwd
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.listening import wait_until
from windtunnel.servers.isolation.view import View, obstacle

pytestmark = pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))

PYTHON = [sys.executable, "-I", "-S", "-c"]
CONNECT = """
import socket, sys
for address in eval(sys.argv[1]):
    try:
        if isinstance(address, str):
            (client := socket.socket(socket.AF_UNIX)).connect(address)
        else:
            client = socket.create_connection(address)
        client.sendall(b"hello")
        client.shutdown(socket.SHUT_WR)
        print(client.makefile().read())
    except OSError as error:
        print("reset" if isinstance(error, ConnectionResetError) else "unreachable")
"""


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "my project, v:2").mkdir()
    (folder / "notes").write_text("real")
    return folder


@pytest.fixture
def elsewhere():
    """A folder that is under no temporary folder."""
    with tempfile.TemporaryDirectory(dir=pwd.getpwuid(os.getuid()).pw_dir, prefix=".windtunnel-test-") as folder:
        yield Path(folder)


def shell(view, cwd, script, *words, routes=None, before=(), **options):
    command = [*before, *view.command(["sh", "-c", script, "sh", *map(str, words)], routes)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)


def changed(view):
    return {path: now and (now.read_text() if now.is_file() else "folder") for path, now in view.changes().items()}


@contextmanager
def answering(address, family=socket.AF_INET, *, reset=False):
    """A server that answers in capitals once the client has finished."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, connection.makefile("rb") as received:
                    said = received.read()
                    if reset:
                        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    else:
                        connection.sendall(said.upper())

    with socket.create_server(address, family=family) as listener:
        (thread := threading.Thread(target=serve)).start()
        try:
            yield listener.getsockname()
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_writes_are_thrown_away_refused_or_real_by_where_they_go(project, tmp_path, elsewhere):
    home, workdir = elsewhere / "home", elsewhere / "workdir"
    for folder in (home, workdir, project / "old", project / "remade"):
        folder.mkdir()
        (folder / "kept").write_text("real")
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    script = """echo -n new > notes; echo -n new > ~/kept; echo -n new > "$1/temporary"; echo -n new > "$2/workdir/kept"
        rm -r old remade; mkdir remade made; : >> ~/kept; echo new > "$2/refused" || echo refused"""
    with View(project, env, writable=[workdir]) as view:
        assert shell(view, project, script, tmp_path, elsewhere, env=env).stdout == "refused\n"
        assert changed(view) == {
            project / "notes": "new",
            home / "kept": "new",
            tmp_path / "temporary": "new",
            project / "old": None,
            project / "remade/kept": None,
            project / "made": "folder",
        }
    assert {each.read_text() for each in (project / "notes", home / "kept", *project.glob("*/kept"))} == {"real"}
    assert (workdir / "kept").read_text() == "new"
    assert {*elsewhere.iterdir(), *tmp_path.iterdir()} == {home, workdir, project}


def test_a_view_lasts_from_one_command_to_the_next_and_no_other_sees_it(project, tmp_path):
    ours, theirs = tmp_path / "workdirs/ours", tmp_path / "workdirs/theirs"
    for folder in (ours, theirs):
        folder.mkdir(parents=True)
    with View(project) as first, View(project, writable=[ours], hidden=[ours.parent]) as second:
        shell(first, project, "echo changed > notes")
        assert shell(first, project, "cat notes").stdout == "changed\n"
        stored = first.changes()[project / "notes"]
        assert shell(second, project, 'cat notes "$1"; ls "$2"', stored, ours.parent).stdout == "realours\n"
    assert not stored.exists()


def test_a_view_can_begin_with_part_of_anothers_changes(project):
    with View(project) as first, View(project) as second:
        shell(first, project, "mkdir cache; echo fetched > cache/file; echo changed > notes")
        second.take_from(first, [project / "cache", project / "absent"])
        assert shell(second, project, "cat cache/file notes; rm cache/file").stdout == "fetched\nreal"
        assert changed(first)[project / "cache/file"] == "fetched\n"
        assert list(first.changes(skip=lambda path: path.name == "cache")) == [project / "notes"]


def test_a_folder_with_a_mount_beneath_it_is_thrown_away_too(project):
    (project / "a disk").mkdir()
    mounted = 'mount -t tmpfs none "a disk" && echo real > "a disk/file" && "$@" && cat notes "a disk/file"'
    before = ["unshare", "-rm", "sh", "-c", mounted, "sh"]
    with View(project) as view:
        done = shell(view, project, "cat a*/file; echo -n new | tee notes a*/file > added", before=before)
        assert done.stdout == "real\nrealreal\n", done.stderr
        ours = {path: now for path, now in changed(view).items() if path.is_relative_to(project)}
        assert ours == {project / name: "new" for name in ("notes", "added", "a disk/file")}


def test_an_ordinary_user_stays_itself_and_can_write(project):
    before = ["unshare", "--map-user=1234", "--map-group=1234"]
    with View(project) as view:
        done = shell(view, project, "id -u; echo -n new > notes", routes={}, before=before)
        assert (done.stdout, changed(view)) == ("1234\n", {project / "notes": "new"}), done.stderr


def test_only_the_routes_lead_out_of_its_own_network(project, tmp_path, elsewhere):
    with ExitStack() as stack:
        listed, unlisted = (stack.enter_context(answering(("127.0.0.1", 0))) for _ in range(2))
        resetting = stack.enter_context(answering(("127.0.0.1", 0), reset=True))
        short = stack.enter_context(tempfile.TemporaryDirectory())
        paths = (f"{short}/socket", f"{elsewhere}/s", f"\0{short}")
        for path in paths:
            stack.enter_context(answering(path, socket.AF_UNIX))
        view = stack.enter_context(View(project, {"HOME": str(project)}))

        def replies(addresses, routes):
            command = view.command([*PYTHON, CONNECT, repr(addresses)], routes)
            return subprocess.check_output(command, cwd=project, text=True).split()

        moved = [("127.0.0.1", 80), ("localhost", 81), ("::1", 80), ("db.test", 80), ("192.0.2.1", 80)]
        routes = dict.fromkeys([listed, *moved], listed) | {resetting: resetting}
        assert replies(list(routes), routes) == ["HELLO"] * 6 + ["reset"]
        assert replies([unlisted, *paths], routes) == ["unreachable"] * 4
        assert replies([unlisted, *paths], None) == ["HELLO"] * 4


def test_it_has_the_callers_streams_and_environment_and_gives_its_status(project):
    with View(project) as view:
        done = shell(view, project, "cat; echo said >&2; exit 7", input="typed")
        assert (done.stdout, done.stderr, done.returncode) == ("typed", "said\n", 7)
        assert shell(view, project, "kill -TERM 0").returncode == -signal.SIGTERM
        assert subprocess.check_output(view.command([shutil.which("env")]), env={"A": "b=c"}) == b"A=b=c\n"
        missing = subprocess.run(view.command(["no-such-program"]), capture_output=True, text=True)
        assert (missing.returncode, missing.stderr) == (127, "can't run no-such-program: No such file or directory\n")


@pytest.mark.parametrize(("ending", "status"), [(None, 0), (signal.SIGTERM, 9), (signal.SIGKILL, -9)])
def test_every_process_dies_with_the_command(project, ending, status):
    script = "trap 'exit 9' TERM; setsid sleep 300 & echo started; read line"
    with View(project) as view:
        command = view.command(["sh", "-c", script])
        with subprocess.Popen(command, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            inside = psutil.Process(process.pid).children(recursive=True)
            if ending:
                process.send_signal(ending)
            else:
                os.write(process.stdin.fileno(), b"\n")
            assert process.wait() == status and len(inside) >= 3
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in inside))


def test_where_namespaces_are_refused_the_check_says_how_to_allow_them():
    refusing = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    ask = "from windtunnel.servers.isolation.view import obstacle; print(obstacle())"
    said = subprocess.check_output(["unshare", "-r", "sh", "-c", refusing, "sh", sys.executable, "-c", ask], text=True)
    assert "does not allow isolation (unshare: " in said
    assert "sudo sysctl user.max_user_namespaces=" in said or "--security-opt" in said
