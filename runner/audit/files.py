"""Reading a file for a snapshot: text as it is, SQLite by its rows, a zip by its members, and the rest as a hash."""

import hashlib
import re
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from windtunnel.core.base import Json
from windtunnel.core.processes.supervisor import temporary_folder
from windtunnel.core.text import as_text
from windtunnel.runner.audit.snapshot import Source

MAX_TEXT_BYTES = 2**20
MAX_STORE_BYTES = 16 * 2**20
"""A larger database or archive is compared by its hash."""

SKIPPED_FOLDERS = ("node_modules", "__pycache__", ".venv", ".cache", ".npm")
SKIPPED = re.compile(r"(-wal|-shm|-journal|\.lock|\.pid)$")
_JOURNAL = re.compile(
    r"(?<![a-z])((change|op|ref)?logs?|journal|history|changes|revisions|seq|migrations?|telemetry)(?![a-z])",
    re.IGNORECASE,
)
_SEQUENCE, _OPERATION = re.compile(r"seq(uence)?(_\w+)?|lsn"), re.compile(r"op(eration)?(_\w+)?")


def is_journal(name: str) -> bool:
    return bool(_JOURNAL.search(name))


def read_file(name: str, path: Path, wal: Path) -> dict[Source, str]:
    """`name` is what to call it. `wal` is where its write-ahead log would be, if it is a SQLite database."""
    with suppress(OSError):  # It went while we read.
        if path.is_file() and not path.is_symlink():
            return dict(_parts(name, path, wal))
    return {}


def _parts(name: str, path: Path, wal: Path) -> list[tuple[Source, str]]:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(MAX_TEXT_BYTES + 1)
        with suppress(sqlite3.Error, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
            if head.startswith(b"SQLite format 3\0") and size <= MAX_STORE_BYTES:
                return list(_tables(name, path, wal))
            if head.startswith(b"PK\3\4"):  # Office documents are zip archives too.
                archive = zipfile.ZipFile(file)
                if sum(each.file_size for each in archive.infolist()) <= MAX_STORE_BYTES:
                    return [_content(name, each, archive.read(each)) for each in archive.namelist()]
        if size <= MAX_TEXT_BYTES:
            return [_content(name, "", head)]
        file.seek(0)
        return [_hashed(name, "", hashlib.file_digest(file, "sha256").hexdigest())]


def _content(name: str, part: str, content: bytes) -> tuple[Source, str]:
    with suppress(UnicodeDecodeError):
        if len(content) <= MAX_TEXT_BYTES and "\0" not in (text := content.decode()):
            return Source(name, "journal" if is_journal(name) else "file", part), text
    return _hashed(name, part, hashlib.sha256(content).hexdigest())


def _hashed(name: str, part: str, digest: str) -> tuple[Source, str]:
    return Source(name, "journal" if is_journal(name) else "binary", part), f"0x{digest[:12]}"


def _tables(name: str, path: Path, wal: Path) -> Iterator[tuple[Source, str]]:
    """Its bytes change with each commit, even one that changes no row. A copy is read, so the server meets no lock."""
    with temporary_folder() as folder:
        shutil.copyfile(path, folder / "copy")
        with suppress(FileNotFoundError):
            shutil.copyfile(wal, folder / "copy-wal")
        with closing(sqlite3.connect(folder / "copy")) as database:
            database.text_factory = lambda raw: raw.decode(errors="replace")
            query = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
            tables = dict(database.execute(query).fetchall())
            virtual = tuple(f"{table}_" for table, sql in tables.items() if sql.upper().startswith("CREATE VIRTUAL"))
            yield Source(name, "table"), as_text(list(tables))
            for table in tables:
                with suppress(sqlite3.OperationalError):  # It needs an extension.
                    rows = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
                    columns = [each[0] for each in rows.description]
                    # A search index keeps its own tables, which are written anew whenever a row is.
                    is_own = is_journal(table) or table.startswith(virtual) or _are_a_journals(columns)
                    records = [dict(zip(columns, map(_cell, row), strict=True)) for row in rows]
                    yield Source(name, "journal" if is_own else "table", table), as_text(records)


def _are_a_journals(columns: list[str]) -> bool:
    return all(any(pattern.fullmatch(each.lower()) for each in columns) for pattern in (_SEQUENCE, _OPERATION))


def _cell(value: Json) -> Json:
    return f"0x{hashlib.sha256(value).hexdigest()[:12]}" if isinstance(value, bytes) else value
