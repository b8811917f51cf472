"""The lines in some rows of a LOFAR gram: followed through a common drift, and measured against their surroundings."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.lofar.spectrum import FRAMES_A_ROW, TRIMMED
from wakeline.nodes.messages.acoustic import Tone
from wakeline.nodes.messages.narrowband import CODES_A_DB, LOW_HZ, ROW_S, Narrowband
from wakeline.numerics.jit import Floats, Indices, inner, kernel
from wakeline.numerics.lanes import LANES, load, store

# The shares of its frequency by which a vessel's every line may move in a second. The Doppler shift falls at
# speed² / (1500 m/s × range) abeam, which is 3e-5 for 14 kn at 1 km. Only a change of speed raises the lines.
DRIFTS = 1e-5 * np.array([0, -1.5, 1.5, -3, 3, -4.5, -6, 6, -9, -13, -18, -25])
# Lines that stand this many standard deviations over noise. Noise gives one in about thirty spectra.
SURE = 5.5
# A line's surroundings reach this many bins to each side.
SIDE_BINS = 9
# The standard deviation of a bin of noise, were it made of one frame, as measured on white noise.
NOISE_DB = 4.65
ROUGH_BINS = 260
_MEDIAN_BEND = np.float32(0.6745 * np.sqrt(6))  # of normal noise whose deviation is 1
# A steady line is looked for this share of its frequency to each side, as the mains drift.
STEADY_SHARE = 0.0015
# The mains keep this close to their frequency. Harmonics past the last lie too densely to be told from a ship's lines.
MAINS_HZ, MAINS_SHARE, MAINS_ORDERS = (50, 60), 0.002, 12
MOST_TONES = 12
_CHUNK = 32  # bins that are moved as one


class Line(NamedTuple):
    hz: float
    excess_db: float
    """Its height above the noise beside it."""
    level_db: float
    width_hz: float
    """Of the part within 3 dB of its top."""
    sureness: float
    """In standard deviations of its mean height."""

    def is_mains(self) -> bool:
        """Whether it lies on one of the first harmonics of 50 or 60 Hz."""
        nearest_hz = (min(max(round(self.hz / hz), 1), MAINS_ORDERS) * hz for hz in MAINS_HZ)
        return any(abs(self.hz - hz) < 0.1 + MAINS_SHARE * hz for hz in nearest_hz)

    def tone(self) -> Tone:
        """As users see it."""
        return Tone(hz=round(self.hz, 2), excess_db=round(self.excess_db, 1))


def gram_db(rows: Sequence[Narrowband]) -> Floats:
    """(rows, bins): their levels."""
    zeros_db = np.array([[row.zero_db] for row in rows], np.float32)
    return np.asarray(np.array([row.codes for row in rows]) * np.float32(1 / CODES_A_DB) + zeros_db, np.float32)


def find_lines(rows: Sequence[Narrowband]) -> list[Line]:
    """The lines that last through the rows, highest first, each at its frequency in the middle of that time."""
    rows = [row for row in rows if row.duration_s > 0.7 * ROW_S] or rows
    times = np.array([row.time for row in rows])
    gram = _followed(np.array([row.codes for row in rows]), times - times.mean())
    frames = sum(row.duration_s * FRAMES_A_ROW // ROW_S - TRIMMED for row in rows)
    step_hz, zero_db = rows[0].step_hz, sum(row.zero_db for row in rows) / len(rows)
    level_db = gram.mean(0)
    noise_db = np.maximum(_roughness_db(level_db), np.float32(NOISE_DB / np.sqrt(frames)))
    found = np.empty((len(level_db), len(Line._fields)))
    peaks = found[: _peaks(gram, level_db, noise_db, round(LOW_HZ / step_hz), found)].tolist()
    lines = [
        Line(centre * step_hz, excess_db, top_db + zero_db, width * step_hz, sureness)
        for centre, excess_db, top_db, width, sureness in peaks
    ]
    return sorted(lines, key=lambda line: -line.excess_db)


def risen(lines: Sequence[Line], quiet: Sequence[Narrowband], least_db: float) -> list[Line]:
    """The lines whose own power, above the noise beside them, is `least_db` more than in the `quiet` rows.

    That leaves out mains hum and a station's steady machinery, however the noise around them changes.
    """
    if not lines or not quiet:
        return list(lines)
    hz, excess_db, level_db = np.array(lines).T[:3]
    centres, offsets = hz[:, None] / quiet[0].step_hz, np.arange(-SIDE_BINS, SIDE_BINS + 1)
    around_db = gram_db(quiet).take(np.rint(centres + offsets).astype(int), 1, mode="clip").astype(float)
    tops_db = np.where(np.abs(offsets) <= 1 + STEADY_SHARE * centres, around_db, -np.inf).max(2).mean(0)
    before = 10 ** (tops_db / 10) - 10 ** (np.sort(around_db.mean(0))[:, SIDE_BINS] / 10)
    now = 10 ** (level_db / 10) - 10 ** ((level_db - excess_db) / 10)
    return list(compress(lines, now > before * 10 ** (least_db / 10)))


def _followed(codes: NDArray[np.uint8], ages_s: NDArray[np.float64]) -> Floats:
    """`codes` (rows, bins) in dB, with the drift taken out that leaves the sharpest lines."""
    centres = np.arange(0, codes.shape[1] - _CHUNK, _CHUNK) + _CHUNK / 2
    shifts = np.rint(np.multiply.outer(np.outer(DRIFTS, ages_s), centres)).astype(np.int64)
    moved, total = np.empty(codes.shape, np.float32), np.empty(codes.shape[1], np.float32)
    _sharpest(codes, shifts, moved, total)
    return moved / np.float32(CODES_A_DB)


@kernel
def _sharpest(codes: NDArray[np.uint8], shifts: Indices, moved: Floats, total: Floats) -> None:
    """Write `codes` to `moved`, by the best of `shifts` (drifts, rows, chunks). `total` is working memory."""
    best, sharpest = 0, np.float32(0)
    for drift in range(len(shifts)):
        for i in range(len(total)):
            total[i] = 0
        for row in range(len(codes)):
            _add_moved(codes[row], shifts[drift, row], total)
        sharpness = np.float32(0)
        for i in range(len(total) - 6):
            height = max(total[i + 3] - max(total[i], total[i + 6]), np.float32(0))
            sharpness += height * height * height
        if sharpness > sharpest:
            best, sharpest = drift, sharpness
    for row in range(len(codes)):
        for i in range(len(total)):
            moved[row, i] = 0
        _add_moved(codes[row], shifts[best, row], moved[row])


@inner
def _add_moved(codes: NDArray[np.uint8], shifts: Indices, total: Floats) -> None:
    """Add a row to `total`, each chunk from as many bins higher up as its shift, where the row reaches that far."""
    for chunk in range(len(shifts)):
        first = chunk * _CHUNK
        source = first + shifts[chunk] if 0 <= first + shifts[chunk] <= len(codes) - _CHUNK else first
        for i in range(0, _CHUNK, LANES):
            store(total, first + i, load(total, first + i) + load(codes, source + i))
    for i in range(len(shifts) * _CHUNK, len(codes)):
        total[i] += codes[i]


def _roughness_db(level_db: Floats) -> Floats:
    """(bins,): the standard deviation of a spectrum from bin to bin, in stretches, with its lines left out.

    Echoes of a fixed source make a rough spectrum that no averaging smooths. Its peaks are no lines.
    """
    bends = np.abs(2 * level_db[3:-3] - level_db[:-6] - level_db[6:])
    count = max(len(bends) // ROUGH_BINS, 1)
    stretches = bends[: len(bends) // count * count].reshape(count, -1)
    medians = np.sort(stretches)[:, stretches.shape[1] // 2] / _MEDIAN_BEND
    return np.asarray(medians[np.arange(len(level_db)) * count // len(level_db)], np.float32)


@kernel
def _peaks(gram: Floats, level: Floats, noise: Floats, first: int, found: NDArray[np.float64]) -> int:
    """Write the fields of each `Line` to a row of `found`, with frequencies in bins. Returns how many there are.

    `level` is the mean of `gram`, and `noise` its deviation.
    """
    count = 0
    for at in range(first, len(level) - SIDE_BINS):
        top = level[at]
        if (top <= level[at - 1]) | (top < level[at + 1]) | (top <= level[at - 2]) | (top < level[at + 2]):
            continue
        least_below = least_above = top
        for apart in range(2, SIDE_BINS + 1):
            least_below, least_above = min(least_below, level[at - apart]), min(least_above, level[at + apart])
        if top - max(least_below, least_above) < SURE * noise[at] / 2:
            continue
        # The higher side, so that the edge of a hump is no line.
        excess_db = top - max(_lower_third(level, at - SIDE_BINS), _lower_third(level, at + 2))
        # A call stands high in some rows and not in others.
        deviation_db = max(noise[at], _scatter(gram, at) / math.sqrt(len(gram)))
        # The third root of noise power is close to normal (Wilson and Hilferty), as its level in dB is not.
        sureness = (10 ** (excess_db / 30) - 1) * 30 / math.log(10) / deviation_db
        if sureness >= SURE:
            low, high, shoulder = at, at, top - min(3, excess_db / 2)
            while low > at - SIDE_BINS and level[low - 1] > shoulder:
                low -= 1
            while high < at + SIDE_BINS and level[high + 1] > shoulder:
                high += 1
            before, after = level[at - 1], level[at + 1]
            found[count, 0] = at + (after - before) / (2 * (2 * top - before - after))
            found[count, 1], found[count, 2], found[count, 3], found[count, 4] = (
                excess_db,
                top,
                high - low + 1,
                sureness,
            )
            count += 1
    return count


@inner
def _lower_third(level: Floats, first: int) -> float:
    """The level that a third lie below, on one side of a line: the noise, where other lines stand in it."""
    highest, stop = -np.inf, first + SIDE_BINS - 1
    for at in range(first, stop):
        lower = 0
        for other in range(first, stop):
            lower += level[other] < level[at]
        if lower <= (stop - first) // 3:
            highest = max(highest, level[at])
    return highest


@inner
def _scatter(gram: Floats, at: int) -> float:
    """The standard deviation, from row to row, of a bin's height over the bins beside it."""
    total = squares = 0.0
    for row in range(len(gram)):
        around = 0.0
        for other in range(at - SIDE_BINS, at + SIDE_BINS + 1):
            around += gram[row, other]
        height = gram[row, at] - around / (2 * SIDE_BINS + 1)
        total, squares = total + height, squares + height * height
    return math.sqrt(max(squares / len(gram) - (total / len(gram)) * (total / len(gram)), 0.0))
