"""The store's database: its tables, its format version, and how it is opened."""

import atexit
import errno
import math
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

from wakeline.pipeline.disk import take_lock
from wakeline.pipeline.errors import InputError

DATABASE = "results.sqlite"
LINES = "results.jsonl"
RUN_LOCK = "run.lock"
# "WKLN": what tells a store from any other SQLite file.
APPLICATION_ID = 0x574B4C4E
# Far longer than any one transaction, so that a run and a reviewer only ever wait for each other.
BUSY_S = 60

# Entry n turns format n into format n + 1. A released entry never changes: a new format is a new entry.
MIGRATIONS: list[str] = [
    """
    CREATE TABLE position (
        only INTEGER PRIMARY KEY CHECK (only = 1), checkpoint BLOB, lines_at INTEGER NOT NULL, lines BLOB NOT NULL
    );
    INSERT INTO position VALUES (1, NULL, 0, x'');
    CREATE TABLE passages (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, sensor TEXT NOT NULL, channel INTEGER NOT NULL,
        clock INTEGER NOT NULL, time REAL NOT NULL, duration_s REAL NOT NULL, file TEXT, line_hz REAL, shaft_hz REAL,
        blades INTEGER, score REAL, level_db REAL, excess_db REAL, ais TEXT, vessel TEXT
    );
    CREATE INDEX passages_by_time ON passages (time);
    CREATE INDEX passages_open ON passages (id) WHERE state = 'open';
    CREATE TABLE passage_details (
        id TEXT PRIMARY KEY, record TEXT NOT NULL, step_hz REAL, averages REAL, waterfall_hz REAL,
        waterfall_rows INTEGER, features BLOB, spectrum BLOB, waterfall BLOB
    );
    CREATE TABLE effort (
        sensor TEXT, channel INTEGER, clock INTEGER, time REAL, until REAL NOT NULL,
        PRIMARY KEY (sensor, channel, clock, time)
    ) WITHOUT ROWID;
    CREATE TABLE levels (
        sensor TEXT, channel INTEGER, time REAL, clock INTEGER NOT NULL, duration_s REAL NOT NULL, unit TEXT NOT NULL,
        broadband_db REAL, band_63_db REAL, band_125_db REAL, PRIMARY KEY (sensor, channel, time)
    ) WITHOUT ROWID;
    CREATE TABLE records (
        type TEXT, id TEXT, sensor TEXT NOT NULL, time REAL NOT NULL, record TEXT NOT NULL, PRIMARY KEY (type, id)
    );
    CREATE INDEX records_by_time ON records (type, time);
    CREATE INDEX records_open ON records (type, time) WHERE json_extract(record, '$.state') = 'open';
    CREATE TABLE runs (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE reviews (
        id TEXT PRIMARY KEY, time REAL NOT NULL, verdict TEXT NOT NULL, shaft_hz REAL, blades INTEGER, vessel TEXT,
        note TEXT
    );
    """,
    """
    ALTER TABLE passages ADD COLUMN cues TEXT NOT NULL DEFAULT 'propeller';
    ALTER TABLE passages ADD COLUMN mmsi INTEGER;
    ALTER TABLE passages ADD COLUMN continues TEXT;
    UPDATE passages SET mmsi = (
        SELECT json_extract(record, '$.ais.mmsi') FROM passage_details d WHERE d.id = passages.id
    ) WHERE vessel IS NOT NULL;
    ALTER TABLE passage_details ADD COLUMN pictures BLOB;
    ALTER TABLE passage_details ADD COLUMN looks BLOB;
    ALTER TABLE passage_details ADD COLUMN looks_rows INTEGER;
    CREATE TABLE withdrawn (
        id TEXT PRIMARY KEY, sensor TEXT NOT NULL, channel INTEGER NOT NULL, clock INTEGER NOT NULL,
        time REAL NOT NULL, duration_s REAL NOT NULL, line_hz REAL, successor TEXT
    );
    CREATE INDEX withdrawn_waiting ON withdrawn (sensor, channel, time) WHERE successor IS NULL;
    CREATE TABLE troubles (
        sensor TEXT, kind TEXT, channels TEXT, time REAL NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (sensor, kind, channels)
    );
    CREATE TABLE spectra (id INTEGER PRIMARY KEY, millidecades BLOB NOT NULL);
    CREATE TABLE spectrum_minutes (
        sensor TEXT, channel INTEGER, clock INTEGER, calibrated INTEGER, time REAL, start REAL,
        duration_s REAL NOT NULL, effort_s REAL NOT NULL, flag INTEGER NOT NULL, decidecades BLOB NOT NULL,
        spectrum INTEGER NOT NULL, PRIMARY KEY (sensor, channel, clock, calibrated, time, start)
    ) WITHOUT ROWID;
    CREATE TABLE spectrum_hours (
        sensor TEXT NOT NULL, channel INTEGER NOT NULL, clock INTEGER NOT NULL, calibrated INTEGER NOT NULL,
        time REAL NOT NULL, effort_s REAL NOT NULL, flag INTEGER NOT NULL, millidecades BLOB NOT NULL,
        UNIQUE (sensor, channel, clock, calibrated, time)
    );
    """,
]


