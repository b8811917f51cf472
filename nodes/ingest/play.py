"""A stream as messages: its sound, what is wrong with it, and a record of each file that is done."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from wakeline.formats.audio import read_samples
from wakeline.nodes.ingest.streams import Piece, Stream, part
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Message, Notice, Record

_PRINT_BYTES = 4096
# So many samples of any real sound hold one that is not zero.
_GLANCE = 256


def play(stream: Stream, first: int, stop: int, *, ends: bool, step: int | None = None) -> Iterator[Message]:
    """Samples `first` to `stop` of a stream, in blocks of at most `step`. Where it `ends` there, a gap follows."""
    if stream.gap and first == stream.first:
        yield stream.gap
    pieces = part(stream, first, stop).pieces
    for piece in pieces:
        reached = min(stop - piece.first, piece.frames)
        yield from _play_piece(stream, piece, max(first - piece.first, 0), reached, step)
        if ends and piece is pieces[-1]:
            yield Gap(time=stream.time_at(piece, reached), sensor=stream.sensor, cause="end")
        if reached > piece.done:
            yield file_record(stream, piece, reached)


def file_record(stream: Stream, piece: Piece, done: int) -> Record:
    """What a store keeps of a piece: where it lies, how to know it again, and how much of it is done."""
    path = piece.header.path
    size = _size(path)
    fields = {
        "type": "file",
        "id": piece.id,
        "state": "ended" if done >= piece.frames else "open",
        "path": path,
        "file": path,
        "clock": stream.clock,
        "rate_hz": stream.rate_hz,
        "offset_s": piece.offset / stream.rate_hz,
        "duration_s": piece.frames / stream.rate_hz,
        "first": piece.first,
        "done": done,
        "bytes": size,
        "print": fingerprint(path, size),
        "damage": piece.header.damage,
        "settings": stream.settings,
    }
    return Record(time=piece.time, sensor=stream.sensor, fields=fields)


def fingerprint(path: str, size: int) -> int:
    """A checksum of the middle of a file's first `size` bytes, which a recorder that is still writing leaves alone."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            return zlib.crc32(os.pread(file.fileno(), min(_PRINT_BYTES, size // 4), size // 2))
    except OSError as error:
        raise _gone(path, error) from None


def _play_piece(stream: Stream, piece: Piece, done: int, stop: int, step: int | None) -> Iterator[Message]:
    header = piece.header
    causes: list[str] = []
    to_end = not header.exact and piece.offset + stop == header.frames
    blocks = read_samples(
        header,
        piece.offset + done,
        None if to_end else piece.offset + stop,
        origin=piece.offset - piece.first,
        step=step,
        damaged=causes.append,
    )
    told = False
    while True:
        samples = next(blocks, None)
        if causes:
            # A disk that has gone would turn all its files into missing sound, and they would count as done.
            fingerprint(header.path, _size(header.path))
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


def _is_silent(piece: Piece) -> bool:
    return not any(block.any() for block in read_samples(piece.header, piece.offset, piece.offset + piece.frames))


def _size(path: str) -> int:
    try:
        return Path(path).stat().st_size
    except OSError as error:
        raise _gone(path, error) from None


def _gone(path: str, error: OSError) -> InputError:
    return InputError(f"{path}: it can no longer be read: {error.strerror}. Run the command again to go on")
