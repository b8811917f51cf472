"""Welch's method as MANTA, pbp and pypam use it, straight into hybrid millidecade bands.

A segment is one second under Hann's window, with its mean removed. One begins each half second, which is a hop.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.numerics.decades import Values, millidecades_below
from wakeline.numerics.jit import Floats, kernel, read_only

# A sample this near full scale is taken as clipped: the largest 16-bit value is 0.99997.
CLIPPED_FROM = 0.999
MEAN, CHANGED, CLIPPED = range(3)


class Hops(NamedTuple):
    """Consecutive half seconds of one channel."""

    sound: NDArray[np.bool_]
    """(hops,): neither damaged nor constant."""
    constant: NDArray[np.bool_]
    clipped: Values
    """(hops,): the share of each one's samples that lie at full scale."""
    spectra: NDArray[np.complex64]
    """(hops − 1, 1 Hz bins): the segment that begins at each."""


def hop_start(hop: Any, rate_hz: int) -> Any:
    """The sample of a stream at which a hop, or each of an array of them, begins."""
    return hop * rate_hz // 2


def transform(samples: NDArray[Any], column: int, bounds: NDArray[np.int64], rate_hz: int) -> Hops:
    """One column of `samples` (frames, channels), in the hops between `bounds` (hops + 1,)."""
    statistics = np.empty((len(bounds) - 1, 3))
    segments = np.empty((len(bounds) - 2, rate_hz), np.float32)
    flat, scale = read_only(samples).reshape(-1), sample_scale(samples)
    _cut(flat, column, samples.shape[1], scale, bounds, _window(rate_hz), statistics, segments)
    finite, varies = np.isfinite(statistics[:, MEAN]), statistics[:, CHANGED] > 0
    with np.errstate(all="ignore"):
        spectra = np.asarray(np.fft.rfft(segments, norm="ortho"), np.complex64)
    return Hops(finite & varies, finite & ~varies, statistics[:, CLIPPED], spectra)


def summed_density(hops: Hops, chosen: NDArray[np.bool_], rate_hz: int) -> Values:
    """(bands,): the one-sided power density re full scale, summed over the `chosen` segments."""
    edges_hz = millidecades_below(rate_hz / 2).edges_hz
    density = np.empty(len(edges_hz) - 1)
    _into_bands(hops.spectra.view(np.float32), chosen, edges_hz, density)
    return density


@lru_cache(maxsize=8)
def _window(rate_hz: int) -> Floats:
    """Hann's, scaled so that the square of an orthonormal transform is a one-sided density."""
    window = np.sin(np.pi * np.arange(rate_hz) / rate_hz) ** 2
    return np.asarray(window * np.sqrt(2 / np.sum(window**2)), np.float32)


@kernel
def _cut(
    flat: NDArray[Any],
    column: int,
    channels: int,
    scale: float,
    bounds: NDArray[np.int64],
    window: Floats,
    statistics: Values,
    segments: Floats,
) -> None:
    sound, gain = np.empty(bounds[-1], np.float32), np.float32(scale)
    # With the stride a constant, the commonest case is vectorised.
    if channels == 1:
        for i in range(len(sound)):
            sound[i] = np.float32(flat[i]) * gain
    else:
        for i in range(len(sound)):
            sound[i] = np.float32(flat[np.uint64(i * channels + column)]) * gain
    for hop in range(len(statistics)):
        part = sound[bounds[hop] : bounds[hop + 1]]
        origin, total, changed, clipped, beyond = part[0], np.float32(0), 0, 0, 0
        for i in range(len(part)):
            total += part[i] - origin  # about the first sample, so that quiet sound is not lost beside DC
            changed += part[i] != origin
            clipped += abs(part[i]) >= np.float32(CLIPPED_FROM)
            beyond += abs(part[i]) > np.float32(1)
        statistics[hop, MEAN], statistics[hop, CHANGED] = origin + total / len(part), changed
        # Samples beyond 1 are on some other scale, such as µPa, which has no limit.
        statistics[hop, CLIPPED] = 0 if beyond else clipped / len(part)
    for hop in range(len(segments)):
        mean = np.float32((statistics[hop, MEAN] + statistics[hop + 1, MEAN]) / 2)
        part, segment = sound[bounds[hop] :], segments[hop]
        for i in range(len(window)):
            segment[i] = (part[i] - mean) * window[i]


@kernel
def _into_bands(pairs: Floats, chosen: NDArray[np.bool_], edges_hz: Values, density: Values) -> None:
    """`pairs` are the real and imaginary parts of each segment's bins. A bin on an edge is shared between two bands."""
    squares = np.zeros(pairs.shape[1], np.float32)
    for segment in range(len(pairs)):
        if chosen[segment]:
            row = pairs[segment]
            for i in range(len(squares)):
                squares[i] += row[i] * row[i]
    power = np.zeros(len(squares) // 2 + 1, np.float32)
    for i in range(len(power) - 1):
        power[i] = squares[2 * i] + squares[2 * i + 1]
    for band in range(len(density)):
        low, high = edges_hz[band] + 0.5, edges_hz[band + 1] + 0.5
        first, last = int(low), int(high)
        total = (first + 1 - low) * power[first] + (high - last) * power[last]
        for i in range(first + 1, last):
            total += power[i]
        density[band] = total / (high - low)
