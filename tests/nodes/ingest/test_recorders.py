"""Recorders' habits, from their files to the samples and times that are played."""

import numpy as np
import pytest
from archives import NOON, RATE, audiomoth, broadcast, harp, noise, record, save, soundtrap_log, stamp, wav, write

from wakeline.formats.audio import read_channel, read_samples
from wakeline.jobs.archive.survey import survey

SOUND = noise(30)


def seconds(first_s, last_s):
    return SOUND[round(first_s * RATE) : round(last_s * RATE)]


@pytest.mark.parametrize("version", [b"\0", b"1", b"\2", b"2"])
def test_each_row_of_a_harp_file_has_its_own_time_rate_and_gain(archive, version):
    samples = noise(6, channels=4)
    table = harp([(0, 2 * RATE, 4000, 1), (4, 2 * RATE, 4000, 4), (900, 2 * RATE, 16000, 1)], 4, version)
    save(archive.folder / "SITE_240501_120000.x.wav", wav(samples, table, rate=100_000))
    assert archive.hear() == [("SITE", 0, 8), ("SITE", 900, 1)] and archive.hear() == []
    loud = archive.look().streams[0].pieces[1]
    (block,) = read_samples(loud.header, loud.offset, loud.offset + 100)
    np.testing.assert_array_equal(block * 32768 * 4, samples[2 * RATE :][:100])


@pytest.mark.parametrize("kind", ["cut out", "filled", "filled, and counted without the zeros", "resampled"])
def test_a_soundtraps_dropouts_keep_later_sound_at_its_time(archive, kind):
    filled = "filled" in kind
    parts = [
        seconds(0, 5),
        0 * seconds(5, 15)[: filled * RATE**2],
        seconds(15, 20),
        0 * seconds(20, 27)[: filled * RATE**2],
    ]
    path = write(archive.folder / "5555.240501120000.wav", np.concatenate([*parts, seconds(27, 30)]))
    rate = 96000 if kind == "resampled" else RATE
    soundtrap_log(path, dropouts=[(5 * rate, 10), ((20 if kind == "filled" else 10) * rate, 7)], rate=rate)
    assert archive.hear() == [("5555", 0, 5), ("5555", 15, 5), ("5555", 27, 3)] and archive.hear() == []


@pytest.mark.parametrize("filled", [False, True])
def test_a_short_dropout_is_missing_samples_in_one_stream(archive, filled):
    parts = [seconds(0, 5), 0 * seconds(5, 6.5)[: filled * RATE**2], seconds(6.5, 30)]
    soundtrap_log(write(archive.folder / "5555.240501120000.wav", np.concatenate(parts)), dropouts=[(5 * RATE, 1.5)])
    np.testing.assert_array_equal(archive.samples(), np.r_[parts[0], np.nan * seconds(5, 6.5), parts[2]])
    (sensor,) = (it for it in survey([archive.folder], {}) if it["type"] == "sensor")
    assert (sensor["effort_s"], sensor["gaps"]) == (28.5, 0)
    assert archive.hear() == [("5555", 0, 30)] and archive.hear() == []


@pytest.mark.parametrize("name", ["20240501_120000T.WAV", "renamed.wav", "AudioMoth 1_20240501_120000T.flac"])
def test_a_triggered_audiomoths_sound_lies_after_the_quiet_that_it_skipped(archive, name):
    def skipped(length_s):
        blocks = length_s * RATE // 256
        return np.array([*(1 if blocks >> bit & 1 else -1 for bit in range(32)), *[0] * 224], np.int16)[:, None]

    comment = audiomoth("Recorded at 12:00:00 01/05/2024 (UTC) by AudioMoth 1. Amplitude threshold was 10%", artist="")
    # With the usual header, the first multiple of 512 bytes lies 12 samples in.
    parts = [0 * SOUND[:12], skipped(48), seconds(0, 8), skipped(400), seconds(8, 16), skipped(16)]
    path, samples = archive.folder / name, np.concatenate(parts)
    write(path, samples) if path.suffix == ".flac" else save(path, wav(samples, comment))
    assert archive.hear() == [("AudioMoth 1", 48, 8), ("AudioMoth 1", 456, 8)]


def with_tones(hz, each_s, after_s=0.0, amplitude=20000):
    phase = 2 * np.pi * np.cumsum(np.repeat(hz, round(each_s * RATE))) / RATE
    samples = SOUND // 10 + 500
    samples[round(after_s * RATE) :, 0][: len(phase)] += (amplitude * np.sin(phase)).astype(np.int16)
    return samples


@pytest.mark.parametrize(
    ("samples", "silenced_s"),
    [
        (with_tones([1000, 2000, 3000], 1), 4),
        (with_tones(np.arange(500, 3500, 250), 0.2, after_s=0.3, amplitude=3000), 3),
        (with_tones([1000, 0, 1000, 0, 2000], 0.5), 3),
        (with_tones([1000], 8.5), 9),
        (with_tones([1000], 30), 0),
        (with_tones([1000], 3, after_s=5), 0),
        (with_tones([50], 3), 0),
    ],
    ids=["three", "a scale", "with pauses", "long", "throughout", "later", "hum"],
)
def test_opening_tones_count_as_no_sound_and_others_do(archive, samples, silenced_s):
    record(archive.folder, samples, 0)
    np.testing.assert_array_equal(archive.samples(), samples * (np.arange(len(samples)) >= silenced_s * RATE)[:, None])


