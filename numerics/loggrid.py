"""DEMON spectra on a logarithmic frequency grid, where a change of speed is a shift and harmonics are fixed offsets."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.numerics.jit import Floats, kernel

# A little below the slowest merchant shaft, to above the fastest small-boat blade line.
LOWEST_HZ, HIGHEST_HZ = 0.65, 240.0
# The width of a cell in ln Hz: about how far a steady shaft wanders in ten seconds.
STEP = 0.0025
CELLS = int(np.log(HIGHEST_HZ / LOWEST_HZ) / STEP)
HZ = LOWEST_HZ * np.exp(STEP * np.arange(CELLS))
# Independent values of a ten-second spectrum lie this far apart.
RESOLUTION_HZ = 0.11

# Lines that recordings are full of, with their multiples: the two mains frequencies, then the frame rates of AAC and
# Vorbis at 48 and 44.1 kHz. Each strays by a share of its own.
NOTCH_HZ = np.array([50, 60, 48_000 / 1024, 44_100 / 1024])
NOTCH_STRAYS = np.array([0.001, 0.001, 0.0002, 0.0002])
MAINS = 2

# The floor at a frequency comes from this far on either side, or from this share of the frequency if that is more.
FLOOR_HZ, FLOOR_SHARE = 1.6, 0.12
_KNOTS_A_SIDE = 3
_LOWEST_FLOOR_HZ = 0.25


def cell_of(hz: ArrayLike) -> NDArray[np.int64]:
    """The nearest cell, which may lie off the grid."""
    return np.asarray(np.rint(np.log(np.asarray(hz) / LOWEST_HZ) / STEP), np.int64)


# How many cells above the fundamental harmonics 1, 2, ... lie.
OFFSETS = cell_of(LOWEST_HZ * np.arange(1, 43))


def independent(cells: int) -> Floats:
    """(cells,): the independent values in a mean over this many cells of a ten-second spectrum."""
    return np.asarray(np.hypot(1, cells * STEP * HZ / RESOLUTION_HZ), np.float32)


CELL_VALUES = independent(1)


def shifted(values: Floats, cells: int, fill: float = 1.0) -> Floats:
    """`values` (..., cells) moved up the grid."""
    moved, cells = np.full_like(values, fill), min(max(cells, -CELLS), CELLS)
    moved[..., max(cells, 0) : CELLS + min(cells, 0)] = values[..., max(-cells, 0) : CELLS - max(cells, 0)]
    return moved


def significance(ratio: Floats, averages: float | Floats) -> Floats:
    """About −ln of the chance that noise reaches `ratio` times its floor, in a mean of `averages` spectra."""
    ratio = np.maximum(ratio, 1)
    return np.asarray(averages * (ratio - 1 - np.log(ratio)), np.float32)


def to_grid(power: Floats, step_hz: float) -> Floats:
    """(rows, cells) from (rows, bins) that begin at 0 Hz. A cell is the mean of its bins, and zero past the last."""
    cells = np.zeros((len(power), CELLS), np.float32)
    _to_grid(power, *_spans(step_hz, power.shape[1]), cells)
    return cells


def floor_of(power: Floats, step_hz: float, line_ratio: float) -> Floats:
    """The floor under the lines of (rows, bins) that begin at 0 Hz. Zeros are missing values.

    Bins above `line_ratio` times the floor are taken for lines, and left out.
    """
    floor = np.empty_like(power)
    _floor(power, step_hz, np.float32(line_ratio), floor)
    return floor


@lru_cache(maxsize=8)
def _spans(step_hz: float, bins: int) -> tuple[NDArray[np.uint32], Floats]:
    """For each cell that the bins reach: its first and last bin, and the shares of those two and of each between."""
    width = np.maximum(HZ / step_hz * STEP, 1)  # one bin wide, the mean is a linear interpolation
    low = np.maximum(HZ / step_hz + 0.5 - width / 2, 0)
    high, reached = low + width, low + width < bins
    shares = np.array([1 - low % 1, high % 1, np.ones(CELLS)]) / width
    return np.array([low, high]).T[reached].astype(np.uint32), shares.T[reached].astype(np.float32)


@kernel
def _to_grid(power: Floats, ends: NDArray[np.uint32], shares: Floats, cells: Floats) -> None:
    for row in range(len(power)):
        for cell in range(len(ends)):
            first, last, between = ends[cell, 0], ends[cell, 1], np.float32(0)
            at = first + np.uint32(1)
            while at < last:
                between += power[row, at]
                at += np.uint32(1)
            edges = shares[cell, 0] * power[row, first] + shares[cell, 1] * power[row, last]
            cells[row, cell] = edges + shares[cell, 2] * between


@kernel
def _floor(power: Floats, step_hz: float, line_ratio: np.float32, floor: Floats) -> None:
    bins = power.shape[1]
    edges = np.empty(bins + 2, np.int64)
    edges[0], knots = min(int(_LOWEST_FLOOR_HZ / step_hz + 0.5), bins - 1), 0
    while edges[knots] < bins:
        width = max(FLOOR_HZ / step_hz, FLOOR_SHARE * edges[knots]) / _KNOTS_A_SIDE
        edges[knots + 1] = min(edges[knots] + max(int(width), 1), bins)
        knots += 1
    sums, counts, levels = np.zeros(knots), np.zeros(knots), np.zeros(knots, np.float32)
    for row in range(len(power)):
        # The first round takes the mean fourth root, which lines hardly lift. The next ones leave the lines out.
        for attempt in range(3):
            for knot in range(knots):
                values = power[row, edges[knot] : edges[knot + 1]]
                total = count = np.float32(0)
                limit = line_ratio * levels[knot] * np.float32(1.4 if attempt == 1 else 1)
                for i in range(len(values)):
                    kept = np.float32((values[i] > 0) & ((attempt == 0) | (values[i] < limit)))
                    total += np.sqrt(np.sqrt(values[i])) if attempt == 0 else kept * values[i]
                    count += kept
                sums[knot], counts[knot] = total, count
            for knot in range(knots):
                # Toward 0 Hz the floor is steep, so there the window shrinks to stay centred.
                reach = min(_KNOTS_A_SIDE, max(knot, 1))
                weighed = number = 0.0
                for other in range(max(knot - reach, 0), min(knot + reach + 1, knots)):
                    share = 0.5 if abs(other - knot) == reach else 1.0
                    weighed += share * sums[other]
                    number += share * counts[other]
                if number > 0 or attempt == 0:
                    levels[knot] = (weighed / max(number, 0.5)) ** (4 if attempt == 0 else 1)
        start, before = 0, levels[0]
        for knot in range(knots + 1):
            stop = (edges[knot] + edges[knot + 1]) // 2 if knot < knots else bins
            level, out = levels[min(knot, knots - 1)], floor[row, start:stop]
            slope = (level - before) / np.float32(max(stop - start, 1))
            for i in range(len(out)):
                out[i] = max(before + slope * np.float32(i), np.float32(1e-30))
            start, before = stop, level
