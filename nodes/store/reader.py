"""Reading a store, and reviewing its passages, from any process and while a run goes on."""

import json
import math
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from wakeline.nodes.store.database import connect, explained, transaction
from wakeline.nodes.store.levels import mean_levels
from wakeline.nodes.store.presence import Presence, presence
from wakeline.nodes.store.rows import LEVEL_BANDS, Fields, storable
from wakeline.pipeline.errors import InputError

SORTS = ("time", "duration_s", "sensor", "line_hz", "shaft_hz", "blades", "score", "level_db", "excess_db", "vessel")
VERDICTS = ("confirmed", "corrected", "rejected", "named")
_REVIEW = ("time", "verdict", "shaft_hz", "blades", "vessel", "note")
_LEVEL = ("sensor", "channel", "time", "duration_s", "unit", *LEVEL_BANDS)
_EFFORT = "(SELECT *, until - time AS duration_s FROM effort) p"
REVIEWED = "passages p LEFT JOIN reviews r USING (id)"
STANDING = "r.verdict IS NOT 'rejected'"


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which passages. A field left at None lets all through."""

    id: str | None = None
    sensor: str | None = None
    channel: int | None = None
    clock: bool | None = None
    since: float | None = None
    """Those that last to this time, in seconds since 1970."""
    until: float | None = None
    """Those that begin before this time."""
    state: str | None = None
    blades: int | None = None
    ais: str | None = None
    """The status of the AIS match."""
    review: str | None = None
    """A verdict, `none`, `any`, or `standing` for all that are not rejected."""
    text: str | None = None
    """Part of the id, sensor, file, vessel or note, in any letter case."""

    @property
    def span(self) -> tuple[float, float]:
        """`since` and `until`, infinite where they are not given."""
        return -math.inf if self.since is None else self.since, math.inf if self.until is None else self.until

    def sql(self) -> tuple[str, list[Any]]:
        """A condition on passages `p` and reviews `r`, and its values."""
        words = (
            f"coalesce({column}, '')" for column in ("p.id", "p.sensor", "p.file", "p.vessel", "r.vessel", "r.note")
        )
        # SQLite's own is much the faster, and knows the letter case of ASCII alone.
        fold = "lower" if (self.text or "").isascii() else "casefold"
        special = {"none": "r.id IS NULL", "any": "r.id IS NOT NULL", "standing": STANDING}.get(self.review or "")
        tests = {
            f"p.{name} = ?": getattr(self, name)
            for name in ("id", "sensor", "channel", "clock", "state", "blades", "ais")
        } | {
            "p.time + p.duration_s >= ?": self.since,
            "p.time < ?": self.until,
            "r.verdict = ?": None if special else self.review,
            f"instr({fold}({' || char(10) || '.join(words)}), {fold}(?))": self.text,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join([special or "1", *given]), list(given.values())


ALL = Filter()


class Store:
    """A store's results as plain JSON values. Use one in one thread at a time; opening another is cheap."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._db = connect(self.folder)
        self._db.create_function("casefold", 1, str.casefold, deterministic=True)

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def query(self, sql: str, values: Sequence[Any] = ()) -> Iterator[sqlite3.Row]:
        """The rows of any query."""
        with explained(self.folder):
            yield from iter(self._db.execute(sql, storable(*values)).fetchone, None)

    def passages(
        self, where: Filter = ALL, *, sort: str = "time", descending: bool = False, limit: int = -1, offset: int = 0
    ) -> Iterator[Fields]:
        """Passage records, each with its `time` in seconds and its `review` or None. Unknown values sort last."""
        if sort not in SORTS:
            raise InputError(f"passages cannot be sorted by {sort!r}; choose from {', '.join(SORTS)}")
        condition, values = where.sql()
        way = "DESC" if descending else "ASC"
        rows = self.query(
            # The page is chosen first, so that only its own long records are read.
            "SELECT page.*, (SELECT record FROM passage_details d WHERE d.id = page.id) AS record FROM"
            f" (SELECT p.id, p.time AS began, {', '.join(f'r.{name}' for name in _REVIEW)} FROM {REVIEWED}"
            f" WHERE {condition} ORDER BY p.{sort} {way} NULLS LAST, p.time {way}, p.id {way} LIMIT ? OFFSET ?) page",
            [*values, limit, offset],
        )
        for row in rows:
            review = {name: row[name] for name in _REVIEW} if row["verdict"] else None
            yield {**json.loads(row["record"]), "time": row["began"], "review": review}

    def passage(self, id: str) -> Fields | None:
        """One passage's record."""
        return next(self.passages(Filter(id=id)), None)

    def arrays(self, id: str) -> dict[str, Any] | None:
        """Its `spectrum`, `step_hz`, `averages`, `features`, `waterfall` and `waterfall_hz`, as in `Passage`."""
        for row in self.query("SELECT * FROM passage_details WHERE id = ?", [id]):
            found = {name: row[name] for name in ("step_hz", "averages", "waterfall_hz")} | {"waterfall": None}
            for name in ("spectrum", "features"):
                found[name] = None if row[name] is None else np.frombuffer(row[name], "<f4")
            if rows := row["waterfall_rows"]:
                found["waterfall"] = np.frombuffer(zlib.decompress(row["waterfall"]), np.uint8).reshape(rows, -1)
            return found
        return None

    def count(self, where: Filter = ALL) -> int:
        """How many passages there are."""
        condition, values = where.sql()
        return int(next(self.query(f"SELECT count(*) FROM {REVIEWED} WHERE {condition}", values))[0])

    def totals(self, where: Filter = ALL) -> Fields:
        """The count, summed length and span of passages, and their counts by AIS status, blades and verdict."""
        condition, values = where.sql()
        groups = list(
            self.query(
                "SELECT p.ais, p.blades, r.verdict AS review, count(*) AS n, sum(p.duration_s) AS duration_s,"
                " min(iif(p.clock, p.time, NULL)) AS since, max(iif(p.clock, p.time + p.duration_s, NULL)) AS until"
                f" FROM {REVIEWED} WHERE {condition} GROUP BY 1, 2, 3",
                values,
            )
        )
        totals: Fields = {
            "passages": sum(group["n"] for group in groups),
            "duration_s": sum(group["duration_s"] for group in groups),
            "since": min((group["since"] for group in groups if group["since"] is not None), default=None),
            "until": max((group["until"] for group in groups if group["until"] is not None), default=None),
        }
        for name in ("ais", "blades", "review"):
            counts = totals[name] = {}
            for group in groups:
                key = "unknown" if group[name] is None else str(group[name])
                counts[key] = counts.get(key, 0) + group["n"]
        return totals

    def sensors(self) -> list[str]:
        """The sensors that were listened to, or that have a passage or a contact."""
        named = "SELECT value FROM records, json_each(record, '$.sensors') WHERE records.type = 'contact'"
        sql = f"SELECT sensor FROM effort UNION SELECT sensor FROM passages UNION {named} ORDER BY 1"
        return [sensor for (sensor,) in self.query(sql)]

    def channels(self) -> list[Fields]:
        """Each `sensor` and `channel` listened to, with `clock`, its span `since` and `until`, and `effort_s`."""
        sql = "SELECT sensor, channel, clock, min(time) AS since, max(until) AS until, sum(until - time) AS effort_s"
        return [dict(row, clock=bool(row["clock"])) for row in self.query(f"{sql} FROM effort GROUP BY 1, 2, 3")]

    def effort(self, where: Filter = ALL) -> list[Fields]:
        """The stretches listened to, cut to the filter's times: `sensor`, `channel`, `clock`, `time`, `duration_s`."""
        condition, values = _stretches(where).sql()
        cut = "max(time, ?1) AS time, min(until, ?2) - max(time, ?1) AS duration_s"
        sql = f"SELECT sensor, channel, clock, {cut} FROM {_EFFORT} WHERE {condition}"
        rows = self.query(sql, [*where.span, *values])
        return [dict(row, clock=bool(row["clock"])) for row in rows]

    def presence(self, where: Filter = ALL, step_s: float = 3600) -> list[Presence]:
        """For each channel: effort, time with a vessel and passages begun, in UTC steps within the filter's times.

        Rejected passages do not count. Recordings with no clock are left out, unless the filter asks for them.
        """
        where = replace(where, clock=where.clock is not False)
        condition, values = where.sql()
        heard = self.query(
            "SELECT p.sensor, p.channel, p.time, p.time + p.duration_s"
            f" FROM {REVIEWED} WHERE {STANDING} AND {condition}",
            values,
        )
        condition, values = _stretches(where).sql()
        listened = self.query(f"SELECT sensor, channel, time, until FROM {_EFFORT} WHERE {condition}", values)
        return presence(listened, heard, step_s, *where.span)

    def levels(self, where: Filter = ALL, step_s: float | None = None) -> Iterator[Fields]:
        """Minute levels, or with `step_s` their mean power over UTC steps of that length."""
        condition, values = _stretches(where).sql()
        if step_s is None:
            rows = self.query(f"SELECT * FROM levels p WHERE {condition}", values)
        else:
            rows = mean_levels(self.query, condition, values, step_s)
        return ({name: row[name] for name in _LEVEL} | {"clock": bool(row["clock"])} for row in rows)

    def records(
        self,
        type: str,
        *,
        under_way: bool = False,
        since: float = -math.inf,
        until: float = math.inf,
        descending: bool = False,
        limit: int = -1,
        offset: int = 0,
    ) -> Iterator[Fields]:
        """Records of any other type, such as `gap`, `notice`, `file` or `contact`, in order of time."""
        state = " AND json_extract(record, '$.state') = 'open'" if under_way else ""
        rows = self.query(
            f"SELECT sensor, time, record FROM records WHERE type = ? AND time >= ? AND time < ?{state}"
            f" ORDER BY time {'DESC' if descending else 'ASC'}, id LIMIT ? OFFSET ?",
            [type, since, until, limit, offset],
        )
        return ({"sensor": sensor, "time": time, **json.loads(record)} for sensor, time, record in rows)

    def record(self, type: str, id: str) -> Fields | None:
        """The record of this type that has this `id`."""
        rows = self.query("SELECT sensor, time, record FROM records WHERE type = ? AND id = ?", [type, id])
        return next(({"sensor": sensor, "time": time, **json.loads(record)} for sensor, time, record in rows), None)

    def counts(self) -> dict[str, int]:
        """How many of those records there are, by type."""
        return {row[0]: row[1] for row in self.query("SELECT type, count(*) FROM records GROUP BY type")}

    def runs(self) -> list[Fields]:
        """The first run's record, and that of each run whose settings, models or versions differed, with `changes`."""
        return [json.loads(record) for (record,) in self.query("SELECT record FROM runs ORDER BY number")]

    def review(
        self,
        id: str,
        verdict: str | None,
        *,
        shaft_hz: float | None = None,
        blades: int | None = None,
        vessel: str | None = None,
        note: str | None = None,
    ) -> None:
        """Keep a person's verdict beside the machine's, in place of any earlier review. None takes a review back."""
        if verdict is not None and verdict not in VERDICTS:
            raise InputError(f"{verdict!r} is no verdict; choose from {', '.join(VERDICTS)}")
        if not self.count(Filter(id=id)):
            raise InputError(f"{self.folder}: no passage {id!r}")
        with explained(self.folder), transaction(self._db):
            if verdict is None:
                self._db.execute("DELETE FROM reviews WHERE id = ?", storable(id))
            else:
                row = storable(id, time.time(), verdict, shaft_hz, blades, vessel, note)
                self._db.execute("REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _stretches(where: Filter) -> Filter:
    """The part of a filter that speaks of channels and time. A stretch that ends as the period begins is not in it."""
    since = None if where.since is None else math.nextafter(where.since, math.inf)
    return Filter(sensor=where.sensor, channel=where.channel, clock=where.clock, since=since, until=where.until)
