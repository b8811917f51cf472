"""The paper's global module: a backbone for each source, tuned by the metric loss."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from wakeline.formats.models import load_model, save_model
from wakeline.nodes.imagery.backbone import MIRRORS, Backbone, stack
from wakeline.nodes.imagery.chips import vary
from wakeline.nodes.imagery.heads import cell_weights, pool
from wakeline.nodes.imagery.labelled import Example
from wakeline.nodes.imagery.losses import metric_loss
from wakeline.numerics.device import best_device

# The paper's. It gives no momentum and no batch size, so these are the usual ones.
_RATE, _MOMENTUM = 0.001, 0.9
_PAIRS = 16
_KIND = "imagery tuning"


def tune(
    backbones: Sequence[Backbone],
    examples: Sequence[Example],
    epochs: int,
    seed: int,
    checkpoint: Path,
    report: Callable[[float], None],
) -> None:
    """Tune `backbones` in place, going on from `checkpoint`, which is written after each epoch."""
    device, both = best_device(), nn.ModuleList(backbones).train()
    optimizer = torch.optim.SGD(both.parameters(), _RATE, _MOMENTUM)
    for parameter in both.parameters():
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    live = both.state_dict() | {
        f"momentum/{name}": optimizer.state[p]["momentum_buffer"] for name, p in both.named_parameters()
    }
    done = 0
    if checkpoint.exists():
        arrays, facts = load_model(checkpoint, _KIND, 1)
        done = facts["epochs"]
        for name, tensor in live.items():
            tensor.copy_(torch.from_numpy(arrays[name]))
    by_source = [[example for example in examples if example.source == source] for source in (0, 1)]
    classes = sorted({example.label for example in examples})
    steps = -(-max(map(len, by_source)) // _PAIRS)
    sources = torch.arange(2, device=device).repeat_interleave(_PAIRS)
    for epoch in range(done, epochs):
        rng = np.random.default_rng([seed, epoch])
        orders = [np.resize(rng.permutation(len(own)), (steps, _PAIRS)) for own in by_source]
        for step in range(steps):
            pooled, labels = [], []
            for backbone, own, order in zip(backbones, by_source, orders, strict=True):
                stacked = stack([vary(own[i].chip, rng) for i in order[step]], device)
                pooled.append(pool(backbone.mirrored(stacked, MIRRORS[rng.integers(4)]), cell_weights(stacked.valid)))
                labels += [classes.index(own[i].label) for i in order[step]]
            optimizer.zero_grad()
            torch.autograd.backward(
                metric_loss(functional.normalize(torch.cat(pooled)), sources.new_tensor(labels), sources)
            )
            optimizer.step()
            report((epoch + (step + 1) / steps) / epochs)
        save_model(
            checkpoint, _KIND, 1, {name: tensor.cpu().numpy() for name, tensor in live.items()}, {"epochs": epoch + 1}
        )
    both.eval()
