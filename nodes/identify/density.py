"""The default method. Mean Shift finds each class's modes and a batch's outliers; a discriminant names the class."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.identify.answer import Answer
from wakeline.nodes.identify.discriminant import Discriminant, Rows, distances, whitening
from wakeline.nodes.identify.meanshift import choose_bandwidth, mean_shift
from wakeline.nodes.identify.worth import SAMPLE_ROWS, Sharpness, Variety, independent_rows, thinned
from wakeline.numerics.calibration import SURE_P, Classes, best_first, folds_by_group, softmax
from wakeline.numerics.grouping import members_by, split_like
from wakeline.numerics.threads import blocks, in_threads

Flags = NDArray[np.bool_]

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
# Long batches are taken in interleaved parts of this many rows, so that time grows only as the rows do.
PART_ROWS = 500
# Batches of one length are compared with the library together, in stacks of about this many rows.
STACK_ROWS = 1000
MOST_FEATURES_NAMED = 3
# Medians and tails: two classes may differ in spread alone.
_QUANTILES = np.linspace(0.1, 0.9, 9)


class _Screened(NamedTuple):
    """A batch whose outliers have been found."""

    inliers: Rows
    """The other rows or, of a long batch, about `PART_ROWS` of them."""
    inlier_count: int
    scores: Rows
    """(classes,): the mean over all inliers."""
    outliers: list[int]


class Densities:
    """`classes` holds each label's standardised rows, the reference's first, and `groups` the batch of each row.

    `drift` (features,) is how far each feature moves from one batch to the next, beyond what the rows show.
    """

    def __init__(self, classes: dict[str, Rows], groups: NDArray[np.intp], names: list[str], drift: Rows) -> None:
        self._labels, self._names = list(classes), names
        members = list(classes.values())
        sizes = [len(own) for own in members]
        self._rows = rows = np.concatenate(members)
        self._kinds = kinds = np.repeat(np.arange(len(classes)), sizes)
        self._class_starts = np.cumsum([0, *sizes[:-1]])

        modes = [_modes(own) for own in members]
        self.modes = {label: int(own.max()) + 1 for label, own in zip(classes, modes, strict=True)}
        """How many modes each class has."""
        self._clusters = clusters = np.unique(np.concatenate(modes) * len(classes) + kinds, return_inverse=True)[1]
        self._discriminant = Discriminant(rows, kinds, clusters, drift)
        self._white = whitening(rows, clusters, drift)
        self._whitened = rows @ self._white
        self._whitened_members = split_like(self._whitened, members)
        self._spread = np.linalg.norm(np.linalg.inv(self._white), axis=0)
        self._variety = Variety(members, self._white)
        self._quantiles = np.array([_quantiles(own) for own in members])

        scores, gaps = _held_out(rows, kinds, clusters, folds_by_group(kinds, groups, FOLDS), drift)
        self._sharpness = Sharpness(scores, kinds)
        spacings = np.array([np.quantile(own, REACH_SHARE) for own in split_like(gaps, members)])
        drifted = np.linalg.norm(drift[:, None] * self._white)
        self._reaches = np.hypot(spacings.clip(max(np.median(gaps), 1.0)), drifted)
        # Shuffling is a fair test only of independent rows, from a class that stays where it is.
        self._testable = np.array([not drifted and len(set(own)) == len(own) for own in split_like(groups, members)])

    def identify(self, batches: Sequence[Rows]) -> list[Answer]:
        """What each batch is, from the standardised rows of one object."""
        rows = np.concatenate(batches)
        scores = in_threads(self._discriminant.scores, [rows[block] for block in blocks(len(rows), STACK_ROWS)])
        screened = list(map(self._screened, batches, split_like(np.concatenate(scores), batches)))
        stacks = [
            alike[block]
            for length, alike in members_by(len(batch.inliers) for batch in screened).items()
            for block in blocks(len(alike), max(STACK_ROWS // length, 1))
        ]
        answers: dict[int, Answer] = {}
        for found in in_threads(lambda stack: self._answers({at: screened[at] for at in stack}), stacks):
            answers |= found
        return [answers[at] for at in range(len(batches))]

    def _screened(self, batch: Rows, scores: Rows) -> _Screened:
        parts = -(-len(batch) // PART_ROWS)
        inlier = np.empty(len(batch), bool)
        for first in range(parts):
            part = slice(first, None, parts)
            inlier[part] = ~self._outliers(batch[part] @ self._white, int(scores[part].sum(0).argmax()))
        inliers, outliers = batch[inlier], np.flatnonzero(~inlier).tolist()
        return _Screened(inliers[::parts], len(inliers), scores[inlier].sum(0) / len(inliers), outliers)

    def _outliers(self, whitened: Rows, kind: int) -> Flags:
        """The rows that climb to a mode with no row of the class, and few of the batch."""
        own = self._whitened_members[kind]
        # A batch that is wider than its nearest class is measured by its own spacing.
        bandwidth = OUTLIER_BANDWIDTH * max(self._reaches[kind], _spacing(whitened))
        centres, basins = mean_shift(np.concatenate([own, whitened]), bandwidth)
        batch_basins = basins[len(own) :]
        class_sizes = np.bincount(basins[: len(own)], minlength=len(centres))
        batch_sizes = np.bincount(batch_basins, minlength=len(centres))
        stray = (class_sizes == 0) & (batch_sizes < min(LEAST_MODE_SHARE * len(whitened), batch_sizes.max()))
        return np.asarray(stray[batch_basins])

    def _answers(self, stack: dict[int, _Screened]) -> dict[int, Answer]:
        """For numbered batches that have as many inliers each. Every array here has one row a batch."""
        inliers, counts, scores, outliers = zip(*stack.values(), strict=True)
        batches, mean_scores = np.array(inliers), np.array(scores)
        order = np.argsort(-mean_scores, axis=1, kind="stable")
        best, few = order[:, 0], thinned(batches, CONTRAST_ROWS)
        few_count = few.shape[1]

        correlation = self._variety.correlation(few, best)
        sharpness = self._sharpness(independent_rows(np.array(counts), correlation))
        probabilities = softmax(sharpness[:, None] * mean_scores)
        is_sample = (few_count >= SAMPLE_ROWS) & (independent_rows(few_count, correlation) > SAMPLE_SHARE * few_count)

        reaches = self._in_reaches(batches)
        beyond = reaches[np.arange(len(best)), best] > np.where(self._testable[best], TESTABLE_REACH, 1)
        unknown, tested = beyond.copy(), ~beyond & is_sample & self._testable[best]
        unknown[tested] = self._differs(few[tested], best[tested])
        sure = ~unknown & (probabilities.max(1) > np.where(is_sample, SURE_SAMPLE_P, SURE_P))

        has_rival = len(self._labels) > 1
        membership = self._membership(batches, reaches[:, 0], beyond | (not has_rival))
        features = self._deciding(batches, best, order[:, int(has_rival)], ~unknown & has_rival)
        return {
            number: Answer(
                label=self._labels[best[at]] if sure[at] else None,
                candidates=best_first(self._labels, probabilities[at]),
                unknown=bool(unknown[at]),
                reference=False if beyond[at] or best[at] != 0 else True if sure[at] else None,
                membership=float(membership[at]),
                features=features[at],
                outliers=outliers[at],
            )
            for at, number in enumerate(stack)
        }

    def _in_reaches(self, batches: Rows) -> Rows:
        """(batches, classes): how far a batch's median row lies from each class, in that class's reaches."""
        nearest = np.minimum.reduceat(distances(batches @ self._white, self._whitened), self._class_starts, axis=2)
        return np.asarray(np.median(nearest, axis=1) / self._reaches)

    def _differs(self, batches: Rows, kinds: Classes) -> Flags:
        """Whether each batch, which lies among its class's rows, is yet no sample of the modes that it visits."""
        apart = distances(batches @ self._white, self._whitened)
        nearest = np.where(self._kinds == kinds[:, None, None], apart, np.inf).argmin(2)
        visited = np.zeros((len(batches), self._clusters.max() + 1), bool)
        np.put_along_axis(visited, self._clusters[nearest], True, axis=1)
        samples = [thinned(self._rows[own], CONTRAST_ROWS) for own in visited[:, self._clusters]]
        contrasts = np.empty(len(batches))
        for alike in members_by(map(len, samples)).values():
            contrasts[alike] = self._discriminant.contrast(batches[alike], np.array([samples[at] for at in alike]))
        return contrasts > MOST_CONTRAST

    def _membership(self, batches: Rows, reference_reaches: Rows, by_reach: Flags) -> Rows:
        """Against the nearest other class and, where `by_reach`, also against the edge of the reference's reach."""
        reference, others = np.split(self._discriminant.batch_distances(batches), [1], axis=1)
        against_others = np.min(others / (reference + others), axis=1, initial=1)
        return np.asarray(np.minimum(against_others, np.where(by_reach, 1 / (1 + reference_reaches), 1)))

    def _deciding(self, batches: Rows, best: Classes, rivals: Classes, by_rival: Flags) -> list[list[str]]:
        """The features on which a batch is nearer its best class than its rival or else, furthest from that class."""
        quantiles = _quantiles(batches)
        from_best = np.abs(quantiles - self._quantiles[best]).mean(1) / self._spread
        from_rival = np.abs(quantiles - self._quantiles[rivals]).mean(1) / self._spread
        weights = np.where(by_rival[:, None], from_rival - from_best, from_best)
        strong = weights > np.maximum(weights.max(1, keepdims=True) / 3, 0)
        strongest = np.argsort(-weights, axis=1, kind="stable")[:, :MOST_FEATURES_NAMED].tolist()
        return [[self._names[at] for at in order if own[at]] for order, own in zip(strongest, strong, strict=True)]


