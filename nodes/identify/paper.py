"""Identification as Han, Gu and Liu published it: modes, a growing radius, signatures and matching."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.identify.answer import Answer
from wakeline.nodes.identify.discriminant import Rows
from wakeline.nodes.identify.meanshift import mean_shift
from wakeline.numerics.calibration import best_first

# The paper's, on standardised features.
BANDWIDTH = 3.0
LEAST_AGREEMENT = 0.9
# The paper gives no length for a signature. With few features it is half of them, or every class would share it.
SIGNATURE_FEATURES = 3
# Derived: modes that lie together meet after a row or two, whose labels may agree by chance.
LEAST_LABELLED = 0.25
# The library is tried on itself this many times, with batches of the paper's size at most.
TRUST_TRIALS, TRUST_ROWS = 10, 20
# Enough to keep the candidates in the paper's order.
LEAST_TRUST = 0.01


class Separation(NamedTuple):
    """A reference batch against another batch."""

    modes: Rows
    """(2, features): the reference's density mode, and the other's."""
    labels: NDArray[np.intp]
    """For the reference rows and then the others: 0 or 1 for the mode that reached it, −1 for an outlier."""
    membership: NDArray[np.float64]
    """For the same rows: d₂ / (d₁ + d₂)."""
    separated: bool
    """Whether over 90% of the labels agree with the truth."""

    def signature(self) -> list[int]:
        """The features on which the modes differ most."""
        differences = np.abs(self.modes[0] - self.modes[1])
        length = min(SIGNATURE_FEATURES, max(len(differences) // 2, 1))
        return [int(feature) for feature in np.argsort(-differences, kind="stable")[:length]]


def separate(reference: Rows, other: Rows, bandwidth: float = BANDWIDTH) -> Separation:
    """Find each batch's mode, and grow one radius around both until a row lies within both or all are labelled."""
    modes = np.stack([mean_shift(rows, bandwidth).centres[0] for rows in (reference, other)])
    distances = np.linalg.norm(np.concatenate([reference, other])[:, None] - modes, axis=2)
    meeting = distances.max(1).min()
    labels = np.where(distances.min(1) < meeting, distances.argmin(1), -1)
    truth = np.repeat([0, 1], [len(reference), len(other)])
    reached = min(np.mean(labels[truth == side] == side) for side in (0, 1))
    separated = reached >= LEAST_LABELLED and (labels == truth).sum() > LEAST_AGREEMENT * (labels >= 0).sum()
    total = distances.sum(1)
    membership = np.divide(distances[:, 1], total, out=np.full(len(total), 0.5), where=total > 0)
    return Separation(modes, labels, membership, bool(separated))


class Signatures:
    """The library of the paper. `classes` holds each label's standardised rows, the reference's first."""

    def __init__(self, classes: dict[str, Rows], names: list[str]) -> None:
        self._classes, self._labels, self._names = classes, list(classes), names
        self._reference, *others = classes.values()
        parted = zip(self._labels[1:], (separate(self._reference, rows) for rows in others), strict=True)
        self.signatures = {label: found.signature() for label, found in parted if found.separated}
        """For each class that passes the 90% check."""

    def identify(self, batches: Sequence[Rows]) -> list[Answer]:
        """What each batch is, from the standardised rows of one object."""
        return list(map(self._answer, batches))

    def _answer(self, batch: Rows) -> Answer:
        """The label is the paper's. It has no probabilities, so its shares of matches count as far as they earned."""
        found, own = separate(self._reference, batch), slice(len(self._reference), None)
        signature, shares = found.signature() if found.separated else [], self._shares(found)
        best, trust = np.flatnonzero(shares == shares.max()), self._trust[found.separated] * shares.any()
        return Answer(
            label=self._labels[best[0]] if shares.any() and len(best) == 1 else None,
            candidates=best_first(self._labels, trust * shares + (1 - trust) / len(shares)),
            unknown=not shares.any(),
            reference=not found.separated,
            membership=float(np.median(found.membership[own])),
            features=[self._names[feature] for feature in signature],
            outliers=np.flatnonzero(found.labels[own] < 0).tolist() if found.separated else [],
        )

    def _shares(self, found: Separation) -> NDArray[np.float64]:
        """(classes,): each one's share of the matching features, or all zeros where none match."""
        signature = {*found.signature()} if found.separated else set()
        shared = np.array([len(signature & {*self.signatures.get(label, ())}) for label in self._labels], float)
        shared[0] = not found.separated
        return np.asarray(shared / max(shared.sum(), 1))

    @cached_property
    def _trust(self) -> dict[bool, float]:
        """From 0 at chance to 1, for batches that did and did not separate, as half of each class names the other."""
        rng, chance = np.random.default_rng(0), 1 / len(self._labels)
        rightness: dict[bool, list[float]] = {True: [], False: []}
        for _ in range(TRUST_TRIALS):
            halves = [np.array_split(rng.permutation(rows)[: 2 * TRUST_ROWS], 2) for rows in self._classes.values()]
            trial = Signatures({label: half[0] for label, half in zip(self._labels, halves, strict=True)}, self._names)
            for kind, (_, batch) in enumerate(halves):
                found = separate(trial._reference, batch)
                if (shares := trial._shares(found)).any():
                    rightness[found.separated].append(shares[kind] / shares.max() / np.sum(shares == shares.max()))
        return {
            separated: float(np.clip((np.mean(right or chance) - chance) / (1 - chance + 1e-9), LEAST_TRUST, 1))
            for separated, right in rightness.items()
        }
