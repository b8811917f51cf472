"""What a watched folder heard in a store of format 1. It kept no rows, so its effort has to tell."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import Sensor
from wakeline.formats.times import from_seconds, time_zone
from wakeline.nodes.ingest.files import File, Row
from wakeline.nodes.ingest.rows import stand_in_row
from wakeline.nodes.ingest.streams import LAG_S
from wakeline.nodes.store import Store

Span = tuple[float, float]
_RECORDER_KEYS = ("timezone", "time_format", "deployed", "recovered", "clock_error_s")
# The end of a stream that is shorter than this counted as no effort.
_UNJUDGED_S = 5


@dataclass(frozen=True)
class Unlisted:
    """One feed's sound."""

    sensor: str
    folder: Path
    pattern: str
    """For the names of its files."""
    recorder: Sensor
    spans: Sequence[Span]
    """Its effort that no row accounts for, in order."""

    @property
    def settings(self) -> dict[str, Any]:
        """As a row would have them."""
        return self.recorder.model_dump(mode="json", exclude_none=True)

    def rows(self, file: File) -> tuple[Row, ...]:
        """Rows for the stretches of a file that the feed heard, if it is one of the feed's."""
        path = Path(file.path)
        was_there = path.is_relative_to(self.folder) or not self.folder.is_dir() or (self.folder / path.name).exists()
        if not (was_there and fnmatch(path.name, self.pattern)):
            return ()
        for time in map(self.recorder.true_time, self._times(file)):
            rows = []
            for stretch in file.stretches:
                frames = stretch.stop - stretch.first
                if heard_s := heard_of(self.spans, time + stretch.after_s, frames / stretch.rate_hz, _UNJUDGED_S):
                    rows.append(stand_in_row(file, stretch, self.sensor, time, round(heard_s * stretch.rate_hz)))
            if rows:
                return tuple(rows)
        return ()

    def _times(self, file: File) -> list[float]:
        """Where the feed may have put it: it knew fewer zones, and dated a file with no time by when it was written."""
        times = [] if file.start.time is None else [file.start.time]
        if (named := file.start.named) is not None:
            shown = from_seconds(named)
            times.append(shown.replace(tzinfo=time_zone(self.recorder.timezone)).timestamp())
        elif file.start.source in (None, "guano"):
            with suppress(OSError):
                times.append(Path(file.path).stat().st_mtime - file.length_s)
        return times


def heard_of(spans: Sequence[Span], time: float, length_s: float, spare_s: float) -> float:
    """How much of the sound from `time` the spans have reached. Within `spare_s` of its end, that is all of it."""
    margin_s = min(LAG_S, length_s / 2)
    before_end = bisect_left(spans, (time + length_s - margin_s,))
    if not before_end or (until := spans[before_end - 1][1]) <= time + margin_s:
        return 0.0
    return length_s if until > time + length_s - spare_s else until - time


def read_unlisted(store: Store) -> list[Unlisted]:
    """Each feed on a folder that ran here with no `store` among its settings, as its last run had it."""
    feeds = {}
    for (record,) in store.query("SELECT record FROM runs ORDER BY number"):
        for table in json.loads(record).get("graph", {}).get("nodes", {}).values():
            if table["kind"] == "feed" and table.get("folder") and "store" not in table:
                feeds[table.get("sensor") or Path(table["folder"]).resolve().name] = table
    found = []
    for sensor, table in feeds.items():
        recorder = Sensor.model_validate({key: table.get(key) for key in _RECORDER_KEYS})
        effort = store.query("SELECT time, until FROM effort WHERE sensor = ?", [sensor])
        listed = store.query(
            "SELECT time, time + json_extract(record, '$.duration_s') FROM records WHERE type = 'file' AND sensor = ?",
            [sensor],
        )
        spans = _less(union(map(tuple, effort)), union(map(tuple, listed), LAG_S))
        found.append(Unlisted(sensor, Path(table["folder"]), table["files"], recorder, spans))
    return found


def union(spans: Iterable[Span], touching_s: float = 0.0) -> list[Span]:
    """The same time in the fewest spans, in order."""
    joined: list[Span] = []
    for since, until in sorted(spans):
        if joined and since <= joined[-1][1] + touching_s:
            joined[-1] = joined[-1][0], max(joined[-1][1], until)
        else:
            joined.append((since, until))
    return joined


def _less(spans: list[Span], others: list[Span]) -> list[Span]:
    """The time in `spans` that is not in `others`. Both are unions."""
    left = []
    for since, until in spans:
        start = since
        for low, high in others[max(bisect_left(others, (since,)) - 1, 0) : bisect_left(others, (until,))]:
            left += [(start, low)] * (start < low)
            start = max(start, high)
        left += [(start, until)] * (start < until)
    return left
