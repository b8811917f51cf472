from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.formats.times import iso_utc, parse_time, time_in_name, time_zone
from wakeline.pipeline.errors import InputError


@pytest.mark.parametrize(
    ("stem", "time", "before"),
    [
        ("67416073.210610033655", "2021-06-10T03:36:55.000Z", "67416073."),
        ("20100101.201011120304", "2020-10-11T12:03:04.000Z", "20100101."),
        ("AMAR173.4.20190920T004248Z", "2019-09-20T00:42:48.000Z", "AMAR173.4."),
        ("ICLISTENHF1266_20230111T122000.045Z", "2023-01-11T12:20:00.045Z", "ICLISTENHF1266_"),
        ("ONC_20230111T122000.045Z_20230111T122500.045Z", "2023-01-11T12:20:00.045Z", "ONC_"),
        ("MARS_20250422_030741", "2025-04-22T03:07:41.000Z", "MARS_"),
        ("NRS01_20141231-235960", "2015-01-01T00:00:00.000Z", "NRS01_"),
        ("20200404_102500", "2020-04-04T10:25:00.000Z", ""),
        ("SM304290_0+1_20211001$120004", "2021-10-01T12:00:04.000Z", "SM304290_0+1_"),
        ("DUB_20200623_000152_885", "2020-06-23T00:01:52.885Z", "DUB_"),
        ("20210610T033655_0123456789ab_2.0dB", "2021-06-10T03:36:55.000Z", ""),
        ("20210610T033655_123_2.0", "2021-06-10T03:36:55.000Z", ""),
        ("channelA_2021-10-11_13-11-09", "2021-10-11T13:11:09.000Z", "channelA_"),
        ("SITE_210610_030000.x", "2021-06-10T03:00:00.000Z", "SITE_"),
        ("20191012_20210610_033655", "2021-06-10T03:36:55.000Z", "20191012_"),
        ("pier 2021-06-10T05:36:55+02:00", "2021-06-10T03:36:55.000Z", "pier "),
        ("pier_20210609T203655-0700", "2021-06-10T03:36:55.000Z", "pier_"),
        ("pier_25-12-2021_10.00.00", "2021-12-25T10:00:00.000Z", "pier_"),
    ],
)
def test_each_naming_scheme_gives_its_time(stem, time, before):
    stamp = time_in_name(stem)
    assert (iso_utc(stamp.time), stamp.before) == (time, before)


@pytest.mark.parametrize("stem", ["tanker_21", "live1791", "67416073", "x_20211341_250000", "clip-12"])
def test_other_numbers_are_no_time(stem):
    assert time_in_name(stem) is None


@pytest.mark.parametrize("stem", ["pier_01-02-2024_100000", "pier_01022024_100000", "pier_210610_030000"])
def test_a_name_with_two_readings_is_refused(stem):
    with pytest.raises(InputError, match="--time-format"):
        time_in_name(stem)


def test_a_format_settles_it():
    assert iso_utc(time_in_name("pier_010224_100000", "%d%m%y_%H%M%S").time) == "2024-02-01T10:00:00.000Z"
    assert time_in_name("pier-1714564800", "%s").time == 1714564800


@pytest.mark.parametrize("time_format", ["%H%M%S", "%Y%m%d%Q", "yyyyMMdd", "%Y%m%d%d"])
def test_a_format_that_gives_no_date_is_refused(time_format):
    with pytest.raises(InputError, match="time format"):
        time_in_name("x", time_format)


def test_the_zone_applies_only_where_the_name_has_none():
    oslo = time_zone("Europe/Oslo")
    assert iso_utc(time_in_name("a_20210610_120000", zone=oslo).time) == "2021-06-10T10:00:00.000Z"
    assert iso_utc(time_in_name("a_20210610T120000Z", zone=oslo).time) == "2021-06-10T12:00:00.000Z"
    assert iso_utc(time_in_name("a_20210610_120000", zone=time_zone("UTC-3:30")).time) == "2021-06-10T15:30:00.000Z"


def test_the_hour_that_summer_time_repeats_is_refused():
    with pytest.raises(InputError, match="two ways"):
        time_in_name("a_20211031_023000", zone=time_zone("Europe/Oslo"))


