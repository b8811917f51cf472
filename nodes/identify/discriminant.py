"""Compares a batch with each class as a whole distribution: kernel Fisher distances between their mean embeddings."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.calibration import Classes

Rows = NDArray[np.float64]

# These were chosen on two public tables, where the error is flat from a third of each to three times.
RIDGE = 1.0
# The share of the whitening that is left to the identity.
SHRINKAGE = 0.01
# The width of the kernel on values, in median distances between rows.
WIDTH = 2.0
# Enough to know the spread of a statistic within 4%.
SHUFFLES = 400


def distances(first: Rows, second: Rows) -> Rows:
    """Euclidean, from (..., n, features) and (..., m, features) to (..., n, m)."""
    return np.sqrt(_squared_distances(first, second))


def _squared_distances(first: Rows, second: Rows) -> Rows:
    squares: Rows = -2 * first @ second.mT
    squares += np.vecdot(first, first)[..., :, None]
    squares += np.vecdot(second, second)[..., None, :]
    return np.abs(squares, out=squares)  # Rounding may leave a zero just negative.


def whitening(rows: Rows, clusters: Classes, drift: Rows) -> Rows:
    """The matrix that gives standardised `rows` unit variance, in every direction, around their clusters' means.

    `drift` (features,) is a further standard deviation, which the rows do not show.
    """
    members = np.eye(clusters.max() + 1)[clusters]
    residuals = rows - (members.T @ rows / np.maximum(members.sum(0), 1)[:, None])[clusters]
    within = residuals.T @ residuals / len(rows) + np.diag(np.square(drift))
    variances, axes = np.linalg.eigh((1 - SHRINKAGE) * within + SHRINKAGE * np.eye(len(within)))
    result: Rows = axes / np.sqrt(variances)
    return result


@lru_cache(64)
def _sides(first: int, count: int) -> Rows:
    """(1 + `SHUFFLES`, `count`): 1 for the `first` rows, and then for as many that are drawn at random."""
    sides = np.tile(np.arange(count) < first, (1 + SHUFFLES, 1)).astype(np.float64)
    sides[1:] = np.random.default_rng(0).permuted(sides[1:], axis=1)
    return sides


class _Views(NamedTuple):
    """Rows (..., rows, features) as the two parts of the kernel see them."""

    values: Rows
    ranks: Rows


class Discriminant:
    """Fitted to standardised `rows`, their `classes`, and the `clusters` that split each class into its modes.

    The kernel has two parts. One compares values, where features that move together show small differences. The
    other compares ranks, which suits features that span decades or pile up at zero.
    """

    def __init__(self, rows: Rows, classes: Classes, clusters: Classes, drift: Rows) -> None:
        self._steps = [_rank_steps(column) for column in rows.T]
        unwhitened = rows, self._ranks(rows)
        whitenings = [whitening(view, clusters, drift) for view in unwhitened]
        # The kernel's widths are part of these matrices, so a median distance is 1 in each view.
        self._projections = [
            matrix / _median_distance(view @ matrix) for view, matrix in zip(unwhitened, whitenings, strict=True)
        ]
        self._views = self._view(rows)
        gram = _kernel(self._views, self._views)
        members = np.eye(classes.max() + 1)[classes]
        means = members / members.sum(0)

        def centred(matrix: NDArray[np.floating]) -> Rows:
            """C M C, for a symmetric M and the C that takes its class's mean from each row."""
            half = matrix - (means.T @ matrix)[classes]
            return np.asarray(half - (half @ means)[:, classes])

        # By Woodbury's identity, λ(S + λI)⁻¹ = I − Φᵀ W Φ for the scatter S within classes of the embeddings Φ.
        self._w = centred(np.linalg.inv(centred(gram) + RIDGE * np.eye(len(rows))))
        self._weights = means - self._w @ (gram @ means)
        self._class_lengths = np.sum(gram @ means * self._weights, axis=0)

    def scores(self, rows: Rows) -> Rows:
        """(rows, classes). Their mean over a batch is minus its squared distance from each class, plus a constant."""
        return np.asarray(2 * (_kernel(self._view(rows), self._views) @ self._weights) - self._class_lengths)

    def batch_distances(self, batches: Rows) -> Rows:
        """(batches, classes): how far each of the `batches` (batches, rows, features), as a whole, lies from each."""
        views = self._view(batches)
        means = _kernel(views, self._views).mean(1)
        lengths = _kernel(views, views).mean((1, 2)) - np.vecdot(means @ self._w, means)
        squares = lengths[:, None] - 2 * means @ self._weights + self._class_lengths
        return np.asarray(np.sqrt(np.maximum(squares, 1e-12)))

    def contrast(self, first: Rows, second: Rows) -> Rows:
        """(pairs,): how much better two sets of rows separate than shuffles of them do, in standard deviations.

        `first` and `second` are each (pairs, rows, features).
        """
        views, count = self._view(np.concatenate([first, second], axis=1)), first.shape[1] + second.shape[1]
        gram = _kernel(views, views)
        gram -= gram.mean(1, keepdims=True)
        gram -= gram.mean(2, keepdims=True)
        fit = np.linalg.solve(gram + RIDGE * np.eye(count), gram)
        sides = _sides(first.shape[1], count)
        separations = np.einsum("psr,sr->ps", sides @ fit, sides)
        actual, shuffled = separations[:, 0], separations[:, 1:]
        return np.asarray((actual - shuffled.mean(1)) / (shuffled.std(1) + 1e-9))

    def _view(self, rows: Rows) -> _Views:
        return _Views(rows @ self._projections[0], self._ranks(rows) @ self._projections[1])

    def _ranks(self, rows: Rows) -> Rows:
        """Each value's place among the fitted ones, scaled to unit variance."""
        return np.stack([np.interp(rows[..., at], *steps) for at, steps in enumerate(self._steps)], axis=-1)


def _rank_steps(column: Rows) -> tuple[Rows, Rows]:
    """The values that occur, and the middle rank of each, scaled to unit variance about zero."""
    values, counts = np.unique(column, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / len(column)
    return values, (shares - 0.5) * 12**0.5


def _median_distance(rows: Rows) -> float:
    """Between rows that differ."""
    apart = distances(rows, rows)
    differ = (apart > 1e-6) & np.tri(len(rows), k=-1, dtype=bool)
    return float(np.median(apart[differ])) if differ.any() else 1.0


def _kernel(first: _Views, second: _Views) -> Rows:
    """(..., n, m): a Laplace kernel on the values, plus a Gaussian one on the ranks."""
    by_value = WIDTH * np.exp(distances(first.values, second.values) / -WIDTH)
    return np.asarray(by_value + np.exp(-_squared_distances(first.ranks, second.ranks)))
