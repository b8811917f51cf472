import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from archives import NOON, RATE, audiomoth, broadcast, cut, noise, record, save, soundtrap_log, stamp, wav, write
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeline.nodes.messages.acoustic import Effort
from wakeline.nodes.store import Writer
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Record

SOUND = noise(30)
EDGES_S = [0, 10, 20, 30]
ALL = [("buoy", 0, 30)]


def copy(path, form):
    """Under a name in which {} stands for its time, in the format of that name."""
    return write(path.parent / form.format(path.stem[5:]), *soundfile.read(path, dtype="int16"))


COPIES = [
    "backup/buoy_{}.wav",
    "buoy_{} (1).wav",
    "buoy_{} - Copy.wav",
    "flac/2024/buoy_{}.flac",
    "aiff/north_{}Z.aiff",
    "a copy/{}.wav",
    "{}.x/no clock.wav",
]


@pytest.mark.parametrize("form", COPIES)
def test_a_copy_beside_the_original_counts_once_and_is_named(archive, form):
    copies = [copy(path, form) for path in cut(archive.folder, SOUND, EDGES_S)]
    notice = archive.look().notices[0]
    assert Path(notice.place) in copies and "left out as a copy of" in notice.text
    assert archive.hear() == ALL and archive.hear() == []


@pytest.mark.parametrize("form", COPIES)
def test_a_copy_is_known_when_its_original_has_gone(archive, form):
    paths = cut(archive.folder, SOUND, EDGES_S)
    assert archive.hear() == ALL
    for path in paths:
        copy(path, form)
        path.unlink()
    assert archive.hear() == []


def test_a_recorder_that_was_renamed_goes_on_as_the_same_sensor(archive):
    cut(archive.folder, SOUND, [0, 10, 20])
    archive.hear()
    shutil.rmtree(archive.folder)
    cut(archive.folder, SOUND, EDGES_S, recorder="north")
    assert archive.hear() == [("buoy", 20, 10)]


def test_two_incomplete_copies_of_a_card_make_one_recorder_even_with_no_name(archive):
    for folder, starts_s in {"card": (0, 10), "laptop": (10, 20)}.items():
        for at_s in starts_s:
            write(archive.folder / folder / f"{stamp(NOON + at_s)}.wav", SOUND[at_s * RATE :][: 10 * RATE])
    assert archive.hear() == [("card", 0, 30)]


def test_a_copy_that_lost_its_log_or_header_is_no_second_recording_at_another_time(archive):
    soundtrap_log(write(archive.folder / "z/5555.240501140000.wav", SOUND))
    write(archive.folder / "a/5555.240501140000.wav", SOUND)
    comment = audiomoth("Recorded at 07:00:00 01/05/2024 (UTC-5) by AudioMoth 24E144085F256163")
    save(archive.folder / "z/20240501_070000.WAV", wav(noise(10, seed=1), comment))
    write(archive.folder / "a/20240501_070000.flac", noise(10, seed=1))
    assert sorted(archive.hear()) == [("5555", 0, 30), ("AudioMoth 24E144085F256163", 0, 10)]


@pytest.mark.parametrize("part", [SOUND[: 12 * RATE], np.r_[SOUND[: 12 * RATE], 0 * SOUND[12 * RATE :]]], ids=range(2))
def test_the_fuller_of_two_copies_is_used(archive, part):
    record(archive.folder / "a", part, 0)
    record(archive.folder / "backup", SOUND, 0)
    np.testing.assert_array_equal(archive.samples(), SOUND)


def test_parts_that_were_cut_from_a_file_add_nothing(archive):
    record(archive.folder, SOUND, 0)
    cut(archive.folder / "cut", SOUND, [0, 7.5, 21.25, 30], recorder="clip")
    assert archive.hear() == ALL


def test_a_file_that_was_joined_from_heard_ones_goes_on_as_their_sensor(archive):
    cut(archive.folder, SOUND, [10, 20])
    archive.hear()
    record(archive.folder / "joined", SOUND, 0, recorder="all")
    assert archive.hear() == ALL and archive.hear() == []


