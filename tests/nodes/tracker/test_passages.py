import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal
from sound import RATE, demodulated, ended, envelopes, only, scene, stepped, tracked, vessel

from wakeline.jobs.blades.trials import is_of, passages_in
from wakeline.nodes.messages.acoustic import Effort, Passage, Spectrum
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.tracker.node import Tracker
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.conformance import check_node
from wakeline.pipeline.messages import Gap, Notice
from wakeline.replay.simulate.sea import SOUNDS


def test_it_conforms():
    output = check_node(Tracker, {}, demodulated(scene(63, vessel(start_s=10, duration_s=53)).samples()))
    assert {type(message) for message in output} == {Passage, Effort, Spectrum, Features}
    assert sum(effort.duration_s for effort in only(Effort, output)) == 63
    assert np.isfinite(only(Features, output)[-1].values).all()


def test_a_passage_is_announced_updated_and_ended_with_one_id():
    passages = only(Passage, tracked(scene(300, vessel(start_s=60, duration_s=100)).samples()))
    assert [p.state for p in passages] == 4 * ["open"] + ["ended"]
    assert len({p.id for p in passages}) == 1
    assert (passages[-1].offset_s, passages[-1].duration_s) == (60, 100)
    assert passages[-1].waterfall.shape[0] == 10
    assert passages[-1].line_hz == pytest.approx(2.5, rel=0.01)


@pytest.mark.parametrize(
    ("shaft_hz", "blades", "duration_s"), [(0.72, 7, 20), (1.5, 4, 5), (11, 7, 5), (54, 4, 5), (54, 4, 32)]
)
def test_slow_and_fast_propellers_are_heard_even_in_short_clips(shaft_hz, blades, duration_s):
    passing = vessel(shaft_hz, blades, duration_s=duration_s, snr_db=12, depth=0.4)
    (passage,) = passages_in(scene(duration_s, passing))
    assert is_of(passage, passing)
    assert passage.duration_s == duration_s


@pytest.mark.parametrize("start_s", [20, 23, 25.5, 28])
def test_a_boat_that_passes_in_twelve_seconds_is_found_wherever_it_falls_on_the_grid(start_s):
    boat = vessel(12, 3, start_s=start_s, duration_s=12, snr_db=3, approach_db=0)
    (passage,) = passages_in(scene(80, boat))
    assert (passage.offset_s, passage.offset_s + passage.duration_s) == pytest.approx((start_s, start_s + 12), abs=2)


@pytest.mark.parametrize("hold_s", [10, 20])
def test_work_that_is_left_for_the_next_envelope_delays_no_result(hold_s):
    def results(**settings):
        tracker = Tracker(TrackerSettings(spectra=False, hold_s=hold_s, **settings))
        return [(n, dumps(it)) for n, envelope in enumerate(sound) for it in only(Passage, tracker.step(envelope))]

    for start_s in 20, 30, 40:
        two = vessel(duration_s=start_s + 40), vessel(3.7, 5, seed=1, start_s=start_s, duration_s=70)
        sound = envelopes(scene(120, *two).samples())
        assert len(at_once := results(features=True)) > 4  # features are due each segment, so nothing is left
        assert results(features=False) == at_once


def test_without_details_only_open_passages_and_the_second_look_lose_anything():
    samples = scene(70, vessel(duration_s=70)).samples()
    (*opened, last), (*brief, brief_last) = (only(Passage, tracked(samples, details=it)) for it in (True, False))
    assert [it.record() for it in brief] == [it.record() for it in opened]
    assert all(it.spectrum is None for it in brief) and all(it.spectrum is not None for it in opened)
    assert len(last.looks) == 2
    assert dumps(brief_last) == dumps(replace(last, looks=last.looks[:1]))


def test_a_boat_whose_comb_gives_way_to_another_is_one_passage():
    gears = vessel(4.1, 3, duration_s=40), vessel(9.4, 4, seed=1, start_s=40, duration_s=60)
    (passage,) = passages_in(scene(100, *gears))
    assert (passage.offset_s, passage.duration_s) == (0, 100)


def test_a_vessel_too_faint_for_the_window_is_found_by_listening_longer():
    steady = vessel(duration_s=240, snr_db=-11, approach_db=0, fading_db=0, depth=0.25, wander=0.0005)
    faint = scene(240, replace(steady, carrier_hz=(20, 500)))
    samples = faint.samples()
    assert sum(len(ended(tracked(samples[at * RATE : (at + 30) * RATE]))) for at in range(0, 240, 30)) <= 2
    (passage,) = ended(tracked(samples))
    assert is_of(passage, faint.vessels[0])


