"""How the network is trained, in PyTorch. `network` runs it afterwards."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wakeline.formats.models import Arrays
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.network import ASPECT_HARMONICS, Network, aspect_harmonics, first_stride
from wakeline.nodes.hrrp.noise import drawn_noise_db, with_noise
from wakeline.nodes.hrrp.profiles import Profiles, log_levels
from wakeline.nodes.hrrp.scores import TrainingSet
from wakeline.numerics.device import best_device
from wakeline.pipeline.progress import Progress

EMBEDDING = 256
# The recipe was chosen on held-out aspects of measured profiles.
MOST_STEPS = 1800
MOST_EPOCHS = 70
# The frames that calibration held out are learned afterwards, in this share of the steps and at this share of the rate.
SECOND_LESSON = 0.5
BATCH = 64
RATE = 8e-3
# The share of the steps over which the rate rises. Then it falls to zero.
WARM_UP = 0.15
WEIGHT_DECAY = 0.1
SMOOTHING = 0.1
CLEAN_SHARE = 0.3
# Training shifts each frame by up to this share of the gate, in fractions of a bin.
JITTER = 1 / 48
# Training hides this share of the aspects, so that one network serves frames with and without, and blurs the others.
HIDDEN_ASPECTS, ASPECT_ERROR_DEG = 0.5, 5.0


class Layers(nn.Module):
    """Four stages of convolution, an embedding that also takes the aspect, and a linear classifier."""

    def __init__(self, bins: int, classes: int) -> None:
        super().__init__()
        stride = first_stride(bins)
        self.convolutions = nn.Sequential(
            *_stage(1, 24, 8 * stride + 1, stride), *_stage(24, 32, 3), *_stage(32, 48, 5), *_stage(48, 64, 5)
        )
        self.shape = nn.Linear(64 * (math.ceil(bins / stride) // 16), EMBEDDING, bias=False)
        self.aspect = nn.Linear(2 * ASPECT_HARMONICS, EMBEDDING, bias=False)
        self.embed = nn.Sequential(nn.BatchNorm1d(EMBEDDING), nn.ReLU())
        self.classify = nn.Sequential(nn.Dropout(0.1), nn.Linear(EMBEDDING, classes))

    def forward(self, levels: Profiles, aspects: Aspects) -> Tensor:
        """Logits (frames, classes)."""
        # As images one pixel high with their channels last, convolutions take half the time.
        image = torch.tensor(levels, device=best_device())[:, None, :, None].permute(0, 3, 1, 2)
        shape = self.shape(self.convolutions(image).flatten(1))
        aspect = self.aspect(torch.tensor(aspect_harmonics(aspects), device=best_device()))
        logits: Tensor = self.classify(self.embed(shape + aspect))
        return logits

    def learned(self) -> Arrays:
        """A copy of the weights as they are now."""
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}


def _stage(inputs: int, outputs: int, width: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, (1, width), (1, stride), (0, width // 2), bias=False)
    return [convolution, nn.MaxPool2d((1, 2)), nn.BatchNorm2d(outputs), nn.ReLU()]


def train_network(
    first: TrainingSet, whole: TrainingSet, floor: float, seed: int, report: Progress
) -> tuple[Network, Network]:
    """The network after it has learned the `first` frames, and after it has gone on with the `whole` set."""
    rng, done = np.random.default_rng(seed), count(1)
    first_steps = min(MOST_STEPS, MOST_EPOCHS * math.ceil(len(first) / BATCH))
    further_steps = int(SECOND_LESSON * first_steps)

    def lesson(frames: TrainingSet, steps: int, rate: float) -> Network:
        for _ in _steps(layers, frames, floor, steps, rate, rng):
            report(next(done), first_steps + further_steps)
        return Network.of(layers.learned(), frames, floor)

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        layers = Layers(whole.profiles.shape[1], int(whole.classes.max()) + 1).to(best_device())
        return lesson(first, first_steps, RATE), lesson(whole, further_steps, SECOND_LESSON * RATE)


def _steps(
    layers: Layers, frames: TrainingSet, floor: float, steps: int, rate: float, rng: np.random.Generator
) -> Iterator[None]:
    """Train with every class drawn equally often, and yield after each step."""
    counts = np.bincount(frames.classes)
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for step, rows in enumerate(rng.choice(len(frames), (steps, BATCH), p=1 / counts[frames.classes] / len(counts))):
        rise, fall = (step + 1) / WARM_UP, (steps - step) / (1 - WARM_UP)
        optimiser.param_groups[0]["lr"] = rate * min(rise, fall) / steps
        logits = layers(*_varied(frames[rows], floor, rng))
        truth = torch.tensor(frames.classes[rows], device=logits.device)
        optimiser.zero_grad()
        torch.autograd.backward(functional.cross_entropy(logits, truth, label_smoothing=SMOOTHING))
        optimiser.step()
        yield


def _varied(frames: TrainingSet, floor: float, rng: np.random.Generator) -> tuple[Profiles, Aspects]:
    """The log levels and the aspects of `frames` as another look might have given them."""
    rows, bins = frames.profiles.shape
    profiles = frames.placed(with_noise(frames.profiles, drawn_noise_db(rows, CLEAN_SHARE, rng), rng))
    levels = log_levels(profiles, floor, shift_bins=JITTER * bins * rng.uniform(-1, 1, rows))
    errors_deg = np.where(rng.random(rows) < HIDDEN_ASPECTS, np.nan, rng.normal(0, ASPECT_ERROR_DEG, rows))
    return levels, frames.aspects + errors_deg
