import doctest

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from wakeline.nodes.identify import estimators
from wakeline.nodes.identify.estimators import BatchIdentifier


def test_the_example_runs():
    failed, tried = doctest.testmod(estimators)
    assert tried and not failed


def test_rows_are_classified_singly_or_by_batch():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(BatchIdentifier(), X, y, cv=2).min() > 0.9
    X[1::2, 0] = np.nan
    assert BatchIdentifier().fit(X[::2], y[::2]).predict(X[1::2], batches=y[1::2]).tolist() == y[1::2].tolist()
