"""The ELM's closed-form solve over a kernel that tries small shifts between two profiles.

    k(x, y) = Σₛ (1 − |s| / (S + 1)) exp(−γ ‖x − shift(y, s · step)‖²),    α = (K + λI)⁻¹ T

The triangular weights keep the kernel positive definite.
"""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import Arrays
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, centre_bins, log_levels
from wakeline.nodes.hrrp.scores import Scores, TrainingSet
from wakeline.numerics.calibration import Classes, spread_evenly
from wakeline.numerics.threads import blocks, in_threads

Floats = NDArray[np.float32]

# The centre of power wanders over at most a twelfth of the gate with aspect.
SHIFT_SHARE = 1 / 12
# Held-out accuracy is flat from a third of this to twice this.
RIDGE = 0.01
# The solve takes the square of this in memory, and its cube in time.
MOST_EXEMPLARS = 4000
# `Shape` is chosen on this many. Far fewer than the solve has would favour too much blur.
TRIAL_EXEMPLARS = 3000
# How much a class's score and the other classes' count in familiarity, from classes that were left out of training.
OWN_WEIGHT, OTHERS_WEIGHT = 0.3, 0.7
# The terms of this many frames stay in the processor's cache.
BLOCK_FRAMES = 64
# Lower exponents would lead to denormal numbers, which are many times slower.
_LEAST_EXPONENT = -60


