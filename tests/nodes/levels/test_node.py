from itertools import pairwise

import numpy as np
import pytest
from archives import NOON, RATE

from wakeline.formats.calibration import Curve
from wakeline.nodes.levels.loudness import Loudness, LoudnessSettings
from wakeline.nodes.levels.node import Levels, LevelsSettings
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.pipeline.conformance import check_node
from wakeline.pipeline.messages import Gap, Record

BANDS = ("broadband_db", "band_63_db", "band_125_db")


def blocks(samples, rate=RATE, edges=(), time=NOON):
    samples = samples.reshape(len(samples), -1)
    form = {"sensor": "a", "rate_hz": rate, "channels": tuple(range(samples.shape[1])), "clock": True}
    edges = [0, *edges, len(samples)]
    audio = [Audio(time=time + a / rate, samples=samples[a:b], first=a, **form) for a, b in pairwise(edges)]
    return [*audio, Gap(time=time + len(samples) / rate, sensor="a", cause="end")]


def through(node, messages):
    return [output for message in messages for output in node.step(message)] + list(node.finish())


def minutes(messages, **sensor):
    loudness = Loudness(LoudnessSettings(sensors={"*": sensor}))
    levels = Levels(LevelsSettings(sensors={"*": sensor}))
    return [it.fields | {"time": it.time} for it in through(loudness, through(levels, messages))]


def tone(hz, rms, seconds, rate=RATE):
    return np.sqrt(2) * rms * np.sin(2 * np.pi * hz * np.arange(seconds * rate) / rate)


def passage(start_s, duration_s, state="ended"):
    form = {"id": "p", "channel": 0, "clock": True, "file": None, "offset_s": start_s, "line_hz": 2.0}
    return Passage(time=NOON + start_s, sensor="a", duration_s=duration_s, state=state, **form)


@pytest.mark.parametrize("dc", [0, 0.4])
@pytest.mark.parametrize(
    ("rate", "dtype"), [(8000, "i2"), (11025, "f4"), (8009, "f4"), (44100, "i4"), (48000, "i2"), (384000, "f4")]
)
def test_tones_have_their_known_level(rate, dtype, dc):
    samples = dc + tone(60.3, 1e-2, 3, rate) + tone(137.7, 1e-3, 3, rate) + tone(1234.5, 1e-1, 3, rate)
    scale = 1 if dtype == "f4" else 2 ** (8 * int(dtype[1]) - 1)
    (level,) = minutes(blocks((samples * scale).astype(dtype), rate), full_scale_db=170)
    assert [level[band] for band in BANDS] == pytest.approx([150.04, 130, 110], abs=0.02)
    assert (level["unit"], level["duration_s"], level["time"]) == ("dB re 1 µPa", 3, NOON)


@pytest.mark.parametrize("dc", [0, 0.4])
def test_noise_has_its_known_level_in_each_band(dc):
    # A flat spectrum with random phases, so that the level in a band is exact.
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(30 * RATE + 1))
    samples = np.fft.irfft(spectrum)
    (level,) = minutes(blocks((dc + 1e-4 * samples / samples.std()).astype("f4")))
    widths_hz = np.array([10**1.8, 10**2.1]) * (10**0.05 - 10**-0.05)
    assert [level[band] for band in BANDS] == pytest.approx([-80, *(-80 + 10 * np.log10(widths_hz / 4000))], abs=0.1)
    assert level["unit"] == "dB re full scale"


@pytest.mark.parametrize("hz", [5, 50, 100, 150, 675, 737, 863, 1537, 3137])
def test_a_tone_outside_the_bands_stays_out(hz):
    (level,) = minutes(blocks(tone(hz, 0.1, 4).astype("f4")))
    assert max(level["band_63_db"], level["band_125_db"]) < level["broadband_db"] - 50


@pytest.mark.parametrize("at_s", [3.0, 3.25, 3.5, 3.8])
def test_a_short_sound_counts_the_same_wherever_it_falls(at_s):
    samples = tone(126, 0.1, 10) * np.exp(-(((np.arange(10 * RATE) / RATE - at_s) / 0.1) ** 2))
    (level,) = minutes(blocks((samples + tone(1000, 1e-5, 10)).astype("f4")))
    assert level["band_125_db"] == pytest.approx(10 * np.log10(np.mean(samples**2)), abs=0.05)


def test_channels_are_apart_and_dead_or_damaged_seconds_do_not_count():
    samples = np.stack([tone(63, 0.1, 10), np.zeros(10 * RATE), tone(63, 0.01, 10)], axis=1).astype("f4")
    samples[4 * RATE - 1, 0] = np.inf
    levels = minutes(blocks(samples), full_scale_db=[100, 100, 130])
    assert [(it["channel"], it["duration_s"], it["band_63_db"]) for it in levels] == [(0, 9, 80), (2, 10, 90)]


