import subprocess
import sys

import numpy as np
import pytest

from wakeline.nodes.hrrp.layers import convolved
from wakeline.nodes.hrrp.network import forward


@pytest.mark.parametrize("bins", [16, 101, 128, 300])
def test_numpy_runs_the_network_as_pytorch_trained_it(bins):
    import torch

    from wakeline.nodes.hrrp.learning import Layers

    torch.manual_seed(bins)
    levels = np.random.default_rng(bins).standard_normal((6, bins), np.float32)
    aspects = np.array([0, 30, np.nan, 200, -45, np.nan])
    layers = Layers(bins, 3)
    with torch.no_grad():
        for weights in layers.parameters():
            weights += 0.1 * torch.randn_like(weights)
        layers(levels, aspects)  # moves the running means and variances
        expected = layers.eval()(levels, aspects).numpy()
    np.testing.assert_allclose(forward(layers.learned(), levels, aspects)[0], expected, rtol=1e-3, atol=1e-3)


def test_a_circular_convolution_turns_with_its_input():
    rng = np.random.default_rng(0)
    maps, weights = rng.random((2, 3, 4), np.float32), rng.random((6, 3, 5), np.float32)
    once = convolved(maps, weights, circular=True)
    np.testing.assert_allclose(convolved(np.tile(maps, (4, 1, 1)), weights, circular=True)[2:4], once, rtol=1e-5)


def test_many_frames_at_once_read_as_each_does_alone(model, fleet):
    profiles = fleet(1).profiles
    order = np.random.default_rng(0).integers(len(profiles), size=1500)
    np.testing.assert_allclose(model.read(profiles[order]).logits, model.read(profiles).logits[order], atol=1e-2)


def test_predicting_needs_no_slow_library(model_path):
    code = f"""
import pathlib, sys, numpy
from wakeline.nodes.hrrp.model import ProfileModel
ProfileModel.load(pathlib.Path({str(model_path)!r})).predict(numpy.ones((1, 128), numpy.float32))
print(sorted({{"numba", "scipy", "sklearn", "torch"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
