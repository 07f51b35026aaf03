"""The server under audit: where it is, and calling it and looking at it."""

import asyncio
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from windtunnel.components.protocols.mcp.link import McpLink
from windtunnel.core.base import Json
from windtunnel.core.blanking import Secrets
from windtunnel.core.errors import TRANSIENT, Failure, SetupError
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.link import Envelope
from windtunnel.core.network import Network
from windtunnel.core.operation import Operation
from windtunnel.core.settings.server import Server
from windtunnel.core.trial.state import new_token
from windtunnel.core.wire.flow import Flow, carrying
from windtunnel.runner.audit.files import read_files
from windtunnel.runner.audit.snapshot import Snapshot, Source
from windtunnel.servers.placement import outside_address

CALL_SECONDS = 30
MAX_RESOURCES = 20


@dataclass(frozen=True)
class Outcome:
    """How a call ended."""

    text: str
    failure: Failure | None = None

    @property
    def is_reply(self) -> bool:
        """It is the server's own answer, be it a result or a refusal."""
        return not (self.failure and self.failure.kind in TRANSIENT)


@dataclass
class Target:
    name: str
    server: Server
    scratch: Path
    secrets: Secrets
    network: Network
    tools: dict[str, Operation] = field(default_factory=dict)
    resources: list[Source] = field(default_factory=list)
    named_paths: dict[str, Path] = field(default_factory=dict)
    """What exists outside the scratch folder and is named in the command's arguments, by the word that names it."""
    arguments: dict[str, Json] = field(default_factory=dict)
    """By tool."""

    def __post_init__(self) -> None:
        self._address = outside_address(self.name, self._in_scratch() if self.server.command else self.server)
        self._token = new_token()

    def _in_scratch(self) -> Server:
        """The command as it must be spelled to start in the scratch folder."""
        server, names = self.server, {"workdir": str(self.scratch)}
        origin = Path(server.cwd or "").absolute()
        args = [
            word if before == "-m" else self._absolute(word, origin)
            for before, word in zip(["", *server.args], server.args, strict=False)
        ]
        command = str(origin / str(server.command)) if os.sep in str(server.command) else server.command
        env = ({"PYTHONPATH": str(origin)} if "-m" in args else {}) | server.env
        moved = {"command": command, "args": args, "env": env, "cwd": str(self.scratch)}
        return server.model_copy(update=fill(moved, names))

    def _absolute(self, word: str, origin: Path) -> str:
        """`.` stays, and so means the scratch folder."""
        option = re.match(r"[\w-]+=", word)
        head, name = (option[0], word[option.end() :]) if option else ("", word)
        if os.path.normpath(name) == "." or not os.access(path := origin / name, os.F_OK):
            return word
        self.named_paths[name] = path
        return f"{head}{path}"

    async def connect(self) -> None:
        try:
            link, tools = await self.network.open(self._address)
        except Failure as failure:
            verb = "start in a scratch folder" if self.server.command else "answer"
            raise SetupError(self.secrets(f"The server did not {verb}: {failure}")) from None
        assert isinstance(link, McpLink)
        self._link, self.tools = link, dict(tools)
        self.resources = [Source(uri, "resource") for uri in (await link.resources())[:MAX_RESOURCES]]

    @property
    def roots(self) -> Mapping[str, Path]:
        return {"": self.scratch, **self.named_paths} if self.server.command else {}

    async def call(self, tool: str) -> Outcome:
        return await self._ask(Source(tool, "tool"))

    async def _ask(self, source: Source) -> Outcome:
        try:
            await self.network.open(self._address)
            with carrying(Flow()) as flow:
                async with asyncio.timeout(CALL_SECONDS):
                    if source.kind == "resource":
                        return Outcome(self.secrets(await self._link.read_resource(source.name)))
                    await self._link.call(source.name, self.arguments[source.name], Envelope(trial=self._token))
        except TimeoutError:
            return Outcome(f"no reply in {CALL_SECONDS} s", Failure("timeout", ""))
        except Failure as failure:
            return Outcome(self.secrets(str(failure)), failure)
        assert flow.reply
        return Outcome(self.secrets(flow.reply.text))

    async def look(self, sources: Iterable[Source]) -> Snapshot:
        """The files, and then what these tools and resources show. A refusal, such as "not found", shows state too."""
        snapshot = Snapshot()
        for source, files in read_files(self.roots).items():
            snapshot.add(source, self.secrets.blank(files))
        for source in sources:
            if (outcome := await self._ask(source)).is_reply:
                snapshot.add(source, outcome.text)
        return snapshot
