"""The model that ships, from the simulator alone."""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.blades import network
from wakeline.nodes.blades.machines import Machines, distances
from wakeline.nodes.blades.mecoc import Mecoc
from wakeline.nodes.blades.model import Model, features_at
from wakeline.nodes.blades.settings import PRIORS
from wakeline.nodes.blades.shafts import find_shafts
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.numerics.calibration import fit_sharpness
from wakeline.numerics.jit import Floats
from wakeline.pipeline.progress import Progress, quiet
from wakeline.replay.simulate.spectra import random_spectrum

SPECTRA = 200_000
PASSES = 10
MECOC_ROWS = 2500
# Real propellers stray from any simulation, so the network's scores are scaled down by this much.
TRUST = 0.9


def rebuild(*, seed: int = 0, spectra: int = SPECTRA, progress: Progress = quiet) -> Model:
    """Train both classifiers on `spectra` simulated ones."""
    rng = np.random.default_rng(seed)
    examples = simulated_examples(rng, spectra, lambda done, total: progress(done / total, 2))
    layers = network.train(
        network.new_layers(rng),
        examples,
        rng,
        steps=PASSES * spectra // network.BATCH,
        rate=0.004,
        progress=lambda done, total: progress(1 + done / total, 2),
    )
    layers[-1] *= TRUST
    blades = np.resize(BLADE_COUNTS, min(spectra, MECOC_ROWS))
    return Model(layers, *fit_mecoc(simulated_features(rng, blades), blades, rng), PRIORS["mixed"])


def simulated_examples(rng: np.random.Generator, count: int, progress: Progress = quiet) -> network.TrainingSet:
    """Spectra of a fleet in which every blade count is as common."""
    examples = []
    for done in range(count):
        drawn = random_spectrum(rng)
        shafts = find_shafts(drawn.power, drawn.step_hz)
        examples.append(network.example(shafts, drawn.propeller.shaft_hz, drawn.propeller.blades, PRIORS["even"]))
        progress(done, count)
    return network.together(examples)


def simulated_features(rng: np.random.Generator, blades: NDArray[np.int64], *, clear: bool = False) -> Floats:
    """(vessels, 33) at their true shaft rates. Unless `clear`, half lack the variances, as a lone spectrum does."""
    rows = []
    for count in blades.tolist():
        drawn = random_spectrum(rng, blades=count, clear=clear)
        variances = drawn.variances if clear or rng.random() < 0.5 else None
        rows.append(features_at(find_shafts(drawn.power, drawn.step_hz), drawn.propeller.shaft_hz, variances))
    return np.array(rows)


def fit_mecoc(rows: Floats, blades: NDArray[np.int64], rng: np.random.Generator) -> tuple[Machines, float]:
    """The machines, and the sharpness that makes their probabilities true on a fifth of the rows, kept aside."""
    aside, fitted = np.split(rng.permutation(len(rows)), [len(rows) // 5])
    machines = Mecoc().fit(rows[fitted], blades[fitted]).machines_
    apart = distances(machines.margins(rows[aside]), machines.code)
    return machines, round(fit_sharpness(-apart, np.searchsorted(BLADE_COUNTS, blades[aside]), len(aside)), 3)
