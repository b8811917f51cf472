"""What an array hears, by direction."""

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Data, Message

# A bearing-time record has a column for each two degrees, from north.
RESPONSE_COLUMNS = 180
# A beam is named by its array, then this, then a number.
BEAM_MARK = ", beam "


class BeamBearing(Data):
    """Where one beam was steered. Its sound travels as the stream of a sensor of its own, called `name`."""

    name: str
    bearing_deg: float
    mirror_deg: float | None
    """The other bearing that the array's geometry leaves possible."""
    sd_deg: float
    snr: float
    """The power of its source at one hydrophone, over that of the noise."""
    heard: bool
    """False where it only ran on at its rate of turn."""


class Bearings(Message):
    """One block of an array's sound. It follows the block's beams."""

    channel: int
    """The reference hydrophone, under which the array's results are given."""
    clock: bool
    duration_s: float
    beams: list[BeamBearing]
    response_db: NDArray[np.float32]
    """(`RESPONSE_COLUMNS`,): the power on each bearing, over that of the noise."""
    gives_bearings: bool
    """False where the hydrophones that work lie on one vertical line, or are fewer than two."""
