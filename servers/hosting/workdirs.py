"""The folders that servers know as `{{ workdir }}`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from windtunnel.core.processes import supervisor
from windtunnel.core.processes.files import copy_files
from windtunnel.core.settings.server import Server


class Workdirs:
    def __init__(self, servers: Mapping[str, Server], within: "Workdirs | None" = None) -> None:
        self._folder: Path | None = None
        self._within = within
        try:
            self.servers = {name: self._prepared(name, server) for name, server in servers.items()}
            """Each with its own folder in place of the placeholder."""
        except BaseException:
            self.remove()
            raise

    def _prepared(self, name: str, server: Server) -> Server:
        if not server.uses_workdir:
            return server
        parent = self._within._folder if self._within else None
        self._folder = self._folder or Path(tempfile.mkdtemp(dir=parent or supervisor.scratch_folder()))
        workdir = Path(tempfile.mkdtemp(dir=self._folder))
        if server.files:
            copy_files(server.files, workdir, f"servers.{name}.files")
        return server.in_workdir(workdir)

    def remove(self) -> None:
        if self._folder:
            supervisor.remove_folder(self._folder)
