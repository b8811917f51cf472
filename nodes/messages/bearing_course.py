"""A passage's bearings through time, for the stages that set them beside others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Degrees = NDArray[np.float64]

# An array's heading, and the part of a near ship that is heard, may put a bearing this far off.
SLACK_DEG = 10.0
# The same, as a standard deviation for a well-surveyed array.
LEAST_SD_DEG = 2.0
_KEYS = ("offset_s", "bearing_deg", "mirror_deg")


def turn_deg(start_deg: ArrayLike, end_deg: ArrayLike) -> Degrees:
    """The shorter turn from one bearing to another, clockwise."""
    return np.asarray((np.subtract(end_deg, start_deg) + 180) % 360 - 180, np.float64)


class BearingCourse(NamedTuple):
    times: NDArray[np.float64]
    bearings_deg: Degrees
    """(2, times): the bearing, and the mirror bearing of a line array or else the same again."""
    sd_deg: float

    @classmethod
    def of(cls, start: float, findings: Mapping[str, Any]) -> "BearingCourse | None":
        """From the findings of a passage that began at `start`. None where it has no bearings."""
        points = [point for point in findings.get("bearings") or () if point["bearing_deg"] is not None]
        if not points:
            return None
        offsets_s, direct, mirror = (np.array([point.get(key) for point in points], float) for key in _KEYS)
        both = np.array([direct, np.where(np.isnan(mirror), direct, mirror)])
        return cls(start + offsets_s, both, findings.get("bearing_sd_deg") or 0.0)

    @property
    def tolerance_deg(self) -> float:
        return SLACK_DEG + 3 * self.sd_deg

    @property
    def spread_deg(self) -> float:
        """The usual miss of the right vessel."""
        return float(np.hypot(LEAST_SD_DEG, self.sd_deg))

    def miss_deg(self, true_deg: Degrees) -> float:
        """How far it is, on average, from a vessel's bearings at its times. Those are NaN where unknown."""
        misses = np.abs(turn_deg(true_deg, self.bearings_deg)).min(axis=0)
        return float(np.nanmean(misses)) if np.isfinite(misses).any() else 0.0
