"""Judging a tool by what two calls of it changed.

A tool repeats its effect only if both calls changed the same field, and that field stood still whenever we only looked.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import BaseModel

from windtunnel.core.base import Json
from windtunnel.core.operation import Operation
from windtunnel.core.text import clip
from windtunnel.runner.audit.snapshot import Field, Snapshot, beyond, gains
from windtunnel.runner.audit.target import Outcome

GIVE_ARGUMENTS = "Give it arguments with --arguments."

Verdict: TypeAlias = Literal["read_only", "safe", "repeats", "unknown"]


class Finding(BaseModel):
    verdict: Verdict
    false_hint: Literal["idempotentHint", "readOnlyHint"] | None = None
    evidence: str
    hint: Literal["idempotentHint", "readOnlyHint"] | None = None
    """What the server claims."""
    arguments: Json = None
    """None if it was not called."""


@dataclass
class Calls:
    """Two calls of a tool, the snapshots on each side of each, and the fields that only the calls changed."""

    outcomes: list[Outcome]
    windows: list[tuple[Snapshot, Snapshot]]
    noise: set[Field]

    def changes(self, call: int) -> set[Field]:
        before, after = self.windows[call]
        return beyond(before.changes_to(after), self.noise)

    def repeated(self) -> set[Field]:
        first = {field.whole for field in self.changes(0)}
        return {field for field in self.changes(1) if field.whole in first}

    def log_writes(self, tool: str) -> set[Field]:
        """The changes to files in which each call left the tool's name. Such a file is a log, whatever it is called."""
        naming = [
            {each.path[:1] for each in self.changes(call) if each.source.kind == "files" and gains(*window, each, tool)}
            for call, window in enumerate(self.windows)
        ]
        changes = self.changes(0) | self.changes(1)
        return {each for each in changes if each.source.kind == "files" and each.path[:1] in naming[0] & naming[1]}

    def describe(self, call: int, fields: Collection[Field]) -> str:
        before, after = self.windows[call]
        field = clearest(fields)
        return f"{field} {before.describe_change(after, field)}"


def verdict_on_writer(tool: Operation, calls: Calls, *, can_see: bool) -> tuple[Verdict, str]:
    last = calls.outcomes[-1]
    if not last.is_reply:
        return "unknown", f"The {['first', 'second'][len(calls.outcomes) - 1]} call failed: {quoted(last)}"
    if len(calls.outcomes) == 1:
        return "unknown", f"It refused its arguments: {quoted(last)} {GIVE_ARGUMENTS}"
    first, second, repeated = calls.changes(0), calls.changes(1), calls.repeated()
    log_writes = calls.log_writes(tool.name)
    has_effect = bool(strong(first - log_writes))
    logs = [each for each in repeated if each.source.kind == "logs" or each in log_writes]
    # Where a log is all that the tool changes, the log is its effect.
    if counted := strong(repeated - log_writes) or ([] if has_effect else logs):
        return "repeats", describe_repeat(calls, counted)
    if unlike := strong(second - log_writes):
        return "unknown", f"After the second call, {calls.describe(1, unlike)}, unlike after the first."
    if not first:
        return "unknown", _nothing_seen(tool, calls, can_see=can_see)
    if second and not has_effect:
        return "unknown", f"Each call rewrote {clearest(second)}, whose content can't be compared."
    again = f"was refused: {quoted(last)}" if last.failure else "changed nothing"
    if second:
        again += f"{' It changed only' if last.failure else ' but'} {clearest(second)}, which is a log or binary"
    change = calls.describe(0, first - log_writes or first)
    return "safe", f"After the first call, {change}. The second {again.removesuffix('.')}."


def _nothing_seen(tool: Operation, calls: Calls, *, can_see: bool) -> str:
    if not can_see:
        return "The server has no read-only tool and no resource, so nothing shows what a call does."
    before, after = calls.windows[0]
    moved = strong(before.changes_to(after))
    but = f", but for {clearest(moved)}, which also changes by itself" if moved else ""
    reads = "" if tool.idempotent else " If it only reads, mark it readOnlyHint."
    return (
        f"Nothing that we can see changed{but}: it had nothing to do, or its effect is elsewhere.{reads} "
        f"It answered: {quoted(calls.outcomes[0])}"
    )


def describe_repeat(calls: Calls, repeated: Collection[Field]) -> str:
    field = clearest(repeated)
    earlier = [each for each in calls.changes(0) if each.whole == field.whole]
    before, after = calls.windows[1]
    first = calls.describe(0, [field] if field in earlier else earlier)
    return f"After the first call, {first}. After the second, it {before.describe_change(after, field)}."


def quoted(outcome: Outcome) -> str:
    return f'"{clip(" ".join(outcome.text.split()), 160).removesuffix(".")}".'


def strong(fields: Iterable[Field]) -> list[Field]:
    """Those outside logs and binary files."""
    return [field for field in fields if not field.source.is_weak]


def clearest(fields: Collection[Field]) -> Field:
    def rank(field: Field) -> tuple[object, ...]:
        return field.source.is_weak, field.source.kind == "files", bool(field.detail), len(field.path), repr(field)

    return min(fields, key=rank)
