import numpy as np
import pytest

from wakeline.replay.scatterers import ship_track


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """PyTorch's threads spin for each other, which is many times slower when a core is busy."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def fleet():
    """Labelled tracks of some kinds of ship, seen from ahead, where they are easily told apart."""
    from wakeline.nodes.hrrp.frames import FrameSet

    def make(seed, kinds=("cargo", "container", "tug"), tracks=10, frames=6):
        rng = np.random.default_rng(seed)
        return FrameSet.joined(
            [
                ship_track(kind, f"{kind}{n}", frames * n + np.arange(frames), rng.uniform(5, 25, frames), rng)
                for kind in kinds
                for n in range(tracks)
            ]
        )

    return make


@pytest.fixture(scope="session")
def model(fleet):
    from wakeline.nodes.hrrp.model import ProfileModel

    return ProfileModel.train(fleet(0), "kernel")


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("hrrp") / "ships.model"
    model.save(path)
    return path
