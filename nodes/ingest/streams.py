"""Streams: runs of files that follow each other with no break."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import field, replace
from itertools import accumulate, pairwise, takewhile
from typing import Any

import numpy as np

from wakeline.formats.audio import Header
from wakeline.formats.audio.header import count_frames
from wakeline.formats.audio.probes import find_samples
from wakeline.formats.audio.samples import read_first_channel
from wakeline.pipeline.messages import Data, Gap

# Most names give whole seconds. Those with milliseconds come from a computer's clock, which lags by a buffer or two.
COARSE_S, FINE_S = 1.0, 0.1
# A crystal errs by up to about this share. SoundTrap's real files run 120 parts in a million over their names.
WORST_CRYSTAL = 5e-4
# Some recorders begin a file with the last seconds of the one before. This many equal samples are no chance.
LONGEST_REPEAT_S, REPEAT_FRAMES = 60, 64
# A computer names a file when it gets round to opening it. So many files on each side show whether it lags or pauses.
LAG_S, NEIGHBOURS = 2.0, 8
# Files that begin a multiple of this apart follow a schedule, and so a missing second between them is a pause.
SCHEDULE_S = 10


class Piece(Data):
    """An unbroken stretch of one file: all of it, one duty cycle, or the part that was in the water."""

    id: str
    header: Header
    offset: int
    """Its first sample in the file."""
    frames: int
    time: float
    """UTC, or 0 with no clock."""
    named: float
    """The time as the file gives it."""
    fine: bool = False
    by_name: bool = False
    """Whether only the file's name gives the time."""
    held: int | None = None
    """The sample of the file at which its sound ends, where a short dropout then makes up its length."""
    known_by: dict[str, Any] = field(default_factory=dict)
    """What its file says of itself, for the ledger."""
    first: int = 0
    """Its first sample in the stream."""
    joined: bool = False
    """Whether its stream has other pieces."""
    placed: bool = False
    """Whether an earlier run fixed `offset` and `time`, and `first` unless new sound has come before it."""
    done: int = 0
    """The samples whose results an earlier run stored."""

    @property
    def sound_s(self) -> float:
        """Its length, less any dropout."""
        return (self.frames if self.held is None else min(self.frames, self.held - self.offset)) / self.header.rate_hz


class Stream(Data):
    """Pieces of one sensor, with consecutive samples."""

    sensor: str
    clock: bool
    rate_hz: int
    channels: tuple[int, ...]
    pace: float
    """True seconds in a second of samples."""
    settings: dict[str, Any]
    """What the user said of the recorder, as JSON values."""
    pieces: list[Piece]
    gap: Gap | None = None
    """What parts it from the sensor's stream before."""

    @property
    def first(self) -> int:
        """The number of its first sample: 0, unless its earlier files are not at hand."""
        return self.pieces[0].first

    @property
    def stop(self) -> int:
        """The number after that of its last sample."""
        return self.pieces[-1].first + self.pieces[-1].frames

    def time_at(self, piece: Piece, frames: int) -> float:
        """The time `frames` into one of its pieces."""
        return piece.time + frames / self.rate_hz * self.pace

    @property
    def end(self) -> float:
        """The time at which it ends."""
        return self.time_at(self.pieces[-1], self.pieces[-1].frames)


def join(singles: list[Stream], *, look: bool) -> Iterator[Stream]:
    """One sensor's streams of a piece each, joined where they follow each other. With `look`, samples may be read."""
    singles = sorted(singles, key=lambda single: (single.pieces[0].time, single.pieces[0].id))
    stream, covered = singles[0], -np.inf
    pieces = [single.pieces[0] for single in singles]
    for number, single in enumerate(singles[1:], 1):
        piece = pieces[number]
        same_form = (single.rate_hz, single.channels) == (stream.rate_hz, stream.channels)
        if same_form and _continues(stream, piece, look, pieces[max(0, number - NEIGHBOURS) : number + NEIGHBOURS]):
            stream.pieces[-1].joined = piece.joined = True
            stream.pieces.append(piece)
            continue
        yield stream
        covered = max(covered, stream.end)
        apart_s = round(piece.time - covered, 3)
        cause = "gap" if apart_s >= 0 else "overlap"
        if not same_form and abs(apart_s) < COARSE_S:
            cause = "rate change" if single.rate_hz != stream.rate_hz else "channel change"
        if apart_s or not same_form:
            duration_s = round(min(covered, single.end) - piece.time, 3) if cause == "overlap" else max(apart_s, 0.0)
            time = piece.time if cause == "overlap" else covered
            single.gap = Gap(time=round(time, 3), sensor=stream.sensor, cause=cause, duration_s=duration_s)
        stream = single
    yield stream


