"""A file as stretches of unbroken sound, each with its own time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wakeline.formats.audio.harp import Row
from wakeline.formats.audio.header import Header
from wakeline.formats.rates import HIGHEST_RATE_HZ, LOWEST_RATE_HZ


class Stretch(NamedTuple):
    """Samples `first` to `stop` of a file."""

    first: int
    stop: int
    after_s: float
    """When it begins, from the start of the file."""
    rate_hz: int
    gain: int = 1


class Dropout(NamedTuple):
    """Sound that the recorder did not keep."""

    at: int
    """The sample of the file before which it was lost."""
    lost_s: float
    filler: int = 0
    """The samples that the file holds in its place, which are no sound."""


def between(header: Header, dropouts: Iterable[Dropout]) -> tuple[Stretch, ...]:
    """What lies between the dropouts, which are in order. There are no stretches where there is no dropout."""
    stretches, first, after_s = [], 0, 0.0
    for at, lost_s, filler in dropouts:
        if first <= at < header.frames:
            stretches.append(Stretch(first, at, after_s, header.rate_hz))
            first, after_s = at + filler, after_s + (at - first) / header.rate_hz + lost_s
    if stretches:
        stretches.append(Stretch(first, header.frames, after_s, header.rate_hz))
    # A file that was skipped whole keeps one stretch, an empty one.
    return tuple([it for it in stretches if it.first < it.stop] or stretches[:1])


def duty_cycles(header: Header, rows: list[Row]) -> tuple[Stretch, ...]:
    """A HARP file's stretches. The last has any samples that the table leaves out."""
    stretches, first = [], 0
    for row in rows:
        stop = header.frames if row is rows[-1] else min(first + row.frames, header.frames)
        rate_hz = row.rate_hz if LOWEST_RATE_HZ <= row.rate_hz <= HIGHEST_RATE_HZ else header.rate_hz
        if first < stop:
            stretches.append(Stretch(first, stop, row.time - rows[0].time, rate_hz, row.gain))
        first = stop
    return tuple(stretches)


# A triggered AudioMoth writes blocks of this many samples, at multiples of their size from the start of the file.
_BLOCK = 256
_COUNT_BITS = 32
_BLOCKS_AT_ONCE = 1 << 14


def skipped_blocks(header: Header) -> Iterator[Dropout]:
    """The quiet that a triggered AudioMoth left out. One block stands for it, with the count of blocks as ±1 bits."""
    if (header.decoder, header.sample_type, header.channels) != ("pcm", "<i2", 1):
        return
    first = -header.offset % (2 * _BLOCK) // 2
    count = (header.frames - first) // _BLOCK
    for start in range(0, count, _BLOCKS_AT_ONCE):
        position, frames = first + start * _BLOCK, min(_BLOCKS_AT_ONCE, count - start) * _BLOCK
        samples = np.fromfile(header.path, "<i2", frames, offset=header.offset + 2 * position)
        blocks = samples[: len(samples) - len(samples) % _BLOCK].reshape(-1, _BLOCK)
        for number in np.flatnonzero((np.abs(blocks[:, 0]) == 1) & (blocks[:, -1] == 0)).tolist():
            bits, rest = blocks[number, :_COUNT_BITS], blocks[number, _COUNT_BITS:]
            if (np.abs(bits) == 1).all() and not rest.any():
                skipped = sum(1 << place for place, bit in enumerate(bits) if bit == 1)
                yield Dropout(position + number * _BLOCK, skipped * _BLOCK / header.rate_hz, _BLOCK)
