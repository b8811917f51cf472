"""What the narrowband tones of a passage say of its blade rate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.numerics.jit import Floats

# A line at a given multiple of the blade rate is this many times likelier than one at another harmonic of the shaft.
# It is kept low, because an engine that drives the shaft directly fires on a harmonic too.
TONE_ODDS = 2.0
BLADE_TONES = 3
# A tone this near is on the line: the width of a bin, and the share by which a shaft rate is in doubt.
TONE_WITHIN_HZ, TONE_WITHIN_SHARE = 0.1, 0.005

# (tones, 1, counts): the harmonics of the shaft on which they lie.
_BLADE_ORDERS = np.arange(1.0, BLADE_TONES + 1)[:, None, None] * BLADE_COUNTS


def tone_odds(shafts_hz: Floats, tones_hz: Sequence[float]) -> NDArray[np.float64]:
    """(shafts, counts): how much likelier each pair is for the tones that lie on its first blade lines."""
    lines_hz = _BLADE_ORDERS * shafts_hz[:, None]
    apart_hz = np.abs(np.subtract.outer(tones_hz, lines_hz)).min(0, initial=np.inf)
    heard = apart_hz < TONE_WITHIN_HZ + TONE_WITHIN_SHARE * lines_hz
    return np.asarray(TONE_ODDS ** heard.sum(0))
