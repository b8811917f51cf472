"""Which comb a spectrum shows, which lines are its own, and how well a new spectrum agrees with them."""

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.jit import Floats, inner, kernel
from wakeline.numerics.lanes import LANES, greatest, least, load, spread, store, where_less
from wakeline.numerics.loggrid import CELLS, HZ, OFFSETS, RESOLUTION_HZ, STEP

Cells = NDArray[np.int64]

# In choosing a spacing, a low harmonic that is missing counts against it. A line that is there counts for it by the
# odds against meeting a harmonic by chance, however high the line is. Otherwise a small spacing would always win.
_ORDERS = np.arange(1, 25)
_COSTS = np.where(_ORDERS <= 7, 2.5, 3.5)
_ABSENT = np.select([_ORDERS == 1, _ORDERS <= 7], [-1.2, -0.5], 0.0)
# A line meets a harmonic by chance within these Hz, or within a sixtieth of its frequency. High ones count half.
CHANCE_HZ = 0.12
_ORDER_ODDS = np.log(60 / _ORDERS)
_HALVED = np.where(_ORDERS <= 7, 0, np.log(2))
_LEAST_ODDS = float(np.log(1.2))
RARE = 1.5  # few shafts are slower than 1 Hz
# Height counts only enough to centre the comb on its highest lines.
_HEIGHT = 0.4
# Spacings that are tried beside the present one: its multiples and its fractions, each give or take a few cells.
_RELATED_STEPS = (np.r_[OFFSETS[:14], -OFFSETS[1:7]][:, None] + np.arange(-4, 5)).ravel()

# A line is a comb's own from this significance. Its blade lines and first harmonics need less than the others.
OWN_Z = np.where(np.arange(len(OFFSETS)) < 8, 3.0, 5.0)
# A line reaches this far on either side, in cells: the main lobe, or a second shaft and a change of speed.
REACH = np.ceil(np.log1p(np.maximum(0.2 / HZ, 0.015)) / STEP).astype(np.int64)
# A line this far above its floor has sidelobes, which widen it by this power of its height, up to this many times.
SIDELOBES_RATIO, SIDELOBES_POWER, WIDEST = 25.0, 0.4, 3.0
_SLACK = np.ceil(np.maximum(0.03 / HZ, 0.003) / STEP).astype(np.int64)
_DENSITY = (STEP * HZ / RESOLUTION_HZ).astype(np.float32)

# The strongest line's excess over the floor, at which a comb is sought again: as before, or faded to each of these.
_FADED = np.array([np.inf, 12, 4, 1.5])
# A cell counts for no more than this, plus so many times the excess that is expected there.
CAP, CAP_A_EXCESS = 6, 3


@kernel
def refit(z: Floats, cell: int) -> int:
    """The spacing, at `cell` or harmonically related to it, that best explains the significances `z` (cells,)."""
    best, best_merit = cell, -np.inf
    for step in _RELATED_STEPS:
        tried = cell + step
        if 0 <= tried < CELLS:
            merit, spacing_odds = -RARE if HZ[tried] < 1 else 0.0, np.log(HZ[tried] / CHANCE_HZ)
            for order in range(len(_ORDERS)):
                gain = (z[tried + OFFSETS[order]] if tried + OFFSETS[order] < CELLS else 0.0) - _COSTS[order]
                if gain > 0:
                    odds = max(min(spacing_odds, _ORDER_ODDS[order]) - _HALVED[order], _LEAST_ODDS)
                    merit += min(gain, odds) + _HEIGHT * np.log1p(gain / 10)
                else:
                    merit += max(gain, _ABSENT[order])
            if merit > best_merit:
                best, best_merit = tried, merit
    return best


def own_lines(z: Floats, cell: int) -> Cells:
    """The peaks of `z` that lie on the comb, as cells."""
    lines = np.empty(len(OFFSETS), np.int64)
    return lines[: _own_lines(z, cell, lines)]


