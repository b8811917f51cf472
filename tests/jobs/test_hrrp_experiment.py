from functools import partial

import numpy as np

from wakeline.jobs import hrrp_experiment
from wakeline.pipeline.progress import quiet


def test_the_aircraft_are_split_as_in_the_paper():
    train, test = hrrp_experiment.aircraft(np.random.default_rng(0))
    assert (train.profiles.shape, test.profiles.shape, len(set(train.labels))) == ((80, 500), (75, 500), 5)


def test_every_method_is_far_above_chance(monkeypatch):
    monkeypatch.setattr(hrrp_experiment, "PENALTIES", (1e-4, 1.0))
    monkeypatch.setattr(hrrp_experiment, "StackedAutoencoder", partial(hrrp_experiment.StackedAutoencoder, epochs=10))
    records = hrrp_experiment.compare(None, 1, 0, quiet)
    assert {record["method"] for record in records} == {"DCDELM", "DELM", "stacked autoencoder", "shift kernel"}
    assert min(record["accuracy"] for record in records) > 0.5
