"""Reading a server's files for a snapshot: text as it is, a SQLite database as its rows, and the rest as a hash."""

import hashlib
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from windtunnel.core.base import Json
from windtunnel.core.processes.supervisor import temporary_folder
from windtunnel.runner.audit.snapshot import Source

MAX_FILES = 2000
MAX_BYTES = 2**20
"""Of text, for all files together. Past it a file is compared by its hash."""
MAX_DATABASE_BYTES = 16 * 2**20

FILES, LOGS, BINARY = Source("", "files"), Source("", "logs"), Source("", "binary")
_SKIPPED = re.compile(r"node_modules|__pycache__|\.venv|\.cache|.*-(wal|shm|journal)|.*\.(lock|pid)")
_LOG = re.compile(r"(^|[/._-])logs?($|[/._-])", re.IGNORECASE)


def read_files(roots: Mapping[str, Path]) -> dict[Source, dict[str, Json]]:
    """`roots` are files and folders, by the name to show for each."""
    found: dict[Source, dict[str, Json]] = {FILES: {}, LOGS: {}, BINARY: {}}
    room = MAX_BYTES
    for label, root in roots.items():
        for path in islice(_walk(root), MAX_FILES):
            name = str(label / path.relative_to(root))
            with suppress(OSError):  # It went while we read.
                content = _content(path, room)
                room -= len(content) if isinstance(content, str) else 0
                if isinstance(content, bytes):
                    found[BINARY][name] = f"0x{content.hex()[:12]}"
                else:
                    found[LOGS if _LOG.search(name) else FILES][name] = content
    return found


def _walk(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not _SKIPPED.fullmatch(name))
        yield from (Path(folder, name) for name in (*sorted(files), *folders) if not _SKIPPED.fullmatch(name))


def _content(path: Path, room: int) -> Json | bytes:
    """Bytes stand for a hash."""
    if path.is_symlink() or not path.is_file():
        return None
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.read(16) == b"SQLite format 3\0" and size <= MAX_DATABASE_BYTES:
            with suppress(sqlite3.Error):
                return _tables(path)
        file.seek(0)
        with suppress(UnicodeDecodeError):
            if size <= room and "\0" not in (text := file.read().decode()):
                return text
        file.seek(0)
        return hashlib.file_digest(file, "sha256").digest()


def _tables(path: Path) -> Json:
    """Its bytes change with each commit, even one that changes no row. A copy is read, so the server meets no lock."""
    with temporary_folder() as folder:
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{folder}/copy{suffix}")
        with closing(sqlite3.connect(f"{folder}/copy")) as database:
            database.row_factory = lambda cursor, row: {
                column[0]: value.hex() if isinstance(value, bytes) else value
                for column, value in zip(cursor.description, row, strict=True)
            }
            query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
            names = [row["name"] for row in database.execute(query).fetchall()]
            quoted = {name: name.replace('"', '""') for name in names}
            return {name: database.execute(f'SELECT * FROM "{each}"').fetchall() for name, each in quoted.items()}
