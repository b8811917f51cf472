"""One scan of plots: it updates the tracks, and begins new ones.

This is a joint integrated probabilistic data association filter. Each track has a probability that it exists and, for
each sensor, one that it can be seen, so a boat that is hidden for a while is not given up.
"""

from dataclasses import field, replace
from typing import NamedTuple

import numpy as np

from wakeline.nodes.tracks.association import marginals, neighbours
from wakeline.nodes.tracks.clutter import ClutterMap, in_shadow
from wakeline.nodes.tracks.kalman import Pairs, TrackTable, outer, place_before
from wakeline.nodes.tracks.lifecycle import coast_s
from wakeline.numerics.geodesy import Array, cartesian, in_space, moved, offsets, polar
from wakeline.pipeline.messages import Data

# The chance of a plot from a vessel that can be seen, and what is left of that behind another vessel.
DETECTION, IN_SHADOW = 0.9, 0.2
# From scan to scan, the chances that a vessel stays visible, and that it becomes so again.
STAYS_VISIBLE, REAPPEARS = 0.9, 0.3
# New vessels a scan, and the least false plots, over all of a sensor's reach.
BIRTHS, LEAST_CLUTTER = 0.01, 1.0
# This share of the first scan's plots are vessels that were there already. Each further scan finds half of the rest.
FIRST_SHARE = 0.1
# Plots are looked for within this many standard deviations of a track.
GATE_SD = 4
# Weights are raised to this power, so that a track between two vessels settles on one of them.
SHARPNESS = 8


class PlacedPlots(NamedTuple):
    """The plots of one scan, by latitude and longitude."""

    places: Array
    noise: Array
    """(plots, 2, 2): the covariance of each one's east and north."""
    origin: tuple[float, float]
    """The sensor's place."""
    reach_m: float
    late_s: float = 0.0
    """How long before the tracks' state they were seen."""


class Scanner(Data):
    """What is known of a sensor that gives plots."""

    column: int
    """Its column of the tracks' `visibility`."""
    clutter: ClutterMap = field(default_factory=ClutterMap)
    farthest_m: float = 0.0
    scans: int = 0
    time: float = 0.0
    """Of its last scan."""
    turn_s: float = 0.0
    """The usual time between its scans."""


def from_polar(
    origin: tuple[float, float], bearing_deg: Array, range_m: Array, range_sd_m: float, bearing_sd_deg: float
) -> tuple[Array, Array]:
    """The places of plots, and their covariances. Near the sensor, the error across the beam is the vessel's extent."""
    along, across = cartesian(bearing_deg, 1.0), cartesian(bearing_deg + 90, 1.0)
    across_m2 = (range_m * np.radians(bearing_sd_deg)) ** 2 + range_sd_m**2
    noise = range_sd_m**2 * outer(along) + across_m2[:, None, None] * outer(across)
    return moved(origin, along * range_m[:, None]), noise


def take_plots(tracks: TrackTable, plots: PlacedPlots, scanner: Scanner, time: float) -> TrackTable:
    """The tracks after a scan, and a tentative one for each plot that may be new. The `scanner` learns from it."""
    points = in_space(plots.places)
    births, clutter = _densities(plots, points, scanner)
    was_visible = tracks.visibility[:, scanner.column]
    visible = STAYS_VISIBLE * was_visible + REAPPEARS * (1 - was_visible)
    # A track that only AIS has kept alive is so vague that it would wander off along false plots.
    is_followed = time - tracks.seen <= coast_s(scanner.turn_s)
    if_visible = _detection_if_visible(tracks, plots) * is_followed
    detected = tracks.existence * visible * if_visible

    pairs = _gated(tracks, plots, points)
    odds = (detected / (1 - detected))[pairs.track] * pairs.likelihood / (births + clutter)[pairs.plot]
    weights = marginals(pairs.track, pairs.plot, odds)

    hit = np.minimum(np.bincount(pairs.track, weights, len(tracks)), 1)
    existence = hit + (1 - hit) * (tracks.existence - detected) / (1 - detected)
    hit_if_exists = hit / np.maximum(existence, 1e-300)
    visibility = tracks.visibility.copy()
    visible_if_missed = visible * (1 - if_visible) / (1 - visible * if_visible)
    visibility[:, scanner.column] = hit_if_exists + (1 - hit_if_exists) * visible_if_missed
    sharp = (weights / np.maximum(hit[pairs.track], 1e-300)) ** SHARPNESS
    share = sharp / np.maximum(np.bincount(pairs.track, sharp)[pairs.track], 1e-300)
    updated = pairs.updated(tracks, share * hit_if_exists[pairs.track])
    seen = np.where(hit_if_exists > 0.5, time, tracks.seen)

    free = 1 - np.bincount(pairs.plot, weights, len(points))
    taken_by_confirmed = np.bincount(pairs.plot, weights * tracks.confirmed[pairs.track], len(points))
    scanner.clutter.add(points[free > 0.5], points[taken_by_confirmed < 0.5])
    scanner.scans += 1
    new = TrackTable.begun(plots.places, plots.noise, free * births / (births + clutter), time, visibility.shape[1])
    new.visibility[:, scanner.column] = 1
    return replace(updated, existence=existence, visibility=visibility, seen=seen) + new[free > 0.1]


def _densities(plots: PlacedPlots, points: Array, scanner: Scanner) -> tuple[Array, Array]:
    """New vessels and false plots, a scan and square metre, at each plot. Both are spread evenly over range."""
    range_m = np.maximum(polar(plots.origin, plots.places)[1], plots.reach_m / 10)
    even = 1 / (2 * np.pi * range_m * plots.reach_m)
    unfound = max(FIRST_SHARE * len(points), 1) * 0.5**scanner.scans
    mapped = scanner.clutter.density(points, np.sqrt(np.linalg.det(plots.noise)))
    return (BIRTHS + unfound) * even, LEAST_CLUTTER * even + mapped


def _detection_if_visible(tracks: TrackTable, plots: PlacedPlots) -> Array:
    bearing_deg, range_m = polar(plots.origin, tracks.place)
    hidden = in_shadow(bearing_deg, range_m, tracks.confirmed)
    return np.asarray(DETECTION * np.where(hidden, IN_SHADOW, 1) * (range_m < plots.reach_m))


def _gated(tracks: TrackTable, plots: PlacedPlots, points: Array) -> Pairs:
    widest_m2 = np.trace(plots.noise, axis1=1, axis2=2).max(initial=0)
    track, plot = neighbours(in_space(tracks.place), points, GATE_SD * np.sqrt(tracks.variance_m2 + widest_m2))
    innovation = offsets(tracks.place[track], plots.places[plot]) + plots.late_s * tracks.velocity[track]
    return Pairs(tracks, track, plot, innovation, place_before(plots.late_s), plots.noise[plot])
