"""Ten seconds of envelopes to whitened spectra, one for each guess at the bands in which a vessel is heard."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, ENVELOPE_S, Envelope, Place
from wakeline.nodes.tracker.settings import SHORTEST_S
from wakeline.numerics.jit import Floats, kernel
from wakeline.numerics.loggrid import HIGHEST_HZ, HZ, MAINS, NOTCH_HZ, NOTCH_STRAYS, floor_of, to_grid
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data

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

# One periodogram passes this many times its floor in 1 bin of 150. Leaving those out lowers the mean by the bias.
LINE_RATIO, FLOOR_BIAS = 5.0, 0.957

# Mains lines higher than this above the floor are a buzz.
BUZZ = 15.0

# Spectra are kept as bytes, in quarters of a dB from −12 dB.
CODES_A_DB, FLOOR_CODE = 4, 48
RATIOS = (10 ** ((np.arange(256) - FLOOR_CODE) / (10 * CODES_A_DB))).astype(np.float32)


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
    ratios, floors = np.array([whiten(segment) for segment in segments])[:, :, ALL_BANDS].swapaxes(0, 1)
    power = on_even_steps(np.average(ratios * floors, 0, sound_s))
    waterfall = np.array([on_even_steps(ratio) for ratio in ratios])
    return DemonSpectra(SPECTRUM_HZ, power, 10 * np.log10(np.maximum(waterfall, RATIOS[0])))


def on_even_steps(values: Floats) -> Floats:
    """(cells,) to (bins,) at `SPECTRUM_HZ`. Zero below the grid."""
    return np.asarray(np.interp(SPECTRUM_HZ, HZ, values, left=0), np.float32)


def encode(ratio: Floats) -> NDArray[np.uint8]:
    """The nearest of `RATIOS`."""
    codes = np.log10(np.clip(ratio, RATIOS[0], RATIOS[-1])) * (10 * CODES_A_DB) + (FLOOR_CODE + 0.5)
    return np.asarray(codes, np.uint8)


def joined(envelopes: Sequence[Envelope]) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """The modulation (bands, samples) of consecutive envelopes, and which bands hold sound."""
    used = sum(envelope.baseline for envelope in envelopes) > 0
    return np.concatenate([it.modulation if it.sound_s else 0 * it.modulation for it in envelopes], 1), np.asarray(used)


@lru_cache(maxsize=4)
def taper(samples: int) -> Floats:
    """A flat window with cosine ends, scaled to unit energy. It wastes little of a short clip."""
    from_end = np.minimum(np.arange(samples), np.arange(samples)[::-1]) + 0.5
    window = np.sin(np.pi / 2 * np.minimum(from_end / min(TAPER_S * ENVELOPE_RATE_HZ, samples / 5), 1)) ** 2
    return np.asarray(window / np.linalg.norm(window), np.float32)


def transform(rows: Floats) -> NDArray[np.complex64]:
    """(rows, bins at `STEP_HZ`) of at most one segment."""
    tapered = rows - rows.mean(1, keepdims=True)
    tapered *= taper(rows.shape[1])
    return padded_rfft(tapered, POINTS)[:, :BINS]


def quick_length(samples: int) -> int:
    """At least this many, in whole seconds, and with small factors only. It holds two of the longest looks."""
    seconds = (10, 12, 16, 20, 24, 30, 36, 40, 48, 54, 60, 64, 72, 80)
    return next(it * ENVELOPE_RATE_HZ for it in seconds if it * ENVELOPE_RATE_HZ >= samples)


def padded_rfft(values: Floats, points: int) -> NDArray[np.complex64]:
    """The orthonormal transform along the last axis, at `points`."""
    # NumPy keeps to float32 only where it scales, and transforms several rows at once only where it does not pad.
    padded = np.zeros((*values.shape[:-1], points), np.float32)
    padded[..., : values.shape[-1]] = values
    return np.asarray(np.fft.rfft(padded, norm="ortho"), np.complex64)


def whiten(envelopes: Sequence[Envelope]) -> tuple[Floats, Floats]:
    """Each group's power over its floor, and that floor, both (groups, cells).

    Bands are weighed by the inverse of their noise at each modulation frequency, which is best for a vessel that
    modulates them equally. A group with no sound is flat.
    """
    modulation, used = joined(envelopes)
    parts = np.zeros((len(PART_EDGES) - 1, modulation.shape[1]), np.float32)
    _sum_bands(modulation, used, PART_EDGES, parts)
    spectra = transform(parts)
    real, imaginary, power = _split(spectra.view(np.float32))
    ratio = _sum_groups(real, imaginary, floor_of(power, STEP_HZ, LINE_RATIO))
    floor = floor_of(ratio, STEP_HZ, LINE_RATIO)
    floor /= np.float32(FLOOR_BIAS)
    ratio /= floor
    _notch(ratio, SEGMENT_S * ENVELOPE_RATE_HZ / modulation.shape[1])
    return to_grid(ratio, STEP_HZ), floor.take(_BIN_OF_CELL, 1)


def band_sums(modulation: NDArray[np.int8], used: NDArray[np.bool_], group: int) -> Floats:
    """(samples,): the modulation of one band group."""
    sums = np.zeros((1, modulation.shape[1]), np.float32)
    _sum_bands(np.ascontiguousarray(modulation), used, GROUP_BANDS[group], sums)
    return sums.ravel()


_BIN_OF_CELL = np.rint(HZ / STEP_HZ).astype(np.int64)


@kernel
def _sum_bands(modulation: NDArray[np.int8], used: NDArray[np.bool_], edges: NDArray[np.int64], parts: Floats) -> None:
    for part in range(len(parts)):
        out, total = parts[part], np.float32(0)
        for band in range(edges[part], edges[part + 1]):
            row, first, second = modulation[band], np.float32(0), np.float32(0)
            for i in range(len(row)):
                first += np.float32(row[i])
                second += np.float32(row[i]) * np.float32(row[i])
            variance = second / len(row) - (first / len(row)) ** 2
            if used[band] and second > 0:
                # No band of noise is steadier than this. One that is holds a tone, and deserves no more weight.
                weight = np.float32(1 / max(float(variance), 300.0))
                total += weight
                for i in range(len(row)):
                    out[i] += weight * np.float32(row[i])
        for i in range(len(out)):
            out[i] /= max(total, np.float32(1e-9))


@kernel
def _split(pairs: Floats) -> Floats:
    """(3, parts, bins): the real parts, the imaginary parts and the powers of complex numbers as pairs of floats."""
    split = np.empty((3, len(pairs), BINS), np.float32)
    for part in range(len(pairs)):
        for i in range(BINS):
            real, imaginary = pairs[part, 2 * i], pairs[part, 2 * i + 1]
            split[0, part, i], split[1, part, i] = real, imaginary
            split[2, part, i] = real * real + imaginary * imaginary
    return split


@kernel
def _sum_groups(real: Floats, imaginary: Floats, noise: Floats) -> Floats:
    """(groups, bins): each group's power."""
    sums, power = np.empty((3, BINS), np.float32), np.empty((GROUPS, BINS), np.float32)
    for group in range(GROUPS):
        sums.fill(0)
        for part in range(GROUP_PARTS[group, 0], GROUP_PARTS[group, 1]):
            for i in range(BINS):
                weight = np.float32(1) / noise[part, i] if noise[part, i] > np.float32(1e-9) else np.float32(0)
                sums[0, i] += weight * real[part, i]
                sums[1, i] += weight * imaginary[part, i]
                sums[2, i] += weight
        for i in range(BINS):
            power[group, i] = (sums[0, i] ** 2 + sums[1, i] ** 2) / max(sums[2, i] ** 2, np.float32(1e-20))
    return power


