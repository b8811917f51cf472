"""Mean Shift, the training of DCDELM, and range profiles behind sockets."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

Pair = tuple[Callable[[], object], Callable[[], object]]


def mean_shift_40() -> Pair:
    """Mean Shift, 40 rows of 18 features in two clusters, against scikit-learn's `MeanShift`. Target: 30x."""
    return _mean_shift(40)


def mean_shift_2000() -> Pair:
    """Mean Shift, 2,000 rows of 18 features in two clusters, against scikit-learn's `MeanShift`. Target: 30x."""
    return _mean_shift(2000)


def dcdelm_training() -> Pair:
    """DCDELM training on the five aircraft, against a stacked autoencoder of its size and accuracy. Target: 10x.

    The autoencoder gets the fewest epochs, doubling from one to 32, that bring it within a point of DCDELM.
    """
    from wakeline.nodes.hrrp.elm import DCDELM
    from wakeline.replay.hrrp_experiment import StackedAutoencoder, aircraft, compressed

    train, test = aircraft(np.random.default_rng(0))
    X, y, unseen = compressed(train.profiles), train.truth, compressed(test.profiles)
    ours = DCDELM().fit(X, y)
    for epochs in 1, 2, 4, 8, 16, 32:
        rival = StackedAutoencoder(ours.units, epochs=epochs).fit(X, y)
        if np.mean(rival.predict(unseen) == test.truth) >= ours.score(unseen, test.truth) - 0.01:
            break
    return lambda: ours.fit(X, y), lambda: rival.fit(X, y)


def profiles_behind_sockets() -> Pair:
    """Range profiles, 60,000 frames through a graph, against the bare model, each on one core. Target: 0.8x."""
    from threadpoolctl import threadpool_limits

    from wakeline.nodes.hrrp.files import read_frames
    from wakeline.nodes.hrrp.model import ProfileModel
    from wakeline.pipeline.graph import Graph
    from wakeline.pipeline.run import Run
    from wakeline.replay.scatterers import SHIPS, ship_track, ship_training, write_frames

    scratch, rng, times = tempfile.TemporaryDirectory(), np.random.default_rng(0), np.arange(6000) / 10
    model, frames = Path(scratch.name, "model"), Path(scratch.name, "frames.npz")
    bare = ProfileModel.train(ship_training(rng, tracks=48))
    bare.save(model)
    write_frames(frames, [ship_track([*SHIPS][n % len(SHIPS)], str(n), times, 20, rng) for n in range(10)])
    graph = Graph({"nodes": {"radar": {"path": frames}, "hrrp": {"inputs": ["radar"], "model": model}}})
    profiles = read_frames(frames).profiles

    def ours(scratch: object = scratch) -> int:
        with threadpool_limits(1), Run(graph) as run:
            return sum(1 for _ in run)

    def baseline() -> object:
        with threadpool_limits(1):
            return bare.read(profiles)

    return ours, baseline


def _mean_shift(rows: int) -> Pair:
    from sklearn.cluster import MeanShift

    from wakeline.nodes.identify.meanshift import mean_shift

    points = np.random.default_rng(0).standard_normal((rows, 18)) + 3 * (np.arange(rows) % 2)[:, None]
    # scikit-learn's kernel is flat. At twice the paper's Gaussian width, it finds the same two clusters.
    ours, baseline = partial(mean_shift, points, 3.0), partial(MeanShift(bandwidth=6.0).fit, points)
    assert len(ours().centres) == len(baseline().cluster_centers_) == 2
    return ours, baseline
