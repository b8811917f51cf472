"""A block of an array's sound as short spectra, and a weighted sum of those as sound again."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Spectra = NDArray[np.complex64]

# Any trace that the frames leave in a beam lies at multiples of this, which the tracker ignores as mains hum.
FRAME_RATE_HZ = 50
# A frame is at least this many times as long as the longest delay, so that a delay is only a change of phase.
FRAME_APERTURES = 8


def hop_of(aperture_s: float, rate_hz: int) -> int:
    """The samples from one frame to the next, for an array that sound crosses in `aperture_s`. It is half a frame."""
    return round(rate_hz / FRAME_RATE_HZ) * int(np.ceil(FRAME_APERTURES * aperture_s * FRAME_RATE_HZ / 2))


class Frames(NamedTuple):
    """Spectra of sine-windowed frames that overlap by half."""

    spectra: Spectra
    """(hydrophones, frames, bins)"""
    hz: NDArray[np.float64]

    @classmethod
    def of(cls, sound: Floats, hop: int, rate_hz: int) -> "Frames":
        """From (hydrophones, samples), a whole number of hops. The first and the last hop are only a margin."""
        frames = sliding_window_view(sound, 2 * hop, axis=1)[:, ::hop] * _window(2 * hop)
        return cls(np.asarray(np.fft.rfft(frames, norm="ortho"), np.complex64), np.linspace(0, rate_hz / 2, hop + 1))

    def beam(self, weights: Spectra) -> Floats:
        """The sound within the margins, through `weights` (bins, hydrophones)."""
        summed = np.zeros(self.spectra.shape[1:], np.complex64)
        for spectra, weight in zip(self.spectra, np.ascontiguousarray(weights.T.conj()), strict=True):
            summed += spectra * weight
        frames = np.fft.irfft(summed, norm="ortho")
        frames *= _window(frames.shape[1])
        early, late = np.split(frames, 2, axis=1)
        return np.asarray(late[:-1] + early[1:], np.float32).ravel()


@lru_cache(maxsize=8)
def _window(length: int) -> Floats:
    return np.asarray(np.sin(np.pi * (np.arange(length) + 0.5) / length), np.float32)
