import os
import struct

import numpy as np
import soundfile
from archives import NOON, chunk, wav

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.messages import Gap, Notice


def record(path, samples, written=1e9):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(hidden := path.with_name(f".{path.name}"), samples, 8000)
    os.utime(hidden, (written, written))
    hidden.replace(path)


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
