import numpy as np
import pytest

from wakeline.numerics.calibration import fit_sharpness, folds_by_group, softmax, spread_evenly


def test_the_sharpness_that_made_the_labels_is_found_again():
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((4000, 3))
    truth = (2.5 * scores + rng.gumbel(size=scores.shape)).argmax(1)
    assert fit_sharpness(scores, truth, len(truth)) == pytest.approx(2.5, rel=0.05)


def test_a_few_rows_with_no_error_leave_some_doubt():
    scores = np.eye(2)[[0, 1] * 4]
    assert softmax(fit_sharpness(scores, scores.argmax(1), 8) * scores).max() == pytest.approx(0.9)


def test_a_group_stays_in_one_fold_and_a_lone_group_is_cut_into_runs():
    folds = folds_by_group(np.repeat([0, 1], 6), np.array([*"abcabc", *"dddddd"]), 3)
    assert folds.tolist() == [0, 1, 2, 0, 1, 2, 0, 0, 1, 1, 2, 2]


def test_thinning_spares_small_classes():
    classes = np.repeat([0, 1, 2], [5, 100, 1000])
    kept = spread_evenly(classes, 65)
    assert np.bincount(classes[kept]).tolist() == [5, 30, 30] and kept[-1] == len(classes) - 1
