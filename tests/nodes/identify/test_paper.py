import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans

from wakeline.nodes.identify.paper import Signatures, separate

TRUTH = np.repeat([0, 1], 20)


def cloud(seed, *centre):
    return np.pad(centre, (0, 8 - len(centre))) + 0.3 * np.random.default_rng(seed).standard_normal((20, 8))


def test_an_outlier_costs_k_means_a_cluster_and_is_only_flagged_here():
    reference, other = cloud(0), cloud(1, 2, 2)
    other[4, 5] = 40
    assert sorted(np.bincount(KMeans(2, n_init=10, random_state=0).fit_predict([*reference, *other]))) == [1, 39]
    found = separate(reference, other)
    assert found.separated
    assert found.labels.tolist() == np.where(np.arange(40) == 24, -1, TRUTH).tolist()


def test_a_bridge_merges_two_classes_for_dbscan_and_not_here():
    reference, other = cloud(0), cloud(1, 3.2)
    other[:3] = np.outer([0.8, 1.6, 2.4], np.eye(8)[0])
    for radius in np.linspace(0.2, 3, 29):
        labels = DBSCAN(radius, min_samples=2).fit_predict([*reference, *other])
        assert max(np.mean(labels == TRUTH), np.mean(labels == 1 - TRUTH)) < 0.9
    found = separate(reference, other)
    assert found.separated and np.mean(found.labels == TRUTH) >= 0.9
    assert found.membership[:20].min() > 0.5 > found.membership[23:].max()


def test_a_class_that_fails_the_90_percent_check_gets_no_signature():
    library = Signatures({"own": cloud(0), "twin": cloud(1, 0.1), "far": cloud(2, 0, 4, 0, 3, 2)}, list("abcdefgh"))
    assert library.signatures == {"far": [1, 3, 4]}


def test_batches_are_matched_by_shared_features():
    library = Signatures({"own": cloud(0), "A": cloud(1, 3, 3, 3), "B": cloud(2, 0, 0, 0, 3, 3, 3)}, list("abcdefgh"))
    own, other = library.identify([cloud(3), cloud(4, 0, 0, 0, 4, 3, 2)])
    assert (own.label, own.reference) == ("own", True)
    assert (other.label, other.reference, other.features) == ("B", False, ["d", "e", "f"])
    assert other.membership < 0.25


def test_classes_that_differ_on_the_same_features_collide():
    library = Signatures({"own": cloud(0), "A": cloud(1, 3, 3, 3), "B": cloud(2, -3, -3, -3)}, list("abcdefgh"))
    [answer] = library.identify([cloud(3, 3, 3, 3)])
    assert answer.label is None and answer.candidates["A"] == answer.candidates["B"]


def test_a_label_gets_only_the_probability_that_the_library_earns_on_itself():
    twins = Signatures(
        {"own": cloud(0), "twin": cloud(1), "triplet": cloud(2), "far": cloud(3, 3, 3, 3)}, list("abcdefgh")
    )
    [answer] = twins.identify([cloud(4)])
    assert answer.label == "own" and answer.candidates["own"] == pytest.approx(1 / 3, abs=0.1)
    assert twins.identify([cloud(5, 3, 3, 3)])[0].candidates["far"] > 0.8
