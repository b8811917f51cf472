"""The default method. Mean Shift finds each class's modes and a batch's outliers; a discriminant names the class."""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.identify.answer import Answer
from wakeline.nodes.identify.discriminant import Discriminant, Rows, distances, whitening
from wakeline.nodes.identify.meanshift import choose_bandwidth, mean_shift
from wakeline.numerics.calibration import (
    SURE_P,
    Classes,
    best_first,
    fit_sharpness,
    folds_by_group,
    softmax,
)

FOLDS = 5
# A mode with a smaller share of its class's rows, or of a batch's, is a few stray rows.
LEAST_MODE_SHARE = 0.25
# The bandwidth that fits a density best leaves bumps on it. Real modes outlast this much more smoothing.
MODE_SMOOTHING = 3.0
# A class reaches as far from its rows as this share of them lie from their nearest neighbour.
REACH_SHARE = 0.7
# The bandwidth for outliers, in reaches. A row keeps a mode of its own from about three bandwidths out.
OUTLIER_BANDWIDTH = 1.0
# A batch within a class's reach is still not of it where they separate this many deviations better than by chance.
MOST_CONTRAST = 2.0
# That test takes this many rows of each at most, since with enough rows any slight shift would count.
CONTRAST_ROWS = 24
# That test needs a sample of the class. A batch that is worth under this share of its rows may be one member of it.
SAMPLE_SHARE = 0.2
# A sample is seldom in doubt, so less is enough for its label. With blank columns, one in twenty is then wrong.
SURE_SAMPLE_P = 0.62
# A class that can be tested so reaches this much further, since the test finds most strangers.
TESTABLE_REACH = 1.15
# Rows that are nearer than this share of the usual distance between a class's rows tell nearly the same.
SAME_ROW = 0.25
# How much more alike than a class's rows those of a batch are: by chance alone, and where they are one object's.
LIKENESS_RANGE = 0.04, 0.6
# A feature that varies by under this share of its spread in the class is fixed, as a length is for one vessel. A batch
# with over this share of its features fixed is one object, whatever the others do.
FIXED_SPREAD, FIXED_SHARE = 0.03, 0.3
# Long batches are taken in interleaved parts of this many rows, so that time grows only as the rows do.
PART_ROWS = 500
# Calibration draws this many batches from each class's held-out rows. Those rows already carry the sampling error
# of one batch, so a batch that stands for 20 rows is drawn larger.
TRIALS = 60
TRIAL_ROWS = 20
DRAWS = 40
MOST_FEATURES_NAMED = 3
# Medians and tails: two classes may differ in spread alone.
_QUANTILES = np.linspace(0.1, 0.9, 9)


