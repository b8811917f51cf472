"""The paper's interpretable module, which ranks by part features where the default one ranks by class evidence."""

import torch
from torch import Tensor
from torch.nn import functional

from wakeline.nodes.imagery.heads import Heads, Parts


class PaperHeads(Heads):
    """A chip's `Parts.evidence` is its part features (parts, channels), which together have unit length."""

    def cells(self, features: Tensor, weights: Tensor, sources: Tensor) -> tuple[Parts, Tensor]:
        """Each attention map multiplies the features, and is pooled."""
        parts, cell_logits = super().cells(features, weights, sources)
        pooled = parts.attention @ features
        return parts._replace(evidence=functional.normalize(pooled.flatten(1)).view_as(pooled)), cell_logits

    def part_logits(self, parts: Parts) -> Tensor:
        """From the sum of the part features."""
        return functional.normalize(parts.evidence.sum(1)) @ self.evidence_weight.to(parts.evidence) + self.part_bias

    def distances(self, first: Parts, second: Parts) -> Tensor:
        """Half the squared Euclidean distance between the part features."""
        one, other = first.evidence.flatten(1), second.evidence.flatten(1)
        distances: Tensor = (one.square().sum(1, keepdim=True) + other.square().sum(1)) / 2 - one @ other.T
        return distances.clamp(min=0)

    def shares(self, first: Parts, second: Parts) -> tuple[Tensor, Tensor]:
        """The distance is a sum of one term a part, which is both its share and its effect."""
        terms = torch.square(first.evidence - second.evidence).sum(2) / 2
        return terms, terms
