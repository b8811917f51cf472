"""The account of what a store has heard. It knows a recording by its sound, wherever that has gone."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from wakeline.formats.audio.header import extension, stem
from wakeline.formats.audio.probes import agree, probe
from wakeline.formats.sensors import Sensor
from wakeline.formats.times import iso_utc, time_zone
from wakeline.nodes.ingest.files import BadFile, File, Row, with_start
from wakeline.nodes.ingest.rows import changed_mark, file_size, recording_of, settings_of
from wakeline.nodes.ingest.unlisted import Unlisted
from wakeline.nodes.store import differences
from wakeline.pipeline.errors import InputError

# Rows of format 1 know a file by its size and a checksum of this many of its bytes.
_PRINT_BYTES = 4096
# A SoundTrap's log, which may come after its file, gives a time this close to the name's.
_SAME_START_S = 5


class Ledger:
    """Rows, arranged to find those of a file. `unlisted` is sound that was heard before folders kept rows."""

    def __init__(self, rows: Iterable[Row] = (), unlisted: Sequence[Unlisted] = ()) -> None:
        self.rows, self._unlisted = sorted(rows, key=lambda row: row["time"]), unlisted
        self.sensors = {*(row["sensor"] for row in self.rows), *(it.sensor for it in unlisted)}
        self._recordings: dict[str, list[Row]] = defaultdict(list)
        for row in self.rows:
            self._recordings[recording_of(row)].append(row)
        self._index: dict[Hashable, list[str]] = defaultdict(list)
        for name, own in self._recordings.items():
            own.sort(key=lambda row: row["offset_s"])
            for key in _keys(own):
                self._index[key].append(name)
        self._settings = {(row["sensor"], "watched" in row): row["settings"] for row in self.rows}
        self._settings |= {(it.sensor, True): it.settings for it in unlisted if (it.sensor, True) not in self._settings}

    def recognise(self, file: File) -> File | BadFile:
        """The file with its rows. It is bad where it has taken the place of another that was heard."""
        here = [self._recordings[name] for name in self._index.get(file.path, ())]
        for rows in here:
            if _holds(rows, file, moved=False):
                return _with_rows(file, rows, moved=False)
        for rows in self._elsewhere(file):
            if _holds(rows, file, moved=True):
                return _with_rows(file, rows, moved=True)
        if file.start.source != "written" and any(_begins_alike(rows[0], file) for rows in here):
            fault = "it has changed since it was analysed here. Give --out a new folder"
            return BadFile(file.path, fault, file.header, file.start)
        for earlier in self._unlisted:
            if found := earlier.rows(file):
                return replace(file, rows=found)
        return file

    def new_name(self, file: File) -> str:
        """What the rows of a file that is new will share. A recorder may use one path again and again."""
        return f"{file.path}@{file.start.time}" if file.path in self._recordings else file.path

    def refuse_changes(self, name: str, sensor: Sensor, *, watched: bool = False) -> None:
        """Raise `InputError` where the sensor's stored sound had other settings. A feed knows only those of time."""
        for by_feed in (False, True):
            if (old := self._settings.get((name, by_feed))) is None:
                continue
            new = settings_of(sensor)
            if changes := differences(_of_time(old), _of_time(new)) if watched or by_feed else differences(old, new):
                listed = "; ".join(f"{key} was {was}, and is now {now}" for key, (was, now) in changes.items())
                raise InputError(f"{name} was analysed with other settings ({listed}). Give --out a new folder")

    def _elsewhere(self, file: File) -> Iterator[list[Row]]:
        """The recordings that it may be, under another path. A key that takes reading is made only where it can fit."""
        if not self.rows:
            return
        stated, shape = file.stated, (file.header.rate_hz, file.header.frames)
        keys: list[Hashable] = [("named", file.start.named), ("stem", stem(file.path))]
        keys += [("stated", round(stated) + step) for step in (0, -1, 1)] if stated is not None else []
        for clock in (False,) if stated is not None else (False, True):
            keys += [("whole", clock, *shape, file.opening)] if ("whole", clock, *shape) in self._index else []
        if "format 1" in self._index and ("bytes", size := file_size(file.path)) in self._index:
            keys.append(("bytes", size, _fingerprint(file.path, size)))
        for name in dict.fromkeys(name for key in keys for name in self._index.get(key, ())):
            yield self._recordings[name]


def _keys(rows: list[Row]) -> Iterator[Hashable]:
    """By what a recording can be looked up."""
    yield from {row["path"] for row in rows}
    row = rows[-1]
    if "format" not in row:
        yield from [
            "format 1",
            ("stem", stem(row["path"])),
            ("bytes", row["bytes"]),
            ("bytes", row["bytes"], row["print"]),
        ]
        return
    whole = "whole", row["stated"] is not None, row["file_rate_hz"], row["frames"]
    yield from [whole, (*whole, row["probes"][0][1])]
    if row["stated"] is not None:
        yield "stated", round(row["stated"])
    if row["named"] is not None:
        yield "named", row["named"]


def _begins_alike(row: Row, file: File) -> bool:
    """Whether both have no clock, or the row's file began when this one does."""
    if "format" in row:
        stated, times, slack_s = row["stated"], [file.stated], _SAME_START_S
    else:
        stated, times = row["time"] - row["offset_s"] if row["clock"] else None, [file.stated, file.start.named]
        slack_s = _SAME_START_S + max(map(abs, row["settings"].get("clock_error_s", [0])))
    if stated is None:
        return file.stated is None
    return any(time is not None and abs(time - stated) < slack_s for time in times)


def _holds(rows: list[Row], file: File, *, moved: bool) -> bool:
    """Whether the file has the sound of these rows: all of it, a part, or more."""
    row, header = max(rows, key=lambda row: row.get("frames", 0)), file.header
    same_name = stem(row["path"]) == stem(file.path)
    if "format" not in row:
        if extension(row["path"]) != extension(file.path):
            as_long = abs(row["offset_s"] + row["duration_s"] - header.frames / header.rate_hz) < 1e-3
            return same_name and as_long and row["clock"]
        fits = same_name or not row["clock"] or _begins_alike(rows[0], file)
        return fits and file_size(file.path) >= row["bytes"] and _fingerprint(file.path, row["bytes"]) == row["print"]
    if not moved and row["changed"] == changed_mark(header):
        return True
    same = agree(row["probes"], probe(header, [place for place, _ in row["probes"]]))
    if same is not None:
        return same
    # Silence is like any other silence, so only the name can tell.
    return _begins_alike(row, file) and (not moved or (same_name and not Path(row["path"]).exists()))


def _with_rows(file: File, rows: list[Row], *, moved: bool) -> File:
    stated = rows[0].get("stated")
    if stated is not None and not moved and not _begins_alike(rows[0], file):
        file = with_start(file, doubt=f"it was analysed here as beginning at {iso_utc(stated)}, and keeps that time")
    return replace(file, rows=tuple(rows))


def _of_time(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that would put the same sound at other times."""
    keys = ["timezone", "time_format", "clock_error_s"]
    keys += ["deployed", "recovered"] if len(set(settings.get("clock_error_s", ()))) > 1 else []
    found = {key: settings.get(key) for key in keys}
    return found | {"timezone": str(time_zone(found["timezone"]))}


def _fingerprint(path: str, size: int) -> int | None:
    """The checksum of format 1: of the middle of a file's first `size` bytes."""
    with suppress(OSError), Path(path).open("rb", buffering=0) as file:
        file.seek(size // 2)
        return zlib.crc32(file.read(min(_PRINT_BYTES, size // 4)))
    return None
