import os
import struct
import sys

import numpy as np
import pytest
import soundfile
from archives import NOON, RATE, aged, chunk, contents, cut, noise, save, stamp, voyage, wav

from wakeline import analyze
from wakeline.jobs.acoustic import Analysis
from wakeline.jobs.live import live_graph
from wakeline.nodes.ingest.feeds.transport import FeedState, FolderPlace
from wakeline.nodes.ingest.play import play_piece
from wakeline.nodes.messages.acoustic import Audio, Effort
from wakeline.nodes.store import Writer
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Notice, Record
from wakeline.pipeline.run import Run


def record(path, samples, written=1e9):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(hidden := path.with_name(f".{path.name}"), samples, 8000)
    os.utime(hidden, (written, written))
    hidden.replace(path)


@pytest.mark.linux("makes symbolic links")
def test_files_join_by_their_times_and_a_bad_one_is_told(sound, tmp_path, listen):
    record(tmp_path / "a" / "MARS_20240501_120000.wav", sound)
    record(tmp_path / "b" / "MARS_20240501_120002.FLAC", sound)
    (tmp_path / "MARS_20240501_120004.wav").touch()
    os.utime(tmp_path / "MARS_20240501_120004.wav", (1e9, 1e9))
    (tmp_path / "MARS_20240501_120006.wav").symlink_to("MARS_20240501_120006.wav")
    record(tmp_path / "MARS_20240501_120010.wav", sound)
    record(tmp_path / "clips" / "of a store.wav", sound)
    (tmp_path / "results.sqlite").touch()
    feed = listen(folder=tmp_path, once=True).to_the_end()
    assert [(audio.time - NOON, audio.first) for audio in feed.of(Audio)] == [(0, 0), (2, 16_000), (10, 0)]
    assert [(gap.time - NOON, gap.duration_s) for gap in feed.of(Gap)] == [(4, 6), (12, 0)]
    empty, loop = sorted(notice.text for notice in feed.of(Notice))
    assert "120004.wav: it is empty" in empty and "120006.wav: " in loop


@pytest.mark.skipif(sys.platform == "win32", reason="it replaces a file that the feed has open, which Windows refuses")
def test_a_growing_file_is_followed_and_a_restart_repeats_nothing(sound, tmp_path, listen):
    path = tmp_path / "MARS_20240501_120000.wav"
    record(path, sound[:4000])
    first = listen(folder=tmp_path).until(lambda feed: feed.frames == 4000)
    record(path, sound[:6000])
    first.until(lambda feed: feed.frames == 6000).node.close()
    record(path, sound)
    record(tmp_path / "MARS_20240501_120002.wav", sound)
    second = listen(folder=tmp_path, once=True, state=loads(dumps(first.node.state))).to_the_end()
    np.testing.assert_array_equal(np.concatenate([first.samples, second.samples]), np.tile(sound, (2, 1)))
    assert first.causes == []
    assert second.of(Audio)[0].time == NOON + 0.75


def test_files_with_no_time_in_their_names_are_dated_by_when_they_were_written(sound, tmp_path, listen):
    for number, written in ((9, NOON + 2), (10, NOON + 4.2), (11, NOON + 60)):
        record(tmp_path / f"live{number}.wav", sound + number, written)
    feed = listen(folder=tmp_path, once=True).to_the_end()
    assert [(round(audio.time - NOON), audio.first) for audio in feed.of(Audio)] == [(0, 0), (2, 16_000), (58, 0)]


def test_the_clock_error_is_taken_off_and_sound_out_of_the_water_is_left_out(sound, tmp_path, listen):
    for second in (10, 12, 14, 16):
        record(tmp_path / f"MARS_20240501_1200{second}.wav", sound)
    water = {"deployed": NOON + 2.5, "recovered": NOON + 5, "clock_error_s": (10, 10)}
    feed = listen(folder=tmp_path, once=True, **water).to_the_end()
    np.testing.assert_array_equal(feed.samples, np.tile(sound, (2, 1))[4000:24_000])
    assert [(audio.time - NOON, audio.offset_s) for audio in feed.of(Audio)] == [(2.5, 0.5), (4, 0)]
    assert feed.of(Gap)[0].time == NOON + 5


