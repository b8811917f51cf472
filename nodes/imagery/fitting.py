"""Fitting both modules to stored features of the training chips."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from wakeline.nodes.imagery import losses
from wakeline.nodes.imagery.heads import Heads, Parts, embed, global_distances, pool
from wakeline.nodes.imagery.paper import PaperHeads

Steps = Callable[[dict[nn.Parameter, float], int, int], Iterator[tuple[Tensor, Callable[[Tensor], None]]]]
"""`_steps` for one training run: it takes each parameter's rate, the count of steps and the size of a batch."""

# The paper's weights of L_att, L_attr and L_dis.
ALPHA, BETA, LAMBDA = 0.5, 0.1, 1.0
# The rest were chosen by cross-validation on the training chips.
_RIDGE = 0.3
_LOGIT_SCALE = 10.0  # turns a least-squares fit to 0 and 1 into logits
_KEPT_SHARE = 0.7  # of the features, under dropout
_FOCUS = 0.7  # the share of the true class's evidence that one region should hold
_FOCUS_WEIGHT, _LAYOUT_WEIGHT, _LOGIT_WEIGHT, _NAMING_WEIGHT = 0.4, 0.3, 0.2, 2.0
_BLEND_WEIGHT = 0.5
_GLOBAL_STEPS, _NAMING_STEPS, _PART_STEPS = 200, 200, 400
_BATCH = 32
# A chip is familiar up to this many times as strange as all but 1% of the training views.
_REACH = 1.15
# With fewer views than this for each usual direction, those would fit the training chips and no others.
_VIEWS_A_DIRECTION = 30


@dataclass(frozen=True)
class Views:
    """Varied views of the training chips, one a row."""

    features: NDArray[np.float16]
    """(views, cells, channels), which may be on disk."""
    weights: Tensor
    """(views, cells)."""
    labels: Tensor
    sources: Tensor
    attributes: Tensor
    """(views, attributes): 0, 1 or NaN."""

    def read(self, rows: Tensor) -> Tensor:
        """The features of these views."""
        return torch.from_numpy(self.features[rows.cpu().numpy()]).to(self.weights)

    def parts(self, heads: Heads, rows: Tensor) -> tuple[Parts, Tensor]:
        """`Heads.cells` of these views."""
        return heads.cells(self.read(rows), self.weights[rows], self.sources[rows])


def balance(labels: Tensor) -> Tensor:
    """A weight for each of `labels`, with mean 1, that goes half way to making the classes equal."""
    weights = labels.bincount()[labels] ** -0.5
    return weights / weights.mean()


