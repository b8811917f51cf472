"""The losses. The paper's text lacks its equations, so its four are derived from the prose."""

import torch
from torch import Tensor
from torch.nn import functional

from wakeline.nodes.imagery.backbone import GRID
from wakeline.nodes.imagery.heads import Parts, global_distances

# A part's region is this many cells: about a twelfth of a chip.
REGION_CELLS = 6
# Turns a distance from 0 to 1 into the logit that two ships are of one class.
_SHARPNESS = 10.0
# Cells this far apart are simply in different places.
_FAR_CELLS = 5


def metric_loss(embeddings: Tensor, labels: Tensor, sources: Tensor) -> Tensor:
    """L_metric: the likelihood of which pairs share a class, with a term across sources and a term within each."""
    logits = _SHARPNESS * (0.5 - global_distances(embeddings, embeddings))
    pairs = functional.binary_cross_entropy_with_logits(logits, (labels[:, None] == labels).float(), reduction="none")
    kinds = sources[:, None] + sources
    return sum((_mean(pairs, kinds == kind) for kind in range(3)), pairs.new_zeros(()))


def distillation_loss(distances: Tensor, taught: Tensor) -> Tensor:
    """L_dis: how far the interpretable module's distances are from the global module's."""
    return (distances - taught).abs().mean()


def attribute_loss(shares: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """L_attr: minus the log of the part of each pair's distance that falls on the attributes in which it differs.

    `shares` is (pairs, parts). `first` and `second` are labels (pairs, attributes): 0, 1 or NaN for unknown.
    """
    differ = (first - second).abs() == 1
    right = (shares[:, : differ.shape[1]] * differ).sum(1) + 1e-4
    return _mean(-(right / (shares.sum(1) + 1e-4)).log(), differ.any(1) & ~(first + second).isnan().any(1))


def naming_loss(parts: Parts, labels: Tensor) -> Tensor:
    """The cross-entropy of each attribute, read from its own part alone, which ties the part to its name."""
    each = functional.binary_cross_entropy_with_logits(parts.attributes, labels.nan_to_num(), reduction="none")
    return _mean(each, ~labels.isnan())


def focus_loss(parts: Parts, cell_evidence: Tensor, wanted: Tensor) -> Tensor:
    """How far each chip's best region falls short of holding the evidence `wanted` (chips,) for the true class.

    `cell_evidence` is (chips, cells). With evidence spread evenly, no region would explain anything.
    """
    best = (parts.attention * cell_evidence[:, None]).topk(REGION_CELLS).values.sum(2).amax(1)
    return (wanted - best).relu().mean()


def layout_loss(parts: Parts) -> Tensor:
    """Low where each part is one compact region, and all parts are used alike over the batch."""
    attention = parts.attention / parts.attention.sum((1, 2), keepdim=True).clamp(min=1e-9)
    places = torch.cartesian_prod(*(torch.arange(size) for size in GRID)).to(attention)
    apart = torch.cdist(places, places).clamp(max=_FAR_CELLS) / _FAR_CELLS
    mass = attention.sum(2)
    scatter = (((attention @ apart) * attention).sum(2) / (mass + 1e-6)).sum(1).mean()
    use = mass.mean(0)
    return scatter + (use * (len(use) * use + 1e-6).log()).sum()


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
