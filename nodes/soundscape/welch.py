"""Welch's method as MANTA, pbp and pypam use it, straight into hybrid millidecade bands.

A segment is one second under Hann's window, with its mean removed. One begins each half second, which is a hop.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.nodes.soundscape.power import summed_power
from wakeline.numerics.decades import Values, millidecades_below
from wakeline.numerics.jit import Floats, Indices, kernel, read_only
from wakeline.numerics.lanes import LANES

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
    samples: Floats
    """With full scale at 1, and the spare values that `summed_power` needs."""
    starts: Indices
    """(hops − 1,): of the segment that begins at each."""
    means: Floats
    """(hops − 1,): of those segments."""


def hop_start(hop: Any, rate_hz: int) -> Any:
    """The sample of a stream at which a hop, or each of an array of them, begins."""
    return hop * rate_hz // 2


def cut_hops(samples: NDArray[Any], column: int, bounds: Indices) -> Hops:
    """One column of `samples` (frames, channels), in the hops between `bounds` (hops + 1,)."""
    statistics, sound = np.empty((len(bounds) - 1, 3)), np.empty(bounds[-1] + LANES, np.float32)
    _cut(read_only(samples).reshape(-1), column, samples.shape[1], sample_scale(samples), bounds, statistics, sound)
    means, varies, clipped = statistics.T
    with np.errstate(all="ignore"):
        finite, segment_means = np.isfinite(means), ((means[:-1] + means[1:]) / 2).astype(np.float32)
    return Hops(finite & (varies > 0), finite & (varies == 0), clipped, sound, bounds[:-2], segment_means)


def summed_density(hops: Hops, chosen: NDArray[np.bool_], rate_hz: int) -> Values:
    """(bands,): the one-sided power density re full scale, summed over the `chosen` segments."""
    edges_hz = millidecades_below(rate_hz / 2).edges_hz
    density = np.empty(len(edges_hz) - 1)
    power = summed_power(hops.samples, hops.starts[chosen], hops.means[chosen], _window(rate_hz))
    _into_bands(power, edges_hz, density)
    return density


@lru_cache(maxsize=8)
def _window(rate_hz: int) -> Floats:
    """Hann's, scaled so that the square of a transform is a one-sided density."""
    window = np.sin(np.pi * np.arange(rate_hz) / rate_hz) ** 2
    return np.asarray(window * np.sqrt(2 / np.sum(window**2) / rate_hz), np.float32)


@kernel
def _cut(
    flat: NDArray[Any], column: int, channels: int, scale: float, bounds: Indices, statistics: Values, sound: Floats
) -> None:
    gain = np.float32(scale)
    for hop in range(len(statistics)):
        part, source = sound[bounds[hop] : bounds[hop + 1]], flat[bounds[hop] * channels + column :]
        # With the stride a constant, the commonest case is vectorised.
        if channels == 1:
            for i in range(len(part)):
                part[i] = np.float32(source[i]) * gain
        else:
            for i in range(len(part)):
                part[i] = np.float32(source[np.uint64(i * channels)]) * gain
        origin, one, none = part[0], np.int32(1), np.int32(0)
        summed, changed, clipped, beyond = np.float32(0), none, none, none
        for i in range(len(part)):
            summed += part[i] - origin  # about the first sample, so that quiet sound is not lost beside DC
            changed = np.int32(changed + (one if part[i] != origin else none))
            clipped = np.int32(clipped + (one if abs(part[i]) >= np.float32(CLIPPED_FROM) else none))
            beyond = np.int32(beyond + (one if abs(part[i]) > np.float32(1) else none))
        statistics[hop, MEAN], statistics[hop, CHANGED] = origin + summed / len(part), changed
        # Samples beyond 1 are on some other scale, such as µPa, which has no limit.
        statistics[hop, CLIPPED] = 0 if beyond else clipped / len(part)


@kernel
def _into_bands(power: Floats, edges_hz: Values, density: Values) -> None:
    """`power` has a bin for each hertz. A bin on an edge is shared between two bands."""
    for band in range(len(density)):
        low, high = edges_hz[band] + 0.5, edges_hz[band + 1] + 0.5
        first, last = int(low), int(high)
        total = (first + 1 - low) * power[first] + (high - last) * power[min(last, len(power) - 1)]
        for i in range(first + 1, last):
            total += power[i]
        density[band] = total / (high - low)
