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


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Probabilities along the last axis."""
    from scipy import special

    return np.asarray(special.softmax(np.asarray(logits, np.float64), axis=-1))


def fit_sharpness(scores: NDArray[np.floating], truth: Classes, trials: int) -> float:
    """The factor on held-out `scores` (rows, classes) whose softmax makes the `truth` (rows,) most likely.

    By the rule of succession, `trials` independent rows without an error still leave a doubt of 1 / (`trials` + 2).
    """
    from scipy.optimize import brentq

    wanted = scores[np.arange(len(truth)), truth].mean()

    def room(log_factor: float) -> float:
        """Above 0 while the likelihood still rises and enough doubt is left. Both fall as the factor grows."""
        p = softmax(np.exp(log_factor) * scores)
        return float(min(wanted - (p * scores).sum(1).mean(), 1 - p.max(1).mean() - 1 / (trials + 2)))

    low, high = np.log(_SHARPNESS_RANGE)
    if room(low) <= 0 or room(high) > 0:
        return _SHARPNESS_RANGE[room(low) > 0]
    return float(np.exp(brentq(room, low, high, xtol=1e-8)))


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
    return [{"label": label, "p": round(p, 5)} for label, p in candidates.items()]


def spread_evenly(classes: Classes, most: int) -> NDArray[np.intp]:
    """The numbers of about `most` rows at most, by class: small classes whole, and even steps through large ones."""
    counts = np.bincount(classes)
    limits = np.arange(2, max(most, 2) + 1)
    limit = int(limits[np.minimum(counts[:, None], limits).sum(0) <= most].max(initial=2))
    rows = [np.flatnonzero(classes == index) for index in range(len(counts))]
    return np.concatenate([own[np.linspace(0, len(own) - 1, min(len(own), limit)).astype(int)] for own in rows])
