"""One-minute spectra of all that a hydrophone hears."""

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Message

# The quality flags of QARTOD, as MANTA writes them.
GOOD, UNKNOWN, DOUBTFUL, BAD = 1, 2, 3, 4


class MinuteSpectrum(Message):
    """One channel's spectrum over a minute of the clock, or over the part of it that one stream covers.

    `time` is where that part begins. Levels are NaN where there is no sound, or no calibration for a band.
    """

    channel: int
    clock: bool
    duration_s: float
    effort_s: float
    """How much of it was neither damaged nor silent."""
    flag: int
    """`DOUBTFUL` where the recorder clipped, and `BAD` where the channel was dead."""
    calibrated: bool
    """Whether levels are re 1 µPa, and not re full scale."""
    psd_db: NDArray[np.float32]
    """(bands,): the power density in each hybrid millidecade band."""
    step_times: NDArray[np.float64]
    """(steps,): the middle of each few seconds of it that held sound."""
    step_levels_db: NDArray[np.float32]
    """(steps, bands): their decidecade levels, which are fine enough in time to follow a passing ship."""
