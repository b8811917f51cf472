"""The demo's models, trained on simulated days before its scene. A file named `STAGE-METHOD` says which to train."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from wakeline.jobs.demo.harbour import Ship, earlier_pass
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import quiet
from wakeline.pipeline.system.processes import Child, Line, end_with_parent
from wakeline.replay.scatterers import ship_training
from wakeline.replay.ships import write_ships

SHIPS_A_CLASS = 12
# The share of a full training that tells the drawn classes apart.
IMAGERY_LENGTH = 0.25


def train_radar(path: Path, method: Any, seed: int) -> None:
    """A classifier of all six kinds of ship, seen from all round."""
    from wakeline.nodes.hrrp.model import ProfileModel

    ProfileModel.train(ship_training(np.random.default_rng([seed, 2])), method, seed=seed).save(path)


def train_imagery(path: Path, backbone: Any, seed: int) -> None:
    """A matcher of drawn ships. They stay beside it in `ships`, as its gallery."""
    from wakeline.nodes.imagery.training import train

    folder = path.with_name("ships")
    write_ships(folder, SHIPS_A_CLASS, seed)
    train(folder, path, attributes=folder / "attributes.csv", backbone=backbone, length=IMAGERY_LENGTH, seed=seed)


def enrol(ships: list[Ship], path: Path, method: Any, seed: int) -> None:
    """A library of the vessels that the station has heard before. The first is its own craft, the reference."""
    from wakeline.jobs.enrolment import enrol_recordings

    with TemporaryDirectory(dir=path.parent) as folder:
        for ship in (ship for ship in ships if ship.enrolled):
            recording = Path(folder, f"{ship.name}.wav")
            earlier_pass(ship, seed).write(recording)
            library = enrol_recordings(path, ship.name, [recording], quiet, lambda note: None)
            replace(library, method=method).save(path)


@contextmanager
def training(jobs: Iterable[Callable[[], None]]) -> Iterator[None]:
    """Do the jobs meanwhile, each in a process, so that the graph's workers are not forked from torch's threads."""
    with ExitStack() as stack:
        children = [stack.enter_context(Child("training", partial(_work, job))) for job in jobs]
        yield
        if any(child.end(math.inf) for child in children):
            raise InputError("the demo's models could not be trained")


def _work(job: Callable[[], None], demo: Line) -> int:
    end_with_parent(demo)
    try:
        job()
    except (InputError, OSError) as error:
        print(f"wakeline: {error}", file=sys.stderr)
        return 1
    return 0
