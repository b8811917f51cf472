"""What a batch is worth: how many independent rows it amounts to, and how sure so many rows make an answer."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.identify.discriminant import Rows, distances
from wakeline.numerics.calibration import Classes, fit_sharpness

# Rows that are nearer than this share of the usual distance between a class's rows tell nearly the same.
SAME_ROW = 0.25
# How much more alike than a class's rows those of a batch are: by chance alone, and where they are one object's.
LIKENESS_RANGE = 0.04, 0.6
# A feature that varies by under this share of its spread in the class is fixed, as a length is for one vessel. A batch
# with over this share of its features fixed is one object, whatever the others do.
FIXED_SPREAD, FIXED_SHARE = 0.03, 0.3
# The variety of a class is measured on this many of its rows at most.
VARIETY_ROWS = 500
# Calibration draws this many batches from each class's held-out rows. Those rows already carry the sampling error
# of one batch, so a batch that stands for 20 rows is drawn larger.
TRIALS = 60
TRIAL_ROWS = 20
DRAWS = 40
# From this many independent rows on, a batch is a sample of its class, and is calibrated as the drawn batches are.
SAMPLE_ROWS = 5


class Variety:
    """How much the rows of each class differ. `white` is the library's whitening matrix."""

    def __init__(self, classes: Sequence[Rows], white: Rows) -> None:
        classes = [thinned(rows, VARIETY_ROWS) for rows in classes]
        apart = [_pair_distances(rows @ white) for rows in classes]
        self._white = white
        self._spread = np.array([rows.std(0) for rows in classes])
        self._same = np.array([SAME_ROW * np.median(own) + 1e-6 for own in apart])
        self._likeness = np.array([_mean_likeness(own / same) for own, same in zip(apart, self._same, strict=True)])

    def correlation(self, batches: Rows, kinds: Classes) -> Rows:
        """For `batches` (batches, rows, features): 0 where the rows differ as their class's do, and 1 for copies."""
        _, rows, features = batches.shape
        if rows < 2:
            return np.ones(len(batches))
        fixed = np.sum(batches.std(1) < FIXED_SPREAD * self._spread[kinds], axis=1)
        likeness = _mean_likeness(_pair_distances(batches @ self._white) / self._same[kinds, None])
        excess = (likeness - self._likeness[kinds]) / (1 - self._likeness[kinds] + 1e-6)
        return np.where(fixed > FIXED_SHARE * features, 1.0, np.interp(excess, LIKENESS_RANGE, (0, 1)))


class Sharpness:
    """The factor from scores to logits, fitted to held-out `scores` (rows, classes): singly, and in batches."""

    def __init__(self, scores: Rows, kinds: Classes) -> None:
        rng, batches = np.random.default_rng(0), [scores]
        for kind in range(scores.shape[1]):
            own = scores[kinds == kind]
            drawn = rng.choice(own, (TRIALS, DRAWS)).mean(1)
            batches.append(_comparison_rows(min(len(own), TRIAL_ROWS), len(own)) * drawn)
        truth = np.concatenate([kinds, np.repeat(np.arange(scores.shape[1]), TRIALS)])
        self._class_rows = float(np.median(np.bincount(kinds)))
        single = fit_sharpness(scores, kinds, len(kinds)) / float(_comparison_rows(1, self._class_rows))
        self._factors = single, fit_sharpness(np.concatenate(batches), truth, len(truth))

    def __call__(self, rows: Rows) -> Rows:
        """For batches that are worth these numbers of independent `rows`."""
        factors = np.interp(np.log(rows), np.log([1, SAMPLE_ROWS]), self._factors)
        return np.asarray(factors * _comparison_rows(rows, self._class_rows))


def independent_rows(rows: int | NDArray[np.intp], correlation: Rows) -> Rows:
    """The count of independent rows that tell as much as `rows` correlated ones."""
    return rows / (1 + (rows - 1) * correlation)


def thinned(rows: Rows, most: int) -> Rows:
    """At most so many of the `rows` (..., rows, features), at even steps."""
    return rows[..., _even_steps(rows.shape[-2], most), :]


@lru_cache(1024)
def _even_steps(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(most, count), dtype=np.intp)


def _comparison_rows(batch_rows: float | Rows, class_rows: float) -> float | Rows:
    """The rows that a comparison of two means is worth: the errors of both add."""
    return 1 / (1 / batch_rows + 1 / class_rows)


def _pair_distances(rows: Rows) -> Rows:
    """(..., pairs): between each two of the `rows` (..., rows, features)."""
    return distances(rows, rows)[..., ~np.eye(rows.shape[-2], dtype=bool)]


def _mean_likeness(apart: Rows) -> Rows:
    return np.asarray(np.exp(-np.square(apart)).mean(-1))
