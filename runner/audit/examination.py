"""Calling each tool twice, with a snapshot on each side, and finding out what changes by itself."""

import asyncio
import time
from collections.abc import Collection, Sequence
from itertools import takewhile

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.operation import Operation
from windtunnel.runner.audit.arguments import words_of
from windtunnel.runner.audit.snapshot import KEYS, Field, Snapshot, Source, call_counts, drift
from windtunnel.runner.audit.target import Outcome, Target
from windtunnel.runner.audit.verdicts import (
    GIVE_ARGUMENTS,
    Calls,
    Finding,
    Verdict,
    clearest,
    describe_repeat,
    quoted,
    strong,
    verdict_on_writer,
)

IDLE_SECONDS = 1.1
"""How long we watch for what changes by itself: enough for a count of seconds to move."""
IDLE_LOOKS = 5
SETTLE_SECONDS = 0.05
"""Between two looks after a call, so that a write that lands late is not put down to the next call."""
MAX_OBSERVERS = 3
"""How many resources, and how many read-only tools, are read around the first call of another."""

_REMOVING = {"delete", "remove", "drop", "clear", "reset", "purge", "cancel", "move", "rename"}
_CREATING = {"create", "new", "open", "init", "write"}


class Examination:
    def __init__(self, target: Target, writers: Sequence[str], given: Sequence[str]) -> None:
        """`writers` may be called, besides the read-only tools. Those `given` arguments keep that order."""
        self._target = target
        self._findings: dict[str, Finding] = {}
        tools = [tool for name, tool in target.tools.items() if not tool.writes or name in writers]
        usable = [tool for tool in tools if self._has_arguments(tool)]
        self._readers = sorted((tool for tool in usable if not tool.writes), key=lambda tool: bool(_required(tool)))
        self._writers = _in_order([tool for tool in usable if tool.writes], given)
        self._noise: set[Field] = set()
        self._tried: dict[str, Outcome] = {}

    async def findings(self) -> dict[str, Finding]:
        """For each tool that could be called."""
        await self._first_reads()
        building = list(takewhile(lambda tool: not _removes(tool), self._writers))
        for tool in building:
            await self._judge_writer(tool)
        if self._writers:
            await self._recheck_readers()
        for tool in self._writers[len(building) :]:
            await self._judge_writer(tool)
        for tool in self._readers:
            self._judge_reader(tool)
        return self._findings

    def _has_arguments(self, tool: Operation) -> bool:
        try:
            tool.check_arguments(self._target.arguments[tool.name])
        except Failure as failure:
            evidence = self._target.secrets(f"It was not called, because {failure}. {GIVE_ARGUMENTS}")
            self._findings[tool.name] = Finding(verdict="unknown", evidence=evidence)
        return tool.name not in self._findings

    def _record(self, tool: Operation, verdict: Verdict, evidence: str) -> None:
        finding = Finding(verdict=verdict, evidence=evidence, arguments=self._target.arguments[tool.name])
        if not tool.writes and verdict in ("safe", "repeats"):
            finding.false_hint = "readOnlyHint"
        elif tool.idempotent and verdict == "repeats":
            finding.false_hint = "idempotentHint"
        self._findings[tool.name] = finding

    def _sources(self) -> list[Source]:
        """What shows the server's state, besides its files. A tool that was caught writing is no longer one."""
        caught = {name for name, finding in self._findings.items() if finding.false_hint}
        silent = {name for name, outcome in self._tried.items() if not outcome.is_reply}
        readers = (Source(tool.name, "tool") for tool in self._readers if tool.name not in caught | silent)
        return [*self._target.resources, *readers]

    async def _first_reads(self) -> None:
        """Call each read-only tool for the first time. Some change something once only, such as marking mail read."""
        observers, seen = list(self._target.resources[:MAX_OBSERVERS]), {}
        most = len(observers) + MAX_OBSERVERS
        for tool in self._readers:
            earlier, before = await self._target.look(observers), await self._target.look(observers)
            outcome = self._tried[tool.name] = await self._target.call(tool.name)
            window = before, await self._target.look(observers)
            seen[tool] = Calls([outcome], [window], earlier.changes_to(before))
            if not outcome.is_reply:
                self._record(tool, "unknown", f"The call failed: {quoted(outcome)}")
            elif not outcome.failure and len(observers) < most:
                observers.append(Source(tool.name, "tool"))
        unstable = await self._find_writing_readers()
        for tool, calls in seen.items():
            calls.noise |= unstable | call_counts(unstable, self._target.tools, tool.name)
            # The very first call creates the files that every call then writes to.
            logs = {field.path[:1] for field in unstable if field.source.kind == "files"}
            changes = [each for each in strong(calls.changes(0)) if not (logs and _is_in(each, logs))]
            if tool.name in self._findings or not changes:
                continue
            if shown := [field for field in changes if field.source.kind != "files"]:
                change = calls.describe(0, shown)
                self._record(tool, "safe", f"After the first call, {change}. Later ones changed nothing.")
            else:
                change = calls.describe(0, changes)
                doubt = "That may be an effect, or a cache."
                self._record(tool, "unknown", f"After the first call only, {change}. {doubt}")

    async def _find_writing_readers(self) -> set[Field]:
        """If what the server shows moves while we only look, see which tool moves it. Returns all that moved."""
        unstable = self._noise = await self._watch(self._sources(), IDLE_SECONDS)
        moved = {field.source for field in strong(unstable)}
        for tool in self._readers if moved else ():
            others = [source for source in self._sources() if source != Source(tool.name, "tool")]
            # With one more tool among the looks, a count of all requests moves in the controls too.
            control = next((each for each in others if each.kind == "tool" and each not in moved), None)
            if tool.name in self._findings:
                continue
            calls = await self._call_twice(tool, [each for each in others if each in moved or each == control], set())
            if len(calls.windows) < 2:
                continue
            if repeated := strong(calls.repeated() - (set() if control else calls.log_writes(tool.name))):
                self._record(tool, "repeats", describe_repeat(calls, repeated))
                self._noise = await self._watch(self._sources(), IDLE_SECONDS)
        return unstable

    async def _recheck_readers(self) -> None:
        """Now that there is something to read, a tool that was refused may work, and one may show that it writes."""
        for tool in self._readers:
            if self._tried[tool.name].failure and tool.name not in self._findings:
                self._tried[tool.name] = await self._target.call(tool.name)
        await self._find_writing_readers()

    async def _watch(self, sources: Sequence[Source], seconds: float) -> set[Field]:
        snapshots = [await self._target.look(sources)]
        for _ in range(IDLE_LOOKS):
            await asyncio.sleep(seconds / IDLE_LOOKS)
            snapshots.append(await self._target.look(sources))
        return drift(snapshots)

    async def _call_twice(self, tool: Operation, sources: Sequence[Source], noise: set[Field] | None = None) -> Calls:
        calls, began = Calls([], [], set(self._noise if noise is None else noise)), time.monotonic()

        async def steady(first: Snapshot) -> Snapshot:
            await asyncio.sleep(SETTLE_SECONDS)
            calls.noise |= first.changes_to(second := await self._target.look(sources))
            return second

        before = await steady(await self._target.look(sources))
        calls.noise |= call_counts(calls.noise, self._target.tools, tool.name)
        for _ in range(2):
            calls.outcomes.append(outcome := await self._target.call(tool.name))
            if not outcome.is_reply:
                return calls
            calls.windows.append((before, after := await self._target.look(sources)))
            before = await steady(after)
            if outcome.failure and not calls.changes(0):
                return calls
        if calls.repeated():
            calls.noise |= await self._watch(sources, max(IDLE_SECONDS, time.monotonic() - began))
        return calls

    async def _judge_writer(self, tool: Operation) -> None:
        calls = await self._call_twice(tool, self._sources())
        self._record(tool, *verdict_on_writer(tool, calls, can_see=bool(self._sources() or self._target.roots)))

    def _judge_reader(self, tool: Operation) -> None:
        """The verdict on a read-only tool against which nothing was found."""
        if tool.name in self._findings:
            return
        if (outcome := self._tried[tool.name]).failure:
            self._record(tool, "unknown", f"It refused its arguments: {quoted(outcome)} {GIVE_ARGUMENTS}")
            return
        own = [field for field in self._noise if field.source == Source(tool.name, "tool")]
        aside = f" {clearest(own)} changes by itself, and was left out." if own else ""
        is_alone = len(self._sources()) == 1 and not self._target.roots
        seen = "It is marked read-only, and nothing else shows state." if is_alone else "Its calls changed nothing."
        self._record(tool, "read_only", seen + aside)


def _is_in(field: Field, files: Collection[tuple[str, ...]]) -> bool:
    """Whether it is in one of the files, or is the list of the folder's names."""
    return field.source.kind == "files" and (field.path[:1] in files or field.path == (KEYS,))


def _required(tool: Operation) -> Json:
    return tool.input_schema.get("required")


def _removes(tool: Operation) -> bool:
    return not _REMOVING.isdisjoint(words_of(tool.name))


def _in_order(tools: list[Operation], given: Sequence[str]) -> list[Operation]:
    """Those that create, then those that change, and last those that remove, from the part to the whole."""
    building = sorted(
        (each for each in tools if not _removes(each)), key=lambda t: _CREATING.isdisjoint(words_of(t.name))
    )
    ordered = [*building, *reversed([*filter(_removes, tools)])]
    places = [at for at, tool in enumerate(ordered) if tool.name in given]
    for at, tool in zip(places, sorted((ordered[at] for at in places), key=lambda t: given.index(t.name)), strict=True):
        ordered[at] = tool
    return ordered