def _spacing(rows: Rows) -> float:
    """The median distance from a row to its nearest neighbour."""
    return median(np.partition(distances(rows, rows), 1)[:, 1].tolist()) if len(rows) > 1 else 0.0


def _quantiles(rows: Rows) -> Rows:
    """(..., quantiles, features)."""
    return np.moveaxis(np.quantile(rows, _QUANTILES, axis=-2), 0, -2)


def _modes(rows: Rows) -> Classes:
    """Each row's mode. Stray rows count with the nearest real mode."""
    bandwidth = MODE_SMOOTHING * choose_bandwidth(rows)
    if not bandwidth:
        return np.zeros(len(rows), np.intp)
    centres, basins = mean_shift(rows, bandwidth)
    real = max(int(np.sum(np.bincount(basins) >= max(LEAST_MODE_SHARE * len(rows), FOLDS))), 1)
    return np.where(basins < real, basins, distances(rows, centres[:real]).argmin(1))


def _held_out(rows: Rows, kinds: Classes, clusters: Classes, folds: Classes, drift: Rows) -> tuple[Rows, Rows]:
    """Each row's scores, and its whitened distance to the nearest row of its class, from fits without its fold."""
    scores, gaps = np.empty((len(rows), kinds.max() + 1)), np.empty(len(rows))
    for fold in np.unique(folds):
        out = folds == fold
        scores[out] = Discriminant(rows[~out], kinds[~out], clusters[~out], drift).scores(rows[out])
        white = rows @ whitening(rows[~out], clusters[~out], drift)
        gaps[out] = np.where(kinds[out, None] == kinds[~out], distances(white[out], white[~out]), np.inf).min(1)
    return scores, gaps
