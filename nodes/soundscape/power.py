"""The summed power spectrum of some long segments of sound.

Two segments are the real and the imaginary part of one transform Z, since |A(k)|² + |B(k)|² = (|Z(k)|² + |Z(−k)|²) / 2.
The samples are dealt out to as many lanes as divide the length. The lanes are transformed side by side, and then
across, which joins them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wakeline.numerics.fourier import ROW, can_transform, plan_for, put_row, row_at, times, transform
from wakeline.numerics.jit import Floats, Indices, inner, kernel
from wakeline.numerics.lanes import LANES, columns, load, load_some, spread, store

_ROW_STARTS = ROW * np.arange(LANES)


class _Tables(NamedTuple):
    along_radices: Indices
    along_roots: Floats
    across_radices: Indices
    across_roots: Floats
    turns: Floats
    """The factors between the two transforms, in the rows of the second."""
    places: Indices
    """(2, bins): where the power of each bin is left, and that of its negative frequency."""


def summed_power(sound: Floats, starts: Indices, means: Floats, window: Floats) -> Floats:
    """(bins,): over the segments of `sound` from `starts`, each less its mean and under `window`. It is not scaled.

    `sound` must have `LANES` spare values after the last segment.
    """
    length = len(window)
    if not can_transform(length):
        segments = [(sound[start : start + length] - mean) * window for start, mean in zip(starts, means, strict=True)]
        return np.asarray((np.abs(np.fft.rfft(segments)) ** 2).sum(0), np.float32)
    power = np.empty(length // 2 + 1, np.float32)
    _summed_power(sound, starts, means, window, *_tables(length), power)
    return power


@lru_cache(maxsize=8)
def _tables(length: int) -> _Tables:
    lanes = max(count for count in range(1, LANES + 1) if length % count == 0)
    rows = length // lanes
    along, across = plan_for(rows), plan_for(lanes)
    bins_by_row = np.pad(along.rows.argsort(), (0, -rows % LANES)).reshape(-1, 1, LANES)
    turns = np.exp(-2j * np.pi / length * bins_by_row * np.arange(LANES)[:, None])
    coarse, fine = np.divmod(np.outer([1, -1], np.arange(length // 2 + 1)) % length, rows)
    group, lane = np.divmod(along.rows[fine], LANES)
    places = (group * LANES + across.rows[coarse]) * LANES + lane
    return _Tables(*along[:2], *across[:2], np.concatenate([turns.real, turns.imag], 2, dtype=np.float32), places)


@kernel
def _summed_power(
    sound: Floats,
    starts: Indices,
    means: Floats,
    window: Floats,
    along_radices: Indices,
    along_roots: Floats,
    across_radices: Indices,
    across_roots: Floats,
    turns: Floats,
    places: Indices,
    power: Floats,
) -> None:
    work, group = np.zeros(turns.size, np.float32), np.empty(LANES * ROW, np.float32)
    sums = np.zeros(turns.size // 2, np.float32)
    for pair in range(0, len(starts), 2):
        other = min(pair + 1, len(starts) - 1)
        for row in range(len(along_roots)):
            i = row * len(across_roots)
            weights = load_some(window, i, len(across_roots), 0)
            real = weights * (load(sound, starts[pair] + i) - means[pair])
            imaginary = weights * (load(sound, starts[other] + i) - means[other])
            put_row(work, row * ROW, (real, imaginary if other > pair else spread(0)))
        transform(work, along_radices, along_roots)
        for first in range(0, len(work), len(group)):
            _turn_across(work, first, turns, group)
            transform(group, across_radices, across_roots)
            for i in range(len(across_roots)):
                (real, imaginary), at = row_at(group, i * ROW), first // 2 + i * LANES
                store(sums, at, load(sums, at) + real * real + imaginary * imaginary)
    for k in range(len(power)):
        power[k] = (sums[np.uint64(places[0, k])] + sums[np.uint64(places[1, k])]) * np.float32(0.5)


@inner
def _turn_across(work: Floats, first: int, turns: Floats, group: Floats) -> None:
    """Write the `LANES` rows from place `first` to `group`, with rows and lanes exchanged, and times their `turns`."""
    for lane in range(0, LANES, 4):
        real = columns(work, _ROW_STARTS, 0, first + lane)
        imaginary = columns(work, _ROW_STARTS, 0, first + LANES + lane)
        for i in range(4):
            at = (lane + i) * ROW
            put_row(group, at, times((real[i], imaginary[i]), row_at(turns, first + at)))
