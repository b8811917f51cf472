"""Finding recordings, and reading what each says of itself."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from wakeline.formats.audio import Header, Start, check_rate, is_audio_name, read_header, read_start
from wakeline.formats.sensors import ANY, Sensor, claimed_by, find_sensor
from wakeline.nodes.store.database import may_hold_recordings
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice
from wakeline.pipeline.progress import Progress


class File(NamedTuple):
    """A file's header and start. Where it cannot be analysed, `fault` says why, and they may be missing."""

    path: str
    header: Header | None = None
    start: Start = Start()
    entry: str | None = None
    """Its table in the sensors file, other than the one for all."""
    fault: str | None = None


def notice(level: Literal["info", "warning", "error"], place: str, text: str) -> Notice:
    """A line about the files, which belongs to no moment and no sensor."""
    return Notice(time=0.0, sensor="", level=level, place=place, text=text)


def read_files(
    paths: Iterable[str | Path], sensors: Mapping[str, Sensor], progress: Progress | None = None
) -> list[File]:
    """Each file that is named, and each recording in or below a folder that is, once."""
    found = list(_find([os.path.abspath(path) for path in paths]))  # noqa: PTH100 (a link keeps its own name)
    files = []
    for done, file in enumerate(found):
        files.append(file if file.fault else _read(file.path, sensors))
        if progress and done % 256 == 255:
            progress(done, len(found))
    return files


def _find(paths: list[str]) -> Iterator[File]:
    seen: set[str] = set()
    for path in paths:
        if Path(path).is_dir():
            known = len(seen)
            files = list(_walk(path, seen))
            nothing = not files and len(seen) > known and not any(other.startswith(path + "/") for other in paths)
            yield from [File(path, fault="there is no recording in this folder")] if nothing else files
        # A shell's `*` brings the sidecars along.
        elif not (len(paths) > 1 and _is_sidecar(path)) and _is_new(os.path.realpath(path), seen):
            yield File(path)


def _walk(top: str, seen: set[str]) -> Iterator[File]:
    folders = [top]
    while folders:
        folder = folders.pop()
        if not _is_new(real := os.path.realpath(folder), seen):
            continue
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield File(folder, fault=error.strerror)
            continue
        names = {entry.name for entry in entries}
        below = []
        for entry in entries:
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112 (it never raises)
                if may_hold_recordings(entry.name, names):
                    below.append(entry.path)
            elif is_audio_name(entry.name):
                target = os.path.realpath(entry) if entry.is_symlink() else f"{real}/{entry.name}"
                if _is_new(target, seen):
                    yield File(entry.path)
        folders += reversed(below)


def _is_new(path: str, seen: set[str]) -> bool:
    known = len(seen)
    seen.add(path)
    return len(seen) > known


def _is_sidecar(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.startswith("._") or name.endswith((".log.xml", ".sud", ".bcl", ".dwv", ".accel.csv", ".temp.csv"))


def _read(path: str, sensors: Mapping[str, Sensor]) -> File:
    try:
        header = read_header(path)
    except InputError as error:
        return File(path, fault=error.cause)
    entry = claimed_by(sensors, path)
    sensor = sensors.get(entry or ANY)
    start = read_start(header, sensor.time_format, sensor.timezone) if sensor else read_start(header)
    if entry is None and (entry := _entry_by_name(sensors, path, start)):
        start = read_start(header, sensors[entry].time_format, sensors[entry].timezone)
    header.chunks = {}
    try:
        check_rate(header.rate_hz, path)
    except InputError as error:
        return File(path, header, start, entry, error.cause)
    return File(path, header, start, entry)


def _entry_by_name(sensors: Mapping[str, Sensor], path: str, start: Start) -> str | None:
    if not sensors.keys() - {ANY}:
        return None
    named = {name: sensor for name, sensor in sensors.items() if name != ANY}
    if start.time is not None:
        sensor = find_sensor(named, f"{start.recorder}_{start.tag}") or find_sensor(named, start.recorder)
        return next((name for name in named if named[name] is sensor), None)
    # Until the time in a name is read, only its beginning can tell the recorder.
    name = Path(path).name.casefold()
    fitting = (key for key in named if name.startswith(key.casefold()) and not name[len(key) :][:1].isalnum())
    return max(fitting, key=len, default=None)
