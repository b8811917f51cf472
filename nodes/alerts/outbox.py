"""Alerts on disk, from when they are raised until the receiver has taken them."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wakeline.nodes.store import Fields
from wakeline.nodes.store.database import explained
from wakeline.nodes.store.rows import storable, to_json
from wakeline.pipeline.errors import InputError

# "WKAL": what tells an outbox from any other SQLite file.
APPLICATION_ID = 0x574B414C
# A killed worker holds its lock until its process is gone.
LOCK_S = 2
# Entry n turns format n into format n + 1.
MIGRATIONS = [
    f"""
    CREATE TABLE alerts (id TEXT PRIMARY KEY, body BLOB, tries INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX waiting ON alerts (tries) WHERE body IS NOT NULL;
    PRAGMA application_id = {APPLICATION_ID};
    """,
    "CREATE TABLE under_way (id TEXT PRIMARY KEY, time REAL NOT NULL, record TEXT NOT NULL);",
]


class Waiting(NamedTuple):
    id: str
    body: bytes
    tries: int


class Outbox:
    """A delivered alert keeps its row and loses its body, so it is never raised again. An alias is such a row too.

    `tries` orders the queue: it is 0 until the first post, and each post puts it past that of every waiting alert.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        with explained(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path, timeout=LOCK_S, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise InputError(f"{path}: the outbox cannot be opened; it should name a file") from error
        try:
            self._claim()
        except BaseException:
            self._db.close()
            raise

    def add(self, id: str, body: bytes, aliases: Sequence[str] = ()) -> bool:
        """Keep an alert, safe from a power cut. Returns False, and keeps nothing, where its id or an alias is known."""
        id, *aliases = storable(id, *aliases)
        with self._lock, explained(self._path.parent), self._db:
            if any(self._db.execute("SELECT 1 FROM alerts WHERE id = ?", [key]).fetchone() for key in (id, *aliases)):
                return False
            self._db.execute("BEGIN")
            self._db.execute("INSERT INTO alerts (id, body) VALUES (?, ?)", (id, body))
            self._db.executemany("INSERT OR IGNORE INTO alerts (id) VALUES (?)", ([alias] for alias in aliases))
            return True

    def next(self) -> Waiting | None:
        """The oldest new alert, or else each failed one in turn, so that one which is always refused holds up none."""
        with self._lock:
            sql = "SELECT id, body, tries FROM alerts WHERE body IS NOT NULL ORDER BY tries, rowid LIMIT 1"
            return next(map(Waiting._make, self._db.execute(sql).fetchall()), None)

    def tried(self, id: str, *, delivered: bool) -> None:
        """Note how a post ended."""
        with self._lock, explained(self._path.parent):
            last = "SELECT max(tries) FROM alerts WHERE body IS NOT NULL"
            sql = f"UPDATE alerts SET tries = ({last}) + 1, body = iif(?, NULL, body) WHERE id = ?"
            self._db.execute(sql, (delivered, id))

    def waiting(self) -> int:
        """How many are not delivered."""
        with self._lock:
            return int(self._db.execute("SELECT count(*) FROM alerts WHERE body IS NOT NULL").fetchone()[0])

    def keep_under_way(self, passage: Fields, time: float) -> None:
        """Keep the record of an open passage as it stood at `time`, in case its run never ends it."""
        with self._lock, explained(self._path.parent):
            self._db.execute("REPLACE INTO under_way VALUES (?, ?, ?)", storable(passage["id"], time, to_json(passage)))

    def drop_under_way(self, id: str) -> None:
        with self._lock, explained(self._path.parent):
            self._db.execute("DELETE FROM under_way WHERE id = ?", storable(id))

    def under_way(self) -> list[tuple[float, Fields]]:
        """The time and the record of each passage that is kept so."""
        with self._lock:
            rows = self._db.execute("SELECT time, record FROM under_way ORDER BY time").fetchall()
        return [(time, json.loads(record)) for time, record in rows]

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _claim(self) -> None:
        """Check the format, and keep the file locked: two nodes that shared it would post each other's alerts."""
        try:
            owner, version, tables = self._db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and owner != APPLICATION_ID:
                raise InputError(f"{self._path}: not an outbox of alerts; choose another name")
            if version > len(MIGRATIONS):
                raise InputError(f"{self._path}: outbox format {version} needs a newer Wakeline")
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT"
            )
            if scripts := MIGRATIONS[version if tables else 0 :]:
                self._db.executescript(f"BEGIN; {' '.join(scripts)} PRAGMA user_version = {len(MIGRATIONS)}; COMMIT")
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise InputError(f"{self._path}: another alert node is using this outbox; give each its own") from error
            raise InputError(f"{self._path}: this cannot serve as an outbox of alerts: {error}") from error
