"""Extreme learning machines, as in Zhao et al., Journal of Radars, 2018: PyTorch behind scikit-learn's interface."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from wakeline.nodes.hrrp.layers import Layer, machine_outputs
from wakeline.numerics.device import best_device

# The decades of the paper's range for λ, from where dropout begins to count to where the layers stop learning.
PENALTIES = tuple(10.0**power for power in range(-2, 8))


def dropout_term(hidden: Tensor, keep: float) -> Tensor:
    """R = (1 − p)² HᵀH + p(1 − p) diag(HᵀH): the mean of H̃ᵀH̃, where H̃ is what dropout takes from H. Derived."""
    gram = hidden.T @ hidden
    return (1 - keep) ** 2 * gram + keep * (1 - keep) * torch.diag(gram.diagonal())


def output_weights(hidden: Tensor, targets: Tensor, C: float, keep: float = 1.0, penalty: float = 0.0) -> Tensor:
    """β = (HᵀH + I/C + (λ/C) R/N)⁻¹ HᵀT for N rows, with λ the `penalty`. At the paper's C, this needs float64."""
    rows, units = hidden.shape
    weight = penalty / (C * rows)
    solution: Tensor
    if rows >= units:
        matrix = hidden.T @ hidden
        if keep < 1:
            matrix += weight * dropout_term(hidden, keep)
        matrix.diagonal().add_(1 / C)
        solution = torch.linalg.solve(matrix, hidden.T @ targets)
        return solution
    # The matrix is a·HᵀH + D with D diagonal, so with few rows β = D⁻¹Hᵀ(a·HD⁻¹Hᵀ + I)⁻¹T is a far smaller solve.
    scaled = hidden / (1 / C + weight * keep * (1 - keep) * hidden.square().sum(0))
    matrix = (1 + weight * (1 - keep) ** 2) * scaled @ hidden.T
    matrix.diagonal().add_(1)
    solution = scaled.T @ torch.linalg.solve(matrix, targets)
    return solution


def autoencoder_weights(
    inputs: Tensor, units: int, C: float, keep: float, penalty: float, random: torch.Generator
) -> Tensor:
    """βᵀ (features, units) of an ELM autoencoder: orthogonal random weights, and T = X."""
    rows, features = inputs.shape
    # X = RᵀQᵀ, and Qᵀ times random orthonormal rows is again random orthonormal rows: few rows need only a few.
    mixed = torch.linalg.qr(inputs.T, mode="r").R.T if rows < features <= units else inputs
    bias = _orthogonal(1, units, random).to(inputs)
    hidden = torch.sigmoid(mixed @ _orthogonal(mixed.shape[1], units, random).to(inputs) + bias)
    return output_weights(hidden, inputs, C, keep, penalty).T


def _orthogonal(rows: int, columns: int, random: torch.Generator) -> Tensor:
    q, r = torch.linalg.qr(torch.randn(max(rows, columns), min(rows, columns), generator=random).double())
    basis: Tensor = q * r.diagonal().sign()
    return basis if rows >= columns else basis.T


def _tensor(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(np.require(array, np.float64, ["C", "W"])).to(best_device())


def _random(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Sigmoid layers, which a subclass makes, and then a solved linear one."""

    layers_: list[Layer]

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from `X` (rows, features) and its labels."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        hidden, C = self._fit_layers(_tensor(np.asarray(X)))
        self.output_ = output_weights(hidden, _tensor(2 * np.eye(len(self.classes_))[classes] - 1), C).cpu().numpy()
        return self

    def outputs(self, X: ArrayLike) -> NDArray[np.float64]:
        """(rows, classes): near 1 for a row's class, and near −1 for the others."""
        check_is_fitted(self)
        return machine_outputs(validate_data(self, X, reset=False), self.layers_, self.output_)

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """`outputs` or, for two classes, the second one's alone."""
        outputs = self.outputs(X)
        return outputs[:, 1] if len(self.classes_) == 2 else outputs

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's label."""
        best = self.outputs(X).argmax(1)
        return np.asarray(self.classes_[best])

    def _fit_layers(self, inputs: Tensor) -> tuple[Tensor, float]:
        raise NotImplementedError


class ELM(_Classifier):
    """One layer of random sigmoid units."""

    def __init__(self, units: int = 1000, C: float = 100.0, random_state: int = 0) -> None:
        self.units, self.C, self.random_state = units, C, random_state

    def _fit_layers(self, inputs: Tensor) -> tuple[Tensor, float]:
        drawn = 2 * torch.rand(inputs.shape[1] + 1, self.units, generator=_random(self.random_state)) - 1
        self.layers_ = [(drawn[1:].numpy(), drawn[0].numpy())]
        return torch.sigmoid(inputs @ drawn[1:].to(inputs) + drawn[0].to(inputs)), self.C


class ELMAutoencoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """One unsupervised layer. With `keep` under 1 and a `penalty`, it has the dropout constraint."""

    def __init__(
        self, units: int = 850, C: float = 0.1, keep: float = 1.0, penalty: float = 0.0, random_state: int = 0
    ) -> None:
        self.units, self.C, self.keep, self.penalty, self.random_state = units, C, keep, penalty, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn to rebuild `X` (rows, features)."""
        inputs, random = _tensor(validate_data(self, X)), _random(self.random_state)
        self.weights_ = autoencoder_weights(inputs, self.units, self.C, self.keep, self.penalty, random).cpu().numpy()
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """(rows, units): the sigmoid of X βᵀ."""
        check_is_fitted(self)
        return torch.sigmoid(_tensor(validate_data(self, X, reset=False)) @ _tensor(self.weights_)).cpu().numpy()


class DELM(_Classifier):
    """Stacked ELM autoencoders and a supervised solve, with one `C` each. The defaults are the paper's."""

    keep = 1.0
    penalty = 0.0

    def __init__(
        self, units: Sequence[int] = (850, 1000), C: Sequence[float] = (0.1, 1e10, 1e8), random_state: int = 0
    ) -> None:
        self.units, self.C, self.random_state = units, C, random_state

    def _fit_layers(self, inputs: Tensor) -> tuple[Tensor, float]:
        if len(self.C) != len(self.units) + 1 or not 0 < self.keep <= 1:
            raise ValueError("C needs one value for each layer and one for the output, and keep lies in (0, 1]")
        random = _random(self.random_state)
        self.layers_ = []
        for units, C in zip(self.units, self.C, strict=False):
            weights = autoencoder_weights(inputs, units, C, self.keep, self.penalty, random)
            inputs = torch.sigmoid(inputs @ weights)
            self.layers_.append((weights.cpu().numpy(), np.zeros(units)))
        return inputs, self.C[-1]


class DCDELM(DELM):
    """DELM whose autoencoders are constrained by dropout. `keep` is the paper's p, and `penalty` its λ."""

    def __init__(
        self,
        units: Sequence[int] = (850, 1000),
        C: Sequence[float] = (0.1, 1e10, 1e8),
        keep: float = 0.5,
        penalty: float = 0.1,
        random_state: int = 0,
    ) -> None:
        super().__init__(units, C, random_state)
        self.keep, self.penalty = keep, penalty
