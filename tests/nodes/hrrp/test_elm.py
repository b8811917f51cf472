import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from wakeline.jobs.hrrp_experiment import aircraft, compressed
from wakeline.nodes.hrrp.elm import DCDELM, DELM, ELM, ELMAutoencoder, dropout_term, output_weights

SMALL = {"units": (30, 40), "C": (10.0, 1e4, 1e6)}


def uniform(*shape):
    return torch.tensor(np.random.default_rng(shape).random(shape))


@pytest.mark.parametrize("keep", [0.2, 0.5, 0.9])
def test_the_dropout_term_is_the_mean_over_random_masks(keep):
    hidden = uniform(12, 6)
    dropped = hidden * (uniform(20_000, 12, 6) >= keep)
    torch.testing.assert_close(dropout_term(hidden, keep), (dropped.mT @ dropped).mean(0), rtol=0.05, atol=0)


@pytest.mark.parametrize("rows", [8, 40])
def test_the_solve_is_the_published_one_with_few_rows_or_many(rows):
    hidden, targets, C, penalty = uniform(rows, 20), uniform(rows, 3), 50.0, 7.0
    matrix = hidden.T @ hidden + torch.eye(20).double() / C + penalty / C / rows * dropout_term(hidden, 0.6)
    torch.testing.assert_close(output_weights(hidden, targets, C, 0.6, penalty), matrix.inverse() @ hidden.T @ targets)


@pytest.mark.parametrize("rows", [20, 200])
def test_keeping_every_unit_gives_delm(rows):
    X, y = make_moons(rows, noise=0.1, random_state=0)
    plain = DELM(**SMALL).fit(X, y).outputs(X)
    assert np.array_equal(DCDELM(**SMALL, keep=1.0, penalty=100.0).fit(X, y).outputs(X), plain)
    assert not np.allclose(DCDELM(**SMALL, keep=0.5, penalty=100.0).fit(X, y).outputs(X), plain, atol=0.01)


@pytest.mark.parametrize("machine", [ELM(40, 1e4), DELM(**SMALL), DCDELM(**SMALL)])
def test_the_machines_learn_a_curved_boundary(machine):
    X, y = make_moons(200, noise=0.1, random_state=0)
    assert cross_val_score(machine, X, y, cv=3).mean() > 0.97


@pytest.mark.parametrize("machine", [ELM(40), DCDELM(**SMALL), ELMAutoencoder(10)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_machines_are_scikit_learn_estimators(machine):
    check_estimator(machine)


def test_dcdelm_holds_up_to_a_penalty_of_a_million_as_in_the_paper():
    train, test = ((compressed(frames.profiles), frames.labels) for frames in aircraft(np.random.default_rng(0)))
    *holding, past = (DCDELM(penalty=penalty).fit(*train).score(*test) for penalty in (1, 1e4, 1e6, 1e7))
    assert min(holding) > 0.75 and past < 0.4
