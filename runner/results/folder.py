"""A run's folder and a sweep's folder: the only code that knows their files."""

import errno
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import yaml
from filelock import FileLock, Timeout
from pydantic import ValidationError

from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.runner.results import older
from windtunnel.runner.results.records import FORMAT, Summary, SweepSummary, TrialRecord

Stored = TypeVar("Stored", Summary, SweepSummary)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft that takes the file's place once it is whole, so that a crash never leaves half of it."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def lack_of_room(error: BaseException) -> str | None:
    """The message for an error that means a full disk, a spent quota or a limit on a file's size."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"There is no room to write {error.filename or 'the results'}: {error.strerror}."
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return f"The ledger can't be written: {error}. The disk may be full."
    return None


def _read(path: Path, model: type[Stored]) -> Stored:
    try:
        stored = model.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise SetupError(f"{path} can't be read: {error}") from None
    if stored.format > FORMAT:
        raise SetupError(f"{path} has format {stored.format}, which a newer Windtunnel wrote. Upgrade to open it.")
    return stored


@dataclass(frozen=True)
class _Folder:
    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system drops the lock when its process dies, however that happens."""
        try:
            held = FileLock(self.path / ".lock", blocking=False).acquire()
        except Timeout:
            raise SetupError(f"{self.path} is still being written by another process.") from None
        with held:
            yield


class RunFolder(_Folder):
    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def trials_file(self) -> Path:
        return self.path / "trials.jsonl"

    @property
    def overloaded_file(self) -> Path:
        """The trials that `resume` took out of `trials_file`, to run them again."""
        return self.path / "overloaded.jsonl"

    @property
    def ledger_file(self) -> Path:
        return self.path / "ledger.db"

    @property
    def fault_map_file(self) -> Path:
        """Only `explore` writes one."""
        return self.path / "explore.json"

    def config(self) -> dict[str, Json]:
        """The saved config as plain data, for display and comparison. Nothing in it is resolved or run."""
        try:
            return dict(yaml.load(self.config_file.read_bytes(), yaml.CSafeLoader))
        except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
            raise SetupError(f"{self.config_file} can't be read: {error}") from None

    def summary(self) -> Summary:
        summary = _read(self.path / "summary.json", Summary)
        if "caveats" not in summary.model_fields_set and self.config_file.exists():
            older.complete_summary(summary, self.config())
        return summary

    def save(self, summary: Summary) -> None:
        write_whole(self.path / "summary.json", summary.model_dump_json(indent=2) + "\n")

    def lacks_trials(self, summary: Summary) -> bool:
        """Whether the summary counts trials that are not on disk, as in a copy that was cut off."""
        stored = 0
        with suppress(FileNotFoundError), self.trials_file.open("rb") as lines:
            stored = sum(line.endswith(b"\n") and not line.isspace() for line in lines)
        return stored < summary.metrics.get("trials", 0)

    def trials(self) -> Iterator[TrialRecord]:
        """The finished trials, one at a time. A last line that was never ended is not one."""
        if not self.trials_file.exists():
            return
        with self.trials_file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.endswith(b"\n") and line.strip():
                    try:
                        yield older.complete_trial(TrialRecord.model_validate_json(line))
                    except ValidationError as error:
                        problem = error.errors()[0]["msg"]
                        raise SetupError(f"{self.trials_file}, line {number}, is damaged: {problem}") from None

    def runs(self) -> list["RunFolder"]:
        return [self]

    def sweep(self) -> "SweepFolder | None":
        """The sweep that this run is an arm of."""
        parent = SweepFolder(self.path.parent)
        return parent if (parent.path / "sweep.json").is_file() and self in parent.runs() else None


class SweepFolder(_Folder):
    def summary(self) -> SweepSummary:
        return _read(self.path / "sweep.json", SweepSummary)

    def save(self, summary: SweepSummary) -> None:
        write_whole(self.path / "sweep.json", summary.model_dump_json(indent=2) + "\n")

    def runs(self) -> list[RunFolder]:
        return [RunFolder(self.path / job) for job in self.summary().jobs]


def new_folder(kind: str, chosen: Path | None = None) -> Path:
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}-{secrets.token_hex(2)}"
    path = (chosen or Path("logs", re.sub(r"[^\w-]", "_", kind), name)).resolve()
    if (path / "summary.json").exists() or (path / "sweep.json").exists():
        raise SetupError(f"{path} already holds results. Choose another folder, or resume that one.")
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Can't create {path}: {error.strerror}.") from None
    return path


def open_folder(path: Path) -> RunFolder | SweepFolder:
    if (path / "sweep.json").is_file():
        return SweepFolder(path.resolve())
    if (path / "summary.json").is_file():
        return RunFolder(path.resolve())
    raise SetupError(f"{path} is not the folder of a run or a sweep: it has no summary.json or sweep.json.")
