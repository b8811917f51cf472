"""From files to streams, with a line for each file that is wrong."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from wakeline.formats.audio.stretches import Stretch
from wakeline.formats.sensors import ANY, Sensor, find_sensor
from wakeline.nodes.ingest.copies import Copies, without_copies
from wakeline.nodes.ingest.files import BadFile, File, Row, notice
from wakeline.nodes.ingest.ledger import Ledger
from wakeline.nodes.ingest.naming import name_sensors
from wakeline.nodes.ingest.rows import has_grown, heard_frames, known_by, settings_of, stretch_id
from wakeline.nodes.ingest.streams import Piece, Stream, join
from wakeline.nodes.ingest.takes import gather_takes
from wakeline.pipeline.messages import Notice

# A dropout of up to this long is missing samples within a stream, so that a vessel stays one passage across it.
BRIDGED_S = 5.0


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
    files: Sequence[File | BadFile], sensors: Mapping[str, Sensor], ledger: Ledger | None = None, *, look: bool = True
) -> Catalog:
    """Join files into streams. Pieces keep the place that the `ledger` has for them. `look` allows reading much."""
    ledger = ledger or Ledger()
    files = [ledger.recognise(file) if isinstance(file, File) else file for file in files]
    found = Catalog(resumed=bool(ledger.sensors))
    found.notices += [notice("error", file.path, file.fault) for file in files if isinstance(file, BadFile)]
    takes = gather_takes([file for file in files if isinstance(file, File)], sensors, ledger.sensors)
    good, copies = without_copies(list(takes), look=look)
    found.notices += _warnings(good, copies)
    singles: dict[str, list[Stream]] = defaultdict(list)
    used, everyone = {ANY}, sensors.get(ANY) or Sensor.model_construct()
    stored_settings: dict[int, dict[str, Any]] = {}  # by the `id` of a sensor, since there may be very many files
    for file, name in zip(good, name_sensors(good, copies, sensors, ledger.rows), strict=True):
        sensor = find_sensor(sensors, name) or everyone
        if file.entry and sensor is everyone:
            sensor = sensors[file.entry]
        if id(sensor) not in stored_settings:
            stored_settings[id(sensor)] = settings_of(sensor) if sensors else {}
            used |= {key for key in sensors if sensors[key] is sensor}
        found.sensors[name] = sensor
        channels = sensor.channels or tuple(range(file.header.channels))
        if fault := _misfit(sensor, channels, file.header.channels):
            found.notices.append(notice("error", file.path, fault))
            continue
        clock = file.rows[0]["clock"] if file.rows else file.start.time is not None
        pace, settings = sensor.pace if clock else 1.0, stored_settings[id(sensor)]
        shared: dict[str, Any] = {"sensor": name, "clock": clock, "channels": channels, "settings": settings}
        for piece in _pieces(file, sensor, known_by(file, ledger.new_name(file))):
            singles[name].append(Stream(rate_hz=piece.header.rate_hz, pace=pace, pieces=[piece], **shared))
    for name, sensor in found.sensors.items():
        if name in singles:
            found.streams += join(singles.pop(name), look=look)
        elif sensor.deployed or sensor.recovered:
            found.notices.append(notice("warning", name, "none of its sound lies between deployed and recovered"))
    for name in sorted(sensors.keys() - used):
        text = "no file belongs to this recorder of the sensors file. `wakeline scan` shows the recorders' names"
        found.notices.append(notice("warning", name, text))
    return found


def _warnings(files: list[File], copies: Copies) -> Iterator[Notice]:
    """Each file's damage. Each kind of doubt about times, and each folder's copies of another's, once."""
    alike: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for copy, file in copies:
        other = file.path.removeprefix(f"{copy.folder}/")
        alike[copy.folder, file.folder].append((copy.path, f"left out as a copy of {other}"))
    for file in files:
        if file.header.damage:
            yield notice("warning", file.path, file.header.damage)
        if doubt := file.start.doubt:
            outcome = ". It has no clock" if file.start.time is None else ""
            alike[re.sub(r"\d", "", doubt)].append((file.path, doubt + outcome))
    for (path, text), *more in alike.values():
        yield notice("warning", path, text + f" ({len(more)} more like it)" * bool(more))