class Densities:
    """`classes` holds each label's standardised rows, the reference's first, and `groups` the batch of each row.

    `drift` (features,) is how far each feature moves from one batch to the next, beyond what the rows show.
    """

    def __init__(self, classes: dict[str, Rows], groups: NDArray[np.intp], names: list[str], drift: Rows) -> None:
        self._labels, self._names, self._classes = list(classes), names, list(classes.values())
        rows = np.concatenate(self._classes)
        kinds = np.repeat(np.arange(len(classes)), [len(own) for own in self._classes])
        modes = [_modes(own) for own in self._classes]
        self.modes = {label: int(own.max()) + 1 for label, own in zip(classes, modes, strict=True)}
        """How many modes each class has."""
        clusters = np.unique(np.concatenate(modes) * len(classes) + kinds, return_inverse=True)[1]
        self._discriminant = Discriminant(rows, kinds, clusters, drift)
        scores, gaps = _held_out(rows, kinds, clusters, folds_by_group(kinds, groups, FOLDS), drift)
        self._sharpness = _Sharpness(scores, kinds)
        self._white = whitening(rows, clusters, drift)
        self._spread = np.linalg.norm(np.linalg.inv(self._white), axis=0)
        self._members = [own @ self._white for own in self._classes]
        least, drifted = max(float(np.median(gaps)), 1.0), float(np.linalg.norm(drift[:, None] * self._white))
        spacings = [max(float(np.quantile(gaps[kinds == kind], REACH_SHARE)), least) for kind in range(len(classes))]
        self._reaches = np.hypot(spacings, drifted).tolist()
        # Shuffling is a fair test only of independent rows, from a class that stays where it is.
        self._testable = [not drifted and len(set(groups[kinds == kind])) == len(own) for kind, own in enumerate(modes)]
        self._modes = modes
        self._variety = [_Variety(own, self._white) for own in self._classes]
        self._quantiles = [_quantiles(own) for own in self._classes]

    def identify(self, batch: Rows) -> Answer:
        """What the standardised rows of one object are."""
        count = -(-len(batch) // PART_ROWS)
        scores, wild = np.empty((len(batch), len(self._labels))), np.empty(len(batch), bool)
        for first in range(count):
            part = slice(first, None, count)
            scores[part] = self._discriminant.scores(batch[part])
            wild[part] = self._outliers(batch[part] @ self._white, int(scores[part].mean(0).argmax()))
        tame = batch[~wild][::count]
        mean_scores = scores[~wild].mean(0)
        order = np.argsort(-mean_scores, kind="stable")
        best, few = int(order[0]), _thinned(tame, CONTRAST_ROWS)
        correlation = self._variety[best].correlation(few)
        probabilities = softmax(self._sharpness(_independent(int(np.sum(~wild)), correlation)) * mean_scores)
        is_sample = len(few) >= FOLDS and _independent(len(few), correlation) > SAMPLE_SHARE * len(few)
        beyond = self._in_reaches(tame, best) > (TESTABLE_REACH if self._testable[best] else 1)
        unknown = beyond or (is_sample and self._testable[best] and self._differs(few, best))
        sure = not unknown and bool(probabilities[best] > (SURE_SAMPLE_P if is_sample else SURE_P))
        rival = None if unknown or len(order) == 1 else int(order[1])
        return Answer(
            label=self._labels[best] if sure else None,
            candidates=best_first(self._labels, probabilities),
            unknown=unknown,
            reference=False if beyond or best else sure or None,
            membership=self._membership(tame, self._in_reaches(tame, 0) if beyond or len(order) == 1 else None),
            features=self._deciding(tame, best, rival),
            outliers=np.flatnonzero(wild).tolist(),
        )

    def _in_reaches(self, batch: Rows, kind: int) -> float:
        """How far the batch's middling row lies from the class."""
        return float(np.median(distances(batch @ self._white, self._members[kind]).min(1)) / self._reaches[kind])

    def _differs(self, batch: Rows, kind: int) -> bool:
        """Whether the batch lies among the class's rows, and yet is no sample of the modes that it visits."""
        modes = self._modes[kind]
        visited = np.isin(modes, modes[distances(batch @ self._white, self._members[kind]).argmin(1)])
        return self._discriminant.contrast(batch, _thinned(self._classes[kind][visited], CONTRAST_ROWS)) > MOST_CONTRAST

    def _membership(self, batch: Rows, reaches: float | None) -> float:
        """Against the nearest other class and, given the batch's distance in `reaches`, the reference's edge."""
        own, *others = self._discriminant.batch_distances(batch).tolist()
        memberships = [other / (own + other) for other in others]
        return float(min(memberships + ([] if reaches is None else [1 / (1 + reaches)])))

    def _outliers(self, rows: Rows, kind: int) -> NDArray[np.bool_]:
        """The rows that climb to a mode with no row of the class, and few of the batch."""
        own = self._members[kind]
        # A batch that is wider than its nearest class is measured by its own spacing.
        spacing = float(np.median(np.partition(distances(rows, rows), 1)[:, 1])) if len(rows) > 1 else 0.0
        bandwidth = OUTLIER_BANDWIDTH * max(self._reaches[kind], spacing)
        basins = mean_shift(np.concatenate([own, rows]), bandwidth).basins
        theirs, ours = basins[: len(own)], basins[len(own) :]
        sizes = np.bincount(ours)
        return ~np.isin(ours, theirs) & (sizes[ours] < min(LEAST_MODE_SHARE * len(rows), sizes.max()))

    def _deciding(self, batch: Rows, best: int, rival: int | None) -> list[str]:
        """The features on which the batch is nearer the best class than its rival or, with none, furthest from it."""
        quantiles = _quantiles(batch)

        def gap(kind: int) -> Rows:
            return np.asarray(np.abs(quantiles - self._quantiles[kind]).mean(0) / self._spread)

        weights = gap(best) if rival is None else gap(rival) - gap(best)
        order = np.argsort(-weights, kind="stable")[:MOST_FEATURES_NAMED]
        return [self._names[feature] for feature in order if weights[feature] > max(weights.max() / 3, 0)]


class _Variety:
    """How much the rows of one class differ, to hold a batch against."""

    def __init__(self, rows: Rows, white: Rows) -> None:
        rows = _thinned(rows, PART_ROWS)
        apart = _pair_distances(rows @ white)
        self._white, self._spread = white, rows.std(0)
        self._same = SAME_ROW * float(np.median(apart)) + 1e-6
        self._likeness = self._mean_likeness(apart)

    def correlation(self, batch: Rows) -> float:
        """0 where the batch's rows differ as the class's do, and 1 where they are all the same."""
        fixed = batch.std(0) < FIXED_SPREAD * self._spread
        if len(batch) < 2 or fixed.sum() > FIXED_SHARE * len(fixed):
            return 1.0
        excess = self._mean_likeness(_pair_distances(batch @ self._white)) - self._likeness
        return float(np.interp(excess / (1 - self._likeness + 1e-6), LIKENESS_RANGE, (0, 1)))

    def _mean_likeness(self, apart: Rows) -> float:
        return float(np.exp(-np.square(apart / self._same)).mean())


class _Sharpness:
    """The factor from scores to logits, fitted to held-out rows: singly, and in batches."""

    def __init__(self, scores: Rows, kinds: Classes) -> None:
        rng, batches = np.random.default_rng(0), [scores]
        for kind in range(scores.shape[1]):
            own = scores[kinds == kind]
            batches.append(_worth(min(len(own), TRIAL_ROWS), len(own)) * rng.choice(own, (TRIALS, DRAWS)).mean(1))
        truth = np.concatenate([kinds, np.repeat(np.arange(scores.shape[1]), TRIALS)])
        self._class_rows = float(np.median(np.bincount(kinds)))
        single = fit_sharpness(scores, kinds, len(kinds)) / _worth(1, self._class_rows)
        self._factors = single, fit_sharpness(np.concatenate(batches), truth, len(truth))

    def __call__(self, rows: float) -> float:
        """For a batch that is worth this many independent rows."""
        factor = np.interp(np.log(rows), np.log([1, FOLDS]), self._factors)
        return float(factor * _worth(rows, self._class_rows))


def _independent(rows: int, correlation: float) -> float:
    """The count of independent rows that tell as much."""
    return rows / (1 + (rows - 1) * correlation)


def _pair_distances(rows: Rows) -> Rows:
    return np.asarray(distances(rows, rows)[~np.eye(len(rows), dtype=bool)])


def _quantiles(rows: Rows) -> Rows:
    return np.asarray(np.quantile(rows, _QUANTILES, axis=0))


def _modes(rows: Rows) -> Classes:
    """Each row's mode. Stray rows count with the nearest real mode."""
    bandwidth = MODE_SMOOTHING * choose_bandwidth(rows)
    if not bandwidth:
        return np.zeros(len(rows), np.intp)
    centres, basins = mean_shift(rows, bandwidth)
    real = max(int(np.sum(np.bincount(basins) >= max(LEAST_MODE_SHARE * len(rows), FOLDS))), 1)
    return np.where(basins < real, basins, distances(rows, centres[:real]).argmin(1))


def _thinned(rows: Rows, most: int) -> Rows:
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=np.intp)])


def _worth(batch_rows: float, class_rows: float) -> float:
    """The rows that a comparison is worth: the errors of both means add."""
    return 1 / (1 / batch_rows + 1 / class_rows)


def _held_out(rows: Rows, kinds: Classes, clusters: Classes, folds: Classes, drift: Rows) -> tuple[Rows, Rows]:
    """Each row's scores, and its whitened distance to the nearest row of its class, from fits without its fold."""
    scores, gaps = np.empty((len(rows), kinds.max() + 1)), np.empty(len(rows))
    for fold in np.unique(folds):
        out = folds == fold
        scores[out] = Discriminant(rows[~out], kinds[~out], clusters[~out], drift).scores(rows[out])
        white = rows @ whitening(rows[~out], clusters[~out], drift)
        gaps[out] = np.where(kinds[out, None] == kinds[~out], distances(white[out], white[~out]), np.inf).min(1)
    return scores, gaps
