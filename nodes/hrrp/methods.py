"""The ways of scoring a profile. Each fits `centred` profiles, and also scores frames that it held out."""

from typing import Any, Protocol

import numpy as np

from wakeline.formats.models import Arrays, prefixed, under
from wakeline.nodes.hrrp.kernel import ShiftKernel
from wakeline.nodes.hrrp.network import Network
from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, log_levels
from wakeline.nodes.hrrp.scores import Scores
from wakeline.numerics.calibration import Classes, spread_evenly
from wakeline.pipeline.progress import Progress

# The network's log-probabilities beside the kernel's scores. Held-out accuracy is flat from half this to twice.
NETWORK_WEIGHT = 0.1
# The papers' methods take log levels times this, which suits the paper's C on held-out aspects of measured profiles.
ELM_GAIN = 0.6
MOST_ELM_FRAMES = 4000
# Centring is right only to a bin or so. The papers' methods learn from, and average over, copies shifted by this much.
ELM_SHIFTS = (-1, 0, 1)


class Scorer(Protocol):
    """What a model file holds of a method."""

    arrays: Arrays
    facts: dict[str, Any]

    def scores(self, profiles: Profiles) -> Scores:
        """For `centred` profiles (frames, bins)."""


class Hybrid:
    """The kernel and the network together."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._kernel = ShiftKernel(under("kernel", arrays), facts["kernel"])
        self._network = Network(under("network", arrays), facts["network"])

    @classmethod
    def fit(
        cls, profiles: Profiles, classes: Classes, folds: Classes, seed: int, report: Progress
    ) -> tuple["Hybrid", Classes, Scores]:
        """The network never sees the last fold, which is left to calibrate the pair."""
        kernel, kept, held_out = ShiftKernel.fit(profiles, classes, folds)
        seen = folds != folds[kept].max()
        network = Network.fit(profiles[seen], classes[seen], kernel.facts["shape"]["floor"], seed, report)
        arrays = prefixed("kernel", kernel.arrays) | prefixed("network", network.arrays)
        unseen = ~seen[kept]
        scores = Scores(held_out.values[unseen], held_out.familiarity[unseen])
        scores = _with_network(scores, network, profiles[kept[unseen]])
        return cls(arrays, {"kernel": kernel.facts, "network": network.facts}), kept[unseen], scores

    def scores(self, profiles: Profiles) -> Scores:
        return _with_network(self._kernel.scores(profiles), self._network, profiles)


class Machine:
    """ELM, DELM or DCDELM."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts

    @classmethod
    def fit(
        cls, profiles: Profiles, classes: Classes, folds: Classes, seed: int, method: str
    ) -> tuple["Machine", Classes, Scores]:
        """Trials without the last fold choose the floor and score that fold. The last fit has every frame."""
        kept = spread_evenly(classes, MOST_ELM_FRAMES)
        seen, unseen = kept[folds[kept] < folds[kept].max()], kept[folds[kept] == folds[kept].max()]
        trials = {
            floor: cls._fit(profiles[seen], classes[seen], floor, seed, method).scores(profiles[unseen])
            for floor in FLOORS
        }
        floor = max(FLOORS, key=lambda floor: np.mean(trials[floor].values.argmax(1) == classes[unseen]))
        return cls._fit(profiles[kept], classes[kept], floor, seed, method), unseen, trials[floor]

    @classmethod
    def _fit(cls, profiles: Profiles, classes: Classes, floor: float, seed: int, method: str) -> "Machine":
        from wakeline.nodes.hrrp import elm

        machine = {"elm": elm.ELM, "delm": elm.DELM, "dcdelm": elm.DCDELM}[method](random_state=seed)
        machine.fit(np.concatenate(_shifted_levels(profiles, floor)), np.tile(classes, len(ELM_SHIFTS)))
        arrays = {"output": machine.output_}
        for index, (weights, bias) in enumerate(machine.layers_):
            arrays |= {f"weights{index}": weights, f"bias{index}": bias}
        return cls(arrays, {"layers": len(machine.layers_), "floor": floor})

    def scores(self, profiles: Profiles) -> Scores:
        from wakeline.nodes.hrrp.elm import forward

        own = self.arrays
        layers = [(own[f"weights{index}"], own[f"bias{index}"]) for index in range(self.facts["layers"])]
        outputs = [forward(levels, layers, own["output"]) for levels in _shifted_levels(profiles, self.facts["floor"])]
        values = np.mean(outputs, axis=0).astype(np.float32)
        # Far from its training frames a machine's outputs grow without bound, so the test is against the ideal output.
        ideal = 2 * np.eye(values.shape[1], dtype=np.float32) - 1
        return Scores(values, -np.linalg.norm(values[:, None] - ideal, axis=2))


def _shifted_levels(profiles: Profiles, floor: float) -> list[Profiles]:
    levels = ELM_GAIN * log_levels(profiles, floor, 0)
    return [np.roll(levels, shift, 1) for shift in ELM_SHIFTS]


def _with_network(scores: Scores, network: Network, profiles: Profiles) -> Scores:
    opinion = NETWORK_WEIGHT * network.log_probabilities(profiles)
    return Scores(scores.values + opinion, scores.familiarity + opinion)