def test_each_duty_cycle_in_a_file_has_its_own_time(sound, tmp_path, listen):
    cycles = [(0, 0, 32_000), (0, 1, 16_000), (15, 0, 16_000)]
    table = b"".join(struct.pack("<6BHII16x", 24, 5, 1, 12, minute, second, 0, 0, n) for minute, second, n in cycles)
    (path := tmp_path / "SITE_240501_120000.x.wav").write_bytes(wav(sound, chunk(b"harp", bytes(56) + table)))
    os.utime(path, (1e9, 1e9))
    feed = listen(folder=tmp_path, once=True).to_the_end()
    np.testing.assert_array_equal(feed.samples, sound)
    assert [(it.time - NOON, it.first, it.offset_s) for it in feed.of(Audio)] == [
        (0, 0, 0),
        (1, 8000, 1),
        (900, 0, 1.5),
    ]
    assert [(gap.time - NOON, gap.duration_s) for gap in feed.of(Gap)] == [(1.5, 898.5), (900.5, 0)]


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr("wakeline.nodes.ingest.feeds.watch.arrivals.QUIET_S", 0.05)
    monkeypatch.setattr("wakeline.formats.folders.SHORTEST_REST_S", 0.0)


def name(at_s):
    return f"buoy_{stamp(NOON + at_s)}.wav"


def for_a_while(feed, turns=6):
    count = len(feed.heard)
    return feed.until(lambda _: len(feed.heard) > count + turns)


def test_files_that_are_moved_copied_or_renamed_are_not_heard_again(hasty, tmp_path, listen):
    samples = noise(6)
    first, second, _ = map(aged, cut(tmp_path, samples, [0, 2, 4, 4.5]))
    feed = listen(folder=tmp_path).until(lambda feed: feed.frames == 4.5 * RATE)
    (tmp_path / "done").mkdir()
    first.rename(tmp_path / "done" / first.name)
    soundfile.write(tmp_path / f"north{second.stem[4:]}.flac", samples[2 * RATE : 4 * RATE], RATE)
    second.unlink()
    for_a_while(feed)
    save(tmp_path / name(4), wav(samples[4 * RATE :]))
    for_a_while(feed.until(lambda feed: feed.frames >= len(samples)))
    np.testing.assert_array_equal(feed.samples, samples)
    assert feed.causes == []


@pytest.mark.parametrize("preallocated", [False, True])
def test_a_newer_file_waits_for_an_upload_that_has_paused(hasty, tmp_path, listen, preallocated):
    samples = noise(6)
    whole = wav(samples[: 3 * RATE])
    (tmp_path / name(0)).write_bytes(whole[:20_000].ljust(len(whole) * preallocated, b"\0"))
    save(tmp_path / name(3), wav(samples[3 * RATE :]))
    feed = for_a_while(listen(folder=tmp_path))
    (tmp_path / name(0)).write_bytes(whole)
    np.testing.assert_array_equal(feed.until(lambda feed: feed.frames >= len(samples)).samples, samples)
    assert feed.causes == []


@pytest.mark.linux("makes symbolic links")
def test_each_recorder_in_a_folder_is_a_sensor_and_the_first_has_the_feeds_name(tmp_path, listen):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/linked").symlink_to(tmp_path / "disk")
    for seed, folder in enumerate(["in/$2 site", "disk"]):
        for at_s in (0, 2):
            save(tmp_path / folder / name(at_s), wav(noise(2, seed=at_s + seed)))
    save(tmp_path / "in/5555.240501120000.sud", b"x")
    feed = listen(folder=tmp_path / "in", once=True).to_the_end()
    heard = {(audio.sensor, audio.first) for audio in feed.of(Audio)}
    assert heard == {(sensor, first) for sensor in ("in", "linked/buoy") for first in (0, 2 * RATE)}
    raw, other = feed.of(Notice)
    assert "SoundTrap Host" in raw.text and "another recorder" in other.text


