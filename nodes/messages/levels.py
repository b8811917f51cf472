"""Sound levels, second by second."""

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Message

BANDS = ("broadband_db", "band_63_db", "band_125_db")


class Powers(Message):
    """Consecutive whole seconds of a stream, beginning on the grid of `ENVELOPE_S`. `time` is that of the first."""

    channels: tuple[int, ...]
    clock: bool
    times: NDArray[np.float64]
    """(seconds,): when each begins."""
    power: NDArray[np.float32]
    """(channels, seconds, `BANDS`): mean square, with full scale at 1. NaN where a second is silent or damaged."""
    uncalibrated: bool = False
    """Whether it is known that no calibration curve was applied. With one, `power` is in µPa²."""
