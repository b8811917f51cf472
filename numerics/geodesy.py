"""Steps on the WGS 84 ellipsoid, where the date line and a long voyage are nothing special.

A place is a latitude and a longitude in degrees, and an offset is metres east and north. Both are (n, 2) arrays.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyproj import Geod

Array = NDArray[np.float64]

_EARTH = Geod(ellps="WGS84")


def polar(origins: ArrayLike, places: ArrayLike) -> tuple[Array, Array]:
    """The bearing in degrees and the range in metres of each place, from its origin or from one for all."""
    start, end = np.broadcast_arrays(np.asarray(origins), np.asarray(places))
    (latitudes, longitudes), (end_latitudes, end_longitudes) = _lists(start), _lists(end)
    bearing_deg, _, range_m = _EARTH.inv(longitudes, latitudes, end_longitudes, end_latitudes)
    return np.array(bearing_deg), np.array(range_m)


def offsets(origins: ArrayLike, places: ArrayLike) -> Array:
    """The offset of each place from its origin."""
    return cartesian(*polar(origins, places))


def moved(origins: ArrayLike, offsets_m: Array) -> Array:
    """The place at each offset from its origin."""
    latitudes, longitudes = _lists(np.broadcast_to(np.asarray(origins), offsets_m.shape))
    bearing_deg, range_m = np.degrees(np.arctan2(*offsets_m.T)), np.hypot(*offsets_m.T)
    longitude, latitude, _ = _EARTH.fwd(longitudes, latitudes, bearing_deg.tolist(), range_m.tolist())
    return np.array([latitude, longitude]).T


def cartesian(bearing_deg: Array, length: Array | float) -> Array:
    """Bearings and ranges as offsets, or courses and speeds as velocities."""
    angle = np.radians(bearing_deg)
    return np.array([length * np.sin(angle), length * np.cos(angle)]).T


def in_space(places: Array) -> Array:
    """(n, 3) metres from the centre of a round Earth, for finding neighbours."""
    north, east = np.radians(places.T)
    level_m = _EARTH.a * np.cos(north)
    return np.array([level_m * np.cos(east), level_m * np.sin(east), _EARTH.a * np.sin(north)]).T


def _lists(places: Array) -> list[list[float]]:
    """pyproj takes an array of one for a number, and so would give back a number."""
    return [column.tolist() for column in places.T]
