"""The band filters and the square-law detector: a second of sound in, each band's power at `FRAME_RATE_HZ` out.

The sound is differenced once, which removes DC exactly and flattens the sea's falling spectrum before it can leak
upward. A windowed frame's first 24 Fourier bins are then a matrix product. Sines and cosines are symmetric about the
frame's middle and its quarters, so the frame is folded twice first, which leaves a quarter of the work. A frame lasts
about as long at every sample rate, so the bins lie at about the same frequencies.
"""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import HIGHEST_RATE_HZ
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ
from wakeline.numerics.bands import BAND_EDGES, BIN_HZ
from wakeline.numerics.jit import Floats, kernel
from wakeline.pipeline.errors import InputError

FRAME_RATE_HZ = 2 * ENVELOPE_RATE_HZ
# A sine to this power: lower sidelobes than the sine window, and less of the signal wasted than by Hann's.
WINDOW_POWER = 1.5


def frame_length(rate_hz: int) -> int:
    """Differences in a frame, a multiple of four."""
    return 4 * round(rate_hz / (4 * BIN_HZ))


# The folded frames lie in four planes, this far apart at every rate. At a constant distance the compiler can see that
# they do not overlap, and at an odd number of cache lines they do not crowd each other out of the cache.
_PLANE = FRAME_RATE_HZ * frame_length(HIGHEST_RATE_HZ) // 4 + 80


class Bank:
    """The filters for one sample rate, and their working memory. Bin k has a gain of k, whatever the rate."""

    def __init__(self, rate_hz: int) -> None:
        if rate_hz > HIGHEST_RATE_HZ:
            raise InputError(f"a rate of {rate_hz} Hz is too high; {HIGHEST_RATE_HZ} Hz is the most")
        length = frame_length(rate_hz)
        self.history = length
        from_middle = (np.arange(length // 2) + 0.5) / length
        window = np.cos(np.pi * from_middle) ** WINDOW_POWER
        self._inner, self._outer = np.array([window, window[::-1]], np.float32)[:, : length // 4].copy()
        count = min(BAND_EDGES[-1], length // 2) - 1
        bins = np.arange(1, count + count % 2 + 1)[:, None]
        gains = bins / (4 * np.sin(np.pi * bins / length) * window.sum())
        tones = gains * np.exp(2j * np.pi * bins * from_middle[: length // 4])
        parts = [tones[::2].real, tones[::2].imag, tones[1::2].real, tones[1::2].imag]
        self._filters = np.array(parts, np.float32)
        # Frame k ends where the (k + 1)th tick of the frame rate falls, so no frame waits for a later second.
        self._starts = np.arange(1, FRAME_RATE_HZ + 1) * rate_hz // FRAME_RATE_HZ
        self._folded = np.empty(4 * _PLANE, np.float32)
        planes = self._folded.reshape(4, _PLANE)[:, : FRAME_RATE_HZ * length // 4]
        self._frames = planes.reshape(4, FRAME_RATE_HZ, -1).transpose(0, 2, 1)
        self._bins = np.empty((4, len(bins) // 2, FRAME_RATE_HZ), np.float32)
        self._edges = np.minimum(BAND_EDGES - 1, count)
        self._power = np.zeros((np.count_nonzero(np.diff(self._edges)), FRAME_RATE_HZ), np.float32)

    def power(self, differences: Floats) -> Floats:
        """(bands that the rate reaches, frames): mean power a bin. The next call reuses the array.

        `differences` is `history` earlier values and one second, whose end then becomes the history.
        """
        _fold(differences, self._starts, self._inner, self._outer, self._folded)
        np.matmul(self._filters, self._frames, self._bins)
        _detect(self._bins, self._edges, self._power)
        return self._power


def bank_for(rate_hz: int) -> Bank:
    """The calling thread's own bank, since a bank has working memory."""
    return _bank(rate_hz, threading.get_ident())


@lru_cache(maxsize=32)
def _bank(rate_hz: int, thread: int) -> Bank:
    return Bank(rate_hz)


@kernel
def difference(samples: NDArray[Any], factor: float, last: Floats, into: Floats, at: int) -> None:
    """Write each sample less the one before, times `factor`, into the rows of `into` from column `at`.

    `samples` is (frames, channels). `last` (channels,) holds the frame before them, and then their last.
    """
    (frames, channels), scale = samples.shape, np.float32(factor)
    for channel in range(channels):
        into[channel, at] = np.float32(samples[0, channel]) * scale - last[channel]
        last[channel] = np.float32(samples[frames - 1, channel]) * scale
    if channels == 1:
        row, flat = into[0, at + 1 :], samples.reshape(-1)
        for i in range(frames - 1):
            row[i] = (np.float32(flat[i + 1]) - np.float32(flat[i])) * scale
        return
    tile = 128  # frames whose cache lines stay near while each channel takes its turn
    for start in range(0, frames - 1, tile):
        block = samples[start : start + tile + 1]
        for channel in range(channels):
            row = into[channel, at + start + 1 :]
            for i in range(len(block) - 1):
                row[i] = (np.float32(block[i + 1, channel]) - np.float32(block[i, channel])) * scale


@kernel
def _fold(x: Floats, starts: NDArray[np.int64], inner: Floats, outer: Floats, folded: Floats) -> None:
    """What the cosines and the sines of the odd bins multiply, then those of the even bins."""
    # Unsigned indices spare Numba the test for negative ones, which would keep the loop from being vectorised.
    quarter, one, plane = np.uint64(len(inner)), np.uint64(1), np.uint64(_PLANE)
    for frame in range(len(starts)):
        first, row = np.uint64(starts[frame]), np.uint64(frame) * quarter
        middle = first + quarter + quarter
        last = middle + quarter + quarter - one
        for step in range(quarter):
            i = np.uint64(step)
            late, early, latest, earliest = x[middle + i], x[middle - one - i], x[last - i], x[first + i]
            near, far = inner[i] * (late + early), outer[i] * (latest + earliest)
            near_odd, far_odd = inner[i] * (late - early), outer[i] * (latest - earliest)
            odd, even = row + i, row + i + plane + plane
            folded[odd], folded[odd + plane] = near - far, near_odd + far_odd
            folded[even], folded[even + plane] = near + far, near_odd - far_odd
    for kept in range(4 * len(inner)):
        x[kept] = x[starts[-1] + kept]


@kernel
def _detect(bins: Floats, edges: NDArray[np.int64], power: Floats) -> None:
    for band in range(len(power)):
        row = power[band]
        share = np.float32(1 / (edges[band + 1] - edges[band]))
        for i in range(len(row)):
            row[i] = 0
        for k in range(edges[band], edges[band + 1]):
            real, imaginary = bins[2 * (k % 2), k // 2], bins[2 * (k % 2) + 1, k // 2]
            for i in range(len(row)):
                row[i] += share * (real[i] * real[i] + imaginary[i] * imaginary[i])
