import numpy as np
import pytest

from wakeline.numerics.frames import Framing


@pytest.mark.parametrize(
    ("aperture_s", "rate_hz", "channels", "hops"),
    [(5e-4, 48_000, 8, 9), (5e-4, 16_000, 3, 7), (0.02, 44_100, 2, 3), (1e-4, 1_000, 1, 1)],
)
def test_spectra_are_numpy_s_and_give_the_sound_back(aperture_s, rate_hz, channels, hops):
    framing = Framing.of(aperture_s, rate_hz)
    hop, taper = framing.hop, framing.taper
    samples = np.random.default_rng(0).normal(size=((hops + 2) * hop, channels)).astype("f4")
    spectra = framing.spectra(samples + 5, 2.0, means=5)
    rise = np.sin(np.pi / 2 * (np.arange(taper) + 0.5) / taper)
    last = samples[-hop - taper :, -1] * np.r_[rise, np.ones(hop - taper), rise[::-1]]
    np.testing.assert_allclose(spectra[:, -1, -1], 2 * np.fft.rfft(last, framing.length, norm="ortho"), atol=1e-4)
    np.testing.assert_allclose(framing.sound(spectra), 2 * samples[hop:-hop].T, atol=1e-4)
    assert taper >= 6 * aperture_s * rate_hz
