"""What a scanning sensor gives that is no vessel, and what it cannot see."""

from dataclasses import field

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from wakeline.numerics.geodesy import Array
from wakeline.pipeline.messages import Data

# The density at a place is that of the circle that holds this many false plots.
NEIGHBOURS = 5
# Lasting clutter is that of the last 40 scans. The latest four are left out, or a new vessel would hide itself.
LASTING_SCANS, LATEST_SCANS = 40, 4
MOST_LASTING = 20_000
# A wake, or the echoes that bounce off a large ship, are a burst of plots in a few scans. They line up more often
# than scattered plots do, and so count double.
BURST_SCANS, BURST_WEIGHT = 3, 2.0
# A vessel hides what lies this far behind it, and up to this far to each side.
SHADOW_M = 15.0
SECTORS = 1440


class ClutterMap(Data):
    """One sensor's latest scans, as points in space, the newest last."""

    unused: list[Array] = field(default_factory=list)
    """The plots that no track took."""
    unconfirmed: list[Array] = field(default_factory=list)
    """The plots that no confirmed track took."""

    def add(self, unused: Array, unconfirmed: Array) -> None:
        self.unused = [*self.unused, unused][-LASTING_SCANS:]
        while sum(map(len, self.unused)) > MOST_LASTING:
            del self.unused[0]
        self.unconfirmed = [*self.unconfirmed, unconfirmed][1 - BURST_SCANS :]

    def density(self, points: Array, cell_m2: Array) -> Array:
        """False plots a scan and square metre around each of a new scan's `points`, which is known to `cell_m2`."""
        lasting = _density(self.unused[:-LATEST_SCANS], points, cell_m2, NEIGHBOURS) / max(len(self.unused), 1)
        burst = _density([*self.unconfirmed, points], points, cell_m2, NEIGHBOURS + 1) / BURST_SCANS
        return np.maximum(lasting, BURST_WEIGHT * burst)


def _density(scans: list[Array], points: Array, cell_m2: Array, nearest: int) -> Array:
    if sum(map(len, scans)) < nearest or not len(points):
        return np.zeros(len(points))
    radius_m = np.ravel(KDTree(np.concatenate(scans), balanced_tree=False).query(points, [nearest])[0])
    return np.asarray((NEIGHBOURS - 1) / (np.pi * (radius_m**2 + cell_m2)))


def in_shadow(bearing_deg: Array, range_m: Array, hides: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each object, seen from a sensor, lies behind one of those that `hides` marks."""
    sector = np.round(bearing_deg / 360 * SECTORS).astype(int)
    half = np.round(np.arctan2(SHADOW_M, range_m[hides]) / (2 * np.pi) * SECTORS).astype(int)
    widths = 2 * half + 1
    within = np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
    covered = np.repeat(sector[hides] - half, widths) + within
    horizon_m = np.full(SECTORS, np.inf)
    np.minimum.at(horizon_m, covered % SECTORS, np.repeat(range_m[hides], widths))
    return np.asarray(range_m > horizon_m[sector % SECTORS] + SHADOW_M)
