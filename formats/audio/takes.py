"""Takes: recordings that have a file for each track."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wakeline.formats.audio.header import Header, read_header, stem
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.files import slashed

_WORD = r"(?i:tr|trk|track|ch|chan|channel)[-_ ]?"
# `Tr1`, `TrLR`, `ch02` and `channelA`, and the number between dots in `AMAR173.4.20190920T004248Z`.
_TRACK = re.compile(
    rf"(?<![a-z]){_WORD}(\d{{1,4}}(?:_\d(?!\d))?|[A-H]|LR|[LR])(?![A-Za-z\d])"
    r"|(?<=[A-Za-z\d])\.(\d{1,2})(?=\.\d{8})"
)
# These may as well name another recorder: a number or a letter before the time, and a number or a word at the end.
_BARE_TRACK = re.compile(
    r"[-_. ](\d{1,2}|[A-H]|[LR])(?=[-_.][A-Za-z]*\d{6}|[-_.]\d{4}-)"
    r"|[-_. ](?!(?i:copy|bak|backup)$)([A-Za-z]{0,12}\d{0,2})$|(?<=\d)(S\d\d?)$"
)
# Tracks differ in length by what a recorder still had in its buffers. One that is shorter by more has failed early.
RAGGED_S = 0.25


def split_track(name: str, *, bare: bool = False) -> tuple[str, str]:
    """A file's stem without its track, and the track or "". A `bare` number counts only where asked."""
    found = _TRACK.search(name) or (_BARE_TRACK.search(name) if bare else None)
    if not found:
        return name, ""
    rest = name[: found.start()].rstrip("-_ ") + name[found.end() :]
    return rest.strip("-_. "), found[found.lastindex or 0]


def without_track(recorder: str, track: str) -> str:
    """A recorder's name, which may hold the `track` of its file."""
    if not track:
        return recorder
    separator = rf"^|[-_. ]|(?<=\d)(?={_WORD})"
    return re.sub(rf"(?:{separator})(?:{_WORD})?{track}(?=$|[-_. ])", "", recorder, count=1).strip("-_. ")


def track_order(track: str) -> tuple[bool, int, str]:
    """Numbers by their value, and then letters."""
    number = re.match(r"\d+", track)
    return number is None, int(number[0]) if number else 0, track


def as_take(tracks: Sequence[Header]) -> Header:
    """The tracks as one recording, which has the path of the first that holds sound."""
    present = [track for track in tracks if track.frames]
    longest = max(track.frames for track in present)
    frames = min(track.frames for track in present if track.frames >= longest - RAGGED_S * track.rate_hz)
    return replace(
        present[0],
        channels=sum(track.channels for track in tracks),
        frames=frames,
        exact=True,
        gain=1,
        tracks=tuple(tracks),
        damage=next((f"{Path(it.path).name} is {it.damage}" for it in present if it.damage), None),
        cut=any(track.cut for track in present),
    )


def read_channel(path: str, channel: int) -> tuple[Header, int]:
    """The file that holds a `channel` of the recording at `path`, and the column in it. Raises `InputError`."""
    first = read_header(path)
    if channel < first.channels:
        return first, channel
    column = channel
    for track in _tracks(path):
        header = read_header(track) if track else first
        if track and 0 <= column < header.channels:
            return header, column
        column -= header.channels
    raise InputError(f"it no longer has channel {channel}", place=path)


def _tracks(path: str) -> list[str | None]:
    """The files of a take. None stands for a track that it lacks, and that other takes in its folder have."""
    take, own = split_track(stem(path), bare=True)
    files: dict[str, str | None] = {}
    with suppress(OSError):
        for other in Path(path).parent.iterdir() if own else ():
            name, track = split_track(stem(other.name), bare=True)
            if track and other.suffix == Path(path).suffix and _undated(name) == _undated(take):
                files[track] = slashed(other) if name == take else files.get(track)
    return [files[track] for track in sorted(files, key=track_order)]


def _undated(name: str) -> str:
    """What a recorder's takes share: a name without its time or its running number."""
    return re.sub(r"(?<!\d)(?:\d\d|\d{4,})(?!\d)", "", name)
