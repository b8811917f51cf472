"""Whether a comb is a source of its own, or only more of one that is already followed."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.nodes.tracker.comb import Comb
from wakeline.nodes.tracker.search import COSTS
from wakeline.nodes.tracker.segments import SEGMENT_S
from wakeline.numerics.loggrid import HZ, STEP

# Its lines are the other's to take.
RELATED = "harmonically related to another comb"
# It is too weak to be a passage, and may yet grow into one.
WEAK = "too weak beside another comb"

# Twin shafts turn within this share of each other. One's shaft lines may be found apart from the other's blade lines.
TWIN = 0.03
MULTIPLES = np.arange(1, max(BLADE_COUNTS) + 1)
# Combs whose starts are this near set in together.
TOGETHER_S = 6
# A comb with less than this share of another's height may be a remnant of it.
FAINT = 0.25
# Lines between another's blade lines are its shaft's below this share of its height, if both set in together.
FAINTER = 0.15
# Below this share, a comb is a remnant whenever it set in.
TRACE = 0.05
# Where a few of a shaft's harmonics lie, as shares of its blade rate, and how near.
BETWEEN_BLADES = np.r_[1 / MULTIPLES[1:], 2 / 3, 4 / 3, 3 / 4, 2 / 5, 3 / 5, 2 / 7, 3 / 7, 3 / 2]
BETWEEN = 0.018
# A line is on a comb within this share of its frequency, or within these Hz.
NEAR, NEAR_HZ = 0.006, 0.04
# It is never further from a harmonic than this share of the spacing.
NEAR_SPACING = 0.2
# Any comb is taken to reach this many harmonics, as in the search.
REACHED = len(COSTS)
# A line of this significance is clear, and a comb with this many such lines is rich.
CLEAR_Z, RICH = 6.0, 3
# A second vessel must be heard apart from the first for so many segments.
APART = 3
# One that set in with the first may be its engine, and must last longer, above all if it is not rich.
APART_IF_TOGETHER, APART_IF_POOR = 4, 9


def relation(comb: Comb, others: Sequence[Comb]) -> str | None:
    """`RELATED` or `WEAK` if the comb is only a part of one of the `others`, which are vessels or clutter."""
    present = [it for it in others if it.heard_until_s >= comb.heard_until_s - SEGMENT_S or _same_speed(comb, it)]
    # The harmonics of a beat are narrowband themselves, so a broadband comb lies on it by chance.
    if any(rule(comb, other) for other in present if not other.is_beat() for rule in RELATIONS):
        return RELATED
    return WEAK if any(rule(comb, other) for other in present for rule in WEAKNESSES) else None


def stands_apart(comb: Comb, vessels: Sequence[Comb]) -> bool:
    """Whether a comb has been heard for long enough, with no relation to these `vessels`, to be one more."""
    beside = [vessel for vessel in vessels if vessel.heard_until_s >= comb.first_s - SEGMENT_S]
    if any(_together(comb, vessel) for vessel in beside):
        rich = _clear_lines(comb) >= RICH
        return comb.standing.apart >= (APART_IF_TOGETHER if rich else APART_IF_POOR)
    return not beside or comb.standing.apart >= APART


def predecessor(comb: Comb, vessels: Sequence[Comb]) -> str | None:
    """The id of a vessel's comb that stopped as this one set in. That is seldom chance, and often a new speed."""
    lost = (vessel for vessel in vessels if vessel.credit < 0)
    return next((vessel.id for vessel in lost if abs(comb.start.stream_s - vessel.end_s) <= SEGMENT_S), None)


def _same_speed(comb: Comb, other: Comb) -> bool:
    """It is a twin shaft, or the other found again."""
    return _near(comb.spacing_hz(), other.spacing_hz(), TWIN)


def _twin_harmonic(comb: Comb, other: Comb) -> bool:
    """It is a multiple or a fraction of a twin shaft. Two vessels are often as near, but seldom start together."""
    slower, faster = sorted([comb.spacing_hz(), other.spacing_hz()])
    alike = _together(comb, other) or _share(comb, other) < FAINT
    return other.standing.confirmed and alike and _near(faster / slower, MULTIPLES, TWIN)


def _on_its_harmonics(comb: Comb, other: Comb) -> bool:
    """Most of its lines are the other's harmonics."""
    return _share_on(comb, other) > 0.5


def _its_shaft(comb: Comb, other: Comb) -> bool:
    """The other is only the blade lines of this one."""
    return _near(other.spacing_hz() / comb.spacing_hz(), MULTIPLES, TWIN) and _share_on(other, comb) > 0.5


def _machinery_line(comb: Comb, other: Comb) -> bool:
    """Beside a vessel, one faint line is likelier its machinery than a second vessel."""
    return other.standing.confirmed and _clear_lines(comb) < 2 and _share(comb, other) < FAINT


def _between_blade_lines(comb: Comb, other: Comb) -> bool:
    """It is a few of the shaft's harmonics, where the other is the blade lines."""
    own = np.array([[comb.spacing_hz()], [comb.lines_hz()[0]]]) / other.spacing_hz()
    faint = _share(comb, other) < (FAINTER if _together(comb, other) else TRACE)
    return other.standing.confirmed and faint and _near(BETWEEN_BLADES, own, BETWEEN)


def _distortion(comb: Comb, other: Comb) -> bool:
    """Loud clutter leaves a faint line or two, as aliases and products."""
    return not other.standing.confirmed and _clear_lines(comb) < RICH and _share(comb, other) < TRACE


Rule = Callable[[Comb, Comb], bool]
RELATIONS: list[Rule] = [_same_speed, _twin_harmonic, _on_its_harmonics, _its_shaft, _between_blade_lines]
WEAKNESSES: list[Rule] = [_machinery_line, _distortion]


def _together(comb: Comb, other: Comb) -> bool:
    return abs(comb.start.stream_s - other.start.stream_s) <= TOGETHER_S


def _clear_lines(comb: Comb) -> int:
    return int((comb.heights() > CLEAR_Z).sum())


def _share(comb: Comb, other: Comb) -> float:
    """One comb's height, as a share of the other's."""
    return float(comb.heights().sum() / (other.heights().sum() + 1e-6))


def _near(values: ArrayLike, others: ArrayLike, share: float) -> bool:
    return bool((np.abs(np.log(np.divide(values, others))) < share).any())


def _share_on(comb: Comb, other: Comb) -> float:
    """The share of one comb's lines that lie on the other comb, with more weight for the higher ones."""
    spacing_hz = other.spacing_hz()
    orders = HZ[comb.lines] * np.exp(STEP * comb.shift) / spacing_hz
    whole = np.maximum(np.rint(orders), 1)
    slack = np.clip(max(NEAR, NEAR_HZ / 2 / spacing_hz) * whole, NEAR_HZ / spacing_hz, NEAR_SPACING)
    # On a dense comb any line is near some harmonic by chance, unless the comb really reaches that far.
    reached = whole <= max(2 * HZ[other.lines[-1]] / HZ[other.cell], REACHED)
    weights = np.sqrt(comb.heights()) + 1e-6
    return float(weights[(np.abs(orders - whole) < slack) & reached].sum() / weights.sum())
