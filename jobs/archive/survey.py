"""An archive's span, effort, gaps, overlaps and bad files, from the headers alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wakeline.formats.sensors import Sensor
from wakeline.formats.times import iso_utc
from wakeline.nodes.ingest.catalog import catalog
from wakeline.nodes.ingest.files import BadFile, File, read_files
from wakeline.nodes.ingest.streams import Stream
from wakeline.nodes.store import Fields
from wakeline.pipeline.progress import Progress


def survey(
    paths: Sequence[str | Path], sensors: Mapping[str, Sensor], progress: Progress | None = None
) -> Iterator[Fields]:
    """Records of the types `file`, `gap`, `sensor` and `notice`, in that order."""
    files = read_files(paths, sensors, progress)
    found = catalog(files, sensors, look=False)
    by_sensor = defaultdict(list)
    for stream in found.streams:
        by_sensor[stream.sensor].append(stream)
    names = {path: stream.sensor for stream in found.streams for path in _paths(stream)}
    for file in files:
        name = names.get(file.path)
        yield _file(file, name, None if name is None else found.sensors[name])
    for stream in found.streams:
        if gap := stream.gap:
            fields = {"type": "gap", "sensor": gap.sensor, "cause": gap.cause, "start": iso_utc(gap.time)}
            yield fields | {"duration_s": gap.duration_s, "file": stream.pieces[0].header.path}
    for name, streams in by_sensor.items():
        yield _sensor(name, streams)
    for notice in found.notices:
        yield {"type": "notice", "level": notice.level, "place": notice.place, "text": notice.text}


def _file(file: File | BadFile, name: str | None, sensor: Sensor | None) -> Fields:
    header, start = file.header, file.start

    def utc(time: float) -> str:
        return iso_utc(sensor.true_time(time) if sensor else time)

    fields = {
        "type": "file",
        "file": file.path,
        "sensor": name,
        "start": None if start.time is None else utc(start.time),
        "time_from": start.source,
        "duration_s": header and round(header.frames / header.rate_hz, 6),
        "rate_hz": header and header.rate_hz,
        "channels": header and header.channels,
        "error": file.fault if isinstance(file, BadFile) else None,
        "warning": (header and header.damage) or start.doubt,
    }
    if start.time is not None and len(start.stretches) > 1:
        cycles = [{"start": utc(start.time + it.after_s), "offset_s": it.first / it.rate_hz} for it in start.stretches]
        return fields | {"cycles": cycles}
    return fields


def _paths(stream: Stream) -> Iterator[str]:
    return (track.path for it in stream.pieces for track in it.header.tracks or [it.header] if track.frames)


def _sensor(name: str, streams: list[Stream]) -> Fields:
    counts: Counter[str] = Counter()
    lengths_s: dict[str, float] = defaultdict(float)
    for stream in streams:
        if stream.gap:
            counts[stream.gap.cause] += 1
            lengths_s[stream.gap.cause] += stream.gap.duration_s
    clock = streams[0].clock
    return {
        "type": "sensor",
        "sensor": name,
        "files": len({path for stream in streams for path in _paths(stream)}),
        "start": iso_utc(streams[0].pieces[0].time) if clock else None,
        "end": iso_utc(max(stream.end for stream in streams)) if clock else None,
        "effort_s": round(sum(it.sound_s for stream in streams for it in stream.pieces) - lengths_s["overlap"], 3),
        "gaps": counts["gap"],
        "gap_s": round(lengths_s["gap"], 3),
        "overlaps": counts["overlap"],
        "overlap_s": round(lengths_s["overlap"], 3),
        "rates_hz": sorted({stream.rate_hz for stream in streams}),
        "channels": sorted({channel for stream in streams for channel in stream.channels}),
    }
