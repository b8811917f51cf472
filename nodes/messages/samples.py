"""What stages that keep samples from one `Audio` block to the next share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import sample_scale


def joined(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    """Two runs of samples as one. A stream's blocks may differ in type, and then the result is float32."""
    if not len(earlier) or earlier.dtype == later.dtype:
        return np.concatenate([earlier, later]) if len(earlier) else later
    return np.concatenate([np.multiply(part, sample_scale(part), dtype=np.float32) for part in (earlier, later)])