def test_minutes_are_those_of_the_clock_and_carry_across_a_gap_and_an_overlap():
    sound = tone(63, 0.1, 20).astype("f4")
    levels = minutes([it for at_s in (50, 80, 95) for it in blocks(sound, time=NOON + at_s)])
    assert {it["time"] - NOON: it["duration_s"] for it in levels} == {0: 10, 60: 45}


def test_a_passage_gets_its_level_its_loudest_moment_and_its_excess():
    rms = np.repeat([1e-3, 1e-2, 1e-1, 1e-2, 1e-3], np.array([60, 20, 5, 25, 30]) * RATE)
    powers = through(Levels(LevelsSettings()), blocks((rms * tone(125, 1, 140)).astype("f4")))
    messages = [*powers[:16], passage(60, 20, "open"), *powers[16:], passage(60, 50), passage(0, 30)]
    output = check_node(Loudness, {"sensors": {"a": {"full_scale_db": 170}}}, messages)
    early, ended, first = (it.findings for it in output if not isinstance(it, Record))
    assert (early["level_db"], ended["level_db"], ended["background_db"], ended["excess_db"]) == (
        130,
        140.37,
        110,
        30.37,
    )
    assert (ended["loudest_db"], ended["loudest_s"], ended["loudest"]) == (150, 22.5, "2024-05-01T12:01:22.500Z")
    assert ended["band_125_db"] == pytest.approx(140.37, abs=0.05)
    assert first["excess_db"] is None


def test_the_meter_conforms():
    samples = np.random.default_rng(0).integers(-999, 999, (12 * RATE + 77, 2), dtype=np.int16)
    uneven = blocks(samples, edges=[1, 4, 7, 8000, 40003, 40004, 90000])
    uneven[3].samples = uneven[3].samples / np.float32(32768)
    output = check_node(Levels, {}, blocks(samples, edges=range(999, 90000, 7001)), blocks(samples), uneven, rtol=1e-5)
    assert [len(it.times) for it in output[:-1]] == [5, 5, 2]


@pytest.mark.parametrize("first", [1, RATE // 2, RATE - 1])
def test_a_stream_that_begins_within_a_second_is_measured_from_the_next(first):
    samples = (np.repeat([1, *[0.1] * 4, *[0.01] * 5], RATE) * tone(63, 0.5, 10)).astype("f4")
    levels = minutes(blocks(samples, edges=[first, first + 1, 5 * RATE], time=NOON + 55)[1:])
    assert [(it["time"] - NOON, it["duration_s"], it["broadband_db"]) for it in levels] == [
        (0, 4, -26.02),
        (60, 5, -46.02),
    ]


@pytest.mark.parametrize("rate", [1000, 1001, 2000, 3750])
def test_low_rates_have_their_levels(rate):
    (level,) = minutes(blocks((tone(60.3, 1e-2, 3, rate) + tone(137.7, 1e-3, 3, rate)).astype("f4"), rate))
    assert [level[band] for band in BANDS] == pytest.approx([-39.96, -40, -60], abs=0.02)


def test_lost_packets_leave_the_levels_as_they_are():
    rng = np.random.default_rng(0)
    samples = (0.3 + rng.normal(0, 0.01, 60 * RATE)).astype("f4")
    holed = np.where(np.repeat(rng.random(60 * 50) < 0.05, RATE // 50), np.nan, samples)
    (whole,), (level,) = (minutes(blocks(each, edges=range(777, 60 * RATE, 777))) for each in (samples, holed))
    assert [level[key] for key in (*BANDS, "duration_s")] == pytest.approx(
        [*(whole[band] for band in BANDS), 60], abs=0.2
    )


def test_a_curve_applies_to_every_level():
    curve = Curve(hz=(10, 80, 100, 500, 1000, 2000), db=((190, 190, 180, 180, 170, 170),))
    samples = (0.2 + tone(60.3, 1e-3, 4) + tone(137.7, 1e-3, 4) + tone(1234.5, 1e-2, 4) + tone(3000, 0.1, 4)).astype(
        "f4"
    )
    messages, settings = blocks(samples, edges=[1000, 20_001]), {"sensors": {"*": {"calibration": curve}}}
    check_node(Levels, settings, messages, blocks(samples), rtol=1e-5)
    (level,) = minutes(messages, calibration=curve)
    assert [level[band] for band in BANDS] == pytest.approx([133.22, 130, 120], abs=0.02)
    assert level["unit"] == "dB re 1 µPa"


def test_a_band_that_a_curve_does_not_cover_is_empty():
    (level,) = minutes(blocks(tone(125, 0.1, 3).astype("f4")), calibration=Curve(hz=(60, 2000), db=((170, 170),)))
    assert [level[band] for band in BANDS] == [pytest.approx(150), None, pytest.approx(150)]
