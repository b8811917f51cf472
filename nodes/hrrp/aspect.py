"""Aspect: the side from which the radar sees a ship, in degrees. 0 is from dead ahead, and 90 is from port."""

import math

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.numerics.calibration import Classes
from wakeline.pipeline.messages import Data

Aspects = NDArray[np.float64]
"""(frames,) in degrees, NaN where unknown."""

# Training at one aspect stands for its sector and the two beside it.
SECTOR_DEG = 5
SECTORS = 360 // SECTOR_DEG
# Over this distance, plots that are 15 m off give a course within about 6°.
LEG_M = 200.0
# A ship that needs longer for a leg, at under 1.3 knots, may head any way.
LEG_S = 300.0
_DEGREE_M = 111_195.0


class CourseLeg(Data):
    """Where a track's present leg began, and the course of the one before."""

    time: float
    position: tuple[float, float]
    course_deg: float | None = None


def aspects_from_courses(frames: FrameSet, radar: tuple[float, float], legs: dict[str, CourseLeg]) -> Aspects:
    """From each track's course and the `radar`'s latitude and longitude. `legs` is carried from call to call."""
    aspects = np.full(len(frames), np.nan)
    if frames.positions is None or frames.times is None:
        return aspects
    for at in np.flatnonzero(np.isfinite(frames.positions).all(1)):
        track, now = str(frames.groups[at]), float(frames.times[at])
        here = float(frames.positions[at, 0]), float(frames.positions[at, 1])
        leg = legs.get(track)
        if leg is None or abs(now - leg.time) > LEG_S:
            leg = legs[track] = CourseLeg(time=now, position=here)
        run_m, course_deg = _way(leg.position, here)
        if run_m >= LEG_M:
            leg = legs[track] = CourseLeg(time=now, position=here, course_deg=course_deg)
        if leg.course_deg is not None:
            aspects[at] = (leg.course_deg - _way(here, radar)[1]) % 360
    for track in [track for track, leg in legs.items() if abs(frames.times[-1] - leg.time) > LEG_S]:
        del legs[track]
    return aspects


def trained_sectors(aspects: Aspects, classes: Classes) -> NDArray[np.bool_]:
    """(classes, `SECTORS`): from where each class was seen. One that has no aspects may have been seen all round."""
    seen, given = np.zeros((classes.max() + 1, SECTORS), bool), np.isfinite(aspects)
    seen[classes[given], _sectors(aspects[given])] = True
    return np.asarray(seen | np.roll(seen, 1, 1) | np.roll(seen, -1, 1) | ~seen.any(1, keepdims=True))


def was_trained(sectors: NDArray[np.bool_], aspects: Aspects, classes: Classes) -> NDArray[np.bool_]:
    """(frames,): False where a frame's aspect is one from which its class was never seen."""
    return np.asarray(np.isnan(aspects) | sectors[classes, _sectors(np.nan_to_num(aspects))])


def _sectors(aspects: Aspects) -> NDArray[np.intp]:
    return (aspects // SECTOR_DEG % SECTORS).astype(np.intp)


def _way(start: tuple[float, float], end: tuple[float, float]) -> tuple[float, float]:
    """The distance in metres and the bearing in degrees. Within a radar's range the sea is flat enough."""
    north = end[0] - start[0]
    east = ((end[1] - start[1] + 180) % 360 - 180) * math.cos(math.radians(start[0]))
    return _DEGREE_M * math.hypot(east, north), math.degrees(math.atan2(east, north))
