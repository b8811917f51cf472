"""The shaft rates that a spectrum allows, and what speaks for and against each."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.numerics.jit import Floats, inner, kernel
from wakeline.numerics.loggrid import CELL_VALUES, CELLS, HZ, LOWEST_HZ, NOTCH_HZ, STEP, floor_of, to_grid

Doubles = NDArray[np.float64]

SLOWEST_HZ, FASTEST_HZ = 0.68, 60.0
CANDIDATES = 32
ORDERS = 28  # four blade lines of a seven-bladed propeller
# Lines between the harmonics say that the shaft is slower than this candidate.
BETWEEN = np.array([1 / 2, 3 / 2, 5 / 2, 7 / 2, 1 / 3, 2 / 3, 4 / 3, 1 / 4, 3 / 4, 1 / 5, 1 / 6, 1 / 7])
STRAYS = 3

# The features of a candidate, by the column where each begins. Heights are in standard deviations of the noise.
AT_HARMONIC = 0  # the height exactly at each harmonic
NEAR_HARMONIC = AT_HARMONIC + ORDERS  # the greatest height near each
AMPLITUDE = NEAR_HARMONIC + ORDERS  # the amplitude near each, as a share of the strongest line's
NEAR_BETWEEN = AMPLITUDE + ORDERS  # the greatest height near each of `BETWEEN`
STRAY = NEAR_BETWEEN + len(BETWEEN)  # the heights of the highest peaks that lie on no harmonic
(
    EXPLAINED,  # the share of all peaks' height that lies on harmonics
    TOP_HEIGHT,
    NOISE_SPREAD,
    LOG_RATE,
    LOG_RATE_IF_SLOW,
    LOG_REACH,  # how many harmonics the spectrum is wide enough to show
    TOP_ORDER,  # the harmonic on which the highest peak lies
    WIDTH,
) = range(STRAY + STRAYS, STRAY + STRAYS + 8)

# Each of the highest peaks may be any of these harmonics: so the shaft line may be missing, or all but the blade line.
PEAKS = 10
_DIVISORS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12])
_ORDER_CELLS = np.log(np.arange(1, ORDERS + 1)) / STEP
# A comb's spacing is known within this many cells, and may be up to this multiple or fraction of the shaft rate.
_RELATED_CELLS, _RELATED_ORDERS = 10, 14
_BETWEEN_CELLS = np.log(BETWEEN) / STEP
_SLACK = np.ceil(np.maximum(0.06 / HZ, 0.006) / STEP).astype(np.int64)
# What lies at the mains' or a codec's lines says nothing of a propeller, either way. The input there is `UNKNOWN`.
_NOTCHED = (np.abs(HZ[:, None] - NOTCH_HZ * np.maximum(np.rint(HZ[:, None] / NOTCH_HZ), 1)).min(1)) < 0.15 + 0.002 * HZ
UNKNOWN = -2.0
# Noise stands this many standard deviations high at some harmonic of about one candidate in thirty.
SHOWN_SIGMA = 2.8
# The highest few peaks of noise alone stand about this high.
_NOISE_PEAK_SIGMA = 2.5
# The noise is measured below this, where a cell holds one value.
_NOISE_BELOW_HZ = 50.0
_CELL_SIGMAS = np.sqrt(CELL_VALUES)
_TINY = np.finfo(float).tiny
_BLADE_LINE_AMPLITUDES = AMPLITUDE - 1 + np.array(BLADE_COUNTS)


class Shafts(NamedTuple):
    """A spectrum's candidate shaft rates, with their features."""

    ratio: Floats
    """(cells,): power over the floor, NaN where the spectrum has no value."""
    floor: Floats
    hz: Floats
    """(candidates,)"""
    inputs: Floats
    """(candidates, `WIDTH`)"""


