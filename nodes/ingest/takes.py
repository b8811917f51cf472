"""Gathering the files of a take into one recording."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wakeline.formats.audio import Header
from wakeline.formats.audio.header import MOST_CHANNELS, extension, stem
from wakeline.formats.audio.takes import RAGGED_S, as_take, split_track, track_order, without_track
from wakeline.formats.sensors import ANY, Sensor
from wakeline.nodes.ingest.files import File, with_start

# Each is open while its take is read.
MOST_TRACKS = 256

Tracks = dict[str, File]


class Recorder(NamedTuple):
    """What all the takes of one recorder share."""

    folder: str
    name: str
    rate_hz: int
    extension: str


class Take(NamedTuple):
    """What the files of one take share."""

    recorder: Recorder
    name: str
    time: float | None


def gather_takes(files: Sequence[File], sensors: Mapping[str, Sensor], stored: Collection[str]) -> Iterator[File]:
    """Files in one folder that begin together, and whose names differ only in the track, come as one.

    A track stays a sensor of its own where the sensors file has it by name, or it is among the `stored` sensors.
    """
    apart = {name.casefold() for name in (*stored, *(name for name in sensors if not sensors[name].files))}
    takes: dict[Take, Tracks] = defaultdict(dict)
    for file in files:
        found = _take_of(file, sensors.get(file.entry or ANY), apart)
        if found is None or takes[found[0]].setdefault(found[1], file) is not file:
            yield file
    # Every take of a recorder has the same channels, even where one of its files is missing.
    layouts: dict[Recorder, dict[str, Header]] = defaultdict(dict)
    for take, tracks in takes.items():
        if len(tracks) > 1 and take.time is not None:
            layouts[take.recorder] |= _headers(tracks)
    for take, tracks in takes.items():
        lengths_s = [file.length_s for file in tracks.values()]
        if take.time is not None:
            yield from _joined(tracks, layouts[take.recorder] | _headers(tracks), take.recorder.name)
        elif take.name and max(lengths_s) - min(lengths_s) <= RAGGED_S:
            # With no clock, only their names and lengths show that they began together.
            yield from _joined(tracks, _headers(tracks), take.recorder.name)
        else:
            yield from tracks.values()


def _take_of(file: File, entry: Sensor | None, apart: Collection[str]) -> tuple[Take, str] | None:
    """The take that a file may be a part of, and its track."""
    start = file.start
    # A broadcast header's time is to the sample, which two recorders never share.
    bare = start.source == "bext" or bool(entry and (entry.files or entry.elements_m))
    name, track = split_track(stem(file.path), bare=bare)
    if not (track and file.header.exact) or f"{start.recorder}_{start.tag}".casefold() in apart:
        return None
    recorder = start.recorder if start.named is None else without_track(start.recorder, track)
    if recorder != start.recorder and start.recorder.casefold() in apart:
        return None
    return Take(Recorder(file.folder, recorder, file.header.rate_hz, extension(file.path)), name, file.stated), track


def _headers(tracks: Tracks) -> dict[str, Header]:
    return {name: file.header for name, file in tracks.items()}


def _joined(tracks: Tracks, layout: Mapping[str, Header], recorder: str) -> Iterator[File]:
    """A take that a store has heard keeps the tracks that it had. A track that has come since is a sensor by itself."""
    heard = [file.rows[0].get("tracks") or () for file in tracks.values() if file.rows]
    names = sorted(max(heard, key=len) if heard else layout, key=track_order)
    own = [tracks[name] for name in names if name in tracks]
    if not (own and 1 < len(names) <= MOST_TRACKS and sum(it.channels for it in layout.values()) <= MOST_CHANNELS):
        names = []
    else:
        absent = {name: replace(layout.get(name, own[0].header), frames=0) for name in names if name not in tracks}
        header = as_take([absent.get(name) or tracks[name].header for name in names])
        stretches = tuple(it._replace(stop=min(it.stop, header.frames)) for it in own[0].start.stretches)
        first = with_start(own[0], recorder=recorder, tag="", stretches=stretches)
        rows = next((file.rows for file in own if file.rows), ())
        yield replace(first, header=header, tracks=tuple(names), rows=rows)
    for name, file in tracks.items():
        if name not in names:
            yield with_start(file, tag=file.start.tag or name)
