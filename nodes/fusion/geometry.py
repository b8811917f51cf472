"""Whether two tracks can be of one object, by time and by position."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.fusion.sensor_tracks import CELL_S, Reach, SensorTrack
from wakeline.nodes.messages.bearing_course import BearingCourse

APART = -1.0
# Spans are widened by this, since a track is known only to a cell and an image has no length.
SLACK_S = CELL_S
SAMPLES = 64
# Two vessels may meet by chance. Two tracks that keep together for this long are of one.
ALONGSIDE_S = 60
# A vessel that stays within this of one spot for this long, under one knot, turns no propeller.
MOORED_M = 50
MOORED_S = 120
# A track that knows its own error lies within three times that, and this much of a ship, of the ship's middle.
HALF_A_SHIP_M = 60
# The error of the closest approach that the sound shows: this much, and that share of the time to go the range.
CLOSEST_SD_S, CLOSEST_SD_SHARE = 20, 0.15
# A bearing that is still within its tolerance counts for this much at the least.
LEAST_WEIGHT = 0.03


def same_source(a: SensorTrack, b: SensorTrack) -> bool:
    """Whether both come from one sensor's one channel, which has itself told them apart."""
    channels = a.passage.get("channel"), b.passage.get("channel")
    return a.sensor == b.sensor and (None in channels or channels[0] == channels[1])


def same_name(a: SensorTrack, b: SensorTrack) -> bool:
    """Whether a sensor gave both the same name, or one carries the other on."""
    return a.sensor == b.sensor and a.first_name == b.first_name


def shared_s(a: SensorTrack, b: SensorTrack, gate_m: float) -> float:
    """The time for which two tracks fit one object; `APART` where they cannot be one; 0 where nothing says.

    Two own positions fit within their gate, and count for more the closer they are.
    """
    if same_name(a, b):
        return 0.0
    together = min(a.end, b.end) > max(a.start, b.start) or a.start == b.start
    if a.mmsi and b.mmsi and a.mmsi != b.mmsi:
        return APART
    if same_source(a, b):
        return APART if together else 0.0
    start, end = max(a.start, b.start), min(a.end, b.end)
    common_s = end - start + 2 * SLACK_S
    if common_s <= 0:
        return 0.0
    if a.fixes and not b.fixes:
        a, b = b, a  # so where only one has positions of its own, it is `b`
    match = a.passage.get("ais") or {}
    if b.mmsi and match.get("status") in ("matched", "none"):
        return common_s if str(match.get("mmsi")) == b.mmsi else APART
    if (nearness := _nearness(a, b, start, end, gate_m)) is None:
        return 0.0
    near, needed_s = nearness
    if np.mean(near > 0) < 0.5:
        return APART if together else 0.0
    return common_s * float(np.mean(near)) if common_s * np.mean(near > 0) >= needed_s else 0.0


def _nearness(
    a: SensorTrack, b: SensorTrack, start: float, end: float, gate_m: float
) -> tuple[NDArray[Any], float] | None:
    """How near they are through their common time, from 0 to 1, and for how long they must be near.

    A short meeting says little, so that is half of the shorter track. None where their places say nothing.
    """
    times, shorter_s = np.linspace(start, end, SAMPLES), min(a.end - a.start, b.end - b.start)
    if a.fixes:
        gate_m = _part_of_gate_m(a, gate_m) + _part_of_gate_m(b, gate_m)
        (a_centre, a_radius_m), (b_centre, b_radius_m) = a.circle, b.circle
        if math.dist(a_centre, b_centre) > a_radius_m + b_radius_m + gate_m:
            return np.zeros(1), 0.0
        distance_m = np.linalg.norm(a.at(times) - b.at(times), axis=0)
        return np.clip(1 - distance_m / gate_m, 0, None), min(shorter_s / 2, ALONGSIDE_S)
    if a.reach and b.fixes:
        if a.passage and not a.passage["stationary"] and _moored(b, start, end):
            return None
        if (weight := _by_bearing(a, b, a.reach) * _timeliness(a, b, a.reach)) < LEAST_WEIGHT**2:
            return None
        in_reach_s = float(a.reach.holds(b.at(np.linspace(b.start, b.end, SAMPLES))).mean()) * (b.end - b.start)
        return weight * a.reach.holds(b.at(times)), min(a.end - a.start, in_reach_s) / 2
    if a.reach and b.reach:
        apart_m = np.linalg.norm(a.reach.centre_m - b.reach.centre_m, axis=0)
        return apart_m <= a.reach.radius_m + b.reach.radius_m, shorter_s / 2
    return None


def _part_of_gate_m(track: SensorTrack, gate_m: float) -> float:
    error_m: float | None = track.motion.get("error_m")
    return gate_m / 2 if error_m is None else HALF_A_SHIP_M + 3 * error_m


def _by_bearing(heard: SensorTrack, seen: SensorTrack, reach: Reach) -> float:
    """From 1, where a vessel is on the bearings that an array heard or there is no array, to 0."""
    course = BearingCourse.of(heard.latest["passage"].start, heard.passage) if heard.passage else None
    if course is None:
        return 1.0
    is_known = (seen.start <= course.times) & (course.times <= seen.end)
    miss_deg = course.miss_deg(np.where(is_known, reach.bearings_deg(seen.at(course.times)), np.nan))
    return max(math.exp(-((miss_deg / course.spread_deg) ** 2) / 2), LEAST_WEIGHT) * (miss_deg <= course.tolerance_deg)


def _timeliness(heard: SensorTrack, seen: SensorTrack, reach: Reach) -> float:
    """From 1, where a vessel is closest to a hydrophone just when the sound says so or the sound does not say, to 0."""
    closest = heard.passage.get("closest")
    if closest is None or not seen.start <= closest <= seen.end:
        return 1.0
    times = np.linspace(max(seen.start, heard.start), min(seen.end, heard.end), 4 * SAMPLES)
    path = seen.at(times)
    range_m = np.linalg.norm(path - reach.centre_m, axis=0)
    speed = np.linalg.norm(np.diff(path), axis=0).sum() / max(times[-1] - times[0], 1)
    sd_s = math.hypot(CLOSEST_SD_S, CLOSEST_SD_SHARE * range_m.min() / max(speed, 0.5))
    return math.exp(-(((times[range_m.argmin()] - closest) / sd_s) ** 2) / 2)


def _moored(track: SensorTrack, start: float, end: float) -> bool:
    """Whether a track stays in one spot from `start` to `end`, and is watched for long enough to say so."""
    if track.fixes[-1][0] - track.fixes[0][0] < MOORED_S:
        return False
    if 2 * track.circle[1] < MOORED_M:
        return True
    return end - start >= MOORED_S and np.ptp(track.at(np.linspace(start, end, SAMPLES)), axis=1).max() < MOORED_M
