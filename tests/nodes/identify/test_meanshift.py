import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.nodes.identify.meanshift import choose_bandwidth, mean_shift


def plain_climb(rows, bandwidth):
    here = rows
    for _ in range(400):
        weights = np.exp(-np.square(here[:, None] - rows).sum(2) / (2 * bandwidth**2))
        here = weights @ rows / weights.sum(1, keepdims=True)
    return here


@given(seed=st.integers(0, 1000), features=st.integers(1, 8), offset=st.sampled_from([0, 1e6]))
def test_each_row_ends_where_a_plain_climb_does(seed, features, offset):
    rng = np.random.default_rng(seed)
    rows = offset + 8 * rng.integers(0, 3, (30, 1)) + rng.standard_normal((30, features))
    centres, basins = mean_shift(rows, 1.5)
    np.testing.assert_allclose(centres[basins], plain_climb(rows, 1.5), atol=0.01, rtol=0)
    assert (np.diff(np.bincount(basins)) <= 0).all()


def test_the_bandwidth_follows_the_spread_within_clusters_and_not_between():
    rows = np.random.default_rng(0).standard_normal((100, 3))
    alone = choose_bandwidth(rows)
    assert 0.3 < alone < 0.9
    assert choose_bandwidth(1000 * rows) == pytest.approx(1000 * alone)
    assert choose_bandwidth(np.concatenate([rows, rows + 100])) == pytest.approx(alone)
    assert choose_bandwidth(np.ones((5, 2))) == 0


@pytest.mark.parametrize(("rows", "bandwidth"), [([[np.nan]], 1), ([1, 2], 1), ([[1]], 0)])
def test_what_has_no_modes_is_refused(rows, bandwidth):
    with pytest.raises(ValueError, match="finite rows"):
        mean_shift(rows, bandwidth)
