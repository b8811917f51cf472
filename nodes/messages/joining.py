"""What is needed to join several things heard into one passage."""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS, Heard

# A waterfall that is spread over a longer passage grows to this many rows, and then thins out.
MOST_ROWS = 192


def end_of(heard: Heard) -> float:
    """When it was last heard."""
    return heard.time + heard.duration_s


def overlap_s(one: Heard, other: Heard) -> float:
    """How long both were heard. Negative where one ended before the other began."""
    return min(end_of(one), end_of(other)) - max(one.time, other.time)


def comb_mismatch(one: Heard, other: Heard) -> float:
    """The `spacing_mismatch` of their combs, and 0 where one has none."""
    return spacing_mismatch(one.line_hz, other.line_hz) if one.line_hz and other.line_hz else 0.0


def spacing_mismatch(one_hz: float, other_hz: float) -> float:
    """The share by which one spacing misses a multiple of the other, up to the blade rate."""
    ratio = max(one_hz, other_hz) / min(one_hz, other_hz)
    return abs(ratio / min(round(ratio), max(BLADE_COUNTS)) - 1)


def waterfall_within(heard: Heard, start: float, duration_s: float) -> NDArray[np.uint8] | None:
    """Its waterfall, at its place within a longer passage. The rest is blank."""
    rows = heard.waterfall
    if rows is None or duration_s <= heard.duration_s:
        return rows
    count = min(round(len(rows) * duration_s / heard.duration_s), max(len(rows), MOST_ROWS))
    times = start + (np.arange(count) + 0.5) * duration_s / count
    own = np.floor((times - heard.time) / heard.duration_s * len(rows)).astype(int)
    return np.asarray(rows.take(own, 0, mode="clip") * ((own >= 0) & (own < len(rows)))[:, None], np.uint8)
