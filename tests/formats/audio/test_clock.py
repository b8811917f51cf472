import struct

import pytest
from archives import NOON, RATE, audiomoth, chunk, noise, soundtrap_log, wav

from wakeline.formats.audio import read_header, read_start
from wakeline.formats.times import iso_utc

MOTH = chunk(
    b"LIST", b"INFO" + chunk(b"ICMT", b"Recorded at 10:25:00 04/03/2020 (UTC-7) by AudioMoth 24526B at gain 2")
)


def start_of(path, before=b"", **options):
    path.write_bytes(wav(noise(1), before))
    return read_start(read_header(path), **options)


def test_an_audiomoth_header_gives_the_zone_and_the_recorder_that_its_name_lacks(tmp_path):
    start = start_of(tmp_path / "20200304_102500.WAV", MOTH)
    assert (iso_utc(start.time), start.recorder) == ("2020-03-04T17:25:00.000Z", "AudioMoth 24526B")


def test_a_header_that_was_copied_into_a_later_part_gives_way_to_the_name(tmp_path):
    start = start_of(tmp_path / "20200304_102600.WAV", MOTH, timezone="UTC-7")
    assert iso_utc(start.time) == "2020-03-04T17:26:00.000Z"
    assert "disagree" in start.doubt


@pytest.mark.parametrize("header", [MOTH, chunk(b"guan", b"Timestamp: 2020-03-04T10:25:00-07:00")], ids=range(2))
@pytest.mark.parametrize(("named", "time"), [("102600", "17:26"), ("104000", "17:40"), ("172500", "17:25")])
def test_the_name_of_a_later_part_is_in_the_zone_that_its_copied_header_states(tmp_path, header, named, time):
    assert iso_utc(start_of(tmp_path / f"20200304_{named}.WAV", header).time) == f"2020-03-04T{time}:00.000Z"


def test_a_soundtrap_log_comes_before_a_name_in_local_time(tmp_path):
    path = tmp_path / "5042.210610053655.wav"
    assert "local time" in start_of(path).doubt
    path.with_suffix(".log.xml").write_text('<ST><WavFileHandler SamplingStartTimeUTC="2021-06-10T03:36:54"/></ST>')
    start = start_of(path)
    assert (iso_utc(start.time), start.source, start.doubt) == ("2021-06-10T03:36:54.000Z", "log", None)


@pytest.mark.parametrize(
    "comment",
    [
        "Recorded at 07:00:00 01/05/2024 (UTC-5) during deployment 94FB4F2E1C2D3A10 at medium gain",
        "Recorded at 17:30:00 01/05/2024 (UTC+5:30) during deployment 94FB4F2E1C2D3A10 using external microphone",
        "Recorded at 11:30:00 01/05/2024 (UTC-0:30) by AudioMoth 24E144085F256163 at low gain",
        "Recorded at 12:00:00 01/05/2024 by AudioMoth 24E144085F256163 at gain setting 2",
    ],
)
def test_every_firmwares_comment_gives_the_time_and_the_device(tmp_path, comment):
    start = start_of(tmp_path / f"20240501_{comment[12:20].replace(':', '')}.WAV", audiomoth(comment))
    assert (start.time, start.recorder, start.doubt) == (NOON, "AudioMoth 24E144085F256163", None)


@pytest.mark.parametrize(
    ("name", "timestamp", "timezone"),
    [
        ("SMA01_20240501_220000", "2024-05-01 22:00:00+10:00", None),
        ("SMA01_20240501_080000", "2024-05-01T08:00:00.000-04:00", "UTC+1"),
        ("SMA01_20240501_080000", "2024-05-01 08:00:00-4:00", None),
        ("SMA01_20240501_140000_CEST", "2024-05-01T12:00:00Z", None),
        ("SMA01_20240501_140000", "2024-05-01T14:00:00", "Europe/Oslo"),
        ("renamed", "2024-05-01T14:00:00", "Europe/Oslo"),
    ],
)
def test_guano_gives_its_zone_and_is_local_time_without_one(tmp_path, name, timestamp, timezone):
    guano = chunk(b"guan", f"GUANO|Version: 1.0\r\nSerial: SMA01\r\nTimestamp:{timestamp}\0\0".encode())
    start = start_of(tmp_path / f"{name}.wav", guano, timezone=timezone)
    assert (start.time, start.recorder[:5], start.doubt) == (NOON, "SMA01", None)


