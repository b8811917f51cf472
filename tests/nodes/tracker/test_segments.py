import numpy as np
import pytest
from sound import envelopes, scene, vessel

from wakeline.nodes.tracker.excerpt import compact, excerpt_of
from wakeline.nodes.tracker.segments import demon_spectra
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.errors import InputError


def test_a_demon_spectrum_shows_the_comb_and_its_waterfall_shows_when():
    hz, power, waterfall_db = demon_spectra(envelopes(scene(31, vessel(start_s=10, snr_db=12)).samples()))
    peak = np.where(hz > 2, power, 0).argmax()
    assert hz[peak] / 2.5 == pytest.approx(round(hz[peak] / 2.5), abs=0.03)
    assert (waterfall_db[:, peak] > 10).tolist() == [False, True, True]


@pytest.mark.parametrize(("duration_s", "rate_hz"), [(2, 16_000), (20, 4000)])
def test_too_little_sound_has_no_demon_spectrum(duration_s, rate_hz):
    with pytest.raises(InputError, match="needs 3 s of sound, at 8000 Hz"):
        demon_spectra(envelopes(scene(duration_s, rate_hz=rate_hz).samples(), rate_hz))


@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_a_compact_envelope_has_the_same_bursts_and_is_never_larger(share):
    rng, (envelope,) = np.random.default_rng(0), envelopes(scene(5).samples())
    envelope.bursts = rng.integers(1, 256, (2, 3000), np.uint8) * (rng.random((2, 3000)) < share)
    np.testing.assert_array_equal(excerpt_of([compact(envelope)], 0).bursts, envelope.bursts)
    assert len(dumps(envelope)) - len(dumps(compact(envelope))) >= (5000 if share < 0.1 else 0)
