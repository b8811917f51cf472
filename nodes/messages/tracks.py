"""What an ordinary radar, a camera or an array sees."""

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Message


class Scan(Message):
    """The plots of one turn of a radar, or the bearings of one look of a camera or an array. There may be none."""

    position: tuple[float, float]
    """The sensor's latitude and longitude in degrees."""
    bearings_deg: NDArray[np.float64]
    """(plots,): clockwise from true north."""
    ranges_m: NDArray[np.float64]
    """(plots,): NaN for a bearing alone."""


class Targets(Message):
    """Targets that a radar follows itself, as ARPA does, and that were reported by `time`."""

    rows: NDArray[np.float64]
    """(targets, `COLUMNS`) as in `AisReports`, with the radar's number for the target in place of the MMSI.

    A row with no latitude says that the target was lost, and that its number may be used again.
    """
