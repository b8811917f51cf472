import numpy as np
import pytest
from scipy import signal
from sound import scene, vessel

from wakeline.replay.simulate.scene import GAIN
from wakeline.replay.simulate.spectra import random_spectrum


def band_power(samples, rate_hz):
    hz, density = signal.welch(samples, rate_hz, nperseg=2048)
    return density[(hz > 1000) & (hz < 10_000)].sum() * hz[1]


def test_a_seed_fixes_the_sound_and_a_longer_scene_begins_the_same():
    short, long, other = (
        scene(s, vessel(), sounds=["song"], seed=seed).samples() for s, seed in ((7, 1), (12, 1), (7, 2))
    )
    np.testing.assert_array_equal(short, long[: len(short)])
    assert not np.allclose(short, other)


@pytest.mark.parametrize("rate_hz", [8_000, 48_000])
def test_the_snr_is_as_stated(rate_hz):
    passing = vessel(start_s=10, duration_s=20, snr_db=6, approach_db=0, fading_db=0)
    samples = scene(30, passing, rate_hz=rate_hz).samples()
    sea, both = band_power(samples[: 10 * rate_hz], rate_hz), band_power(samples[10 * rate_hz :], rate_hz)
    assert sea == pytest.approx(GAIN**2, rel=0.05)
    assert 10 * np.log10(both / sea - 1) == pytest.approx(6, abs=0.3)


def test_a_plain_square_law_detector_sees_the_stated_lines():
    passing = vessel(3.0, 5, duration_s=40, snr_db=40, approach_db=0, fading_db=0, wander=0, depth=0.1)
    power = scene(40, passing).samples() ** 2
    depths = 2 * np.abs(np.fft.rfft(power))[120:1201:120] / power.sum()
    np.testing.assert_allclose(depths, 0.1 * np.abs(passing.propeller.harmonics[:10]), atol=0.02)


def test_drawn_spectra_come_near_the_published_statistics_of_merchant_ships():
    rng = np.random.default_rng(0)
    drawn = [random_spectrum(rng).propeller for _ in range(600)]
    merchants = [propeller for propeller in drawn if propeller.shaft_hz < 6]
    strongest = np.array([np.abs(propeller.harmonics).argmax() + 1 for propeller in merchants])
    assert np.median([propeller.shaft_hz for propeller in merchants]) == pytest.approx(2.3, abs=0.25)
    assert np.mean(strongest == 1) == pytest.approx(0.41, abs=0.12)
    assert np.mean(strongest == [propeller.blades for propeller in merchants]) == pytest.approx(0.37, abs=0.2)