@kernel
def _notch(ratio: Floats, shortness: float) -> None:
    """Flatten the multiples of `NOTCH_HZ`, each as far out as its sidelobes stand above the floor."""
    for family in range(len(NOTCH_HZ)):
        spacing = NOTCH_HZ[family] / STEP_HZ
        peaks, loudest = np.ones(int(BINS / spacing) + 1), 1.0
        for order in range(1, len(peaks)):
            stray = order * spacing * NOTCH_STRAYS[family] + 1
            for group in range(GROUPS):
                for i in range(int(order * spacing - stray), min(int(order * spacing + stray) + 2, BINS)):
                    peaks[order] = max(peaks[order], ratio[group, i])
            loudest = max(loudest, peaks[order])
        # A loud buzz has harmonics past the frame rate, which alias to beside the low ones and to near 0 Hz.
        buzz_hz = min(0.5 * np.log(loudest / BUZZ), 2.5) if family < MAINS else 0.0
        for order, peak in enumerate(peaks):
            sidelobes_hz = shortness * min(max(0.08, np.sqrt(peak) / (np.pi * SEGMENT_S)), peak**0.17 / 3)
            reach = max(sidelobes_hz, buzz_hz) / STEP_HZ + order * spacing * NOTCH_STRAYS[family] + 1
            for group in range(GROUPS):
                for i in range(max(int(order * spacing - reach) + 1, 0), min(int(order * spacing + reach) + 1, BINS)):
                    ratio[group, i] = min(ratio[group, i], 1)
