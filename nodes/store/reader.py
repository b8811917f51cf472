"""Reading a store, and reviewing its passages, from any process and while a run goes on."""

import json
import math
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from wakeline.nodes.store.database import connect, explained, transaction
from wakeline.nodes.store.filter import ALL, COUNTED, REVIEWED, VESSEL, Filter
from wakeline.nodes.store.levels import mean_levels
from wakeline.nodes.store.presence import Presence, presence
from wakeline.nodes.store.reviews import REVIEW_FIELDS, VERDICTS, StaleReviewError, unplaced
from wakeline.nodes.store.rows import (
    FORMAT_1_FIELDS,
    LEVEL_BANDS,
    Fields,
    Row,
    as_record,
    record_row,
    storable,
    unpacked_pictures,
)
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice

if TYPE_CHECKING:
    import pandas
    import xarray

    from wakeline.nodes.store.tables import Step

SORTS = ("time", "duration_s", "sensor", "line_hz", "shaft_hz", "blades", "score", "level_db", "excess_db", "vessel")
_LEVEL = ("sensor", "channel", "time", "duration_s", "unit", *LEVEL_BANDS)
_EFFORT = "(SELECT *, until - time AS duration_s FROM effort) p"


class Store:
    """A store's results, as plain JSON values or pandas tables. It can be read while a run goes on.

    Use one in one thread at a time; opening another is cheap.

    Example:
        >>> with Store("results") as store:
        ...     passages = store.table("passages")
        >>> passages.blades.tolist()
        [4]
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._db = connect(self.folder)

    def close(self) -> None:
        """Close the database."""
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
        condition, values = where.sql()
        rows = self.query(
            # The page is chosen first, so that only its own long records are read.
            "SELECT page.*, (SELECT record FROM passage_details d WHERE d.id = page.id) AS record FROM"
            f" (SELECT p.id, p.time AS began, {', '.join(f'r.{name}' for name in REVIEW_FIELDS)} FROM {REVIEWED}"
            f" WHERE {condition} ORDER BY {_order(sort, descending)} LIMIT ? OFFSET ?) page",
            [*values, limit, offset],
        )
        for row in rows:
            record = json.loads(row["record"])
            lacking = {name: copy(value) for name, value in FORMAT_1_FIELDS.items() if name not in record}
            review = {name: row[name] for name in REVIEW_FIELDS} if row["verdict"] else None
            yield {**record, **lacking, "time": row["began"], "review": review}

    def neighbours(self, id: str, where: Filter = ALL, *, sort: str = "time", descending: bool = False) -> Fields:
        """Where a passage stands in a list: its `offset`, and the ids of the `previous` and the `next`, or None.

        It need not pass the filter, since its own review may have taken it off the list.
        """
        condition, values = where.sql()
        rows = self.query(
            'SELECT "offset", previous, next FROM (SELECT p.id, row_number() OVER list - 1 AS "offset",'
            f" lag(p.id) OVER list AS previous, lead(p.id) OVER list AS next FROM {REVIEWED}"
            f" WHERE p.id = ? OR ({condition}) WINDOW list AS (ORDER BY {_order(sort, descending)})) WHERE id = ?",
            [id, *values, id],
        )
        return dict(next(rows, None) or {"offset": 0, "previous": None, "next": None})

    def passage(self, id: str) -> Fields | None:
        """One passage's record. Where it was judged again and got another id, the old id leads there."""
        while (found := next(self.passages(Filter(id=id)), None)) is None:
            row = next(self.query("SELECT successor FROM withdrawn WHERE id = ? AND successor NOT NULL", [id]), None)
            if row is None:
                return None
            id = row["successor"]
        return found

    def arrays(self, id: str) -> dict[str, Any] | None:
        """Its `spectrum`, `step_hz`, `averages`, `features`, `looks`, `waterfall`, `waterfall_hz` and `pictures`."""
        for row in self.query("SELECT * FROM passage_details WHERE id = ?", [id]):
            found = {name: row[name] for name in ("step_hz", "averages", "waterfall_hz")} | {"waterfall": None}
            found["pictures"] = unpacked_pictures(row["pictures"])
            for name in ("spectrum", "features"):
                found[name] = None if row[name] is None else np.frombuffer(row[name], "<f4")
            found["looks"] = np.frombuffer(row["looks"], "<f4").reshape(row["looks_rows"], -1) if row["looks"] else None
            if rows := row["waterfall_rows"]:
                found["waterfall"] = np.frombuffer(zlib.decompress(row["waterfall"]), np.uint8).reshape(rows, -1)
            return found
        return None

    def count(self, where: Filter = ALL) -> int:
        """How many passages are listed. Unlike `totals`, it counts a continuation as one more."""
        condition, values = where.sql()
        return int(next(self.query(f"SELECT count(*) FROM {REVIEWED} WHERE {condition}", values))[0])

    def totals(self, where: Filter = ALL) -> Fields:
        """The count, summed length and span of passages, and their counts by AIS status, blades and verdict.

        A passage and its `continuations` count once. `undated` has the `recordings` and `passages` that a date omits.
        """
        condition, values = where.sql()
        groups = list(
            self.query(
                f"SELECT p.ais, p.blades, r.verdict AS review, count(*) AS listed, sum({COUNTED}) AS n,"
                " sum(p.duration_s) AS duration_s,"
                " min(iif(p.clock, p.time, NULL)) AS since, max(iif(p.clock, p.time + p.duration_s, NULL)) AS until"
                f" FROM {REVIEWED} WHERE {condition} GROUP BY 1, 2, 3",
                values,
            )
        )
        totals: Fields = {
            "passages": sum(group["n"] for group in groups),
            "continuations": sum(group["listed"] - group["n"] for group in groups),
            "duration_s": sum(group["duration_s"] for group in groups),
            "since": min((group["since"] for group in groups if group["since"] is not None), default=None),
            "until": max((group["until"] for group in groups if group["until"] is not None), default=None),
            "undated": self.undated(where),
        }
        for name in ("ais", "blades", "review"):
            counts = totals[name] = {}
            for group in filter(itemgetter("n"), groups):
                key = "unknown" if group[name] is None else str(group[name])
                counts[key] = counts.get(key, 0) + group["n"]
        return totals

    def undated(self, where: Filter) -> dict[str, int]:
        """How many `recordings` and `passages` the filter leaves out only because it has a date and they have none."""
        if not where.omits_undated:
            return {"recordings": 0, "passages": 0}
        undated = replace(where, clock=False, since=None, until=None)
        return {"recordings": len({one["sensor"] for one in self.effort(undated)}), "passages": self.count(undated)}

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
        condition, values = where.stretch_sql(overlapping=True)
        cut = "max(time, ?1) AS time, min(until, ?2) - max(time, ?1) AS duration_s"
        sql = f"SELECT sensor, channel, clock, {cut} FROM {_EFFORT} WHERE {condition}"
        rows = self.query(sql, [*where.span, *values])
        return [dict(row, clock=bool(row["clock"])) for row in rows]

    def presence(self, where: Filter = ALL, step_s: float = 3600, origin: float = 0) -> list[Presence]:
        """For each channel: effort, time with a vessel and passages begun, in even steps within the filter's times.

        One step begins at `origin`. Rejected passages and undated recordings are left out, unless they are asked for.
        """
        where = replace(where.vessels(), clock=where.clock is not False)
        heard, continued = self.stretches_heard(where)
        condition, values = where.stretch_sql(overlapping=True)
        listened = self.query(f"SELECT sensor, channel, time, until FROM {_EFFORT} WHERE {condition}", values)
        return presence(listened, heard, step_s, *where.span, continued=continued, origin=origin)

    def stretches_heard(self, where: Filter) -> tuple[list[Row], list[Row]]:
        """The passages that overlap the period, and the continuations, as (sensor, channel, begin, end)."""
        condition, values = where.sql(overlapping=True)
        sql = f"SELECT p.sensor, p.channel, p.time, p.time + p.duration_s, {COUNTED} FROM {REVIEWED} WHERE {condition}"
        rows = list(self.query(sql, values))
        return [row[:4] for row in rows if row[4]], [row[:4] for row in rows if not row[4]]

    def levels(self, where: Filter = ALL, step_s: float | None = None) -> Iterator[Fields]:
        """The levels of the minutes that begin in the period, or their mean power over UTC steps of `step_s`."""
        condition, values = where.stretch_sql()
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

    def troubles(self) -> list[Fields]:
        """What the last run left as wrong: each trouble's `sensor`, `kind`, `channels`, start `time` and `text`."""
        rows = self.query("SELECT * FROM troubles ORDER BY time, sensor, channels")
        return [dict(row, channels=json.loads(row["channels"])) for row in rows]

    def table(self, name: str = "passages", where: Filter = ALL, *, step: "Step | None" = None) -> "pandas.DataFrame":
        """What `wakeline export` writes as `NAME.csv`, as a pandas table whose times are UTC timestamps.

        The names are `passages`, `presence`, `effort`, `levels`, `unheard`, `contacts`, and with spectra `decidecades`,
        `share` and `ships`. The `step` of `presence` and `share` is `minute`, `hour` or `day`.
        """
        from wakeline.nodes.store.tables import data_frame, table

        return data_frame(*table(self, name, where, step))

    def has_spectra(self) -> bool:
        """Whether a run with `--soundscape` has stored any."""
        return bool(next(self.query("SELECT EXISTS (SELECT 1 FROM spectrum_hours)"))[0])

    def spectra(self, where: Filter = ALL) -> "xarray.Dataset":
        """One channel's one-minute spectra, with the variables of `export --format netcdf`."""
        from wakeline.nodes.store.datasets import spectra_dataset

        return spectra_dataset(self, where)

    def review(
        self,
        id: str,
        verdict: str | None,
        *,
        shaft_hz: float | None = None,
        blades: int | None = None,
        vessel: str | None = None,
        note: str | None = None,
        replaces: float | None = None,
    ) -> None:
        """Keep a person's review beside the machine's reading, in place of any earlier one. None takes a review back.

        `replaces` is the `time` of the review that the person saw, or 0 for none. If another is stored, it is refused.
        """
        if verdict is not None and verdict not in VERDICTS:
            raise InputError(f"{verdict!r} is not a verdict; choose from {', '.join(VERDICTS)}")
        with explained(self.folder), transaction(self._db):
            passage = self.passage(id)
            if passage is None:
                raise InputError(f"{self.folder}: no passage {id!r}")
            if replaces not in (None, passage["review"]["time"] if passage["review"] else 0):
                raise StaleReviewError("this passage's review has changed since it was read")
            if verdict is None:
                self._db.execute("DELETE FROM reviews WHERE id = ?", storable(passage["id"]))
            else:
                row = storable(passage["id"], time.time(), verdict, shaft_hz, blades, vessel, note)
                self._db.execute("REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def unplaced_reviews(self) -> list[Fields]:
        """The reviews whose passage was withdrawn, and that fit no passage without a review of its own.

        Each has the old `id`, the `review`, the id of any `successor`, and where the passage was, if that is known.
        """
        with explained(self.folder):
            return unplaced(self._db)

    def add_notice(self, notice: Notice) -> None:
        """Keep what the runtime says of a run's workers, which reaches no node and so no writer."""
        with explained(self.folder), transaction(self._db):
            row = record_row(notice, as_record(notice) or {})
            self._db.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)", row)


def _order(sort: str, descending: bool) -> str:
    if sort not in SORTS:
        raise InputError(f"passages cannot be sorted by {sort!r}; choose from {', '.join(SORTS)}")
    way = "DESC" if descending else "ASC"
    key = f"{VESSEL} COLLATE NOCASE" if sort == "vessel" else f"p.{sort}"
    return f"{key} {way} NULLS LAST, p.time {way}, p.id {way}"
