from dataclasses import replace

import numpy as np
import pytest

from wakeline.jobs.enrolment import enrol_recordings, identify_files
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import quiet
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel


def record(path, vessel, seed, speed=1.0):
    propeller = replace(vessel.propeller, shaft_hz=vessel.propeller.shaft_hz * speed)
    Scene(duration_s=100, rate_hz=16_000, vessels=[replace(vessel, propeller=propeller)], seed=seed).write(path)
    return path


def test_a_later_passage_of_an_enrolled_vessel_is_recognised_and_a_stranger_is_not(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "fleet.model"
    fleet = {name: random_vessel(rng, shaft_hz=3, blades=n, duration_s=100) for n, name in enumerate("ABC", 3)}
    for name in "AB":
        library = enrol_recordings(path, name, [record(tmp_path / f"{name}.wav", fleet[name], 0)], quiet, print)
        library.save(path)
    later = [record(tmp_path / f"later{name}.wav", vessel, 1, speed=1.1) for name, vessel in fleet.items()]
    answers = [answer for *_, answer in identify_files(library, later, quiet)]
    assert [(answer.label, answer.reference) for answer in answers] == [("A", True), ("B", False), (None, False)]


def test_a_recording_with_no_vessel_enrols_nothing(tmp_path):
    Scene(duration_s=30, rate_hz=16_000).write(tmp_path / "sea.wav")
    with pytest.raises(InputError, match=r"sea\.wav: no vessel was heard"):
        enrol_recordings(tmp_path / "fleet.model", "A", [tmp_path / "sea.wav"], quiet, print)
