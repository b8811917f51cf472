"""Where samples jump from one datagram to the next, as they do where one was lost between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wakeline.formats.audio.container import Samples

# A sample is predicted from this many before it, by a fit to so many places.
ORDER, FITTED = 8, 1000
# An error of this many deviations is a jump. Noise gives one at about one boundary in 200,000.
JUMP = 5.0
# Splices are audible where at least this share of trial ones is found.
AUDIBLE = 0.9
_DEVIATIONS_IN_MEDIAN = 0.6745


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
    usable = (starts >= ORDER) & (starts + ORDER <= len(samples))
    found = np.zeros(len(parts), np.bool_)
    # Only runs that lie within one datagram are sure to have no splice.
    firsts = np.unique(np.linspace(0, max(len(samples) - ORDER - 1, 0), FITTED).astype(int))
    firsts = firsts[starts.searchsorted(firsts, "right") == starts.searchsorted(firsts + ORDER, "right")]
    if usable.sum() < 2 or len(firsts) < 10 * ORDER:
        return Splices(found, False)
    runs = sliding_window_view(samples, ORDER + 1)[firsts]
    error_filter = np.append(-np.linalg.lstsq(runs[:, :-1], runs[:, -1], rcond=None)[0], 1.0)
    deviation = np.median(np.abs(runs @ error_filter)) / _DEVIATIONS_IN_MEDIAN

    def jumps(ends: NDArray[np.int64], beginnings: NDArray[np.int64]) -> NDArray[np.bool_]:
        steps = np.arange(ORDER)
        joined = np.hstack([samples[ends[:, None] - ORDER + steps], samples[beginnings[:, None] + steps]])
        errors = sliding_window_view(joined, ORDER + 1, axis=1) @ error_filter
        return np.asarray(np.abs(errors).max(axis=1) > JUMP * deviation)

    boundaries = starts[usable]
    found[usable] = jumps(boundaries, boundaries)
    return Splices(found, bool(jumps(boundaries[:-1], boundaries[1:]).mean() >= AUDIBLE))