@pytest.mark.parametrize(("extension", "subtype"), [("flac", "PCM_S8"), ("ogg", "VORBIS")])
def test_a_lossy_copy_beside_its_original_counts_once(archive, extension, subtype):
    path = record(archive.folder, SOUND[: 5 * RATE], 0)
    write(path.with_suffix(f".{extension}"), SOUND[: 5 * RATE], subtype=subtype)
    np.testing.assert_array_equal(archive.samples(), SOUND[: 5 * RATE])


@pytest.mark.parametrize(
    "names", [("buoy_{}.wav", "buoy_{}.flac"), ("buoy_3.9V_{}.wav", "buoy_4.1V_{}.wav"), ("north1.wav", "south1.wav")]
)
def test_two_recorders_that_only_a_detail_of_the_name_tells_apart_both_count(archive, names):
    for seed, name in enumerate(names):
        path = archive.folder / name.format(stamp(NOON))
        write(path, noise(5, seed=seed)) if "{}" in name else save(path, wav(noise(5, seed=seed), broadcast()))
    heard = archive.hear()
    assert [it[1:] for it in heard] == [(0, 5), (0, 5)] and heard[0][0] != heard[1][0] and archive.hear() == []


def test_the_same_samples_at_another_time_count(archive):
    for at_s in (0, 10, 3600):
        record(archive.folder, SOUND[: 10 * RATE], at_s)
        assert archive.hear() == [("buoy", at_s, 10)]


@pytest.mark.parametrize("names", [("a/buoy_{}", "b/buoy_{}"), ("buoy_{}", "buoy_{} (1)"), ("a/clip", "b/clip")])
@pytest.mark.parametrize("together", [True, False])
def test_recordings_that_only_begin_and_end_alike_both_count(archive, names, together):
    other = SOUND.copy()
    other[12 * RATE : 18 * RATE] += 1
    heard = []
    for name, samples in zip(names, (SOUND, other), strict=True):
        write(archive.folder / f"{name.format(stamp(NOON))}.wav", samples)
        heard += [] if together else archive.hear()
    heard += archive.hear()
    assert [it[1:] for it in heard] == [(0, 30), (0, 30)] and heard[0][0] != heard[1][0]


@pytest.mark.parametrize("unwritten_s", [(0, 30), (18, 30), (29.9, 30), (8, 16)])
@pytest.mark.parametrize("moved", [False, True])
def test_zeros_that_a_copy_fills_in_later_are_heard_then(archive, unwritten_s, moved):
    part = SOUND.copy()
    part[slice(*(round(it * RATE) for it in unwritten_s))] = 0
    path = record(archive.folder, part, 0)
    archive.hear()
    assert archive.hear() == []
    path.unlink()
    record(archive.folder / ("done" if moved else ""), SOUND, 0)
    ((sensor, start_s, length_s),) = archive.hear()
    assert sensor == "buoy" and unwritten_s[0] - 5 <= start_s <= unwritten_s[0] and start_s + length_s == 30
    assert archive.hear() == []


def test_a_path_that_a_recorder_uses_again_holds_new_sound(archive):
    for minute in range(3):
        comment = audiomoth(f"Recorded at 12:0{minute}:00 01/05/2024 (UTC) by AudioMoth 1", artist="")
        save(archive.folder / "latest.wav", wav(noise(5, seed=minute), comment))
        assert archive.hear() + archive.hear() == [("AudioMoth 1", 60 * minute, 5)]


def test_a_corrected_zone_is_refused_also_where_the_files_have_moved(archive):
    path = record(archive.folder, SOUND, 0)
    archive.hear()
    copy(path, "moved/north_{}.flac")
    path.unlink()
    with pytest.raises(InputError, match="timezone was None"):
        archive.look(**{"*": {"timezone": "UTC+2"}})


