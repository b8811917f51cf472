"""The reports of many logs that matter to a few sensors, on disk and in order of time."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from wakeline.nodes.ais.geometry import SLOT_S, Position, relevant
from wakeline.nodes.ais.logs import HOUR_S, find_logs, read_log
from wakeline.nodes.ais.particulars import Particulars, known
from wakeline.nodes.ais.reports import Batch, Rows
from wakeline.nodes.messages.ais import COLUMNS, MMSI
from wakeline.pipeline.errors import InputError

Level = Literal["warning", "error"]

# The index only saves reading the logs again, so one of another version is simply rebuilt.
VERSION = 3
_TABLES = """
    DROP TABLE IF EXISTS ais_reports; DROP TABLE IF EXISTS ais_names; DROP TABLE IF EXISTS ais_logs;
    CREATE TABLE ais_reports (slot INTEGER, mmsi INTEGER, time REAL, latitude REAL, longitude REAL, speed_kn REAL,
        course REAL, PRIMARY KEY (slot, mmsi)) WITHOUT ROWID;
    DROP TABLE IF EXISTS ais_particulars;
    CREATE TABLE ais_particulars (mmsi INTEGER, hour INTEGER, field TEXT, value REAL, PRIMARY KEY (mmsi, field, hour))
        WITHOUT ROWID;
    CREATE TABLE ais_names (mmsi INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE ais_logs (identity TEXT PRIMARY KEY, size INTEGER, changed_ns INTEGER, level TEXT, notice TEXT);
"""
_ADD = f"""
    INSERT INTO ais_reports VALUES (CAST(?1 / {SLOT_S} AS INTEGER), ?2, ?1, ?3, ?4, ?5, ?6)
    ON CONFLICT (slot, mmsi) DO UPDATE SET time = ?1, latitude = ?3, longitude = ?4, speed_kn = ?5, course = ?6
    WHERE (?1, ?3, ?4) < (time, latitude, longitude)
"""


class Index:
    """Reads the logs that the file at `path` does not yet cover. With no path, the file is temporary."""

    def __init__(
        self,
        logs: Sequence[Path],
        positions: Sequence[Position],
        reach_m: float,
        *,
        path: Path | None = None,
        timezone: str | None = None,
        time_format: str | None = None,
    ) -> None:
        self._positions, self._reach_m, self._times = positions, reach_m, (timezone, time_format)
        self.notices: list[tuple[Level, Path, str]] = []
        """The level, the log and the text, for each log that had faults."""
        files = {self._identity(file): file for file in find_logs(logs)}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path or "")
            unchanged = self._unchanged(files)
            for identity, file in files.items():
                level, text = unchanged.get(identity) or self._read(identity, file)
                if text:
                    self.notices.append((level, file, json.loads(text)))
        except sqlite3.Error as error:
            raise InputError(f"{path or 'the temporary AIS index'}: {error}") from error

    def _identity(self, file: Path) -> str:
        """All that the rows from a log depend on, apart from what it holds."""
        return json.dumps([str(file.resolve()), VERSION, self._positions, self._reach_m, self._times])

    def _unchanged(self, files: dict[str, Path]) -> dict[str, tuple[Level, str]]:
        """The logs that need no reading. One that has grown is read again; any other change empties the index."""
        unchanged = {}
        if self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ais_logs'").fetchone():
            for identity, size, changed_ns, level, text in self._db.execute("SELECT * FROM ais_logs").fetchall():
                about = files[identity].stat() if identity in files else None
                if about and (about.st_size, about.st_mtime_ns) == (size, changed_ns):
                    unchanged[identity] = level, text
                elif not about or about.st_size <= size:
                    unchanged.clear()
                    break
        if not unchanged:
            self._db.executescript(_TABLES)
        return unchanged

    def _read(self, identity: str, file: Path) -> tuple[Level, str]:
        about = file.stat()
        level: Level = "warning"
        batch, text = Batch(), ""
        with self._db:
            try:
                for _ in read_log(file, batch, *self._times):
                    self._add(batch)
            except InputError as error:
                level, text = "error", str(error).removeprefix(str(file)).lstrip(",: ")
            self._add(batch)
            if batch.skipped and not text:
                text = batch.tally()
            text = json.dumps(text) if text else ""
            row = identity, about.st_size, about.st_mtime_ns, level, text
            self._db.execute("INSERT OR REPLACE INTO ais_logs VALUES (?, ?, ?, ?, ?)", row)
        return level, text

    def _add(self, batch: Batch) -> None:
        rows, names = batch.take()
        kept = relevant(rows, self._positions, self._reach_m)
        self._db.executemany(_ADD, kept.tolist())
        far = set(np.setdiff1d(rows[:, MMSI], kept[:, MMSI]).tolist())
        values = (
            (mmsi, time // HOUR_S, *item)
            for time, mmsi, particulars in batch.take_particulars()
            if mmsi not in far
            for item in particulars.items()
        )
        self._db.executemany("INSERT OR REPLACE INTO ais_particulars VALUES (?, ?, ?, ?)", values)
        self._db.executemany("INSERT OR REPLACE INTO ais_names VALUES (?, ?)", names.items())

    def between(self, start: float, end: float) -> Rows:
        """The reports of the slots from `start` to `end`."""
        query = "SELECT time, mmsi, latitude, longitude, speed_kn, course FROM ais_reports WHERE slot BETWEEN ? AND ?"
        found = self._db.execute(query, (start // SLOT_S, end // SLOT_S)).fetchall()
        return np.array(found, np.float64).reshape(-1, COLUMNS)

    def name(self, mmsi: int) -> str | None:
        found = self._db.execute("SELECT name FROM ais_names WHERE mmsi = ?", (mmsi,)).fetchone()
        return found[0] if found else None

    def particulars(self, mmsi: int, time: float) -> Particulars:
        """Each one as it was given nearest to `time`, since a draught changes from voyage to voyage."""
        query = "SELECT field, value, min(abs(hour - ?)) FROM ais_particulars WHERE mmsi = ? GROUP BY field"
        return known({field: value for field, value, _ in self._db.execute(query, (time // HOUR_S, mmsi))})

    def close(self) -> None:
        self._db.close()
