import numpy as np
import pytest
from archives import NOON, RATE, cut, noise, record, stamp, write

from wakeline.formats.audio import Header, Start
from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.catalog import catalog
from wakeline.nodes.ingest.files import File, read_files
from wakeline.nodes.ingest.play import play
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice


def look(*paths, **sensors):
    sensors = {name: Sensor(**table) for name, table in sensors.items()}
    return catalog(read_files(paths, sensors), sensors)


def imagined(starts_s, length_s, rate=96000):
    """The streams of files that are named for the second in which they begin."""
    form = {"rate_hz": rate, "channels": 1, "frames": round(length_s * rate), "decoder": "pcm"}
    files = [File(Header(path=f"/{at}.wav", **form), Start(NOON + int(at), "name", "a")) for at in starts_s]
    return catalog(files, {}, look=False).streams


def sound(stream):
    return np.concatenate([it.samples for it in play(stream, 0, stream.stop, ends=True) if isinstance(it, Audio)])


def test_files_that_run_long_do_not_make_times_drift():
    (stream,) = imagined(300 * np.arange(5000), 300.03)
    assert [piece.time - NOON for piece in stream.pieces] == list(300 * np.arange(5000))


def test_files_of_no_whole_second_keep_their_true_times():
    starts_s = 299.7 * np.arange(2000)
    (stream,) = imagined(starts_s, 299.7)
    assert np.abs([piece.time - NOON for piece in stream.pieces] - starts_s).max() < 0.2


def test_one_missing_second_is_a_gap():
    first, second = imagined([0, 1, 3, 4], 1)
    assert (len(first.pieces), second.gap.time - NOON, second.gap.duration_s) == (2, 2, 1)
    assert len(imagined([0, 60, 120], 59)) == 3


def test_gaps_overlaps_and_rate_changes_are_kept_as_they_are(tmp_path):
    for seed, (at_s, rate) in enumerate([(0, RATE), (10, RATE), (100, RATE), (107, RATE), (117, 16000)]):
        record(tmp_path, noise(10, rate, seed=seed), at_s, rate=rate)
    streams = look(tmp_path).streams
    assert [stream.pieces[0].time - NOON for stream in streams] == [0, 100, 107, 117]
    assert [(it.gap.cause, it.gap.duration_s) for it in streams[1:]] == [
        ("gap", 80),
        ("overlap", 3),
        ("rate change", 0),
    ]


def test_seconds_that_a_recorder_writes_twice_are_played_once(tmp_path):
    samples = noise(20)
    record(tmp_path, samples[: 10 * RATE], 0)
    record(tmp_path, samples[round(7.25 * RATE) :], 7.25)
    (stream,) = look(tmp_path).streams
    np.testing.assert_array_equal(sound(stream), samples)
    assert stream.end - NOON == 20


@pytest.mark.parametrize(
    ("forms", "names"),
    [
        (["north_{}.wav", "south_{}.wav"], {"north", "south"}),
        (["{}_ID1.wav", "{}_ID2.wav"], {"ID1", "ID2"}),
        (["pier_{}_1.wav", "pier_{}_2.wav"], {"pier_1", "pier_2"}),
        (["a/2024-05/{}.WAV", "b/2024-05/{}.WAV"], {"a", "b"}),
        (["a/DATA/{}.wav", "b/DATA/{}.wav"], {"a/DATA", "b/DATA"}),
        (["север/2024年/05月/{}.wav", "南/05/{}.wav"], {"север", "南"}),
        (["1/channelA_{}.wav", "2/channelA_{}.wav"], {"1/channelA", "2/channelA"}),
    ],
)
def test_two_recorders_stay_apart(tmp_path, forms, names):
    for seed, form in enumerate(forms):
        for at_s in (0, 2):
            write(tmp_path / form.format(stamp(NOON + at_s)), noise(2, seed=seed))
    assert {(stream.sensor, len(stream.pieces)) for stream in look(tmp_path).streams} == {(name, 2) for name in names}


