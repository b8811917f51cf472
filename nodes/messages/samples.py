"""What stages that keep samples from one `Audio` block to the next share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import Audio, sample_scale
from wakeline.pipeline.messages import Data


class SampleRun(Data):
    """What a stage knows of one sensor's unbroken run of samples."""

    rate_hz: int
    channels: tuple[int, ...]
    clock: bool
    next: int
    """The number of the sample that is due."""

    def continues_with(self, audio: Audio) -> bool:
        """Whether `audio` is its next block."""
        return (audio.first, audio.rate_hz, tuple(audio.channels)) == (self.next, self.rate_hz, self.channels)


def joined(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    """Two runs of samples as one. A stream's blocks may differ in type, and then the result is float32."""
    if not len(earlier) or earlier.dtype == later.dtype:
        return np.concatenate([earlier, later]) if len(earlier) else later
    return np.concatenate([np.multiply(part, sample_scale(part), dtype=np.float32) for part in (earlier, later)])
