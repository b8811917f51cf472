from types import SimpleNamespace

import numpy as np
import pytest

from wakeline.formats.receiving import SET_BACK, SET_FORWARD, Break, Note
from wakeline.nodes.ingest.feeds.pace import SLEW
from wakeline.nodes.ingest.feeds.timeline import Timeline
from wakeline.nodes.ingest.feeds.transport import Block, FeedState
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Watermark

NOW = 1.7e9
SECOND = np.zeros((8000, 1), np.int16)


def play(arrivals, timeline=None, recording=False, **extras):
    """One second of sound at each of these times. Blocks that arrive together are a burst."""
    timeline, messages = timeline or Timeline(FeedState(), "buoy", 30), []
    for number, arrived in enumerate(arrivals):
        waited_s = arrived - arrivals[max(number - 1, 0)]
        burst = sum(later - arrived < 0.1 for later in arrivals[number : number + 40])
        block = Block(SECOND, 8000, arrived=NOW + arrived, waited_s=waited_s, **extras)
        ahead = SimpleNamespace(began=lambda it, burst=burst: it.arrived - burst, is_recording=lambda _: recording)
        messages += timeline.add(block, ahead)
    return [[message for message in messages if isinstance(message, kind)] for kind in (Audio, Gap, Note)]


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


def test_a_recording_that_outruns_the_clock_has_none_and_is_told_once():
    audio, gaps, notes = play(list(np.arange(1, 900) * 0.1), recording=True)
    assert (len(gaps), len(notes), audio[0].time, audio[-1].time) == (0, 1, 0, 898)
    assert not any(block.clock for block in audio)


@pytest.mark.parametrize(("live", "most_s"), [(None, 30), (True, 600)])
def test_a_feed_that_begins_to_outrun_the_clock_is_not_dated_far_into_the_future(live, most_s):
    arrivals = [*range(1, 100), *(100 + np.arange(800) * 0.11)]
    audio, gaps, _ = play(arrivals, live=live)
    assert [gap.cause for gap in gaps] == ["ahead of the clock"]
    assert all(block.time < NOW + arrived + most_s for block, arrived in zip(audio, arrivals, strict=True))
    assert audio[0].clock and not audio[-1].clock


def test_a_live_sender_gets_its_clock_once_it_has_sent_its_backlog():
    timeline = Timeline(FeedState(), "buoy", 30)
    play(list(np.arange(1, 500) * 0.01), timeline, recording=True)
    audio, gaps, _ = play(list(range(6, 200)), timeline)
    assert [gap.cause for gap in gaps] == ["caught up"]
    assert (audio[-1].clock, audio[-1].time) == (True, NOW + 198)


@pytest.mark.parametrize("live", [True, None])
def test_twice_the_samples_are_a_trouble_in_the_first_window(live):
    _, _, notes = play(list(np.arange(1, 64) * 0.5), recording=not live, live=live)
    assert [note.trouble for note in notes if "about 16," in note.text] == ["rate"]


def test_a_rate_that_is_right_again_ends_its_trouble():
    _, _, notes = play([*(np.arange(1, 100) * 0.5), *range(50, 150)], live=True)
    assert [(note.trouble, note.level) for note in notes] == [("rate", "warning"), ("rate", "info")]


@pytest.mark.parametrize(
    ("step_s", "cause", "missing_s"), [(-3600, SET_BACK, 0), (-3, SET_BACK, 0), (5, SET_FORWARD, 5)]
)
def test_times_follow_a_clock_that_is_set(step_s, cause, missing_s):
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    gaps = list(timeline.end(Break(cause)))
    audio, more, _ = play([3 + step_s, 4 + step_s], timeline)
    assert {gap.cause for gap in gaps + more} == {cause} and (gaps + more)[-1].duration_s == missing_s
    assert [block.time - NOW for block in audio] == [2 + step_s, 3 + step_s]


def test_a_clock_that_was_set_back_during_an_outage_is_followed_too():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    list(timeline.idle(NOW + 500, 498))
    audio, gaps, _ = play([100], timeline)
    assert ([gap.cause for gap in gaps], audio[0].time) == ([SET_BACK], NOW + 99)


def test_a_recording_takes_no_notice_of_the_clock():
    timeline = Timeline(FeedState(), "buoy", 30, start=NOW)
    play([1, 2], timeline)
    assert not list(timeline.end(Break(SET_BACK)))


def test_a_change_of_rate_begins_a_new_stream_with_no_time_missing():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    gap, audio = timeline.add(Block(SECOND, 16_000, arrived=NOW + 2.5), None)
    assert (gap.cause, gap.duration_s, audio.time, audio.first) == ("rate change", 0, NOW + 2, 0)


def test_silence_ends_the_stream_and_sound_never_comes_before_a_watermark():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    assert [(type(message), message.time) for message in timeline.idle(NOW + 12, 10)] == [(Watermark, NOW + 2)]
    gap, mark = timeline.idle(NOW + 102, 100)
    audio, gaps, _ = play([103] * 40, timeline)
    assert (gap.cause, gap.time, mark.time, audio[0].time) == ("silent", NOW + 2, NOW + 72, NOW + 72)
    assert [(gap.time, gap.duration_s) for gap in gaps] == [(NOW + 2, 70)]


def test_a_run_that_ends_while_the_feed_is_down_accounts_for_that_time():
    timeline = Timeline(FeedState(), "buoy", 30)
    play([1, 2], timeline)
    gaps = [*timeline.end(Break("disconnected")), *timeline.finish(NOW + 50, stopped=True)]
    assert [(gap.cause, gap.time - NOW, gap.duration_s) for gap in gaps] == [
        ("disconnected", 2, 0),
        ("disconnected", 2, 48),
    ]


def test_a_feed_with_times_of_its_own_promises_nothing_by_the_clock():
    assert [mark.time for mark in Timeline(FeedState(), "buoy", 30, timed=True).idle(NOW, 100)] == [0]
