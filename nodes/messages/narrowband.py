"""The narrowband spectrum of the sound itself, in which a vessel's machinery draws lines."""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import Place
from wakeline.pipeline.messages import Message

# One `Narrowband` a channel covers this long, on a grid counted from the stream's first sample.
ROW_S = 10
# How much sound the stages that take rows look back on. A ship that passes 2 km off at 14 kn rises by 7 dB in it.
HISTORY_S = 600
LOW_HZ, HIGH_HZ = 10.0, 2000.0
CODES_A_DB = 2


class Narrowband(Message):
    """One row of a channel's LOFAR gram: `ROW_S` of sound, or less where the stream ends. Silence gives none.

    Levels are on a relative scale, which is the same for all rows of one sample rate.
    """

    channel: int
    clock: bool
    place: Place
    duration_s: float
    step_hz: float
    codes: NDArray[np.uint8]
    """(bins,) from 0 Hz, to `HIGH_HZ` or as far as the rate allows: the level above `zero_db`, in `CODES_A_DB`."""
    zero_db: float
    octaves_db: NDArray[np.float32]
    """(octaves,) from 16 Hz: the mean of the bins' levels in dB, which follows the noise and hardly feels a tone."""
