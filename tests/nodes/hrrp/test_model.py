from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.formats.models import save_model
from wakeline.nodes.hrrp import evaluation
from wakeline.nodes.hrrp.files import read_frames
from wakeline.nodes.hrrp.model import ProfileModel
from wakeline.nodes.hrrp.tracks import Gathered
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import quiet


@given(shift=st.integers(0, 127), gain=st.floats(1e-6, 1e6))
def test_gain_and_place_in_the_gate_change_nothing(model, fleet, shift, gain):
    profiles = fleet(1, tracks=1).profiles
    moved = model.read(np.roll(profiles, shift, 1) * np.float32(gain))
    np.testing.assert_allclose(moved.logits, model.read(profiles).logits, atol=1e-2)


@pytest.mark.parametrize("method", ["hybrid", "kernel", "elm", "dcdelm"])
def test_each_method_learns_and_is_the_same_from_its_file(fleet, method, tmp_path):
    model, test = ProfileModel.train(fleet(0, tracks=5, frames=4), method), fleet(1, tracks=3)
    model.save(tmp_path / "model")
    assert evaluation.evaluate(model, test)["accuracy"] > 0.85
    assert ProfileModel.load(tmp_path / "model").predict(test.profiles) == model.predict(test.profiles)


def test_noise_and_silence_are_unknown(model):
    rng = np.random.default_rng(0)
    noise = np.concatenate([rng.rayleigh(size=(50, 128)), rng.random((50, 128)), np.ones((1, 128)), np.zeros((1, 128))])
    verdicts = model.predict(noise.astype(np.float32))
    assert all(verdict.unknown and verdict.label is None for verdict in verdicts)
    assert list(verdicts[-1].candidates.values()) == pytest.approx([1 / 3] * 3)


def test_tracks_of_a_class_that_was_not_trained_are_unknown(model, fleet):
    strangers = model.predict_tracks(fleet(2, kinds=["tanker"], frames=20))
    assert np.mean([verdict.unknown for verdict in strangers.values()]) >= 0.9
    known = model.predict_tracks(fleet(2, frames=20))
    assert all(track.startswith(verdict.label) for track, verdict in known.items())


def test_frames_add_up_to_less_than_independent_evidence():
    def sureness(frames, correlation):
        return Gathered.of(np.tile([0.5, 0], (frames, 1)), np.ones(frames), np.full(frames, correlation)).probabilities[
            0
        ]

    assert sureness(1000, 1) == pytest.approx(sureness(1, 1))
    assert sureness(1, 0.5) < sureness(1000, 0.5) < 1 / (1 + np.exp(-1)) < sureness(10, 0)


def test_the_split_keeps_each_track_on_one_side(fleet):
    train, test = evaluation.split_by_track(fleet(0, tracks=2))
    assert not set(train.tracks) & set(test.tracks)
    assert set(train.labels) == set(test.labels) == {"cargo", "container", "tug"}
    with pytest.raises(InputError, match="class cargo has one track"):
        evaluation.split_by_track(fleet(0, tracks=1))


def test_classes_that_each_number_their_tracks_from_0_give_the_same_model(fleet):
    frames = fleet(0, frames=1)[np.repeat(np.arange(30), 4)]
    numbered = replace(frames, tracks=np.array([track[-1] for track in frames.tracks]))
    named, unnamed = (ProfileModel.train(each, "kernel").calibration for each in (frames, numbered))
    assert unnamed == named


def test_a_left_out_class_is_called_unknown(fleet):
    records = list(evaluation.open_set(fleet(0), fleet(1), "kernel", 0, quiet))
    assert [record["left_out"] for record in records] == ["cargo", "container", "tug"]
    assert min(record["unknown"] for record in records) > 0.9


def test_bad_frames_are_refused_by_number(model, fleet):
    frames = fleet(0, tracks=1)
    for value, cause in (np.nan, "frame 3, counted from 0, has a value that is missing"), (0, "frame 3.* all zeros"):
        profiles = frames.profiles.copy()
        profiles[3] = value
        with pytest.raises(InputError, match=cause):
            ProfileModel.train(replace(frames, profiles=profiles), "kernel")
    with pytest.raises(InputError, match="have 64 bins, and the model was trained on 128"):
        model.predict(frames.profiles[:, :64])


@pytest.mark.parametrize(("kept", "cause"), [(6, "needs 2 to 200 classes"), (8, "class container has 2 of the 4")])
def test_too_little_to_learn_from_is_refused(fleet, kept, cause):
    with pytest.raises(InputError, match=cause):
        ProfileModel.train(fleet(0, tracks=1)[:kept], "kernel")


@pytest.mark.parametrize("method", ["hybrid", "kernel"])
def test_the_least_that_is_allowed_trains(fleet, method):
    frames = fleet(0, kinds=["container", "tug"], tracks=1, frames=4)
    copies = replace(frames, profiles=frames.profiles[[0] * 4 + [4] * 4, ::8])
    verdicts = ProfileModel.train(copies, method).predict(copies.profiles)
    assert [verdict.label for verdict in verdicts] == copies.labels.tolist()


def test_near_copies_with_no_track_ids_do_not_make_new_frames_unknown(fleet):
    frames = fleet(0, frames=4)
    copies = replace(frames[np.repeat(np.arange(len(frames)), 3)], tracks=None)
    assert evaluation.evaluate(ProfileModel.train(copies, "kernel"), fleet(1))["unknown"] < 0.15


def test_a_model_of_another_kind_is_refused(tmp_path):
    save_model(tmp_path / "model", "blades", 1, {}, {})
    with pytest.raises(InputError, match="a model for blades"):
        ProfileModel.load(tmp_path / "model")


@pytest.mark.realdata
def test_measured_vehicles_are_told_apart_at_another_depression(real_data):
    train, test = (read_frames(real_data / "hrrp" / name) for name in ("train.npz", "test.npz"))
    record = evaluation.evaluate(ProfileModel.train(train, "kernel"), test)
    assert record["accuracy"] > 0.94
    assert record["calibration_error"] < 0.05 and record["unknown"] < 0.15
