import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
import torch

from wakeline.nodes.imagery import losses
from wakeline.nodes.imagery.chips import make_chip
from wakeline.nodes.imagery.evaluation import evaluate, retrieval
from wakeline.nodes.imagery.files import find_images
from wakeline.nodes.imagery.gallery import Gallery
from wakeline.nodes.imagery.images import Image
from wakeline.nodes.imagery.model import Model
from wakeline.pipeline.errors import InputError
from wakeline.replay.ships import ATTRIBUTES, differing_pair, draw_ship, photograph


def test_precision_and_map_are_those_worked_by_hand():
    scores = retrieval(np.array([[1, 2, 3, 4, 5], [1, 2, 3, 4, 5]]), np.array([0, 1]), np.array([0, 1, 0, 1, 1]))
    assert scores["map"] == pytest.approx(((1 + 2 / 3) / 2 + (1 / 2 + 2 / 4 + 3 / 5) / 3) / 2)
    assert scores["precision"] == {"1": 0.5, "5": 0.5}


def test_the_metric_loss_sees_sources_that_agree_only_within_themselves():
    labels, sources = torch.tensor([0, 1, 0, 1]), torch.tensor([0, 0, 1, 1])
    assert losses.metric_loss(torch.eye(4)[labels], labels, sources) < 0.05
    assert losses.metric_loss(torch.eye(4), labels, sources) > 2


def test_the_attribute_loss_favours_shares_on_what_differs():
    first, second = torch.tensor([[1.0, 1.0]]), torch.tensor([[0.0, 1.0]])
    assert losses.attribute_loss(torch.tensor([[0.5, 0.0, 0.0]]), first, second) == pytest.approx(0)
    assert losses.attribute_loss(torch.tensor([[0.1, 0.2, 0.2]]), first, second) == pytest.approx(np.log(5), abs=0.01)


@pytest.mark.parametrize("turned", [False, True])
def test_both_modules_find_the_class_in_both_directions(model, ships, turned):
    records = list(evaluate(model, ships / "test", turned=turned))
    assert len({(record["query"], record["module"]) for record in records}) == 4
    assert min(record["map"] for record in records) > 0.97


def test_hiding_the_largest_share_moves_the_distance_more_than_a_random_region(model, ships):
    records = [record for record in evaluate(model, ships / "test", faithfulness=True) if "ratio" in record]
    assert len(records) == 4
    assert sum(record["largest"] for record in records) > 1.5 * sum(record["random"] for record in records)


def test_the_one_attribute_that_differs_has_the_largest_share(model, chip_of):
    rng = np.random.default_rng(3)
    wanted = ATTRIBUTES * 10
    pairs = [differing_pair(attribute, rng) for attribute in wanted]
    pan, ms = (model.see([chip_of(pair[i], source, rng) for pair in pairs]) for i, source in enumerate(["pan", "ms"]))
    largest = [model.part_names[part] for part in model.heads.shares(pan.parts, ms.parts)[0].argmax(1)]
    assert np.mean(np.array(largest) == wanted) >= 0.9


def test_a_named_map_lies_on_its_attribute_whichever_way_the_ship_heads(model, chip_of):
    rng = np.random.default_rng(4)
    ship = draw_ship({"helipad", "pipes"}, rng)
    seen = model.see([chip_of(each, "pan", rng) for each in (ship, ship.rotate(180))])
    columns = seen.parts.attention[:, model.part_names.index("helipad")].argmax(1) % 16
    assert columns[0] <= 2
    assert columns[1] >= 13


def test_shares_sum_to_the_distance_that_ranks_the_whole_gallery(model, ships):
    gallery = Gallery.read(model, ships / "test/ms")
    for answer in gallery.match(find_images(ships / "test/pan")[::5], top=99):
        matches = answer.record(model)["matches"]
        assert sorted(match["file"] for match in matches) == gallery.files
        distances = (model.heads.distances(answer.query.parts, answer.seen.parts)[0] + answer.unfamiliar).tolist()
        assert [sum(match["attributes"].values()) for match in matches] == pytest.approx(distances, abs=1e-5)
        assert [match["distance"] for match in matches] == sorted(match["distance"] for match in matches)
        assert min(min(match["attributes"].values()) for match in matches) >= 0