def connect(folder: Path, *, create: bool = False) -> sqlite3.Connection:
    """The database in `folder`, in the newest format. Without `create` it must be there already."""
    path = folder / DATABASE
    if not create and not path.is_file():
        raise InputError(f"{folder}: no result store here ({DATABASE} is missing); `analyze --out` makes one")
    # On read-only media SQLite cannot make the files through which it shares a log, and has no need of them.
    writable = create or (os.access(folder, os.W_OK) and os.access(path, os.W_OK))
    frozen = not writable and not Path(f"{path}-wal").exists()
    with explained(folder):
        db = _open(path, frozen=frozen)
        try:
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")  # or macOS leaves a commit in the drive's own cache
            if (outdated := _version(db, path, create) < len(MIGRATIONS)) and writable:
                _migrate(db, None if create else folder)
            elif outdated:
                db.close()
                db = _open(_migrated_copy(path, frozen, path.stat().st_mtime_ns), frozen=True)
        except BaseException:
            db.close()
            raise
    db.row_factory = sqlite3.Row
    db.create_function("casefold", 1, str.casefold, deterministic=True)
    # SQLite has its own, which are faster, from 3.35 on, and only where it was built with them.
    if not db.execute("SELECT sqlite_compileoption_used('ENABLE_MATH_FUNCTIONS')").fetchone()[0]:
        db.create_function("exp", 1, lambda x: None if x is None else math.exp(x), deterministic=True)
        db.create_function("log10", 1, lambda x: math.log10(x) if x else None, deterministic=True)
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, and on disk when it ends."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn the failures of disks and files into one line for the user."""
    full = f"{folder}: the disk is full. What was stored is safe: free some space and run the same command again"
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(full) from error
        raise InputError(f"{error.filename or folder}: the store cannot be written: {error.strerror}") from error
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
            raise InputError(full) from error
        if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise InputError(f"{folder / DATABASE}: not a Wakeline result store, or a damaged one") from error
        if name.startswith("SQLITE_IOERR"):
            raise InputError(f"{folder}: the disk is full or failing ({error}). What was stored is safe") from error
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")):
            raise InputError(f"{folder / DATABASE}: {error}") from error
        raise


def _version(db: sqlite3.Connection, path: Path, create: bool) -> int:
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != APPLICATION_ID and (tables or not create):
        raise InputError(f"{path}: not a Wakeline result store")
    if version > len(MIGRATIONS):
        raise InputError(f"{path}: store format {version} needs a newer Wakeline")
    return int(version)


def _open(path: Path, *, frozen: bool = False) -> sqlite3.Connection:
    # With no slash left, a network path's server is not taken for the address's host, which SQLite refuses.
    address = f"file:{quote(os.fsencode(path.absolute()), safe='')}{'?immutable=1' * frozen}"
    return sqlite3.connect(address, uri=True, timeout=BUSY_S, isolation_level=None, check_same_thread=False)


@cache
def _migrated_copy(path: Path, frozen: bool, changed_ns: int) -> Path:
    """An older store that cannot be written, in the newest format. A console opens it for every request."""
    copy = Path(tempfile.mkdtemp(prefix="wakeline-"), DATABASE)
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    with closing(_open(path, frozen=frozen)) as original, closing(_open(copy)) as db:
        original.backup(db)
        _migrate(db)
    return copy


def _migrate(db: sqlite3.Connection, shared_folder: Path | None = None) -> None:
    """A reader gives the `shared_folder`, in which an earlier release may still be running."""
    db.execute("PRAGMA journal_mode = WAL")
    with transaction(db):
        # Read again under the lock: another process may have migrated meanwhile.
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if shared_folder and version < len(MIGRATIONS):
            with (shared_folder / RUN_LOCK).open("a") as lock:
                if not take_lock(lock.fileno()):
                    raise InputError(f"{shared_folder}: an earlier Wakeline is writing to this store; stop it first")
        for script in MIGRATIONS[version:]:
            for statement in script.split(";"):
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
