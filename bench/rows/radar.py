"""Mean Shift, the training of DCDELM, and range profiles behind sockets."""

from functools import partial

import numpy as np

from wakeline.bench.rows import Pair, Trial


def mean_shift_40(trial: Trial) -> Pair:
    """A batch of the paper's size."""
    return _mean_shift(40)


def mean_shift_2000(trial: Trial) -> Pair:
    """A long watch of one track."""
    return _mean_shift(trial.sized(2000, 40))


def dcdelm(trial: Trial) -> Pair:
    """On the five simulated aircraft, against an autoencoder of the same size and accuracy.

    The autoencoder gets the fewest epochs, doubling from one to 32, that bring it within a point of DCDELM.
    """
    from wakeline.jobs.hrrp_experiment import StackedAutoencoder, aircraft, compressed
    from wakeline.nodes.hrrp.elm import DCDELM

    train, test = aircraft(np.random.default_rng(0))
    X, y, unseen = compressed(train.profiles), train.truth, compressed(test.profiles)
    ours = DCDELM().fit(X, y)
    for epochs in 1, 2, 4, 8, 16, 32:
        rival = StackedAutoencoder(ours.units, epochs=epochs).fit(X, y)
        if np.mean(rival.predict(unseen) == test.truth) >= ours.score(unseen, test.truth) - 0.01:
            break
    return lambda: ours.fit(X, y), lambda: rival.fit(X, y)


def profiles(trial: Trial) -> Pair:
    """20,000 frames through a graph, its start included, against one call of the model. Each has one thread."""
    from wakeline.nodes.hrrp.files import read_frames
    from wakeline.nodes.hrrp.model import ProfileModel
    from wakeline.pipeline.graph import Graph
    from wakeline.pipeline.run import Run
    from wakeline.replay.scatterers import SHIPS, ship_track, ship_training, write_frames

    rng, times = np.random.default_rng(0), np.arange(trial.sized(2000)) / 10
    model, frames = trial.folder / "model", trial.folder / "frames.npz"
    bare = ProfileModel.train(ship_training(rng, tracks=trial.sized(24, 5)))
    bare.save(model)
    write_frames(frames, [ship_track([*SHIPS][n % len(SHIPS)], str(n), times, 20, rng) for n in range(10)])
    graph = Graph({"nodes": {"radar": {"path": frames}, "hrrp": {"inputs": ["radar"], "model": model}}})
    return lambda: sum(1 for _ in Run(graph)), partial(bare.read, read_frames(frames).profiles)


def _mean_shift(rows: int) -> Pair:
    """Rows of 18 features in two clusters."""
    from sklearn.cluster import MeanShift

    from wakeline.nodes.identify.meanshift import mean_shift

    points = np.random.default_rng(0).standard_normal((rows, 18)) + 3 * (np.arange(rows) % 2)[:, None]
    # scikit-learn's kernel is flat. At twice the paper's Gaussian width, it finds the same two clusters.
    ours, baseline = partial(mean_shift, points, 3.0), partial(MeanShift(bandwidth=6.0).fit, points)
    assert len(ours().centres) == len(baseline().cluster_centers_) == 2
    return ours, baseline