@pytest.mark.parametrize(
    ("form", "tracks", "extra", "sensor"),
    [
        ("TAKE0001_Tr{}.WAV", "1 2 10", broadcast(), "Deck"),
        ("T001_{}.WAV", "1 2 3", broadcast(), "Deck"),
        ("ZOOM0001_Tr{}.WAV", "1 2 LR", b"", "ZOOM0001"),
        ("TASCAM_0001S{}.wav", "1 2 3", broadcast(), "Deck"),
        ("Scene 4_{}.wav", "Bow Mic2 Stern", broadcast(), "Deck"),
        ("AMAR173.{}.20240501T120000Z.wav", "1 2 3", b"", "AMAR173"),
        ("channel{}_2024-05-01_12-00-00.wav", "A B C", b"", "in"),
        ("pier_20240501_120000_ch{}.wav", "00 01 02", b"", "pier"),
        ("pier_CH-{}_20240501_120000.wav", "1 2 3", b"", "pier"),
    ],
    ids=range(9),
)
def test_the_files_of_a_take_are_its_channels(archive, form, tracks, extra, sensor):
    samples = noise(3, channels=3)
    for channel, (track, spare) in enumerate(zip(tracks.split(), (230, 0, 3), strict=True)):
        path = save(archive.folder / form.format(track), wav(np.r_[samples[:, [channel]], SOUND[:spare]], extra))
    np.testing.assert_array_equal(archive.samples(), samples)
    first = archive.look().streams[0].pieces[0].header.path
    assert read_channel(first, 2)[0].path == path.as_posix()
    assert archive.hear() == [(sensor, 0, 3)] and archive.hear() == []


def write_take(folder, at_s, tracks=(1, 2, 3), form="pier_ch{}_{}.wav"):
    samples = noise(2, channels=4, seed=at_s)
    return [write(folder / form.format(track, stamp(NOON + at_s)), samples[:, track - 1]) for track in tracks]


def test_a_track_that_is_missing_keeps_its_channel_and_is_heard_when_it_comes(archive):
    write_take(archive.folder, 0)
    second, third = write_take(archive.folder, 2, [2, 3])
    np.testing.assert_array_equal(archive.samples()[2 * RATE :], noise(2, channels=4, seed=2)[:, :3] * [0, 1, 1])
    assert archive.hear() == [("pier", 0, 4)]
    assert [read_channel(str(second), channel)[0].path for channel in (1, 2)] == [second.as_posix(), third.as_posix()]
    write_take(archive.folder, 2, [1])
    assert archive.hear() == [("pier", 2, 2)] and archive.hear() == []


def test_a_track_that_was_cut_short_stays_a_channel_and_its_rest_is_heard_later(archive):
    samples = noise(20, channels=2)
    _, second = (write(archive.folder / f"ch{it}_{stamp(NOON)}.flac", samples[:, it]) for it in (0, 1))
    whole = second.read_bytes()
    second.write_bytes(whole[: len(whole) // 2])
    played = archive.samples()
    np.testing.assert_array_equal(played[:, 0], samples[:, 0])
    assert (played[: 9 * RATE] == samples[: 9 * RATE]).all() and not played[11 * RATE :, 1].any()
    assert archive.hear() == [("in", 0, 20)]
    second.write_bytes(whole)
    ((_, start_s, length_s),) = archive.hear()
    assert 5 <= start_s <= 10 and start_s + length_s == 20


def test_two_files_that_claim_one_track_both_count(archive):
    write_take(archive.folder, 0, [1, 2])
    write_take(archive.folder, 0, [3], form="pier_TR2_{1}.wav")
    assert sum(len(stream.channels) for stream in archive.look().streams) == 3


def test_a_further_track_of_a_take_that_was_heard_is_a_sensor_of_its_own(archive):
    write_take(archive.folder, 0)
    archive.hear()
    write_take(archive.folder, 0, [4])
    assert archive.hear() == [("pier_ch4", 0, 2)] and archive.hear() == []


@pytest.mark.parametrize("tracks", [(1, 2, 3), (2,), (2, 3)])
@pytest.mark.parametrize("form", ["backup/pier_ch{}_{}.flac", "pier_ch{}_{} (1).wav"])
def test_a_copy_of_a_take_or_of_some_of_its_tracks_counts_once(archive, tracks, form):
    write_take(archive.folder, 0)
    write_take(archive.folder, 0, tracks, form)
    assert archive.hear() == [("pier", 0, 2)] and archive.hear() == []


@pytest.mark.parametrize(("form", "lengths_s"), [("Track {}", (2, 2)), ("ship.{}", (2, 2)), ("ship_tr{}", (2, 3))])
def test_numbered_clips_with_no_clock_are_no_take(archive, form, lengths_s):
    for number, length_s in enumerate(lengths_s):
        write(archive.folder / f"{form.format(number)}.wav", noise(length_s, seed=number))
    assert [sensor for sensor, _, _ in archive.hear()] == [form.format(0), form.format(1)]


def test_the_sensors_file_can_join_numbered_files_or_keep_tracks_apart(archive):
    write_take(archive.folder, 0, form="bow_{}_{}.wav")
    write_take(archive.folder, 10, [1, 2])
    found = archive.look(array={"files": "bow_*"}, pier_ch1={}, pier_ch2={})
    assert {it.sensor: len(it.channels) for it in found.streams} == {"array": 3, "pier_ch1": 1, "pier_ch2": 1}


@pytest.mark.parametrize("table", ["bow", "*"])
@pytest.mark.parametrize("form", ["bow_{}_{}.wav", "bow_{1}_{0}.wav"])
def test_numbered_files_of_an_array_are_its_channels_and_must_be_as_many_as_its_elements(archive, table, form):
    write_take(archive.folder, 0, form=form)
    places = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)]
    assert [(it.sensor, it.channels) for it in archive.look(**{table: {"elements_m": places[:3]}}).streams] == [
        ("bow", (0, 1, 2))
    ]
    assert "3 channels, and elements_m has 4" in archive.look(**{table: {"elements_m": places}}).notices[0].text


