"""Where samples jump from one datagram to the next, as they do where one was lost between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wakeline.formats.audio.container import Samples

# A sample is predicted from this many before it, by a fit to so many places. Order 8 misses most splices in a buzz.
ORDER, FITTED = 32, 1000
# The errors of this many samples after a boundary are looked at.
AFTER = 4
# A jump is this many times the error that one sample in 500 passes: for Gaussian noise, 4.6 deviations.
JUMP, RARE = 1.5, 0.998
# Splices are audible where at least this share of trial ones is found.
AUDIBLE = 0.9


class Splices(NamedTuple):
    found: NDArray[np.bool_]
    """For each datagram, whether the samples jump at its start."""
    audible: bool
    """Whether a loss would show so. In white noise it does not, and then it makes no click either."""


def find_splices(before: Samples, parts: Sequence[Samples]) -> Splices:
    """`parts` are datagrams of (frames, channels) in a row, and `before` is the one before them, or is empty."""
    samples = np.concatenate([before, *parts]).mean(axis=1, dtype=np.float64)
    samples = np.nan_to_num(samples - np.median(samples), posinf=0.0, neginf=0.0)
    starts = len(before) + np.cumsum([0, *map(len, parts[:-1])])
    order = min(ORDER, len(samples) // len(parts) // 3)
    usable = (starts >= order) & (starts + AFTER <= len(samples))
    found = np.zeros(len(parts), np.bool_)
    # Only runs that lie within one datagram are sure to have no splice.
    firsts = np.unique(np.linspace(0, len(samples) - order - 1, FITTED).astype(int))
    firsts = firsts[starts.searchsorted(firsts, "right") == starts.searchsorted(firsts + order, "right")]
    if usable.sum() < 2 or order < 2 or len(firsts) < 10 * order:
        return Splices(found, False)
    runs = sliding_window_view(samples, order + 1)[firsts]
    error_filter = np.append(-np.linalg.lstsq(runs[:, :-1], runs[:, -1], rcond=None)[0], 1.0)
    least_jump = JUMP * np.quantile(np.abs(runs @ error_filter), RARE)

    def jumps(ends: NDArray[np.int64], beginnings: NDArray[np.int64]) -> NDArray[np.bool_]:
        last, first = ends[:, None] + np.arange(-order, 0), beginnings[:, None] + np.arange(AFTER)
        errors = sliding_window_view(np.hstack([samples[last], samples[first]]), order + 1, axis=1) @ error_filter
        return np.asarray(np.abs(errors).max(axis=1) > least_jump)

    boundaries = starts[usable]
    found[usable] = jumps(boundaries, boundaries)
    return Splices(found, bool(jumps(boundaries[:-1], boundaries[1:]).mean() >= AUDIBLE))
