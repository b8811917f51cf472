"""Input that is poorer than the training frames gets fewer labels, and not wrong ones."""

from dataclasses import replace

import numpy as np
import pytest

from wakeline.nodes.hrrp.aspect import aspects_from_courses
from wakeline.nodes.hrrp.frames import FrameSet, frame_set
from wakeline.nodes.hrrp.model import ProfileModel
from wakeline.nodes.hrrp.node import Radar, RadarSettings
from wakeline.nodes.hrrp.noise import with_noise
from wakeline.pipeline.errors import InputError
from wakeline.replay.scatterers import HARBOUR_SWEEP, ship_track, write_frames

KINDS = "cargo", "container", "tug"


def tracks(aspect_deg=15, **settings):
    rng, names = np.random.default_rng(5), [(kind, f"{kind}{n}") for kind in KINDS for n in range(8)]
    return FrameSet.joined([ship_track(*name, np.arange(12), aspect_deg, rng, **settings) for name in names])


def right_and_wrong(model, frames):
    stated = [track.startswith(answer.label) for track, answer in model.predict_tracks(frames).items() if answer.label]
    return stated.count(True), stated.count(False)


def test_the_noise_in_a_frame_is_measured(model, fleet):
    profiles, rng = fleet(1).profiles, np.random.default_rng(0)
    for noise_db in -10, 0:
        noisy = with_noise(profiles, np.full(len(profiles), noise_db), rng)
        assert np.median(model.meter.noise_db(noisy)) == pytest.approx(noise_db, abs=2.5)
    assert np.median(model.meter.noise_db(profiles)) < -20


def test_a_faint_large_ship_is_not_called_a_small_one(fleet):
    model = ProfileModel.train(fleet(0))
    right, wrong = right_and_wrong(model, tracks(snr_db=3))
    assert right >= 20 and not wrong
    assert right_and_wrong(model, tracks(snr_db=-10))[1] == 0


def test_an_aspect_that_training_lacked_is_unknown(model):
    assert all(answer.unknown for answer in model.predict(tracks(aspect_deg=60)))


def test_finer_bins_are_resampled_and_coarser_ones_refused(model):
    assert right_and_wrong(model, tracks(sweep=replace(HARBOUR_SWEEP, steps=256))) == (24, 0)
    assert right_and_wrong(model, tracks(sweep=replace(HARBOUR_SWEEP, steps=256, step_hz=0.2e6))) == (24, 0)
    with pytest.raises(InputError, match=r"128 bins of 5\.86 m, and the model was trained on 128 of 2\.93 m"):
        model.predict(tracks(sweep=replace(HARBOUR_SWEEP, step_hz=0.2e6)))
    with pytest.raises(InputError, match="a shorter gate"):
        model.predict(tracks(sweep=replace(HARBOUR_SWEEP, step_hz=0.8e6)))


def test_frames_of_two_bin_sizes_are_not_mixed():
    with pytest.raises(InputError, match="bin_m goes from 1 to 2"):
        FrameSet.joined(
            [frame_set({"profiles": np.ones((1, 16)), "Bin (m)": np.array(size)}, "profile") for size in (1, 2)]
        )


def heading_north():
    """At ten knots, a fix each ten seconds."""
    positions = np.c_[60 + np.arange(12) * 51 / 111_195, np.full(12, 5.0)]
    return replace(
        ship_track("tug", "7", 10 * np.arange(12), 0, np.random.default_rng(0), positions=positions), aspects=None
    )


@pytest.mark.parametrize(("radar", "aspect_deg"), [((60.0, 4.0), 90), ((60.0, 6.0), 270), ((59.0, 5.0), 180)])
def test_a_track_gives_its_aspect_once_it_has_run_a_leg(radar, aspect_deg, tmp_path):
    write_frames(tmp_path / "a.npz", [heading_north()])
    *blocks, _ = Radar(RadarSettings(path=tmp_path / "a.npz", position=radar)).read()
    aspects = np.concatenate([block.aspects for block in blocks])
    assert np.isnan(aspects[:4]).all() and aspects[4:] == pytest.approx(aspect_deg, abs=1)


def test_a_ship_that_has_stopped_has_no_aspect_and_a_silent_track_is_forgotten():
    legs, last = {}, heading_north()[-1:]
    aspects_from_courses(heading_north(), (60.0, 4.0), legs)
    assert np.isnan(aspects_from_courses(replace(last, times=last.times + 400), (60.0, 4.0), legs)).all()
    aspects_from_courses(replace(last, times=last.times + 800, tracks=np.array(["8"])), (60.0, 4.0), legs)
    assert list(legs) == ["8"]