def fit_heads(
    views: Views, classes: int, *, tuned: bool, length: float, seed: int, report: Callable[[float], None]
) -> Heads:
    """The global module, then the interpretable one with the first frozen. `report` is told the share that is done.

    Where the backbones are `tuned`, the global module's embedding is their pooled features. `length` scales the steps.
    """
    every = torch.arange(len(views.labels), device=views.labels.device)
    pooled = torch.cat([pool(views.read(rows), views.weights[rows]) for rows in torch.split(every, _BATCH)])
    heads = (PaperHeads if tuned else Heads)(pooled.shape[1], classes, views.attributes.shape[1]).to(pooled.device)
    heads.mean = torch.stack([pooled[views.sources == source].mean(0) for source in (0, 1)])
    spread = (pooled - heads.mean[views.sources]).std(0)
    heads.spread = spread.clamp(min=0.05 * float(spread.mean()))
    standard = heads.standard(pooled, views.sources)
    count = min(heads.usual.shape[1], len(standard) // _VIEWS_A_DIRECTION)
    heads.usual[:, :count] = torch.linalg.eigh(standard.T @ standard).eigenvectors.flip(1)[:, :count]
    heads.reach = _REACH * heads.strangeness(standard).quantile(0.99)
    generator = torch.Generator().manual_seed(seed)
    steps = partial(_steps, views.labels, generator, length)
    _fit_global(heads, standard, views, steps, generator)
    logits = heads.logits(standard).detach()
    unexplained = _start_parts(heads, views, standard, logits, steps, generator)

    def tell(step: int) -> None:
        report(step / ceil(length * _PART_STEPS))

    if isinstance(heads, PaperHeads):
        _fit_part_features(heads, views, functional.normalize(pooled), steps, tell)
    else:
        _fit_parts(heads, views, logits, unexplained, steps, tell)
    return heads.requires_grad_(False)


def _ridge(inputs: Tensor, targets: Tensor, weights: Tensor, penalty: float) -> Tensor:
    """The matrix that takes centred `inputs` nearest to `targets` less their mean."""
    weighted = inputs.T * weights / len(inputs)
    gram = weighted @ inputs + penalty * torch.eye(inputs.shape[1], device=inputs.device)
    solution: Tensor = torch.linalg.solve(gram, weighted @ (targets - targets.mean(0)))
    return solution


def _fit_global(heads: Heads, standard: Tensor, views: Views, steps: Steps, generator: torch.Generator) -> None:
    """Start from ridge regression, which needs few chips, and go on by the metric loss."""
    channels = standard.shape[1]
    targets = _LOGIT_SCALE * functional.one_hot(views.labels).float()
    heads.global_weight.data = _ridge(standard, targets, balance(views.labels), _RIDGE)
    heads.class_bias = targets.mean(0)
    rates = {heads.global_weight: 0.15 / channels}
    for rows, descend in steps(rates, _GLOBAL_STEPS, 4 * _BATCH):
        kept = torch.rand(len(rows), channels, generator=generator).to(standard) < _KEPT_SHARE
        logits, labels = heads.logits(standard[rows] * kept / _KEPT_SHARE), views.labels[rows]
        descend(
            functional.cross_entropy(logits, labels) + losses.metric_loss(embed(logits), labels, views.sources[rows])
        )


def _start_parts(
    heads: Heads, views: Views, standard: Tensor, taught: Tensor, steps: Steps, generator: torch.Generator
) -> Tensor:
    """Start the interpretable module from the global one, with named attributes explaining all of it that they can.

    Returns what they leave of the global module's logits, which are `taught`.
    """
    unit, count = len(heads.spread) ** -0.5, views.attributes.shape[1]
    heads.attention_weight.data = 0.3 * unit * torch.randn(heads.attention_weight.shape, generator=generator).to(taught)
    heads.evidence_weight.data, heads.part_bias = heads.global_weight.data.clone(), heads.class_bias.clone()
    if not count:
        return taught
    rates = {heads.attention_weight: 0.1 * unit, heads.attribute_bias: 0.1}
    for rows, descend in steps(rates, _NAMING_STEPS, _BATCH):
        descend(losses.naming_loss(views.parts(heads, rows)[0], views.attributes[rows]))
    with torch.no_grad():
        every = torch.arange(len(taught), device=taught.device)
        present = torch.cat([views.parts(heads, rows)[0].attributes.sigmoid() for rows in torch.split(every, _BATCH)])
        centred, alike = present - present.mean(0), torch.ones_like(present[:, 0])
        heads.attribute_evidence[:count] = evidence = _ridge(centred, taught, alike, 1e-3)
        heads.evidence_weight.data -= _ridge(standard, centred @ evidence, alike, 1e-3)
        heads.part_bias -= present.mean(0) @ evidence
    return taught - centred @ evidence


def _fit_parts(
    heads: Heads,
    views: Views,
    taught: Tensor,
    unexplained: Tensor,
    steps: Steps,
    report: Callable[[int], None],
) -> None:
    """Fit the interpretable module to the labels, and to the global module's logits, which are `taught`."""
    unit = len(heads.spread) ** -0.5
    rates = {
        heads.attention_weight: 0.05 * unit,
        heads.attention_bias: 0.15,
        heads.attention_gain: 0.06,
        heads.evidence_weight: 0.003 * unit,
        heads.attribute_bias: 0.1,
    }
    for step, (rows, descend) in enumerate(steps(rates, _PART_STEPS, _BATCH)):
        features, weights, sources = views.read(rows), views.weights[rows], views.sources[rows]
        parts, cell_logits = heads.cells(features, weights, sources)
        logits, labels, attributes = heads.part_logits(parts), views.labels[rows], views.attributes[rows]
        true = functional.one_hot(labels, logits.shape[1]) - 1 / logits.shape[1]
        distances = global_distances(embed(logits), embed(logits))
        taught_distances = global_distances(embed(taught[rows]), embed(taught[rows]))
        cell_evidence, wanted_evidence = (cell_logits * true[:, None]).sum(2), (unexplained[rows] * true).sum(1)
        loss = (
            ALPHA * functional.cross_entropy(logits, labels)
            + LAMBDA * losses.distillation_loss(distances, taught_distances)
            + _LOGIT_WEIGHT * functional.mse_loss(logits, taught[rows])
            + _FOCUS_WEIGHT * losses.focus_loss(parts, cell_evidence, _FOCUS * wanted_evidence)
            + _LAYOUT_WEIGHT * losses.layout_loss(parts)
        )
        if attributes.shape[1]:
            loss = loss + _attribute_losses(heads, parts, attributes)
        else:
            loss = loss + _BLEND_WEIGHT * _blend_loss(heads, features, weights, sources, taught[rows])
        descend(loss)
        report(step + 1)


def _fit_part_features(
    heads: PaperHeads, views: Views, embeddings: Tensor, steps: Steps, report: Callable[[int], None]
) -> None:
    """Fit the paper's interpretable module by its own losses alone. `embeddings` are the global module's."""
    targets, mean = _LOGIT_SCALE * functional.one_hot(views.labels).float(), embeddings.mean(0)
    penalty = _RIDGE * float(embeddings.var(0).mean())
    heads.evidence_weight.data = _ridge(embeddings - mean, targets, balance(views.labels), penalty + 1e-9)
    heads.part_bias = targets.mean(0) - mean @ heads.evidence_weight.data
    unit = len(heads.spread) ** -0.5
    rates = {heads.attention_weight: 0.05 * unit, heads.attention_bias: 0.15, heads.attribute_bias: 0.1}
    for step, (rows, descend) in enumerate(steps(rates | {heads.evidence_weight: 0.01}, _PART_STEPS, _BATCH)):
        parts, _ = views.parts(heads, rows)
        taught = global_distances(embeddings[rows], embeddings[rows])
        loss = ALPHA * functional.cross_entropy(heads.part_logits(parts), views.labels[rows])
        loss = loss + LAMBDA * losses.distillation_loss(heads.distances(parts, parts), taught)
        descend(loss + _attribute_losses(heads, parts, views.attributes[rows]) if views.attributes.shape[1] else loss)
        report(step + 1)


def _attribute_losses(heads: Heads, parts: Parts, attributes: Tensor) -> Tensor:
    """L_attr over all pairs of a batch, and the term that ties each part to its name."""
    first, second = torch.triu_indices(len(attributes), len(attributes), 1, device=attributes.device)
    shares, _ = heads.shares(parts.take(first), parts.take(second))
    shared_out = losses.attribute_loss(shares, attributes[first], attributes[second])
    return BETA * shared_out + _NAMING_WEIGHT * losses.naming_loss(parts, attributes)


def _blend_loss(heads: Heads, features: Tensor, weights: Tensor, sources: Tensor, taught: Tensor) -> Tensor:
    """The error of the logits for even blends of two views, which stand in for the doubtful chips that training lacks.

    The global module is linear, so its logits blend too. Named attributes do not: a ship has one or not.
    """
    shift = heads.mean[sources] - heads.mean[sources.roll(1)]
    blends, _ = heads.cells((features + features.roll(1, 0) + shift[:, None]) / 2, weights, sources)
    return functional.mse_loss(heads.part_logits(blends), (taught + taught.roll(1, 0)) / 2)


def _steps(
    labels: Tensor, generator: torch.Generator, length: float, rates: dict[nn.Parameter, float], steps: int, size: int
) -> Iterator[tuple[Tensor, Callable[[Tensor], None]]]:
    """For each step, the rows of a batch, and a function that takes an Adam step down a loss."""
    steps = ceil(length * steps)
    optimizer = torch.optim.Adam([{"params": [parameter], "lr": rate} for parameter, rate in rates.items()])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def descend(loss: Tensor) -> None:
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()

    batches = torch.multinomial(balance(labels).cpu(), steps * size, replacement=True, generator=generator)
    for rows in torch.split(batches.to(labels.device), size):
        yield rows, descend
