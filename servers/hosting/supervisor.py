"""The supervisor: a small process that starts every child of a run and sees that none outlives it.

It imports the SDKs once and forks, so a server starts in a tenth of the time that a new interpreter takes. Each child
leads a process group, and has a socket to the runner. When that socket closes, because the runner is done with the
child or because the runner was killed, the supervisor kills the whole group. When the child ends first, the supervisor
kills what it left behind and writes its exit status to the socket.
"""

import atexit
import gc
import importlib
import io
import os
import pickle
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, NoReturn

MAX_DESCRIPTORS = 16
_SENDING = threading.Lock()
"""So that threads share one supervisor."""


def launch(
    job: Callable[..., object],
    stdio: Sequence[int],
    *,
    descriptors: Sequence[int] = (),
    modules: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
) -> socket.socket:
    """Run `job(*descriptors)` in a new process, once `modules` are imported. It lives while the socket is open."""
    ours, theirs = socket.socketpair()
    context = dict(os.environ if env is None else env), cwd or os.getcwd(), sys.path  # noqa: PTH109
    (pickler := _NotingPickler(pickled := io.BytesIO())).dump(job)
    with theirs:
        _send(
            [*modules, *pickler.modules],
            pickle.dumps((*context, pickled.getvalue())),
            [theirs.fileno(), *stdio, *descriptors],
        )
    return ours


class _NotingPickler(pickle.Pickler):
    """Notes which of our modules the job needs. The supervisor imports them once, or else each child would."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: list[str] = []

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__.startswith("windtunnel."):
            self.modules.append(value.__module__)
        return NotImplemented


def preload(*modules: str) -> None:
    """Have the supervisor import while this process does its own importing."""
    _send(modules, b"", [])


@cache
def scratch_folder(parent: str | None = None) -> str:
    """A temporary folder that the supervisor removes when this process ends, even if it is killed."""
    folder = tempfile.mkdtemp(prefix="windtunnel-", dir=parent)
    _send((), b"", [], scratch=folder)
    return folder


def _send(modules: Sequence[str], job: bytes, descriptors: Sequence[int], scratch: str | None = None) -> None:
    with _SENDING, tempfile.TemporaryFile() as request:
        pickle.dump((list(modules), job, scratch), request)
        request.seek(0)
        socket.send_fds(_channel(), [b"."], [request.fileno(), *descriptors])


@cache
def _channel() -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        # -P, or a folder where the user works could be imported in place of a library.
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)

    @atexit.register
    def end() -> None:
        ours.close()
        process.wait()

    return ours


class _Supervisor:
    def __init__(self) -> None:
        self.requests = socket.socket(fileno=os.dup(0))
        self.children: dict[int, socket.socket | None] = {}
        self.folders: list[str] = []
        self.woken, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    def run(self) -> None:
        try:
            while True:
                sockets = {parent_socket: pid for pid, parent_socket in self.children.items() if parent_socket}
                ready = _readable([self.requests, self.woken, *sockets])
                for parent_socket in sockets.keys() & ready:
                    _kill_group(sockets[parent_socket])
                    self.children[sockets[parent_socket]] = None
                    parent_socket.close()
                if self.woken in ready:
                    self.woken.recv(4096)
                    self.reap()
                if self.requests in ready and not self.take_request():
                    return
        finally:
            for pid in self.children:
                _kill_group(pid)
                os.waitpid(pid, 0)
            for folder in self.folders:
                shutil.rmtree(folder, ignore_errors=True)

    def reap(self) -> None:
        while self.children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _kill_group(ended[0])
            if parent_socket := self.children.pop(ended[0], None):
                with parent_socket, suppress(OSError):
                    parent_socket.sendall(b"%d" % os.waitstatus_to_exitcode(ended[1]))

    def take_request(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self.requests, 1, MAX_DESCRIPTORS)
        if not message:
            return False
        with open(descriptors.pop(0), "rb") as request:  # noqa: PTH123
            modules, job, scratch = pickle.load(request)
        self.folders += filter(None, [scratch])
        for module in modules:
            with suppress(Exception):  # The child meets the same error, and has a way to report it.
                importlib.import_module(module)
        if job:
            parent_socket = socket.socket(fileno=descriptors.pop(0))
            gc.freeze()  # or each child's first collection would copy all the shared pages
            if (pid := os.fork()) == 0:
                parent_socket.close()
                self.run_job(job, descriptors)
            with suppress(OSError):
                os.setpgid(pid, pid)  # Both sides do this, so that the group exists whichever runs first.
            self.children[pid] = parent_socket
            for descriptor in descriptors:
                os.close(descriptor)
        return True

    def run_job(self, job: bytes, descriptors: list[int]) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for inherited in (self.requests, self.woken, self.waker, *filter(None, self.children.values())):
                inherited.close()
            for standard, descriptor in enumerate(descriptors[:3]):
                os.dup2(descriptor, standard)
                os.close(descriptor)
            env, cwd, path, function = pickle.loads(job)
            os.environ.clear()
            os.environ.update(env)
            os.chdir(cwd)
            sys.path += [entry for entry in path if entry not in sys.path]
            pickle.loads(function)(*descriptors[3:])
            status = 0
        except BaseException as error:
            print(*traceback.format_exception_only(error), end="", file=sys.stderr, flush=True)
        finally:
            os._exit(status)


def _readable(sockets: Sequence[socket.socket]) -> list[object]:
    with selectors.PollSelector() as selector:  # select() fails on descriptors past 1023.
        for each in sockets:
            selector.register(each, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select()]


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    gc.set_threshold(20_000)  # or the collector would keep visiting the SDKs' classes
    _Supervisor().run()
    os._exit(0)  # The runner is waiting, and unloading the SDKs takes a quarter of a second.
