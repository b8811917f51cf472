"""All tracks as one table of arrays, and the Kalman filter's two steps over it.

A track's state is its place and its velocity. Its covariance is over east, north, and the speeds east and north.
"""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.geodesy import Array, moved
from wakeline.pipeline.messages import Data

Indices = NDArray[np.intp]

# The variance that a velocity gains in a second, in m²/s³: a part at any speed, and a part from turns, whose
# acceleration grows with the speed.
DRIFT = 0.06
TURN_RATE = 0.06
# Of a new track's speed east and north, in m/s. Four times this is 31 knots.
SPEED_SD = 4.0
# The chance that a sensor can see a track that another has found.
UNKNOWN_VISIBILITY = 0.3


class TrackTable(Data):
    """A row a track."""

    place: Array
    """(tracks, 2): latitude and longitude in degrees."""
    velocity: Array
    """(tracks, 2): m/s east and north."""
    covariance: Array
    """(tracks, 4, 4)."""
    existence: Array
    """The probability that there is such an object."""
    visibility: Array
    """(tracks, sensors): the probability that each scanning sensor can see it just now."""
    first_place: Array
    first_noise: Array
    born: Array
    """Where it began, the covariance (tracks, 2, 2) of that, and when."""
    is_vessel: NDArray[np.bool_]
    """Whether it has surely moved, or AIS or ARPA has named it."""
    seen: Array
    """When it was last placed."""
    held_until: Array
    """AIS or ARPA vouches for it up to this time."""
    number: NDArray[np.int64]
    """Its own once it is confirmed, and 0 while it is tentative."""

    @classmethod
    def begun(cls, places: Array, noise: Array, existence: Array, time: float, sensors: int) -> Self:
        """Tentative tracks at `places`, which have the covariance `noise` (n, 2, 2), with any ordinary velocity."""
        count = len(places)
        covariance = np.zeros((count, 4, 4))
        covariance[:, :2, :2], covariance[:, 2:, 2:] = noise, SPEED_SD**2 * np.eye(2)
        return cls(
            place=places,
            velocity=np.zeros((count, 2)),
            covariance=covariance,
            existence=existence,
            visibility=np.full((count, sensors), UNKNOWN_VISIBILITY),
            first_place=places,
            first_noise=noise,
            is_vessel=np.zeros(count, bool),
            born=np.full(count, time),
            seen=np.full(count, time),
            held_until=np.zeros(count),
            number=np.zeros(count, np.int64),
        )

    @classmethod
    def empty(cls) -> Self:
        return cls.begun(np.zeros((0, 2)), np.zeros((0, 2, 2)), np.zeros(0), 0.0, 0)

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return replace(self, **{name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names})

    @property
    def confirmed(self) -> NDArray[np.bool_]:
        return self.number > 0

    @property
    def variance_m2(self) -> Array:
        """The mean square error of each place."""
        return self.covariance[:, 0, 0] + self.covariance[:, 1, 1]


def predicted(tracks: TrackTable, step_s: float) -> TrackTable:
    """The tracks after `step_s` at a nearly constant velocity: P = F P Fᵀ + Q."""
    transition = np.eye(4) + step_s * np.eye(4, k=2)
    unit_noise = np.kron([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]], np.eye(2))
    density = DRIFT + TURN_RATE**2 * (tracks.velocity**2).sum(axis=1)
    covariance = transition @ tracks.covariance @ transition.T + density[:, None, None] * unit_noise
    return replace(tracks, place=moved(tracks.place, step_s * tracks.velocity), covariance=covariance)


def place_before(late_s: float) -> Array:
    """(2, 4): the H of a measurement of a track's place, `late_s` before its state."""
    return np.asarray(np.eye(2, 4) - late_s * np.eye(2, 4, k=2))


class Pairs:
    """Tracks beside measurements that may be theirs. Each array has a row a pair.

    A measurement of d numbers is z = H x + noise. `innovation` (pairs, d) is z − H x, `observation` (pairs, d, 4) is H,
    and `noise` (pairs, d, d) is its covariance.
    """

    def __init__(
        self, tracks: TrackTable, track: Indices, plot: Indices, innovation: Array, observation: Array, noise: Array
    ) -> None:
        self.track, self.plot = track, plot
        seen = observation @ tracks.covariance[track]
        spread = seen @ observation.swapaxes(-1, -2) + noise
        inverse = np.linalg.inv(spread)
        gain = seen.swapaxes(1, 2) @ inverse
        self.distance2: Array = np.einsum("pi,pij,pj->p", innovation, inverse, innovation)
        """The square of the Mahalanobis distance."""
        self.likelihood: Array = np.exp(-self.distance2 / 2) / np.sqrt(np.linalg.det(2 * np.pi * spread))
        self._shift, self._certainty = np.einsum("pij,pj->pi", gain, innovation), gain @ seen

    def updated(self, tracks: TrackTable, weights: Array) -> TrackTable:
        """The tracks after the measurements, where each pair is true with the probability of its weight.

        The mean moves by the weighted shifts. The covariance loses what each would tell, and gains their spread.
        """
        shift, change = np.zeros((len(tracks), 4)), np.zeros((len(tracks), 4, 4))
        np.add.at(shift, self.track, weights[:, None] * self._shift)
        np.add.at(change, self.track, weights[:, None, None] * (outer(self._shift) - self._certainty))
        covariance = tracks.covariance + change - outer(shift)
        return replace(
            tracks,
            place=moved(tracks.place, shift[:, :2]),
            velocity=tracks.velocity + shift[:, 2:],
            covariance=(covariance + covariance.swapaxes(1, 2)) / 2,
        )


def outer(vectors: Array) -> Array:
    """(n, d, d): each row times itself."""
    return vectors[:, :, None] * vectors[:, None, :]


def mahalanobis2(vectors: Array, covariances: Array) -> Array:
    """The square of each row's length, in standard deviations."""
    return np.asarray((vectors * np.linalg.solve(covariances, vectors[:, :, None])[:, :, 0]).sum(axis=1))
