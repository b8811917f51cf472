"""The rows of the ledger: a `file` record in the store for each stretch of a file that has been heard."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from wakeline.formats.audio import Header
from wakeline.formats.audio.probes import probe, probe_places, unchanged_frames
from wakeline.formats.audio.stretches import Stretch
from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.files import File, Row
from wakeline.nodes.ingest.streams import Piece, Stream
from wakeline.nodes.store import Store
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Record
from wakeline.pipeline.system.files import change_time

# Rows of format 1 have no `format`.
FORMAT = 2


class Unreadable(InputError):
    """A file whose header was read has gone since."""


def read_rows(store: Store, where: str = "1", values: Sequence[Any] = ()) -> list[Row]:
    """The store's `file` records, or those that the rest of an SQL query picks."""
    rows = store.query(f"SELECT sensor, time, record FROM records WHERE type = 'file' AND {where}", values)
    return [json.loads(record) | {"sensor": sensor, "time": time} for sensor, time, record in rows]


def recording_of(row: Row) -> str:
    """What the rows of one file share, wherever it has gone since."""
    return str(row.get("recording", row["path"]))


def known_by(file: File, name: str) -> dict[str, Any]:
    """What the rows of a file say of it, beyond what its header holds. `name` is for one that has no rows yet."""
    start = file.start
    facts: dict[str, Any] = {"recording": recording_of(file.rows[0]) if file.rows else name, "stated": file.stated}
    facts |= {"named": start.named, "recorder": start.recorder, "tag": start.tag, "tracks": file.tracks}
    return facts | {"file_rate_hz": file.header.rate_hz}


def file_record(stream: Stream, piece: Piece, done: int) -> Record:
    """What a store keeps of a piece: where it lies, how to know it again, and how much of it is done."""
    header = piece.header
    check_readable(header.path)
    places = tuple(probe_places(header))
    tracks = zip(piece.known_by["tracks"], header.tracks, strict=True)
    fields = {
        "type": "file",
        "format": FORMAT,
        "id": piece.id,
        "state": "ended" if done >= piece.frames else "open",
        "path": header.path,
        "file": header.path,
        "clock": stream.clock,
        "rate_hz": stream.rate_hz,
        "offset_s": piece.offset / stream.rate_hz,
        "duration_s": piece.sound_s,
        "first": piece.first,
        "done": done,
        "damage": header.damage,
        "settings": stream.settings,
        **piece.known_by,
        "frames": header.frames,
        "bytes": file_size(header.path),
        "changed": changed_mark(header),
        "probes": _probes(header, places),
        "tracks": {name: _probes(track, places) for name, track in tracks},
    }
    return Record(time=piece.time, sensor=stream.sensor, fields=fields)


def stand_in_row(file: File, stretch: Stretch, sensor: str, time: float, done: int) -> Row:
    """A row for sound that the store has already analysed from another source. `time` is that of the file's start."""
    return {
        "id": stretch_id(file.path, stretch),
        "path": file.path,
        "sensor": sensor,
        "time": time + stretch.after_s,
        "state": "open",
        "clock": True,
        "rate_hz": stretch.rate_hz,
        "offset_s": stretch.first / stretch.rate_hz,
        "duration_s": (stretch.stop - stretch.first) / stretch.rate_hz,
        "first": 0,
        "done": done,
    }


def stretch_id(recording: str, stretch: Stretch) -> str:
    """The id of the row for a stretch."""
    return f"{recording}@{stretch.first}" if stretch.first else recording


def settings_of(sensor: Sensor) -> dict[str, Any]:
    """What the user said of a recorder, as each of its rows keeps it. A checksum stands for a calibration's table."""
    settings = sensor.model_dump(mode="json", exclude_none=True)
    if "calibration" in settings:
        settings["calibration"] = f"{zlib.crc32(json.dumps(settings['calibration']).encode()):08x}"
    return settings


def heard_frames(row: Row, header: Header) -> int:
    """How many samples of a row are done. That is fewer than it says where a copy has since filled in its zeros."""
    if "format" not in row or row["changed"] == changed_mark(header):
        return int(row["done"])
    done = row["done"]
    for known, track in zip(row["tracks"].values() or [row["probes"]], header.tracks or [header], strict=False):
        until = unchanged_frames(known, _probes(track, tuple(place for place, _ in known)))
        done = done if until is None else min(done, max(until - round(row["offset_s"] * row["rate_hz"]), 0))
    return int(done)


def has_grown(row: Row, header: Header) -> bool:
    """Whether a file has more bytes than when the row was made of it."""
    return row["path"] == header.path and file_size(header.path) > int(row.get("bytes", 0))


def file_size(path: str) -> int:
    """In bytes, or 0 where the file has gone."""
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


def check_readable(path: str) -> None:
    """Raise `Unreadable` where a file has gone, or its disk fails."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            file.read(1)
    except OSError as error:
        cause = f"it can no longer be read: {error.strerror}. Run the command again to go on"
        raise Unreadable(cause, place=path) from None


def _probes(header: Header, places: tuple[int, ...]) -> list[list[int]]:
    return _probed(header, places, changed_mark(header))


@lru_cache(maxsize=64)
def _probed(header: Header, places: tuple[int, ...], changed: str) -> list[list[int]]:
    """Kept, since each of a file's stretches asks."""
    return [list(each) for each in probe(header, places)]


def changed_mark(header: Header) -> str:
    """Differs once the file, or any of its tracks, has been written to."""
    with suppress(OSError, ValueError):  # A missing track has no file.
        files = [Path(it.path) for it in header.tracks or [header] if it.frames]
        return f"{sum(it.stat().st_size for it in files)}@{max(map(change_time, files))}"
    return ""