def _continues(stream: Stream, piece: Piece, look: bool, near: list[Piece]) -> bool:
    """Whether `piece`, which is one of those `near`, is the next of `stream`. If so it gets its place."""
    before = stream.pieces[-1]
    if look and abs(piece.time - stream.end) < LAG_S + COARSE_S and piece.done < piece.frames:
        _measure(before)
        _measure(piece)
    if piece.placed and before.placed and piece.first == stream.stop:
        return True
    length_s = before.frames / stream.rate_hz
    late_s, drift_s = piece.time - stream.end, WORST_CRYSTAL * length_s
    # Between files of whole seconds, a whole second is a gap and no rounding.
    rounding_s = min(drift_s, 2 * abs(length_s - round(length_s))) - 1e-3
    grain_s, slack_s = (FINE_S, drift_s) if piece.fine and before.fine else (COARSE_S, rounding_s)
    if abs(late_s) >= grain_s + slack_s:
        movable = look and not piece.placed
        if movable and -LONGEST_REPEAT_S < late_s < 0 and (repeated := _repeated(before, piece, -late_s)):
            piece.offset, piece.frames = piece.offset + repeated, piece.frames - repeated
            piece.time = stream.time_at(piece, repeated)
            late_s = piece.time - stream.end
        elif piece.by_name and abs(late_s) < LAG_S + grain_s + slack_s and length_s > LAG_S:
            return _lags(stream, piece, near, LAG_S + grain_s + slack_s)
        else:
            return False
    # A name gives the second in which a file begins, and the count of samples gives the fraction. But the count drifts,
    # so where it leaves that second, or where files follow their names as closely as a crystal can, the name stands.
    if not (piece.fine or piece.placed) and -grain_s < late_s < (-drift_s if before.time == before.named else 0):
        piece.time = stream.end
    piece.first = stream.stop
    return True


def _lags(stream: Stream, piece: Piece, near: list[Piece], most_s: float) -> bool:
    """Whether a piece whose name is out by under `most_s` follows on all the same. If so it gets its place.

    A recorder that names its files a little late makes the time up again. One that pauses between files never does.
    """
    steps_s = [b.named - a.named - a.frames / stream.rate_hz * stream.pace for a, b in pairwise(near)]
    at = near.index(piece)

    def small(step_s: float) -> bool:
        return abs(step_s) < most_s

    steps_s = [*reversed([*takewhile(small, reversed(steps_s[:at]))]), *takewhile(small, steps_s[at:])]
    lags_s = [0.0, *accumulate(steps_s)]
    early = piece.time < stream.end
    if not early and max(lags_s) - min(lags_s) >= most_s:
        return False
    if early or min(steps_s, default=0) < (LAG_S - most_s) / 2:
        piece.time = piece.time if piece.placed else min(stream.end, piece.named + LAG_S)
    elif round(piece.named - stream.pieces[-1].named) % SCHEDULE_S == 0:
        return False
    piece.first = stream.stop
    return True


def _measure(piece: Piece) -> None:
    """Replace an estimate of the length with a count, since each later sample's number rests on it."""
    if not piece.header.exact:
        to_end = piece.offset + piece.frames == piece.header.frames
        piece.header = count_frames(piece.header)
        if to_end:
            piece.frames = max(1, piece.header.frames - piece.offset)


def _repeated(before: Piece, piece: Piece, about_s: float) -> int:
    """How many samples at the start of `piece` are the last of `before` over again, or 0."""
    if before.frames < REPEAT_FRAMES or "av" in (before.header.decoder, piece.header.decoder):
        return 0
    end, rate_hz = before.offset + before.frames, piece.header.rate_hz
    first = max(0, round((about_s - COARSE_S) * rate_hz) - REPEAT_FRAMES)
    stop = min(piece.frames - 1, round((about_s + COARSE_S) * rate_hz))
    tail = read_first_channel(before.header, end - REPEAT_FRAMES, end)
    place = find_samples(tail, piece.header, piece.offset + first, piece.offset + stop)
    return 0 if place is None else place + REPEAT_FRAMES - piece.offset


def part(stream: Stream, first: int, stop: int) -> Stream:
    """The stream with only the pieces that hold some of these samples."""
    low = max(0, bisect_right(stream.pieces, first, key=lambda piece: piece.first) - 1)
    return replace(stream, pieces=stream.pieces[low : bisect_left(stream.pieces, stop, key=lambda piece: piece.first)])
