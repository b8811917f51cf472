import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.numerics.harmonics import features
from wakeline.numerics.loggrid import CELLS, HZ, cell_of, floor_of, shifted, to_grid


@given(st.floats(1, 200), st.sampled_from([0.02, 0.05, 0.1]))
def test_a_line_keeps_its_frequency_on_the_grid(line_hz, step_hz):
    power = np.exp(-(((np.arange(0, 250, step_hz) - line_hz) / 0.1) ** 2)).astype(np.float32)
    assert HZ[to_grid(power[None], step_hz).argmax()] == pytest.approx(line_hz, abs=step_hz / 2 + 0.003 * line_hz)


@given(st.integers(-2 * CELLS, 2 * CELLS))
def test_a_shift_moves_every_cell_and_fills_the_rest(cells):
    moved, source = shifted(np.arange(CELLS, dtype=np.float32), cells, -1), np.arange(CELLS) - cells
    np.testing.assert_array_equal(moved, np.where((source >= 0) & (source < CELLS), source, -1))


def test_the_floor_follows_a_slope_and_ignores_lines_and_missing_bins():
    hz = np.arange(0, 100, 0.1)
    true = 1 + 10 / (1 + hz / 5)
    power = true * np.random.default_rng(0).gamma(30, 1 / 30, len(hz))
    power[20::20] *= 50
    power[400:410] = 0
    np.testing.assert_allclose(floor_of(power[None].astype(np.float32), 0.1, 2.0)[0, 10:], true[10:], rtol=0.12)


def test_the_33_features_measure_a_known_comb():
    ratio = np.ones(CELLS, np.float32)
    for order, (height, sigma_hz) in {1: (100, 0.04), 4: (400, 0.08)}.items():
        ratio += height * np.exp(-0.5 * ((HZ - 4.0 * order) / sigma_hz) ** 2)
    ratio[cell_of(50) :] = np.nan
    found = dict(zip(FEATURE_NAMES, features(ratio, np.ones_like(ratio), 4.0, [0.99, 1.01], [1, 3]), strict=True))
    assert len(found) == 33
    assert [found[f"amplitude_{order}"] for order in (1, 2, 4)] == pytest.approx([0.5, 0, 1], abs=0.02)
    assert [found["width_1"], found["width_4"]] == pytest.approx(
        np.sqrt(2 * np.pi) * np.array([0.04, 0.08]) / 4, rel=0.05
    )
    assert (found["shaft_variance"], found["amplitude_variance"]) == pytest.approx((1e-4, 0.25), rel=1e-3)
    assert found["prominence_db"] == pytest.approx(10 * np.log10(512 / 12), abs=0.2)
    assert np.isnan([found["amplitude_13"], found["width_15"]]).all()
