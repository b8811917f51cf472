"""A small convolutional network. It learns under noise, so it still answers where the kernel cannot."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wakeline.formats.models import Arrays, prefixed, under
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.noise import drawn_noise_db, with_noise
from wakeline.nodes.hrrp.profiles import Profiles, log_levels
from wakeline.nodes.hrrp.scores import BLOCK_FRAMES, Scores, TrainingSet
from wakeline.numerics.calibration import spread_evenly
from wakeline.numerics.device import best_device
from wakeline.pipeline.progress import Progress

# Longer profiles are strided down to about this many places, so that the cost does not grow with the gate.
PLACES = 128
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
ASPECT_HARMONICS = 4
# Frames whose embeddings are kept, to tell how familiar a new one is.
MOST_EXEMPLARS = 1500
# These put log-probabilities, and log distances from the nearest exemplar, on the scale of the kernel's scores.
SCORE_SCALE, DISTANCE_SCALE = 0.1, 0.3


class _Layers(nn.Module):
    def __init__(self, bins: int, classes: int) -> None:
        super().__init__()
        stride = math.ceil(bins / PLACES)
        self.convolutions = nn.Sequential(
            *_stage(1, 24, 8 * stride + 1, stride), *_stage(24, 32, 3), *_stage(32, 48, 5), *_stage(48, 64, 5)
        )
        self.shape = nn.Linear(64 * (math.ceil(bins / stride) // 16), EMBEDDING, bias=False)
        self.aspect = nn.Linear(2 * ASPECT_HARMONICS, EMBEDDING, bias=False)
        self.embed = nn.Sequential(nn.BatchNorm1d(EMBEDDING), nn.ReLU())
        self.classify = nn.Sequential(nn.Dropout(0.1), nn.Linear(EMBEDDING, classes))

    def forward(self, levels: Profiles, aspects: Aspects) -> tuple[Tensor, Tensor]:
        """Logits (frames, classes), and embeddings (frames, `EMBEDDING`) of unit length."""
        turns = np.radians(aspects)[:, None] * np.arange(1, ASPECT_HARMONICS + 1)
        harmonics = np.nan_to_num(np.c_[np.cos(turns), np.sin(turns)]).astype(np.float32)
        # As images one pixel high with their channels last, convolutions take half the time.
        image = torch.tensor(levels, device=best_device())[:, None, :, None].permute(0, 3, 1, 2)
        shape = self.shape(self.convolutions(image).flatten(1))
        embeddings = self.embed(shape + self.aspect(torch.tensor(harmonics, device=best_device())))
        return self.classify(embeddings), functional.normalize(embeddings)


def _stage(inputs: int, outputs: int, width: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, (1, width), (1, stride), (0, width // 2), bias=False)
    return [convolution, nn.MaxPool2d((1, 2)), nn.BatchNorm2d(outputs), nn.ReLU()]


class Network:
    """Scores profiles that are placed as in training."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._layers = _Layers(facts["bins"], len(facts["exemplars"]))
        self._layers.load_state_dict({name: torch.tensor(array) for name, array in under("layers", arrays).items()})
        self._layers.to(best_device()).eval()
        self._exemplars = torch.tensor(arrays["exemplars"], dtype=torch.float32, device=best_device())

    @classmethod
    def fit(
        cls, first: TrainingSet, whole: TrainingSet, floor: float, seed: int, report: Progress
    ) -> tuple["Network", "Network"]:
        """The network after it has learned the `first` frames, and after it has gone on with the `whole` set."""
        steps, rng = min(MOST_STEPS, MOST_EPOCHS * math.ceil(len(first) / BATCH)), np.random.default_rng(seed)
        lessons = (first, steps, RATE), (whole, int(SECOND_LESSON * steps), SECOND_LESSON * RATE)
        networks, done = [], count(1)
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            layers = _Layers(whole.profiles.shape[1], int(whole.classes.max()) + 1).to(best_device())
            for frames, length, rate in lessons:
                for _ in _steps(layers.train(), frames, floor, length, rate, rng):
                    report(next(done), steps + lessons[1][1])
                networks.append(cls._of(layers.eval(), frames, floor))
        return networks[0], networks[1]

    @classmethod
    def _of(cls, layers: _Layers, frames: TrainingSet, floor: float) -> "Network":
        kept = frames[spread_evenly(frames.classes, MOST_EXEMPLARS)]
        with torch.inference_mode():
            _, exemplars = layers(log_levels(kept.profiles, floor, 0), kept.aspects)
        arrays = prefixed("layers", {name: tensor.cpu().numpy().copy() for name, tensor in layers.state_dict().items()})
        facts = {"bins": frames.profiles.shape[1], "floor": floor, "exemplars": np.bincount(kept.classes).tolist()}
        return cls(arrays | {"exemplars": exemplars.half().cpu().numpy()}, facts)

    @torch.inference_mode()
    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        """From the log-probabilities, and from the distance to each class's nearest exemplar."""
        levels, parts = log_levels(profiles, self.facts["floor"], 0), []
        for first in range(0, len(levels), BLOCK_FRAMES):
            logits, embeddings = self._layers(*(array[first : first + BLOCK_FRAMES] for array in (levels, aspects)))
            cosines = torch.split(embeddings @ self._exemplars.T, self.facts["exemplars"], dim=1)
            distances = (1 - torch.stack([own.amax(1) for own in cosines], 1)).clamp(min=1e-3)
            values = SCORE_SCALE * logits.log_softmax(1)
            parts.append(torch.stack([values, values - DISTANCE_SCALE * distances.log()]))
        return Scores.of(*torch.cat(parts, 1).cpu().numpy())


def _steps(
    layers: _Layers, frames: TrainingSet, floor: float, steps: int, rate: float, rng: np.random.Generator
) -> Iterator[None]:
    """Train with every class drawn equally often, and yield after each step."""
    counts = np.bincount(frames.classes)
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for step, rows in enumerate(rng.choice(len(frames), (steps, BATCH), p=1 / counts[frames.classes] / len(counts))):
        rise, fall = (step + 1) / WARM_UP, (steps - step) / (1 - WARM_UP)
        optimiser.param_groups[0]["lr"] = rate * min(rise, fall) / steps
        logits, _ = layers(*_varied(frames[rows], floor, rng))
        truth = torch.tensor(frames.classes[rows], device=logits.device)
        optimiser.zero_grad()
        torch.autograd.backward(functional.cross_entropy(logits, truth, label_smoothing=SMOOTHING))
        optimiser.step()
        yield


def _varied(frames: TrainingSet, floor: float, rng: np.random.Generator) -> tuple[Profiles, Aspects]:
    """The log levels and the aspects of `frames` as another look might have given them."""
    rows, bins = frames.profiles.shape
    profiles = frames.placed(with_noise(frames.profiles, drawn_noise_db(rows, CLEAN_SHARE, rng), rng))
    levels = log_levels(profiles, floor, 0, shift_bins=JITTER * bins * rng.uniform(-1, 1, rows))
    errors_deg = np.where(rng.random(rows) < HIDDEN_ASPECTS, np.nan, rng.normal(0, ASPECT_ERROR_DEG, rows))
    return levels, frames.aspects + errors_deg
