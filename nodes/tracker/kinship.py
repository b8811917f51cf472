"""Whether a comb is a source of its own, or only more of one that is already followed."""

import numpy as np

from wakeline.nodes.loggrid import HZ, STEP
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.nodes.tracker.track import Track

# Twin shafts turn within this share of each other.
TWIN = 0.03
# A comb with less than this share of another's height, or with few lines, may be a multiple of its twin.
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


def is_part_of(track: Track, other: Track, *, harmonics: bool) -> bool:
    """Whether `track` is a twin shaft, a harmonic, a leftover or a machinery line of the `other`.

    Without `harmonics`, lying on the other's comb does not count.
    """
    heights, ratio = track.heights(), track.spacing_hz() / other.spacing_hz()
    faint = (ratio > 1 and heights.sum() < FAINT * other.heights().sum()) or len(track.lines) < 4
    lone = (heights > CLEAR_Z).sum() < 2
    if lone and (other.announced_s is not None or heights.sum() < PRODUCT * other.heights().sum()):
        return True
    if other.announced_s is None and heights.sum() < REMNANT * other.heights().sum():
        return True
    if not harmonics:
        return False
    multiples = np.arange(1, max(BLADE_COUNTS) + 1 if faint else 2)
    if (np.abs(abs(np.log(ratio)) - np.log(multiples)) < TWIN).any() or _share_on(track, other) > 0.5:
        return True
    ratios = np.array([[ratio], [track.lines_hz()[0] / other.spacing_hz()]])
    if heights.sum() < FAINTER * other.heights().sum() and (np.abs(np.log(ratios / BETWEEN_BLADES)) < BETWEEN).any():
        return True
    if (np.abs(np.log(track.lines_hz()[0] / other.lines_hz()[:2])) < TWIN).any():
        return True
    # The other may be only the blade lines of this one.
    return ratio * (max(BLADE_COUNTS) + 0.5) > 1 and _share_on(other, track) > 0.5


def _share_on(track: Track, other: Track) -> float:
    """The share of one comb's lines that lie on the other comb, with more say for the higher ones."""
    spacing_hz = other.spacing_hz()
    orders = HZ[track.lines] * np.exp(STEP * track.shift) / spacing_hz
    whole = np.maximum(np.rint(orders), 1)
    on = np.abs(orders - whole) < np.clip(NEAR * whole, NEAR_HZ / spacing_hz, NEAR_SPACING)
    # On a dense comb any line is near some harmonic by chance, unless the comb really reaches that far.
    on &= whole <= max(2 * HZ[other.lines[-1]] / HZ[other.cell], 14)
    says = np.sqrt(track.heights()) + 1e-6
    return float(says[on].sum() / says.sum())
