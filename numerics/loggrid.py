"""DEMON spectra on a logarithmic frequency grid, where a change of speed is a shift and harmonics are fixed offsets."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.numerics.jit import Floats, inner, kernel
from wakeline.numerics.lanes import LANES, greatest, load, root, spread, store, total, where_less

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
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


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
    moved, cells = np.empty(values.shape, np.float32), min(max(cells, -CELLS), CELLS)
    moved[..., slice(cells) if cells >= 0 else slice(cells, None)] = fill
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
    edges, windows = _knots(step_hz, power.shape[1])
    floor, row = np.empty_like(power), np.zeros(power.shape[1] + LANES, np.float32)
    work = np.zeros((3, len(edges) + len(windows)), np.float32)
    _floor(power, edges, windows, np.float32(line_ratio), row, work, floor)
    return floor


@lru_cache(maxsize=32)
def _knots(step_hz: float, bins: int) -> tuple[NDArray[np.int64], Floats]:
    """The floor is measured at knots, and is straight between them.

    Returns the first bin of each knot, with the end of the last, and the share (neighbours, knots) that each gives to
    those around it. Toward 0 Hz the floor is steep, so there that window shrinks to stay centred.
    """
    edges = [min(int(_LOWEST_FLOOR_HZ / step_hz + 0.5), bins - 1)]
    while edges[-1] < bins:
        width = max(FLOOR_HZ / step_hz, FLOOR_SHARE * edges[-1]) / _KNOTS_A_SIDE
        edges.append(min(edges[-1] + max(int(width), 1), bins))
    reach = np.arange(len(edges) - 1).clip(1, _KNOTS_A_SIDE)
    apart = np.abs(np.arange(-_KNOTS_A_SIDE, _KNOTS_A_SIDE + 1))[:, None]
    return np.array(edges), (reach - apart + 0.5).clip(0, 1).astype(np.float32)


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
def _floor(
    power: Floats,
    edges: NDArray[np.int64],
    windows: Floats,
    line_ratio: np.float32,
    values: Floats,
    work: Floats,
    floor: Floats,
) -> None:
    bins, knots = power.shape[1], len(edges) - 1
    sums, counts, levels = work[0], work[1], work[2]
    for row in range(len(power)):
        # The first round takes the mean fourth root, which lines hardly lift. The next ones leave the lines out.
        for attempt in range(3):
            for i in range(bins if attempt < 2 else 0):
                values[i] = power[row, i]
            for at in range(0, 0 if attempt else bins, LANES):
                store(values, at, root(root(load(values, at))))
            for knot in range(knots):
                limit = line_ratio * levels[knot] * np.float32(1.4 if attempt == 1 else 1) if attempt else np.inf
                at = knot + _KNOTS_A_SIDE
                sums[at], counts[at] = _sum_below(values, edges[knot], edges[knot + 1], limit)
            for knot in range(knots):
                summed = count = np.float32(0)
                for other in range(2 * _KNOTS_A_SIDE + 1):
                    summed += windows[other, knot] * sums[knot + other]
                    count += windows[other, knot] * counts[knot + other]
                mean = summed / count if count else levels[knot] if attempt else count
                levels[knot] = mean if attempt else (mean * mean) * (mean * mean)
        _interpolate(levels, edges, values)
        for i in range(bins):
            floor[row, i] = values[i]


@inner
def _sum_below(values: Floats, start: int, stop: int, limit: float) -> tuple[np.float32, np.float32]:
    """The sum and the number of those from `start` to `stop` that lie between 0 and `limit`."""
    sums = counts = spread(0)
    for at in range(start, stop, LANES):
        kept = where_less(load(_LANE_NUMBERS, 0), stop - at, load(values, at), 0)
        kept = where_less(kept, limit, kept, 0)
        sums += kept
        counts += where_less(0, kept, 1, 0)
    return total(sums), total(counts)


@inner
def _interpolate(levels: Floats, edges: NDArray[np.int64], floor: Floats) -> None:
    """Straight lines between the knots' middles. Each runs a little too far, and the next one writes over that."""
    knots, start, before = len(edges) - 1, 0, levels[0]
    for knot in range(knots + 1):
        stop = (edges[knot] + edges[knot + 1]) // 2 if knot < knots else edges[knot]
        level = levels[knot] if knot < knots else before
        for at in range(start, stop, LANES):
            line = before + (level - before) / (stop - start) * (load(_LANE_NUMBERS, 0) + (at - start))
            store(floor, at, greatest(line, 1e-30))
        start, before = stop, level
