"""An array's sound as short spectra, and spectra as sound again.

The frames are transformed sixteen side by side, straight from the recorder's samples. That is several times quicker
than NumPy's transform with the copies that it needs, which would be most of an array's cost.
"""

import math
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.fourier import ROW, plan_for, put_row, row_at, transform, turned
from wakeline.numerics.jit import Floats, Indices, kernel, read_only
from wakeline.numerics.lanes import LANES, columns, evens_and_odds, in_turns, load, store

Spectra = NDArray[np.complex64]

# Any trace that the frames leave in a beam lies at multiples of their rate, which the tracker ignores as mains hum.
FRAME_RATES_HZ = (50, 60)
# Frames overlap by at least this many times the longest delay, so that a delay is only a change of phase, and by this
# share of a hop, so that the loud low frequencies do not leak upward.
TAPER_APERTURES, TAPER_HOPS = 6, 0.25


class Framing(NamedTuple):
    """Frames with a flat top and sine-shaped ends, which overlap."""

    rate_hz: int
    hop: int
    length: int

    @classmethod
    def of(cls, aperture_s: float, rate_hz: int) -> "Framing":
        """The cheapest for an array that sound crosses in `aperture_s`."""
        taper, choices = TAPER_APERTURES * aperture_s * rate_hz, []
        for frame_hz in FRAME_RATES_HZ:
            tick = round(rate_hz / frame_hz)
            hop = tick * math.ceil(taper / tick)
            least = ROW * math.ceil((hop + max(taper, TAPER_HOPS * hop)) / ROW)
            length = next(filter(_is_quick, count(least, ROW)))
            choices.append((rate_hz % frame_hz > 0, length / hop, cls(rate_hz, hop, length)))
        return min(choices)[2]

    @property
    def taper(self) -> int:
        """The samples that one frame shares with the next."""
        return min(self.length - self.hop, self.hop)

    @property
    def hz(self) -> NDArray[np.float64]:
        """(bins,)"""
        return np.asarray(np.arange(self.length // 2 + 1) * (self.rate_hz / self.length))

    def spectra(self, samples: NDArray[Any], scale: float = 1.0, means: Any = 0.0) -> Spectra:
        """(bins, channels, frames) of (samples, channels), less each channel's mean and times `scale`.

        The samples are a whole number of hops, of which the first and the last are only a margin.
        """
        channels, frames = samples.shape[1], len(samples) // self.hop - 1
        firsts = (np.arange(1, frames + 1) * self.hop - self.taper) * channels + np.arange(channels)[:, None]
        width = max(firsts.size, LANES)
        means = np.resize(np.broadcast_to(means, channels).astype(np.float32).repeat(frames), width)
        spectra = np.empty((self.length // 2 + 1, width), np.complex64)
        window = _window(self)[: self.hop + self.taper] * np.float32(scale)
        flat, pairs = read_only(samples).reshape(-1), spectra.view(np.float32)
        _forward(flat, np.resize(firsts, width), channels, means, window, _tables(self.length), pairs)
        return np.ascontiguousarray(spectra[:, : firsts.size]).reshape(-1, channels, frames)

    def sound(self, spectra: Spectra) -> Floats:
        """(channels, samples) within the margins, of (bins, channels, frames)."""
        bins, channels, frames = spectra.shape
        sound = np.zeros((channels, (frames + 1) * self.hop + LANES), np.float32)
        firsts = np.arange(1, frames + 1) * self.hop - self.taper + sound.shape[1] * np.arange(channels)[:, None]
        flat = np.ascontiguousarray(spectra.reshape(bins, -1), np.complex64)
        flat = flat if firsts.size >= LANES else np.pad(flat, ((0, 0), (0, LANES)))
        tables = _tables(self.length)
        places = np.add.outer(tables.places[:-1], np.array([LANES, 0])).ravel()
        _inverse(flat.view(np.float32), firsts.ravel(), _window(self), tables, places, sound.reshape(-1))
        return sound[:, self.hop : frames * self.hop]


def _is_quick(length: int) -> bool:
    """Whether its only prime factors are 2 and 5."""
    return 10**30 % length == 0


class _Tables(NamedTuple):
    """A real frame is transformed as a complex one of half its length, with its odd samples as imaginary parts."""

    radices: Indices
    roots: Floats
    real_roots: Floats
    """Those of the whole length, which tell the even and the odd samples apart again."""
    places: Indices
    """Where each bin is left, and then the first again."""


@lru_cache(maxsize=8)
def _window(framing: Framing) -> Floats:
    """With the factor that both directions need, and zeros to fill the lanes."""
    rise = np.sin(np.pi / 2 * (np.arange(framing.taper) + 0.5) / framing.taper)
    window = np.r_[rise, np.ones(framing.hop - framing.taper), rise[::-1]] / np.sqrt(framing.length)
    return np.pad(window.astype(np.float32), (0, -len(window) % LANES))


@lru_cache(maxsize=8)
def _tables(length: int) -> _Tables:
    plan = plan_for(length // 2)
    return _Tables(plan.radices, plan.roots, plan_for(length).roots, np.r_[plan.rows, 0] * ROW)


@kernel
def _forward(
    flat: NDArray[Any], firsts: Indices, step: int, means: Floats, window: Floats, tables: _Tables, out: Floats
) -> None:
    """A frame's samples lie `step` apart in `flat`. The last lanes overlap those before, so that all are full."""
    roots, at = tables.real_roots, tables.places
    half, work = len(roots) // 2, np.empty(len(roots) * LANES, np.float32)
    for start in range(0, len(firsts), LANES):
        column = min(start, len(firsts) - LANES)
        for i in range(len(window)):
            for lane in range(LANES):
                work[np.uint64(i * LANES + lane)] = flat[np.uint64(firsts[np.uint64(column + lane)] + i * step)]
        for i in range(len(window)):
            store(work, i * LANES, (load(work, i * LANES) - load(means, column)) * (window[i] / np.float32(2)))
        for i in range(len(window) * LANES, len(work)):
            work[i] = 0
        transform(work, tables.radices, tables.roots)
        for k in range(half + 1):
            real, imaginary = row_at(work, at[k])
            mirror_real, mirror_imaginary = row_at(work, at[half - k])
            odd_real, odd_imaginary = turned((imaginary + mirror_imaginary, mirror_real - real), roots, k)
            first, second = in_turns(real + mirror_real + odd_real, imaginary - mirror_imaginary + odd_imaginary)
            put_row(out, k * out.shape[1] + 2 * column, (first, second))


@kernel
def _inverse(pairs: Floats, firsts: Indices, window: Floats, tables: _Tables, at: Indices, sound: Floats) -> None:
    """Adds each frame to `sound`. `at` is where each of its samples is left.

    With real and imaginary parts exchanged, the forward transform is the inverse.
    """
    roots = tables.real_roots
    half, width, work = len(roots) // 2, pairs.shape[1], np.empty(len(roots) * LANES, np.float32)
    for start in range(0, len(firsts), LANES):
        column = min(start, width // 2 - LANES)
        for k in range(half):
            real, imaginary = evens_and_odds(pairs, k * width + 2 * column)
            mirror_real, mirror_imaginary = evens_and_odds(pairs, (half - k) * width + 2 * column)
            odd_imaginary, odd_real = turned((imaginary + mirror_imaginary, real - mirror_real), roots, k)
            put_row(work, k * ROW, (imaginary - mirror_imaginary + odd_real, real + mirror_real - odd_imaginary))
        transform(work, tables.radices, tables.roots)
        for i in range(0, len(window), LANES):
            for lane in range(0, LANES, 4):
                four = columns(work, at, i, lane)
                for step in range(4):
                    if start <= column + lane + step < len(firsts):
                        place = firsts[column + lane + step] + i
                        store(sound, place, load(sound, place) + four[step] * load(window, i))
