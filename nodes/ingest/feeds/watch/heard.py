"""What a watched folder knows to be heard: the store's ledger, and the rows that it has sent since."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.files import File, Row
from wakeline.nodes.ingest.ledger import Ledger
from wakeline.nodes.ingest.rows import read_rows, recording_of
from wakeline.nodes.ingest.streams import LAG_S
from wakeline.nodes.ingest.unlisted import Unlisted, read_unlisted, union
from wakeline.nodes.store import DATABASE, Fields, Store
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import CLOCKLESS_S

# Far more recordings than can be on their way to the store.
_REMEMBERED = 2000
# The sink makes a new store while the feed starts.
_OPENING_TRIES, _OPENING_REST_S = 100, 0.1
# A row's time is refined from the time that its file states by no more than this.
_SLACK_S = 10


class Heard:
    """With no `folder` of a store, it knows only what it is told."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._opened = folder, list[Store]()
        self._sent: dict[str, dict[str, Row]] = {}
        self._latest: dict[str, Row] = {}
        """Each sensor's last row, by which its recorder keeps its name however long ago that was."""
        self._unlisted: Sequence[Unlisted] = ()
        if store := self._store:
            newest = "SELECT max(time), id FROM records WHERE type = 'file' AND time > ? GROUP BY sensor"
            self._latest = {
                row["sensor"]: row for row in read_rows(store, f"id IN (SELECT id FROM ({newest}))", [CLOCKLESS_S])
            }
            self._unlisted = read_unlisted(store)

    def close(self) -> None:
        for store in self._opened:
            store.close()

    def add(self, row: Row, at_hand: int) -> None:
        """Keep a row that is sent. With no store, enough are kept for all the files that are `at_hand`."""
        rows = self._sent.pop(recording_of(row), {})
        self._sent[recording_of(row)] = rows | {row["id"]: row}
        if len(self._sent) > _REMEMBERED + (0 if self._folder else 2 * at_hand):
            del self._sent[next(iter(self._sent))]
        if row["clock"] and row["time"] >= self._latest.get(row["sensor"], row)["time"]:
            self._latest[row["sensor"]] = row

    def ledger(self, files: Sequence[File], recorder: Sensor) -> Ledger:
        """The part of the ledger that bears on these files."""
        rows = list(self._latest.values())
        undated_s = sum(file.length_s for file in files if file.stated is None)
        for since, until in _windows(files, recorder, undated_s):
            rows += self._between(since, until)
        paths = [file.path for file in files]
        if store := self._store:
            rows[:0] = read_rows(store, "id IN (SELECT value FROM json_each(?))", [json.dumps(paths)])
            rows[:0] = self._clockless if undated_s else ()
        rows += [row for path in paths for row in self._sent.get(path, {}).values()]
        return Ledger({row["id"]: row for row in rows}.values(), self._unlisted)

    def end_before(self, sensor: str, time: float) -> float | None:
        """When the sensor's last stretch ends, of those that begin before `time`."""
        rows = [row for row in self._sent_of(sensor) if row["time"] < time]
        if store := self._store:
            rows += read_rows(store, "sensor = ? AND time < ? ORDER BY time DESC LIMIT 1", [sensor, time])
        return max((row["time"] + min(row["done"] / row["rate_hz"], row["duration_s"]) for row in rows), default=None)

    def start_after(self, sensor: str, time: float) -> float:
        """When the sensor's first stretch begins, of those after `time`. A date in the future is none."""
        rows = [row for row in self._sent_of(sensor) if row["time"] > time]
        if store := self._store:
            rows += read_rows(store, "sensor = ? AND time > ? ORDER BY time LIMIT 1", [sensor, time])
        return min((row["time"] for row in rows if row["time"] < _tomorrow()), default=math.inf)

    def has_stored(self, row: Row) -> bool:
        """Whether the store has this very row, and so the results that were sent before it."""
        store = self._store
        return bool(store and any(it.get("closed") == row["closed"] for it in read_rows(store, "id = ?", [row["id"]])))

    def passages(self, sensor: str, since: float, until: float) -> list[Fields]:
        """The stored passages that reach into this time, each with its `time`."""
        rows = self._query(
            "SELECT time, record FROM passages JOIN passage_details USING (id)"
            " WHERE sensor = ? AND time + duration_s > ? AND time < ?",
            [sensor, since, until],
        )
        return [json.loads(record) | {"time": time} for time, record in rows]

    def gaps(self, sensor: str, since: float, until: float) -> list[str]:
        """The ids of the stored gaps that begin in this time."""
        sql = "SELECT id FROM records WHERE type = 'gap' AND sensor = ? AND time > ? AND time < ?"
        return [id for (id,) in self._query(sql, [sensor, since - LAG_S, until - LAG_S])]

    @property
    def _store(self) -> Store | None:
        if not self._opened and self._folder and (self._folder / DATABASE).exists():
            for _ in range(_OPENING_TRIES):
                with suppress(InputError):
                    self._opened.append(Store(self._folder))
                    return self._opened[0]
                time.sleep(_OPENING_REST_S)
            self._opened.append(Store(self._folder))
        return self._opened[0] if self._opened else None

    @cached_property
    def _clockless(self) -> list[Row]:
        """Those that `analyze` made. A feed dates every file."""
        return read_rows(self._store, "time < ?", [CLOCKLESS_S]) if self._store else []

    def _query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return list(self._store.query(sql, values)) if self._store else []

    def _between(self, since: float, until: float) -> list[Row]:
        stored = read_rows(self._store, "time BETWEEN ? AND ?", [since, until]) if self._store else []
        return stored + [row for rows in self._sent.values() for row in rows.values() if since <= row["time"] <= until]

    def _sent_of(self, sensor: str) -> Iterator[Row]:
        return (row for rows in self._sent.values() for row in rows.values() if row["sensor"] == sensor and row["done"])


def _windows(files: Sequence[File], recorder: Sensor, later_s: float) -> list[tuple[float, float]]:
    """The times at which the files' rows may lie. Undated files may have been put `later_s` later."""
    starts = [recorder.true_time(file.start.time or 0.0) for file in files]
    spans = (
        (start - _SLACK_S, start + it.length_s + later_s + _SLACK_S) for start, it in zip(starts, files, strict=True)
    )
    return union(spans, touching_s=3600)


def _tomorrow() -> float:
    return time.time() + 86400
