"""NMEA 0183 as a ship's or a harbour's radar writes it: TTM and TLL targets, and the radar's own place and heading."""

import math
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pynmea2

from wakeline.formats.times import from_seconds
from wakeline.numerics.geodesy import cartesian, moved

SENTENCE = re.compile(rb"\$[A-Z][A-Z0-9](?:TTM|TLL|GGA|RMC|GLL|HDT|OSD|ZDA),[^*]{0,255}\*[0-9A-Fa-f]{2}")
# TTM gives distances in kilometres, nautical miles or statute miles, and speeds in the same an hour.
UNIT_M = {"K": 1000.0, "N": 1852.0, "S": 1609.344, "": 1852.0}
# A position or a heading that is older than this places no target.
STALE_S = 30.0
FARTHEST_M, FASTEST_KN = 500_000, 200
# NMEA keeps these for itself.
_RESERVED = re.compile(r"[^ -~]|[$*,!\\^~]")
LONGEST_NAME = 20


class Target(NamedTuple):
    """A target that was lost has NaN for its place, and an unknown speed or course is NaN."""

    time: float
    number: int
    latitude: float = math.nan
    longitude: float = math.nan
    speed_kn: float = math.nan
    course_deg: float = math.nan


def parse(raw: bytes) -> Any:
    """A sentence that `SENTENCE` found. Raises ValueError for a bad one."""
    try:
        return pynmea2.parse(raw.decode("latin-1"), check=True)
    except pynmea2.ChecksumError:
        raise ValueError("its checksum is wrong") from None
    except pynmea2.ParseError:
        raise ValueError("the sentence cannot be decoded") from None


def stated_time(sentence: Any) -> float | None:
    """The date and time in an RMC or ZDA sentence."""
    if sentence.sentence_type != "ZDA" and not (sentence.sentence_type == "RMC" and sentence.is_valid):
        return None
    try:
        return datetime.combine(sentence.datestamp, sentence.timestamp, UTC).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


class Arpa:
    """Places each target. A radar on shore has a `position`, and one on board has sentences for its own."""

    def __init__(self, position: tuple[float, float] | None = None) -> None:
        self._fixed = position
        self._place, self._placed = (0.0, 0.0), -math.inf
        self._heading_deg, self._headed = 0.0, -math.inf

    def read(self, sentence: Any, time: float) -> Target | None:
        """The target in a sentence, unless it is still being acquired. Raises ValueError where it cannot be placed."""
        kind = sentence.sentence_type
        if kind in ("GGA", "RMC", "GLL") and sentence.is_valid:
            self._place, self._placed = _place(sentence), time
        elif kind == "HDT" or (kind == "OSD" and sentence.status == "A"):
            if math.isfinite(heading_deg := _number(sentence.heading)):
                self._heading_deg, self._headed = heading_deg, time
        elif kind in ("TTM", "TLL"):
            number, status = sentence.target_number, sentence.status if kind == "TTM" else sentence.target_status
            if not isinstance(number, int) or not 0 <= number < 1 << 30:
                raise ValueError("its target has no number")
            if status == "L":
                return Target(time, number)
            if status != "Q":
                return self._tracked(sentence, time) if kind == "TTM" else Target(time, number, *_place(sentence))
        return None

    def _tracked(self, ttm: Any, time: float) -> Target:
        if ttm.dist_unit not in UNIT_M:
            raise ValueError("its unit is not K, N or S")
        range_m, bearing_deg = _number(ttm.distance) * UNIT_M[ttm.dist_unit], _number(ttm.bearing)
        if not (0 <= range_m <= FARTHEST_M and 0 <= bearing_deg <= 360 and ttm.brg_ref in ("T", "R")):
            raise ValueError("its target needs a distance, and a bearing that is marked T or R")
        if ttm.brg_ref == "R":
            if abs(time - self._headed) > STALE_S:
                raise ValueError("its bearing is relative, and no HDT or OSD sentence has given the heading")
            bearing_deg += self._heading_deg
        origin = self._place if abs(time - self._placed) <= STALE_S else self._fixed
        if origin is None:
            raise ValueError("the radar's own position is not known: give `position`, or send GGA, RMC or GLL")
        latitude, longitude = moved(origin, cartesian(np.array([bearing_deg]), range_m))[0].tolist()
        speed_kn, course_deg = _number(ttm.speed) * UNIT_M[ttm.dist_unit] / UNIT_M["N"], _number(ttm.cog)
        # A relative vector has the radar's own motion in it, so the target's places give its velocity instead.
        is_true = ttm.cog_unit == "T" and 0 <= speed_kn <= FASTEST_KN and 0 <= course_deg <= 360
        return Target(time, ttm.target_number, latitude, longitude, *((speed_kn, course_deg) if is_true else ()))


def tll(number: int, latitude: float, longitude: float, name: str, time: float, *, lost: bool = False) -> bytes:
    """The line that shows a target on a chart plotter."""
    place = (*_degrees_minutes(latitude, 2, "NS"), *_degrees_minutes(longitude, 3, "EW"))
    clock = from_seconds(time).strftime("%H%M%S.00")
    fields = f"{number:02d}", *place, _RESERVED.sub(" ", name)[:LONGEST_NAME].strip(), clock, "L" if lost else "T", ""
    return f"{pynmea2.TLL('RA', 'TLL', fields)}\r\n".encode()


def _number(field: object) -> float:
    try:
        return float(str(field))
    except ValueError:
        return math.nan


def _place(sentence: Any) -> tuple[float, float]:
    return _degrees(sentence.lat, sentence.lat_dir, 90, "NS"), _degrees(sentence.lon, sentence.lon_dir, 180, "EW")


def _degrees(digits: str, side: str, most: int, sides: str) -> float:
    """`ddmm.mm` or `dddmm.mm`."""
    whole, minutes = divmod(_number(digits), 100)
    if not (0 <= whole + minutes / 60 <= most and minutes < 60 and side in tuple(sides)):
        raise ValueError("its latitude or longitude cannot be read")
    return (whole + minutes / 60) * (1 if side == sides[0] else -1)


def _degrees_minutes(degrees: float, digits: int, sides: str) -> tuple[str, str]:
    whole, minutes = divmod(round(abs(degrees) * 60, 4), 60)
    return f"{whole:0{digits}.0f}{minutes:07.4f}", sides[degrees < 0]
