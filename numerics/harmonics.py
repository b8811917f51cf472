"""The 33 features of Dai et al. (2015), measured on a spectrum on the logarithmic grid."""

import math
from collections.abc import Sequence

import numpy as np

from wakeline.numerics.feature_names import FEATURE_HARMONICS
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import HZ, RESOLUTION_HZ

# A line is sought this near its place, and measured this far around it, in line widths.
_AROUND = np.linspace(-3, 3, 25)
_NEAR = slice(*np.searchsorted(_AROUND, [-0.8, 0.8]))
_SMEAR = 0.003
_ORDERS = np.arange(1.0, FEATURE_HARMONICS + 1)


def features(
    ratio: Floats, floor: Floats, shaft_hz: float, speeds: Sequence[float] = (), sizes: Sequence[float] = ()
) -> Floats:
    """(33,), NaN where missing.

    `ratio` (cells,) is power over `floor`, NaN where the spectrum does not reach. `speeds` and `sizes` are the shaft
    rate and the comb's amplitude through the window, on any scale; a lone spectrum has none. Amplitudes are shares of
    the largest, widths are equivalent widths as shares of the shaft rate, and variances are relative to the mean.
    """
    centres = shaft_hz * _ORDERS
    scale_hz = np.minimum(np.maximum(RESOLUTION_HZ, _SMEAR * centres), shaft_hz / 6)
    around = np.interp(centres[:, None] + scale_hz[:, None] * _AROUND, HZ, ratio, right=np.nan)
    heights = around[:, _NEAR].max(1)
    excess = np.maximum(heights - 1, 0)
    amplitudes = np.sqrt(excess * np.interp(centres, HZ, floor))
    areas_hz = (around - 1).clip(0, excess[:, None]).sum(1) * scale_hz * (_AROUND[1] - _AROUND[0])
    seen = [height for height in heights.tolist() if math.isfinite(height)]
    prominence_db = 10 * math.log10(max(sum(seen) / len(seen), 1e-3)) if seen else math.nan
    parts = [
        amplitudes / np.fmax.reduce(amplitudes, initial=1e-30),
        areas_hz / np.maximum(excess, 1e-6) / shaft_hz,
        [_relative_variance(speeds), _relative_variance(sizes), prominence_db],
    ]
    return np.concatenate(parts, dtype=np.float32)


def _relative_variance(values: Sequence[float]) -> float:
    if len(values) < 2 or sum(values) <= 0:
        return math.nan
    mean = sum(values) / len(values)
    return sum((value / mean - 1) ** 2 for value in values) / len(values)
