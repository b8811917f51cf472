"""Hydrophones that would spoil a beam."""

import numpy as np
from numpy.typing import NDArray

# A hydrophone whose sound is this far (25 dB) under the others' median hears only its own electronics.
DEAD_POWER = 10**-2.5
# One that clips in this share of its samples, while most of the others do not, has a fault of its own.
CLIPPED_FROM, CLIPPED_SHARE = 0.999, 0.01
LOST_SHARE = 0.3
# Every so many samples are enough to judge by. A prime, so that no hum falls in step with it.
STRIDE = 7


def faults(sound: NDArray[np.float32]) -> list[str | None]:
    """For each row of (hydrophones, samples), with full scale at 1, why it must be left out, or None."""
    some, steps = sound[:, ::STRIDE], sound[:, 1::STRIDE] - sound[:, :-1:STRIDE]
    lost = 1 - np.isfinite(some).mean(1)
    # Of the steps between samples, since DC and the swell say nothing of what a hydrophone hears.
    power = np.square(np.nan_to_num(steps, posinf=0, neginf=0), dtype=float).mean(1)
    clipped = ((np.abs(some) >= CLIPPED_FROM) & (np.abs(some) <= 1)).mean(1)
    dead = (lost > LOST_SHARE) | (power <= DEAD_POWER * np.sort(power)[len(power) // 2])
    alone_clipped = clipped > max(CLIPPED_SHARE, 10 * np.sort(clipped)[(len(clipped) - 1) // 2])
    return [
        "dead" if is_dead else "clipping" if clips else None for is_dead, clips in zip(dead, alone_clipped, strict=True)
    ]