@pytest.mark.realdata
def test_a_real_array_is_one_sensor(real_data):
    (sensor,) = (it for it in survey([real_data / "array"], {}) if it["type"] == "sensor")
    assert (sensor["sensor"], sensor["files"], sensor["channels"], sensor["effort_s"]) == (
        "AMAR173",
        6,
        [*range(6)],
        17,
    )


def test_a_fix_that_wanders_is_one_sensor_and_two_sites_are_two(archive):
    for seed, (at_s, fix) in enumerate([(0, "-18.2656+144.5564"), (2, "-18.2701+144.5559"), (4, "-18.2655+144.5563")]):
        for site in ("a", "b"):
            name = f"{site}/{stamp(NOON + at_s)}+0000_REC_{fix}.wav"
            write(archive.folder / name, noise(2, seed=seed + 10 * (site == "b")))
    assert archive.hear() == [("a/REC", 0, 6), ("b/REC", 0, 6)]


@pytest.mark.parametrize("numbers", [("0099", "0100", "0101"), ("01", "02", "03")])
def test_a_running_number_after_the_time_is_no_zone(archive, numbers):
    for at_s, number in enumerate(numbers):
        write(archive.folder / f"pier_{stamp(NOON + at_s)}-{number}.wav", noise(1, seed=at_s))
    assert archive.hear() == [("pier", 0, 3)]


def test_text_that_may_be_a_zone_gives_no_clock_and_a_warning(archive):
    write(archive.folder / "pier_20240501_140000_CEST.wav", SOUND)
    found = archive.look()
    assert not found.streams[0].clock and "CEST beside the time" in found.notices[0].text


def test_a_date_in_the_future_gets_a_warning(archive):
    write(archive.folder / "5555.700101000500.wav", SOUND)
    assert "in the future" in archive.look().notices[0].text


@pytest.mark.parametrize("day", ["19700101", "19700214", "20000101", "19800106"])
def test_a_clock_that_was_never_set_gets_a_warning_until_it_is_mended(archive, day):
    write(archive.folder / f"pier_{day}_000500.wav", SOUND)
    assert "never to have been set" in archive.look().notices[0].text
    assert archive.look(pier={"clock_error_s": (-7e8, -7e8)}).notices == []


@pytest.mark.parametrize(
    "lags_s", [(0, 2, 0, 2, 0, 2), (2, 0, 1, 2, 2, 0), (0, 1, 2), (0, 0, 2), (1, 0), (0, 0, 1, 1, 2, 2, 0)]
)
@pytest.mark.parametrize("length_s", [5, 10.3])
def test_files_whose_names_lag_are_one_stream(archive, lags_s, length_s):
    frames = round(length_s * RATE)
    samples = noise(75)[: len(lags_s) * frames]
    for number, lag_s in enumerate(lags_s):
        record(archive.folder, samples[number * frames :][:frames], number * length_s + lag_s)
    np.testing.assert_array_equal(archive.samples(), samples)
    times_s = [piece.time - NOON for piece in archive.look().streams[0].pieces]
    assert np.abs(times_s - length_s * np.arange(len(lags_s))).max() <= 2


@pytest.mark.parametrize(("length_s", "pause_s", "count"), [(9, 1, 2), (8, 2, 4), (5, 1, 12), (5, 2, 3), (5, 3, 2)])
def test_a_recorder_that_pauses_between_files_has_gaps(archive, length_s, pause_s, count):
    for number in range(count):
        record(archive.folder, noise(length_s, seed=number), number * (length_s + pause_s))
    assert [stream.gap.duration_s for stream in archive.look().streams[1:]] == [pause_s] * (count - 1)
