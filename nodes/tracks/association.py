"""Which plot is whose: the pairs that are near enough to ask, and the probability of each."""

import numpy as np
from scipy.spatial import KDTree

from wakeline.nodes.tracks.kalman import Indices
from wakeline.numerics.geodesy import Array, in_space, polar

# A track looks at its nearest plots only, so that the work grows as the plots do.
NEAREST = 8
ROUNDS, SETTLED = 50, 1e-3


def neighbours(points: Array, others: Array, radius: Array | float, most: int = NEAREST) -> tuple[Indices, Indices]:
    """The pairs of a point and one of the `most` nearest `others` within its `radius`."""
    if not len(points) or not len(others):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    distance, nearest = KDTree(others).query(points, list(range(1, min(most, len(others)) + 1)))
    point, rank = np.nonzero(distance <= np.reshape(radius, (-1, 1)))
    return point, np.asarray(nearest)[point, rank]


def owners(places: Array, tracks: Array, gates_m: Array) -> dict[int, int]:
    """For each place that lies within the gate of one track and no other, that track. An unknown place is NaN."""
    known = np.flatnonzero(np.isfinite(places).all(axis=1))
    place, track = neighbours(in_space(places[known]), in_space(tracks), gates_m.max(initial=0))
    inside = polar(tracks[track], places[known[place]])[1] < gates_m[track]
    alone = inside & (np.bincount(place, inside)[place] == 1)
    return dict(zip(known[place[alone]].tolist(), track[alone].tolist(), strict=True))


def marginals(track: Indices, plot: Indices, odds: Array) -> Array:
    """The probability of each pair, where a track has one plot at most, and a plot one track.

    `odds` are each pair's, against its track being missed and its plot being another's. This is belief propagation, as
    in Williams and Lau (2014): each side in turn discounts a pair by the other offers that it has.
    """
    free = np.ones(len(odds))
    for _ in range(ROUNDS):
        offer = odds / (1 + _of_the_others(track, odds * free))
        free, before = 1 / (1 + _of_the_others(plot, offer)), free
        if np.abs(free / before - 1).max(initial=0) < SETTLED:
            break
    return odds * free / (1 + np.bincount(track, odds * free)[track])


def _of_the_others(owner: Indices, values: Array) -> Array:
    """For each value, the sum of the others that have its owner."""
    return np.maximum(np.bincount(owner, values)[owner] - values, 0)
