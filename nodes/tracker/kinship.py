"""Whether a comb is a source of its own, or only more of one that is already followed."""

import numpy as np
from numpy.typing import ArrayLike

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.nodes.tracker.segments import SEGMENT_S
from wakeline.nodes.tracker.track import Track
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import HZ, STEP

# Its lines are the other's to take; or it is too slight to be a passage, and may yet grow into one.
KIN, SLIGHT = "kin", "slight"

# Twin shafts turn within this share of each other. One's shaft lines may be found apart from the other's blade lines.
TWIN = 0.03
# A comb with less than this share of another's height may be a multiple of its twin.
FAINT = 0.25
# A still fainter one, this near to one of these fractions, is likelier a few shaft harmonics between its blade lines.
FAINTER, BETWEEN = 0.15, 0.018
BETWEEN_BLADES = np.r_[1 / np.array([2, *BLADE_COUNTS]), 2 / 3, 4 / 3, 3 / 4, 2 / 5, 3 / 5, 2 / 7, 3 / 7, 3 / 2]
# A line is on a comb within this share of its frequency or these Hz, but never further than this share of the spacing.
NEAR, NEAR_HZ, NEAR_SPACING = 0.008, 0.04, 0.2
# Beside a vessel, a second one needs two lines this high above the floor's noise. One line is likelier its machinery.
CLEAR_Z = 6.0
# Beside an impostor, one line with less than this share of its height is likelier its alias or its distortion.
# So are several lines with less than `REMNANT`.
PRODUCT, REMNANT = 0.05, 0.005


def relation(track: Track, other: Track, *, harmonics: bool) -> str | None:
    """`KIN` for a twin shaft or a harmonic of the `other`, `SLIGHT` for a leftover or a machinery line, or None.

    Without `harmonics`, lying on the other's comb does not count.
    """
    heights, ratio, line_hz = track.heights(), track.spacing_hz() / other.spacing_hz(), track.lines_hz()[0]
    share, vessel = heights.sum() / (other.heights().sum() + 1e-6), other.announced
    if harmonics:
        twin = same_speed(track, other) or (share < 1 and _near(line_hz, other.lines_hz()[:2], TWIN))
        # The other may be only the blade lines of this one.
        below = ratio * (max(BLADE_COUNTS) + 0.5) > 1 and _share_on(other, track) > 0.5
        between = share < FAINTER and _near(BETWEEN_BLADES, [[ratio], [line_hz / other.spacing_hz()]], BETWEEN)
        together = abs(track.start.stream_s - other.start.stream_s) <= SEGMENT_S
        twin = twin or (together and _near(max(ratio, 1 / ratio), BLADE_COUNTS, TWIN / 2))
        if twin or below or between or _share_on(track, other) > 0.5:
            return KIN
        if share < FAINT and _near(ratio, range(2, max(BLADE_COUNTS) + 1), TWIN):
            return SLIGHT
    lone = is_lone(heights)
    return SLIGHT if (lone if vessel else share < (PRODUCT if lone else REMNANT)) else None


def is_lone(heights: Floats) -> bool:
    """Whether a comb with lines of these `heights` has only one that is clear."""
    return bool((heights > CLEAR_Z).sum() < 2)


def same_speed(track: Track, other: Track) -> bool:
    """Whether the two spacings are as near as twin shafts."""
    return _near(track.spacing_hz(), other.spacing_hz(), TWIN)


def _near(values: ArrayLike, others: ArrayLike, share: float) -> bool:
    return bool((np.abs(np.log(np.divide(values, others))) < share).any())


def _share_on(track: Track, other: Track) -> float:
    """The share of one comb's lines that lie on the other comb, with more say for the higher ones."""
    spacing_hz = other.spacing_hz()
    orders = HZ[track.lines] * np.exp(STEP * track.shift) / spacing_hz
    whole = np.maximum(np.rint(orders), 1)
    on = np.abs(orders - whole) < np.clip(
        max(NEAR, NEAR_HZ / 2 / spacing_hz) * whole, NEAR_HZ / spacing_hz, NEAR_SPACING
    )
    # On a dense comb any line is near some harmonic by chance, unless the comb really reaches that far.
    on &= whole <= max(2 * HZ[other.lines[-1]] / HZ[other.cell], 14)
    says = np.sqrt(track.heights()) + 1e-6
    return float(says[on].sum() / says.sum())
