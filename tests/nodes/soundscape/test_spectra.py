import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sound import blocks

from wakeline import check_node
from wakeline.formats.calibration import Curve
from wakeline.nodes.messages.soundscape import BAD, DOUBTFUL, GOOD, MinuteSpectrum
from wakeline.nodes.soundscape.node import Soundscape, SoundscapeSettings
from wakeline.numerics.decades import decidecades, from_db, millidecades, millidecades_below, to_decidecades

RATE = 4000


def noise(duration_s, rate_hz=RATE, channels=1):
    return np.random.default_rng(0).normal(0, 0.01, (round(duration_s * rate_hz), channels)).astype(np.float32)


def minutes(messages, **sensor):
    node = Soundscape(SoundscapeSettings(sensors={"*": sensor} if sensor else {}))
    return [*(made for message in messages for made in node.step(message)), *node.finish()]


def test_it_conforms():
    samples = noise(130.3, channels=2)
    output = check_node(
        Soundscape, {}, blocks(samples, RATE, 20_000), blocks(samples, RATE, 7001), blocks(samples, RATE)
    )
    assert [(it.time, it.channel, it.effort_s) for it in output if isinstance(it, MinuteSpectrum)] == [
        (time, channel, effort_s) for time, effort_s in ((0, 60), (60, 60), (120, 10)) for channel in (0, 1)
    ]


@pytest.mark.parametrize(
    ("rate_hz", "dtype"), [(1000, "f4"), (1018, "f4"), (22_050, "i2"), (52_734, "i2"), (48_000, "i4")]
)
def test_a_minute_is_welch_s_spectrum_in_bands(rate_hz, dtype):
    sound = signal.lfilter([1], [1, -0.9], noise(60, rate_hz)[:, 0]) + 0.3
    sound += 0.1 * np.sin(2 * np.pi * 447.3 * np.arange(len(sound)) / rate_hz)
    scale = 1 if dtype == "f4" else np.iinfo(dtype).max + 1
    samples = (sound * scale).astype(dtype)
    (minute,) = minutes(blocks(samples, rate_hz, 100_000))
    hz, density = signal.welch(samples / scale, rate_hz, nperseg=rate_hz)
    edges_hz = millidecades_below(rate_hz / 2).edges_hz
    wanted = np.diff(np.interp(edges_hz, hz + 0.5, density.cumsum())) / np.diff(edges_hz)
    np.testing.assert_allclose(minute.psd_db[:-1], 10 * np.log10(wanted[:-1]), atol=0.02)


def test_an_odd_rate_keeps_to_the_clock():
    found = minutes(blocks(noise(120, 11_025), 11_025, 50_001))
    assert [(it.time, it.effort_s) for it in found] == [(0, 60), (60, 60)]
    assert from_db(found[1].psd_db[10:]).mean() == pytest.approx(0.01**2 / (11_025 / 2), rel=0.02)


def test_the_bands_are_those_that_martin_and_others_publish():
    bands = millidecades_below(24_000)
    np.testing.assert_allclose(bands.hz[432:437], [433, 434, 435.01, 436.01, 437.02], atol=0.005)
    assert (len(bands.hz), round(bands.edges_hz[-1], 1)) == (2176, 23_988.3)


@given(st.integers(500, 3400))
def test_decidecades_keep_the_power_of_flat_noise(count):
    power = to_decidecades(np.ones(count))
    edges_hz = decidecades(len(power) + 1).edges_hz
    np.testing.assert_allclose(power, np.diff(edges_hz[:-1]), rtol=1e-6)
    assert edges_hz[-2] <= millidecades(count).edges_hz[-1] * (1 + 1e-8) < edges_hz[-1]


def test_minutes_follow_the_clock_and_not_the_stream():
    messages = blocks(noise(100), RATE, 9000)
    for audio in messages[:-1]:
        audio.time += 1_714_564_800 + 45.2
    assert [(round(it.time % 3600, 1), it.effort_s) for it in minutes(messages)] == [
        (45.2, 15),
        (60.2, 60),
        (120.2, 25),
    ]


def test_damaged_and_silent_seconds_are_no_effort_and_leave_the_level_as_it_is():
    samples = noise(60)
    samples[10 * RATE : 20 * RATE], samples[30 * RATE : 35 * RATE] = np.nan, 0
    (minute,) = minutes(blocks(samples, RATE, 9000))
    assert (minute.effort_s, minute.flag) == (45, GOOD)
    assert from_db(minute.psd_db[10:]).mean() == pytest.approx(0.01**2 / (RATE / 2), rel=0.02)


def test_clipping_and_a_dead_channel_are_flagged():
    samples = noise(60, channels=4) * [1, 40, 0, 1] + [0, 0, 0.1, 0]
    samples[1000, 3] = 1  # one snap is not enough
    found = minutes(blocks((samples.clip(-1, 1) * 32767).astype("i2"), RATE))
    assert [(it.flag, it.effort_s) for it in found] == [(GOOD, 60), (DOUBTFUL, 60), (BAD, 0), (GOOD, 60)]


def test_samples_in_micropascals_are_calibrated_and_never_clipped():
    (minute,) = minutes(blocks(noise(60) * 1e8, RATE), full_scale_db=0)
    assert (minute.calibrated, minute.flag) == (True, GOOD)
    assert np.median(minute.psd_db) == pytest.approx(120 - 10 * np.log10(RATE / 2), abs=0.1)


def test_a_curve_applies_band_by_band_and_nothing_is_guessed_beyond_it():
    curve = Curve(hz=(10, 1000), db=((-180, -170),), per_volt=True)
    (plain,), (minute,) = (
        minutes(blocks(noise(60), RATE), **sensor)
        for sensor in ({}, {"calibration": curve, "full_scale_v": 10, "gain_db": 6})
    )
    hz, added_db = millidecades(len(plain.psd_db)).hz, minute.psd_db - plain.psd_db
    np.testing.assert_allclose(added_db[np.isin(hz, [10, 100])], [194, 189], atol=1e-3)
    assert (np.isnan(added_db) == ((hz < 10) | (hz > 1000))).all()