def test_the_tracks_of_a_take_are_channels(tmp_path, listen):
    samples = noise(2, channels=2)
    for track in (0, 1):
        save(tmp_path / f"ch{track}_{name(0)}", wav(samples[:, [track]]))
    np.testing.assert_array_equal(listen(folder=tmp_path, once=True).to_the_end().samples, samples)


def test_a_bookmark_of_format_1_is_gone_on_from(tmp_path, listen):
    paths = [aged(path) for path in cut(tmp_path, noise(15), [0, 5, 10, 15])]
    order = NOON + 5, len(str(paths[1])), paths[1].as_posix()
    place = FolderPlace(order=order, start=NOON + 5, frames=3 * RATE, end=NOON + 8, recorder="buoy")
    feed = listen(folder=tmp_path, once=True, state=FeedState(time=NOON + 8, bookmark=place)).to_the_end()
    np.testing.assert_array_equal(feed.samples, noise(15)[8 * RATE :])


def test_a_folder_that_falls_silent_says_so_and_ends_its_stream(tmp_path, listen):
    save(tmp_path / name(0), wav(noise(2)))
    feed = listen(folder=tmp_path, timeout_s=0.2).until(lambda feed: feed.frames and feed.causes)
    save(tmp_path / name(60), wav(noise(2)))
    feed.told("arriving")
    assert [(gap.cause, gap.time - NOON, gap.duration_s) for gap in feed.of(Gap)] == [
        ("silent", 2, 0),
        ("between files", 2, 58),
    ]


# A vessel is heard from 100 s to 300 s.
THIRDS_S = {0: 150, 150: 250, 250: 420}


def arrive(folder, at_s, samples=None):
    samples = voyage()[at_s * RATE : THIRDS_S[at_s] * RATE] if samples is None else samples
    return save(folder / "in" / name(at_s), wav(samples.reshape(-1, 1)))


def station(folder, **feed):
    graph = live_graph({"folder": folder / "in", "once": True} | feed, Analysis(out=folder / "out"))
    return Run(graph, direct=True, checkpoints=folder / "out/checkpoints")


def listen_once(folder, **feed):
    return list(station(folder, **feed))


