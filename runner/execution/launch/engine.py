"""The driver's side of the engine: starting it, taking its messages and its workers', and ending them all.

The engine is a child of the supervisor, and joblib's workers are its descendants, so they end with the driver
however that ends. Ray ends the tasks of a job whose process is gone.
"""

import os
import socket
import time
from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self

from rich.text import Text

from windtunnel.core.errors import SetupError
from windtunnel.core.processes import supervisor
from windtunnel.runner.config.jobs import Study
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.launch.choice import Launcher, chosen_launcher
from windtunnel.runner.execution.launch.messages import Ask, Broken
from windtunnel.runner.execution.runs.interruption import interruptions
from windtunnel.runner.terminal import say

STOP_SECONDS = 10
"""For the workers and their servers to be gone, once they are killed."""


def _work(launcher: Launcher, address: str) -> None:
    from windtunnel.runner.execution.launch.plugin import run

    run(launcher, address)


def launching(study: Study, configs: Collection[RunConfig]) -> "AbstractContextManager[Engine | None]":
    """The engine for the study's launcher, or None if these runs are best made here, one after another."""
    launcher = chosen_launcher(study, len(configs))
    return Engine(launcher, Scrubber(configs)) if launcher else nullcontext()


class Engine:
    """Entering it starts the launcher, or says why that can't be done, before anything is written."""

    def __init__(self, launcher: Launcher, scrub: Scrubber) -> None:
        self.launcher = launcher
        self._scrub = scrub
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        with ExitStack() as stack:
            # Only its owner can enter a temporary folder, and so reach the socket.
            address = str(stack.enter_context(supervisor.temporary_folder()) / "driver")
            self._listener = stack.enter_context(socket.create_server(address, family=socket.AF_UNIX, backlog=1024))
            self._output, theirs = socket.socketpair()
            stack.callback(self._wait_until_gone)
            with theirs, Path(os.devnull).open() as nothing:
                stdio = [nothing.fileno(), theirs.fileno(), theirs.fileno()]
                self._socket = stack.enter_context(supervisor.launch(partial(_work, self.launcher, address), stdio))
            self._partial_line = b""
            self._first = self._receive()
            if self._first is None:
                raise SetupError("The launcher's process ended as it started.")
            stack.enter_context(self._first[1])
            if isinstance(self._first[0], Broken):
                raise SetupError(self._first[0].problem)
            self._stack = stack.pop_all()

    def serve(self, answer: Ask) -> str:
        """Answer messages until the launcher has ended. Returns why it did, should any job be left."""
        received = self._first
        while received:
            message, sender = received
            with sender:
                if isinstance(message, Broken):
                    return message.problem
                reply = answer(message)
                with suppress(OSError):  # A worker may die at any moment.
                    sender.send(reply)
            received = self._receive()
        return "The launcher's process ended."

    def stop(self) -> None:
        self._stack.close()

    def _receive(self) -> tuple[Any, Connection] | None:
        while True:
            ready = wait([self._listener, self._output, self._socket, *interruptions()])
            if any(each in ready for each in interruptions()):
                raise KeyboardInterrupt
            if self._output in ready and (text := self._output.recv(2**16)):
                *lines, self._partial_line = (self._partial_line + text).split(b"\n")
                for line in lines:
                    say(self._scrub(Text.from_ansi(line.decode(errors="replace")).plain), stderr=True)
            elif self._listener in ready:
                sender = Connection(self._listener.accept()[0].detach())
                try:
                    return sender.recv(), sender
                except (EOFError, OSError):
                    sender.close()
            else:
                return None

    def _wait_until_gone(self) -> None:
        """Every process that could still write to a run's folder holds the other end of the output."""
        deadline = time.monotonic() + STOP_SECONDS
        with self._output:
            while (left := deadline - time.monotonic()) > 0 and wait([self._output], left) and self._output.recv(2**16):
                pass
