"""The global and the interpretable module, which read a backbone's features, and the distances that they give."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wakeline.nodes.imagery.backbone import GRID

# The paper's number of attention maps.
PARTS = 12
# The outer rows of cells are mostly water and quay, so they count for less in every average.
_ROW_WEIGHTS = (0.25, 1.0, 1.0, 0.25)
# An attribute that differs adds this, over the root of the number of attributes, to a distance that a class makes 1.
_ATTRIBUTE_WEIGHT = 0.4
# How much a part's effect counts, beside that of an attribute in which two ships surely differ.
_ALIKE = 0.2
# The count of principal directions that span familiar chips. It best told validation chips from noise and drawings.
_USUAL = 128


def cell_weights(valid: Tensor) -> Tensor:
    """(chips, cells) from `valid` (chips, *GRID). They sum to 1 in a chip that has data everywhere."""
    rows = valid.new_tensor(_ROW_WEIGHTS)
    return (valid * rows[:, None]).flatten(1) / (rows.sum() * GRID[1])


def pool(features: Tensor, weights: Tensor) -> Tensor:
    """The weighted average (chips, channels) of `features` (chips, cells, channels)."""
    return (weights[:, None] @ features)[:, 0] / weights.sum(1, keepdim=True).clamp(min=1e-6)


def embed(logits: Tensor) -> Tensor:
    """Unit vectors: the roots of the class probabilities."""
    return (logits.log_softmax(-1) / 2).exp()


def global_distances(first: Tensor, second: Tensor) -> Tensor:
    """Half the squared Euclidean distance between each unit vector of `first` and each of `second`."""
    return (1 - first @ second.T).clamp(min=0)


class Parts(NamedTuple):
    """What the interpretable module sees in chips."""

    evidence: Tensor
    """(chips, parts, classes): each part's term of the class logits."""
    attributes: Tensor
    """(chips, attributes): the logit that the ship has each named attribute. These are the first parts."""
    attention: Tensor
    """(chips, parts, cells)."""

    def take(self, which: Tensor | slice) -> "Parts":
        """Some of the chips."""
        return Parts(*(array[which] for array in self))

    def precise(self) -> "Parts":
        """With what decides a distance in float64, since those within a class are lost in float32's rounding."""
        return self._replace(evidence=self.evidence.double(), attributes=self.attributes.double())


