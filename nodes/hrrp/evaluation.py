"""How well a model does on frames that it has not seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.model import ProfileModel
from wakeline.nodes.hrrp.scores import FOLDS, Method
from wakeline.numerics.calibration import folds_by_group, softmax
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress

CALIBRATION_BINS = 10
# Ways to tell an unknown class are compared with this share of known frames rejected.
REJECTED_SHARE = 0.05


def split_by_track(frames: FrameSet) -> tuple[FrameSet, FrameSet]:
    """Training frames, and a fifth of each class's tracks to test on."""
    labels, classes = np.unique(frames.truth, return_inverse=True)
    groups = frames.tracks_apart().groups
    for index, label in enumerate(labels):
        if len(np.unique(groups[classes == index])) < 2:
            raise InputError(f"class {label} has one track; testing needs another, as a track's frames are near copies")
    tested = folds_by_group(classes, groups, FOLDS) == 0
    for index in np.setdiff1d(classes, classes[tested]):
        tested |= groups == groups[classes == index][0]
    return frames[~tested], frames[tested]


def evaluate(model: ProfileModel, frames: FrameSet) -> dict[str, Any]:
    """The record of a test. Accuracy is that of the best candidate, over the frames of classes that the model knows."""
    frames, truth, labels = frames.tracks_apart(), frames.truth, np.array(model.labels)
    taught = np.isin(truth, labels)
    if not taught.any():
        raise InputError(f"no frame is of a class that the model knows: {', '.join(model.labels)}")
    readings = model.read(frames)
    guess, top = labels[readings.logits.argmax(1)], softmax(readings.logits).max(1)
    right, known = guess == truth, readings.familiarity >= 0
    tracks_right = []
    if frames.tracks is not None:
        track_labels = dict(zip(frames.tracks[taught].tolist(), truth[taught].tolist(), strict=True))
        answers = model.classify_tracks(readings, frames.tracks)
        tracks_right = [answers[track].label == label for track, label in track_labels.items()]

    def of_class(own: NDArray[np.bool_]) -> dict[str, Any]:
        return {
            "frames": int(own.sum()),
            "recall": float(right[own].mean()),
            "unknown": float(1 - known[own].mean()),
            "guesses": {name: int((guess[own] == name).sum()) for name in model.labels},
        }

    return {
        "type": "evaluation",
        "method": model.method,
        "frames": int(taught.sum()),
        "accuracy": float(right[taught].mean()),
        "unknown": float(1 - known[taught].mean()),
        "calibration_error": _calibration_error(top[taught], right[taught]),
        "tracks": len(tracks_right),
        "track_accuracy": float(np.mean(tracks_right)) if tracks_right else None,
        "classes": {label: of_class(truth == label) for label in np.unique(truth).tolist()},
    }


def _calibration_error(top_p: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """The expected calibration error: how far the stated probability is from the share that is right, bin by bin."""
    bins = np.minimum(top_p * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, top_p - right)).sum() / len(right))


def open_set(train: FrameSet, test: FrameSet, method: Method, seed: int, report: Progress) -> Iterator[dict[str, Any]]:
    """Leave each class out of training in turn, and give the share of its test frames that is called unknown.

    Each threshold, the model's familiarity and the top probability, is set to reject 5% of the known test frames.
    """
    taught, truth = train.truth, test.truth
    labels = np.intersect1d(taught, truth).tolist()
    if len(labels) < 3:
        raise InputError("leaving a class out needs three classes or more")
    for done, label in enumerate(labels):
        report(done, len(labels))
        readings = ProfileModel.train(train[taught != label], method, seed=seed).read(test)
        stranger, known = truth == label, np.isin(truth, labels) & (truth != label)
        record = {"type": "open_set", "left_out": label}
        for name, score in ("unknown", readings.familiarity), ("by_top_p", softmax(readings.logits).max(1)):
            limit = np.quantile(score[known], REJECTED_SHARE, method="lower")
            record[name] = float(np.mean(score[stranger] < limit))
        yield record
