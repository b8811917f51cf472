"""Which tracks are confirmed, which are one, and which are given up."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.tracks.association import neighbours
from wakeline.nodes.tracks.kalman import SPEED_SD, Indices, TrackTable, mahalanobis2
from wakeline.numerics.geodesy import Array, cartesian, in_space, offsets

Marks = NDArray[np.bool_]

# An object is expected to last twice as long as it has so far, within these limits.
SHORTEST_LIFE_S, LONGEST_LIFE_S = 10.0, 200.0
# A track is confirmed at this probability that it exists and moves, once it has been followed for this long.
CONFIRMED_P, YOUNGEST_S = 0.5, 3.0
# The odds that a new object is a vessel under way, and not a buoy or the shore.
MOVING_ODDS = 4.0
# A confirmed track ends below this probability that it exists, or that it has ever moved.
KEPT_P = 0.3
# At these odds, and this far from its first place, it has surely moved, and stays a vessel if it stops or comes back.
PROVEN_ODDS, PROVEN_M = 1000.0, 40.0
# A tentative track ends below this probability, once its sensor has had time for two more scans.
TENTATIVE_P = 1e-4
# Any track ends after this long with no plot, or five scans if that is longer.
COAST_S = 25.0
# A ship's hull and wake give several plots on its line of travel. A boat beside it is further off that line.
HULL_LENGTH_M, HULL_WIDTH_M = 30.0, 8.0
# Two tracks are one where the square of their distance, in standard deviations, is under this.
SAME_DISTANCE2 = 8.0
SAME_WITHIN_M = 300.0
MOST_TRACKS = 20_000


def aged(tracks: TrackTable, time: float, step_s: float) -> TrackTable:
    """The tracks, each a little less likely to be there still."""
    life_s = np.minimum(SHORTEST_LIFE_S + 2 * (time - tracks.born), LONGEST_LIFE_S)
    return replace(
        tracks, existence=np.where(tracks.held_until >= time, 1, tracks.existence * np.exp(-step_s / life_s))
    )


def coast_s(turn_s: float) -> float:
    """For how long a track is carried on with no plot, where scans are `turn_s` apart."""
    return max(COAST_S, 5 * turn_s)


def is_coasting_too_long(tracks: TrackTable, time: float, turn_s: float) -> Marks:
    """`turn_s` is the slowest sensor's time between scans."""
    return (time > tracks.seen + coast_s(turn_s)) & (time > tracks.held_until)


def survivors(tracks: TrackTable, time: float, turn_s: float) -> TrackTable:
    """The tracks that are not given up."""
    fresh = (time - tracks.born < 2.5 * turn_s) | (tracks.existence > TENTATIVE_P)
    likely = np.where(tracks.confirmed, tracks.existence > KEPT_P, fresh)
    tracks = tracks[likely & ~is_coasting_too_long(tracks, time, turn_s)]
    return tracks[np.sort(np.argsort(-tracks.existence)[:MOST_TRACKS])] if len(tracks) > MOST_TRACKS else tracks


def duplicates(tracks: TrackTable) -> tuple[Indices, Indices]:
    """Pairs of a confirmed track and a later or tentative one that has the same place and velocity."""
    likely = np.flatnonzero(tracks.confirmed | (tracks.existence > 0.5))
    points = in_space(tracks.place[likely])
    kept, other = (likely[side] for side in neighbours(points, points, SAME_WITHIN_M, 3))
    is_later = ~tracks.confirmed[other] | (tracks.number[other] > tracks.number[kept])
    kept, other = (side[tracks.confirmed[kept] & is_later] for side in (kept, other))
    apart = np.hstack(
        [offsets(tracks.place[kept], tracks.place[other]), tracks.velocity[other] - tracks.velocity[kept]]
    )
    same = mahalanobis2(apart, tracks.covariance[kept] + tracks.covariance[other]) < SAME_DISTANCE2
    return kept[same], other[same]


def moving_p(tracks: TrackTable) -> Array:
    """The probability that each object moves, which is 1 once that is proven.

    Short of proof, both its velocity and the way that it has come must speak for it. The first wanders with noise, and
    the second jumps between neighbouring echoes of the shore.
    """
    way_m = offsets(tracks.first_place, tracks.place)
    if_fixed = tracks.first_noise + tracks.covariance[:, :2, :2]
    if_moving = if_fixed + (SPEED_SD * (tracks.seen - tracks.born))[:, None, None] ** 2 * np.eye(2)
    fixed_by_way = np.exp(_log_density(way_m, if_fixed) - _log_density(way_m, if_moving))
    # The density of the velocity at 0, over that density before any plot.
    fixed_by_velocity = np.exp(_log_density(tracks.velocity, tracks.covariance[:, 2:, 2:])) * SPEED_SD**2
    is_proven = tracks.is_vessel | ((fixed_by_way < 1 / PROVEN_ODDS) & (np.hypot(*way_m.T) > PROVEN_M))
    return np.where(is_proven, 1, MOVING_ODDS / (MOVING_ODDS + np.maximum(fixed_by_way, fixed_by_velocity)))


def to_confirm(tracks: TrackTable, moves_p: Array) -> Marks:
    """The tentative tracks that are vessels under way."""
    is_likely = tracks.existence * moves_p > CONFIRMED_P
    ready = np.asarray(~tracks.confirmed & is_likely & (tracks.seen - tracks.born >= YOUNGEST_S))
    if ready.any():
        ready[ready] = ~_in_a_hull(tracks.place[ready], tracks[tracks.confirmed])
    return ready


def _log_density(vectors: Array, covariances: Array) -> Array:
    """Of a normal distribution about 0, but for a constant."""
    return np.asarray(-(mahalanobis2(vectors, covariances) + np.log(np.linalg.det(covariances))) / 2)


def _in_a_hull(places: Array, ships: TrackTable) -> Marks:
    place, ship = neighbours(in_space(places), in_space(ships.place), HULL_LENGTH_M)
    abeam = cartesian(np.degrees(np.arctan2(*ships.velocity[ship].T)) + 90, 1.0)
    off_line_m = np.abs((offsets(ships.place[ship], places[place]) * abeam).sum(axis=1))
    return np.isin(np.arange(len(places)), place[off_line_m < HULL_WIDTH_M])
