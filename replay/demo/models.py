"""The demo's models, trained on simulated days before its scene. A file named `STAGE-METHOD` says which to train."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from wakeline.nodes.messages.evidence import Features
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.run import Run
from wakeline.replay.demo.harbour import Ship, earlier_pass
from wakeline.replay.scatterers import ship_training


def train_radar(path: Path, method: Any, seed: int) -> None:
    """A classifier of all six kinds of ship, seen from all round."""
    from wakeline.nodes.hrrp.model import ProfileModel

    ProfileModel.train(ship_training(np.random.default_rng([seed, 2])), method, seed=seed).save(path)


def enrol(path: Path, method: Any, ships: list[Ship], seed: int) -> None:
    """A library of the vessels that the station has heard before. The first is its own craft, the reference."""
    from wakeline.nodes.identify.library import Library

    with TemporaryDirectory() as folder:
        names = [ship.name for ship in ships if ship.enrolled]
        for ship in ships:
            if ship.enrolled:
                earlier_pass(ship, seed).write(Path(folder, f"{ship.name}.wav"))
        nodes = {"audio": {"paths": [folder]}, "demon": {"inputs": "audio"}, "tracker": {"inputs": "demon"}}
        rows = [row for row in Run(Graph({"nodes": nodes}), direct=True) if isinstance(row, Features)]
    labels = [Path(row.sensor).stem for row in rows]
    if unheard := set(names) - set(labels):
        raise InputError(f"with seed {seed}, {min(unheard)} cannot be heard, and so cannot be enrolled: try another")
    values, batches = np.array([row.values for row in rows], np.float64), [row.track for row in rows]
    Library.of(rows[0].names, values, labels, names[0], batches=batches, method=method).save(path)
