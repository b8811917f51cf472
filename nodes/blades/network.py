"""The default classifier: a small network that weighs every pair of a shaft rate and a blade count against the others.

One network scores each candidate shaft for the five counts. A softmax runs over all of a spectrum's pairs and one more
outcome, that none is right, whose score is zero. The network is trained with the prior taken out, so that any prior can
be put in afterwards.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.nodes.blades.shafts import CANDIDATES, WIDTH, Shafts
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.numerics.jit import Floats
from wakeline.pipeline.progress import Progress, quiet

HIDDEN = (160, 96, 64)
BATCH = 128
# A candidate this near the true shaft rate is right. Twin shafts and drift make up the width.
RIGHT_WITHIN = 0.03

Layers = list[Floats]
"""Each (inputs + 1, outputs): weights, then a row of biases."""


class TrainingSet(NamedTuple):
    """Labelled spectra, padded to one shape."""

    inputs: NDArray[np.float16]
    """(spectra, `CANDIDATES`, `WIDTH`)"""
    offered: NDArray[np.bool_]
    """(spectra, `CANDIDATES`): which rows are candidates."""
    right: NDArray[np.bool_]
    """(spectra, `CANDIDATES`, counts): the pairs that are true."""
    prior: Floats
    """(spectra, counts): the shares of the fleet from which each spectrum came."""


def example(shafts: Shafts, shaft_hz: float | None, blades: int | None, prior: Sequence[float]) -> TrainingSet:
    """One labelled spectrum. Where the shaft rate or the count is not known, any will do."""
    count = len(shafts.hz)
    inputs, right = np.zeros((1, CANDIDATES, WIDTH), np.float16), np.zeros((1, CANDIDATES, len(BLADE_COUNTS)), bool)
    inputs[0, :count] = shafts.inputs
    near = np.abs(shafts.hz / (shaft_hz or shafts.hz) - 1) < RIGHT_WITHIN
    right[0, :count] = np.outer(near, [blades in (None, option) for option in BLADE_COUNTS])
    return TrainingSet(inputs, np.arange(CANDIDATES)[None] < count, right, np.array([prior], np.float32))


def together(examples: Sequence[TrainingSet]) -> TrainingSet:
    """Many as one."""
    return TrainingSet(*(np.concatenate(part) for part in zip(*examples, strict=True)))


def probabilities(layers: Layers, inputs: Floats, prior: ArrayLike) -> Floats:
    """(candidates, counts). They sum to less than 1 by the chance that no pair is right.

    `prior` is (counts,), or (candidates, counts) where more is known of each candidate.
    """
    return _softmax(_forward(layers, inputs)[-1][None], np.asarray(prior, np.float32)).squeeze(0)


def new_layers(rng: np.random.Generator) -> Layers:
    """An untrained network, with He's starting weights."""
    return [
        np.r_[rng.normal(0, np.sqrt(2 / before), (before, after)), np.zeros((1, after))].astype(np.float32)
        for before, after in pairwise((WIDTH, *HIDDEN, len(BLADE_COUNTS)))
    ]


def train(
    layers: Layers,
    examples: TrainingSet,
    rng: np.random.Generator,
    *,
    steps: int,
    rate: float,
    progress: Progress = quiet,
) -> Layers:
    """A copy of `layers` after `steps` of AdamW on the cross-entropy, with a rate that falls to nothing."""
    layers = [layer.copy() for layer in layers]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(1, steps + 1):
        picked = rng.integers(len(examples.inputs), size=BATCH)
        pace = rate * min(step / 50, 1) * (1 - step / (steps + 1))
        gradients = _gradients(layers, TrainingSet._make(part[picked] for part in examples))
        for layer, gradient, mean, square in zip(layers, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            layer -= pace * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + 0.1 * layer)
        progress(step, steps)
    return layers


def _forward(layers: Layers, inputs: Floats) -> list[Floats]:
    """The inputs, each hidden layer, and the scores."""
    values = [inputs]
    for layer in layers:
        summed = values[-1] @ layer[:-1] + layer[-1]
        values.append(summed if layer is layers[-1] else np.maximum(summed, 0, out=summed))
    return values


def _softmax(scores: Floats, prior: Floats) -> Floats:
    top = scores.max((1, 2), keepdims=True, initial=0)
    odds = np.exp(np.maximum(scores - top, -50)) * prior
    return np.asarray(odds / (odds.sum((1, 2), keepdims=True) + np.exp(-np.minimum(top, 50))), np.float32)


def _gradients(layers: Layers, batch: TrainingSet) -> Layers:
    values = _forward(layers, batch.inputs[batch.offered].astype(np.float32))
    scores = np.full(batch.right.shape, -np.inf, np.float32)
    scores[batch.offered] = values.pop()
    p = _softmax(scores, batch.prior[:, None])
    wanted = p * batch.right
    errors = (p - wanted / np.maximum(wanted.sum((1, 2), keepdims=True), 1e-30))[batch.offered] / len(p)
    errors[np.abs(errors) < 1e-12] = 0  # arithmetic on subnormal numbers is slow
    gradients = []
    for layer, value in zip(layers[::-1], values[::-1], strict=True):
        gradients.append(np.r_[value.T @ errors, errors.sum(0, keepdims=True)])
        if layer is not layers[0]:
            errors = (errors @ layer[:-1].T) * (value > 0)
    return gradients[::-1]