def test_one_recorder_is_followed_across_folders_formats_and_a_running_number(tmp_path):
    write(tmp_path / f"card1/pier_{stamp(NOON)}_0001.wav", noise(2))
    write(tmp_path / f"card2/pier_{stamp(NOON + 2)}_0002.FLAC", noise(2), format="FLAC")
    assert [(stream.sensor, stream.stop) for stream in look(tmp_path).streams] == [("pier", 4 * RATE)]


def test_files_with_no_clock_are_each_a_sensor(tmp_path):
    paths = [write(tmp_path / name, noise(1, seed=n)) for n, name in enumerate(["a/x.wav", "b/x.wav", "y.wav"])]
    streams = look(*paths).streams
    assert [(stream.sensor, stream.clock) for stream in streams] == [
        ("a/x.wav", False),
        ("b/x.wav", False),
        ("y", False),
    ]


@pytest.mark.linux("makes symbolic links")
def test_sidecars_links_and_copies_add_nothing(tmp_path):
    path = record(tmp_path, noise(2), 0, extension="flac")
    record(tmp_path, noise(2), 0)
    for name in (f"._{path.name}", "buoy.log.xml", "notes.txt"):
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "link.flac").symlink_to(path)
    found = look(tmp_path, path, tmp_path / "buoy.log.xml")
    assert [stream.stop for stream in found.streams] == [2 * RATE]
    assert [(it.place, it.text) for it in found.notices] == [(str(path), f"left out as a copy of {path.stem}.wav")]


def test_a_folder_with_no_recording_is_an_error(tmp_path):
    assert [(it.level, it.place) for it in look(tmp_path).notices] == [("error", tmp_path.as_posix())]


def test_the_sensors_file_chooses_channels_trims_the_deck_and_mends_the_clock(tmp_path):
    samples = noise(30, channels=3)
    cut(tmp_path, samples, [0, 10, 20, 30])
    table = {"channels": [2], "deployed": NOON + 8, "recovered": NOON + 21, "clock_error_s": [4, 4]}
    found = look(tmp_path, buoy=table, bouy={})
    (stream,) = found.streams
    assert (stream.channels, stream.pieces[0].time - NOON, stream.end - NOON) == ((2,), 8, 21)
    np.testing.assert_array_equal(sound(stream), samples[12 * RATE : 25 * RATE, 2:])
    assert [notice.place for notice in found.notices] == ["bouy"]


def test_the_sensors_file_can_name_a_recorder_and_say_how_it_writes_the_time(tmp_path):
    write(tmp_path / "n/010524-1400.wav", noise(1))
    write(tmp_path / "pier_010524-1200.wav", noise(1, seed=1))
    tables = {"north": {"files": "n/*", "timezone": "Europe/Oslo"}, "pier": {}}
    found = look(tmp_path, **{name: table | {"time_format": "%d%m%y-%H%M"} for name, table in tables.items()})
    assert {stream.sensor: stream.pieces[0].time for stream in found.streams} == {"north": NOON, "pier": NOON}


def test_a_channel_that_is_not_there_is_an_error(tmp_path):
    record(tmp_path, noise(1), 0)
    assert "channel 1, but its channels are 0 to 0" in look(tmp_path, buoy={"channels": 1}).notices[0].text


def test_a_file_of_zeros_within_a_stream_is_named(tmp_path):
    _, dead, _ = cut(tmp_path, noise(6) * np.repeat([1, 0, 0, 0, 0, 1], RATE)[:, None].astype("i2"), [0, 2, 4, 6])
    (stream,) = look(tmp_path).streams
    assert [it.place for it in play(stream, 0, stream.stop, ends=True) if isinstance(it, Notice)] == [dead.as_posix()]


def test_a_disk_that_goes_away_stops_the_job_rather_than_counting_as_done(tmp_path):
    path = record(tmp_path, noise(1), 0)
    (stream,) = look(tmp_path).streams
    path.unlink()
    with pytest.raises(InputError, match="can no longer be read"):
        sound(stream)
