"""How the classifier that ships is made, from simulation alone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wakeline.jobs.clutter.looks import envelopes_of, looks_at
from wakeline.nodes.tracker.classifier import CLASSES, Classifier
from wakeline.nodes.tracker.measure import Look
from wakeline.numerics.jit import Floats
from wakeline.pipeline.progress import Progress, quiet
from wakeline.replay.simulate.mixtures import mixtures
from wakeline.replay.simulate.vessels import Vessel

BATCHES = 800
NETWORKS, HIDDEN, EPOCHS, DECAY = 4, (96, 48), 30, 0.02
# Real sound is never quite as simulated. Noise of this many standard deviations keeps any one feature from deciding.
BLUR = 0.3
_SOUNDS = {
    "noise": ("calm",),
    "clicks": ("clicks", "whales", "creaks"),
    "pings": ("echosounder", "sonar"),
    "calls": ("calls", "barks"),
    "fish": ("pulses", "buzz", "chorus"),
    "tones": ("tones", "whine"),
    "hum": ("hum", "generator"),
    "recorder": ("ticks", "dropouts"),
}
CLASS_OF = {sound: CLASSES.index(name) for name, sounds in _SOUNDS.items() for sound in sounds}


class Example(NamedTuple):
    """One look, and the truth."""

    vector: Floats
    label: int
    """Its place in `CLASSES`."""
    weight: float


def rebuild(seed: int, batches: int = BATCHES, progress: Progress = quiet) -> Classifier:
    """A classifier from so many batches of simulated mixtures."""
    gathered: list[Example] = []
    for batch in range(batches):
        progress(batch, batches)
        for mixture in mixtures(np.random.default_rng([seed, batch])):
            looks = looks_at(envelopes_of(mixture.samples, mixture.rate_hz))
            gathered += examples(looks, mixture.vessel, mixture.sound)
    return fit(gathered, seed)


def examples(looks: list[Look], vessel: Vessel | None, sound: str) -> Iterator[Example]:
    """Of one recording. Beside a vessel, a candidate that is not on its shaft's harmonics has no sure label."""
    looks = [look for look in looks if vessel is None or _is_of(look, vessel)]
    for look in looks:
        # Looks at one recording are much alike, so many are not worth many times one.
        yield Example(look.vector(), CLASS_OF[sound] if vessel is None else 0, len(looks) ** -0.5)


def fit(gathered: Iterable[Example], seed: int) -> Classifier:
    """Train `NETWORKS`, each from its own start and on its own noise."""
    from sklearn.neural_network import MLPClassifier

    vectors, labels, weights = (np.array(column) for column in zip(*gathered, strict=True))
    nothing = np.zeros((0, vectors.shape[1]), np.float32)
    untrained = Classifier(vectors.mean(0), vectors.std(0) + 1e-3, [], nothing, nothing[:, 0])
    rows, networks = untrained.standardised(vectors), []
    for number, rng in enumerate(np.random.default_rng(seed).spawn(NETWORKS)):
        network = MLPClassifier(HIDDEN, alpha=DECAY, batch_size=min(256, len(rows)), random_state=seed + number)
        for _ in range(EPOCHS):
            blurred = rows + BLUR * rng.standard_normal(rows.shape, np.float32)
            network.partial_fit(blurred, labels, sample_weight=weights, classes=range(len(CLASSES)))
        networks.append([np.vstack(layer) for layer in zip(network.coefs_, network.intercepts_, strict=True)])
    return replace(untrained, layers=[np.array(layer, np.float32) for layer in zip(*networks, strict=True)])


def _is_of(look: Look, vessel: Vessel) -> bool:
    """Whether both its spacing and its strongest line are low harmonics of the shaft. High ones meet by chance."""
    propeller, (slowest, fastest) = vessel.propeller, sorted([1, 1 + vessel.speed_change])
    stray = 0.004 + 2 * np.hypot(vessel.wander, vessel.flutter) + 0.5 / (look.end_s - look.start_s) / look.exact_hz
    orders = np.arange(1, 3 * propeller.blades + 1)
    low = orders <= propeller.blades
    speeds = np.outer([look.lines.spacing_hz, look.exact_hz], 1 / (propeller.shaft_hz * orders))
    meets = (speeds > slowest * (1 - stray)) & (speeds < fastest * (1 + vessel.twin) * (1 + stray))
    return bool(meets[0, low].any() and meets[1, low | (orders % propeller.blades == 0)].any())