def test_two_vessels_at_once_are_two_passages_each_with_its_own_propeller():
    both = scene(80, vessel(1.9, 5, duration_s=80), vessel(7.1, 3, seed=1, start_s=20, duration_s=60))
    read = [(round(p.shaft_hz, 1), p.blades, p.offset_s) for p in passages_in(both)]
    assert read == [(1.9, 5, 0), (7.1, 3, 20)]


@pytest.mark.parametrize(
    "given",
    [
        {"speed_change": 0.3, "change_s": 10},
        {"speed_change": -0.3, "change_s": 100},
        {"twin": 0.012},
        {"snr_db": 30, "depth": 0.7},
    ],
    ids=str,
)
def test_one_vessel_stays_one_passage(given):
    (passage,) = passages_in(scene(160, vessel(duration_s=160, **given)))
    assert (passage.duration_s, passage.blades) == (160, 4)


@pytest.mark.parametrize(("quiet_s", "count"), [(60, 1), (120, 2)])
def test_a_fade_is_bridged_up_to_the_hold_time(quiet_s, count):
    parts = vessel(duration_s=40), vessel(start_s=40 + quiet_s, duration_s=40)
    assert len(passages_in(scene(80 + quiet_s, *parts))) == count


@pytest.mark.parametrize(("first", "second"), [((2.45, 6), (4.67, 3)), ((2.25, 4), (4.71, 4)), ((2.07, 5), (5.5, 3))])
def test_a_vessel_that_leaves_does_not_live_on_another_s_lines(first, second):
    both = vessel(*first, duration_s=80, snr_db=10), vessel(*second, seed=1, start_s=30, duration_s=110, snr_db=10)
    assert sorted((p.offset_s, p.duration_s) for p in passages_in(scene(140, *both))) == [(0, 80), (30, 110)]


def test_nothing_is_followed_across_a_gap():
    first, second = demodulated(scene(30, vessel(duration_s=30)).samples()), []
    for message in first:
        moved = replace(message, time=message.time + 40)
        second.append(
            moved if isinstance(message, Gap) else replace(moved, places=[replace(message.places[0], time=moved.time)])
        )
    passages = ended(stepped(Tracker(TrackerSettings()), first + second))
    assert [(p.time, p.duration_s) for p in passages] == [(0, 30), (40, 30)]
    assert passages[0].id != passages[1].id


def test_resampling_gain_and_dc_leave_the_result_alone():
    samples = scene(32, vessel(duration_s=32), rate_hz=32_000).samples()
    forms = [
        (samples, 32_000),
        (signal.resample_poly(samples, 3, 1), 96_000),
        (samples * 0.01, 32_000),
        (samples + 0.3, 32_000),
    ]
    results = [[(p.offset_s, p.duration_s, p.line_hz) for p in ended(tracked(*form))] for form in forms]
    assert results[0] and results == 4 * results[:1]


def test_a_passage_that_never_ends_is_marked_stationary_and_its_state_is_bounded():
    loop = envelopes(scene(60, vessel(duration_s=60, approach_db=0)).samples())
    tracker, sizes = Tracker(TrackerSettings(spectra=False, features=False, stationary_s=1000)), []
    for number in range(800):
        place = replace(loop[0].places[0], stream_s=5.0 * number, time=5.0 * number)
        output = list(tracker.step(replace(loop[number % len(loop)], time=place.time, places=[place])))
        assert all(p.stationary == (p.duration_s >= 1000) for p in only(Passage, output))
        sizes += [len(dumps(tracker.state))] if number % 20 == 0 else []
    assert max(sizes[20:]) < 1.05 * max(sizes[:20]) < 1e6
    (passage,) = ended(tracker.finish())
    assert passage.stationary and passage.duration_s == 4000