@dataclass(frozen=True)
class Shape:
    """How profiles are compared."""

    recentre: bool
    """Whether each is first moved to its centre of magnitude, to a fraction of a bin. Then a few shifts are enough."""
    floor: float = FLOORS[0]
    blur_bins: float = 0.6
    sharpness: float = 3.2
    """γ times the variance of the profiles."""
    step_bins: int = 2
    steps: int = 3
    """S: the most steps by which one profile is shifted against the other."""

    def levels(self, profiles: Profiles) -> Profiles:
        """What is compared of each profile."""
        shift_bins = profiles.shape[1] // 2 - centre_bins(profiles) if self.recentre else None
        return log_levels(profiles, self.floor, self.blur_bins, shift_bins)

    def shifts(self, bins: int) -> tuple[NDArray[np.intp], Floats]:
        """The shifts in bins, and their weights."""
        most = min(int(bins * SHIFT_SHARE) // self.step_bins, self.steps)
        steps = np.arange(-most, most + 1)
        return steps * self.step_bins, (1 - np.abs(steps) / (most + 1)).astype(np.float32)


_ALTERNATIVES: dict[str, tuple[Any, ...]] = {"floor": FLOORS[1:], "blur_bins": (2.0, 4.0), "sharpness": (1.0,)}


class ShiftKernel:
    """Scores profiles against the exemplars that it keeps, class after class."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._shape = Shape(**facts["shape"])
        self._likeness = _Likeness(arrays["exemplars"], self._shape)
        self._members = _class_slices(arrays["classes"])

    @classmethod
    def fit(cls, frames: TrainingSet, shape: Shape) -> "ShiftKernel":
        """Solve for up to `MOST_EXEMPLARS` of the `frames`."""
        frames = frames[spread_evenly(frames.classes, MOST_EXEMPLARS)]
        gram, exemplars, scale = _gram(frames.profiles, shape)
        weights = np.linalg.solve(_ridged(gram), _targets(frames.classes)).astype(np.float32)
        novelty = np.concatenate([_novelty(gram[own, own], frames.folds[own]) for own in _class_slices(frames.classes)])
        arrays: Arrays = {"exemplars": exemplars, "weights": weights, "classes": frames.classes, "novelty": novelty}
        return cls(arrays, {"shape": asdict(shape), "scale": scale})

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        """Near 1 for a frame's class, and near 0 for the others."""
        levels = self._shape.levels(profiles) * self.facts["scale"]
        return Scores.joined(self._scores(levels[block]) for block in blocks(len(levels), BLOCK_FRAMES))

    def _scores(self, levels: Profiles) -> Scores:
        likeness = self._likeness(levels)
        values = likeness @ self.arrays["weights"]
        return Scores.of(values, self._familiarity(likeness, values))

    def _familiarity(self, likeness: Floats, values: Floats) -> Floats:
        """(frames, classes): high where a frame is no stranger to a class than its neighbours in that class are.

        The comparison is local, since some aspects vary far more than others.
        """
        starts = [members.start for members in self._members]
        nearest = np.maximum.reduceat(likeness, starts, axis=1)
        neighbours = np.square(np.square(likeness.clip(1e-8, np.inf)))  # The fourth power leaves the nearest few.
        novelty_sums = np.add.reduceat(neighbours * self.arrays["novelty"], starts, axis=1)
        usual_distance = novelty_sums / np.add.reduceat(neighbours, starts, axis=1)
        others = values.sum(1, keepdims=True) - values
        return np.asarray(usual_distance - _log_distance(nearest) + OWN_WEIGHT * values - OTHERS_WEIGHT * others)


def best_shape(frames: TrainingSet) -> Shape:
    """One setting at a time, by the held-out squared error."""
    frames = frames[spread_evenly(frames.classes, TRIAL_EXEMPLARS)]
    best = Shape(recentre=not frames.fixed_gate)
    least = _held_out_error(frames, best)
    for name, values in _ALTERNATIVES.items():
        for value in values:
            shape = replace(best, **{name: value})
            if (error := _held_out_error(frames, shape)) >= least:
                break
            best, least = shape, error
    return best


def _held_out_error(frames: TrainingSet, shape: Shape) -> float:
    gram, targets = _gram(frames.profiles, shape)[0], _targets(frames.classes)

    def error(held_out: NDArray[np.bool_]) -> float:
        seen = ~held_out
        weights = np.linalg.solve(_ridged(gram[seen][:, seen]), targets[seen])
        return float(np.square(gram[held_out][:, seen] @ weights - targets[held_out]).sum())

    return sum(in_threads(error, [frames.folds == fold for fold in np.unique(frames.folds)]))


class _Likeness:
    """k against some exemplars, scaled so that a profile's likeness to itself is 1. γ is already in the levels.

    −‖x − y‖² = 2 x·y − ‖y‖² − ‖x‖². With two more columns for the last two terms, one matrix product gives it all.
    """

    def __init__(self, exemplars: Profiles, shape: Shape) -> None:
        bins = exemplars.shape[1]
        shifts, self._weights = shape.shifts(bins)
        self._shifted_bins = (np.arange(bins) - shifts[:, None]) % bins
        offsets = [self._shifted(exemplars[block])[1] for block in blocks(len(exemplars), BLOCK_FRAMES)]
        self._exemplars = np.vstack([2 * exemplars.T, -np.concatenate(offsets), -np.ones_like(exemplars[:, 0])])

    def __call__(self, levels: Profiles) -> Floats:
        """(frames, exemplars)."""
        shifted, offsets = self._shifted(levels)
        frames, shifts, bins = shifted.shape
        rows = np.ones((frames, shifts, bins + 2), np.float32)
        rows[:, :, :bins], rows[:, :, -1] = shifted, offsets[:, None]
        terms = rows.reshape(frames * shifts, -1) @ self._exemplars
        np.exp(terms.clip(_LEAST_EXPONENT, np.inf, out=terms), out=terms)
        return np.asarray(self._weights @ terms.reshape(frames, shifts, -1))

    def _shifted(self, levels: Profiles) -> tuple[Floats, Floats]:
        """Each frame at each shift (frames, shifts, bins), and its ‖x‖² + log √k(x, x) (frames,)."""
        shifted = levels.take(self._shifted_bins, axis=1)
        own_likeness = np.exp(-np.square(shifted - levels[:, None]).sum(2)) @ self._weights
        return shifted, np.square(levels).sum(1) + np.log(own_likeness) / 2


def _gram(profiles: Profiles, shape: Shape) -> tuple[Floats, Profiles, float]:
    """K of the `profiles`, their levels times √γ, and √γ."""
    levels = shape.levels(profiles)
    # Noise-free copies have no variance, and the bound keeps the exponent within float32's precision.
    variance = max(float(levels.var(0, ddof=1).sum()), 1e-3 * float(np.square(levels).sum(1).mean()), 1e-12)
    scale = (shape.sharpness / variance) ** 0.5
    levels *= scale
    rows = in_threads(_Likeness(levels, shape), [levels[block] for block in blocks(len(levels), BLOCK_FRAMES)])
    return np.concatenate(rows), levels, scale


def _targets(classes: Classes) -> NDArray[np.float64]:
    """T (frames, classes): 1 for a frame's class, and 0 for the others."""
    return np.eye(classes.max() + 1)[classes]


def _ridged(gram: Floats) -> NDArray[np.float64]:
    matrix = gram.astype(np.float64)
    matrix[np.diag_indices(len(matrix))] += RIDGE
    return matrix


def _novelty(gram: Floats, folds: Classes) -> Floats:
    """Each exemplar's log distance from all that the other folds of its class span."""
    inverse, unexplained = np.linalg.inv(_ridged(gram)), np.empty_like(gram[0])
    for fold in np.unique(folds):
        held_out = folds == fold
        unexplained[held_out] = np.linalg.inv(inverse[held_out][:, held_out]).diagonal() - RIDGE
    return _log_distance(1 - unexplained)


def _log_distance(likeness: Floats) -> Floats:
    """The log of the squared distance at which a Gaussian kernel has this value. Copies lie the ridge apart."""
    return np.asarray(np.log(-np.log(likeness.clip(1e-8, 1 - RIDGE))))


def _class_slices(classes: Classes) -> list[slice]:
    """Where each class lies among rows that are sorted by class."""
    return [slice(*ends) for ends in pairwise([0, *np.bincount(classes).cumsum().tolist()])]
