"""Bearings with no range: they steer the tracks that they point at, and those of two sensors cross into plots."""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.tracks.association import marginals, neighbours
from wakeline.nodes.tracks.kalman import Pairs, TrackTable, outer
from wakeline.numerics.geodesy import Array, cartesian, moved, offsets, polar
from wakeline.pipeline.messages import Data

# The chance of a bearing from a vessel, and the false ones in a look for each bearing that it has.
DETECTION, CLUTTER_SHARE = 0.6, 1.0
GATE_SD = 5
# The part of a vessel that is seen or heard lies about this far from its middle.
EXTENT_M = 3.0
# Bearings steer a track only after this long with no plot. Those of moored boats and the shore are as steady as a
# vessel's, and so pull a track aside.
UNPLOTTED_S = 3.0
# Lines that cross more sharply than this give no range.
LEAST_ANGLE_DEG = 15


class Look(Data):
    """One sensor's bearings at one time."""

    time: float
    origin: tuple[float, float]
    reach_m: float
    sd_deg: float
    bearing_deg: Array
    owner: NDArray[np.int64]
    """The number of the track that each points at, or 0."""


def steer(tracks: TrackTable, look: Look) -> TrackTable:
    """The tracks after a look, whose `owner` this fills in. Bearings say too little to keep a track alive or end it."""
    bearing_deg, range_m = polar(look.origin, tracks.place)
    range_m, sd = np.maximum(range_m, EXTENT_M), np.radians(look.sd_deg)
    near = np.flatnonzero(tracks.confirmed & (range_m < look.reach_m))
    gate = GATE_SD * np.sqrt(sd**2 + tracks.variance_m2[near] / range_m[near] ** 2)
    which, plot = neighbours(cartesian(bearing_deg[near], 1.0), cartesian(look.bearing_deg, 1.0), gate)
    if not len(which):
        return tracks
    track = near[which]
    observation = np.zeros((len(track), 1, 4))
    observation[:, 0, :2] = cartesian(bearing_deg[track] + 90, 1 / range_m[track])
    innovation = np.radians((look.bearing_deg[plot] - bearing_deg[track] + 180) % 360 - 180)
    noise = sd**2 + (EXTENT_M / range_m[track]) ** 2
    pairs = Pairs(tracks, track, plot, innovation[:, None], observation, noise[:, None, None])
    clutter = CLUTTER_SHARE * len(look.bearing_deg) / (2 * np.pi)
    weights = marginals(track, plot, DETECTION / (1 - DETECTION) * pairs.likelihood / clutter)
    look.owner[plot[weights > 0.5]] = tracks.number[track[weights > 0.5]]
    return pairs.updated(tracks, weights * (look.time - tracks.seen[track] > UNPLOTTED_S))


def crossings(one: Look, other: Look) -> tuple[Array, Array]:
    """The places, and their covariances, where a bearing of each look meets one of the other and no second one.

    Two vessels give four crossings, of which two are ghosts. So lines cross only if they point at the same track, or
    both at none.
    """
    baseline = offsets(one.origin, np.array([other.origin]))[0]
    # True north is turned a little from one sensor to the other.
    back_deg = polar(other.origin, np.array([one.origin]))[0][0]
    turn_deg = np.degrees(np.arctan2(*baseline)) - (back_deg + 180)
    first, second = np.nonzero(one.owner[:, None] == other.owner)
    u, v = cartesian(one.bearing_deg[first], 1.0), cartesian(other.bearing_deg[second] + turn_deg, 1.0)
    sine = _cross(u, v)
    steep = np.abs(sine) > np.sin(np.radians(LEAST_ANGLE_DEG))
    sine = np.where(steep, sine, np.nan)
    range_m, other_range_m = _cross(baseline, v) / sine, _cross(baseline, u) / sine
    meets = (range_m > 0) & (range_m < one.reach_m) & (other_range_m > 0) & (other_range_m < other.reach_m)
    alone = meets & (np.bincount(first, meets)[first] == 1) & (np.bincount(second, meets)[second] == 1)
    # An error in one bearing slides the crossing along the other line.
    along_v = v * ((range_m * np.radians(one.sd_deg) + EXTENT_M) / sine)[:, None]
    along_u = u * ((other_range_m * np.radians(other.sd_deg) + EXTENT_M) / sine)[:, None]
    return moved(one.origin, (u * range_m[:, None])[alone]), (outer(along_u) + outer(along_v))[alone]


def _cross(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