def test_a_tracker_that_begins_late_agrees_with_an_undisturbed_one_once_both_are_at_rest():
    passing = vessel(start_s=90, duration_s=60), vessel(3.3, 5, start_s=420, duration_s=50)
    sound = demodulated(scene(480, *passing, rate_hz=8000).samples(), 8000)
    early, late = Tracker(TrackerSettings()), Tracker(TrackerSettings())
    stepped(early, [message for message in sound if message.time < 120])
    to_come = (message for message in sound if message.time >= 120)
    for message in to_come:
        stepped(early, [message]), stepped(late, [message])
        if message.time >= 120 + Tracker.memory_s(early.settings) and early.at_rest() and late.at_rest():
            break
    rest = list(to_come)
    output = stepped(early, rest)
    assert len(ended(output)) == 1
    assert dumps(output) == dumps(stepped(late, rest))


NOISE = np.random.default_rng(0).normal(0, 0.05, 20 * RATE).astype(np.float32)


@pytest.mark.parametrize(
    ("samples", "level", "cause"),
    [
        (NOISE[: 2 * RATE], "error", "too short"),
        (NOISE[:3], "error", "too short"),
        (0 * NOISE, "error", "silent"),
        (np.nan * NOISE, "error", "NaN"),
        (np.where(np.arange(len(NOISE)) % RATE < 3000, np.inf, NOISE), "warning", "NaN"),
        (np.c_[NOISE, 0 * NOISE], "warning", "silent"),
    ],
)
def test_bad_sound_gets_one_notice_and_no_vessel(samples, level, cause):
    output = tracked(samples.astype(np.float32))
    (notice,) = only(Notice, output)
    assert (notice.level, notice.place) == (level, "a.wav, channel 1" if samples.ndim == 2 else "a.wav")
    assert cause in notice.text
    assert not only(Passage, output)
    assert bool(only(Effort, output)) == (level == "warning")


def test_a_channel_that_falls_silent_is_a_trouble_until_sound_returns():
    told = only(Notice, tracked(np.r_[NOISE, np.zeros(40 * RATE, np.float32), NOISE]))
    assert [(it.level, it.trouble, it.channels, it.time) for it in told] == [
        ("warning", "silent", (0,), 20),
        ("info", "silent", (0,), 60),
    ]


@pytest.mark.parametrize("rate_hz", [1000, 2205, 7999])
def test_sound_too_slow_for_a_propeller_still_counts_as_effort(rate_hz):
    output = tracked(np.r_[NOISE[: 10 * rate_hz], np.zeros(10 * rate_hz, np.float32), NOISE[: 7 * rate_hz]], rate_hz)
    assert [(type(it), it.time, it.duration_s) for it in output] == [(Effort, 0, 10), (Effort, 20, 7)]


def test_only_a_passage_that_the_end_of_the_sound_cuts_off_may_be_carried_on():
    samples = scene(150, vessel(duration_s=40)).samples()
    faded, cut_off = (ended(tracked(part))[0] for part in (samples, samples[: 60 * RATE]))
    assert (faded.hold_s, cut_off.hold_s) == (0, 90)
    assert cut_off.quiet_s == pytest.approx(60 - cut_off.duration_s)


@pytest.mark.parametrize("seed", range(6))
def test_any_scene_gives_whole_passages_within_the_recording(seed):
    rng = np.random.default_rng(seed)
    duration_s = rng.uniform(3, 70)
    wild = [
        vessel(
            rng.choice([0.6, 3, 45, 58]),
            int(rng.integers(3, 8)),
            seed=seed + number,
            start_s=rng.uniform(0, duration_s / 2),
            duration_s=rng.uniform(5, 80),
            snr_db=rng.uniform(-8, 35),
            speed_change=rng.uniform(-0.5, 0.6),
            change_s=rng.uniform(1, 40),
        )
        for number in range(rng.integers(1, 4))
    ]
    sounds = rng.choice(list(SOUNDS), rng.integers(3), replace=False).tolist()
    plain = vessel(7.7, 3, duration_s=duration_s, snr_db=38, depth=0.5)  # so that every scene has a passage to check
    passages = passages_in(
        scene(duration_s, plain, *wild, sounds=sounds, seed=seed, rate_hz=int(rng.choice([8000, 22050])), gain_db=-10)
    )
    assert passages
    for passage in passages:
        assert 0 <= passage.offset_s < passage.offset_s + passage.duration_s < duration_s + 0.01
        assert json.dumps(passage.record(), allow_nan=False)


def test_a_triggered_recorder_s_short_burst_is_no_error():
    envelope, gap = demodulated(NOISE[:RATE])
    burst = replace(envelope, places=[replace(envelope.places[0], offset_s=40.0)])
    assert not stepped(Tracker(TrackerSettings()), [burst, gap])
