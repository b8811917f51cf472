"""Where vessels say that they are."""

from dataclasses import field

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Message

TIME, MMSI, LATITUDE, LONGITUDE, SPEED, COURSE = range(6)
COLUMNS = 6
KNOT_M_S = 1852 / 3600


class AisReports(Message):
    """Position reports that were received by `time`."""

    rows: NDArray[np.float64]
    """(reports, `COLUMNS`): UTC seconds, MMSI, degrees north and east, knots and degrees over the ground.

    An unknown speed or course is NaN. The MMSI is 0 for a shore station or a buoy, which only shows that AIS was heard.
    """
    names: dict[int, str] = field(default_factory=dict)
    """Vessels' names, by MMSI."""
    particulars: list[tuple[float, int, dict[str, float]]] = field(default_factory=list)
    """A time, an MMSI, and what was then given of `ship_type`, `length_m`, `beam_m`, `draught_m` and `imo`."""