@pytest.mark.parametrize(
    "text",
    [
        "5/1/2024 12:00:00 PM",
        "1/05/2024 12:00:00 p.m.",
        "01.05.2024 12.00.00",
        "2024/05/01 12:00:00",
        "01-May-2024 12:00:00",
        "2024-05-01 12:00:00 UTC",
        "5/1/2024 12:00:00\u202fPM",
    ],
)
def test_a_soundtrap_log_is_read_in_the_spelling_of_any_computer(tmp_path, text):
    soundtrap_log(path := tmp_path / "5555.240501140000.wav", text)
    assert start_of(path)[:2] == (NOON, "log")


def test_a_log_that_cannot_be_read_gives_no_clock_unless_the_names_zone_is_known(tmp_path):
    soundtrap_log(path := tmp_path / "5555.240501140000.wav", "Mittwoch, 1. Mai")
    assert start_of(path).time is None and "Mittwoch" in start_of(path).doubt
    assert start_of(path, timezone="+02").time == NOON


@pytest.mark.parametrize(
    ("name", "recorder"),
    [
        ("20240501T120000_2614231252441225_2.0dB_3.9V_ver2.00", "2614231252441225_2.0dB_ver2.00"),
        ("buoy_12.45v_20240501_120000", "buoy"),
        ("buoy_20240501_120000_3870mV_11.5C", "buoy"),
        ("buoy_20240501_120000_batt87%", "buoy"),
        ("20240501T120000+0000_Rec2_-18.2656+144.5564", "Rec2"),
        ("20240501T220000+1000_REC [-23.8012 148.9345]", "REC"),
        ("buoy_54.5012N_010.2498E_20240501_120000", "buoy"),
        ("buoy_20240501_120000 (1)", "buoy"),
        ("buoy_20240501_120000 - Copy", "buoy"),
        ("Copy of buoy_20240501_120000", "buoy"),
        ("HYD3V_20240501_120000_10.5m", "HYD3V_10.5m"),
    ],
)
def test_what_changes_from_file_to_file_is_no_part_of_the_recorders_name(tmp_path, name, recorder):
    assert start_of(tmp_path / f"{name}.wav")[:3] == (NOON, "name", recorder)


def test_a_broadcast_header_gives_the_time_to_the_sample(tmp_path):
    bext = bytes(256) + b"Deck".ljust(64, b"\0") + b"2022-08-0901:00:02" + struct.pack("<Q", int(3602.25 * RATE))
    start = start_of(tmp_path / "take.wav", chunk(b"bext", bext.ljust(602, b"\0")), timezone="+02:00")
    assert (iso_utc(start.time), start.recorder) == ("2022-08-08T23:00:02.250Z", "Deck")


def test_a_harp_header_gives_each_duty_cycle(tmp_path):
    cycles = b"".join(struct.pack("<6BHII16x", 21, 6, 10, 3, minute, 0, 500, 0, RATE) for minute in (0, 15))
    start = start_of(tmp_path / "SITE_210610_030000.x.wav", chunk(b"harp", bytes(56) + cycles))
    assert [(it.first, iso_utc(start.time + it.after_s)[11:]) for it in start.stretches] == [
        (0, "03:00:00.500Z"),
        (4000, "03:15:00.500Z"),
    ]


def test_an_ambiguous_name_gives_no_clock_and_says_why(tmp_path):
    start = start_of(tmp_path / "pier_01-02-2024_100000.wav")
    assert start.time is None and "2024-01-02 or 2024-02-01" in start.doubt


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("soundtrap/67416073.210610033655.flac", "2021-06-10T03:36:54"),
        ("amar/AMAR173.4.20190920T004248Z.wav", "2019-09-20T00:42:48"),
        ("audiomoth/metadata.wav", "2020-04-04T10:25:00"),
        ("audiomoth/audiomoth_gps.wav", "2024-05-28T10:00:00"),
        ("harp/fixture_two_chunk_xwav.x.flac", "2021-07-15T00:27:00"),
        ("harp/xwav_headers_only.x.wav", "2010-02-28T02:21:15"),
    ],
)
def test_real_recorders_give_their_start(real_data, name, time):
    assert iso_utc(read_start(read_header(real_data / "recorders" / name)).time) == f"{time}.000Z"
