"""Finding recordings, and reading what each says of itself."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from wakeline.formats.audio import Header, Start, check_rate, is_audio_name, read_header, read_start
from wakeline.formats.audio.header import CONVERTERS, extension, stem
from wakeline.formats.audio.probes import Probes, probe, probe_places
from wakeline.formats.audio.stretches import Stretch
from wakeline.formats.audio.takes import split_track, without_track
from wakeline.formats.folders import find_files, is_new
from wakeline.formats.sensors import ANY, Sensor, claimed_by, find_sensor
from wakeline.formats.times import never_set
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice
from wakeline.pipeline.progress import Progress
from wakeline.pipeline.system.files import slashed

Row = Mapping[str, Any]
"""A `file` record of a store, with its `sensor` and `time`. It stands for one stretch of a file."""

_DASHED = re.compile(r"(.*(?:\d{6}|\d\d[-_.:h]\d\d[-_.:m]\d\ds?)(?:[.,]\d+)?)-(\d\d|\d{4})(?![\d:])(.*)")
# No zone and no drift puts a clock so far ahead, even of a machine whose own clock is somewhat behind.
_FAR_AHEAD_S = 365 * 86400
_OFFSET = re.compile(r"(?:0\d|1[0-2])(?:00|30|45)?")


@dataclass(frozen=True)
class File:
    """A recording that can be read."""

    header: Header
    start: Start
    entry: str | None = None
    """Its table in the sensors file, other than the one for all."""
    tracks: tuple[str, ...] = ()
    """For a take, the name of each track."""
    rows: tuple[Row, ...] = ()
    """What a store has heard of it."""

    @property
    def path(self) -> str:
        return self.header.path

    @property
    def folder(self) -> str:
        return self.header.path.rpartition("/")[0] or "/"

    @property
    def stated(self) -> float | None:
        """The time that it gives itself. The date on which it was written is none."""
        return None if self.start.source == "written" else self.start.time

    @property
    def stretches(self) -> tuple[Stretch, ...]:
        """Its unbroken parts."""
        header = self.header
        return self.start.stretches or (Stretch(0, header.frames, 0.0, header.rate_hz, header.gain),)

    @cached_property
    def length_s(self) -> float:
        """From its first sample to its last, by the clock."""
        last = self.stretches[-1]
        return last.after_s + (last.stop - last.first) / last.rate_hz

    @cached_property
    def opening(self) -> int:
        """The checksum of its first probe."""
        return probe(self.header, probe_places(self.header)[:1])[0][1]

    @cached_property
    def sketch(self) -> Probes:
        """Probes of its start, its middle and its end."""
        return probe(self.header, probe_places(self.header, 3))


@dataclass(frozen=True)
class BadFile:
    """A file or folder that cannot be analysed, with what could be read of it."""

    path: str
    fault: str
    header: Header | None = None
    start: Start = field(default_factory=Start)


def notice(level: Literal["info", "warning", "error"], place: str, text: str) -> Notice:
    """A line about the files, which belongs to no moment and no sensor."""
    return Notice(time=0.0, sensor="", level=level, place=place, text=text)


def is_recording(name: str) -> bool:
    """Whether a file's name is that of a recording, even one that has to be converted first."""
    return is_audio_name(name) or extension(name) in CONVERTERS


def read_files(
    paths: Iterable[str | Path], sensors: Mapping[str, Sensor], progress: Progress | None = None
) -> list[File | BadFile]:
    """Each file that is named, and each recording in or below a folder that is, once."""
    files: list[File | BadFile] = []
    found = without_converted(list(_find([slashed(os.path.abspath(it)) for it in paths], files)))  # noqa: PTH100 (links)
    numbered = numbered_files(found)
    for done, path in enumerate(found):
        files.append(read_file(path, sensors, numbered=path in numbered))
        if progress and done % 256 == 255:
            progress(done, len(found))
    return files


