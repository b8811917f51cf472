"""The ELM's closed-form solve over a kernel that tries every small shift between two profiles.

    k(x, y) = Σₛ (1 − |s| / (S + 1)) exp(−γ ‖x − shift(y, s)‖²),    α = (K + λI)⁻¹ T

The triangular weights keep the kernel positive definite.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from wakeline.formats.models import Arrays
from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, log_levels
from wakeline.nodes.hrrp.scores import Scores
from wakeline.numerics.calibration import Classes, spread_evenly
from wakeline.numerics.device import best_device

# The centre of power wanders over about a twelfth of the gate with aspect. The cap bounds the cost of long profiles.
SHIFT_SHARE = 1 / 12
MOST_SHIFT_BINS = 12
# Held-out accuracy is flat from a third of this to twice this.
RIDGE = 0.01
# The solve takes the square of this in memory, and its cube in time.
MOST_EXEMPLARS = 4000
# Enough frames to tell which `Shape` suits the data.
TRIAL_EXEMPLARS = 1200
# How much a frame's distance from its nearest exemplar counts beside its score, from held-out classes.
ISOLATION_WEIGHT = 0.3
# A block of this many frames against all exemplars stays in the processor's cache.
BLOCK_FRAMES = 128


@dataclass(frozen=True)
class Shape:
    """How profiles are compared."""

    floor: float = FLOORS[0]
    blur_bins: float = 0.0
    sharpness: float = 2.4
    """γ times the variance of the profiles."""


_ALTERNATIVES = {"floor": FLOORS[1:], "blur_bins": (0.8, 2.0, 4.0), "sharpness": (0.8,)}


class ShiftKernel:
    """Scores `centred` profiles against the exemplars that it keeps."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._shape = Shape(**facts["shape"])
        self._tensors = {name: torch.tensor(array, device=best_device()) for name, array in arrays.items()}
        self._norms = _norms(self._tensors["exemplars"])

    @classmethod
    def fit(cls, profiles: Profiles, classes: Classes, folds: Classes) -> tuple["ShiftKernel", Classes, Scores]:
        """The kernel, the numbers of the frames that it kept, and their scores while their fold was held out."""
        trial = spread_evenly(classes, TRIAL_EXEMPLARS)
        shape = _best_shape(profiles[trial], classes[trial], folds[trial])
        kept = spread_evenly(classes, MOST_EXEMPLARS)
        gram, exemplars, scale = _gram(profiles[kept], shape)
        kinds, fold = (torch.tensor(array[kept], device=gram.device) for array in (classes, folds))
        weights, held_out = _solve(gram, kinds, fold)
        familiarity = torch.empty_like(held_out)
        for index in torch.unique(fold):
            out, rest = fold == index, fold != index
            spacing = _spacing(gram[rest][:, rest])
            familiarity[out] = _familiarity(gram[out][:, rest], held_out[out], kinds[rest], spacing)
        tensors = {"exemplars": exemplars, "weights": weights, "classes": kinds, "spacing": _spacing(gram)}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        scores = Scores(held_out.cpu().numpy(), familiarity.cpu().numpy())
        return cls(arrays, {"shape": asdict(shape), "scale": scale}), kept, scores

    def scores(self, profiles: Profiles) -> Scores:
        """Near 1 for a frame's class, and near 0 for the others."""
        own = self._tensors
        levels = torch.tensor(log_levels(profiles, self._shape.floor, self._shape.blur_bins), device=best_device())
        likeness = _likeness(levels * self.facts["scale"], own["exemplars"], self._norms)
        values = likeness @ own["weights"]
        familiarity = _familiarity(likeness, values, own["classes"], own["spacing"])
        return Scores(values.cpu().numpy(), familiarity.cpu().numpy())


def _shifts(bins: int) -> list[tuple[int, float]]:
    reach = min(int(bins * SHIFT_SHARE), MOST_SHIFT_BINS)
    return [(shift, 1 - abs(shift) / (reach + 1)) for shift in range(-reach, reach + 1)]


