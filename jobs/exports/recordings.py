"""Where in the audio files a passage lies."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from wakeline.formats.audio import read_header
from wakeline.formats.rates import LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.store import Fields, Store
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.files import slashed

# Less of a passage than this in a further file is rounding.
SLIVER_S = 1e-3
_FIRST_AND_END_BY_FILE = """
    SELECT DISTINCT sensor, file, first_value(id) OVER one_file, max(time + duration_s) OVER one_file FROM passages
    WINDOW one_file AS (
        PARTITION BY sensor, file ORDER BY time, id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
"""


@dataclass(frozen=True)
class Segment:
    """Unbroken sound in one file, from `offset_s` in it. A live feed is one segment with no file."""

    path: str | None
    offset_s: float
    time: float
    duration_s: float
    rate_hz: int


@dataclass(frozen=True)
class Part:
    """The part of a passage that lies in one segment, from `offset_s` in its file."""

    segment: Segment
    offset_s: float
    duration_s: float


class Recordings:
    """Each sensor's files in order of time: those that the store lists, or else those that its passages name."""

    def __init__(self, store: Store) -> None:
        self.segments: defaultdict[str, list[Segment]] = defaultdict(list)
        self._named: defaultdict[tuple[str, str | None], list[Segment]] = defaultdict(list)
        for file in store.records("file"):
            if file.get("duration_s") and file.get("rate_hz"):
                offset_s = file.get("offset_s", 0.0)
                segment = Segment(file["path"], offset_s, file["time"], file["duration_s"], file["rate_hz"])
                self._add(file["sensor"], file["file"], segment)
        self._add_unlisted(store)
        for segments in self.segments.values():
            segments.sort(key=_time)

    def parts(self, passage: Fields) -> list[Part]:
        """One part for each file that the passage runs through."""
        start, end = passage["time"], passage["time"] + passage["duration_s"]
        own = self._named[passage["sensor"], passage["file"]]
        first = own[max(bisect_right(own, start + SLIVER_S, key=_time) - 1, 0)]
        offset_s = passage["offset_s"] if first.path else start - first.time
        parts = [Part(first, offset_s, max(0, min(end - start, first.offset_s + first.duration_s - offset_s)))]
        every = self.segments[passage["sensor"]]
        for later in every[bisect_right(every, first.time, key=_time) : bisect_left(every, end - SLIVER_S, key=_time)]:
            skipped_s = max(0, start - later.time)
            if (length_s := min(later.duration_s, end - later.time) - skipped_s) > 0:
                parts.append(Part(later, later.offset_s + skipped_s, length_s))
        return parts

    def _add_unlisted(self, store: Store) -> None:
        """Add the live feeds, and the files that only passages name."""
        since = {channel["sensor"]: channel["since"] for channel in sorted(store.channels(), key=lambda c: -c["since"])}
        for sensor, name, first_id, until in list(store.query(_FIRST_AND_END_BY_FILE)):
            first = None if (sensor, name) in self._named else store.passage(first_id)
            # The table's names are not the record's where they hold bytes that are not UTF-8.
            if first and (first["sensor"], first["file"]) not in self._named:
                time = first["time"] - first["offset_s"]
                time = time if name else min(time, since.get(sensor, time))
                self._add(first["sensor"], first["file"], _measured(first["file"], time, until - time))

    def _add(self, sensor: str, name: str | None, segment: Segment) -> None:
        self.segments[sensor].append(segment)
        self._named[sensor, name].append(segment)


def _measured(name: str | None, time: float, least_s: float) -> Segment:
    if name is None:
        return Segment(None, 0.0, time, least_s, LOWEST_PROPELLER_RATE_HZ)
    path = slashed(Path(name).absolute())
    try:
        header = read_header(path)
    except InputError:
        return Segment(path, 0.0, time, least_s, LOWEST_PROPELLER_RATE_HZ)
    return Segment(path, 0.0, time, header.frames / header.rate_hz, header.rate_hz)


def _time(segment: Segment) -> float:
    return segment.time
