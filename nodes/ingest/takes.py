"""Gathering the files of a take into one recording."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from wakeline.formats.audio import Header
from wakeline.formats.audio.header import MOST_CHANNELS, extension, stem
from wakeline.formats.audio.takes import RAGGED_S, as_take, split_track, track_order, without_track
from wakeline.formats.sensors import ANY, Sensor
from wakeline.nodes.ingest.files import File, with_start

Tracks = dict[str, File]


def gather_takes(files: Sequence[File], sensors: Mapping[str, Sensor], stored: Collection[str]) -> Iterator[File]:
    """Files in one folder that begin together, and whose names differ only in the track, come as one.

    A track stays a sensor of its own where the sensors file has it by name, or it is among the `stored` sensors.
    """
    takes: dict[tuple[object, ...], Tracks] = defaultdict(dict)
    apart = {name.casefold() for name in (*stored, *(name for name in sensors if not sensors[name].files))}
    for file in files:
        entry = sensors.get(file.entry or ANY)
        # A broadcast header's time is to the sample, which two recorders never share.
        bare = file.start.source == "bext" or bool(entry and (entry.files or entry.elements_m))
        name, track = split_track(stem(file.path), bare=bare)
        in_name = track and file.start.named is not None
        recorder = without_track(file.start.recorder, track) if in_name else file.start.recorder
        if not (track and name) or file.header.decoder == "av" or _has_own_name(file, recorder, apart):
            yield file
        else:
            takes[file.folder, recorder, file.header.rate_hz, extension(file.path), name, file.stated][track] = file
    # Every take of a recorder has the same channels, even where one of its files is missing.
    layouts: dict[tuple[object, ...], dict[str, Header]] = defaultdict(dict)
    for key, tracks in takes.items():
        if len(tracks) > 1 and key[-1] is not None:
            layouts[key[:4]] |= {track: file.header for track, file in tracks.items()}
    for key, tracks in takes.items():
        layout = layouts[key[:4]] if key[-1] is not None else {}
        layout = layout | {track: file.header for track, file in tracks.items()}
        lengths_s = [file.length_s for file in tracks.values()]
        if key[-1] is None and max(lengths_s) - min(lengths_s) > RAGGED_S:
            yield from tracks.values()  # With no clock, only their lengths show that they began together.
        else:
            yield from _take(tracks, layout, recorder=str(key[1]))


def _has_own_name(file: File, recorder: str, apart: Collection[str]) -> bool:
    start = file.start
    named_alone = start.recorder != recorder and start.recorder.casefold() in apart
    return named_alone or f"{start.recorder}_{start.tag}".casefold() in apart


def _take(tracks: Tracks, layout: Mapping[str, Header], recorder: str) -> Iterator[File]:
    """A take that a store has heard keeps the tracks that it had. A track that has come since is a sensor by itself."""
    heard = [file.rows[0].get("tracks") or () for file in tracks.values() if file.rows]
    names = sorted(max(heard, key=len) if heard else layout, key=track_order)
    own = [tracks[name] for name in names if name in tracks]
    if len(names) < 2 or not own or sum(header.channels for header in layout.values()) > MOST_CHANNELS:
        names = []
    else:
        absent = (replace(layout.get(name, own[0].header), frames=0) for name in names)
        header = as_take(
            [tracks[name].header if name in tracks else it for name, it in zip(names, absent, strict=True)]
        )
        stretches = tuple(it._replace(stop=min(it.stop, header.frames)) for it in own[0].start.stretches)
        first = with_start(own[0], recorder=recorder, tag="", stretches=stretches)
        rows = next((file.rows for file in own if file.rows), ())
        yield replace(first, header=header, tracks=tuple(names), rows=rows)
    for name, file in tracks.items():
        if name not in names:
            yield with_start(file, tag=file.start.tag or name)
