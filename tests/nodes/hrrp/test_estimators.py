import doctest

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from wakeline.nodes.hrrp import estimators
from wakeline.nodes.hrrp.elm import DCDELM
from wakeline.nodes.hrrp.estimators import ProfileAligner, ProfileClassifier


def test_the_examples_run():
    failed, tried = doctest.testmod(estimators)
    assert tried and not failed


def test_aligned_profiles_let_dcdelm_learn_from_raw_ones(fleet):
    frames, rng = fleet(0), np.random.default_rng(0)
    raw = np.array([np.roll(profile, rng.integers(128)) * rng.uniform(0.2, 5) for profile in frames.profiles])
    assert cross_val_score(make_pipeline(ProfileAligner(floor=0.3), DCDELM()), raw, frames.labels, cv=2).mean() > 0.9


def test_labels_keep_their_type_and_their_order(fleet):
    frames = fleet(0, tracks=4)
    labels = np.array([{"cargo": 10, "container": 2, "tug": 1}[label] for label in frames.labels])
    assert cross_val_score(ProfileClassifier("kernel"), frames.profiles, labels, cv=2).min() > 0.9
