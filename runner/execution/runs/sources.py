"""The user's files that a run depends on and does not save, hashed so that `resume` can tell when one was edited."""

import ast
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from windtunnel.core.base import Json
from windtunnel.core.usercode import userfile
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.results.folder import RunFolder

SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".php", ".jar"}
"""A command's other arguments may name its data, which it changes itself."""


def source_hashes(run: RunFolder, config: RunConfig) -> dict[str, str]:
    parts = [*config.servers.values(), config.registry, config.model, config.architecture, *config.scenario.checks]
    pending = [path for part in parts if part for path in _named_by(part.model_dump())]
    if isinstance(server_file := (run.config().get("servers") or {}).get("file"), str):
        pending.append(Path(server_file))
    hashes: dict[str, str] = {}
    while pending:
        with suppress(OSError, ValueError):  # Most imports, and most of a command's words, name no file here.
            if str(path := pending.pop().resolve()) not in hashes and path.is_file():
                content = path.read_bytes()
                hashes[str(path)] = hashlib.sha256(content).hexdigest()[:16]
                pending += _imported_by(path, content) if path.suffix == ".py" else ()
    return dict(sorted(hashes.items()))


def _named_by(settings: Mapping[str, Json]) -> Iterator[Path]:
    if reference := settings.get("python"):
        yield userfile.path_of(reference)
    if fixtures := settings.get("files"):
        yield from [Path(fixtures), *Path(fixtures).rglob("*")]
    if command := settings.get("command"):
        folder = Path(settings.get("cwd") or "")
        words = command if isinstance(command, list) else [command, *settings.get("args", ())]
        yield from (folder / word for word in words if Path(word).suffix in SCRIPTS)
        yield folder / words[0]
        if "-m" in words[:-1]:
            yield from _module_files(folder, [*words[words.index("-m") + 1].split("."), "__main__"])


def _imported_by(path: Path, content: bytes) -> Iterator[Path]:
    """Where its imports would be, if they are the user's own modules."""
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                within, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
                for folder in path.parents[level - 1 : level] if level else (path.parent, Path.cwd()):
                    for alias in node.names:
                        yield from _module_files(folder, f"{within}.{alias.name}".strip(".").split("."))


def _module_files(folder: Path, names: list[str]) -> Iterator[Path]:
    for name in names if names[0] != "windtunnel" else ():
        yield from (folder / f"{name}.py", folder / name / "__init__.py")
        folder /= name
