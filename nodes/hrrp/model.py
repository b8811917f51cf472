"""A trained classifier of range profiles: a method, its calibration, and the limit past which a frame is unknown."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import load_model, save_model
from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.kernel import ShiftKernel
from wakeline.nodes.hrrp.methods import Hybrid, Machine, Scorer
from wakeline.nodes.hrrp.profiles import Profiles, centred, contrast, levelled
from wakeline.nodes.hrrp.scores import FOLDS, Method, Scores, look_alikes
from wakeline.nodes.hrrp.tracks import Gathered, Verdict
from wakeline.numerics.calibration import Classes, fit_sharpness, folds_by_group
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress, quiet

KIND = "hrrp"
VERSION = 1
# The share of held-out frames of known classes that are called unknown.
REJECTED_SHARE = 0.05
# The share of training frames that show less contrast than a frame needs to count as an echo.
FAINT_SHARE = 0.002
# With fewer, a class cannot be both learned and held out.
FEWEST_FRAMES = 4
MOST_CLASSES = 200
# Without tracks to measure it on, frames of one track are taken to share this much of their error.
USUAL_CORRELATION = 0.5
# Training tracks are short and few, and never show all that a long one shares.
LEAST_CORRELATION = 0.2
BATCH_FRAMES = 512


@dataclass(frozen=True)
class Calibration:
    """What was measured on held-out frames."""

    sharpness: float
    least_familiarity: float
    least_contrast: float
    correlation: float
    """How much of their error the frames of one track share."""
    accuracy: float


class Readings(NamedTuple):
    """What a model says of each frame."""

    logits: NDArray[np.float64]
    """(frames, classes), calibrated. All zero for a frame with no echo."""
    familiarity: NDArray[np.float32]
    """(frames,): how like the training frames of its best class it is."""
    known: NDArray[np.bool_]


@dataclass(frozen=True)
class ProfileModel:
    """Classifies magnitudes (frames, bins), whatever their gain and their place in the range gate."""

    method: Method
    labels: list[str]
    bins: int
    calibration: Calibration
    scorer: Scorer
    fixed_gate: bool = False
    """Whether profiles are taken where they lie, as the paper takes them. The result then depends on that place."""

    @classmethod
    def train(
        cls,
        frames: FrameSet,
        method: Method = "hybrid",
        *,
        fixed_gate: bool = False,
        seed: int = 0,
        report: Progress = quiet,
    ) -> "ProfileModel":
        """Learn from labelled frames. Those of one track or, with no tracks, look-alikes are held out together."""
        labels, classes = _classes(frames)
        profiles = (levelled if fixed_gate else centred)(frames.profiles)
        folds = folds_by_group(
            classes, look_alikes(profiles, classes) if frames.tracks is None else frames.tracks, FOLDS
        )
        scorer: Scorer
        if method == "hybrid":
            scorer, rows, held_out = Hybrid.fit(profiles, classes, folds, seed, report)
        elif method == "kernel":
            scorer, rows, held_out = ShiftKernel.fit(profiles, classes, folds)
        else:
            scorer, rows, held_out = Machine.fit(profiles, classes, folds, seed, method)
        calibration = Calibration(
            sharpness=fit_sharpness(held_out.values, classes[rows], len(rows)),
            least_familiarity=float(np.quantile(_of_best(held_out), REJECTED_SHARE, method="lower")),
            least_contrast=float(np.quantile(contrast(profiles), FAINT_SHARE, method="lower")),
            correlation=_correlation(held_out, classes[rows], frames.tracks_apart().groups[rows]),
            accuracy=float(np.mean(held_out.values.argmax(1) == classes[rows])),
        )
        return cls(method, labels, profiles.shape[1], calibration, scorer, fixed_gate)

    def read(self, profiles: Profiles) -> Readings:
        """Score each frame."""
        if profiles.shape[1] != self.bins:
            raise InputError(f"the profiles have {profiles.shape[1]} bins, and the model was trained on {self.bins}")
        _refuse(~np.isfinite(profiles).all(1), "has a value that is missing or infinite")
        logits, familiarity = np.zeros((len(profiles), len(self.labels))), np.zeros(len(profiles), np.float32)
        for first in range(0, len(profiles), BATCH_FRAMES):
            part = slice(first, first + BATCH_FRAMES)
            batch = (levelled if self.fixed_gate else centred)(profiles[part])
            scores = self.scorer.scores(batch)
            logits[part] = self.calibration.sharpness * scores.values
            familiarity[part] = np.where(contrast(batch) < self.calibration.least_contrast, -np.inf, _of_best(scores))
        empty = ~profiles.any(1)
        logits[empty], familiarity[empty] = 0, -np.inf
        return Readings(logits, familiarity, (familiarity >= self.calibration.least_familiarity) & ~empty)

    def predict(self, profiles: Profiles) -> list[Verdict]:
        """Each frame's verdict, by itself."""
        logits, _, known = self.read(profiles)
        return [self.verdict(Gathered.of(*frame)) for frame in zip(logits[:, None], known[:, None], strict=True)]

    def predict_tracks(self, frames: FrameSet) -> dict[str, Verdict]:
        """Each track's verdict from all of its frames, in order of first appearance."""
        if frames.tracks is None:
            raise InputError("the frames have no track ids")
        logits, _, known = self.read(frames.profiles)
        members: dict[str, list[int]] = {}
        for at, track in enumerate(frames.tracks.tolist()):
            members.setdefault(track, []).append(at)
        return {track: self.verdict(Gathered.of(logits[own], known[own])) for track, own in members.items()}

    def verdict(self, gathered: Gathered) -> Verdict:
        """What some frames of one track say together."""
        return gathered.verdict(self.labels, self.calibration.correlation)

    def save(self, path: Path) -> None:
        """Write the model file."""
        facts = {"method": self.method, "labels": self.labels, "bins": self.bins, "scorer": self.scorer.facts}
        facts |= {"calibration": asdict(self.calibration), "fixed_gate": self.fixed_gate}
        save_model(path, KIND, VERSION, self.scorer.arrays, facts)

    @classmethod
    def load(cls, path: Path) -> "ProfileModel":
        """The model in a file."""
        arrays, facts = load_model(path, KIND, VERSION)
        kinds: dict[str, type[Hybrid | ShiftKernel | Machine]] = {"hybrid": Hybrid, "kernel": ShiftKernel}
        scorer = kinds.get(facts["method"], Machine)(arrays, facts["scorer"])
        calibration = Calibration(**facts["calibration"])
        return cls(facts["method"], facts["labels"], facts["bins"], calibration, scorer, facts["fixed_gate"])


