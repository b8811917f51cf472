"""From a classifier's scores to probabilities that mean what they say."""

from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Classes = NDArray[np.intp]
"""(rows,): the number of each row's class, fold or cluster."""

# A label is stated only where it is twice as likely as all others together. At even odds, over a tenth of the answers
# for weak echoes and for single objects were wrong.
SURE_P = 2 / 3
# From scores that say nothing to scores that differ only in their last digits.
_SHARPNESS_RANGE = 1e-6, 1e9
# Halving the logarithm of that range so often leaves an error of two parts in a million.
_HALVINGS = 24


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Probabilities along the last axis."""
    return np.exp(log_softmax(logits))


def log_softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Log-probabilities along the last axis. SciPy has this, but its import would double a short command's time."""
    below_best = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return np.asarray(below_best - np.log(np.exp(below_best).sum(-1, keepdims=True)))


def fit_sharpness(scores: NDArray[np.floating], truth: Classes, trials: int) -> float:
    """The factor on held-out `scores` (rows, classes) whose softmax makes the `truth` (rows,) most likely.

    By the rule of succession, `trials` independent rows without an error still leave a doubt of 1 / (`trials` + 2).
    """
    wanted = scores[np.arange(len(truth)), truth].mean()

    def too_sharp(factor: float) -> bool:
        """Whether the likelihood has begun to fall, or too little doubt is left."""
        p = softmax(factor * scores)
        return bool((p * scores).sum(1).mean() >= wanted or 1 - p.max(1).mean() <= 1 / (trials + 2))

    low, high = _SHARPNESS_RANGE
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if too_sharp(middle) else (middle, high)
    return low


def folds_by_group(classes: Classes, groups: NDArray[Any], folds: int) -> Classes:
    """Each row's fold. A group's rows stay together, and each class's groups are dealt out in turn.

    A class with a single group is cut into consecutive runs instead, since it could not be held out at all.
    """
    fold = np.zeros(len(classes), np.intp)
    dealt = 0
    for index in np.unique(classes):
        rows = np.flatnonzero(classes == index)
        _, group = np.unique(groups[rows], return_inverse=True)
        if not group.any():
            group = np.arange(len(rows)) * min(folds, len(rows)) // len(rows)
        fold[rows] = (dealt + group) % folds
        dealt += group.max() + 1
    return fold


def best_first(labels: list[str], probabilities: NDArray[np.floating]) -> dict[str, float]:
    """Each label's probability, the likeliest first."""
    return dict(sorted(zip(labels, probabilities.tolist(), strict=True), key=itemgetter(1), reverse=True))


def listed(candidates: dict[str, float]) -> list[dict[str, Any]]:
    """`candidates` as records give them."""
    # `round(p, 5)` gives the same at three times the cost, which tells on a night's radar frames.
    return [{"label": label, "p": round(p * 1e5) / 1e5} for label, p in candidates.items()]


def spread_evenly(classes: Classes, most: int) -> NDArray[np.intp]:
    """The numbers of about `most` rows at most, by class: small classes whole, and even steps through large ones."""
    counts = np.bincount(classes)
    limits = np.arange(2, max(most, 2) + 1)
    limit = int(limits[np.minimum(counts[:, None], limits).sum(0) <= most].max(initial=2))
    rows = [np.flatnonzero(classes == index) for index in range(len(counts))]
    return np.concatenate([own[np.linspace(0, len(own) - 1, min(len(own), limit)).astype(int)] for own in rows])
