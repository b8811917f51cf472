from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from scipy import signal
from sound import envelopes

from wakeline.nodes.demon import limiter
from wakeline.nodes.demon.bank import FRAME_RATE_HZ, WINDOW_POWER, band_power, bank_for, frame_length
from wakeline.nodes.messages.acoustic import MODULATION_UNIT
from wakeline.numerics.bands import BAND_BINS, BAND_EDGES, LEAKAGE, NEIGHBOURS
from wakeline.numerics.jit import kernel
from wakeline.pipeline.errors import InputError


@kernel
def bank_power(differences, bank):
    power = np.empty((len(bank.edges) - 1, FRAME_RATE_HZ), np.float32)
    band_power(differences, 0, FRAME_RATE_HZ, bank, power)
    return power


def filters(rate_hz):
    """(bins, taps): windowed tones, differenced once, each with its number as its gain."""
    length = frame_length(rate_hz)
    bins, along = np.arange(1, min(25, length // 2))[:, None], (np.arange(length) + 0.5) / length
    window = np.sin(np.pi * along) ** WINDOW_POWER
    gains = bins / (2 * np.sin(np.pi * bins / length) * window.sum())
    return np.diff(gains * window * np.exp(2j * np.pi * bins * along), prepend=0, append=0)


def reference_power(samples, rate_hz):
    """Each bin by SciPy's convolution, squared, read at the frames' ends and averaged by band."""
    length, taps = frame_length(rate_hz) + 1, filters(rate_hz)
    padded = np.r_[np.full(length, samples[0]), samples]
    starts = np.arange(1, len(samples) * FRAME_RATE_HZ // rate_hz + 1) * rate_hz // FRAME_RATE_HZ
    bins = np.abs([signal.correlate(padded, row, "valid")[starts] for row in taps]) ** 2
    bands = [bins[low - 1 : high - 1] for low, high in pairwise(BAND_EDGES)]
    return np.array([band.mean(0) for band in bands if len(band)])


def reference_modulation(power):
    """The limiter's equations over whole arrays."""
    levels = (power.reshape(len(power), -1, limiter.BLOCK) ** 0.25).mean(2) ** 4
    recent = [levels[:, max(end - 20, 0) : end] for end in range(10, levels.shape[1] + 1, 10)]
    knots = np.array([np.sort(part, 1)[:, part.shape[1] // 4] for part in [recent[0], *recent]]).T
    baseline = np.array([np.interp(np.arange(power.shape[1]) / FRAME_RATE_HZ, range(len(row)), row) for row in knots])
    u, knee = power / baseline, limiter.KNEES[: len(power), None]
    ones = np.ones(limiter.BLOCK)
    sliding = (signal.lfilter(ones, 1, power**0.25) / signal.lfilter(ones, 1, 0 * power + 1)) ** 4
    loud = (
        np.minimum(1, limiter.LOUD * baseline[:, :: limiter.STEP] / sliding[:, limiter.STEP - 1 :: limiter.STEP]) ** 2
    )
    h = ((1 + knee) * (u - 1) / (u + knee)).reshape(len(power), -1, FRAME_RATE_HZ)
    w = (np.repeat(loud, limiter.STEP, 1) / (1 + (u / (4 * knee)) ** 2)).reshape(h.shape)
    m = (w * h).sum(2, keepdims=True) / (1 + w.sum(2, keepdims=True))
    limited = (m + w * (h - m)).reshape(power.shape)
    return signal.lfilter(limiter.LOW_PASS, 1, limited)[:, ::2]


@pytest.mark.parametrize("rate_hz", [8_000, 44_100, 52_734, 384_000, 768_000])
def test_the_bank_equals_a_plain_scipy_reference(rate_hz):
    samples = np.random.default_rng(0).normal(0.1, 0.05, rate_hz).astype(np.float32)
    wanted = reference_power(samples, rate_hz)
    power = bank_power(np.diff(np.r_[np.full(frame_length(rate_hz) + 1, samples[0]), samples]), bank_for(rate_hz))
    np.testing.assert_allclose(power, wanted, rtol=1e-3, atol=1e-5 * wanted.mean())


def test_a_rate_past_the_highest_is_refused():
    with pytest.raises(InputError, match="768001 Hz is too high"):
        bank_for(768_001)


def test_the_whole_node_equals_the_reference_with_clicks_and_a_loud_call():
    rng, rate_hz = np.random.default_rng(1), 32_000
    samples = rng.normal(0, 0.01, 5 * rate_hz)
    samples[rng.integers(len(samples), size=200)] += 1
    samples[2 * rate_hz : 5 * rate_hz // 2] *= 10
    wanted = reference_modulation(reference_power(samples, rate_hz))
    (envelope,) = envelopes(samples.astype(np.float32), rate_hz)
    np.testing.assert_allclose(
        envelope.modulation[: len(wanted)], np.clip(wanted * MODULATION_UNIT, -127, 127), atol=0.6
    )


def test_no_tone_leaks_much_more_than_the_stated_bound():
    tones = np.exp(2j * np.pi * np.arange(50, 18_000, 25)[:, None] * np.arange(65) / 48_000)
    bins = np.abs(tones @ filters(48_000).T) ** 2 + np.abs(tones.conj() @ filters(48_000).T) ** 2
    for power in np.add.reduceat(bins, BAND_EDGES[:-1] - 1, 1) / BAND_BINS:
        loudest = power.argmax()
        far = ~NEIGHBOURS[loudest]
        assert (power[far] < 2.5 * LEAKAGE[far, loudest] * power[loudest]).all()


@pytest.mark.parametrize("rate_hz", [16_000, 48_000, 96_000])
def test_a_tone_has_the_same_band_and_level_at_every_rate(rate_hz):
    tone = np.sin(2 * np.pi * 4 * np.arange(2 * rate_hz) / frame_length(rate_hz)).astype(np.float32)
    (envelope,) = envelopes(tone, rate_hz)
    assert envelope.baseline.argmax() == 3
    assert envelope.baseline[3] == pytest.approx((4 / 2) ** 2, rel=0.02)


def test_threads_do_not_share_working_memory():
    sounds = [np.random.default_rng(seed).normal(0, 0.1, 40 * 16_000).astype(np.float32) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for at_once, samples in zip(pool.map(envelopes, sounds), sounds, strict=True):
            np.testing.assert_array_equal([e.modulation for e in at_once], [e.modulation for e in envelopes(samples)])
