"""The ways of scoring a profile. Each is fitted to all frames, and in trials without some, which then calibrate it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wakeline.formats.models import Arrays, prefixed, under
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.kernel import ShiftKernel, best_shape
from wakeline.nodes.hrrp.layers import machine_outputs
from wakeline.nodes.hrrp.network import Network
from wakeline.nodes.hrrp.profiles import ELM_GAIN, FLOORS, Profiles, log_levels
from wakeline.nodes.hrrp.scores import Method, Scorer, Scores, TrainingSet, Trial
from wakeline.numerics.calibration import spread_evenly
from wakeline.pipeline.errors import require
from wakeline.pipeline.progress import Progress

# Folds are held out in turn until there are this many frames to calibrate on, where a fit is quick.
ENOUGH_HELD_OUT = 500
MOST_ELM_FRAMES = 4000
# Centring is right only to a bin or so. The papers' methods learn from, and average over, copies shifted by this much.
ELM_SHIFTS = (-1, 0, 1)


def fit_method(method: Method, frames: TrainingSet, seed: int, report: Progress) -> tuple[Scorer, list[Trial]]:
    """The scorer of all `frames`, and its trials."""
    if method == "kernel":
        shape = best_shape(frames)
        trials = [Trial(ShiftKernel.fit(seen, shape), held_out) for seen, held_out in _enough_splits(frames)]
        return ShiftKernel.fit(frames, shape), trials
    require("torch", "radar")
    if method == "hybrid":
        return Hybrid.fit(frames, seed, report)
    return Machine.fit(frames[spread_evenly(frames.classes, MOST_ELM_FRAMES)], method, seed)


class Hybrid:
    """The kernel and the network, as two experts."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts
        self._kernel = ShiftKernel(under("kernel", arrays), facts["kernel"])
        self._network = Network(under("network", arrays), facts["network"])

    @classmethod
    def fit(cls, frames: TrainingSet, seed: int, report: Progress) -> tuple["Hybrid", list[Trial]]:
        """The network is slow to train, so there is one trial, from which the last network goes on."""
        from wakeline.nodes.hrrp.learning import train_network

        shape = best_shape(frames)
        seen, held_out = next(frames.splits())
        trial_network, network = train_network(seen, frames, shape.floor, seed, report)
        trial = Trial(cls.of(ShiftKernel.fit(seen, shape), trial_network), held_out)
        return cls.of(ShiftKernel.fit(frames, shape), network), [trial]

    @classmethod
    def of(cls, kernel: ShiftKernel, network: Network) -> "Hybrid":
        """The pair of these two."""
        arrays = prefixed("kernel", kernel.arrays) | prefixed("network", network.arrays)
        return cls(arrays, {"kernel": kernel.facts, "network": network.facts})

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        pairs = zip(self._kernel.scores(profiles, aspects), self._network.scores(profiles, aspects), strict=True)
        return Scores(*(np.concatenate(pair, axis=1) for pair in pairs))


class Machine:
    """ELM, DELM or DCDELM."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts = arrays, facts

    @classmethod
    def fit(cls, frames: TrainingSet, method: Method, seed: int) -> tuple["Machine", list[Trial]]:
        """One fold chooses the floor and then, for DCDELM, λ. The last fit has every frame."""
        from wakeline.nodes.hrrp import elm

        def fitted(frames: TrainingSet, floor: float, **settings: float) -> Machine:
            machine = {"elm": elm.ELM, "delm": elm.DELM, "dcdelm": elm.DCDELM}[method](random_state=seed)
            levels = np.concatenate(_shifted_levels(frames.profiles, floor))
            machine.set_params(**settings).fit(levels, np.tile(frames.classes, len(ELM_SHIFTS)))
            arrays = {"output": machine.output_}
            for index, (weights, bias) in enumerate(machine.layers_):
                arrays |= {f"weights{index}": weights, f"bias{index}": bias}
            return cls(arrays, {"layers": len(machine.layers_), "floor": floor, **settings})

        def right(settings: dict[str, float]) -> int:
            seen, held_out = next(frames.splits())
            return Trial(fitted(seen, **settings), held_out).right()

        best = max(({"floor": floor} for floor in FLOORS), key=right)
        if method == "dcdelm":
            best = max((best | {"penalty": penalty} for penalty in elm.PENALTIES[::2]), key=right)
        return fitted(frames, **best), [Trial(fitted(seen, **best), out) for seen, out in _enough_splits(frames)]

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        own = self.arrays
        layers = [(own[f"weights{index}"], own[f"bias{index}"]) for index in range(self.facts["layers"])]
        copies = _shifted_levels(profiles, self.facts["floor"])
        outputs = [machine_outputs(levels, layers, own["output"]) for levels in copies]
        values = np.mean(outputs, axis=0).astype(np.float32)
        # Far from its training frames a machine's outputs grow without bound, so the test is against the ideal output.
        ideal = 2 * np.eye(values.shape[1], dtype=np.float32) - 1
        return Scores.of(values, -np.linalg.norm(values[:, None] - ideal, axis=2))


def _enough_splits(frames: TrainingSet) -> Iterator[tuple[TrainingSet, TrainingSet]]:
    count = 0
    for seen, held_out in frames.splits():
        yield seen, held_out
        if (count := count + len(held_out)) >= ENOUGH_HELD_OUT:
            return


def _shifted_levels(profiles: Profiles, floor: float) -> list[Profiles]:
    levels = ELM_GAIN * log_levels(profiles, floor)
    return [np.roll(levels, shift, 1) for shift in ELM_SHIFTS]
