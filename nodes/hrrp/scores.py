"""What every method learns from, and what it gives for a frame before it is calibrated."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import Arrays
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, log_levels, placed
from wakeline.numerics.calibration import Classes, folds_by_group, spread_evenly

Method = Literal["hybrid", "kernel", "elm", "delm", "dcdelm"]

FOLDS = 5
# The frames in a group of look-alikes. With such groups held out, as many frames are rejected as on new aspects.
LOOK_ALIKES = 3
# More held-out frames than this add nothing to a calibration.
MOST_HELD_OUT = 3000
# About the error of centring.
_BLUR_BINS = 1.5
# Clustering takes the square of this in memory.
_CLUSTERED_FRAMES = 2000


class Scores(NamedTuple):
    """A method is one expert, or two whose weights depend on the noise."""

    values: NDArray[np.float32]
    """(frames, experts, classes): higher for the likelier class."""
    familiarity: NDArray[np.float32]
    """(frames, experts, classes): higher the more the frame is like that class's training frames."""

    @classmethod
    def of(cls, values: NDArray[np.float32], familiarity: NDArray[np.float32]) -> Self:
        """From one expert's, each (frames, classes)."""
        return cls(values[:, None], familiarity[:, None])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """The frames of one part after those of another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def mixed(self, weights: Sequence[float]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The weighted values (frames, classes), and the weighted familiarity (frames,) of each frame's best class."""
        values = np.einsum("fec,e->fc", self.values, weights)
        return values, self.familiarity[np.arange(len(values)), :, values.argmax(1)] @ np.array(weights)


class Scorer(Protocol):
    """What a model file holds of a method."""

    arrays: Arrays
    facts: dict[str, Any]

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        """For `placed` profiles (frames, bins)."""


@dataclass(frozen=True)
class TrainingSet:
    """Labelled frames as the methods take them. Each array has one row a frame."""

    profiles: Profiles
    aspects: Aspects
    classes: Classes
    folds: Classes
    numbers: Classes
    """Each frame's place in the whole set."""
    fixed_gate: bool

    @classmethod
    def of(cls, frames: FrameSet, classes: Classes, fixed_gate: bool) -> Self:
        """The frames of one track or, with no tracks, look-alikes are in one fold."""
        profiles = placed(frames.profiles, fixed_gate)
        aspects = np.full(len(frames), np.nan) if frames.aspects is None else frames.aspects
        groups = look_alikes(profiles, classes) if frames.tracks is None else frames.tracks
        return cls(
            profiles, aspects, classes, folds_by_group(classes, groups, FOLDS), np.arange(len(frames)), fixed_gate
        )

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, frames: NDArray[Any]) -> Self:
        return replace(self, **{name: array[frames] for name, array in vars(self).items() if name != "fixed_gate"})

    def placed(self, profiles: Profiles) -> Profiles:
        """Other profiles, put where these lie in the gate."""
        return placed(profiles, self.fixed_gate)

    def splits(self) -> Iterator[tuple[Self, Self]]:
        """For each fold, the frames outside it and those in it."""
        for fold in np.unique(self.folds):
            held_out = self[self.folds == fold]
            yield self[self.folds != fold], held_out[spread_evenly(held_out.classes, MOST_HELD_OUT)]


class Trial(NamedTuple):
    """A scorer, and frames that it has not seen."""

    scorer: Scorer
    held_out: TrainingSet

    def right(self) -> int:
        """How many of them its first expert names rightly."""
        values, _ = self.scorer.scores(self.held_out.profiles, self.held_out.aspects)
        return int(np.sum(values[:, 0].argmax(1) == self.held_out.classes))


def look_alikes(profiles: Profiles, classes: Classes) -> Classes:
    """A group for each frame, within its class, that stands in for its track.

    A frame that is held out while its near copy stays in looks far more familiar than any new frame will.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    levels, groups = log_levels(profiles, FLOORS[0], _BLUR_BINS), np.zeros(len(classes), np.intp)
    for index in np.unique(classes):
        own = np.flatnonzero(classes == index)
        for part in np.array_split(own, -(-len(own) // _CLUSTERED_FRAMES)):
            count = max(len(part) // LOOK_ALIKES, FOLDS)
            groups[part] = groups.max() + fcluster(ward(levels[part]), count, "maxclust")
    return groups