def zone(ratio: Floats, lines: Cells, shift: int, smear: int) -> NDArray[np.bool_]:
    """The cells that `lines` of `ratio` cover once moved by `shift`, with `smear` more on either side."""
    covered = np.zeros(CELLS, np.bool_)
    _cover(ratio, lines, shift, smear, covered)
    return covered


def agreement(ratio: Floats, cells: Cells, excess: Floats, first: int, count: int) -> Floats:
    """ln likelihood ratio that `ratio` has lines of `excess` at `cells`, for each of `count` shifts from `first`.

    It is Whittle's likelihood, at the best of a few fadings. A cell's gain is capped, so that one loud stranger does
    not pass for the whole comb. Cells that a shift takes off the grid count for nothing.
    """
    room = count + LANES
    padded, (sums, best) = np.empty(CELLS + 2 * room, np.float32), np.empty((2, room), np.float32)
    padded[:room], padded[room:-room], padded[-room:], best[:] = np.nan, ratio, np.nan, -np.inf
    _agreement(padded, cells, excess, first + room, sums, best)
    return best[:count]


@kernel
def likeness(own: Floats, lines: Cells, ratio: Floats, taken: NDArray[np.bool_], shift: int) -> float:
    """The cosine between the amplitudes of the free `lines` in `own`, and in `ratio` at `shift`. A fade keeps it."""
    both = ours = theirs = 0.0
    for line in lines:
        if 0 <= line + shift < CELLS and not taken[line + shift]:
            found = 0.0
            for cell in range(max(line + shift - 2, 0), min(line + shift + 3, CELLS)):
                found = max(found, ratio[cell] - 2.0)
            expected = max(own[line] - 1.0, 0.0)
            both, ours, theirs = both + np.sqrt(expected * found), ours + expected, theirs + found
    return float(both / (np.sqrt(ours * theirs) + 1e-9))


@kernel
def _own_lines(z: Floats, cell: int, lines: Cells) -> int:
    count = 0
    for order in range(len(OFFSETS)):
        peak = place = cell + OFFSETS[order]
        if place < CELLS:
            for near in range(max(place - _SLACK[place], 0), min(place + _SLACK[place] + 1, CELLS)):
                if z[near] > z[peak]:
                    peak = near
            if z[peak] > OWN_Z[order]:
                lines[count] = peak
                count += 1
    return count


@kernel
def _cover(ratio: Floats, lines: Cells, shift: int, smear: int, covered: NDArray[np.bool_]) -> None:
    for line in lines:
        widening = min(max(1.0, (ratio[line] / SIDELOBES_RATIO) ** SIDELOBES_POWER), WIDEST)
        reach = np.int64(REACH[line] * widening) + smear
        for cell in range(max(line + shift - reach, 0), min(line + shift + reach + 1, CELLS)):
            covered[cell] = True


@kernel
def _agreement(padded: Floats, cells: Cells, excess: Floats, first: int, sums: Floats, best: Floats) -> None:
    count, strongest = len(best) - LANES, 1e-9
    for value in excess:
        strongest = value if value > strongest else strongest
    for faded in _FADED:
        if strongest < faded < np.inf:
            continue
        for at in range(0, count, LANES):
            store(sums, at, spread(-1))  # the price of choosing a fading
        for i in range(len(cells)):
            if 0 <= cells[i] + first < len(padded) - len(best):
                expected = excess[i] * min(1.0, faded / strongest)
                _add_line(padded, cells[i] + first, expected, _DENSITY[cells[i]], sums)
        for at in range(0, count, LANES):
            store(best, at, greatest(load(best, at), load(sums, at)))


@inner
def _add_line(padded: Floats, first: int, expected: float, density: np.float32, sums: Floats) -> None:
    """Add one cell's evidence at each shift. `padded` is NaN off the grid."""
    gain, cost = density * expected / (1 + expected), density * np.log1p(expected)
    cap = CAP + CAP_A_EXCESS * expected
    for at in range(0, len(sums) - LANES, LANES):
        seen = load(padded, first + at)
        evidence = gain * least(seen, cap) - cost
        store(sums, at, load(sums, at) + where_less(seen, np.inf, evidence, 0))
