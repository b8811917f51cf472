import json

import numpy as np
import pytest
import soundfile
from arrays import RATE, RING, TETRAHEDRON, apart, heard_on, ship
from mortal import mortal
from scipy import signal

import wakeline as library
from wakeline.formats.sensors import gather_sensors
from wakeline.jobs.acoustic import Analysis, acoustic_nodes
from wakeline.nodes.beams.node import Beams, BearingsNode


def written(folder, samples, elements_m):
    soundfile.write(folder / "pier_20240501_120000.wav", samples, RATE, "FLOAT")
    (folder / "sensors.toml").write_text(f'["*"]\nelements_m = {elements_m.tolist()}\n')
    return folder / "pier_20240501_120000.wav", folder / "sensors.toml"


def passages(folder, samples, elements_m, **options):
    path, sensors = written(folder, samples, elements_m)
    return sorted(library.analyze(path, sensors=sensors, **options), key=lambda it: it["bearing_deg"] or 0)


def test_two_vessels_with_one_shaft_rate_are_two_passages_and_the_array_counts_once(tmp_path, wakeline):
    samples = heard_on(TETRAHEDRON, ship(100, 3, 60, turn_deg_s=0.2), ship(250, 3, 60, blades=5))
    path, sensors = written(tmp_path, samples, TETRAHEDRON)
    output = wakeline("analyze", path, "--sensors", sensors, "--out", tmp_path / "out", "--json").stdout
    found = sorted((json.loads(line) for line in output.splitlines()), key=lambda it: it.get("bearing_deg") or 0)
    found = [record for record in found if record["type"] == "passage"]
    assert [(it["sensor"], it["channel"], it["blades"]) for it in found] == [("pier", 0, 4), ("pier", 0, 5)]
    assert [it["bearing_deg"] for it in found] == pytest.approx([100, 250], abs=1)
    course = {point["offset_s"] + found[0]["offset_s"]: point["bearing_deg"] for point in found[0]["bearings"]}
    assert len(course) > 8 and all(apart(course[time_s], 100 + 0.2 * (time_s - 30)) < 1 for time_s in course)
    assert found[0]["mirror_deg"] is None and 0.3 <= found[0]["bearing_sd_deg"] < 1 and found[0]["level_db"]
    with library.Store(tmp_path / "out") as store:
        assert [(it["sensor"], it["channel"], it["effort_s"]) for it in store.channels()] == [("pier", 0, 60)]
        assert store.count() == 2 and {level["channel"] for level in store.levels()} == {0}
        assert store.arrays(found[1]["id"])["pictures"]["bearings"].levels.mean(0)[110:].argmax() in (14, 15)


def test_a_loud_vessel_makes_one_passage_and_hides_no_quiet_one(tmp_path):
    samples = heard_on(RING, ship(40, 25, 50, turn_deg_s=0.3), ship(80, 10, 50, shaft_hz=3.3, blades=5))
    found = passages(tmp_path, samples, RING)
    assert [(round(it["bearing_deg"] / 10), it["blades"]) for it in found] == [(4, 4), (8, 5)]


def test_a_vessel_that_makes_no_peak_of_energy_is_found_by_its_comb(tmp_path):
    steady = [ship(bearing_deg, -2, 60, depth=0) for bearing_deg in (10, 50, 95, 150, 190, 225, 330)]
    samples = heard_on(RING, ship(275, -10, 60), *steady)
    assert all(apart(it, 275) > 20 for it in library.bearing_time(samples[: 5 * RATE], RATE, RING).sources_deg[0])
    assert not library.analyze(samples[:, 0], RATE)
    (passage,) = passages(tmp_path, samples, RING)
    assert apart(passage["bearing_deg"], 275) < 2 * passage["bearing_sd_deg"] < 8 and passage["blades"] == 4


def test_a_simulated_array_is_heard_on_the_bearings_of_its_truth(tmp_path, wakeline):
    path, options = tmp_path / "ring.flac", ["--duration", 20, "--rate", RATE, "--sound", "hum", "--json"]
    truth = json.loads(wakeline("simulate", path, "--hydrophones", 4, *options).stdout)
    (passage,) = library.analyze(path, sensors=tmp_path / "ring.sensors.toml")
    assert apart(passage["bearing_deg"], truth["bearing_deg"]) < 1
    assert "use a WAV file" in wakeline("simulate", tmp_path / "a.mp3", "--hydrophones", 2, status=1).stderr


def test_channels_that_share_no_sound_give_the_vessel_and_say_why_it_has_no_bearing(tmp_path):
    samples = np.column_stack([heard_on(RING[:1], ship(0, 10, 40), seed=seed) for seed in range(4)])
    with pytest.warns(UserWarning, match="has no bearing.* share a clock"):
        (passage,) = passages(tmp_path, samples, TETRAHEDRON)
    assert (passage["bearing_deg"], passage["blades"]) == (None, 4)


def test_without_geometry_channels_stay_apart(tmp_path):
    found = library.analyze(heard_on(RING[:2], ship(0, 10, 30)), RATE)
    assert [(it["channel"], it["bearing_deg"]) for it in found] == [(0, None), (1, None)]


@pytest.mark.parametrize("command", ["analyze", "listen"])
def test_a_clip_is_the_sound_of_the_beam(tmp_path, wakeline, command):
    samples = heard_on(RING, ship(300, 0, 25, echo=0), own_noise=1)
    path, sensors = written(tmp_path, samples, RING)
    source = [path] if command == "analyze" else ["-", "--start", "2024-05-01T12:00:00Z"]
    with path.open("rb") as file:
        wakeline(command, *source, "--sensors", sensors, "--out", tmp_path / "out", stdin=file)
    with library.Store(tmp_path / "out") as store:
        (passage,) = store.passages()
    clip = soundfile.read(tmp_path / "out" / passage["clip"])[0]
    # The vessel is as loud as the sea at one hydrophone. The beam keeps the one, and an eighth of the other.
    band = signal.butter(4, [1000, 7000], "band", fs=RATE, output="sos")
    kept = signal.sosfilt(band, clip).var() / signal.sosfilt(band, samples[:, 0]).var()
    assert clip.ndim == 1 and kept == pytest.approx((1 + 1 / 8) / 2, abs=0.1)


def test_kills_and_replay_change_no_result(tmp_path, wakeline):
    path, sensors = written(tmp_path, heard_on(TETRAHEDRON, ship(100, 3, 40), ship(250, 3, 40, 3.1, 5)), TETRAHEDRON)
    wakeline("analyze", path, "--sensors", sensors, "--out", tmp_path / "calm", "--record", tmp_path / "a.mcap")
    wakeline("replay", tmp_path / "a.mcap", "--out", tmp_path / "replayed")
    analysis = Analysis(sensors=gather_sensors(sensors), out=tmp_path / "killed")
    nodes = acoustic_nodes({"paths": [path], "block_s": 1}, analysis)
    nodes["beams"] |= {"kind": mortal(Beams, tmp_path, 12)}
    nodes["bearings"] |= {"kind": mortal(BearingsNode, tmp_path, 4)}
    list(library.Run(library.Graph({"nodes": nodes}), checkpoint_s=0.05))
    assert len(list(tmp_path.glob("* died *"))) == 4

    def heard(name):
        with library.Store(tmp_path / name) as store:
            return [[it[key] for key in ("id", "duration_s", "line_hz", "bearings")] for it in store.passages()]

    assert heard("killed") == heard("replayed") == heard("calm") and len(heard("calm")) == 2
