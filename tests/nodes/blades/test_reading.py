import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sound import scene, tracked, vessel

from wakeline.jobs.blades.shipped import simulated_examples
from wakeline.jobs.blades.trials import passages_in
from wakeline.nodes.blades import network
from wakeline.nodes.blades.model import Model
from wakeline.nodes.blades.node import Blades
from wakeline.nodes.blades.settings import BladesSettings
from wakeline.nodes.blades.shafts import find_shafts
from wakeline.pipeline.conformance import check_node

MODEL, HZ = Model.load(), np.arange(0, 100, 0.1)


def read(lines, **settings):
    power = np.random.default_rng(0).gamma(20, 1 / 20, len(HZ))
    power += sum(height * np.exp(-0.5 * ((HZ - hz) / 0.06) ** 2) for hz, height in lines.items())
    return MODEL.read(find_shafts(power, 0.1), BladesSettings(**settings))


@pytest.mark.parametrize("method", ["network", "mecoc"])
def test_it_conforms(method):
    output = check_node(Blades, {"method": method}, tracked(scene(40, vessel(2.1, 5, duration_s=40)).samples()))
    assert (output[-1].shaft_hz, output[-1].blades) == (pytest.approx(2.1, rel=0.01), 5)


@pytest.mark.parametrize("blades", [3, 4, 5, 6, 7])
def test_every_count_is_read_from_sound_under_the_default_prior(blades):
    (passage,) = passages_in(scene(40, vessel(2.7, blades, seed=blades, duration_s=40, snr_db=10)))
    assert (passage.shaft_hz, passage.blades) == (pytest.approx(2.7, rel=0.01), blades)
    assert passage.blade_hz == pytest.approx(2.7 * blades, rel=0.01)


def test_a_missing_fundamental_is_allowed_for():
    reading = read({4.0: 3, 6.0: 2, 10.0: 15, 20.0: 5, 30.0: 1.5})
    assert (reading.shaft_hz, reading.blades) == (pytest.approx(2, rel=0.01), 5)


@pytest.mark.parametrize("prior", [None, "merchant"])
@pytest.mark.parametrize("blade_hz", [9.1, 13.3])
def test_blade_lines_alone_give_the_blade_rate_and_no_count(prior, blade_hz):
    reading = read({blade_hz: 20, 2 * blade_hz: 6, 3 * blade_hz: 1.5}, prior=prior)
    assert (reading.blades, reading.shaft_hz) == (None, None)
    assert reading.blade_hz == pytest.approx(blade_hz, rel=0.01)
    assert len({candidate.blades for candidate in reading.candidates}) > 1


def test_noise_gets_no_answer():
    assert read({})[:3] == (None, None, None)


def test_the_prior_moves_the_candidates():
    lines = {10.5: 20, 21.0: 6}
    assert [read(lines, prior=prior).candidates[0].blades for prior in ("merchant", "0,0,1,0,0")] == [4, 5]


@given(arrays(np.float64, st.integers(1, 600), elements=st.floats(0, 1e300)), st.sampled_from([0.02, 0.1, 1.0]))
def test_any_spectrum_gives_probabilities_in_order(power, step_hz):
    for method in ("network", "mecoc"):
        p = [
            candidate.p
            for candidate in MODEL.read(find_shafts(power, step_hz), BladesSettings(method=method)).candidates
        ]
        assert p == sorted(p, reverse=True)
        assert 0 <= sum(p) <= 1.003


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    examples, layers = simulated_examples(rng, 6), [layer.astype(float) for layer in network.new_layers(rng)]

    def loss(layers):
        total = 0.0
        for inputs, offered, right, prior in zip(*examples, strict=True):
            p = network.probabilities(layers, inputs[offered].astype(float), prior).astype(float)
            total -= np.log(p[right[offered]].sum() if right.any() else 1 - p.sum())
        return total / len(examples.inputs)

    step = [1e-4 * gradient for gradient in network._gradients(layers, examples)]
    ahead, behind = (loss([layer + sign * part for layer, part in zip(layers, step, strict=True)]) for sign in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx(sum((part**2).sum() for part in step) / 1e-4, rel=0.03)


def test_a_tone_at_the_blade_rate_decides_between_two_counts():
    power = np.random.default_rng(0).gamma(20, 1 / 20, len(HZ))
    power += sum(8 / order * np.exp(-0.5 * ((HZ - 3 * order) / 0.06) ** 2) for order in range(1, 9))
    shafts, even = find_shafts(power, 0.1), BladesSettings(prior="even")
    for blades in 3, 4, 5:
        best = MODEL.read(shafts, even, tones_hz=[3.0 * blades * multiple for multiple in (1, 2, 3)]).candidates[0]
        assert (best.shaft_hz, best.blades) == (pytest.approx(3, rel=0.01), blades)