def _classes(frames: FrameSet) -> tuple[list[str], Classes]:
    _refuse(~np.isfinite(frames.profiles).all(1), "has a value that is missing or infinite")
    _refuse(~frames.profiles.any(1), "is all zeros")
    labels, classes, counts = np.unique(frames.truth, return_inverse=True, return_counts=True)
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise InputError(f"training needs 2 to {MOST_CLASSES} classes, and the frames have {len(labels)}")
    if counts.min() < FEWEST_FRAMES:
        raise InputError(f"class {labels[counts.argmin()]} has {counts.min()} of the {FEWEST_FRAMES} frames it needs")
    return labels.tolist(), classes


def _refuse(bad: NDArray[np.bool_] | np.bool_, cause: str) -> None:
    if bad.any():
        more = f" ({bad.sum()} frames in all)" * int(bad.sum() > 1)
        raise InputError(f"frame {bad.argmax()}, counted from 0, {cause}{more}")


def _of_best(scores: Scores) -> NDArray[np.float32]:
    return np.take_along_axis(scores.familiarity, scores.values.argmax(1)[:, None], 1)[:, 0]


def _correlation(held_out: Scores, classes: Classes, groups: NDArray[np.generic]) -> float:
    """The correlation of the scores' errors between two frames of one track."""
    errors = held_out.values - held_out.values.mean(1, keepdims=True)
    for index in np.unique(classes):
        errors[classes == index] -= errors[classes == index].mean(0)
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    pairs, variance = (sizes * (sizes - 1)).sum(), np.square(errors).sum(1).mean()
    # With one held-out track a class, all that its frames share has just been taken off as the class's mean.
    if not pairs or not variance or len(sizes) < 3 * len(np.unique(classes)):
        return USUAL_CORRELATION
    sums = np.zeros((len(sizes), errors.shape[1]))
    np.add.at(sums, group, errors)
    shared = (np.square(sums).sum() - np.square(errors).sum()) / pairs
    return float(np.clip(shared / variance, LEAST_CORRELATION, 1))
