"""A file as stretches of unbroken sound, each with its own time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wakeline.formats.audio.harp import Row
from wakeline.formats.audio.header import Header
from wakeline.formats.audio.samples import read_samples
from wakeline.formats.rates import HIGHEST_RATE_HZ, LOWEST_RATE_HZ

# A triggered AudioMoth works in blocks of this many samples.
_BLOCK, _COUNT_BITS = 256, 32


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
    # Less than a block before the first dropout is padding. A file that was skipped whole keeps an empty stretch.
    kept = [it for it in stretches if it.stop > max(it.first, _BLOCK)]
    return tuple(kept or [it._replace(stop=0) for it in stretches[:1]])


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


def skipped_blocks(header: Header) -> Iterator[Dropout]:
    """The quiet that a triggered AudioMoth left out. One block stands for it: the count of blocks as ±1, then zeros.

    The recorder aligns these with its file, but a copy with another header does not, so they are looked for anywhere.
    """
    if header.channels != 1:
        return
    samples, position = np.empty(0, np.int16), 0
    for block in read_samples(header):
        samples, position = np.concatenate([samples[1 - _BLOCK :], block[:, 0]]), position + len(block)
        starts = np.flatnonzero(np.abs(samples[: 1 - _BLOCK]) == 1)
        for ahead in range(_BLOCK - 1, 0, -1):
            starts = starts[np.abs(samples[starts + ahead]) == (ahead < _COUNT_BITS)]
        for start in starts.tolist():
            skipped = sum(1 << place for place in range(_COUNT_BITS) if samples[start + place] == 1)
            yield Dropout(position - len(samples) + start, skipped * _BLOCK / header.rate_hz, _BLOCK)