def test_an_unknown_zone_is_named():
    with pytest.raises(InputError, match="Mars/Olympus"):
        time_zone("Mars/Olympus")


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T15:04:05Z",
        "2024-01-31 16:04:05+01:00",
        "2024/01/31 15:04:05 UTC",
        "31.01.2024 15:04:05",
        "1/31/2024 3:04:05 PM",
        "31 Jan 2024 15:04:05",
        "1706713445",
    ],
)
def test_text_is_read_as_people_write_it(text):
    assert parse_time(text) == 1706713445


def test_text_with_two_readings_is_refused():
    with pytest.raises(InputError, match="day first or month first"):
        parse_time("01/02/2024 10:00")


@given(st.datetimes(datetime(2000, 1, 1), datetime(2068, 1, 1)), st.sampled_from(["_%Y%m%d_%H%M%S", ".%y%m%d%H%M%S"]))
def test_any_time_comes_back_from_its_name(time, form):
    assert time_in_name("5042" + time.strftime(form)).time == time.replace(microsecond=0, tzinfo=UTC).timestamp()


@given(st.from_regex(r"[0-9]{0,14}([-_.T$ :+/Z][0-9]{0,8}){0,6}[a-z]{0,3}", fullmatch=True) | st.text())
def test_no_text_raises_anything_but_an_input_error(text):
    for read in (time_in_name, parse_time, time_zone):
        with suppress(InputError):
            read(text)


@pytest.mark.parametrize(
    "stem",
    [
        "pier_20240501T140000+02",
        "pier_20240501_140000+02",
        "pier_20240501_140000+2",
        "pier_20240501_140000_+0200",
        "pier_20240501_140000 +02:00",
        "pier_20240501_050000-0700",
        "pier_20240501_050000_-07",
        "pier_20240501T050000-07",
        "pier_2024-05-01_05-00-00-0700",
        "pier_20240501_140000_UTC+2",
        "pier_20240501_140000utc+02",
        "pier_20240501_140000 (UTC+2)",
        "pier_20240501_090000_GMT-3",
        "pier_20240501_173000_UTC+5:30",
        "pier_20240501_173000_UTC+05_30",
        "pier_20240501_174500+0545",
        "pier_20240502_020000+14",
        "pier_UTC+2_20240501_140000",
        "pier_20240501_140000_000+0200",
        "pier_20240501T220000000000+1000_20240501T230000000000+1000",
        "pier_2024-05-01 02-00-00 PM UTC+2",
        "pier_20240501_120000_GMT",
        "pier_20240501T120000Z",
    ],
)
def test_a_zone_in_the_name_is_used_and_is_no_part_of_the_recorders_name(stem):
    for zone in (None, time_zone("Asia/Tokyo")):
        stamp = time_in_name(stem, zone=zone)
        assert (iso_utc(stamp.time), (stamp.before + stamp.after).strip("_ ")) == ("2024-05-01T12:00:00.000Z", "pier")


def test_a_zone_after_a_given_format_is_used():
    assert iso_utc(time_in_name("010524-1400+02", "%d%m%y-%H%M").time) == "2024-05-01T12:00:00.000Z"


@pytest.mark.parametrize(
    "stem",
    [
        *(f"pier_20240501_140000{end}" for end in ["_CEST", "CET", "_pdt", " NZDT", "_IST", "_MESZ", "_local", "_LT"]),
        *(f"pier_20240501_140000{end}" for end in ["-07", "+25", "+0260", "_UTC+5.5", "_UTC2", "_m0700", "Z+02"]),
        "pier_20240501_140000_Europe-Oslo",
        "pier_20240501_140000_AKDT_1",
        "pier_CEST_20240501_140000",
    ],
)
def test_what_may_be_a_zone_gives_no_time_until_the_user_gives_the_zone(stem):
    with pytest.raises(InputError, match="may be a zone"):
        time_in_name(stem)
    assert iso_utc(time_in_name(stem, zone=time_zone("+02")).time) == "2024-05-01T12:00:00.000Z"


@pytest.mark.parametrize(
    "end",
    [
        *["_LEFT", "_PORT", "_EAST", "_TEST", "_west", "_01", "-1", "-0001", "_Z", "_UTC_2"],
        *["_+12dB", "_-10dB", "_+3.9V", "_-18.2656+144.5564", "+12.3456-045.6789", "_0+1"],
    ],
)
def test_other_text_beside_the_time_is_no_zone(end):
    assert iso_utc(time_in_name(f"pier_20240501_120000{end}").time) == "2024-05-01T12:00:00.000Z"
