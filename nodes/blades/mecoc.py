"""The mixed error-correcting output code (MECOC) of Dai, Qiu, Wang and Cheng, Applied Acoustics 34(3), 2015."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from wakeline.nodes.blades.machines import Design, Machines, code_matrix, distances, normalise
from wakeline.numerics.jit import Floats

FOLDS = 2


class Mecoc(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One RBF SVM for each column of an output code, each with its own C and width; the nearest code word wins.

    The mixed design has the one-against-rest columns, then the one-against-one columns. C and σ are searched over the
    paper's ranges, by cross-validation within the training rows. Features are scaled to 0 to 1, and may be NaN.
    """

    def __init__(
        self,
        design: Design = "mixed",
        costs: Sequence[float] = (1, 10, 100),
        sigmas: Sequence[float] = (10, 3, 1.5, 0.7, 0.3, 0.1),
    ) -> None:
        self.design = design
        self.costs = costs
        self.sigmas = sigmas

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on rows (samples, features) and their labels."""
        rows, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("MECOC needs at least two classes, and was given one class")
        code, scaling = code_matrix(len(self.classes_), self.design), scaling_of(rows)
        scaled = normalise(rows, scaling).astype(np.float64)
        weights, gammas, intercepts, self.searched_ = np.zeros((code.shape[1], len(rows))), [], [], []
        for column, sides in enumerate(code[numbers].T):
            used = np.flatnonzero(sides)
            cost, sigma = self._search(scaled[used], sides[used])
            machine = SVC(C=cost, gamma=0.5 / sigma**2).fit(scaled[used], sides[used])
            weights[column, used[machine.support_]] = machine.dual_coef_[0]
            gammas.append(machine.gamma)
            intercepts.append(machine.intercept_[0])
            self.searched_.append((cost, sigma))
        kept = weights.any(0)
        vectors = np.c_[2 * scaled[kept], -(scaled[kept] ** 2).sum(1), -np.ones(kept.sum())].T
        parts = (vectors, weights[:, kept], gammas, intercepts)
        self.machines_ = Machines(code, scaling, *(np.array(part, np.float32, order="C") for part in parts))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class whose code word is nearest to the machines' votes."""
        check_is_fitted(self, "machines_")
        rows = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        return np.asarray(self.classes_[distances(self.machines_.margins(rows), self.machines_.code).argmin(1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _search(self, rows: NDArray[np.float64], sides: NDArray[np.int8]) -> tuple[float, float]:
        if min((sides > 0).sum(), (sides < 0).sum()) < FOLDS:
            return self.costs[len(self.costs) // 2], self.sigmas[len(self.sigmas) // 2]
        squares, right = euclidean_distances(rows, squared=True), dict.fromkeys(product(self.costs, self.sigmas), 0)
        for fitted, held in StratifiedKFold(FOLDS).split(rows, sides):
            within, across = squares[np.ix_(fitted, fitted)], squares[np.ix_(held, fitted)]
            for sigma in self.sigmas:
                known, new = (np.exp(np.maximum(part * (-0.5 / sigma**2), -60)) for part in (within, across))
                for cost in self.costs:
                    machine = SVC(C=cost, kernel="precomputed").fit(known, sides[fitted])
                    right[cost, sigma] += (machine.predict(new) == sides[held]).sum()
        return max(right, key=right.__getitem__)


def scaling_of(rows: NDArray[np.floating]) -> Floats:
    """What `normalise` needs. The ends are percentiles, so that a few wild rows do not squeeze the others."""
    low, usual, high = np.nanpercentile(np.where(np.isnan(rows).all(0), 0, rows), [2, 50, 98], 0)
    return np.array([low, np.where(high > low, high - low, 1), usual], np.float32)
