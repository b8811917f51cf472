"""Ten seconds of envelopes to whitened spectra, one for each guess at the bands in which a vessel is heard."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, ENVELOPE_S, Envelope, Place
from wakeline.nodes.tracker.settings import SHORTEST_S
from wakeline.numerics.jit import Floats, inner, kernel
from wakeline.numerics.lanes import LANES, evens_and_odds, greatest, load, spread, store, where_less
from wakeline.numerics.loggrid import CELLS, HIGHEST_HZ, HZ, MAINS, NOTCH_HZ, NOTCH_STRAYS, floor_of, to_grid
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data

Complex = NDArray[np.complex64]

SEGMENT_S = 10
# Padded to twice its length, so that no line falls between bins.
POINTS = 2 * SEGMENT_S * ENVELOPE_RATE_HZ
STEP_HZ = ENVELOPE_RATE_HZ / POINTS
TOP_HZ = 1.05 * HIGHEST_HZ
BINS = int(TOP_HZ / STEP_HZ)
SPECTRUM_HZ = np.arange(round(HIGHEST_HZ / STEP_HZ), dtype=np.float64) * STEP_HZ
TAPER_S = 1.2

# Bands are summed into four parts that end at 3.4, 6.4, 11.6 and 18 kHz, and a band group is a run of parts.
PART_EDGES = np.array([0, 4, 6, 9, 12])
GROUP_PARTS = np.array([(0, 1), (0, 2), (0, 4), (1, 3), (2, 4)])
GROUPS, ALL_BANDS = len(GROUP_PARTS), 2
GROUP_BANDS = PART_EDGES[GROUP_PARTS]
# No band of noise is steadier than this. One that is holds a tone, and deserves no more weight.
LEAST_VARIANCE = 300.0

# One periodogram passes this many times its floor in 1 bin of 150. Leaving those out lowers the mean by the bias.
LINE_RATIO, FLOOR_BIAS = 5.0, 0.957

# Mains lines higher than this above the floor are a buzz.
BUZZ = 15.0
_NOTCH_ORDERS = int(TOP_HZ / NOTCH_HZ.min()) + 1

# Spectra are kept as bytes, in quarters of a dB from −12 dB.
CODES_A_DB, FLOOR_CODE = 4, 48
RATIOS = (10 ** ((np.arange(256) - FLOOR_CODE) / (10 * CODES_A_DB))).astype(np.float32)
_CODES_A_NEPER = 10 * CODES_A_DB / math.log(10)
_BIN_OF_CELL = np.rint(HZ / STEP_HZ).astype(np.int64)
# Each bin of `SPECTRUM_HZ` lies between two cells, which have these shares in it.
_BIN_PLACES = np.interp(SPECTRUM_HZ, HZ, np.arange(CELLS))
_CELLS_BELOW = np.minimum(_BIN_PLACES, CELLS - 2).astype(np.int64)
_SHARES_ABOVE = (_BIN_PLACES - _CELLS_BELOW).astype(np.float32)
_SHARES_BELOW = (1 - _SHARES_ABOVE) * (HZ[0] <= SPECTRUM_HZ)


class Segment(Data):
    """What is kept of ten seconds for the search to look back on."""

    place: Place
    duration_s: float
    weight: float
    """The sound in it, as a share of a whole segment."""
    codes: NDArray[np.uint8]
    """(groups, cells): power over the floor, as indices of `RATIOS`. The lines of known combs are erased."""


class DemonSpectra(NamedTuple):
    """The DEMON spectrum of a stretch of sound, in all its bands."""

    hz: NDArray[np.float64]
    """(bins,): even steps from 0 Hz."""
    power: Floats
    """(bins,): the mean over the segments, on a relative scale."""
    waterfall_db: Floats
    """(segments, bins): each `SEGMENT_S` by itself, in dB above its floor."""


def demon_spectra(envelopes: Sequence[Envelope]) -> DemonSpectra:
    """From one channel's consecutive envelopes. Each segment counts by the sound in it."""
    each = SEGMENT_S // ENVELOPE_S
    segments = [envelopes[first : first + each] for first in range(0, len(envelopes), each)]
    sound_s = [sum(it.sound_s for it in segment if len(it.modulation)) for segment in segments]
    if max(sound_s, default=0) < SHORTEST_S:
        raise InputError(f"a DEMON spectrum needs {SHORTEST_S:g} s of sound, at {LOWEST_PROPELLER_RATE_HZ} Hz or more")
    if sum(envelope.duration_s for envelope in segments[-1]) < SHORTEST_S:
        del segments[-1], sound_s[-1]
    spectra = [(ratio[ALL_BANDS], at_cells(floor[ALL_BANDS])) for ratio, floor in map(whiten, segments)]
    power = on_even_steps(np.average([ratio * floor for ratio, floor in spectra], 0, sound_s))
    waterfall = np.array([on_even_steps(ratio) for ratio, _ in spectra])
    return DemonSpectra(SPECTRUM_HZ, power, 10 * np.log10(np.maximum(waterfall, RATIOS[0])))


