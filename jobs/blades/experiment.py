"""The experiment of Dai et al. (2015), on simulated vessels: MECOC against five rivals, over random half splits."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from wakeline.jobs.blades.shipped import simulated_features
from wakeline.nodes.blades.machines import distances, normalise
from wakeline.nodes.blades.mecoc import Mecoc
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.pipeline.progress import Progress

CLASS_SIZES = (1466, 1101, 570, 240, 348)
HIDDEN_UNITS = 12


def experiment(
    *, splits: int, seed: int, sizes: tuple[int, ...] = CLASS_SIZES, progress: Progress
) -> list[dict[str, Any]]:
    """One record a method, best first: its accuracy's mean and spread over the splits, and each class's recall."""
    blades = np.repeat(BLADE_COUNTS, sizes)
    rows, counts = simulated_features(np.random.default_rng(seed), blades, clear=True), np.array(BLADE_COUNTS)
    results: dict[str, list[list[float]]] = {}
    for done, (known, new) in enumerate(
        StratifiedShuffleSplit(splits, test_size=0.5, random_state=seed).split(rows, blades)
    ):
        progress(done, splits)
        machines = Mecoc().fit(rows[known], blades[known]).machines_
        margins, scaled = machines.margins(rows[new]), normalise(rows, machines.scaling)
        # The two plain codes are the two halves of the mixed one, and each column is searched by itself.
        parts = {
            "MECOC": slice(None),
            "one-against-rest": slice(len(counts)),
            "one-against-one": slice(len(counts), None),
        }
        answers = {
            name: counts[distances(margins[:, part], machines.code[:, part]).argmin(1)] for name, part in parts.items()
        }
        answers["minimal output code"] = Mecoc("minimal").fit(rows[known], blades[known]).predict(rows[new])
        perceptron = MLPClassifier(
            (HIDDEN_UNITS,), "logistic", learning_rate_init=0.01, max_iter=500, random_state=seed
        )
        for name, rival in (("33-12-5 network", perceptron), ("nearest neighbour", KNeighborsClassifier(1))):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                answers[name] = rival.fit(scaled[known], blades[known]).predict(scaled[new])
        for name, answer in answers.items():
            recalls = recall_score(blades[new], answer, average=None)
            results.setdefault(name, []).append([np.mean(answer == blades[new]), *recalls])
    records: list[dict[str, Any]] = [
        {
            "type": "experiment",
            "method": name,
            "accuracy": round(float(np.mean(figures, 0)[0]), 4),
            "spread": round(float(np.std(figures, 0)[0]), 4),
            "recall": np.mean(figures, 0)[1:].round(4).tolist(),
        }
        for name, figures in results.items()
    ]
    return sorted(records, key=lambda record: -record["accuracy"])
