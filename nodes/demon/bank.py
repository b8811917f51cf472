"""The band filters and the square-law detector: a second of sound in, each band's power at `FRAME_RATE_HZ` out.

The sound is differenced once, which removes DC exactly and flattens the sea's falling spectrum before it can leak
upward. A windowed frame's first 24 Fourier bins are then a matrix product. Sines and cosines are symmetric about the
frame's middle and its quarters, so the frame is folded twice first, which leaves a quarter of the work. A frame lasts
about as long at every sample rate, so the bins lie at about the same frequencies.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import HIGHEST_RATE_HZ
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ
from wakeline.numerics.bands import BAND_EDGES, BIN_HZ
from wakeline.numerics.jit import Floats, Indices, allocating_inner, inner, sample_kernel
from wakeline.numerics.lanes import LANES, Lanes, columns, load, pick, spread, store
from wakeline.pipeline.errors import InputError

FRAME_RATE_HZ = 2 * ENVELOPE_RATE_HZ
# A sine to this power: lower sidelobes than the sine window, and less of the signal wasted than by Hann's.
WINDOW_POWER = 1.5


def frame_length(rate_hz: int) -> int:
    """Differences in a frame, a multiple of four."""
    return 4 * max(round(rate_hz / (4 * BIN_HZ)), 1)


# The bins are found this many at a time. Their sums then just fill the vector registers of most processors.
_AT_ONCE = 6


class Bank(NamedTuple):
    """The filters for one sample rate. Bin k has a gain of k, whatever the rate."""

    starts: Indices
    """(frames,): where each begins, in a frame's length of earlier differences followed by one second."""
    window: Floats
    """Its second half."""
    filters: Floats
    """(cosines and sines of the odd bins and then of the even, a quarter of a frame, bins)"""
    edges: Indices
    """Of the bands that the rate reaches, in bins."""


@lru_cache(maxsize=32)
def bank_for(rate_hz: int) -> Bank:
    """Raises `InputError` for a rate past the highest."""
    if rate_hz > HIGHEST_RATE_HZ:
        raise InputError(f"a rate of {rate_hz} Hz is too high; {HIGHEST_RATE_HZ} Hz is the most")
    length = frame_length(rate_hz)
    from_middle = (np.arange(length // 2) + 0.5) / length
    window = np.cos(np.pi * from_middle) ** WINDOW_POWER
    count = min(BAND_EDGES[-1], length // 2) - 1
    # Spare bins fill the last group of `_AT_ONCE`, and lie in no band.
    bins = np.arange(1, count + -count % (2 * _AT_ONCE) + 1).clip(max=count)[:, None]
    gains = bins / (4 * np.sin(np.pi * bins / length) * window.sum())
    tones = gains * np.exp(2j * np.pi * bins * from_middle[: length // 4])
    parts = np.array([tones[::2].real, tones[::2].imag, tones[1::2].real, tones[1::2].imag], np.float32)
    return Bank(
        # Frame k ends where the (k + 1)th tick of the frame rate falls, so no frame waits for a later second.
        starts=np.arange(1, FRAME_RATE_HZ + 1) * rate_hz // FRAME_RATE_HZ,
        window=window.astype(np.float32),
        filters=parts.transpose(0, 2, 1).copy(),
        edges=np.append(BAND_EDGES[count >= BAND_EDGES] - 1, count),
    )


@sample_kernel
def difference(sound: NDArray[Any], first: int, stop: int, factor: float, last: Floats, into: Floats, at: int) -> None:
    """Write each sample from `first` to `stop`, less the one before and times `factor`, to `into` from column `at`.

    `sound` and `into` have a row for each channel. `last` (channels,) holds the samples before, and then the last ones.
    """
    scale = np.float32(factor)
    for channel in range(len(sound)):
        samples, row = sound[channel, first:stop], into[channel, at:]
        row[0] = np.float32(samples[0]) * scale - last[channel]
        last[channel] = np.float32(samples[-1]) * scale
        for i in range(len(samples) - 1):
            row[i + 1] = (np.float32(samples[i + 1]) - np.float32(samples[i])) * scale


@allocating_inner
def band_power(x: Floats, first: int, stop: int, bank: tuple[Indices, Floats, Floats, Indices], power: Floats) -> None:
    """Write the mean power of a bin to `power` (bands, frames), from frame `first` to `stop`. Each lane is a frame.

    `x` holds differences, from the start of the frame before `first`. Both frames are multiples of `LANES`.
    """
    starts, window, filters, edges = bank
    origin = starts[first - 1] if first else 0
    parts, quarter, count = filters.shape
    frames, folded = np.empty((4 * quarter, LANES), np.float32), np.empty((parts, quarter, LANES), np.float32)
    bins = np.empty((parts, count, LANES), np.float32)
    for frame in range(first, stop, LANES):
        for i in range(0, 4 * quarter, 4):
            four = columns(x, starts, frame, i - origin)
            for j in range(4):
                store(frames, (i + j) * LANES, four[j])
        _fold(frames, window, folded)
        for part in range(parts):
            for bin in range(0, count, _AT_ONCE):
                _transform(folded, filters, part, bin, bins)
        for band in range(len(power)):
            store(power, band * FRAME_RATE_HZ + frame, _mean_power(bins, edges[band], edges[band + 1]))


@inner
def _fold(frames: Floats, window: Floats, folded: Floats) -> None:
    """What the cosines and the sines of the odd bins multiply, then those of the even bins."""
    middle, plane = len(window), folded.shape[1] * LANES
    for i in range(middle // 2):
        late, early = load(frames, (middle + i) * LANES), load(frames, (middle - 1 - i) * LANES)
        latest, earliest = load(frames, (2 * middle - 1 - i) * LANES), load(frames, i * LANES)
        near_weight, far_weight = window[i], window[middle - 1 - i]
        near, far = near_weight * (late + early), far_weight * (latest + earliest)
        near_odd, far_odd = near_weight * (late - early), far_weight * (latest - earliest)
        store(folded, i * LANES, near - far)
        store(folded, i * LANES + plane, near_odd + far_odd)
        store(folded, i * LANES + 2 * plane, near + far)
        store(folded, i * LANES + 3 * plane, near_odd - far_odd)


@inner
def _transform(folded: Floats, filters: Floats, part: int, first: int, bins: Floats) -> None:
    """One part of `_AT_ONCE` bins from the `first`."""
    _, quarter, count = filters.shape
    a = b = c = d = e = f = spread(0)
    for i in range(part * quarter, (part + 1) * quarter):
        x, at = load(folded, i * LANES), i * count + first
        a, b, c = a + x * pick(filters, at), b + x * pick(filters, at + 1), c + x * pick(filters, at + 2)
        d, e, f = d + x * pick(filters, at + 3), e + x * pick(filters, at + 4), f + x * pick(filters, at + 5)
    sums = a, b, c, d, e, f
    for i in range(_AT_ONCE):
        store(bins, (part * count + first + i) * LANES, sums[i])


@inner
def _mean_power(bins: Floats, first: int, stop: int) -> Lanes:
    power, count = spread(0), bins.shape[1]
    for bin in range(first, stop):
        at = 2 * count * (bin & 1) + (bin >> 1)
        real, imaginary = load(bins, at * LANES), load(bins, (at + count) * LANES)
        power += real * real + imaginary * imaginary
    return power * (1 / (stop - first))
