"""A small convolutional network, as trained by `learning`. It learned under noise, so it answers for weak echoes."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import Arrays, prefixed, under
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.layers import convolved, flattened, normalised, pooled
from wakeline.nodes.hrrp.profiles import Profiles, log_levels
from wakeline.nodes.hrrp.scores import Scores, TrainingSet
from wakeline.numerics.calibration import log_softmax, spread_evenly
from wakeline.numerics.threads import blocks

# Longer profiles are strided down to about this many places, so that the cost does not grow with the gate.
PLACES = 128
ASPECT_HARMONICS = 4
# Frames whose embeddings are kept, to tell how familiar a new one is.
MOST_EXEMPLARS = 1500
# These put log-probabilities, and log distances from the nearest exemplar, on the scale of the kernel's scores.
SCORE_SCALE, DISTANCE_SCALE = 0.1, 0.3
# The maps of this many frames stay in the processor's cache.
BLOCK_FRAMES = 128


class Network:
    """Scores profiles that are placed as in training."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._learned = under("layers", arrays)
        self._exemplars = arrays["exemplars"].astype(np.float32)
        self._class_starts = np.cumsum([0, *facts["exemplars"][:-1]])

    @classmethod
    def of(cls, learned: Arrays, frames: TrainingSet, floor: float) -> Self:
        """From the arrays that were `learned` on these `frames`, some of which become the exemplars."""
        kept = frames[spread_evenly(frames.classes, MOST_EXEMPLARS)]
        _, exemplars = forward(learned, log_levels(kept.profiles, floor), kept.aspects)
        facts = {"bins": frames.profiles.shape[1], "floor": floor, "exemplars": np.bincount(kept.classes).tolist()}
        return cls(prefixed("layers", learned) | {"exemplars": exemplars.astype(np.float16)}, facts)

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        """From the log-probabilities, and from the distance to each class's nearest exemplar."""
        levels = log_levels(profiles, self.facts["floor"])
        return Scores.joined(self._scores(levels[block], aspects[block]) for block in blocks(len(levels), BLOCK_FRAMES))

    def _scores(self, levels: Profiles, aspects: Aspects) -> Scores:
        logits, embeddings = forward(self._learned, levels, aspects)
        nearest_cosines = np.maximum.reduceat(embeddings @ self._exemplars.T, self._class_starts, axis=1)
        distances = np.maximum(1 - nearest_cosines, 1e-3)
        values = SCORE_SCALE * log_softmax(logits).astype(np.float32)
        return Scores.of(values, values - DISTANCE_SCALE * np.log(distances))


def forward(learned: Arrays, levels: Profiles, aspects: Aspects) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Logits (frames, classes) and embeddings (frames, units) of unit length. The names are `learning.Layers`'."""
    maps = levels.T[:, None]
    for number, stride in (0, first_stride(levels.shape[1])), (4, 1), (8, 1), (12, 1):
        maps = pooled(convolved(maps, learned[f"convolutions.{number}.weight"][:, :, 0], stride))
        maps = normalised(maps, learned, f"convolutions.{number + 2}").clip(0, np.inf)
    sums: Any = learned["shape.weight"] @ flattened(maps)
    sums += learned["aspect.weight"] @ aspect_harmonics(aspects).T
    embeddings = normalised(sums, learned, "embed.0").clip(0, np.inf).T
    logits = embeddings @ learned["classify.1.weight"].T + learned["classify.1.bias"]
    return logits, embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)


def first_stride(bins: int) -> int:
    """The stride that leaves at most `PLACES` of a profile's `bins`."""
    return math.ceil(bins / PLACES)


def aspect_harmonics(aspects: Aspects) -> NDArray[np.float32]:
    """(frames, 2 × `ASPECT_HARMONICS`): cosines and sines of each aspect's multiples, or zeros where it is unknown."""
    angles = np.radians(aspects)[:, None] * np.arange(1, ASPECT_HARMONICS + 1)
    return np.asarray(np.nan_to_num(np.hstack([np.cos(angles), np.sin(angles)])), np.float32)
