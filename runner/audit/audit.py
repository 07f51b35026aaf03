"""An audit from start to end: find the servers, ask, examine them, and write the results."""

import asyncio
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel

from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError, suggestion
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.network import Directory, Network
from windtunnel.core.processes.supervisor import temporary_folder
from windtunnel.core.settings.server import Server
from windtunnel.runner.audit.arguments import made_up
from windtunnel.runner.audit.examination import Examination
from windtunnel.runner.audit.target import Target
from windtunnel.runner.audit.verdicts import Finding
from windtunnel.runner.config import trust
from windtunnel.runner.config.build import validate
from windtunnel.runner.config.document import read
from windtunnel.runner.config.secrets import Scrubber, masked
from windtunnel.runner.config.server_file import SUFFIXES, read_servers

NOT_NAMED = "It was not called. Name it with --tool to have it called twice."


class Audit(BaseModel):
    """`audit.json`."""

    target: str
    tools: dict[str, Finding]
    """By name, or by `server.tool` if there are several servers."""

    @property
    def false_hints(self) -> list[str]:
        return [name for name, finding in self.tools.items() if finding.false_hint]


def audit(words: Sequence[str], globs: Sequence[str], arguments: Path | None, *, trusted: bool) -> Audit:
    given = _read_arguments(arguments) if arguments else {}
    servers, is_command = _servers(words, trusted=trusted)
    scrub, network = Scrubber(servers=servers.values()), Network(Directory())
    with ExitStack() as stack:
        scratch = stack.enter_context(temporary_folder()).resolve()
        # The loop is left in order to ask, so that Ctrl-C at the question works.
        runner = stack.enter_context(asyncio.Runner())
        stack.callback(lambda: runner.run(network.close()))
        targets = []
        for index, (name, server) in enumerate(servers.items()):
            (folder := scratch / str(index)).mkdir()
            targets.append(Target(name, server, folder, scrub, network))
            runner.run(targets[-1].connect())
        plan = _Plan(targets, globs or ["*"] * is_command, given)
        plan.check(globs)
        if not trusted:
            trust.ask("The audit calls these tools, with made-up arguments unless you give some:", [*plan.lines()])
        tools = runner.run(plan.carry_out())
    return scrub.blank(Audit(target=shlex.join(masked(words)), tools=tools))


def _servers(words: Sequence[str], *, trusted: bool) -> tuple[dict[str, Server], bool]:
    """And whether they are a command, which starts with no data of its own."""
    match words:
        case [url] if re.match(r"https?://", url):
            return {"server": validate(Server, {"url": url})}, False
        case [file] if file.lower().endswith(SUFFIXES):
            listed = read_servers(Path(file).resolve(), None, trusted=trusted)
            return {name: Server(**entry) for name, entry in listed.items()}, False
    if not words[0] or re.match(r"\w+://", words[0]):
        raise SetupError("Give one http(s) URL, one server file, or `--` and a command.")
    return {"server": Server(command=words[0], args=list(words[1:]))}, True


def _read_arguments(path: Path) -> dict[str, Json]:
    document = read(path)
    for tool, arguments in document.data.items():
        if not isinstance(arguments, dict):
            raise SetupError(f"{document.where([tool])}: {tool} must be a mapping of its arguments.")
    return document.data


class _Plan:
    """Which tools are called, and with what."""

    def __init__(self, targets: Sequence[Target], globs: Sequence[str], given: dict[str, Json]) -> None:
        self._targets = targets
        self._globs = globs
        self._given = given

    def _label(self, target: Target, tool: str) -> str:
        return f"{target.name}.{tool}" if len(self._targets) > 1 else tool

    def _writers(self, target: Target) -> list[str]:
        writers = (name for name, tool in target.tools.items() if tool.writes)
        return [name for name in writers if any(_matches(target, name, glob) for glob in self._globs)]

    def check(self, globs: Sequence[str]) -> None:
        tools = [(target, name) for target in self._targets for name in target.tools]
        if not tools:
            raise SetupError("The server has no tools to audit.")
        names = [self._label(*each) for each in tools]
        for glob in globs:
            if not any(_matches(*each, glob) for each in tools):
                raise SetupError(f"--tool {glob} matches no tool. {suggestion(glob, names)}")
        for key in self._given:
            if not any(key in _spellings(*each) for each in tools):
                raise SetupError(f"--arguments: there is no tool '{key}'. {suggestion(key, names)}")

    def lines(self) -> Iterator[str]:
        for target in self._targets:
            for name, tool in target.tools.items():
                if not tool.writes:
                    yield f"{self._label(target, name)}  (marked read-only: called many times)"
            yield from (f"{self._label(target, name)}  (may write: called twice)" for name in self._writers(target))
        for target in self._targets:
            if not target.server.command:
                yield f"{target.name} is a running server: these calls reach its real data."
                continue
            yield (
                f"{target.name} runs in a scratch folder, which is no sandbox: it can change whatever you can, "
                "such as a database, an account or a file elsewhere."
            )
            yield from (f"It was given {path}, which is outside that folder." for path in target.named_paths.values())

    async def carry_out(self) -> dict[str, Finding]:
        findings = {}
        for target in self._targets:
            given = {
                name: each
                for key, each in self._given.items()
                for name in target.tools
                if key in _spellings(target, name)
            }
            made = {name: made_up(tool) for name, tool in target.tools.items() if name not in given}
            target.arguments = made | fill(given, {"workdir": str(target.scratch)})
            found = await Examination(target, self._writers(target), list(given)).findings()
            for name, tool in target.tools.items():
                finding = found.get(name) or Finding(verdict="unknown", evidence=NOT_NAMED)
                finding.hint = "readOnlyHint" if not tool.writes else "idempotentHint" if tool.idempotent else None
                findings[self._label(target, name)] = finding
        return findings


def _spellings(target: Target, tool: str) -> tuple[str, str]:
    return tool, f"{target.name}.{tool}"


def _matches(target: Target, tool: str, glob: str) -> bool:
    """The server's name counts only where the glob has a dot, or `s*` would name every tool of `shop`."""
    return any(fnmatchcase(each, glob) for each in _spellings(target, tool)[: 1 + ("." in glob)])
