"""Hydrophones that would spoil a beam."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import sample_scale

# A hydrophone whose sound is this far (25 dB) under the others' median hears only its own electronics.
DEAD_POWER = 10**-2.5
# One that clips in this share of its samples, while most of the others do not, has a fault of its own.
CLIPPED_FROM, CLIPPED_SHARE = 0.999, 0.01
LOST_SHARE = 0.3
# Every so many samples are enough to judge by. A prime, so that no hum falls in step with it.
STRIDE = 61


def faults(samples: NDArray[Any]) -> list[str | None]:
    """For each column of (frames, hydrophones), why it must be left out, or None."""
    some, following = (
        np.multiply(part.T, sample_scale(samples), dtype=np.float32, order="C")
        for part in (samples[: max(len(samples) - 1, 1) : STRIDE], samples[min(len(samples) - 1, 1) :: STRIDE])
    )
    steps = following - some
    lost = 1 - np.isfinite(some).mean(1)
    # Of the steps between samples, since DC and the swell say nothing of what a hydrophone hears.
    power = np.square(np.nan_to_num(steps, posinf=0, neginf=0), dtype=float).mean(1)
    clipped = ((np.abs(some) >= CLIPPED_FROM) & (np.abs(some) <= 1)).mean(1)
    dead = (lost > LOST_SHARE) | (power <= DEAD_POWER * np.sort(power)[len(power) // 2])
    alone_clipped = clipped > max(CLIPPED_SHARE, 10 * np.sort(clipped)[(len(clipped) - 1) // 2])
    return [
        "dead" if is_dead else "clipping" if clips else None for is_dead, clips in zip(dead, alone_clipped, strict=True)
    ]
