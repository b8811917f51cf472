"""Mean Shift with a Gaussian kernel: x ← Σ xᵢ G(‖x − xᵢ‖ / h) / Σ G(‖x − xᵢ‖ / h), until x stands on a mode."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.numerics.jit import inner, kernel

# All in bandwidths. A climb ends with a step shorter than this.
SETTLED = 1e-4
# A climb that comes this close to a known mode would end there. Modes of a Gaussian mixture lie further apart.
SAME_MODE = 0.5
MOST_STEPS = 1000
# Rows whose likelihood chooses the bandwidth.
_TRIAL_ROWS = 200


class Modes(NamedTuple):
    centres: NDArray[np.float64]
    """(modes, features), the one with the most rows first."""
    basins: NDArray[np.intp]
    """(rows,): the mode that each row climbs to."""


def mean_shift(rows: ArrayLike, bandwidth: float) -> Modes:
    """The modes of the density of `rows` (rows, features). Memory grows only as the rows do."""
    points = np.asarray(rows, np.float64)
    if points.ndim != 2 or not points.size or not np.isfinite(points).all() or not 0 < bandwidth < np.inf:
        raise ValueError("Mean Shift needs finite rows, shaped (rows, features), and a bandwidth above 0")
    centres, basins = _climb(np.ascontiguousarray(points.T) / bandwidth)
    order = np.argsort(-np.bincount(basins), kind="stable")
    return Modes(centres[order] * bandwidth, np.argsort(order)[basins])


def choose_bandwidth(rows: NDArray[np.float64]) -> float:
    """The bandwidth under which each row is likeliest, given the others. Zero where all rows are the same."""
    rows = np.unique(rows[:: -(-len(rows) // _TRIAL_ROWS)], axis=0)
    if len(rows) < 2:
        return 0.0
    squares = np.square(rows[:, None] - rows).sum(2) + np.diag(np.full(len(rows), np.inf))
    nearest = squares.min(1, keepdims=True)
    # At the best width, h² times the features equals the kernel-weighted mean of the squared distances.
    variance = float(nearest.mean()) / rows.shape[1]
    for _ in range(10):
        weights = np.exp((nearest - squares) / (2 * variance))
        variance = float(np.mean((weights * np.nan_to_num(squares, posinf=0)).sum(1) / weights.sum(1))) / rows.shape[1]
    return float(np.sqrt(variance))


@kernel
def _climb(columns: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    features, rows = columns.shape
    centres, basins = np.empty((rows, features)), np.empty(rows, np.intp)
    weights, here = np.empty(rows), np.empty(features)
    found = 0
    for row in range(rows):
        for feature in range(features):
            here[feature] = columns[feature, row]
        basin = _near(here, centres, found)
        for _ in range(MOST_STEPS):
            if basin >= 0:
                break
            moved = _step(here, columns, weights)
            basin = _near(here, centres, found)
            if moved < SETTLED**2:
                break
        if basin < 0:
            basin, found = found, found + 1
            for feature in range(features):
                centres[basin, feature] = here[feature]
        basins[row] = basin
    return centres[:found], basins


@inner
def _step(here: NDArray[np.float64], columns: NDArray[np.float64], weights: NDArray[np.float64]) -> float:
    """Move `here` to the weighted mean, and return the square of the move. Each loop over rows is vectorised."""
    features, rows = columns.shape
    for row in range(rows):
        weights[row] = 0.0
    for feature in range(features):
        column, at = columns[feature], here[feature]
        for row in range(rows):
            weights[row] += (column[row] - at) ** 2
    total = 0.0
    for row in range(rows):
        weights[row] = _gaussian(weights[row])
        total += weights[row]
    moved = 0.0
    for feature in range(features):
        column, at, pull = columns[feature], here[feature], 0.0
        for row in range(rows):
            pull += weights[row] * (column[row] - at)
        here[feature] = at + pull / total
        moved += (pull / total) ** 2
    return moved


@inner
def _gaussian(square: float) -> float:
    """exp(−square / 2) to within 1e-9, as a short series raised to the 64th power: Numba's exp is not vectorised."""
    x = min(square, 64.0) / -128
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(6):
        y *= y
    return y if square < 64.0 else 0.0


@inner
def _near(here: NDArray[np.float64], centres: NDArray[np.float64], found: int) -> int:
    for index in range(found):
        square = 0.0
        for feature in range(len(here)):
            square += (centres[index, feature] - here[feature]) ** 2
        if square < SAME_MODE**2:
            return index
    return -1
