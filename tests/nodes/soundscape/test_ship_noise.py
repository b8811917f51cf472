from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sound import blocks

from wakeline import check_node
from wakeline.formats.times import iso_utc
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.soundscape.node import ShipNoise, ShipNoiseSettings, Soundscape, SoundscapeSettings
from wakeline.nodes.soundscape.reference import reference_db, ship_class
from wakeline.replay.simulate.radiated import ShipPass

NOON, RATE, DEPTH_M = 1_714_564_800, 4000, 80
SENSORS = {"*": {"full_scale_db": 0, "depth_m": DEPTH_M}}


def source_db(hz):
    return 185 - 20 * np.log10(np.maximum(hz, 50))


@cache
def heard(range_m, ambient_db=45):
    """Three quiet minutes, and then four of a ship that is closest after two of them."""
    rng, depths = np.random.default_rng(range_m), {"source_depth_m": 5.6, "hydrophone_depth_m": DEPTH_M}
    ship = ShipPass(source_db=source_db, closest_s=120, range_m=range_m, speed_kn=14, wave_height_m=0.3, **depths)
    sound = rng.normal(0, 10 ** (ambient_db / 20) * np.sqrt(RATE / 2), 420 * RATE)
    sound[180 * RATE :] += ship.received(rng, 240, RATE)
    node = Soundscape(SoundscapeSettings(sensors=SENSORS))
    audio = [replace(it, time=NOON + it.time, clock=True) for it in blocks(sound.astype("f4"), RATE, 100_000)[:-1]]
    return (*(minute for block in audio for minute in node.step(block)), *node.finish())


def passage(range_m, id="a", **given):
    ais = {"status": "matched", "mmsi": 1, "name": "Ada", "range_m": range_m, "speed_kn": 14, "candidates": []}
    ais |= {"closest": iso_utc(NOON + 300), "ship_type": 80, "length_m": 180, "draught_m": 8} | given
    place = {"sensor": "buoy", "channel": 0, "clock": True, "file": None, "offset_s": 0}
    return Passage(id=id, state="ended", time=NOON + 180, duration_s=240, line_hz=None, findings={"ais": ais}, **place)


def noise_of(*messages, sensors=SENSORS):
    node = ShipNoise(ShipNoiseSettings(sensors=sensors))
    return [made for message in messages for made in node.step(message)][-1].findings["noise"]


def test_it_conforms():
    (output,) = check_node(ShipNoise, {"sensors": SENSORS}, [*heard(200), passage(200)])
    assert output.findings["noise"]["ship_class"] == "tanker"


@pytest.mark.parametrize("range_m", [200, 600, 1500])
def test_a_known_source_level_is_found_through_the_surface_s_echo(range_m):
    noise = noise_of(*heard(range_m), passage(range_m))
    hz, found_db, sd_db = (np.array(noise[key], float)[10:] for key in ("hz", "source_db", "source_sd_db"))
    errors_db = np.abs(found_db - source_db(hz) - 10 * np.log10(0.231 * hz))
    assert hz[0] == 100 and np.mean(errors_db < 2) >= 0.8 and np.mean(errors_db < sd_db) >= 0.8
    # Below the mirror's first null it does not matter that this source is a point, as no ship is.
    first_null_hz = 1500 / (2 * 5.6 * DEPTH_M / np.hypot(range_m, DEPTH_M))
    assert errors_db[hz < 0.7 * first_null_hz].max() < 0.5


def test_the_radiated_level_keeps_the_echo_and_needs_no_depth():
    noise = noise_of(*heard(1500), passage(1500), sensors={})
    at_100_hz = noise["hz"].index(100)
    # There the echo is 7° from cancelling the direct sound, which takes 12 dB off.
    assert noise["radiated_db"][at_100_hz] == pytest.approx(145 + 13.6 - 12.4, abs=1)
    assert set(noise["source_db"]) == {None} and noise["over_reference_db"] is None


def test_a_band_under_3_db_above_the_background_is_left_empty():
    noise = noise_of(*heard(600, ambient_db=80), passage(600))
    assert [noise["radiated_db"][noise["hz"].index(hz)] is None for hz in (250, 1600)] == [False, True]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"status": "none"}, "no ship was matched"),
        ({"status": "ambiguous"}, "another vessel was near"),
        ({"candidates": [{"mmsi": 2, "name": "Tern", "range_m": 500}]}, "another vessel was near: Tern"),
        ({"range_m": 2400}, "2,400 m is over 2,000 m"),
        ({"speed_kn": 0.5}, "hardly moving"),
        ({"closest": iso_utc(NOON + 500)}, "not recorded"),
        ({"closest": iso_utc(NOON + 60)}, "less than 3 dB"),
    ],
)
def test_a_level_is_withheld_with_the_reason(given, reason):
    assert reason in noise_of(*heard(200), passage(**{"range_m": 200} | given))["withheld"]


def test_a_second_passage_clipping_or_no_calibration_withholds_it_too():
    assert "same time" in noise_of(*heard(200), passage(200, "b", status="none", mmsi=None), passage(200))["withheld"]
    assert "clipped" in noise_of(*(replace(it, flag=3) for it in heard(200)), passage(200))["withheld"]
    assert "not calibrated" in noise_of(*(replace(it, calibrated=False) for it in heard(200)), passage(200))["withheld"]


def test_the_reference_is_the_published_model():
    # A bulker of the reference length and speed, at the hump's peak and at 1 kHz, worked from the paper's equations.
    hz = np.array([600 / 13.9, 1000])
    density_db = reference_db(hz, "bulker", 91.44, 13.9) - 10 * np.log10(0.231 * hz)
    np.testing.assert_allclose(density_db, [160.9, 131.3], atol=0.1)
    assert reference_db(hz, "bulker", 914.4, 27.8) - reference_db(hz, "bulker", 91.44, 13.9) == pytest.approx(
        38.06, abs=0.01
    )
    kinds = [ship_class(*ship) for ship in ((70, 200, 12), (70, 300, 19), (60, 300, 18), (60, 40, 12), (52, 30, 8))]
    assert kinds == ["bulker", "container", "cruise", "passenger", "tug"]
