"""The band filters and the square-law detector: a second of sound in, each band's power at `FRAME_RATE_HZ` out.

A frame's bins are one matrix product. Each filter is symmetric or antisymmetric about the frame's middle, so the frame
is folded first, which halves the work. The bins lie at the same frequencies whatever the sample rate.
"""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.bands import BAND_EDGES, BANDS, BIN_HZ
from wakeline.nodes.jit import kernel
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ

FRAME_RATE_HZ = 2 * ENVELOPE_RATE_HZ
# A sine to this power: lower sidelobes than the sine window, and less of the signal wasted than by Hann's.
WINDOW_POWER = 1.5


def frame_length(rate_hz: int) -> int:
    """Samples in a frame, an even number."""
    return 2 * round(rate_hz / (2 * BIN_HZ))


def filters(rate_hz: int) -> NDArray[np.complex128]:
    """(bins, frame length) FIR filters for the bins below the Nyquist frequency.

    Each is a windowed tone, differenced once. That removes DC exactly, and flattens the sea's falling spectrum before
    it can leak upward. A bin's gain is its number, whatever the rate.
    """
    length = frame_length(rate_hz)
    bins = np.arange(1, min(BAND_EDGES[-1], int(rate_hz / (2 * BIN_HZ) + 0.5)))[:, None]
    taps = np.arange(1, length)
    window = np.sin(np.pi * taps / length) ** WINDOW_POWER
    step = 2 * np.pi * BIN_HZ * bins / rate_hz
    tones = window * np.exp(1j * step * (taps - length / 2)) * bins / (2 * np.sin(step / 2) * window.sum())
    return np.asarray(np.diff(tones, prepend=0, append=0))


class Bank:
    """The filters for one sample rate, and their working memory."""

    def __init__(self, rate_hz: int) -> None:
        self.history = frame_length(rate_hz)
        half = filters(rate_hz)[:, self.history // 2 :]
        self._filters = np.array([half.imag, half.real], np.float32)
        # Frame k ends where the (k + 1)th tick of the frame rate falls, so no frame waits for a later second.
        self._starts = np.arange(1, FRAME_RATE_HZ + 1) * rate_hz // FRAME_RATE_HZ
        self._folded = np.empty((2, FRAME_RATE_HZ, self.history // 2), np.float32)
        self._bins = np.empty((2, len(half), FRAME_RATE_HZ), np.float32)
        self._edges = np.minimum(BAND_EDGES - 1, len(half))
        self._power = np.zeros((BANDS, FRAME_RATE_HZ), np.float32)

    def power(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """(bands, frames) mean power a bin, from `history` earlier samples and one second. The next call reuses it."""
        _fold(samples, self._starts, self._folded)
        with np.errstate(all="ignore"):  # samples that are not finite are dealt with by the limiter
            np.matmul(self._filters, self._folded.transpose(0, 2, 1), out=self._bins)
        _detect(self._bins, self._edges, self._power)
        return self._power


def bank_for(rate_hz: int) -> Bank:
    """The calling thread's own bank, since a bank has working memory."""
    return _bank(rate_hz, threading.get_ident())


@lru_cache(maxsize=32)
def _bank(rate_hz: int, thread: int) -> Bank:
    return Bank(rate_hz)


def deinterleave(samples: NDArray[Any], into: NDArray[np.float32], at: int) -> None:
    """Copy (frames, channels) samples into the rows of `into` from column `at`, with full scale at 1."""
    scale = 1.0 if samples.dtype.kind == "f" else 0.5 ** (8 * samples.itemsize - 1)
    samples = np.ascontiguousarray(samples).view()
    samples.flags.writeable = False
    _deinterleave(samples, np.float32(scale), into, at)


@kernel
def _deinterleave(samples: NDArray[Any], scale: np.float32, into: NDArray[np.float32], at: int) -> None:
    frames, channels = samples.shape
    if channels == 1:
        row = into[0, at:]
        for i, sample in enumerate(samples.flat):
            row[i] = np.float32(sample) * scale
        return
    tile = 128  # frames whose cache lines stay near while each channel takes its turn
    for start in range(0, frames, tile):
        block = samples[start : start + tile]
        for channel in range(channels):
            row = into[channel, at + start :]
            for i in range(len(block)):
                row[i] = np.float32(block[i, channel]) * scale


@kernel
def _fold(samples: NDArray[np.float32], starts: NDArray[np.int64], folded: NDArray[np.float32]) -> None:
    # Unsigned indices spare Numba the test for negative ones, which would keep the loop from being vectorised.
    half, one = np.uint64(folded.shape[2]), np.uint64(1)
    for frame in range(len(starts)):
        middle = np.uint64(starts[frame]) + half
        level = samples[middle] + samples[middle]  # the filters pass no DC, and without it silence is exactly zero
        for i in range(half):
            late, early = samples[middle + np.uint64(i)], samples[middle - one - np.uint64(i)]
            folded[0, frame, i] = late + early - level
            folded[1, frame, i] = late - early


@kernel
def _detect(bins: NDArray[np.float32], edges: NDArray[np.int64], power: NDArray[np.float32]) -> None:
    for band in range(len(power)):
        row = power[band]
        share = np.float32(1 / max(edges[band + 1] - edges[band], 1))
        for i in range(len(row)):
            row[i] = 0
        for k in range(edges[band], edges[band + 1]):
            even, odd = bins[0, k], bins[1, k]
            for i in range(len(row)):
                row[i] += share * (even[i] * even[i] + odd[i] * odd[i])
