from dataclasses import replace

import numpy as np
import pytest
from sound import RATE, ended, envelopes, scene, stepped, vessel

from wakeline.jobs.clutter.looks import looks_at
from wakeline.nodes.tracker import channel
from wakeline.nodes.tracker.classifier import GENERATOR_ODDS, Classifier
from wakeline.nodes.tracker.confirm import MOST_AGAINST, Judgement, Standing, odds_needed
from wakeline.nodes.tracker.node import Tracker
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap


@pytest.fixture(scope="module")
def sound():
    return envelopes(scene(30, vessel(duration_s=30)).samples())


@pytest.fixture(scope="module")
def look(sound):
    return looks_at(sound)[-1]


@pytest.mark.parametrize(
    ("change", "reason"), [({"exact_hz": 48_000 / 1152}, "codec"), ({"cut_from_hum": True}, "hum")]
)
def test_a_codec_s_rate_and_a_hum_s_sideband_are_clutter_however_like_a_vessel(look, change, reason):
    assert Classifier.load()(look).log_odds > 6
    judgement = Classifier.load()(look._replace(**change))
    assert judgement.log_odds < -6 and judgement.reason == reason


def test_a_fast_comb_that_only_one_band_shows_is_a_beat(look):
    fast = look._replace(lines=look.lines._replace(spacing_hz=80))
    assert Classifier.load()(fast).log_odds > 6
    assert Classifier.load()(fast._replace(breadth=2)) == (-2, "tones")


def test_a_comb_at_a_generator_s_rate_needs_more_evidence(look):
    hum = look._replace(exact_hz=58.2, lines=look.lines._replace(spacing_hz=58.2))
    assert Classifier.load()(look).log_odds - Classifier.load()(hum).log_odds == pytest.approx(GENERATOR_ODDS)
    assert GENERATOR_ODDS > 2


def test_a_model_of_other_measurements_is_refused_when_it_is_loaded(tmp_path):
    shipped = Classifier.load()
    replace(shipped, mean=shipped.mean[1:]).save(tmp_path / "other.model")
    with pytest.raises(InputError, match=r"other\.model.*Train it again"):
        Classifier.load(tmp_path / "other.model")


def test_the_same_sound_counts_once_and_new_sound_adds_up():
    standing = Standing()
    for end_s in 10, 20, 30, 40:
        standing.add(Judgement(2, ""), 0, end_s)
    assert standing.log_odds == 2
    for start_s in 10, 20, 30, 40:
        standing.add(Judgement(2, ""), start_s, start_s + 40)
    assert standing.log_odds == 4


def test_doubt_is_bounded_so_that_a_vessel_can_outlive_the_clutter_that_hid_it():
    standing = Standing()
    for start_s in range(0, 4000, 40):
        standing.add(Judgement(-30, "clicks"), start_s, start_s + 40)
    assert (standing.earlier, standing.is_clutter) == (-MOST_AGAINST, True)


def test_more_is_asked_beside_clutter_and_for_fewer_false_passages():
    usual = odds_needed(0.2, 0, last_chance=True)
    assert odds_needed(0.2, 1, last_chance=True) > usual + 1
    assert odds_needed(0.02, 0, last_chance=True) == pytest.approx(usual + np.log(10))


@pytest.mark.parametrize(("log_odds", "while_heard", "in_the_end"), [(9, True, 1), (3, False, 1), (0.3, False, 0)])
def test_any_classifier_serves_and_a_doubtful_comb_waits_until_it_stops(sound, log_odds, while_heard, in_the_end):
    tracker = Tracker(TrackerSettings(spectra=False, features=False))
    tracker.classify = lambda look: Judgement(log_odds, "doubtful")
    assert bool(stepped(tracker, sound)) == while_heard
    assert len(ended(stepped(tracker, [Gap(time=30.0, sensor="buoy", cause="end")]))) == in_the_end


def test_a_comb_that_the_segments_just_miss_is_found_when_taken_whole(monkeypatch):
    def found():
        return sum(bool(ended(stepped(Tracker(TrackerSettings()), sound))) for sound in sounds)

    faint = vessel(duration_s=30, snr_db=-9, approach_db=0, fading_db=0, depth=0.25, wander=0.0005)
    faint = replace(faint, carrier_hz=(20, 500))
    end = Gap(time=30.0, sensor="buoy", cause="end")
    sounds = [[*envelopes(scene(30, faint, seed=seed).samples(), RATE), end] for seed in range(12)]
    whole = found()
    monkeypatch.setattr(channel, "NEAR_MISS", 0)
    assert whole > found()
