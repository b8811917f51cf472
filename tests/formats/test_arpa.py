from contextlib import suppress
from functools import reduce
from operator import xor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.formats.arpa import SENTENCE, Arpa, parse, tll
from wakeline.numerics.geodesy import polar

GGA = "GPGGA,120000,6000.000,N,00500.000,E,1,08,0.9,5,M,40,M,,"


def line(body):
    return f"${body}*{reduce(xor, body.encode()):02X}".encode()


def read(*bodies, position=None, every_s=1):
    radar = Arpa(position)
    return [radar.read(parse(line(body)), at * every_s) for at, body in enumerate(bodies)][-1]


@pytest.mark.parametrize(
    ("before", "ttm", "expected"),
    [
        ([GGA], "1.0,90,T,10,180,T,,,N", (90, 1852, 10, 180)),
        ([GGA], "1.0,90,T,18.52,180,T,,,K", (90, 1000, 10, 180)),
        (["GPRMC,120000,A,6000.0,N,00500.0,E,5,0,160625,,"], "1.0,90,T,11.508,180,T,,,S", (90, 1609.3, 10, 180)),
        ([GGA, "HEHDT,300,T"], "1.0,90,R,10,180,R,,,N", (30, 1852, np.nan, np.nan)),
    ],
)
def test_a_target_is_placed_by_its_unit_and_the_radars_own_place_and_heading(before, ttm, expected):
    target = read(*before, f"RATTM,07,{ttm},TUG,T,,120000.00,A")
    (bearing_deg,), (range_m,) = polar((60, 5), np.array([target[2:4]]))
    np.testing.assert_allclose((bearing_deg, range_m, target.speed_kn, target.course_deg), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("bodies", "cause"),
    [
        (["RATTM,07,1,90,T,,,,,,N,,T,"], "own position"),
        ([GGA.replace(",1,08", ",0,08"), "RATTM,07,1,90,T,,,,,,N,,T,"], "own position"),
        ([GGA, "HEHDT,1,T", "RATTM,07,1,90,T,,,,,,N,,T,"], "own position"),
        ([GGA, "RATTM,07,1,90,R,,,,,,N,,T,"], "heading"),
        ([GGA, "RATTM,07,,90,T,,,,,,N,,T,"], "needs a distance"),
        (["RATLL,,6000.0,N,00500.0,E,,,T,"], "no number"),
        (["RATLL,01,9100.0,N,00500.0,E,,,T,"], "latitude"),
    ],
)
def test_a_target_that_cannot_be_placed_is_refused(bodies, cause):
    with pytest.raises(ValueError, match=cause):
        read(*bodies, every_s=20)


def test_a_target_that_is_being_acquired_is_none_and_a_lost_one_has_no_place():
    assert read("RATTM,07,1,90,T,,,,,,N,,Q,", position=(60, 5)) is None
    assert np.isnan(read("RATTM,07,,,,,,,,,N,,L,").latitude)


@given(st.floats(-90, 90), st.floats(-180, 180), st.text(max_size=40))
def test_a_written_target_is_one_sentence_that_reads_back_whatever_its_name(latitude, longitude, name):
    written = tll(7, latitude, longitude, name, 0)
    assert SENTENCE.fullmatch(written.removesuffix(b"\r\n")) and written.count(b",") == 9 and len(written) <= 82
    assert Arpa().read(parse(written.strip()), 0)[1:4] == pytest.approx((7, latitude, longitude), abs=1e-6)


fields = st.lists(
    st.sampled_from(["", "1", "-1", "1e999", "nan", "6000.0", "T", "R", "N", "E", "A", "L", "x"]), max_size=16
)


@given(st.sampled_from(["TTM", "TLL", "GGA", "RMC", "GLL", "HDT", "OSD", "ZDA"]), fields)
def test_any_sentence_is_read_or_refused(kind, fields):
    with suppress(ValueError):
        target = read(f"RA{kind},{','.join(fields)}", position=(60, 5))
        assert target is None or not abs(target.latitude) > 90
