"""A small circular convolutional network, whose mistakes differ from the kernel's."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wakeline.formats.models import Arrays
from wakeline.nodes.hrrp.profiles import Profiles, log_levels
from wakeline.numerics.calibration import Classes
from wakeline.numerics.device import best_device
from wakeline.pipeline.progress import Progress

# Longer profiles are strided down to about this many places, so that the cost does not grow with the gate.
PLACES = 128
# The recipe was chosen on held-out aspects of measured profiles. Three times the steps gain half a point.
MOST_STEPS = 1200
MOST_EPOCHS = 60
BATCH = 64
RATE = 8e-3
WEIGHT_DECAY = 0.1
SMOOTHING = 0.1
# Training shifts each frame by up to this share of the gate, in fractions of a bin.
JITTER = 1 / 32


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input.add(super().forward(input))  # type: ignore[no-untyped-call]


def _layer(inputs: int, outputs: int, width: int = 5, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv1d(inputs, outputs, width, stride, width // 2, bias=False, padding_mode="circular")
    return [convolution, nn.BatchNorm1d(outputs), nn.SiLU()]


def _build(bins: int, classes: int) -> nn.Sequential:
    stride = math.ceil(bins / PLACES)
    return nn.Sequential(
        *_layer(1, 32, 8 * stride + 1, stride),
        nn.MaxPool1d(2),
        *_layer(32, 48),
        nn.MaxPool1d(2),
        *_layer(48, 64),
        _Residual(*_layer(64, 64)),
        nn.MaxPool1d(2),
        *_layer(64, 96),
        _Residual(*_layer(96, 96)),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(96 * (math.ceil(bins / stride) // 8), classes),
    )


class Network:
    """Scores `centred` profiles."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._layers = _build(facts["bins"], facts["classes"])
        self._layers.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        self._layers.to(best_device()).eval()

    @classmethod
    def fit(cls, profiles: Profiles, classes: Classes, floor: float, seed: int, report: Progress) -> "Network":
        """Train with every class drawn equally often. `report(done, total)` follows the steps."""
        bins, count, device = profiles.shape[1], int(classes.max()) + 1, best_device()
        steps = min(MOST_STEPS, MOST_EPOCHS * math.ceil(len(profiles) / BATCH))
        rng = np.random.default_rng(seed)
        drawn = rng.choice(len(classes), (steps, BATCH), p=1 / np.bincount(classes)[classes] / len(set(classes)))
        spectra = torch.fft.rfft(torch.tensor(log_levels(profiles, floor, 0), device=device))
        turn = -2j * math.pi * torch.arange(spectra.shape[1], device=device)
        targets = torch.tensor(classes, device=device)
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            layers = _build(bins, count).to(device)
            optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
            for step, rows in enumerate(torch.tensor(drawn, device=device)):
                optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 0.15, (steps - step) / 0.85) / steps
                shifts = JITTER * (2 * torch.rand(BATCH, 1, device=device) - 1)
                levels = torch.fft.irfft(spectra[rows] * torch.exp(turn * shifts), bins)
                loss = nn.functional.cross_entropy(layers(levels[:, None]), targets[rows], label_smoothing=SMOOTHING)
                optimiser.zero_grad()
                torch.autograd.backward(loss)
                optimiser.step()
                report(step + 1, steps)
        arrays = {name: tensor.cpu().numpy() for name, tensor in layers.state_dict().items()}
        return cls(arrays, {"bins": bins, "classes": count, "floor": floor})

    def log_probabilities(self, profiles: Profiles) -> NDArray[np.float32]:
        """(frames, classes)."""
        levels = torch.tensor(log_levels(profiles, self.facts["floor"], 0), device=best_device())
        with torch.inference_mode():
            return np.asarray(self._layers(levels[:, None]).log_softmax(1).cpu().numpy())
