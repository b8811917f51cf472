"""From files to streams, with a line for each file that is wrong."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import ANY, Sensor, find_sensor
from wakeline.nodes.ingest.files import File, notice
from wakeline.nodes.ingest.naming import Claim, name_recorders, name_recordings
from wakeline.nodes.ingest.streams import Piece, Stream, join
from wakeline.pipeline.messages import Notice

Earlier = Mapping[str, Mapping[str, Any]]
"""The `file` records of a store, each with its `sensor` and `time`, by the id of the piece that it stands for."""


@dataclass
class Catalog:
    """All that can be analysed, each sensor's in order of time."""

    streams: list[Stream] = field(default_factory=list)
    sensors: dict[str, Sensor] = field(default_factory=dict)
    """What the user said of each, by the name that its streams have."""
    notices: list[Notice] = field(default_factory=list)
    resumed: bool = False
    """Whether the store has heard some sound before, of these files or of others."""


def catalog(
    files: Sequence[File], sensors: Mapping[str, Sensor], earlier: Earlier | None = None, *, look: bool = True
) -> Catalog:
    """Join files into streams. Pieces keep the place that an `earlier` run gave them. `look` allows reading samples."""
    earlier = earlier or {}
    found = Catalog(notices=[notice("error", file.path, file.fault) for file in files if file.fault])
    good = list(_without_copies([file for file in files if not file.fault], found.notices))
    found.notices += _doubts(good)
    singles: dict[str, list[Stream]] = defaultdict(list)
    used, everyone = {ANY}, sensors.get(ANY) or Sensor.model_construct()
    forms: dict[int, dict[str, Any]] = {}
    for file, name in zip(good, _names(good, sensors, earlier), strict=True):
        assert file.header
        sensor = find_sensor(sensors, name) or everyone
        if file.entry and sensor is everyone:
            sensor = sensors[file.entry]
        if id(sensor) not in forms:
            forms[id(sensor)] = sensor.model_dump(mode="json", exclude_none=True) if sensors else {}
            used |= {key for key in sensors if sensors[key] is sensor}
        found.sensors[name] = sensor
        channels = sensor.channels or tuple(range(file.header.channels))
        if fault := _misfit(sensor, channels, file.header.channels):
            found.notices.append(notice("error", file.path, fault))
            continue
        clock = file.start.time is not None
        for piece in _pieces(file, sensor, earlier):
            singles[name].append(
                Stream(
                    sensor=name,
                    clock=clock,
                    rate_hz=file.header.rate_hz,
                    channels=channels,
                    pace=sensor.pace if clock else 1.0,
                    settings=forms[id(sensor)],
                    pieces=[piece],
                )
            )
    for name, sensor in found.sensors.items():
        if name in singles:
            found.streams += join(singles.pop(name), look=look)
        elif sensor.deployed or sensor.recovered:
            found.notices.append(notice("warning", name, "none of its sound lies between deployed and recovered"))
    for name in sorted(sensors.keys() - used):
        text = "the sensors file has this recorder, but no file is its. `wakeline scan` shows the recorders' names"
        found.notices.append(notice("warning", name, text))
    return found


def piece_ids(file: File) -> list[str]:
    """The id of each duty cycle of a file."""
    return [file.path, *(f"{file.path}#{number}" for number in range(1, len(file.start.cycles)))]


def _without_copies(files: list[File], notices: list[Notice]) -> Iterator[File]:
    """A recording that lies in one folder in two formats counts once."""
    firsts: dict[tuple[object, ...], File] = {}
    for file in files:
        assert file.header
        key = (
            file.path.rpartition(".")[0],
            file.start.time,
            file.header.rate_hz,
            file.header.channels,
            file.header.frames,
        )
        if file.start.time is None or firsts.setdefault(key, file) is file:
            yield file
        else:
            notices.append(notice("warning", file.path, f"left out as a copy of {Path(firsts[key].path).name}"))


def _doubts(files: list[File]) -> Iterator[Notice]:
    """Each file's damage, and each kind of doubt about times once."""
    doubted = defaultdict(list)
    for file in files:
        if file.header and file.header.damage:
            yield notice("warning", file.path, file.header.damage)
        if file.start.doubt:
            doubted[re.sub(r"\d", "", file.start.doubt)].append(file)
    for first, *more in doubted.values():
        outcome = ". It has no clock" if first.start.time is None else ""
        yield notice(
            "warning", first.path, f"{first.start.doubt}{outcome}" + f" ({len(more)} more like it)" * bool(more)
        )


def _names(files: list[File], sensors: Mapping[str, Sensor], earlier: Earlier) -> list[str]:
    """Each file's sensor. What is in the store takes part, so that a new recorder never gets an old one's name."""
    paths = {file.path for file in files}
    claims = []
    for file in files:
        if file.header and (time := file.start.time) is not None:
            recorder = file.entry if file.entry and sensors[file.entry].files else file.start.recorder
            claims.append(
                Claim(file.path, recorder, file.start.tag, time, time + file.header.frames / file.header.rate_hz)
            )
    for key, row in earlier.items():
        if row["clock"] and key == row["path"] and key not in paths:
            claims.append(Claim(key, row["sensor"], "", row["time"], row["time"] + row["duration_s"]))
    names = {claim.path: name for claim, name in zip(claims, name_recorders(claims), strict=True)}
    renamed = {name: earlier[path]["sensor"] for path, name in names.items() if path in earlier}
    names = {path: renamed.get(name, name) for path, name in names.items()}
    alone = [file.path for file in files if file.start.time is None and file.path not in earlier]
    taken = {*names.values(), *(row["sensor"] for row in earlier.values())}
    names |= zip(alone, name_recordings(alone, taken), strict=True)
    return [earlier[file.path]["sensor"] if file.path in earlier else names[file.path] for file in files]


def _misfit(sensor: Sensor, channels: tuple[int, ...], count: int) -> str | None:
    if channels[-1] >= count:
        return f"the sensors file asks for channel {channels[-1]}, but its channels are 0 to {count - 1}"
    if sensor.full_scale_db and len(sensor.full_scale_db) not in (1, count):
        return f"it has {count} channels, and full_scale_db has {len(sensor.full_scale_db)} figures"
    return None


def _pieces(file: File, sensor: Sensor, earlier: Earlier) -> Iterator[Piece]:
    header, start = file.header, file.start
    assert header
    cycles = start.cycles or ((0, start.time or 0.0),)
    stops = [*(first for first, _ in cycles[1:]), header.frames]
    for key, (first, time), stop in zip(piece_ids(file), cycles, stops, strict=True):
        if start.time is not None:
            time, frames_a_second = sensor.true_time(time), header.rate_hz / sensor.pace
            if sensor.recovered is not None:
                stop = min(stop, first + math.floor((sensor.recovered - time) * frames_a_second))
            if sensor.deployed is not None and (dry := math.ceil((sensor.deployed - time) * frames_a_second)) > 0:
                first, time = first + dry, time + dry / frames_a_second
        piece = Piece(id=key, header=header, offset=first, frames=stop - first, time=time, named=time, fine=start.fine)
        if row := earlier.get(key):
            first = round(row["offset_s"] * header.rate_hz)
            # The length that was used stands in place of an estimate, which would take decoding to check.
            frames = row["done"] if row["state"] == "ended" and not header.exact else stop - first
            place = {"time": row["time"], "first": row["first"], "done": row["done"]}
            piece = replace(piece, offset=first, frames=frames, placed=True, **place)
        if piece.frames > 0:
            yield piece
