"""A supervised child process, as the event loop sees it."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

from windtunnel.core.link import MAX_MESSAGE_BYTES
from windtunnel.core.processes import supervisor

STDERR_TAIL_BYTES = 16_000
"""Enough for a framework's traceback."""
REPORTED_CHARS = 2000
GRACE_SECONDS = 1
"""For a command to end by itself once its input is closed."""
TERM_SECONDS = 5
"""The time between SIGTERM and SIGKILL. `docker run` needs the time to stop its container."""
INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER")
"""All that a third party's server sees of the environment, besides its own `env`. Keys stay with us."""


class Child:
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    status: asyncio.Task[int]
    """Its exit status, or minus the signal that killed it."""

    def __init__(self, parent_socket: socket.socket, grace: float) -> None:
        self._socket = parent_socket
        self._grace = grace
        self.on_stderr: Callable[[bytes], None] = lambda _: None
        self._tail = b""
        self._pipes: list[asyncio.BaseTransport] = []

    @classmethod
    async def start(
        cls,
        job: Callable[..., object],
        *,
        descriptors: Sequence[int] = (),
        modules: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        grace: float = 0,
        term_seconds: float = 0,
    ) -> Self:
        (its_in, stdin), (stdout, its_out), (stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
        theirs = [its_in, its_out, its_err]
        parent_socket = supervisor.launch(
            job, theirs, descriptors=descriptors, modules=modules, env=env, cwd=cwd, term_seconds=term_seconds
        )
        child = cls(parent_socket, grace)
        for descriptor in theirs:
            os.close(descriptor)
        connecting = asyncio.create_task(child._connect(stdin, stdout, stderr))
        try:
            await asyncio.shield(connecting)
        except asyncio.CancelledError:  # The process has begun, and nobody else will get to stop it.
            await connecting
            await child.stop()
            raise
        return child

    async def _connect(self, stdin: int, stdout: int, stderr: int) -> None:
        loop = asyncio.get_running_loop()
        pipe, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, os.fdopen(stdin, "wb", 0))
        self.stdin = asyncio.StreamWriter(pipe, protocol, None, loop)
        self.stdout = await self._reader(stdout)
        self.status = asyncio.create_task(self._watch(await self._reader(stderr)))

    async def _reader(self, descriptor: int) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(MAX_MESSAGE_BYTES)
        protocol = partial(asyncio.StreamReaderProtocol, reader)
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(protocol, os.fdopen(descriptor, "rb", 0))
        self._pipes.append(pipe)
        return reader

    async def _watch(self, stderr: asyncio.StreamReader) -> int:
        async def keep_tail() -> None:
            while chunk := await stderr.read(2**16):
                self.on_stderr(chunk)
                self._tail += chunk
                if len(self._tail) > STDERR_TAIL_BYTES:  # The ellipsis lets a secret that is cut here be recognised.
                    self._tail = b"..." + self._tail[-STDERR_TAIL_BYTES:]

        self._socket.setblocking(False)
        reading = asyncio.create_task(keep_tail())
        try:
            said = await asyncio.get_running_loop().sock_recv(self._socket, 16)
            await asyncio.wait([reading], timeout=GRACE_SECONDS)
        finally:
            reading.cancel()
        return int(said) if said else -signal.SIGKILL

    def kill(self) -> None:
        """SIGKILL for it and all that it started, in any session. `status` is done once they are all gone."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    async def stop(self) -> None:
        try:
            self.stdin.close()
            if self._grace:
                await asyncio.wait([self.status], timeout=self._grace)
            self.kill()
            await asyncio.wait([self.status])
        finally:
            self.status.cancel()
            self._socket.close()
            for pipe in self._pipes:
                pipe.close()

    def stderr_tail(self) -> str:
        return self._tail.decode(errors="replace").strip()

    async def exit_report(self) -> str:
        await asyncio.wait([self.status], timeout=GRACE_SECONDS)
        ending = "it closed its output"
        if self.status.done() and not self.status.cancelled():
            status = self.status.result()
            ending = f"it exited with status {status}" if status >= 0 else f"it was killed by signal {-status}"
        stderr = self.stderr_tail()
        stderr = f"...{stderr[-REPORTED_CHARS:]}" if len(stderr) > REPORTED_CHARS else stderr
        return f"{ending}. Its standard error ends:\n{stderr}" if stderr else ending


async def start_command(
    words: Sequence[str], env: Mapping[str, str], cwd: str | None, *, listens: bool = False
) -> Child:
    """Run a program with `env` and the INHERITED variables. No shell reads the words.

    One that `listens` on a port takes no notice of its input, so it is stopped by SIGTERM, and its output is a log.
    """
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    # `python` means ours, with the SDKs, unless the user has activated another environment.
    path = [str(Path(sys.executable).parent), inherited.get("PATH", os.defpath)]
    inherited["PATH"] = os.pathsep.join(reversed(path) if os.environ.keys() & {"VIRTUAL_ENV", "CONDA_PREFIX"} else path)
    start = partial(Child.start, partial(_execute, list(words), listens), env={**inherited, **env}, cwd=cwd)
    return await (start(term_seconds=TERM_SECONDS) if listens else start(grace=GRACE_SECONDS))


def _execute(words: list[str], logs_output: bool) -> NoReturn:
    if logs_output:
        os.dup2(2, 1)  # Nobody would read it, and the server would block on the full pipe.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        hint = ". No shell reads a command, so put the arguments in args" if " " in words[0] else ""
        raise OSError(f"can't run {words[0]}: {error.strerror}{hint}") from None
