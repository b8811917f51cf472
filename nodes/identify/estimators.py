"""Batch identification behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wakeline.nodes.identify.answer import Answer, Method
from wakeline.nodes.identify.library import Library
from wakeline.numerics.grouping import members_by


class BatchIdentifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The identifier of `wakeline identify`, on rows (rows, features) in any units, with NaN where one is missing.

    Args:
        reference: The label of your own craft. The default is that of the first row.
        method: `default`, or `paper`.

    Attributes:
        library_: The `Library`. Its `save(path)` writes a file for the commands and the `identify` node.

    Example:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> known = np.r_[rng.normal([15, 20], 2, (20, 2)), rng.normal([30, 8], 2, (20, 2))]  # metres and knots
        >>> identifier = BatchIdentifier("pilot").fit(known, ["pilot"] * 20 + ["tug"] * 20)
        >>> identifier.predict([[29, 9], [16, 19]]).tolist()
        ['tug', 'pilot']
        >>> identifier.identify(rng.normal([200, 12], 2, (20, 2))).unknown
        True
    """

    def __init__(self, reference: object = None, method: Method = "default") -> None:
        self.reference, self.method = reference, method

    def fit(self, X: ArrayLike, y: ArrayLike, batches: ArrayLike | None = None) -> Self:
        """Learn from `X` and its labels (rows,). `batches` (rows,) names the object that each row belongs to."""
        rows, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(rows.shape[1])])
        reference = str(labels[0] if self.reference is None else self.reference)
        self.library_ = Library.of(
            list(names), rows, list(map(str, labels)), reference, batches=_names(batches), method=self.method
        )
        self.classes_ = np.unique(labels[np.isin(list(map(str, labels)), self.library_.labels)])
        return self

    def identify(self, X: ArrayLike) -> Answer:
        """The whole answer for the rows of one object: its label or None, whether it is unknown, its outliers."""
        rows = self._rows(X)
        return self.library_.identify(rows)

    def predict_proba(self, X: ArrayLike, batches: ArrayLike | None = None) -> NDArray[np.float64]:
        """(rows, classes) in the order of `classes_`. Rows of one batch share an answer; by default each is alone."""
        rows = self._rows(X)
        probabilities = np.empty((len(rows), len(self.classes_)))
        members = list(members_by(_names(batches) or range(len(rows))).values())
        for own, answer in zip(members, self.library_.identify_all([rows[own] for own in members]), strict=True):
            probabilities[own] = [answer.candidates[str(label)] for label in self.classes_]
        return probabilities

    def predict(self, X: ArrayLike, batches: ArrayLike | None = None) -> NDArray[Any]:
        """(rows,): the likeliest label, even where `identify` would give none."""
        best = self.predict_proba(X, batches).argmax(1)
        return np.asarray(self.classes_[best])

    def _rows(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=False))


def _names(batches: ArrayLike | None) -> list[str] | None:
    return None if batches is None else np.asarray(batches, str).tolist()
