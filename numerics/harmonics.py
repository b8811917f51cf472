"""The 33 features of Dai et al. (2015), measured on a spectrum on the logarithmic grid."""

import numpy as np
from numpy.typing import ArrayLike

from wakeline.numerics.feature_names import FEATURE_HARMONICS
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import HZ, RESOLUTION_HZ

# A line is sought this near its place, and measured this far around it, in line widths.
_AROUND = np.linspace(-3, 3, 25)
_NEAR = np.abs(_AROUND) <= 0.75
_SMEAR = 0.003


def features(ratio: Floats, floor: Floats, shaft_hz: float, speeds: ArrayLike = (), sizes: ArrayLike = ()) -> Floats:
    """(33,), NaN where missing.

    `ratio` (cells,) is power over `floor`, NaN where the spectrum does not reach. `speeds` and `sizes` are the shaft
    rate and the comb's amplitude through the window, on any scale; a lone spectrum has none. Amplitudes are shares of
    the largest, widths are equivalent widths as shares of the shaft rate, and variances are relative to the mean.
    """
    centres = shaft_hz * np.arange(1, FEATURE_HARMONICS + 1)
    scale_hz = np.minimum(np.maximum(RESOLUTION_HZ, _SMEAR * centres), shaft_hz / 6)
    around = np.interp(centres[:, None] + scale_hz[:, None] * _AROUND, HZ, ratio, right=np.nan)
    heights = around[:, _NEAR].max(1)
    excess = np.maximum(heights - 1, 0)
    amplitudes = np.sqrt(excess * np.interp(centres, HZ, floor))
    areas_hz = np.clip(around - 1, 0, excess[:, None]).sum(1) * scale_hz * (_AROUND[1] - _AROUND[0])
    seen = np.isfinite(heights)
    return np.array(
        [
            *amplitudes / max(amplitudes[seen].max(initial=0), 1e-30),
            *areas_hz / np.maximum(excess, 1e-6) / shaft_hz,
            _relative_variance(speeds),
            _relative_variance(sizes),
            10 * np.log10(max(heights[seen].mean(), 1e-3)) if seen.any() else np.nan,
        ],
        np.float32,
    )


def _relative_variance(values: ArrayLike) -> float:
    values = np.asarray(values, float)
    return float(values.var() / values.mean() ** 2) if len(values) > 1 and values.mean() > 0 else np.nan
