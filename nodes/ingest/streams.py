"""Streams: runs of files that follow each other with no break."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wakeline.formats.audio import Header, read_samples
from wakeline.formats.audio.header import count_frames
from wakeline.pipeline.messages import Data, Gap

# Most names give whole seconds. Those with milliseconds come from a computer's clock, which lags by a buffer or two.
COARSE_S, FINE_S = 1.0, 0.1
# A crystal errs by up to about this share. SoundTrap's real files run 120 parts in a million over their names.
WORST_CRYSTAL = 5e-4
# Some recorders begin a file with the last seconds of the one before. This many equal samples are no chance.
LONGEST_REPEAT_S, REPEAT_FRAMES = 60, 64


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
    first: int = 0
    """Its first sample in the stream."""
    joined: bool = False
    """Whether its stream has other pieces."""
    placed: bool = False
    """Whether an earlier run fixed `offset` and `time`, and `first` unless new sound has come before it."""
    done: int = 0
    """The samples whose results an earlier run stored."""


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
    for single in singles[1:]:
        piece = single.pieces[0]
        same_form = (single.rate_hz, single.channels) == (stream.rate_hz, stream.channels)
        if same_form and _continues(stream, piece, look):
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


def _continues(stream: Stream, piece: Piece, look: bool) -> bool:
    """Whether `piece` is the next of `stream`. If so it gets its place."""
    before = stream.pieces[-1]
    if look and abs(piece.time - stream.end) < 2 * COARSE_S and piece.done < piece.frames:
        _measure(before)
        _measure(piece)
    if piece.placed and before.placed and piece.first == stream.stop:
        return True
    length_s = before.frames / stream.rate_hz
    late_s, drift_s = piece.time - stream.end, WORST_CRYSTAL * length_s
    # Between files of whole seconds, a whole second is a gap and no rounding.
    slack_s = min(drift_s, 2 * abs(length_s - round(length_s))) - 1e-3
    grain_s, slack_s = (FINE_S, drift_s) if piece.fine and before.fine else (COARSE_S, slack_s)
    if abs(late_s) >= grain_s + slack_s:
        movable = look and not piece.placed
        if not (movable and -LONGEST_REPEAT_S < late_s < 0 and (repeated := _repeated(before, piece, -late_s))):
            return False
        piece.offset, piece.frames = piece.offset + repeated, piece.frames - repeated
        piece.time = stream.time_at(piece, repeated)
        late_s = piece.time - stream.end
    # A name gives the second in which a file begins, and the count of samples gives the fraction. But the count drifts,
    # so where it leaves that second, or where files follow their names as closely as a crystal can, the name stands.
    if not (piece.fine or piece.placed) and -grain_s < late_s < (-drift_s if before.time == before.named else 0):
        piece.time = stream.end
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
    if stop - first < REPEAT_FRAMES:
        return 0
    tail = np.concatenate(list(read_samples(before.header, end - REPEAT_FRAMES, end)))[:, 0]
    head = np.concatenate(list(read_samples(piece.header, piece.offset + first, piece.offset + stop)))[:, 0]
    places = np.flatnonzero(head[: len(head) - REPEAT_FRAMES + 1] == tail[0])
    for ahead in range(1, REPEAT_FRAMES):
        places = places[head[places + ahead] == tail[ahead]]
    # Silence and pure tones match in many places.
    return first + int(places[0]) + REPEAT_FRAMES if len(places) == 1 else 0


def part(stream: Stream, first: int, stop: int) -> Stream:
    """The stream with only the pieces that hold some of these samples."""
    low = max(0, bisect_right(stream.pieces, first, key=lambda piece: piece.first) - 1)
    return replace(stream, pieces=stream.pieces[low : bisect_left(stream.pieces, stop, key=lambda piece: piece.first)])
