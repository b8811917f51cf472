"""Takes the lines of the mains and of codecs' frames out of a segment's spectra."""

import math

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.jit import Floats, inner, kernel
from wakeline.numerics.loggrid import MAINS, NOTCH_HZ, NOTCH_STRAYS

# Mains lines higher than this above the floor are a buzz. A buzz widens every notch by so much for each e-fold more.
BUZZ, BUZZ_HZ = 15.0, 0.5
WIDEST_BUZZ_HZ = 2.5
# The main lobe of a line in a whole segment.
MAIN_LOBE_HZ = 0.08
# Beyond about a third of a Hz the taper makes sidelobes fall faster, so that they reach only as this power of the peak.
TAPERED_HZ, TAPERED_POWER = 1 / 3, 0.17
_LOWEST_HZ = float(NOTCH_HZ.min())


def notch(ratio: Floats, step_hz: float, segment_s: float, sound_s: float) -> None:
    """Flatten the multiples of `NOTCH_HZ` in `ratio` (groups, bins), as far out as their sidelobes pass the floor.

    `sound_s` is less than `segment_s` at the end of a stream, which makes every line wider.
    """
    peaks = np.empty(int(ratio.shape[1] * step_hz / _LOWEST_HZ) + 1)
    _notch(ratio, step_hz, float(segment_s), segment_s / sound_s, peaks)


@kernel
def _notch(ratio: Floats, step_hz: float, segment_s: float, widening: float, peaks: NDArray[np.float64]) -> None:
    for family in range(len(NOTCH_HZ)):
        spacing, loudest = NOTCH_HZ[family] / step_hz, 1.0
        orders, stray = int(ratio.shape[1] / spacing) + 1, spacing * NOTCH_STRAYS[family]
        for order in range(orders):
            peaks[order] = _peak(ratio, order * spacing, order * stray + 1) if order else 1.0
            loudest = max(loudest, peaks[order])
        # A loud buzz has harmonics past the frame rate, which alias to beside the low ones and to near 0 Hz.
        buzz_hz = min(BUZZ_HZ * math.log(loudest / BUZZ), WIDEST_BUZZ_HZ) if family < MAINS else 0.0
        for order in range(orders):
            untapered_hz = max(MAIN_LOBE_HZ, math.sqrt(peaks[order]) / (math.pi * segment_s))
            sidelobes_hz = widening * min(untapered_hz, TAPERED_HZ * peaks[order] ** TAPERED_POWER)
            _flatten(ratio, order * spacing, max(sidelobes_hz, buzz_hz) / step_hz + order * stray + 1)


@inner
def _peak(ratio: Floats, centre: float, reach: float) -> float:
    """The highest of any group around a bin, and at least 1."""
    peak = 1.0
    for i in range(int(centre - reach), min(int(centre + reach) + 2, ratio.shape[1])):
        for group in range(len(ratio)):
            if ratio[group, i] > peak:
                peak = ratio[group, i]
    return peak


@inner
def _flatten(ratio: Floats, centre: float, reach: float) -> None:
    for i in range(max(int(centre - reach) + 1, 0), min(int(centre + reach) + 1, ratio.shape[1])):
        for group in range(len(ratio)):
            if ratio[group, i] > 1:
                ratio[group, i] = 1
