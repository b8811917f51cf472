import numpy as np
import pytest
import torch

from wakeline.nodes.imagery import fitting
from wakeline.nodes.imagery.chips import make_chip
from wakeline.nodes.imagery.images import Image
from wakeline.nodes.imagery.model import Model
from wakeline.nodes.imagery.training import train
from wakeline.replay.ships import photograph, write_ships


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def ships(tmp_path_factory):
    """Drawn ships to train and to test on, and a model with named attributes."""
    folder = tmp_path_factory.mktemp("ships")
    write_ships(folder / "train", 16, seed=0)
    write_ships(folder / "test", 5, seed=1)
    train(folder / "train", folder / "model", attributes=folder / "train/attributes.csv", backbone="builtin")
    return folder


@pytest.fixture(scope="session")
def model(ships):
    return Model.load(ships / "model")


@pytest.fixture
def few(tmp_path):
    """Two ships a class, in a folder that a test may change."""
    write_ships(tmp_path / "few", 2, seed=2)
    return tmp_path / "few"


@pytest.fixture
def hasty(monkeypatch):
    """For tests of training that do not judge its accuracy."""
    for name in "_GLOBAL_STEPS", "_NAMING_STEPS", "_PART_STEPS":
        monkeypatch.setattr(fitting, name, 3)


@pytest.fixture(scope="session")
def chip_of():
    def chip(ship, source, rng, heading_deg=None):
        pixels = np.atleast_3d(photograph(ship, source, rng, heading_deg))
        return make_chip(Image(pixels, np.ones(pixels.shape[:2], bool)), "drawn")

    return chip
