"""An array's own bearings, beside those of the ships in an AIS log."""

import numpy as np
import pytest
import soundfile
from arrays import RATE, TETRAHEDRON, apart, heard_on
from sound import vessel

import wakeline
from wakeline.formats.sheets import write_csv
from wakeline.replay.simulate.arrays import Course

NOON, SPEED_M_S, DEGREE_M = 1_714_564_800, 8.0, 111_195


def write_ships(folder, ships, duration_s, heading_deg=0):
    """Each ship is its closest time, and how far north it passes. It runs east. Each channel gets a file."""
    heard, reports = [], []
    for number, (closest_s, north_m) in enumerate(ships):
        sound = vessel(2.5, 4 + number % 2, seed=number, start_s=closest_s - 20, duration_s=40, snr_db=6, approach_db=0)
        heard.append((sound, Course(180 * (north_m < 0), np.degrees(SPEED_M_S / north_m))))
        reports += [
            (NOON + closest_s + at_s, 257_000_001 + number, north_m / DEGREE_M, SPEED_M_S * at_s / DEGREE_M, 15.6, 90)
            for at_s in range(-40, 41, 10)
        ]
    for channel, sound in enumerate(heard_on(TETRAHEDRON, *heard, duration_s=duration_s).T):
        soundfile.write(folder / f"AMAR173.{channel + 1}.20240501T120000Z.wav", sound[: len(sound) - channel], RATE)
    write_csv(folder / "ais.csv", ("timestamp", "mmsi", "latitude", "longitude", "sog", "cog"), sorted(reports))
    place = f"position = [0, 0]\nreach_m = 600\nheading_deg = {heading_deg}"
    (folder / "sensors.toml").write_text(f'["*"]\nelements_m = {TETRAHEDRON.tolist()}\n{place}\n')
    return {"sensors": folder / "sensors.toml", "ais": folder / "ais.csv"}


def test_two_ships_in_reach_with_one_shaft_rate_are_each_matched_and_each_a_contact(tmp_path):
    options = write_ships(tmp_path, [(20, 500), (20, -500)], 40)
    found = wakeline.analyze(tmp_path, out=tmp_path / "out", **options)
    assert {(it["ais"]["mmsi"], it["blades"], round(it["bearing_deg"] / 180) % 2) for it in found} == {
        (257_000_001, 4, 0),
        (257_000_002, 5, 1),
    }
    for own, by_ais in zip(found[0]["bearings"], found[0]["ais"]["bearings"], strict=True):
        assert apart(own["bearing_deg"], by_ais["bearing_deg"]) < 1
    with wakeline.Store(tmp_path / "out") as store:
        kinds = [sorted(piece["kind"] for piece in it["evidence"]) for it in store.records("contact")]
    assert kinds == [["ais", "passage"]] * 2


def test_ships_with_one_shaft_rate_that_follow_each_other_on_other_bearings_stay_apart(tmp_path):
    found = wakeline.analyze(tmp_path, **write_ships(tmp_path, [(20, 400), (60, -250), (70, 350)], 90))
    starts = {it["ais"]["mmsi"]: it["offset_s"] for it in found}
    assert len(found) == 3 and starts == pytest.approx({257_000_001: 0, 257_000_002: 40, 257_000_003: 50}, abs=6)


def test_an_array_whose_heading_is_off_is_reported_and_its_ships_are_still_matched(tmp_path):
    options = write_ships(tmp_path, [(20, 300), (170, -300), (320, 350)], 340, heading_deg=25)
    with pytest.warns(UserWarning, match="heading_deg seems to need -25°"):
        found = wakeline.analyze(tmp_path, **options)
    assert [it["ais"]["mmsi"] for it in found] == [257_000_001, 257_000_002, 257_000_003]
