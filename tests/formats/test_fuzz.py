"""Text files with seeded damage give a sound result, or an `InputError`."""

import json
import math

import numpy as np
import pytest
from archives import RATE, chunk, noise, soundtrap_log, wav
from fuzzing import damaged, fuzz, swapped

from wakeline.formats.audio import read_header, read_start
from wakeline.formats.calibration import read_curve
from wakeline.formats.geojson import Area, read_geojson
from wakeline.formats.sensors import read_sensors
from wakeline.formats.times import iso_utc
from wakeline.pipeline.errors import InputError

CURVES = [
    b"frequency_hz,sensitivity_db\n10,-180.5\n1000,-170\n20000,-171\n",
    b'Title\n\n"Frequency";Ch 1;Ch 2;Note\nkHz;dB;dB;\n0,01;172,5;170;a\n1;173;171;\n20;171;169;\nMean;1;2\n',
]
SENSORS = b"""["*"]
timezone = "Europe/Oslo"
time_format = "%y%m%d_%H%M%S"
[north]
position = [60.39, 5.32]
full_scale_db = [172.5, 170]
deployed = 2025-06-01T12:00:00Z
recovered = "2025-06-21 12:00:00"
clock_error_s = [0, 2.5]
channels = [0, 1]
elements_m = [[0, 0, 0], [1.5, 0, 0]]
[south]
calibration = "curve.csv"
full_scale_v = 2.5
"""
POLYGON = {"type": "Polygon", "coordinates": [[[5, 60], [6, 60], [6, 61], [5, 60]]]}
AREAS = [
    {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": POLYGON}]},
    {"type": "GeometryCollection", "geometries": [{"type": "MultiPolygon", "coordinates": [POLYGON["coordinates"]]}]},
]
ODD = [None, True, 0, 1e308, 10**400, math.nan, "", "12", "Feature", [], [[]], [5], [[5], [6], [7]], {}, {"type": []}]
PIECES = [*b"\"',;\t\n\r#=[]-.:", b"nan", b"inf", b"1e308", b"9" * 400, b"\\u0000", b"~", "٣²".encode()]


def mistyped(data, rng):
    at, piece = rng.randrange(len(data)), rng.choice(PIECES)
    piece = bytes([piece]) if isinstance(piece, int) else piece
    return rng.choice([damaged(data, rng), data[:at] + piece + data[at + rng.randrange(4) :]])


def test_a_damaged_calibration_curve_is_refused_or_gives_levels(tmp_path):
    def parse(data):
        (tmp_path / "curve.csv").write_bytes(data)
        curve = read_curve(tmp_path / "curve.csv")
        assert np.isfinite(curve.full_scale_db(0, np.array(curve.hz[-1:]), full_scale_v=1)).all()

    fuzz(lambda rng: mistyped(rng.choice(CURVES), rng), parse, InputError, 400)


def test_a_damaged_sensors_file_is_refused_or_gives_times_on_the_calendar(tmp_path):
    (tmp_path / "curve.csv").write_bytes(CURVES[0])

    def parse(data):
        (tmp_path / "sensors.toml").write_bytes(data)
        assert all(iso_utc(sensor.true_time(1.75e9)) for sensor in read_sensors(tmp_path / "sensors.toml").values())

    fuzz(lambda rng: mistyped(SENSORS, rng), parse, InputError, 300)


def test_damaged_geojson_is_refused_or_can_be_searched_and_sent_to_a_browser(tmp_path):
    def parse(text):
        (tmp_path / "a").write_text(text)
        json.dumps(read_geojson(tmp_path / "a"), allow_nan=False)
        assert Area(tmp_path / "a").holds(60.1, 5.5) in (True, False)

    fuzz(lambda rng: json.dumps(swapped(rng.choice(AREAS), rng, ODD)), parse, InputError, 500)


@pytest.mark.parametrize("source", ["log", "guano"])
def test_a_damaged_log_or_guano_chunk_gives_a_time_on_the_calendar_or_a_warning(tmp_path, source):
    path, samples = tmp_path / "5042.240501140000.wav", noise(0.2)
    soundtrap_log(path, dropouts=[(RATE // 20, 0.01), (RATE // 10, 2)])
    log, guano = path.with_suffix(".log.xml").read_bytes(), b"Serial: A1\nTimestamp: 2024-05-01T14:00:00.5+02:00\n"

    def parse(data):
        path.write_bytes(wav(samples, chunk(b"guan", data)) if source == "guano" else wav(samples))
        path.with_suffix(".log.xml").write_bytes(data)
        header = read_header(path)
        start = read_start(header)
        assert all(0 <= it.first <= it.stop <= header.frames for it in start.stretches)
        assert all(iso_utc((start.time or 0) + after_s) for after_s in [0, *(it.after_s for it in start.stretches)])
        if start.doubt:
            raise InputError(start.doubt)

    fuzz(lambda rng: mistyped(log if source == "log" else guano, rng), parse, InputError, 300)


def test_the_longest_log_and_guano_chunk_are_read_whatever_repeats_in_them(tmp_path):
    """A pattern that backtracks would take hours over each of these, and so meet the suite's limit."""
    path = tmp_path / "5042.240501120000.wav"
    path.write_bytes(wav(noise(0.1)))
    path.with_suffix(".log.xml").write_text('<CFG ID="1">' * 20_000 + "<FS>1" * 400_000)
    assert iso_utc(read_start(read_header(path)).time) == "2024-05-01T12:00:00.000Z"
    guano = b"\n" * 200_000 + b"Serial: a" + b" " * 1_000_000 + b"b\nTimestamp: 2024-05-01T14:00:00+02:00"
    path.write_bytes(wav(noise(0.1), chunk(b"guan", guano)))
    assert read_start(read_header(path)).source == "guano"
