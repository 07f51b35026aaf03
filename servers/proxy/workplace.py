"""Where one trial's commands run: their folder, the tap that their calls come to, and their view of the files."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path

from windtunnel.core.errors import SetupError
from windtunnel.core.processes.supervisor import remove_folder
from windtunnel.core.proxy import Unseen
from windtunnel.core.trial.setup import Setup
from windtunnel.servers.hosting.process import Child, start_command
from windtunnel.servers.proxy.interception.tap import Tap


class Workplace:
    """It is set up for the first command, and later ones find it as that one left it."""

    def __init__(
        self, setup: Setup, parent: Callable[[], Path], open_tap: Callable[[Mapping[str, str], str | None], Tap]
    ) -> None:
        """`parent` gives the folder that holds every trial's."""
        self._setup, self._parent, self._open_tap = setup, parent, open_tap
        self._stack = AsyncExitStack()
        self._tap: Tap | None = None
        self._child: Child | None = None
        self.was_killed = False
        self._launcher: Callable[[Sequence[str]], Sequence[str]] = lambda words: words

    @cached_property
    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._parent())).resolve()
        self._stack.callback(remove_folder, folder)
        return folder

    @property
    def unseen(self) -> dict[str, Unseen]:
        return self._tap.unseen if self._tap else {}

    async def start(self, words: Sequence[str], env: Mapping[str, str], cwd: str | None) -> Child:
        if self._setup.recording:  # It was recorded in the user's environment.
            path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
            env = {**os.environ, "PATH": path, **env}
        if self._tap is None:
            self._tap = await self._stack.enter_async_context(self._open_tap(env, cwd))
            if self._setup.is_isolated:
                self._isolate(self._tap, env, cwd)
        self.was_killed = False
        self._child = await start_command(self._launcher(words), {**env, **self._tap.variables}, cwd)
        return self._child

    async def kill(self) -> None:
        if self._child and not self._child.status.done():
            self.was_killed = True
            self._child.kill()
            await asyncio.wait([self._child.status])

    def _isolate(self, tap: Tap, env: Mapping[str, str], cwd: str | None) -> None:
        from windtunnel.servers.isolation.view import View, obstacle  # Only isolation needs Linux.

        if reason := obstacle():
            raise SetupError(
                f"{reason} To go on without isolation, add isolate=false to the command line. "
                "The agent can then change your files, and a client that ignores the proxy can reach real hosts."
            )
        view = View(Path(cwd or ".").resolve(), env, writable=[self.folder], hidden=[self._parent()])
        routes = tap.ways_in()
        self._stack.enter_context(view)
        self._launcher = lambda words: view.command(words, routes)

    async def close(self) -> None:
        await self._stack.aclose()
