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

_COUNTS = np.array(BLADE_COUNTS)


def tone_odds(shafts_hz: Floats, tones_hz: Sequence[float]) -> NDArray[np.float64]:
    """(shafts, counts): how much likelier each pair is for the tones that lie on its first blade lines."""
    lines_hz = shafts_hz[:, None, None] * _COUNTS[:, None] * np.arange(1, BLADE_TONES + 1)
    apart_hz = np.abs(lines_hz[..., None] - np.array(tones_hz)).min(-1, initial=np.inf)
    heard = apart_hz < TONE_WITHIN_HZ + TONE_WITHIN_SHARE * lines_hz
    return np.asarray(TONE_ODDS ** heard.sum(-1))
