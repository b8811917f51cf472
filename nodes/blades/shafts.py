"""The shaft rates that a spectrum allows, and what speaks for and against each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.numerics.jit import Floats, kernel
from wakeline.numerics.loggrid import CELL_VALUES, CELLS, HZ, LOWEST_HZ, NOTCH_HZ, STEP, floor_of, to_grid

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
    row = (power / max(power.max(), np.finfo(float).tiny)).astype(np.float32)[None]
    known = row[0, : int(_NOISE_BELOW_HZ / step_hz)] > 0
    spread = 1.0
    for _ in range(2):
        floor = floor_of(row, step_hz, 1 + 3 * spread + spread**2)
        # Cube roots of averaged periodograms are near Gaussian, and lines leave their lower half alone.
        roots = np.sort(np.cbrt((row / floor)[0, : len(known)][known]))
        if len(roots):
            spread = float(np.clip(3 * (roots[len(roots) // 2] - roots[len(roots) // 6]), 0.02, 1.0))
    ratio, floor, present = to_grid(np.concatenate([row / floor, floor, row > 0]).astype(np.float32), step_hz)
    usable = np.where((present > 0.99) & ~_NOTCHED, ratio, np.float32(1))
    z = (np.cbrt(usable) - 1) * np.sqrt(CELL_VALUES) * np.float32(3 / spread)
    sizes = np.sqrt(np.maximum(usable - 1, 0) * floor) * np.clip(z / 3, 0, 1)
    sizes /= max(sizes.max(), np.float32(1e-30))
    reach = int(np.flatnonzero(present > 0.99).max(initial=0))
    peaks = _peaks(z)
    comb = np.log(line_hz / LOWEST_HZ) / STEP if line_hz else np.nan
    cells = _candidates(z, peaks, float(comb))
    inputs = np.zeros((len(cells), WIDTH), np.float32)
    _describe(z, sizes, peaks, cells, reach, spread, inputs)
    shafts_hz = (LOWEST_HZ * np.exp(STEP * cells)).astype(np.float32)
    return Shafts(np.where(present > 0.99, ratio, np.float32(np.nan)), floor, shafts_hz, inputs)


def shows_shaft(shafts: Shafts, shaft_hz: float, blades: int) -> bool:
    """Whether any line shows between the blade lines. Without one, shaft rate and blade count cannot be told apart."""
    z = 2 * np.sinh(shafts.inputs[np.abs(shafts.hz - shaft_hz).argmin(), AT_HARMONIC : AT_HARMONIC + 2 * blades])
    between = np.maximum(z[np.arange(1, 2 * blades + 1) % blades > 0], 0)
    return bool(between.max() > SHOWN_SIGMA or between[: blades - 1].sum() > SHOWN_SIGMA * np.sqrt(blades - 1))


def blade_line_shares(shafts: Shafts) -> Floats:
    """(candidates, counts): the amplitude of each reading's blade line, as a share of the strongest line's."""
    return np.asarray(shafts.inputs[:, AMPLITUDE - 1 + np.array(BLADE_COUNTS)] / 2, np.float32)


@kernel
def _at(values: Floats, cell: float) -> float:
    if not 0 <= cell < CELLS - 1:
        return 0.0
    below = int(cell)
    return float(values[below] + (cell - below) * (values[below + 1] - values[below]))


@kernel
def _near(values: Floats, cell: float) -> float:
    centre, best = int(cell + 0.5), -9.0
    if not 0 <= cell < CELLS - 1:
        return 0.0
    for i in range(max(centre - _SLACK[centre], 0), min(centre + _SLACK[centre] + 1, CELLS)):
        best = max(best, values[i])
    return best


@kernel
def _highest(values: Floats) -> int:
    best = 0
    for i in range(len(values)):
        if values[i] > values[best]:
            best = i
    return best


@kernel
def _peaks(z: Floats) -> NDArray[np.int64]:
    """The cells of the highest separate peaks, highest first."""
    left, peaks = z.copy(), np.empty(2 * PEAKS, np.int64)
    for count in range(len(peaks)):
        peaks[count] = peak = _highest(left)
        if left[peak] <= 0:
            return peaks[:count]
        for i in range(max(peak - 3 * _SLACK[peak], 0), min(peak + 3 * _SLACK[peak] + 1, CELLS)):
            left[i] = 0
    return peaks


@kernel
def _order(line: float, shaft: float) -> int:
    """The harmonic of the `shaft` cell on which the `line` cell lies, or 0."""
    order = int(np.exp((line - shaft) * STEP) + 0.5)
    slack = _SLACK[min(max(int(line), 0), CELLS - 1)] + 1
    return order if 0 < order <= ORDERS and abs(line - shaft - _ORDER_CELLS[order - 1]) <= slack else 0


@kernel
def _candidates(z: Floats, peaks: NDArray[np.int64], comb: float) -> NDArray[np.float64]:
    """Shaft rates as fractional cells: the peaks' fractions, each moved to where its comb fits best."""
    cells, merits = np.zeros(PEAKS * len(_DIVISORS)), np.zeros(PEAKS * len(_DIVISORS), np.float32)
    count = 0
    for rank in range(min(PEAKS, len(peaks))):
        slack = _SLACK[peaks[rank]]
        for divisor in _DIVISORS:
            start = peaks[rank] - np.log(divisor) / STEP
            if not SLOWEST_HZ <= LOWEST_HZ * np.exp(start * STEP) <= FASTEST_HZ:
                continue
            best = 0.0
            for nudge in range(-2 * slack, 2 * slack + 1):
                merit = 1e-3
                for order in range(16):
                    height = max(_at(z, start + nudge / 2 + _ORDER_CELLS[order]), 0.0)
                    merit += height * height / (1 + height / 6) / (1 + order / 12)
                if merit > best:
                    best, cells[count] = merit, start + nudge / 2
            if comb == comb and not _harmonically_related(comb, cells[count]):
                continue
            # The highest peak may be a lone blade line, so its fractions always stay.
            merits[count] = best * (1000 if rank == 0 and divisor <= 7 else 1)
            count += 1
    chosen = np.empty(CANDIDATES)
    for number in range(CANDIDATES):
        best = _highest(merits)
        if merits[best] <= 0:
            return chosen[:number]
        chosen[number] = cells[best]
        for i in range(count):
            if abs(cells[i] - chosen[number]) < 5:
                merits[i] = 0
    return chosen


@kernel
def _harmonically_related(comb: float, shaft: float) -> bool:
    """Whether one is a whole multiple of the other, as nearly as a comb's spacing is known."""
    apart = abs(comb - shaft)
    order = int(np.exp(apart * STEP) + 0.5)
    return bool(order <= 14 and abs(apart - _ORDER_CELLS[order - 1]) <= 10)


@kernel
def _compressed(height: float) -> float:
    """Linear among the noise and logarithmic far above it."""
    return float(np.arcsinh(height / 2))


@kernel
def _describe(
    z: Floats,
    sizes: Floats,
    peaks: NDArray[np.int64],
    cells: NDArray[np.float64],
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
        features[TOP_HEIGHT] = _compressed(z[peaks[0]]) - 2
        features[NOISE_SPREAD] = np.log(spread) + 1
        features[LOG_RATE] = shaft * STEP - 1.5
        features[LOG_RATE_IF_SLOW] = min(features[LOG_RATE], 0.0)
        features[LOG_REACH] = min(reach - shaft, _ORDER_CELLS[-1]) * STEP - 3
        features[TOP_ORDER] = np.log(1 + _order(peaks[0], shaft))