def read_file(path: str, sensors: Mapping[str, Sensor], *, numbered: bool = False) -> File | BadFile:
    """`numbered` says that it is one of `numbered_files`."""

    def start_by(sensor: Sensor | None) -> Start:
        time_format, timezone = (sensor.time_format, sensor.timezone) if sensor else (None, None)
        start = read_start(header, time_format, timezone, numbered=numbered and not time_format)
        if start.time is not None and never_set(sensor.true_time(start.time) if sensor else start.time):
            return start._replace(doubt="its recorder's clock seems never to have been set: give clock_error_s")
        if start.time is not None and start.time > time.time() + _FAR_AHEAD_S:
            return start._replace(doubt="its time lies in the future, so its recorder's clock is wrong")
        return start

    entry = claimed_by(sensors, path)
    try:
        header = read_header(path)
        start = start_by(sensors.get(entry or ANY))
        if entry is None and (entry := _entry_by_name(sensors, path, start)):
            start = start_by(sensors[entry])
    except InputError as error:
        return BadFile(path, error.cause)
    header.chunks = {}
    try:
        check_rate(header.rate_hz, path)
    except InputError as error:
        return BadFile(path, error.cause, header, start)
    return File(header, start, entry)


def numbered_files(paths: Iterable[str]) -> set[str]:
    """Those with a dash and digits after the time, as in `-0100`, that their neighbours show to be a count."""
    families = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        if "-" in name and (found := _DASHED.match(name)):
            families[folder, re.sub(r"\d", "", found[1]), len(found[2])].append((path, found))
    numbered = set()
    for family in families.values():
        numbers = {found[2] for _, found in family}
        side_by_side = len({(found[1], found[3]) for _, found in family}) < len(family)
        if side_by_side or {"01", "02"} <= numbers or not all(map(_OFFSET.fullmatch, numbers)):
            numbered |= {path for path, _ in family}
    return numbered


def without_converted(paths: list[str]) -> list[str]:
    """The paths, less those of an unreadable format that are there as a readable file too."""
    raw = {path for path in paths if extension(path) in CONVERTERS}
    readable = {stem(path) for path in paths if path not in raw} if raw else set()
    return [path for path in paths if path not in raw or stem(path) not in readable]


def with_start(file: File, **changes: Any) -> File:
    """The file with these fields of its `Start` changed."""
    return replace(file, start=file.start._replace(**changes))


def _find(paths: list[str], faults: list[File | BadFile]) -> Iterator[str]:
    def unreadable(folder: str, error: OSError) -> None:
        faults.append(BadFile(folder, str(error.strerror)))

    seen: set[str] = set()
    for path in paths:
        if Path(path).is_dir():
            known, failed = len(seen), len(faults)
            files = list(find_files(path, is_recording, seen=seen, unreadable=unreadable))
            searched = len(seen) > known and len(faults) == failed
            if searched and not files and not any(other.startswith(path + "/") for other in paths):
                faults.append(BadFile(path, "there is no recording in this folder"))
            yield from files
        # A shell's `*` brings the sidecars along.
        elif not (len(paths) > 1 and _is_sidecar(path)) and is_new(os.path.realpath(path), seen):
            yield path


def _is_sidecar(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.startswith("._") or name.endswith((".log.xml", ".bcl", ".dwv", ".accel.csv", ".temp.csv"))


def _entry_by_name(sensors: Mapping[str, Sensor], path: str, start: Start) -> str | None:
    if not sensors.keys() - {ANY}:
        return None
    named = {name: sensor for name, sensor in sensors.items() if name != ANY}
    if start.time is not None:
        take, array = (without_track(start.recorder, split_track(stem(path), bare=it)[1]) for it in (False, True))
        names = f"{start.recorder}_{start.tag}", start.recorder, take
        sensor = next(filter(None, (find_sensor(named, name) for name in names)), None)
        sensor = sensor or find_sensor({name: it for name, it in named.items() if it.elements_m}, array)
        return next((name for name in named if named[name] is sensor), None)
    # Until the time in a name is read, only its beginning can tell the recorder.
    name = Path(path).name.casefold()
    fitting = (key for key in named if name.startswith(key.casefold()) and not name[len(key) :][:1].isalnum())
    return max(fitting, key=len, default=None)
