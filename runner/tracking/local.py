"""A store on this machine: a SQLite file, with its artifacts in a folder beside it."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from mlflow import db
from mlflow.version import VERSION

from windtunnel.runner.tracking.store import sqlite_uri


class LocalStore:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.uri = sqlite_uri(file)
        self.artifacts = (file.parent / "artifacts").as_uri()
        self.tags = {"windtunnel.artifacts": "beside the database"}
        """They mark an experiment whose artifacts move with the store."""
        self.lock = FileLock(f"{file}.lock")
        """Two processes that set up a store at once corrupt it."""

    def prepare(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.lock:
            if self.file.exists() and self.file.stat().st_size:
                self._follow_move()
            else:
                self._create()

    def _create(self) -> None:
        """MLflow makes a database by replaying its every migration, for seconds. So a blank one is kept, to copy."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        blank = cache / "windtunnel" / f"mlflow-{VERSION}.db"
        with suppress(OSError):
            _copy_whole(blank, self.file)
            return
        with TemporaryDirectory() as folder:
            db.commands(["upgrade", sqlite_uri(draft := Path(folder, "mlflow.db"))], standalone_mode=False)
            _copy_whole(draft, self.file)
            with suppress(OSError):
                _copy_whole(draft, blank)

    def _follow_move(self) -> None:
        """This is the one place that uses MLflow's tables, because its API offers no way to do this.

        It makes the path of artifacts absolute when it creates an experiment or a run, and no call changes that path.
        Even the query is plain SQL: given a database that is not MLflow's, its client would add its tables to it.
        """
        with closing(sqlite3.connect(self.file, timeout=20)) as database, database:
            moved = database.execute(
                "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id)"
                " WHERE key = ? AND artifact_location != ?",
                (*self.tags, self.artifacts),
            ).fetchall()
            for experiment, old in moved:
                database.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
                    (old, self.artifacts, experiment),
                )
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (self.artifacts, experiment)
                )


def _copy_whole(source: Path, target: Path) -> None:
    """A process that is killed meanwhile leaves no half of a database."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, draft := target.with_name(f".{target.name}.{os.getpid()}"))
    draft.replace(target)