class Heads(nn.Module):
    """Both modules. They serve both sources, whose features are first centred on their own mean."""

    mean: Tensor
    spread: Tensor
    usual: Tensor
    reach: Tensor
    class_bias: Tensor
    attribute_evidence: Tensor
    part_bias: Tensor

    def __init__(self, channels: int, classes: int, attributes: int) -> None:
        super().__init__()
        self.parts = max(PARTS, attributes)
        self.register_buffer("mean", torch.zeros(2, channels))
        self.register_buffer("spread", torch.ones(channels))
        # The main directions in which the training chips vary, and how far off them a familiar chip may lie.
        self.register_buffer("usual", torch.zeros(channels, min(_USUAL, channels // 4)))
        self.register_buffer("reach", torch.zeros(()))
        self.global_weight = nn.Parameter(torch.zeros(channels, classes))
        self.register_buffer("class_bias", torch.zeros(classes))
        # The last map takes the cells that belong to no part.
        self.attention_weight = nn.Parameter(torch.zeros(channels, self.parts + 1))
        self.attention_bias = nn.Parameter(torch.zeros(self.parts + 1))
        self.attention_gain = nn.Parameter(torch.zeros(()))
        self.evidence_weight = nn.Parameter(torch.zeros(channels, classes))
        self.attribute_bias = nn.Parameter(torch.zeros(attributes))
        # What having each attribute says of the class, and the logits of a ship in which no part finds anything.
        self.register_buffer("attribute_evidence", torch.zeros(self.parts, classes))
        self.register_buffer("part_bias", torch.zeros(classes))

    def standard(self, pooled: Tensor, sources: Tensor) -> Tensor:
        """`pooled` (chips, channels), with mean 0 and spread 1 in the training chips."""
        return (pooled - self.mean[sources]) / self.spread

    def strangeness(self, standard: Tensor) -> Tensor:
        """The length of what the usual directions leave unexplained."""
        return (standard - standard @ self.usual @ self.usual.T).square().sum(1).sqrt()

    def logits(self, standard: Tensor) -> Tensor:
        """The global module's class logits."""
        return standard @ self.global_weight + self.class_bias

    def cells(self, features: Tensor, weights: Tensor, sources: Tensor) -> tuple[Parts, Tensor]:
        """The parts of `features` (chips, cells, channels), and each cell's class logits (chips, cells, classes).

        A part feature is the sum over cells of attention × features, and its evidence is linear in that. Attention is
        decided in each cell alone, so that evidence which is hidden is lost, and not made up for elsewhere.
        """
        matrix = torch.cat([self.attention_weight, self.evidence_weight], 1) / self.spread[:, None]
        read = features @ matrix - (self.mean @ matrix)[sources, None]
        scores, logits = read[..., : self.parts + 1], read[..., self.parts + 1 :]
        belonging = (scores + self.attention_bias).softmax(2)[..., :-1]
        # A ship has an attribute where its part's map finds it anywhere, and only then does that part speak.
        count = len(self.attribute_bias)
        attributes = (scores[..., :count] + (weights[..., None] + 1e-30).log()).logsumexp(1) + self.attribute_bias
        present = functional.pad(attributes.sigmoid(), (0, self.parts - count), value=1)
        attention = (belonging * weights[..., None]).mT * present[..., None] * self.attention_gain.exp()
        return Parts(attention @ logits + present[..., None] * self.attribute_evidence, attributes, attention), logits

    def part_logits(self, parts: Parts) -> Tensor:
        """The interpretable module's class logits."""
        return parts.evidence.sum(1) + self.part_bias

    def distances(self, first: Parts, second: Parts) -> Tensor:
        """The interpretable module's distance between each chip of `first` and each of `second`."""
        apart = global_distances(embed(self.part_logits(first)), embed(self.part_logits(second)))
        count = first.attributes.shape[1]
        if not count:
            return apart
        agree = _either(first.attributes).flatten(1) @ _either(second.attributes).flatten(1).T
        return apart + _attribute_weight(count) * (count - agree).clamp(min=0)

    def shares(self, first: Parts, second: Parts) -> tuple[Tensor, Tensor]:
        """For pairs of chips, each part's share of their distance, and its effect; both (pairs, parts).

        The effect is the distance less what it would be with the part taken out of one ship, averaged over the two:
        below zero for a part that drew them together. The class distance is shared out by the size of these effects.
        A named attribute in which the ships differ counts for more in that, and has a distance of its own.
        """
        one, other = self.part_logits(first)[:, None], self.part_logits(second)[:, None]
        apart = _apart(embed(one), embed(other))
        without = _apart(embed(one - first.evidence), embed(other)) + _apart(embed(one), embed(other - second.evidence))
        effects = apart - without / 2
        count = first.attributes.shape[1]
        differs = functional.pad(_apart(_either(first.attributes), _either(second.attributes)), (0, self.parts - count))
        sizes = effects.abs() * (_ALIKE + differs) + 1e-12
        own = _attribute_weight(count) * differs
        return apart * sizes / sizes.sum(1, keepdim=True) + own, effects + own


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return ((first - second) ** 2).sum(-1) / 2


def _either(logits: Tensor) -> Tensor:
    """Unit vectors (..., 2) for yes and no."""
    return embed(torch.stack([logits, torch.zeros_like(logits)], -1))


def _attribute_weight(count: int) -> float:
    return float(_ATTRIBUTE_WEIGHT / max(count, 1) ** 0.5)