def test_a_file_is_not_its_own_match_however_its_path_is_written(model, few, monkeypatch):
    monkeypatch.chdir(few)
    (answer,) = Gallery.read(model, few / "ms").match([Path("ms/bulk/bulk_000.png")], top=1)
    assert answer.matches == [str(few / "ms/bulk/bulk_001.png")]


def test_a_ship_is_named_and_noise_is_not(model, chip_of):
    rng = np.random.default_rng(5)
    assert model.verdict(model.see([chip_of(draw_ship({"turrets"}, rng), "ms", rng, heading_deg=200)]))[0] == "warship"
    for shape in (56, 224, 1), (14, 56, 3):
        seen = model.see([make_chip(Image(rng.random(shape), np.ones(shape[:2], bool)), "noise")])
        assert not seen.familiar[0]
        assert model.verdict(seen)[0] is None


def test_open_water_is_near_no_ship(model, ships):
    water = np.random.default_rng(0).normal(50, 3, (56, 224, 1))
    seen = model.see([make_chip(Image(water, np.ones((56, 224), bool)), "water")])
    (nearest,) = Gallery.read(model, ships / "test/ms").rank("water", seen, 1).record(model)["matches"]
    assert nearest["distance"] >= nearest["attributes"]["unfamiliar"] == 1


@pytest.mark.parametrize(
    ("clutter", "label"),
    [(np.s_[:0], "warship"), (np.s_[116:140, :20], None), (np.s_[146:230], None), (np.s_[146:186, 20:236], None)],
    ids=["alone", "wake", "quay", "second ship"],
)
def test_a_ship_that_something_clings_to_gets_no_label(model, clutter, label):
    rng = np.random.default_rng(7)
    pixels = photograph(draw_ship({"turrets"}, rng), "pan", rng, heading_deg=90)
    pixels[clutter] = rng.integers(100, 200, pixels[clutter].shape)
    chip = make_chip(Image(pixels[..., None], np.ones(pixels.shape, bool)), "harbour")
    assert chip.clear == bool(label)
    assert model.verdict(model.see([chip]))[0] == label


def test_chips_of_both_sources_are_seen_together_as_apart(model, chip_of):
    rng = np.random.default_rng(6)
    chips = [chip_of(draw_ship({name}, rng), source, rng) for name in ATTRIBUTES[:2] for source in ("ms", "pan")]
    apart = torch.cat([model.see([chip]).parts.evidence for chip in chips])
    torch.testing.assert_close(model.see(chips).parts.evidence, apart, atol=1e-3, rtol=1e-3)


def test_an_index_spares_all_but_new_chips_and_is_of_one_model(ships, few, tmp_path, monkeypatch):
    model, embedded, see = Model.load(ships / "model"), [], Model.see
    monkeypatch.setattr(Model, "see", lambda self, chips: embedded.extend(chips) or see(self, chips))

    def read():
        embedded.clear()
        return Gallery.read(model, few / "ms", index=tmp_path / "index")

    first = read()
    assert len(embedded) == 10
    torch.testing.assert_close(read().seen.arrays(), first.seen.arrays())
    assert not embedded
    shutil.copy(ships / "test/ms/bulk/bulk_000.png", few / "ms/bulk/bulk_001.png")
    read()
    assert len(embedded) == 1
    model.heads.part_bias += 1
    read()
    assert len(embedded) == 10


def test_bad_files_are_reported_and_the_rest_is_matched(model, few):
    tifffile.imwrite(few / "ms/four.tif", np.random.default_rng(0).integers(1, 999, (14, 56, 4), np.uint16))
    PIL.Image.new("L", (60, 20), 90).save(few / "pan/flat.png")
    errors = []
    gallery = Gallery.read(model, few / "ms", skip=errors.append)
    assert len(list(gallery.match(find_images(few / "pan"), skip=errors.append))) == len(gallery.files) == 10
    assert "four.tif: the image has 4 bands, and the model was trained on 1 and 3" in str(errors[0])
    assert "flat.png: the image is blank" in str(errors[1])


def test_an_empty_gallery_is_refused(model, tmp_path):
    with pytest.raises(InputError, match="the gallery is empty"):
        Gallery.read(model, tmp_path)
