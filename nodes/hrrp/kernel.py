"""The ELM's closed-form solve over a kernel that tries small shifts between two profiles.

    k(x, y) = Σₛ (1 − |s| / (S + 1)) exp(−γ ‖x − shift(y, s · step)‖²),    α = (K + λI)⁻¹ T

The triangular weights keep the kernel positive definite.
"""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeline.formats.models import Arrays
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, centre_bins, log_levels
from wakeline.nodes.hrrp.scores import BLOCK_FRAMES, Scores, TrainingSet
from wakeline.numerics.calibration import spread_evenly
from wakeline.numerics.device import best_device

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

    def levels(self, profiles: Profiles) -> Tensor:
        """What is compared of each profile."""
        shift_bins = profiles.shape[1] // 2 - centre_bins(profiles) if self.recentre else None
        return torch.tensor(log_levels(profiles, self.floor, self.blur_bins, shift_bins), device=best_device())

    def shifts(self, bins: int) -> list[tuple[int, float]]:
        """Each shift in bins, and its weight."""
        steps = min(int(bins * SHIFT_SHARE) // self.step_bins, self.steps)
        return [(step * self.step_bins, 1 - abs(step) / (steps + 1)) for step in range(-steps, steps + 1)]


_ALTERNATIVES: dict[str, tuple[Any, ...]] = {"floor": FLOORS[1:], "blur_bins": (2.0, 4.0), "sharpness": (1.0,)}


class ShiftKernel:
    """Scores profiles against the exemplars that it keeps, class after class."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._shape = Shape(**facts["shape"])
        self._tensors = {name: torch.tensor(array, device=best_device()) for name, array in arrays.items()}
        self._likeness = _Likeness(self._tensors["exemplars"], self._shape)
        self._members = _runs(arrays["classes"])

    @classmethod
    def fit(cls, frames: TrainingSet, shape: Shape) -> "ShiftKernel":
        """Solve for up to `MOST_EXEMPLARS` of the `frames`."""
        frames = frames[spread_evenly(frames.classes, MOST_EXEMPLARS)]
        gram, exemplars, scale = _gram(frames.profiles, shape)
        classes, folds = (torch.tensor(array, device=gram.device) for array in (frames.classes, frames.folds))
        weights = torch.linalg.solve(_ridged(gram), torch.nn.functional.one_hot(classes).double())
        novelty = torch.cat([_novelty(gram[own, own], folds[own]) for own in _runs(frames.classes)])
        tensors = {"exemplars": exemplars, "weights": weights.float(), "classes": classes, "novelty": novelty}
        arrays = {name: tensor.contiguous().cpu().numpy() for name, tensor in tensors.items()}
        return cls(arrays, {"shape": asdict(shape), "scale": scale})

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        """Near 1 for a frame's class, and near 0 for the others."""
        parts = []
        for levels in torch.split(self._shape.levels(profiles) * self.facts["scale"], BLOCK_FRAMES):
            likeness = self._likeness(levels)
            values = likeness @ self._tensors["weights"]
            parts.append(torch.stack([values, self._familiarity(likeness, values)]))
        return Scores.of(*torch.cat(parts, 1).cpu().numpy())

    def _familiarity(self, likeness: Tensor, values: Tensor) -> Tensor:
        """(frames, classes): high where a frame is no stranger to a class than its neighbours in that class are.

        The comparison is local, since some aspects vary far more than others.
        """
        closeness = []
        for members in self._members:
            own = likeness[:, members].clamp(min=1e-8)
            neighbours = own.square().square_()  # The fourth power leaves the nearest few.
            usual = neighbours @ self._tensors["novelty"][members] / neighbours.sum(1)
            closeness.append(usual - _log_distance(own.amax(1)))
        others = values.sum(1, keepdim=True) - values
        return torch.stack(closeness, 1) + OWN_WEIGHT * values - OTHERS_WEIGHT * others


def best_shape(frames: TrainingSet) -> Shape:
    """One setting at a time, by the held-out squared error."""
    frames = frames[spread_evenly(frames.classes, TRIAL_EXEMPLARS)]
    classes, folds = (torch.tensor(array, device=best_device()) for array in (frames.classes, frames.folds))

    def error(shape: Shape) -> float:
        # What a solve without a fold misses follows from blocks of the one inverse.
        inverse = torch.linalg.inv(_ridged(_gram(frames.profiles, shape)[0]))
        weights = inverse @ torch.nn.functional.one_hot(classes).double()
        held_out = [folds == fold for fold in torch.unique(folds)]
        return sum(float(torch.linalg.solve(inverse[out][:, out], weights[out]).square().sum()) for out in held_out)

    best = Shape(recentre=not frames.fixed_gate)
    least = error(best)
    for name, values in _ALTERNATIVES.items():
        for value in values:
            shape = replace(best, **{name: value})
            if (found := error(shape)) >= least:
                break
            best, least = shape, found
    return best


class _Likeness:
    """k against some exemplars, scaled so that a profile's likeness to itself is 1. γ is already in the levels."""

    def __init__(self, exemplars: Tensor, shape: Shape) -> None:
        self._shifts = shape.shifts(exemplars.shape[1])
        # Two more columns put both squared lengths into the matrix product, which then gives the whole exponent.
        lengths = exemplars.square().sum(1, keepdim=True) + self._norms(exemplars).log()
        self._exemplars = torch.cat([2 * exemplars, -lengths, -torch.ones_like(lengths)], 1).T

    def __call__(self, levels: Tensor) -> Tensor:
        """(frames, exemplars)."""
        lengths = levels.square().sum(1, keepdim=True) + self._norms(levels).log()
        total = levels.new_zeros(len(levels), self._exemplars.shape[1])
        exponent = torch.empty_like(total)
        for shift, weight in self._shifts:
            shifted = torch.cat([levels.roll(shift, 1), torch.ones_like(lengths), lengths], 1)
            torch.mm(shifted, self._exemplars, out=exponent)
            # The bound keeps clear of denormal numbers, which are many times slower.
            total.add_(exponent.clamp_(min=-60).exp_(), alpha=weight)
        return total

    def _norms(self, levels: Tensor) -> Tensor:
        """(rows, 1): the root of k(x, x)."""
        terms = [
            weight * (levels - levels.roll(shift, 1)).square().sum(1).neg().exp() for shift, weight in self._shifts
        ]
        return torch.stack(terms).sum(0).sqrt()[:, None]


def _gram(profiles: Profiles, shape: Shape) -> tuple[Tensor, Tensor, float]:
    levels = shape.levels(profiles)
    # Noise-free copies have no variance, and the bound keeps the exponent within float32's precision.
    variance = max(float(levels.var(0).sum()), 1e-3 * float(levels.square().sum(1).mean()), 1e-12)
    scale = (shape.sharpness / variance) ** 0.5
    levels *= scale
    return torch.cat([*map(_Likeness(levels, shape), torch.split(levels, BLOCK_FRAMES))]), levels, scale


def _ridged(gram: Tensor) -> Tensor:
    matrix = gram.double()
    matrix.diagonal().add_(RIDGE)
    return matrix


def _novelty(gram: Tensor, folds: Tensor) -> Tensor:
    """Each exemplar's log distance from all that the other folds of its class span."""
    inverse, unexplained = torch.linalg.inv(_ridged(gram)), torch.empty_like(gram[0])
    for fold in torch.unique(folds):
        out = folds == fold
        unexplained[out] = torch.linalg.inv(inverse[out][:, out]).diagonal().float() - RIDGE
    return _log_distance(1 - unexplained)


def _log_distance(likeness: Tensor) -> Tensor:
    """Of the squared distance at which a Gaussian kernel has this value. Copies are as far apart as the ridge."""
    return likeness.clamp(1e-8, 1 - RIDGE).log().neg().log()


def _runs(classes: Any) -> list[slice]:
    """Where each class lies among rows that are sorted by class."""
    return [slice(*ends) for ends in pairwise([0, *np.bincount(classes).cumsum().tolist()])]
