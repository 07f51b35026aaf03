"""The ledger: what really happened, by trial. In SQLite, so any process can write and a killed one loses nothing."""

import asyncio
import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from windtunnel.core.base import Json
from windtunnel.core.blanking import LEARNED, NO_SECRETS, Secrets
from windtunnel.core.events import EVENTS, EffectEvent, Event
from windtunnel.core.patience import Span

POLL_SECONDS = 0.01

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS events (trial TEXT NOT NULL, events TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_trial ON events (trial);
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, trial TEXT NOT NULL, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS in_flight (id INTEGER PRIMARY KEY, trial TEXT NOT NULL, pid INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS ended (trial TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS slow (call TEXT PRIMARY KEY, trial TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS waits (trial TEXT NOT NULL, began REAL, until REAL, PRIMARY KEY (trial, began));
CREATE TABLE IF NOT EXISTS begun (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- or a new row could get an old one's number, and `keep_recent` discard it
    trial TEXT NOT NULL, key TEXT, effect TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS begun_by_trial ON begun (trial);
CREATE INDEX IF NOT EXISTS begun_by_key ON begun (key);
"""


class Ledger:
    """The file holds only a mark where a secret was. The run's own processes put it back, for checks and replays."""

    def __init__(self, path: Path, secrets: Secrets = NO_SECRETS, *, create: bool = False) -> None:
        self._hide, self._reveal = secrets.hide, secrets.reveal
        self._db = sqlite3.connect(path, timeout=30)
        self._db.execute("PRAGMA synchronous = OFF")  # It must outlive a process, not a power cut.
        self._db.execute("PRAGMA secure_delete = ON")  # A deleted row may hold a secret that was learned later.
        if create:
            self._db.executescript(_SCHEMA)

    def begin(self, trial: str, effect: EffectEvent, key: str | None) -> int | None:
        """Note a write before it runs. Unless `write` settles the note, the write's outcome is unknown."""
        note = self._hide(effect.model_copy(update={"unknown": "it did not finish"}).model_dump_json())
        with self._db:
            row = trial, key, note
            return self._db.execute("INSERT INTO begun (trial, key, effect) VALUES (?, ?, ?)", row).lastrowid

    def broke(self, note: int | None, error: str) -> None:
        with self._db:
            for (effect,) in self._db.execute("SELECT effect FROM begun WHERE rowid = ?", (note,)).fetchall():
                broken = json.dumps(json.loads(self._reveal(effect)) | {"unknown": f"it raised {error}"})
                self._db.execute("UPDATE begun SET effect = ? WHERE rowid = ?", (self._hide(broken), note))

    def has_begun(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM begun WHERE key = ?", (key,)).fetchone() is not None

    def write(
        self,
        trial: str,
        events: Sequence[Event],
        key: str | None = None,
        reply: Json = None,
        settles: int | None = None,
    ) -> int | None:
        """Events and the reply to an idempotency key land together or not at all. Returns the row of the events."""
        written = None
        with self._db:
            if settles:
                self._db.execute("DELETE FROM begun WHERE rowid = ?", (settles,))
            if events:
                batch = self._hide(EVENTS.dump_json(list(events)).decode())
                written = self._db.execute("INSERT INTO events VALUES (?, ?)", (trial, batch)).lastrowid
            if key:
                row = (key, trial, self._hide(json.dumps(reply)))
                self._db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", row)
        return written

    def rewrite(self, row: int | None, events: Sequence[Event]) -> None:
        with self._db:
            batch = self._hide(EVENTS.dump_json(list(events)).decode())
            self._db.execute("UPDATE events SET events = ? WHERE rowid = ?", (batch, row))

    def events(self, trial: str) -> list[Event]:
        rows = self._db.execute("SELECT events FROM events WHERE trial = ? ORDER BY rowid", (trial,)).fetchall()
        return [event for (batch,) in rows for event in EVENTS.validate_json(self._reveal(batch))]

    def replies(self, key: str) -> list[Json]:
        """The reply already given to this key, as a list of one or none, since a reply may itself be null."""
        rows = self._db.execute("SELECT reply FROM replies WHERE key = ?", (key,))
        return [json.loads(self._reveal(reply)) for (reply,) in rows]

    def note_slow(self, trial: str, call: str | None) -> None:
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO slow VALUES (?, ?)", (call, trial))

    def was_slow(self, call: str) -> bool:
        """Whether the operation itself took much of the call's time."""
        return self._db.execute("SELECT 1 FROM slow WHERE call = ?", (call,)).fetchone() is not None

    def note_wait(self, trial: str, span: Span) -> None:
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO waits VALUES (?, ?, ?)", (trial, *span))

    def waits(self, trial: str) -> list[Span]:
        return self._db.execute("SELECT began, until FROM waits WHERE trial = ?", (trial,)).fetchall()

    @contextmanager
    def in_flight(self, trial: str) -> Iterator[None]:
        with self._db:
            row = self._db.execute("INSERT INTO in_flight (trial, pid) VALUES (?, ?)", (trial, os.getpid())).lastrowid
        try:
            yield
        finally:
            with self._db:
                self._db.execute("DELETE FROM in_flight WHERE id = ?", (row,))

    async def settled(self, trial: str, seconds: float) -> list[Event]:
        """The trial's events, once no living process is still at work on it.

        Past the deadline a write that is still running is of unknown outcome. Any other work raises TimeoutError.
        """
        query = "SELECT pid FROM in_flight WHERE trial = ?"
        try:
            async with asyncio.timeout(seconds):
                while any(psutil.pid_exists(pid) for (pid,) in self._db.execute(query, (trial,)).fetchall()):
                    with self._db:
                        self._db.execute("INSERT OR IGNORE INTO ended VALUES (?)", (trial,))
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            if not self._unknown(trial):
                raise
        with self._db:
            self._db.execute("BEGIN")  # A write that ends between the two reads must be in just one of them.
            return [*self.events(trial), *self._unknown(trial)]

    async def until_ended(self, trial: str, seconds: float) -> None:
        """For work in flight: wait until the trial is to be graded, or for this long if nobody grades it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._db.execute("SELECT 1 FROM ended WHERE trial = ?", (trial,)).fetchall():
                    await asyncio.sleep(POLL_SECONDS)

    def _unknown(self, trial: str) -> list[EffectEvent]:
        rows = self._db.execute("SELECT effect FROM begun WHERE trial = ? ORDER BY rowid", (trial,)).fetchall()
        return [EffectEvent.model_validate_json(self._reveal(effect)) for (effect,) in rows]

    def keep_only(self, trials: Collection[str]) -> None:
        """Discard what trials that never finished left behind."""
        self._db.create_function("kept", 1, trials.__contains__)
        with self._db:
            for table in ("events", "replies", "in_flight", "ended", "slow", "waits", "begun"):
                self._db.execute(f"DELETE FROM {table} WHERE NOT kept(trial)")

    async def keep_recent(self, seconds: float) -> None:
        """Until cancelled, discard what was written between `seconds` and twice as long ago."""
        tables = ("events", "replies", "ended", "slow", "waits", "begun")
        while True:
            marks = [self._db.execute(f"SELECT max(rowid) FROM {table}").fetchone() for table in tables]
            await asyncio.sleep(seconds)
            with self._db:
                for table, mark in zip(tables, marks, strict=True):
                    self._db.execute(f"DELETE FROM {table} WHERE rowid <= ?", mark)

    def hide_learned(self) -> None:
        """A service's process does not know the credentials that only the run's own has seen on the wire."""
        if not LEARNED:
            return
        self._db.create_function("hidden", 1, self._hide)
        with self._db:
            for table, text in (("events", "events"), ("replies", "reply"), ("begun", "effect")):
                self._db.execute(f"UPDATE {table} SET {text} = hidden({text}) WHERE {text} != hidden({text})")

    def close(self) -> None:
        self._db.close()
