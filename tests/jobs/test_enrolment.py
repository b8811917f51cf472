from dataclasses import replace

import numpy as np
import pytest

from wakeline.jobs.enrolment import enrol_recordings, identify_files
from wakeline.nodes.identify.library import Library
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import quiet
from wakeline.replay.simulate import noise
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.transits import Transit
from wakeline.replay.simulate.vessels import random_vessel


def record(path, vessel, seed, speed=1.0, duration_s=100, sources=()):
    propeller = replace(vessel.propeller, shaft_hz=vessel.propeller.shaft_hz * speed)
    vessels = [replace(vessel, propeller=propeller, duration_s=duration_s)]
    Scene(duration_s=duration_s, rate_hz=16_000, vessels=vessels, sources=sources, seed=seed).write(path)
    return path


def machinery(seed, closest_s=50, rise_db=0):
    """A passing ship's noise, and eight tones below the cavitation band that are the same for the same seed."""
    ship = Transit(closest_s=closest_s, range_m=400, rise_db=rise_db, tones_db=-60, echoes=0)
    hz = np.random.default_rng(seed).uniform(20, 350, 8)

    def tones(rng, rate_hz):
        waves = (np.sin(2 * np.pi * np.outer(time_s, hz)).sum(1).astype(np.float32) for time_s in noise.times(rate_hz))
        return ship.carry(waves, rng, rate_hz)

    return [ship, tones]


def test_a_later_passage_of_an_enrolled_vessel_is_recognised_and_a_stranger_is_not(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "fleet.model"
    fleet = {name: random_vessel(rng, shaft_hz=3, blades=n, duration_s=100) for n, name in enumerate("ABC", 3)}
    for name in "AB":
        library = enrol_recordings(path, name, [record(tmp_path / f"{name}.wav", fleet[name], 0)], quiet, print)
        library.save(path)
    later = [record(tmp_path / f"later{name}.wav", vessel, 1, speed=1.1) for name, vessel in fleet.items()]
    answers = [answer for *_, answer in identify_files(library, later, quiet, print)]
    assert [(answer.label, answer.reference) for answer in answers] == [("A", True), ("B", False), (None, False)]


def test_a_recording_with_no_vessel_enrols_nothing(tmp_path):
    Scene(duration_s=30, rate_hz=16_000).write(tmp_path / "sea.wav")
    with pytest.raises(InputError, match=r"sea\.wav: no vessel was heard"):
        enrol_recordings(tmp_path / "fleet.model", "A", [tmp_path / "sea.wav"], quiet, print)


def test_sister_ships_are_told_apart_by_their_tones_even_with_no_propeller_heard(tmp_path):
    sister, path = random_vessel(np.random.default_rng(0), shaft_hz=3, blades=4), tmp_path / "fleet.model"
    for seed, name in enumerate("AB"):
        recording = record(tmp_path / f"{name}.wav", sister, seed, sources=machinery(seed))
        enrol_recordings(path, name, [recording], quiet, print).save(path)
    later = [
        record(tmp_path / f"later{seed}.wav", sister, 5, duration_s=60, sources=machinery(seed)) for seed in (0, 1)
    ]
    Scene(duration_s=400, rate_hz=4000, sources=machinery(1, 250, 20), seed=6).write(tmp_path / "slow.wav")
    found = identify_files(Library.load(path), [*later, tmp_path / "slow.wav"], quiet, print)
    assert [(answer.label, answer.features[0]) for *_, answer in found] == [(label, "tones") for label in "ABB"]


def test_a_short_clip_is_answered_and_a_recording_with_no_vessel_is_named(tmp_path):
    boat, notes = random_vessel(np.random.default_rng(0), shaft_hz=3, blades=4), []
    library = enrol_recordings(tmp_path / "fleet.model", "A", [record(tmp_path / "A.wav", boat, 0)], quiet, print)
    Scene(duration_s=30, rate_hz=16_000).write(tmp_path / "sea.wav")
    clips = [tmp_path / "sea.wav", record(tmp_path / "clip.wav", boat, 1, duration_s=12)]
    assert [where["file"] for _, where, _ in identify_files(library, clips, quiet, notes.append)] == [str(clips[1])]
    assert notes == [f"{clips[0]}: no passage begins in this recording"]
    with pytest.raises(InputError, match=r"needs 5 rows, .* \S+clip\.wav gives [12];") as refusal:
        enrol_recordings(tmp_path / "fleet.model", "B", clips, quiet, print)
    assert "sea.wav" not in str(refusal.value)
