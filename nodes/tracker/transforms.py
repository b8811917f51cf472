"""Envelopes to spectra: the steps that a segment and a look share."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.numerics.jit import Floats, kernel
from wakeline.numerics.lanes import LANES, evens_and_odds, greatest, load, spread, store, where_less

Complex = NDArray[np.complex64]

TAPER_S = 1.2
# No band of noise is steadier than this. One that is holds a tone, and deserves no more weight.
LEAST_VARIANCE = 300.0


def joined(envelopes: Sequence[Envelope]) -> NDArray[np.int8]:
    """The modulation (bands, samples) of consecutive envelopes."""
    return np.concatenate([it.modulation if it.sound_s else 0 * it.modulation for it in envelopes], 1)


@lru_cache(maxsize=4)
def taper(samples: int) -> Floats:
    """A flat window with cosine ends, scaled to unit energy. It wastes little of a short clip."""
    from_end = np.minimum(np.arange(samples), np.arange(samples)[::-1]) + 0.5
    window = np.sin(np.pi / 2 * np.minimum(from_end / min(TAPER_S * ENVELOPE_RATE_HZ, samples / 5), 1)) ** 2
    return np.asarray(window / np.linalg.norm(window), np.float32)


def quick_length(samples: int) -> int:
    """At least this many, in whole seconds, and with small factors only. It holds two of the longest looks."""
    seconds = (10, 12, 16, 20, 24, 30, 36, 40, 48, 54, 60, 64, 72, 80)
    return next(it * ENVELOPE_RATE_HZ for it in seconds if it * ENVELOPE_RATE_HZ >= samples)


def padded_rfft(rows: Sequence[Floats], points: int) -> Complex:
    """(rows, bins): the orthonormal transform of each, at `points`."""
    # NumPy transforms four rows at once in little more time than one, but only where it does not pad them itself.
    padded = np.zeros((4 if 1 < len(rows) < 4 else len(rows), points), np.float32)
    for place, row in zip(padded, rows, strict=False):
        place[: len(row)] = row
    return _rfft(padded)[: len(rows)]


def band_spectra(
    modulation: NDArray[np.int8], used: NDArray[np.bool_], edges: NDArray[np.int64], points: int
) -> Complex:
    """(runs, bins): the tapered transform of each run of the bands (bands, samples) between `edges`, at `points`."""
    padded = np.zeros((len(edges) - 1, points), np.float32)
    _sum_bands(np.ascontiguousarray(modulation), used, edges, taper(modulation.shape[1]), padded)
    return _rfft(padded)


def _rfft(rows: Floats) -> Complex:
    return np.asarray(np.fft.rfft(rows, norm="ortho"), np.complex64)  # NumPy keeps to float32 only where it scales


def band_sums(modulation: NDArray[np.int8], used: NDArray[np.bool_], edges: NDArray[np.int64]) -> Floats:
    """(samples,): the modulation of the bands between two `edges`, less its mean."""
    sums = np.zeros((1, modulation.shape[1]), np.float32)
    _sum_bands(np.ascontiguousarray(modulation), used, edges, np.ones_like(sums[0]), sums)
    return sums.ravel()


def power_of(spectra: Complex, bins: int) -> Floats:
    """(rows, bins): the power in the first bins of each row."""
    power = np.empty((len(spectra), bins), np.float32)
    _power(spectra, power)
    return power


def combined_power(spectra: Complex, noise: Floats, runs: NDArray[np.int64], *, silent: float, least: float) -> Floats:
    """(runs, bins): the power of the mean of each run (first, stop) of rows, weighted by the inverse of their `noise`.

    Noise below `least` counts as that much. A row has no weight where its noise is no more than `silent`.
    """
    power = np.empty((len(runs), noise.shape[1]), np.float32)
    _combine(spectra.view(np.float32), noise, runs, silent, least, power)
    return power


@kernel
def _power(spectra: Complex, power: Floats) -> None:
    for row in range(len(power)):
        for i in range(power.shape[1]):
            value = spectra[row, i]
            power[row, i] = value.real * value.real + value.imag * value.imag


@kernel
def _sum_bands(
    modulation: NDArray[np.int8], used: NDArray[np.bool_], edges: NDArray[np.int64], window: Floats, parts: Floats
) -> None:
    """Add to each of `parts` the weighted mean of its bands, without its own mean, and times the `window`."""
    samples = len(window)
    for part in range(len(parts)):
        total = mean = np.float32(0)
        for band in range(edges[part], edges[part + 1]):
            first = second = np.float32(0)
            for i in range(samples):
                value = np.float32(modulation[band, i])
                first += value
                second += value * value
            if used[band] and second > 0:
                variance = float(second / samples - (first / samples) * (first / samples))
                weight = np.float32(1 / max(variance, LEAST_VARIANCE))
                total += weight
                mean += weight * first / np.float32(samples)
                for i in range(samples):
                    parts[part, i] += weight * np.float32(modulation[band, i])
        for i in range(samples if total else 0):
            parts[part, i] = (parts[part, i] - mean) / total * window[i]


@kernel
def _combine(pairs: Floats, noise: Floats, runs: NDArray[np.int64], silent: float, least: float, power: Floats) -> None:
    bins = noise.shape[1]
    for start in range(0, bins, LANES):
        at = min(start, bins - LANES)
        for run in range(len(runs)):
            real = imaginary = weights = spread(0)
            for row in range(runs[run, 0], runs[run, 1]):
                level = load(noise, row * bins + at)
                weight = where_less(silent, level, 1 / greatest(level, least), 0)
                reals, imaginaries = evens_and_odds(pairs, row * pairs.shape[1] + 2 * at)
                real += weight * reals
                imaginary += weight * imaginaries
                weights += weight
            store(power, run * bins + at, (real * real + imaginary * imaginary) / (weights * weights + 1e-30))
