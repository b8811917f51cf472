"""What classifiers take, and what they tell fusion."""

from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.messages import Message


class Features(Message):
    """One row of named features of one object, measured from `time` for `duration_s`."""

    track: str
    """The passage's id, or the table's batch."""
    names: tuple[str, ...]
    values: NDArray[np.float32]
    """(names,), NaN where missing."""
    duration_s: float = 0.0
    clock: bool = False
    last: bool = False
    """Whether the track ends with this row."""


class Evidence(Message):
    """What one sensor says of one object, from what it saw between `time` and `time + duration_s`.

    Reports of one track and kind whose spans overlap rest on the same observations.
    """

    kind: str
    """The stage that speaks: `hrrp`, `identify`, `imagery`, `ais`."""
    track: str
    """The sensor's own name for the object: a radar track, a passage's id, a chip's file, an MMSI."""
    label: str | None
    """The answer, or None where the evidence supports none."""
    candidates: dict[str, float]
    """The probability of each label that the classifier knows, best first. Empty where nothing was classified."""
    duration_s: float = 0.0
    clock: bool = False
    position: tuple[float, float] | None = None
    """Latitude and longitude in degrees, where the sensor gives them."""
    details: dict[str, Any] = field(default_factory=dict)
    """Plain JSON values that are listed with the evidence."""
