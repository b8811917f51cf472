import io
import math
import struct
from itertools import islice

import pytest
import soundfile
from archives import RATE, chunk, noise, wav
from fuzzing import damaged, fuzz

from wakeline.formats.audio import check_rate, read_header, read_samples, read_start
from wakeline.formats.times import iso_utc, parse_time, time_in_name, time_zone
from wakeline.pipeline.errors import InputError

SAMPLES = noise(0.05, channels=2)
MOTH = b"INFOICMT\0\0\0\0Recorded at 23:59:59.5 31/12/2024 (UTC+1:30) by AudioMoth 24AB at medium gain"
HARP = bytes(56) + b"".join(struct.pack("<6BHII16x", 21, 6, 10, 3, minute, 0, 0, 0, 800) for minute in (0, 5))
BEXT = bytes(256) + b"maker".ljust(64, b"\0") + b"2024-05-0112:00:00" + (43200 * RATE + 9).to_bytes(8, "little")
STEMS = [
    "buoy_20240501_120000",
    "67416073.210610033655",
    "AMAR173.4.20190920T004248.123Z",
    "a_2024-10-27T02:30:00+02:00_1",
    "SYNTH_210610_030000.x",
    "31.12.2024 23h59m60s",
    "00010101-000000",
]
TEXTS = ["2024-05-01T12:00:00+02:00", "0001-01-01 00:00", "31/12/9999 11:59:59 pm UTC-7", "1 May 2024", "1714564800.5"]
ZONES = [None, "Europe/Oslo", "UTC-7", "+19:59", "America/New_York"]
FORMATS = [None, None, "%Y%m%d_%H%M%S", "%Y%m%d-%H%M%S", "%s", "%y%j", "%d.%m.%Y %Hh%Mm%Ss", "%Y-%m-%dT%H:%M:%S%z"]
PIECES = [*"0123456789-_.:/ TZ+%\0\n\udcff٣²", "99", "00", "0000", "9999", "UTC", "pm", "%Y", "%z", "..", "9" * 5000]


def encoded(form, subtype, **options):
    soundfile.write(file := io.BytesIO(), SAMPLES, RATE, subtype, format=form, **options)
    return file.getvalue()


def mistyped(text, rng):
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 2, 4]) :]
    return text


def assert_on_the_calendar(time):
    assert math.isfinite(time) and iso_utc(time)


@pytest.mark.parametrize("family", ["wav", "flac", "clocks"])
def test_a_damaged_header_is_refused_or_gives_the_samples_that_it_promises(tmp_path, family):
    forms = [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT"), ("W64", "PCM_32"), ("WAV", "ULAW")]
    files, within = {
        "wav": ([*(encoded(*form) for form in forms), encoded("WAV", "PCM_24", endian="BIG")], 130),
        "flac": ([encoded("FLAC", "PCM_16"), encoded("FLAC", "PCM_24")], 100),
        "clocks": ([wav(SAMPLES, chunk(*each)) for each in [(b"LIST", MOTH), (b"harp", HARP), (b"bext", BEXT)]], 400),
    }[family]

    def parse(case):
        data, zone = case
        (tmp_path / "a.wav").write_bytes(data)
        header = read_header(tmp_path / "a.wav")
        start = read_start(header, timezone=zone)
        for time in [start.time or 0, *(start.time + it.after_s for it in start.stretches if start.time)]:
            assert_on_the_calendar(time)
        check_rate(header.rate_hz, "a")
        blocks = list(islice(read_samples(header), 50))
        assert all(block.shape[1] == header.channels and block.dtype.isnative for block in blocks)
        assert sum(map(len, blocks)) == header.frames or not header.exact
        assert header.frames <= 100 * len(SAMPLES), "it promises sound that the file cannot hold"

    def make(rng):
        data = rng.choice(files)
        return damaged(data, rng, min(within, data.find(b"data") + 8) if family == "clocks" else within), rng.choice(
            ZONES
        )

    fuzz(make, parse, InputError, 200 if family == "flac" else 600)


def test_samples_of_no_size_are_refused_and_no_length_is_guessed(tmp_path):
    data = wav(SAMPLES)
    (tmp_path / "a.wav").write_bytes(data[:28] + b"\1" + bytes(7) + data[36:])
    with pytest.raises(InputError, match="no size for a sample"):
        read_header(tmp_path / "a.wav")


def test_any_name_gives_a_time_on_the_calendar_or_none_or_a_cause():
    def make(rng):
        form = rng.choice(FORMATS)
        return mistyped(rng.choice(STEMS), rng), form and rng.choice([form, mistyped(form, rng)]), rng.choice(ZONES)

    def parse(case):
        if stamp := time_in_name(case[0], case[1], time_zone(case[2])):
            assert_on_the_calendar(stamp.time)

    fuzz(make, parse, InputError, 2000)


def test_any_text_gives_a_time_on_the_calendar_or_a_cause():
    def make(rng):
        zone = rng.choice(ZONES)
        return mistyped(rng.choice(TEXTS), rng), zone and rng.choice([zone, zone, mistyped(zone, rng)])

    fuzz(make, lambda case: assert_on_the_calendar(parse_time(case[0], time_zone(case[1]))), InputError, 2000)
