"""Ships beside the bearings that an array heard."""

import numpy as np

from wakeline.nodes.ais.geometry import SLOT_S, Position, offsets_m
from wakeline.nodes.ais.reports import Rows
from wakeline.nodes.messages.ais import MMSI, TIME
from wakeline.nodes.messages.bearing_course import SLACK_DEG, BearingCourse, Degrees, turn_deg

# Bearings that swing this far with a ship's, at one angle to them, are that ship's, heard by an array that is turned.
LEAST_SWING_DEG = 30.0
# The array's heading is doubted once this many passages in a row show the same angle.
PASSAGES = 3


def true_bearings_deg(rows: Rows, mmsi: int, position: Position, course: BearingCourse) -> Degrees:
    """A ship's bearing at each time of `course`, or NaN before or after its reports."""
    own = rows[rows[:, MMSI] == mmsi]
    east_north = np.interp(course.times, own[:, TIME], offsets_m(own, position))
    is_known = np.abs(course.times - np.clip(course.times, own[0, TIME], own[-1, TIME])) < SLOT_S
    return np.where(is_known, np.degrees(np.arctan2(east_north.real, east_north.imag)) % 360, np.nan)


def fitting(course: BearingCourse, ships: dict[int, Degrees]) -> set[int]:
    """The MMSIs of the ships whose bearings fit, and not clearly worse than another's."""
    misses = {mmsi: course.miss_deg(true_deg) for mmsi, true_deg in ships.items()}
    best = min((miss for miss in misses.values() if miss), default=np.inf)  # an unknown bearing sets no standard
    return {mmsi for mmsi, miss in misses.items() if miss <= min(course.tolerance_deg, best + 3 * course.spread_deg)}


def heading_error_deg(course: BearingCourse, true_deg: Degrees) -> float | None:
    """The one angle by which the bearings are clockwise of a ship's all along, if there is one."""
    known = np.isfinite(true_deg)
    if not known.any() or np.ptp(np.unwrap(true_deg[known], period=360)) < LEAST_SWING_DEG:
        return None
    for errors in turn_deg(true_deg[known], course.bearings_deg[:, known]):
        mean = _mean_deg(errors)
        if np.abs(turn_deg(mean, errors)).mean() < 2 * course.spread_deg:
            return mean
    return None


def steady_error_deg(errors_deg: list[float]) -> float | None:
    """The angle that the last passages agree on, where it is too large to be chance."""
    last = np.array(errors_deg[-PASSAGES:])
    if len(last) < PASSAGES or np.abs(turn_deg(mean := _mean_deg(last), last)).max() > SLACK_DEG / 2:
        return None
    return mean if abs(mean) > SLACK_DEG / 2 else None


def _mean_deg(angles_deg: Degrees) -> float:
    return float(np.angle(np.exp(1j * np.radians(angles_deg)).sum(), deg=True))
