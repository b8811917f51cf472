"""The experiment of Zhao et al.: DCDELM against DELM and a stacked autoencoder, with 16 training profiles a class."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wakeline.nodes.hrrp.elm import DCDELM, DELM, PENALTIES
from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.model import ProfileModel
from wakeline.nodes.hrrp.profiles import Profiles, levelled, magnitudes
from wakeline.numerics.calibration import folds_by_group
from wakeline.numerics.device import best_device
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress
from wakeline.replay.scatterers import AIRCRAFT, PAPER_SWEEP, echoes, target

TRAINING_PROFILES = 16
ASPECTS_DEG = np.arange(31)
# The paper gives no noise level. At this one, of one frequency step, DELM scores about as it does there.
SNR_DB = -7.0
SEARCH_FOLDS = 4
# The rival autoencoder's rows a step.
BATCH = 40
# Of the rivals' input. The paper gives neither; these suit its C on held-out aspects of measured profiles.
POWER = 0.4
GAIN = 8.0


class StackedAutoencoder:
    """The paper's rival: sparse sigmoid autoencoders, trained one by one and then fine-tuned under a softmax."""

    def __init__(
        self, units: Sequence[int] = (850, 300), sparsity: float = 0.66, epochs: int = 30, random_state: int = 0
    ) -> None:
        self.units, self.sparsity, self.epochs, self.random_state = units, sparsity, epochs, random_state

    def fit(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        """Learn from `X` (rows, features) and its labels."""
        self.classes_, classes = np.unique(y, return_inverse=True)
        self._mean = X.mean(0)
        inputs = hidden = self._tensor(X)
        with torch.random.fork_rng():
            torch.manual_seed(self.random_state)
            self._layers = nn.Sequential()
            for units in self.units:
                self._layers.append(self._encoder(hidden, units))
                hidden = self._layers[-1](hidden).detach()
            self._layers.append(nn.Linear(hidden.shape[1], len(self.classes_)).to(inputs))
            targets = torch.tensor(classes, device=inputs.device)
            self._descend(
                self._layers, len(X), lambda at: nn.functional.cross_entropy(self._layers(inputs[at]), targets[at])
            )
        return self

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        """Each row's label."""
        return np.asarray(self.classes_[self._layers(self._tensor(X)).argmax(1).cpu().numpy()])

    def _tensor(self, X: NDArray[Any]) -> Tensor:
        return torch.tensor(X - self._mean, dtype=torch.float32, device=best_device())

    def _encoder(self, inputs: Tensor, units: int) -> nn.Module:
        encoder = nn.Sequential(nn.Linear(inputs.shape[1], units), nn.Sigmoid()).to(inputs)
        decoder = nn.Linear(units, inputs.shape[1]).to(inputs)

        def loss(at: Tensor) -> Tensor:
            hidden = encoder(inputs[at])
            activity = hidden.mean(0)
            sparse = nn.functional.binary_cross_entropy(activity, torch.full_like(activity, self.sparsity))
            return nn.functional.mse_loss(decoder(hidden), inputs[at]) + 0.1 * sparse

        self._descend(nn.Sequential(encoder, decoder), len(inputs), loss)
        return encoder

    def _descend(self, layers: nn.Module, rows: int, loss: Callable[[Tensor], Tensor]) -> None:
        optimiser = torch.optim.Adam(layers.parameters(), 1e-3, fused=True)
        for _ in range(self.epochs):
            for at in torch.split(torch.randperm(rows), BATCH):
                optimiser.zero_grad()
                torch.autograd.backward(loss(at))
                optimiser.step()


def aircraft(rng: np.random.Generator) -> tuple[FrameSet, FrameSet]:
    """Five simulated aircraft from 0° to 30°: the even degrees to train on, and the odd ones to test on."""
    returns = np.concatenate([echoes(target(kind), ASPECTS_DEG, PAPER_SWEEP, rng, snr_db=SNR_DB) for kind in AIRCRAFT])
    frames = FrameSet(magnitudes(returns, "stepped"), labels=np.repeat(list(AIRCRAFT), len(ASPECTS_DEG)))
    even = np.tile(ASPECTS_DEG % 2 == 0, len(AIRCRAFT))
    return frames[even], frames[~even]


def compressed(profiles: Profiles) -> Profiles:
    """The rivals' input: a power of each magnitude, less the frame's mean."""
    powers = levelled(profiles) ** POWER
    result: Profiles = GAIN * (powers - powers.mean(1, keepdims=True))
    return result


def best_penalty(X: NDArray[Any], y: NDArray[Any], seed: int) -> float:
    """λ by cross-validation on the training profiles. Of equals, the largest."""
    folds = folds_by_group(np.unique(y, return_inverse=True)[1], np.arange(len(y)), SEARCH_FOLDS)

    def right(penalty: float) -> int:
        machine, splits = DCDELM(penalty=penalty, random_state=seed), [folds == fold for fold in range(SEARCH_FOLDS)]
        return sum(int((machine.fit(X[~out], y[~out]).predict(X[out]) == y[out]).sum()) for out in splits)

    return max(reversed(PENALTIES), key=right)


def compare(measured: tuple[FrameSet, FrameSet] | None, runs: int, seed: int, report: Progress) -> list[dict[str, Any]]:
    """One record a method. The profiles are not shifted, and the training time leaves out the search for λ."""
    results: dict[str, list[tuple[float, float]]] = {}
    for run in range(runs):
        report(run, runs)
        rng = np.random.default_rng([seed, run])
        train, test = (_drawn(measured[0], rng), measured[1]) if measured else aircraft(rng)
        start = time.perf_counter()
        model = ProfileModel.train(train, "kernel", fixed_gate=True)
        train_s = time.perf_counter() - start
        guesses = {"shift kernel": (np.array(model.labels)[model.read(test.profiles).logits.argmax(1)], train_s)}
        X, y = compressed(train.profiles), train.truth
        rivals: dict[str, Any] = {
            "DCDELM": DCDELM(penalty=best_penalty(X, y, run), random_state=run),
            "DELM": DELM(random_state=run),
            "stacked autoencoder": StackedAutoencoder(random_state=run),
        }
        for name, machine in rivals.items():
            start = time.perf_counter()
            machine.fit(X, y)
            train_s = time.perf_counter() - start
            guesses[name] = machine.predict(compressed(test.profiles)), train_s
        for name, (guess, train_s) in guesses.items():
            results.setdefault(name, []).append((float(np.mean(guess == test.truth)), train_s))
    return [_summary(name, *np.transpose(rows)) for name, rows in results.items()]


def _summary(method: str, accuracies: NDArray[np.float64], train_s: NDArray[np.float64]) -> dict[str, Any]:
    return {
        "type": "method",
        "method": method,
        "accuracy": float(accuracies.mean()),
        "standard_error": float(accuracies.std() / max(len(accuracies) - 1, 1) ** 0.5),
        "train_s": float(np.median(train_s)),
    }


def _drawn(frames: FrameSet, rng: np.random.Generator) -> FrameSet:
    classes = [np.flatnonzero(frames.truth == label) for label in np.unique(frames.truth)]
    if min(map(len, classes)) < TRAINING_PROFILES:
        raise InputError(f"each class needs {TRAINING_PROFILES} frames to draw from")
    return frames[np.concatenate([rng.choice(own, TRAINING_PROFILES, replace=False) for own in classes])]
