"""The geometry: tracks from reports, and how close each vessel came to a sensor."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.ais.reports import Rows
from wakeline.nodes.messages.ais import COURSE, KNOT_M_S, LATITUDE, LONGITUDE, MMSI, SPEED, TIME
from wakeline.pipeline.messages import Data

Position = tuple[float, float]

# WGS 84.
EQUATOR_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.694_379_990_14e-3
# Reports further apart than this are not joined. Class A repeats every 3 minutes at the slowest.
LONGEST_LEG_S = 600.0
# Beyond its ends, a track is carried on by speed and course for this long.
RECKONING_S = 180.0
# A leg faster than any ferry is a wrong position, or two vessels with one MMSI.
FASTEST_M_S = 60 * KNOT_M_S
# One report a vessel in each such slot is kept: a straight leg of that length is within metres of a ship's track.
SLOT_S = 30.0
# About the furthest that a shore receiver hears. A report from within it shows that AIS was being received.
COVERAGE_M = 100_000.0


class AisApproach(Data):
    """One vessel's time within reach of a sensor, and its closest point."""

    mmsi: int
    first: float
    last: float
    closest: float
    range_m: float
    speed_kn: float


def offsets_m(rows: Rows, position: Position) -> NDArray[np.complex128]:
    """East + i north of `position`, on the ellipsoid's local plane: within 0.1% out to 100 km, away from the poles."""
    north, east = rows[:, LATITUDE] - position[0], (rows[:, LONGITUDE] - position[1] + 180) % 360 - 180
    middle = np.radians(position[0] + north / 2)
    # The radii of curvature across the meridian and along it.
    w_squared = 1 - ECCENTRICITY_SQUARED * np.sin(middle) ** 2
    across = EQUATOR_RADIUS_M / np.sqrt(w_squared)
    along = across * (1 - ECCENTRICITY_SQUARED) / w_squared
    return np.asarray(np.radians(east) * across * np.cos(middle) + 1j * np.radians(north) * along)


def thin(rows: Rows) -> Rows:
    """The earliest report of each MMSI in each slot, in order of MMSI and time, whatever order they came in."""
    rows = rows[np.lexsort((rows[:, LONGITUDE], rows[:, LATITUDE], rows[:, TIME], rows[:, MMSI]))]
    new = (np.diff(rows[:, MMSI], prepend=np.nan) != 0) | (np.diff(rows[:, TIME] // SLOT_S, prepend=np.nan) != 0)
    return rows.compress(new, axis=0)


def relevant(rows: Rows, positions: Sequence[Position], reach_m: float) -> Rows:
    """The reports that sensors at `positions` need, thinned.

    Those are the tracks that may come within reach. The others within `COVERAGE_M` count as one station for each
    sensor, with a negative MMSI.
    """
    near, kept = np.zeros(len(rows), bool), []
    for number, position in enumerate(positions, 1):
        range_m = np.abs(offsets_m(rows, position))
        close = (range_m <= reach_m + FASTEST_M_S * LONGEST_LEG_S / 2) & (rows[:, MMSI] > 0)
        near |= close
        kept.append(rows[~close & (range_m <= COVERAGE_M)])
        kept[-1][:, MMSI] = -number
    return thin(np.concatenate([rows[near], *kept]))


def covered(rows: Rows, position: Position, reach_m: float) -> bool:
    """Whether any report comes from the sensor's waters."""
    return bool((np.abs(offsets_m(rows, position)) <= max(COVERAGE_M, reach_m)).any())


def approaches(
    rows: Rows, position: Position, start: float, end: float, reach_m: float, least_kn: float = 0.0
) -> list[AisApproach]:
    """The vessels that made at least `least_kn` within reach between `start` and `end`, the closest first.

    `rows` are thinned, and reach `LONGEST_LEG_S` beyond both times. On a leg p(t) = p + v t, the closest point is at
    t = −p·v / |v|², and the vessel is within reach R for √(R² − d²) / |v| on either side of it.
    """
    rows = rows[rows[:, MMSI] > 0]
    if not len(rows):
        return []
    time, place = rows[:, TIME], offsets_m(rows, position)
    reported = np.nan_to_num(1j * rows[:, SPEED] * KNOT_M_S * np.exp(-1j * np.radians(rows[:, COURSE])))
    leg_s, leg = np.diff(time, append=np.inf), np.diff(place, append=0)
    joined = (np.diff(rows[:, MMSI], append=np.nan) == 0) & (leg_s <= LONGEST_LEG_S)
    # Times are often whole seconds, and positions up to a second old.
    joined &= np.abs(leg) <= FASTEST_M_S * (leg_s + 2)
    # Each report has a leg that leaves it. The first of a track also has one that leads to it.
    leading = np.flatnonzero(~np.roll(joined, 1))
    index = np.concatenate([np.arange(len(rows)), leading])
    velocity = np.concatenate([np.where(joined, leg / np.where(joined, leg_s, 1), reported), reported[leading]])
    since = np.concatenate([np.zeros(len(rows)), np.full(len(leading), -RECKONING_S)])
    until = np.concatenate([np.where(joined, leg_s, RECKONING_S), np.zeros(len(leading))])
    time, place, mmsi = time[index], place[index], rows[index, MMSI]

    speed = np.maximum(np.abs(velocity), 1e-9)
    speed_kn = np.where(np.isnan(rows[index, SPEED]), speed / KNOT_M_S, rows[index, SPEED])
    abeam_s = -(place * velocity.conj()).real / speed**2
    spare = reach_m**2 - np.abs(place + velocity * abeam_s) ** 2
    within_s = np.sqrt(np.maximum(spare, 0)) / speed
    since = np.maximum.reduce([since, start - time, abeam_s - within_s])
    until = np.minimum.reduce([until, end - time, abeam_s + within_s])
    closest_s = np.clip(abeam_s, since, until)
    range_m = np.abs(place + velocity * closest_s)

    counted = (spare >= 0) & (since <= until) & (speed_kn >= least_kn)
    found = []
    for vessel in np.unique(mmsi[counted]):
        legs = np.flatnonzero(counted & (mmsi == vessel))
        best = legs[np.argmin(range_m[legs])]
        found.append(
            AisApproach(
                mmsi=int(vessel),
                first=float((time + since)[legs].min()),
                last=float((time + until)[legs].max()),
                closest=float(time[best] + closest_s[best]),
                range_m=float(range_m[best]),
                speed_kn=float(speed_kn[best]),
            )
        )
    return sorted(found, key=lambda approach: approach.range_m)


def ranges_m(rows: Rows, position: Position, time: float, least_kn: float) -> dict[int, float]:
    """The range of each vessel that made at least `least_kn` at `time`, by MMSI."""
    return {it.mmsi: it.range_m for it in approaches(rows, position, time, time, COVERAGE_M, least_kn)}
