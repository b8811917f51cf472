"""A stream as messages: its sound, what is wrong with it, and a record of each file that is done."""

from collections.abc import Callable, Iterator

import numpy as np

from wakeline.formats.audio import Samples, read_samples
from wakeline.formats.audio.samples import missing_samples
from wakeline.formats.audio.tones import LONGEST_TONES_S, tones_end
from wakeline.nodes.ingest.rows import check_readable, file_record
from wakeline.nodes.ingest.streams import Piece, Stream, part
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Message, Notice

# So many samples of any real sound hold one that is not zero.
_GLANCE = 256


def play(stream: Stream, first: int, stop: int, *, ends: bool, step: int | None = None) -> Iterator[Message]:
    """Samples `first` to `stop` of a stream, in blocks of at most `step`. Where it `ends` there, a gap follows."""
    if stream.gap and first == stream.first:
        yield stream.gap
    pieces = part(stream, first, stop).pieces
    for piece in pieces:
        reached = min(stop - piece.first, piece.frames)
        yield from play_piece(stream, piece, max(first - piece.first, 0), reached, step)
        if ends and piece is pieces[-1]:
            yield Gap(time=stream.time_at(piece, reached), sensor=stream.sensor, cause="end")
        if reached > piece.done:
            yield file_record(stream, piece, reached)


def play_piece(stream: Stream, piece: Piece, done: int, stop: int, step: int | None = None) -> Iterator[Message]:
    """Samples `done` to `stop` of a piece, and what is wrong with them."""
    header = piece.header
    causes: list[str] = []
    blocks = _blocks(piece, done, stop, step, causes.append)
    told = False
    while True:
        samples = next(blocks, None)
        if causes:
            # A disk that has gone would turn all its files into missing sound, and they would count as done.
            check_readable(header.path)
            if not told:
                time = stream.time_at(piece, done)
                yield Notice(time=time, sensor=stream.sensor, level="warning", place=header.path, text=causes[0])
            told = True
            causes.clear()
        if samples is None:
            return
        # The tracker tells of a stream that is silent throughout, but not of one file among others.
        if done == 0 and piece.joined and not samples[:_GLANCE].any() and _is_silent(piece):
            text = "all of its samples are zero, as when a recorder's battery fails"
            yield Notice(time=piece.time, sensor=stream.sensor, level="warning", place=header.path, text=text)
        yield Audio(
            time=stream.time_at(piece, done),
            sensor=stream.sensor,
            samples=samples if len(stream.channels) == header.channels else samples.take(stream.channels, axis=1),
            rate_hz=stream.rate_hz,
            first=piece.first + done,
            channels=stream.channels,
            clock=stream.clock,
            file=header.path,
            offset_s=(piece.offset + done) / stream.rate_hz,
        )
        done += len(samples)


def _blocks(
    piece: Piece, done: int, stop: int, step: int | None, damaged: Callable[[str], object]
) -> Iterator[Samples]:
    """A piece's samples, with silence in place of calibration tones and NaN for a dropout."""
    header, origin = piece.header, piece.offset - piece.first
    position, end = piece.offset + done, piece.offset + stop
    held = end if piece.held is None else min(end, piece.held)
    quiet = tones_end(header) if position < LONGEST_TONES_S * header.rate_hz else 0
    # Levels are measured by the second, so a second is silenced whole.
    quiet += (origin - quiet) % header.rate_hz if quiet else 0
    until = None if not header.exact and end == header.frames else held
    for samples in read_samples(header, position, until, origin=origin, step=step, damaged=damaged):
        yield (
            samples if position >= quiet else np.where(np.arange(len(samples))[:, None] < quiet - position, 0, samples)
        )
        position += len(samples)
    if held < end:
        yield from missing_samples(header, max(position, held), end, origin=origin, step=step)


def _is_silent(piece: Piece) -> bool:
    return not any(block.any() for block in read_samples(piece.header, piece.offset, piece.offset + piece.frames))
