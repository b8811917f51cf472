from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sound import RATE, blocks, envelopes, only, stepped

from wakeline.nodes.demon.node import Demon
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.pipeline.conformance import assert_same, check_node
from wakeline.pipeline.messages import Gap
from wakeline.pipeline.node import Settings

NOISE = np.random.default_rng(0).normal(0, 0.05, (int(17.3 * RATE), 2)).astype(np.float32)


def test_it_conforms():
    output = check_node(Demon, {}, blocks(NOISE, size=RATE), blocks(NOISE, size=777), blocks(NOISE))
    assert [(e.time, e.duration_s) for e in only(Envelope, output)[::2]] == [(0, 5), (5, 5), (10, 5), (15, 2.3)]


@given(st.integers(100, 3 * RATE))
def test_any_block_size_gives_the_same_envelopes(size):
    assert_same(envelopes(NOISE[: 7 * RATE], size=size), envelopes(NOISE[: 7 * RATE]))


def test_it_forgets_within_its_stated_memory():
    assert_same(envelopes(NOISE, first=5 * RATE)[2:], envelopes(NOISE)[2 * Demon.memory_s(None) // 5 :])


def test_channels_are_analysed_separately():
    np.testing.assert_array_equal(envelopes(NOISE)[3].modulation, envelopes(NOISE[:, 1])[1].modulation)


@pytest.mark.parametrize("changed", [NOISE * 0.01, NOISE + 0.4, (NOISE * 2**15).astype(np.int16), NOISE * 1e9])
def test_gain_dc_and_sample_type_change_nothing(changed):
    assert np.abs(envelopes(changed)[2].modulation.astype(int) - envelopes(NOISE)[2].modulation).max() <= 1


@pytest.mark.parametrize("line_hz", [0.7, 2.3, 61.0, 215.0])
def test_lines_from_merchant_shafts_to_small_boat_blades_come_through(line_hz):
    carrier = np.random.default_rng(1).normal(0, 0.05, 20 * RATE)
    samples = carrier * np.sqrt(1 + 0.2 * np.sin(2 * np.pi * line_hz * np.arange(len(carrier)) / RATE))
    modulation = np.concatenate([e.modulation for e in envelopes(samples.astype(np.float32))], 1).sum(0)
    hz, power = signal.periodogram(modulation, ENVELOPE_RATE_HZ)
    assert hz[power.argmax()] == pytest.approx(line_hz, abs=0.03)
    assert power.max() > 100 * np.median(power)


def test_bands_that_resampling_left_empty_are_marked():
    upsampled = signal.resample(NOISE[: 5 * RATE, 0], 5 * 96_000).astype(np.float32)
    assert (envelopes(upsampled, 96_000)[0].baseline > 0).tolist() == 7 * [True] + [True] + 4 * [False]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_samples_that_are_not_finite_are_counted_and_spoil_nothing_else(bad):
    samples = NOISE[:, 0].copy()
    samples[RATE : 2 * RATE] = bad
    first, _, third, _ = envelopes(samples)
    assert first.invalid_s == pytest.approx(1, abs=0.01)
    assert np.isfinite(first.baseline).all() and not first.modulation[:, 620:1190].any()
    assert_same(third, envelopes(NOISE[:, 0])[2])


@pytest.mark.parametrize("level", [0, 0.3])
def test_silence_is_counted_with_or_without_dc(level):
    assert envelopes(np.full(5 * RATE, level, np.float32))[0].silent_s == 5


def test_a_stream_that_skips_samples_gets_a_gap():
    first, _, third, *_ = blocks(NOISE[:, 0], size=3 * RATE)
    output = stepped(Demon(Settings()), [first, third])
    assert [type(message) for message in output] == [Envelope, Gap]


def test_an_envelope_knows_each_file_within_it():
    first, second, *_ = blocks(NOISE[:, 0], size=3 * RATE)
    (envelope,) = stepped(Demon(Settings()), [first, replace(second, file="b.wav", offset_s=0.0)])
    assert [(p.stream_s, p.file, p.offset_s) for p in envelope.places] == [(0, "a.wav", 0), (3, "b.wav", 0)]
