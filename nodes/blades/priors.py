"""What is known of a propeller apart from its DEMON spectrum: the fleet's habits, and tones at its blade rate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.numerics.jit import Floats

# The median of merchant shafts, and the range over which the blade count goes with the shaft rate.
USUAL_HZ, SLOW_HZ, FAST_HZ = 2.3, 1.4, 4.3
USUAL_BLADES = 4
# A line at a given multiple of the blade rate is this many times likelier than one at another harmonic of the shaft.
# It is kept low, because an engine that drives the shaft directly fires on a harmonic too.
TONE_ODDS = 2.0
BLADE_TONES = 3
# A tone this near is on the line: the width of a bin, and the share by which a shaft rate is in doubt.
TONE_WITHIN_HZ, TONE_WITHIN_SHARE = 0.1, 0.005

_COUNTS = np.array(BLADE_COUNTS)


def count_prior(shafts_hz: Floats, shares: Sequence[float], slope: float) -> NDArray[np.float64]:
    """(shafts, counts): how common each blade count is at each shaft rate.

    Large, slow propellers have more blades than small, fast ones. So `shares` hold at `USUAL_HZ`, and the odds of each
    further blade go as the shaft rate to the power of −`slope`.
    """
    relative_rate = np.clip(shafts_hz, SLOW_HZ, FAST_HZ)[:, None] / USUAL_HZ
    odds = np.array(shares) * relative_rate ** (-slope * np.clip(_COUNTS - USUAL_BLADES, -1, 1))
    return np.asarray(odds / odds.sum(1, keepdims=True))


def tone_odds(shafts_hz: Floats, tones_hz: Sequence[float]) -> NDArray[np.float64]:
    """(shafts, counts): how much likelier each pair is for the tones that lie on its first blade lines."""
    lines_hz = shafts_hz[:, None, None] * _COUNTS[:, None] * np.arange(1, BLADE_TONES + 1)
    apart_hz = np.abs(lines_hz[..., None] - np.array(tones_hz)).min(-1, initial=np.inf)
    heard = apart_hz < TONE_WITHIN_HZ + TONE_WITHIN_SHARE * lines_hz
    return np.asarray(TONE_ODDS ** heard.sum(-1))
