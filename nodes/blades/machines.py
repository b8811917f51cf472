"""An output code's RBF support vector machines, fused into one pass. Prediction needs no scikit-learn."""

from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.jit import Floats

Design = Literal["mixed", "minimal", "one-against-rest", "one-against-one"]
_ROWS = 64  # at a time, so that their kernel values stay in the cache


def code_matrix(classes: int, design: Design = "mixed") -> NDArray[np.int8]:
    """(classes, columns) of 1, −1, and 0 for a class that a column leaves out."""
    unit = np.eye(classes, dtype=np.int8)
    rest = 2 * unit - 1
    pairs = np.array([unit[a] - unit[b] for a, b in combinations(range(classes), 2)]).T
    bits = np.arange(classes)[:, None] >> np.arange((classes - 1).bit_length()) & 1
    codes = {"mixed": np.c_[rest, pairs], "minimal": 2 * bits - 1, "one-against-rest": rest, "one-against-one": pairs}
    return np.asarray(codes[design], np.int8)


def distances(margins: NDArray[np.floating], code: NDArray[np.int8]) -> NDArray[np.float64]:
    """(rows, classes): Σ (1 − u·v)/2 between the machines' votes and each class's code, so a zero costs ½.

    Distances step by ½, and can tie. The margins add less than a step, and so decide ties only.
    """
    votes = np.where(margins > 0, 1.0, -1.0)
    columns = code.shape[1]
    return np.asarray((columns - votes @ code.T) / 2 - np.tanh(margins) @ code.T / (5 * columns), np.float64)


def normalise(rows: NDArray[np.floating], scaling: Floats) -> Floats:
    """Each feature on 0 to 1, by `scaling` (3, features): its low end, its range, and what stands in for NaN."""
    low, span, usual = scaling
    return np.asarray(np.clip((np.where(np.isnan(rows), usual, rows) - low) / span, -0.5, 1.5), np.float32)


class Machines(NamedTuple):
    """The machines share their support vectors, so a row's distance to each vector is found once."""

    code: NDArray[np.int8]
    scaling: Floats
    vectors: Floats
    """(features + 2, vectors): 2v, −|v|² and −1, so that one product with (x, 1, |x|²) gives −|x − v|²."""
    weights: Floats
    """(columns, vectors), zero where a vector is not one of that machine's."""
    gammas: Floats
    intercepts: Floats

    def margins(self, rows: NDArray[np.floating]) -> Floats:
        """(rows, columns): every machine's decision value."""
        scaled = normalise(rows, self.scaling)
        lifted = np.ones((len(rows), len(self.vectors)), np.float32)
        lifted[:, :-2], lifted[:, -1] = scaled, (scaled * scaled).sum(1)
        margins = np.empty((len(rows), len(self.gammas)), np.float32)
        widths = [(gamma, self.gammas == gamma) for gamma in set(self.gammas.tolist())]
        for start in range(0, len(rows), _ROWS):
            closeness = lifted[start : start + _ROWS] @ self.vectors
            kernel = np.empty_like(closeness)
            for gamma, columns in widths:
                np.multiply(closeness, gamma, out=kernel)
                if gamma > 1:  # only a narrow kernel comes near subnormal numbers, on which arithmetic is slow
                    np.maximum(kernel, -60, out=kernel)
                margins[start : start + _ROWS, columns] = np.exp(kernel, out=kernel) @ self.weights[columns].T
        return margins + self.intercepts
