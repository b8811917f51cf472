from itertools import combinations
from math import comb

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from wakeline.nodes.blades.machines import code_matrix, distances, normalise
from wakeline.nodes.blades.mecoc import Mecoc


def test_the_code_is_the_published_one():
    assert code_matrix(4)[:2].tolist() == [[1, -1, -1, -1, 1, 1, 1, 0, 0, 0], [-1, 1, -1, -1, -1, 0, 0, 1, 1, 0]]
    designs = ("mixed", "minimal", "one-against-rest", "one-against-one")
    assert [code_matrix(5, design).shape[1] for design in designs] == [15, 3, 5, 10]


@pytest.mark.parametrize(("classes", "perfect"), [(3, 0.5), (4, 1.5), (5, 3.0)])
def test_distances_are_the_published_ones(classes, perfect):
    code = code_matrix(classes)
    assert min((1 - a * b).sum() / 2 for a, b in combinations(code, 2)) == (comb(classes, 2) - 1) / 2 + 3
    assert distances(1e-9 * np.where(code, code, 1), code).diagonal() == pytest.approx(perfect)


def test_margins_decide_ties_and_nothing_else():
    code, margins = code_matrix(5), np.random.default_rng(0).normal(0, 2, (2000, 15))
    plain = (15 - np.sign(margins) @ code.T) / 2
    assert (plain[np.arange(2000), distances(margins, code).argmin(1)] == plain.min(1)).all()
    assert distances(np.array([[0.1, 0.9, -1]]), code_matrix(3, "one-against-rest")).argmin() == 1


def test_the_fused_pass_equals_fifteen_scikit_learn_machines():
    rows, labels = make_blobs(300, 33, centers=5, cluster_std=12, random_state=0)
    rows[::7, 30:32] = np.nan
    model = Mecoc().fit(rows[:200], labels[:200])
    scaled = normalise(rows, model.machines_.scaling)
    margins = model.machines_.margins(rows[200:])
    for column, (sides, (cost, sigma)) in enumerate(zip(code_matrix(5)[labels[:200]].T, model.searched_, strict=True)):
        machine = SVC(C=cost, gamma=0.5 / sigma**2).fit(scaled[:200][sides != 0], sides[sides != 0])
        np.testing.assert_allclose(margins[:, column], machine.decision_function(scaled[200:]), atol=5e-3)
    assert model.score(rows[200:], labels[200:]) > 0.75


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(Mecoc(costs=(10,), sigmas=(0.5,)))