def find_shafts(power: NDArray[np.floating], step_hz: float, *, line_hz: float | None = None) -> Shafts:
    """The shaft rates that may lie behind `power` (bins,), which begins at 0 Hz and is zero where it has no value.

    With `line_hz`, only shafts that are harmonically related to that comb are put forward.
    """
    # The ratio, the floor, and 1 where there is a value.
    rows = np.empty((3, len(power)), np.float32)
    row = (power / max(power.max(), _TINY)).astype(np.float32)
    rows[2] = known = row > 0
    low, spread = known[: int(_NOISE_BELOW_HZ / step_hz)].nonzero()[0], 1.0
    for _ in range(2):
        rows[1] = floor_of(row[None], step_hz, 1 + 3 * spread + spread**2)
        rows[0] = row / rows[1]
        spread = _spread(rows[0].take(low)) if len(low) else spread
    ratio, floor, filled = to_grid(rows, step_hz)
    present = filled > 0.99
    usable = np.where(present & ~_NOTCHED, ratio, np.float32(1)).clip(1e-30, np.inf)
    roots = np.exp(np.log(usable) / 3)  # NumPy's cbrt takes four times as long
    z = (roots - 1) * _CELL_SIGMAS * np.float32(3 / spread)
    sizes = np.sqrt((usable - 1).clip(0, np.inf) * floor) * (z / 3).clip(0, 1)
    sizes /= max(sizes.max(), np.float32(1e-30))
    peaks, cells = np.empty(2 * PEAKS, np.int64), np.empty(CANDIDATES)
    peaks = peaks[: _peaks(z.copy(), peaks)]
    comb = math.log(line_hz / LOWEST_HZ) / STEP if line_hz else math.nan
    tried = PEAKS * len(_DIVISORS)
    cells = cells[: _candidates(z, peaks, comb, np.zeros(tried), np.zeros(tried, np.float32), cells)]
    inputs = np.zeros((len(cells), WIDTH), np.float32)
    _describe(z, sizes, peaks, cells, int(present.nonzero()[0].max(initial=0)), spread, inputs)
    shafts_hz = (LOWEST_HZ * np.exp(STEP * cells)).astype(np.float32)
    return Shafts(np.where(present, ratio, np.float32(np.nan)), floor, shafts_hz, inputs)