def _norms(levels: Tensor) -> Tensor:
    """The root of k(x, x) for each row."""
    terms = [w * (levels - levels.roll(s, 1)).square().sum(1).neg().exp() for s, w in _shifts(levels.shape[1])]
    return torch.stack(terms).sum(0).sqrt()


def _likeness(levels: Tensor, exemplars: Tensor, norms: Tensor) -> Tensor:
    """k (frames, exemplars), scaled so that a profile's likeness to itself is 1. γ is already in the levels."""
    # Two more columns put both squared lengths into the matrix product, which then gives the whole exponent.
    right = torch.cat([2 * exemplars, -exemplars.square().sum(1, keepdim=True), -torch.ones_like(norms)[:, None]], 1).T
    total = levels.new_zeros(len(levels), len(exemplars))
    for block, sums in zip(torch.split(levels, BLOCK_FRAMES), torch.split(total, BLOCK_FRAMES), strict=True):
        lengths = torch.stack([torch.ones_like(block[:, 0]), block.square().sum(1)], 1)
        exponent = torch.empty_like(sums)
        for shift, weight in _shifts(levels.shape[1]):
            torch.mm(torch.cat([block.roll(shift, 1), lengths], 1), right, out=exponent)
            # The bound keeps clear of denormal numbers, which are many times slower.
            sums.add_(exponent.clamp_(min=-60).exp_(), alpha=weight)
    return total.div_(norms).div_(_norms(levels)[:, None])


def _gram(profiles: Profiles, shape: Shape) -> tuple[Tensor, Tensor, float]:
    levels = torch.tensor(log_levels(profiles, shape.floor, shape.blur_bins), device=best_device())
    # Noise-free copies have no variance, and the bound keeps the exponent within float32's precision.
    variance = max(float(levels.var(0).sum()), 1e-3 * float(levels.square().sum(1).mean()), 1e-12)
    scale = (shape.sharpness / variance) ** 0.5
    levels *= scale
    return _likeness(levels, levels, _norms(levels)), levels, scale


def _solve(gram: Tensor, classes: Tensor, folds: Tensor) -> tuple[Tensor, Tensor]:
    """α, and each frame's scores from a solve without its fold, which follow from blocks of the one inverse."""
    targets = torch.nn.functional.one_hot(classes).double()
    matrix = gram.double()
    matrix.diagonal().add_(RIDGE)
    inverse = torch.linalg.inv(matrix)
    weights = inverse @ targets
    for index in torch.unique(folds):
        out = folds == index
        targets[out] -= torch.linalg.solve(inverse[out][:, out], weights[out])
    return weights.float(), targets.float()


def _best_shape(profiles: Profiles, classes: Classes, folds: Classes) -> Shape:
    """One setting at a time, by the held-out squared error."""
    kinds, fold = (torch.tensor(array, device=best_device()) for array in (classes, folds))

    def error(shape: Shape) -> float:
        _, held_out = _solve(_gram(profiles, shape)[0], kinds, fold)
        return float((held_out - torch.nn.functional.one_hot(kinds)).square().mean())

    best, least = Shape(), error(Shape())
    for name, values in _ALTERNATIVES.items():
        for value in values:
            shape = replace(best, **{name: value})
            if (found := error(shape)) >= least:
                break
            best, least = shape, found
    return best


def _spacing(gram: Tensor) -> Tensor:
    """Each exemplar's likeness to its nearest neighbour."""
    return gram.topk(min(2, len(gram))).values[:, -1]


def _familiarity(likeness: Tensor, values: Tensor, classes: Tensor, spacing: Tensor) -> Tensor:
    """(frames, classes): the score, less a charge for lying further from the class's nearest exemplar than that
    exemplar lies from its own neighbour. The comparison is local since some aspects vary far more than others."""
    result = torch.full_like(values, -torch.inf)
    for index in torch.unique(classes):
        members = classes == index
        nearest, which = likeness[:, members].max(1)
        result[:, index] = values[:, index] + ISOLATION_WEIGHT * (nearest / spacing[members][which]).log()
    return result
