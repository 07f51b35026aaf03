"""The consent check. Files get shared, so the user is asked about each risky value that one supplied."""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from windtunnel.core.base import Json
from windtunnel.core.errors import NotTrusted
from windtunnel.core.text import as_text, clip, printable
from windtunnel.runner.config.document import Document, KeyPath, leaves
from windtunnel.runner.config.places import is_shipped
from windtunnel.runner.config.risks import CASE_FILE, Risky, risks
from windtunnel.runner.config.secrets import masked

HOW_TO_TRUST: ContextVar[str] = ContextVar("how_to_trust", default="--trust")
"""The API and pytest each have their own way."""


@dataclass(frozen=True)
class _Origin:
    document: Document
    path: KeyPath
    """Of the value, in the file's data as it is used: a group's option is under the group's name."""

    def where(self) -> str:
        is_as_written = self.path[0] in {key.split(".")[0] for key in self.document.data}
        return self.document.where(self.path if is_as_written else self.path[1:])


@dataclass
class Consent:
    """A value is traced to a file by the value itself, so no way of spelling its key can hide it."""

    granted: bool = False
    _origins: dict[str, list[_Origin]] = field(default_factory=lambda: defaultdict(list))
    _agreed: set[str] = field(default_factory=set)

    def admit(self, document: Document, data: dict[str, Json]) -> None:
        """Note a file's values before Hydra sees them. Hydra acts on its own keys while it composes, so ask now."""
        if self.granted or is_shipped(document.path) or is_remembered(document.content):
            return
        for_hydra = []
        for path, value in leaves(data):
            origin = _Origin(document, path)
            self._origins[as_text([value])].append(origin)
            if _is_hydras(path, is_option=data.keys() != document.data.keys()):
                for_hydra.append(_line(origin, path, value, "changes how Hydra works"))
        if for_hydra:
            ask(f"{document.path} can do more than describe an experiment:", for_hydra)

    def require(self, configs: Iterable[tuple[dict[str, Json], Mapping[str, Json]]]) -> None:
        """Each is a composed config with nothing resolved, and the keys and values that the user gave for it."""
        if not self._origins:
            return
        lines = {line: origin for tree, given in configs for line, origin in self._questions(tree, given)}
        if new := [line for line in lines if line not in self._agreed]:
            files = " and ".join(dict.fromkeys(str(lines[line].document.path) for line in new))
            ask(f"{files} can do more than describe an experiment:", new)
            self._agreed.update(new)

    def _questions(self, tree: dict[str, Json], given: Mapping[str, Json]) -> Iterator[tuple[str, _Origin]]:
        users = {(path, as_text([value])) for path, value in leaves(dict(given))}
        listed = set()
        for each in sorted(risks(tree), key=lambda each: each.path[-1] == "cwd"):
            if (each.path, as_text([each.value])) in users or not (origin := self._origin(each)):
                continue
            folder = origin.document.path.resolve().parent
            if each.risk is CASE_FILE and _is_beside(each.value, folder):
                continue
            if each.path[-1] == "cwd" and each.value == str(folder) and each.path[:-1] in listed:
                continue  # Nobody wrote it: it is the default for a command that is listed already.
            listed |= {each.path[:-1], each.path[:-2]}
            yield _line(origin, each.path, each.value, each.risk.does), origin

    def _origin(self, risky: Risky) -> _Origin | None:
        """However a file set the value, it had to name the last key above it."""
        name = next(part for part in reversed(risky.path) if not part.isdecimal())
        candidates = (each for each in self._origins.get(as_text([risky.value]), ()) if name in each.path)
        return max(candidates, key=lambda each: len({*each.path} & {*risky.path}), default=None)


def _is_beside(file: str, folder: Path) -> bool:
    """Whether it could have come with a file in that folder. A hidden one, such as `.env`, is the user's own."""
    is_within = "${" not in file and Path(file).is_relative_to(folder)
    return is_within and not any(part.startswith(".") for part in Path(file).relative_to(folder).parts)


def _is_hydras(path: KeyPath, *, is_option: bool) -> bool:
    top = path[1] if path[0] == "sweep" and len(path) > 1 else path[0]
    return top.lstrip("+~").partition("/")[0] in ("hydra", "defaults") or (is_option and path[1:2] == ("defaults",))


def _line(origin: _Origin, path: KeyPath, value: Json, does: str) -> str:
    shown = "…" if {"env", "headers"} & {*path[:-1]} else clip(printable(next(masked([as_text(value)]))), 300)
    return f"{origin.where()}: {printable('.'.join(path))}: {shown}  ({does})"


def ask(heading: str, lines: list[str]) -> None:
    """Return only if the user agrees."""
    if not can_ask():
        advice = f"Read those lines, and if you trust them run again with {HOW_TO_TRUST.get()}."
        raise NotTrusted(f"{_listing(heading, lines)}\n{advice}")
    if not agrees(heading, lines, "Run it?"):
        raise NotTrusted("Nothing was run.")


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def agrees(heading: str, lines: list[str], question: str) -> bool:
    print(f"{_listing(heading, lines)}\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _listing(heading: str, lines: list[str]) -> str:
    return "\n  ".join([printable(heading), *(line if line.isprintable() else printable(line) for line in lines)])


def remember(content: bytes) -> None:
    """A config that we saved holds only what its user has already allowed, so `resume` and `replay` need not ask."""
    with suppress(OSError):
        _marker(content).parent.mkdir(parents=True, exist_ok=True)
        _marker(content).touch()


def is_remembered(content: bytes) -> bool:
    return _marker(content).exists()


def _marker(content: bytes) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    state = state if state.is_absolute() else Path.home() / ".local/state"
    return state / "windtunnel/trusted" / hashlib.sha256(content).hexdigest()