def _misfit(sensor: Sensor, channels: tuple[int, ...], count: int) -> str | None:
    if channels[-1] >= count:
        return f"the sensors file asks for channel {channels[-1]}, but its channels are 0 to {count - 1}"
    if sensor.full_scale_db and len(sensor.full_scale_db) not in (1, count):
        return f"it has {count} channels, and full_scale_db has {len(sensor.full_scale_db)} figures"
    if sensor.elements_m and len(sensor.elements_m) not in (count, len(channels)):
        return f"it has {count} channels, and elements_m has {len(sensor.elements_m)} places"
    return None


def _pieces(file: File, sensor: Sensor, facts: dict[str, Any]) -> Iterator[Piece]:
    """A piece for each stretch, in the place that its row has if it has one."""
    rows, heard_until = {_offset(row): row for row in file.rows}, 0
    offsets = sorted(rows)
    for stretch, following in zip_longest(file.stretches, file.stretches[1:]):
        piece = _piece(file, stretch, following, sensor, facts)
        if own := offsets[bisect_left(offsets, stretch.first) : bisect_left(offsets, stretch.stop)]:
            piece = _placed(piece, rows[own[0]])
            heard_until = piece.offset + min(piece.done, round(rows[own[0]]["duration_s"] * stretch.rate_hz))
        elif stretch.stop <= heard_until:
            continue  # A store of format 1 took the file for one stretch.
        if piece.frames > 0:
            yield piece


def _piece(file: File, stretch: Stretch, following: Stretch | None, sensor: Sensor, facts: dict[str, Any]) -> Piece:
    header, start = file.header, file.start
    first, stop, held, time = stretch.first, stretch.stop, None, stretch.after_s
    if (stretch.rate_hz, stretch.gain) != (header.rate_hz, header.gain) and not header.tracks:
        header = replace(header, rate_hz=stretch.rate_hz, gain=stretch.gain)
    # The rows of a HARP file are timed by a clock, whose jitter is no dropout.
    if following and start.source != "harp":
        lost_s = following.after_s - stretch.after_s - (stop - first) / stretch.rate_hz
        if lost_s <= BRIDGED_S:
            held, stop = stop, stop + round(lost_s * stretch.rate_hz)
    if start.time is not None:
        time, frames_a_second = sensor.true_time(start.time + time), stretch.rate_hz / sensor.pace
        if sensor.recovered is not None:
            stop = min(stop, first + math.floor((sensor.recovered - time) * frames_a_second))
        if sensor.deployed is not None and (early_frames := math.ceil((sensor.deployed - time) * frames_a_second)) > 0:
            first, time = first + early_frames, time + early_frames / frames_a_second
    return Piece(
        id=stretch_id(facts["recording"], stretch),
        header=header,
        offset=first,
        frames=stop - first if first < stretch.stop else 0,
        time=time,
        named=time,
        fine=start.fine,
        by_name=start.source == "name" and not stretch.first,
        held=held,
        known_by=facts,
    )


def _placed(piece: Piece, row: Row) -> Piece:
    header, first = piece.header, _offset(row)
    frames = piece.offset + piece.frames - first
    if row["state"] == "ended" and not header.exact and not has_grown(row, header):
        # The length that was used stands in place of an estimate, which would take decoding to check.
        frames = row["done"]
    place = {"id": row["id"], "time": row["time"], "first": row["first"], "done": heard_frames(row, header)}
    return replace(piece, offset=first, frames=frames, placed=True, **place)


def _offset(row: Row) -> int:
    return round(float(row["offset_s"] * row["rate_hz"]))