def _spread(ratios: Floats) -> float:
    """The noise's standard deviation. Cube roots of spectra are near Gaussian, and lines leave the lower half alone."""
    ranked = np.sort(ratios)
    median, sigma_below = (math.cbrt(ranked[len(ranked) // part]) for part in (2, 6))
    return min(max(3 * (median - sigma_below), 0.02), 1.0)


def shows_shaft(shafts: Shafts, shaft_hz: float, blades: int) -> bool:
    """Whether any line shows between the blade lines. Without one, shaft rate and blade count cannot be told apart."""
    heights = shafts.inputs[np.abs(shafts.hz - shaft_hz).argmin(), AT_HARMONIC : AT_HARMONIC + 2 * blades].tolist()
    between = [max(2 * math.sinh(height), 0) for order, height in enumerate(heights, 1) if order % blades]
    return max(between) > SHOWN_SIGMA or sum(between[: blades - 1]) > SHOWN_SIGMA * math.sqrt(blades - 1)


def blade_line_shares(shafts: Shafts) -> Floats:
    """(candidates, counts): the amplitude of each reading's blade line, as a share of the strongest line's."""
    return np.asarray(shafts.inputs.take(_BLADE_LINE_AMPLITUDES, 1) / 2, np.float32)


@inner
def _at(values: Floats, cell: float) -> float:
    if not 0 <= cell < CELLS - 1:
        return 0.0
    below = int(cell)
    return float(values[below] + (cell - below) * (values[below + 1] - values[below]))


@inner
def _near(values: Floats, cell: float) -> float:
    centre, best = int(cell + 0.5), -9.0
    if not 0 <= cell < CELLS - 1:
        return 0.0
    for i in range(max(centre - _SLACK[centre], 0), min(centre + _SLACK[centre] + 1, CELLS)):
        best = max(best, values[i])
    return best


@inner
def _highest(values: Floats) -> int:
    best, highest = 0, values[0]
    for i in range(len(values)):
        if values[i] > highest:
            best, highest = i, values[i]
    return best


@kernel
def _peaks(left: Floats, peaks: NDArray[np.int64]) -> int:
    """Fill in the cells of the highest separate peaks, highest first, and count them. Each is taken out of `left`."""
    for count in range(len(peaks)):
        peaks[count] = peak = _highest(left)
        if left[peak] <= 0:
            return count
        for i in range(max(peak - 3 * _SLACK[peak], 0), min(peak + 3 * _SLACK[peak] + 1, CELLS)):
            left[i] = 0
    return len(peaks)


@inner
def _order(line: float, shaft: float) -> int:
    """The harmonic of the `shaft` cell on which the `line` cell lies, or 0."""
    order = int(np.exp((line - shaft) * STEP) + 0.5)
    slack = _SLACK[min(max(int(line), 0), CELLS - 1)] + 1
    return order if 0 < order <= ORDERS and abs(line - shaft - _ORDER_CELLS[order - 1]) <= slack else 0


@kernel
def _candidates(
    z: Floats, peaks: NDArray[np.int64], comb: float, cells: Doubles, merits: Floats, chosen: Doubles
) -> int:
    """Fill in the `chosen` shaft rates as fractional cells, and count them.

    They are the peaks' fractions, each moved to where its comb fits best. `cells` and `merits` take all that are tried.
    """
    count = 0
    for rank in range(min(PEAKS, len(peaks))):
        slack = _SLACK[peaks[rank]]
        for divisor in _DIVISORS:
            start = peaks[rank] - np.log(divisor) / STEP
            if not SLOWEST_HZ <= LOWEST_HZ * np.exp(start * STEP) <= FASTEST_HZ:
                continue
            if comb == comb and not _harmonically_related(comb, start, slack + _RELATED_CELLS):
                continue  # no nudge would bring it near enough
            best = 0.0
            for nudge in range(-2 * slack, 2 * slack + 1):
                merit = 1e-3
                for order in range(16):
                    height = max(_at(z, start + nudge / 2 + _ORDER_CELLS[order]), 0.0)
                    merit += height * height / (1 + height / 6) / (1 + order / 12)
                if merit > best:
                    best, cells[count] = merit, start + nudge / 2
            if comb == comb and not _harmonically_related(comb, cells[count], _RELATED_CELLS):
                continue
            # The highest peak may be a lone blade line, so its fractions always stay.
            merits[count] = best * (1000 if rank == 0 and divisor <= 7 else 1)
            count += 1
    for number in range(CANDIDATES):
        best = _highest(merits)
        if merits[best] <= 0:
            return number
        chosen[number] = cells[best]
        for i in range(count):
            if abs(cells[i] - chosen[number]) < 5:
                merits[i] = 0
    return CANDIDATES


@inner
def _harmonically_related(comb: float, shaft: float, within: int) -> bool:
    """Whether one is a whole multiple of the other, `within` so many cells."""
    for order in range(_RELATED_ORDERS):  # noqa: SIM110  (Numba has no generators)
        if abs(abs(comb - shaft) - _ORDER_CELLS[order]) <= within:
            return True
    return False


@inner
def _compressed(height: float) -> float:
    """Linear among the noise and logarithmic far above it."""
    return math.asinh(height / 2) if height else 0.0


@kernel
def _describe(
    z: Floats,
    sizes: Floats,
    peaks: NDArray[np.int64],
    cells: Doubles,
    reach: int,
    spread: float,
    inputs: Floats,
) -> None:
    """Fill in each candidate's features. Offsets and factors only bring them to about ±1, where a network learns."""
    for row in range(len(cells)):
        shaft, features = cells[row], inputs[row]
        for order in range(ORDERS):
            cell = shaft + _ORDER_CELLS[order]
            if cell <= reach:
                features[AT_HARMONIC + order] = UNKNOWN if _NOTCHED[int(cell + 0.5)] else _compressed(_at(z, cell))
                features[NEAR_HARMONIC + order] = _compressed(max(_near(z, cell) - 1, 0.0))
                features[AMPLITUDE + order] = 2 * _near(sizes, cell)
        for i in range(len(BETWEEN)):
            features[NEAR_BETWEEN + i] = _compressed(max(_near(z, shaft + _BETWEEN_CELLS[i]) - 1, 0.0))
        explained, total, strays = 0.0, 1.0, 0
        for peak in peaks:
            excess = max(z[peak] - _NOISE_PEAK_SIGMA, 0.0)
            total += excess
            if _order(peak, shaft):
                explained += excess
            elif strays < STRAYS:
                features[STRAY + strays] = _compressed(excess)
                strays += 1
        features[EXPLAINED] = 2 * explained / total
        features[TOP_HEIGHT] = _compressed(np.float64(z[peaks[0]])) - 2
        features[NOISE_SPREAD] = np.log(spread) + 1
        features[LOG_RATE] = shaft * STEP - 1.5
        features[LOG_RATE_IF_SLOW] = min(features[LOG_RATE], 0.0)
        features[LOG_REACH] = min(reach - shaft, _ORDER_CELLS[-1]) * STEP - 3
        features[TOP_ORDER] = np.log(1 + _order(peaks[0], shaft))
