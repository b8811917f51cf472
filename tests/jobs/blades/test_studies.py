import numpy as np

from wakeline.jobs.blades import shipped, trials
from wakeline.jobs.blades.experiment import experiment
from wakeline.pipeline.progress import quiet


def test_a_seed_fixes_the_rebuilt_model(tmp_path):
    for name in "ab":
        shipped.rebuild(seed=3, spectra=200).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_the_experiment_ranks_six_methods_that_all_beat_guessing():
    records = experiment(splits=1, seed=0, sizes=(120, 90, 50, 30, 30), progress=quiet)
    accuracies = [record["accuracy"] for record in records]
    assert len(records) == 6
    assert accuracies == sorted(accuracies, reverse=True)
    assert min(accuracies) > 120 / 320


def test_the_trials_count_what_they_say():
    rng = np.random.default_rng(0)
    assert [record["count"] for record in trials.empty_sea(1 / 6, rng, quiet)] == [0]
    assert sum(record["of"] for record in trials.calibration(3, rng, quiet)) == 3
