"""Compares a batch with each class as a whole distribution: kernel Fisher distances between their mean embeddings."""

from functools import lru_cache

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
    """Euclidean, (first, second)."""
    squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T
    result: Rows = np.sqrt(np.maximum(squares, 0))
    return result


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


class Discriminant:
    """Fitted to standardised `rows`, their `classes`, and the `clusters` that split each class into its modes.

    The kernel has two parts. One compares values, where features that move together show small differences. The
    other compares ranks, which suits features that span decades or pile up at zero.
    """

    def __init__(self, rows: Rows, classes: Classes, clusters: Classes, drift: Rows) -> None:
        self._steps = [np.unique(column, return_counts=True) for column in rows.T]
        views = rows, self._ranks(rows)
        self._whitenings = [whitening(view, clusters, drift) for view in views]
        self._views = [view @ matrix for view, matrix in zip(views, self._whitenings, strict=True)]
        apart = [distances(view, view) for view in self._views]
        self._widths = [float(np.median(each[each > 1e-6])) if (each > 1e-6).any() else 1.0 for each in apart]
        gram = self._kernel(apart)
        members = np.eye(classes.max() + 1)[classes]
        means = members / members.sum(0)
        centring = np.eye(len(rows)) - members @ means.T
        # By Woodbury's identity, λ(S + λI)⁻¹ = I − Φᵀ W Φ for the scatter S within classes of the embeddings Φ.
        self._w = centring @ np.linalg.solve(centring @ gram @ centring + RIDGE * np.eye(len(rows)), centring)
        self._weights = means - self._w @ (gram @ means)
        self._own = np.einsum("ic,ic->c", gram @ means, self._weights)

    def scores(self, rows: Rows) -> Rows:
        """(rows, classes). Their mean over a batch is minus its squared distance from each class, plus a constant."""
        result: Rows = 2 * self._between(self._view(rows), self._views) @ self._weights - self._own
        return result

    def batch_distances(self, rows: Rows) -> Rows:
        """(classes,): how far the batch as a whole lies from each."""
        views = self._view(rows)
        mean = self._between(views, self._views).mean(0)
        length = self._between(views, views).mean() - mean @ self._w @ mean
        return np.asarray(np.sqrt(np.maximum(length - 2 * mean @ self._weights + self._own, 1e-12)))

    def contrast(self, first: Rows, second: Rows) -> float:
        """How much better two sets of rows separate than shuffles of them do, in standard deviations."""
        views, count = self._view(np.concatenate([first, second])), len(first) + len(second)
        centring = np.eye(count) - 1 / count
        gram = centring @ self._between(views, views) @ centring
        fit = np.linalg.solve(gram + RIDGE * np.eye(count), gram)
        sides = _sides(len(first), count)
        ratios = ((sides @ fit) * sides).sum(1)
        return float((ratios[0] - ratios[1:].mean()) / (ratios[1:].std() + 1e-9))

    def _view(self, rows: Rows) -> list[Rows]:
        return [view @ matrix for view, matrix in zip((rows, self._ranks(rows)), self._whitenings, strict=True)]

    def _between(self, first: list[Rows], second: list[Rows]) -> Rows:
        return self._kernel([distances(*pair) for pair in zip(first, second, strict=True)])

    def _kernel(self, apart: list[Rows]) -> Rows:
        values, ranks = (each / width for each, width in zip(apart, self._widths, strict=True))
        result: Rows = WIDTH * np.exp(-values / WIDTH) + np.exp(-np.square(ranks))
        return result

    def _ranks(self, rows: Rows) -> Rows:
        """Each value's place among the fitted ones, scaled to unit variance."""
        places = [
            np.interp(column, values, (counts.cumsum() - counts / 2) / counts.sum())
            for column, (values, counts) in zip(rows.T, self._steps, strict=True)
        ]
        result: Rows = (np.stack(places, 1) - 0.5) * 12**0.5
        return result
