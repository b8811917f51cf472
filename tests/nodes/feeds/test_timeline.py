import numpy as np
import pytest

from wakeline.nodes.feeds.timeline import SLEW, Timeline
from wakeline.nodes.feeds.transport import Block, Break, FeedState
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Notice, Watermark

NOW = 1.7e9
SECOND = np.zeros((8000, 1), np.int16)


def play(arrivals, timeline=None, **extras):
    """One second of sound at each of these times. Blocks that arrive together are a burst."""
    timeline, messages = timeline or Timeline(FeedState(), "buoy", 30), []
    for number, arrived in enumerate(arrivals):
        waited_s = arrived - arrivals[max(number - 1, 0)]
        burst = sum(later - arrived < 0.1 for later in arrivals[number : number + 40])
        block = Block(SECOND, 8000, arrived=NOW + arrived, waited_s=waited_s, **extras)
        messages += timeline.add(block, lambda block, burst=burst: block.arrived - burst)
    return [[message for message in messages if isinstance(message, kind)] for kind in (Audio, Gap, Notice)]


@pytest.mark.parametrize("error", [-300e-6, 300e-6])
def test_a_senders_drift_is_followed_without_a_jump(error):
    true = np.arange(1, 7201) * (1 + error)
    audio, gaps, notices = play(list(true + np.random.default_rng(0).exponential(0.03, len(true))))
    times = np.array([block.time for block in audio]) - NOW
    assert not gaps and not notices
    assert np.abs(times + 1 - true)[300:].max() < 0.03
    assert np.abs(np.diff(times) - 1).max() < SLEW + 1e-6


def test_a_pause_that_is_never_made_up_is_a_gap_where_it_happened():
    audio, gaps, _ = play([1, 2, 3, 7, 8])
    assert [(gap.cause, gap.time - NOW, gap.duration_s) for gap in gaps] == [("stalled", 3, 3)]
    assert [(block.time - NOW, block.first) for block in audio[3:]] == [(6, 0), (7, 8000)]


@pytest.mark.parametrize("arrivals", [[1, 2, 3, 7, 7, 7, 7, 8], [10] * 10 + [24] * 10 + [29] * 10 + [43] * 10])
def test_a_slow_link_or_a_sender_of_bursts_leaves_no_gap(arrivals):
    audio, gaps, _ = play(arrivals)
    assert not gaps
    assert audio[0].time == NOW


def test_a_wrong_rate_is_told_with_the_true_one_and_time_does_not_fall_behind():
    audio, gaps, notices = play(list(np.arange(1, 600) * 1.25))
    assert "about 6,4" in notices[0].text
    assert {gap.cause for gap in gaps} == {"behind the clock"}
    assert NOW + 600 * 1.25 - audio[-1].time < 60


def test_a_pipe_that_was_kept_waiting_has_no_gap():
    assert play(list(np.arange(1, 300) * 2.0), held=True)[1] == []


def test_a_recording_that_outruns_the_clock_keeps_its_own_pace_and_is_told_once():
    audio, gaps, notices = play(list(np.arange(1, 900) * 0.11))
    assert (len(gaps), len(notices), audio[-1].time - audio[0].time) == (0, 1, 898)


def test_a_change_of_rate_begins_a_new_stream_with_no_time_missing():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    gap, audio = timeline.add(Block(SECOND, 16_000, arrived=NOW + 2.5), None)
    assert (gap.cause, gap.duration_s, audio.time, audio.first) == ("rate change", 0, NOW + 2, 0)


def test_silence_ends_the_stream_and_sound_never_comes_before_a_watermark():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    assert [(type(message), message.time) for message in timeline.idle(NOW + 12, 10)] == [(Watermark, NOW + 2)]
    _, gap, mark = timeline.idle(NOW + 102, 100)
    audio, gaps, _ = play([103] * 40, timeline)
    assert (gap.cause, gap.time, mark.time, audio[0].time) == ("silent", NOW + 2, NOW + 72, NOW + 72)
    assert [(gap.time, gap.duration_s) for gap in gaps] == [(NOW + 2, 70)]


def test_a_run_that_ends_while_the_feed_is_down_accounts_for_that_time():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    gaps = [*timeline.end(Break("disconnected")), *timeline.finish(NOW + 50)]
    assert [(gap.cause, gap.time - NOW, gap.duration_s) for gap in gaps] == [
        ("disconnected", 2, 0),
        ("disconnected", 2, 48),
    ]


def test_a_feed_with_times_of_its_own_promises_nothing_by_the_clock():
    assert [mark.time for mark in Timeline(FeedState(), "buoy", 30, timed=True).idle(NOW, 100)] == [0]
