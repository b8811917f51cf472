"""Radar range profiles."""

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Message


class Frames(Message):
    """Consecutive frames of one radar, of any tracks. `time` is that of the first."""

    profiles: NDArray[np.float32]
    """(frames, bins): magnitude against range."""
    times: NDArray[np.float64]
    tracks: list[str]
    positions: NDArray[np.float64] | None = None
    """(frames, 2): latitude and longitude in degrees, NaN where the radar gave none."""
    clock: bool = False
    aspects: NDArray[np.float64] | None = None
    """(frames,) in degrees, NaN where unknown: 0 where the radar is dead ahead of the target, and 90 to port."""
    bin_m: float | None = None
    """The size of a range bin."""


class RangeProfile(Message):
    """A track's latest frame beside the track's class so far, for people who watch."""

    track: str
    profile: NDArray[np.float32]
    """(bins,): magnitude, with the peak at 1."""
    label: str | None
    """None where the track is of no known class, or is not decided yet."""
    candidates: dict[str, float]
    clock: bool = False