def on_even_steps(values: Floats) -> Floats:
    """(cells,) to (bins,) at `SPECTRUM_HZ`. Zero below the grid."""
    return values.take(_CELLS_BELOW) * _SHARES_BELOW + values.take(_CELLS_BELOW + 1) * _SHARES_ABOVE


def erase(segment: Segment, cells: NDArray[np.bool_]) -> None:
    """Hide these cells from the search."""
    np.copyto(segment.codes, FLOOR_CODE, where=cells)


def at_cells(values: Floats) -> Floats:
    """(bins,) at `STEP_HZ` to (cells,), for values as smooth as a floor."""
    return values.take(_BIN_OF_CELL)


def encode(ratio: Floats) -> NDArray[np.uint8]:
    """The nearest of `RATIOS`."""
    return quarter_db(ratio, RATIOS[0])


def quarter_db(ratio: Floats, lowest: float | np.float32) -> NDArray[np.uint8]:
    """Powers as bytes, in quarters of a dB above the `lowest`."""
    steps = ratio.clip(np.float32(lowest), np.float32(lowest * RATIOS[-1] / RATIOS[0]))
    np.log(steps, out=steps)  # NumPy's log10 takes four times as long
    steps *= _CODES_A_NEPER
    steps += 0.5 - _CODES_A_NEPER * math.log(lowest)
    return steps.astype(np.uint8)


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


def whiten(envelopes: Sequence[Envelope]) -> tuple[Floats, Floats]:
    """Each group's power over its floor (groups, cells), and that floor (groups, bins).

    Bands are weighed by the inverse of their noise at each modulation frequency, which is best for a vessel that
    modulates them equally. A group with no sound is flat.
    """
    modulation, used = joined(envelopes), np.asarray(sum(it.baseline for it in envelopes) > 0)
    spectra = band_spectra(modulation, used, PART_EDGES, POINTS)
    noise = floor_of(power_of(spectra, BINS), STEP_HZ, LINE_RATIO)
    power = combined_power(spectra, noise, GROUP_PARTS, silent=1e-9, least=0.0)
    floor = floor_of(power, STEP_HZ, LINE_RATIO)
    floor *= np.float32(1 / FLOOR_BIAS)
    power /= floor
    _notch(power, SEGMENT_S * ENVELOPE_RATE_HZ / modulation.shape[1], np.ones(_NOTCH_ORDERS))
    return to_grid(power, STEP_HZ), floor


def band_sums(modulation: NDArray[np.int8], used: NDArray[np.bool_], group: int) -> Floats:
    """(samples,): the modulation of one band group, less its mean."""
    sums = np.zeros((1, modulation.shape[1]), np.float32)
    _sum_bands(np.ascontiguousarray(modulation), used, GROUP_BANDS[group], np.ones_like(sums[0]), sums)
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
                weight = np.float32(1 / max(second / samples - (first / samples) * (first / samples), LEAST_VARIANCE))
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


@kernel
def _notch(ratio: Floats, shortness: float, peaks: NDArray[np.float64]) -> None:
    """Flatten the multiples of `NOTCH_HZ`, each as far out as its sidelobes stand above the floor."""
    for family in range(len(NOTCH_HZ)):
        spacing, loudest = NOTCH_HZ[family] / STEP_HZ, 1.0
        orders = int(BINS / spacing) + 1
        for order in range(1, orders):
            peaks[order] = _peak(ratio, order * spacing, order * spacing * NOTCH_STRAYS[family] + 1)
            loudest = max(loudest, peaks[order])
        # A loud buzz has harmonics past the frame rate, which alias to beside the low ones and to near 0 Hz.
        buzz_hz = min(0.5 * np.log(loudest / BUZZ), 2.5) if family < MAINS else 0.0
        for order in range(orders):
            peak = peaks[order]
            sidelobes_hz = shortness * min(max(0.08, np.sqrt(peak) / (np.pi * SEGMENT_S)), peak**0.17 / 3)
            reach = max(sidelobes_hz, buzz_hz) / STEP_HZ + order * spacing * NOTCH_STRAYS[family] + 1
            for i in range(max(int(order * spacing - reach) + 1, 0), min(int(order * spacing + reach) + 1, BINS)):
                for group in range(GROUPS):
                    if ratio[group, i] > 1:
                        ratio[group, i] = 1


@inner
def _peak(ratio: Floats, centre: float, reach: float) -> float:
    """The highest of any group around a bin, and at least 1."""
    peak = 1.0
    for i in range(int(centre - reach), min(int(centre + reach) + 2, BINS)):
        for group in range(GROUPS):
            if ratio[group, i] > peak:
                peak = ratio[group, i]
    return peak
