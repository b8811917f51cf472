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


@dataclass(frozen=True)
class Stretch:
    """Unbroken sound in one file, from `offset_s` in it. A live feed is one stretch with no file."""

    path: str | None
    offset_s: float
    time: float
    duration_s: float
    rate_hz: int


@dataclass(frozen=True)
class Part:
    """The part of a passage that lies in one stretch, from `offset_s` in its file."""

    stretch: Stretch
    offset_s: float
    duration_s: float


class Recordings:
    """Each sensor's files in order of time: those that the store lists, or else those that its passages name."""

    def __init__(self, store: Store) -> None:
        self.stretches: defaultdict[str, list[Stretch]] = defaultdict(list)
        self._named: defaultdict[tuple[str, str | None], list[Stretch]] = defaultdict(list)
        for file in store.records("file"):
            if file.get("duration_s") and file.get("rate_hz"):
                offset_s = file.get("offset_s", 0.0)
                stretch = Stretch(file["path"], offset_s, file["time"], file["duration_s"], file["rate_hz"])
                self._add(file["sensor"], file["file"], stretch)
        unlisted: defaultdict[tuple[str, str | None], list[Fields]] = defaultdict(list)
        for passage in store.passages():
            if (key := (passage["sensor"], passage["file"])) not in self._named:
                unlisted[key].append({name: passage[name] for name in ("time", "offset_s", "duration_s")})
        since = {channel["sensor"]: channel["since"] for channel in sorted(store.channels(), key=lambda c: -c["since"])}
        for (sensor, name), passages in unlisted.items():
            time = passages[0]["time"] - passages[0]["offset_s"]
            time = time if name else min(time, since.get(sensor, time))
            length_s = max(one["time"] + one["duration_s"] for one in passages) - time
            self._add(sensor, name, _measured(name, time, length_s))
        for stretches in self.stretches.values():
            stretches.sort(key=_time)

    def parts(self, passage: Fields) -> list[Part]:
        """One part for each file that the passage runs through."""
        start, end = passage["time"], passage["time"] + passage["duration_s"]
        own = self._named[passage["sensor"], passage["file"]]
        first = own[max(bisect_right(own, start + SLIVER_S, key=_time) - 1, 0)]
        offset_s = passage["offset_s"] if first.path else start - first.time
        parts = [Part(first, offset_s, max(0, min(end - start, first.offset_s + first.duration_s - offset_s)))]
        every = self.stretches[passage["sensor"]]
        for later in every[bisect_right(every, first.time, key=_time) : bisect_left(every, end - SLIVER_S, key=_time)]:
            skipped_s = max(0, start - later.time)
            if (length_s := min(later.duration_s, end - later.time) - skipped_s) > 0:
                parts.append(Part(later, later.offset_s + skipped_s, length_s))
        return parts

    def _add(self, sensor: str, name: str | None, stretch: Stretch) -> None:
        self.stretches[sensor].append(stretch)
        self._named[sensor, name].append(stretch)


def _measured(name: str | None, time: float, least_s: float) -> Stretch:
    if name is None:
        return Stretch(None, 0.0, time, least_s, LOWEST_PROPELLER_RATE_HZ)
    path = slashed(Path(name).absolute())
    try:
        header = read_header(path)
    except InputError:
        return Stretch(path, 0.0, time, least_s, LOWEST_PROPELLER_RATE_HZ)
    return Stretch(path, 0.0, time, header.frames / header.rate_hz, header.rate_hz)


def _time(stretch: Stretch) -> float:
    return stretch.time