@pytest.fixture(scope="module")
def in_order(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in order")
    for at_s in THIRDS_S:
        arrive(folder, at_s)
    listen_once(folder)
    return contents(folder / "out")


def assert_as_if_in_order(folder, in_order):
    found = contents(folder / "out")
    ((passage,), (wanted,)) = found["passages"], in_order["passages"]
    assert passage["time"] == pytest.approx(wanted["time"], abs=10)
    assert passage["duration_s"] == pytest.approx(wanted["duration_s"], abs=10)
    assert ([it["duration_s"] for it in found["effort"]], found["gap"]) == ([420], [])
    levels = [[(it["duration_s"], round(it["broadband_db"], 1)) for it in each["levels"]] for each in (found, in_order)]
    assert levels[0] == levels[1]


@pytest.mark.parametrize("steps", ["0 150 250", "0 250 150", "250 150 0", "analyze:0 150 250", "150 analyze:0 250"])
def test_a_vessel_is_one_passage_in_whatever_order_its_files_come(tmp_path, in_order, steps):
    for command, _, at_s in (step.rpartition(":") for step in steps.split()):
        arrive(tmp_path, int(at_s))
        analyze(tmp_path / "in", out=tmp_path / "out") if command else listen_once(tmp_path)
    assert_as_if_in_order(tmp_path, in_order)
    assert listen_once(tmp_path) == [] and analyze(tmp_path / "in", out=tmp_path / "out") == []


def test_a_file_that_comes_late_while_the_feed_runs_joins_its_neighbours(tmp_path, in_order):
    arrive(tmp_path, 0), arrive(tmp_path, 250)
    with station(tmp_path, once=False) as run:
        for message in run:
            if message.fields["duration_s"] > 150:
                run.stop()
            elif not (tmp_path / "in" / name(150)).exists():
                arrive(tmp_path, 150)
    assert_as_if_in_order(tmp_path, in_order)


def test_a_feed_that_is_stopped_while_it_judges_a_join_again_loses_nothing(tmp_path, in_order, monkeypatch):
    def stopping(*span):
        run.stop()
        return play_piece(*span)

    arrive(tmp_path, 0), arrive(tmp_path, 250)
    listen_once(tmp_path)
    arrive(tmp_path, 150)
    with monkeypatch.context() as patch, station(tmp_path) as run:
        patch.setattr("wakeline.nodes.ingest.feeds.watch.player.play_piece", stopping)
        list(run)
    assert len(contents(tmp_path / "out")["effort"]) == 2
    listen_once(tmp_path)
    assert_as_if_in_order(tmp_path, in_order)


def test_a_copy_that_was_part_written_is_heard_when_it_is_whole(tmp_path, in_order):
    arrive(tmp_path, 0), arrive(tmp_path, 250)
    arrive(tmp_path, 150, voyage()[150 * RATE : 250 * RATE] * (np.arange(100 * RATE) < 40 * RATE))
    listen_once(tmp_path)
    arrive(tmp_path, 150)
    listen_once(tmp_path)
    assert_as_if_in_order(tmp_path, in_order)


def test_a_file_from_the_future_holds_up_nothing(tmp_path):
    save(tmp_path / "in/buoy_20990101_000000.wav", wav(noise(10)))
    listen_once(tmp_path)
    for at_s in THIRDS_S:
        arrive(tmp_path, at_s)
    listen_once(tmp_path)
    found = contents(tmp_path / "out")
    assert (len(found["passages"]), [it["duration_s"] for it in found["effort"]]) == (1, [420, 10])


def test_a_passage_that_was_over_before_a_restart_is_left_alone(tmp_path):
    arrive(tmp_path, 0, voyage()[: 345 * RATE])
    listen_once(tmp_path)
    before = contents(tmp_path / "out")["passages"]
    save(tmp_path / "in" / name(345), wav(voyage()[345 * RATE : 400 * RATE].reshape(-1, 1)))
    assert listen_once(tmp_path) == [] and contents(tmp_path / "out")["passages"] == before != []


@pytest.mark.parametrize("change", [{"timezone": "UTC+2"}, {"clock_error_s": (60, 60)}, {"time_format": "%Y%d%m"}])
def test_a_change_that_would_move_the_stored_sound_is_refused(tmp_path, change):
    save(tmp_path / "in" / name(0), wav(noise(10)))
    listen_once(tmp_path)
    listen_once(tmp_path, timezone="UTC")
    with pytest.raises(InputError, match=f"{next(iter(change))} was"):
        listen_once(tmp_path, **change)
    assert [it["duration_s"] for it in contents(tmp_path / "out")["effort"]] == [10]


def test_another_name_for_the_sensor_applies_to_new_sound_only(tmp_path):
    for at_s, sensor in [(0, "old"), (10, "new"), (20, "new")]:
        save(tmp_path / "in" / name(at_s), wav(noise(10, seed=at_s)))
        listen_once(tmp_path, sensor=sensor)
    effort = {(it["sensor"], it["duration_s"]) for it in contents(tmp_path / "out")["effort"]}
    assert effort == {("old", 10), ("new", 20)}


def test_a_store_of_format_1_keeps_the_feeds_name_when_its_files_have_gone(tmp_path):
    feed = {"kind": "feed", "folder": str(tmp_path / "in"), "sensor": None, "files": "*"}
    with Writer(tmp_path / "out") as writer:
        writer.add(Record(time=0, sensor="", fields={"type": "run", "start": "", "graph": {"nodes": {"audio": feed}}}))
        writer.add(Effort(time=NOON, sensor="in", channel=0, clock=True, duration_s=10))
        writer.commit()
    save(tmp_path / "in" / name(10), wav(noise(10)))
    listen_once(tmp_path)
    assert [(it["sensor"], it["duration_s"]) for it in contents(tmp_path / "out")["effort"]] == [("in", 20)]
