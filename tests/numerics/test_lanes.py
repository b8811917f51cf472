import numpy as np
import pytest

from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.nodes.messages.planes import as_planes
from wakeline.numerics.jit import kernel
from wakeline.numerics.lanes import LANES, columns, evens_and_odds, greatest, in_turns, load_some, store, total


@kernel
def each_operation(values, starts, out):
    for i, column in enumerate(columns(values, starts, 1, 2)):
        store(out, i * LANES, column)
    evens, odds = evens_and_odds(values, 3)
    store(out, 4 * LANES, 2 * evens - odds / 4)
    store(out, 5 * LANES, in_turns(evens, odds)[1])
    store(out, 6 * LANES, load_some(values, 0, 5, -1))
    store(out, 7 * LANES, greatest(load_some(values, len(values) - 3, LANES, np.nan), 0))
    return total(evens)


def test_lanes_do_what_numpy_does():
    rng = np.random.default_rng(0)
    values, starts = rng.integers(-999, 999, 100, np.int16), rng.integers(90, size=LANES + 1)
    out = np.empty((8, LANES), np.float32)
    assert each_operation(values, starts, out) == values[3:35:2].sum()
    np.testing.assert_array_equal(out[:4], values[starts[1:] + np.arange(2, 6)[:, None]])
    np.testing.assert_array_equal(out[4], 2 * values[3:35:2] - values[4:35:2] / 4)
    np.testing.assert_array_equal(out[5], values[19:35])
    np.testing.assert_array_equal(out[6], [*values[:5], *[-1] * 11])
    np.testing.assert_array_equal(out[7], [*values[-3:].clip(0), *[0] * 13])


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7, 64])
def test_planes_hold_each_channel_whatever_the_length(channels):
    for frames in (1, 2, 17, 18, 19, 300):
        samples = np.random.default_rng(frames).integers(-30_000, 30_000, (frames, channels), np.int16)
        sound = as_planes(samples)
        np.testing.assert_array_equal(sound * sample_scale(sound), samples.T / 32768)