def test_recordings_that_cannot_be_read_are_named_unless_they_were_converted(archive):
    write(archive.folder / "wav/5555.240501120000.wav", SOUND)
    for name in ("5555.240501120000.sud", "5555.240501130000.sud", "S4A_20240501_120000.W4V", "OO.HYD.mseed"):
        save(archive.folder / name, b"x")
    errors = [it.text.rpartition("with ")[2] for it in archive.look().notices if it.level == "error"]
    assert errors == ["SoundTrap Host or PAMGuard", "ObsPy", "Wildlife Acoustics' Kaleidoscope"]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["buoy_{}.wav", *COPIES[:4]]), st.booleans()), max_size=8))
def test_however_files_come_and_go_each_second_is_heard_once(tmp_path_factory, new_archive, arrivals):
    archive, heard = new_archive(tmp_path_factory.mktemp("any")), []
    for number, form, removed in arrivals:
        path = write(archive.folder / form.format(stamp(NOON + number)), noise(1, seed=number))
        heard += archive.hear()
        if removed:
            path.unlink()
    seconds = [(sensor, start_s + it) for sensor, start_s, length_s in heard for it in range(round(length_s))]
    assert sorted(seconds) == [("buoy", number) for number in sorted({it[0] for it in arrivals})]


def add_format_1_row(out, path, sensor, time, frames):
    """The record that release 0.2.0 made of a whole file."""
    content = path.read_bytes()
    name = path.as_posix()
    fields = {"type": "file", "id": name, "state": "ended", "path": name, "file": name, "clock": True}
    fields |= {"rate_hz": RATE, "offset_s": 0.0, "duration_s": frames / RATE, "first": 0, "done": frames}
    fields |= {"bytes": len(content), "print": zlib.crc32(content[len(content) // 2 :][:4096])}
    with Writer(out) as writer:
        writer.add(Record(time=time, sensor=sensor, fields=fields | {"damage": None, "settings": {}}))
        writer.commit()


@pytest.mark.parametrize("form", ["buoy_{}.wav", "moved/buoy_{}.wav", "north_{}.wav", "flac/buoy_{}.flac"])
def test_a_store_of_format_1_goes_on(archive, form):
    old = record(archive.folder, SOUND[: 10 * RATE], 0)
    add_format_1_row(archive.out, old, "buoy", NOON, 10 * RATE)
    if copy(old, form) != old:
        old.unlink()
    record(archive.folder, SOUND[10 * RATE :], 10)
    assert archive.hear() == [("buoy", 10, 20)]


def test_what_format_1_read_in_another_way_is_not_heard_again(archive):
    soundtrap_log(dropped := write(archive.folder / "5555.240501120000.wav", SOUND), dropouts=[(10 * RATE, 30)])
    add_format_1_row(archive.out, dropped, "5555", NOON, len(SOUND))
    for seed, name in enumerate(
        ["a_20240501_120000_CEST", "b_20240501_120000+02", "A.1.20240501T120000Z", "A.2.20240501T120000Z"], 1
    ):
        path = write(archive.folder / f"{name}.wav", noise(5, seed=seed))
        add_format_1_row(archive.out, path, name[:3], NOON, 5 * RATE)
    for seed in (1, 2):
        write(archive.folder / f"A.{seed}.20240501T120005Z.wav", noise(5, seed=seed + 10))
    assert archive.hear() == [("A.1", 5, 5), ("A.2", 5, 5)]


def test_what_a_watched_folder_of_format_1_heard_is_known_by_its_effort(archive):
    cut(archive.folder, noise(40), [0, 10, 20, 30, 40])
    feed = {"kind": "feed", "folder": str(archive.folder), "sensor": None, "files": "*", "timezone": None}
    with Writer(archive.out) as writer:
        writer.add(Record(time=0, sensor="", fields={"type": "run", "start": "", "graph": {"nodes": {"audio": feed}}}))
        for at_s in (0, 20):
            writer.add(Effort(time=NOON + at_s, sensor="in", channel=0, clock=True, duration_s=10))
        writer.commit()
    with pytest.raises(InputError, match="timezone was UTC"):
        archive.look(**{"*": {"timezone": "UTC+2"}})
    assert archive.hear() == [("in", 10, 10), ("in", 30, 10)] and archive.hear() == []
