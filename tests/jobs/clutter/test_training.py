import json
from dataclasses import replace

import numpy as np
from results import fill, passage
from sound import ended, scene, tracked, vessel

from wakeline.jobs.clutter import simulated
from wakeline.nodes.store import Store
from wakeline.nodes.tracker.classifier import CLASSES, REVIEWED, Classifier
from wakeline.replay.simulate.mixtures import CLUTTER


def pump(seed):
    """A station's own machine, which sounds just like a propeller."""
    return scene(70, vessel(13, 3, duration_s=70, approach_db=0, fading_db=0, wander=0.0002), seed=seed).samples()


def ship(seed):
    return scene(70, vessel(2 + seed / 3, 4 + seed % 2, seed=seed, duration_s=70), seed=seed).samples()


def test_a_station_s_rejections_remove_its_pump_and_leave_its_ships(wakeline, tmp_path):
    heard = [(ended(tracked(pump(seed)))[0], "rejected") for seed in range(6)] + [
        (ended(tracked(ship(1)))[0], "confirmed")
    ]
    fill(
        tmp_path / "results",
        *(replace(it, id=str(number), time=1000.0 * number) for number, (it, _) in enumerate(heard)),
    )
    with Store(tmp_path / "results") as store:
        for number, (_, verdict) in enumerate(heard):
            store.review(str(number), verdict)
    model = tmp_path / "station.model"
    printed = wakeline("clutter", "train", tmp_path / "results", "--out", model, "--json").stdout
    shipped, taught = map(json.loads, printed.splitlines())
    assert (shipped["removed"], taught["vessels_kept"]) == (0, 1) and taught["removed"] >= 3
    output = tracked(pump(9), model=model, explain=True)
    assert not ended(output)
    assert REVIEWED in [getattr(message, "reason", None) for message in output]
    assert all(len(ended(tracked(ship(seed), model=model))) == 1 for seed in (2, 3, 4))


def test_a_store_with_no_rejection_says_what_to_do(wakeline, tmp_path):
    fill(tmp_path / "results", passage("old"))
    done = wakeline("clutter", "train", tmp_path / "results", "--out", tmp_path / "station.model", status=1)
    assert "reject a false passage in the console first" in done.stderr


def test_the_shipped_classifier_can_be_made_again_in_its_own_shape(tmp_path):
    simulated.rebuild(seed=0, batches=1).save(tmp_path / "small.model")
    small, shipped = Classifier.load(tmp_path / "small.model"), Classifier.load()
    assert [layer.shape for layer in small.layers] == [layer.shape for layer in shipped.layers]
    assert all(np.isfinite(layer).all() for layer in small.layers)


def test_every_simulated_sound_has_a_class():
    assert set(CLUTTER) < set(simulated.CLASS_OF)
    assert set(simulated.CLASS_OF.values()) == set(range(1, len(CLASSES)))
