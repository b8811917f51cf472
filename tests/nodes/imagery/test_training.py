from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from wakeline.nodes.imagery.backbone import Filters, load_backbone
from wakeline.nodes.imagery.chips import read_chip
from wakeline.nodes.imagery.model import Model
from wakeline.nodes.imagery.training import train
from wakeline.pipeline.errors import InputError

pytestmark = pytest.mark.usefixtures("hasty")


def saved(config, folder):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def stop_at(share):
    def report(done, total):
        if done >= share * total:
            raise KeyboardInterrupt

    return report


def test_without_a_table_parts_are_numbered_and_progress_runs_to_the_end(few, tmp_path):
    shares = []
    model = train(few, tmp_path / "model", backbone="builtin", report=lambda done, total: shares.append(done / total))
    assert model.part_names == [f"part {number}" for number in range(1, 13)]
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["few", "model"]


def test_interrupted_training_does_only_the_rest_and_gives_the_same_model(few, tmp_path, monkeypatch):
    passes, forward = [], Filters.forward
    monkeypatch.setattr(Filters, "forward", lambda *given: passes.append(1) or forward(*given))
    whole = train(few, tmp_path / "whole", backbone="builtin")
    everything = len(passes)
    with pytest.raises(KeyboardInterrupt):
        train(few, tmp_path / "model", backbone="builtin", report=stop_at(0.7))
    with (tmp_path / "model.training/features").open("ab") as file:
        file.write(b"half a batch")
    passes.clear()
    assert train(few, tmp_path / "model", backbone="builtin").fingerprint == whole.fingerprint
    assert len(passes) < everything / 2


def test_unfinished_work_of_another_job_is_not_used(few, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(few, tmp_path / "model", backbone="builtin", seed=1, report=stop_at(0.7))
    models = (train(few, tmp_path / name, backbone="builtin") for name in ("model", "fresh"))
    assert len({model.fingerprint for model in models}) == 1


def test_a_transformer_from_a_folder_travels_in_the_model_and_never_sees_no_data(few, tmp_path):
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=2, image_size=56)
    trained = train(few, tmp_path / "model", backbone=saved(config, tmp_path / "dino"))
    (tmp_path / "dino").rename(tmp_path / "gone")
    model, chip = Model.load(tmp_path / "model"), read_chip(few / "pan/bulk/bulk_000.png")
    torch.testing.assert_close(model.see([chip]).arrays(), trained.see([chip]).arrays())
    valid = np.tile(np.arange(224) >= 56, (56, 1))
    holed = replace(chip, valid=valid)
    seen = model.see([holed, replace(holed, pixels=chip.pixels * valid[..., None]), chip]).parts.evidence
    torch.testing.assert_close(seen[0], seen[1])
    assert not torch.allclose(seen[0], seen[2], atol=1e-3)


def test_the_papers_recipe_tunes_a_resnet_for_each_source_and_resumes(few, tmp_path):
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[16, 16], depths=[1, 1], layer_type="basic")
    options = {"recipe": "paper", "backbone": saved(config, tmp_path / "resnet"), "epochs": 2}
    whole = train(few, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        train(few, tmp_path / "model", **options, report=stop_at(0.4))
    done = []
    train(few, tmp_path / "model", **options, report=lambda passes, total: done.append(passes))
    assert done[0] == 6  # the end of the second epoch
    model = Model.load(tmp_path / "model")
    assert model.fingerprint == whole.fingerprint
    firsts = [next(each.parameters()) for each in (*model.backbones, load_backbone(options["backbone"]))]
    assert len({weights.detach().numpy().tobytes() for weights in firsts}) == 3
    assert model.see([read_chip(few / "ms/bulk/bulk_000.png")]).embeddings.shape == (1, 16)

    padded = []
    model.backbones[1].network.register_forward_pre_hook(lambda _, given: padded.append(given[0][0, 0]))
    pan, ms = (model.see([read_chip(few / source / "bulk/bulk_000.png")]).parts for source in ("pan", "ms"))
    ship = padded[0] != padded[0][0, 0]
    assert ship.shape == (224, 224) and 50 <= ship.any(0).sum() <= 58 and ship.any(1).sum() <= 16
    by_part = (pan.evidence - ms.evidence).square().sum(2) / 2
    assert pan.evidence.shape == (1, 12, 16)
    torch.testing.assert_close(model.heads.shares(pan, ms)[0], by_part)
    torch.testing.assert_close(model.heads.distances(pan, ms)[0], by_part.sum(1))


def test_a_backbone_that_cannot_be_had_or_used_is_named(tmp_path):
    with pytest.raises(InputError, match=f"backbone {tmp_path} cannot be had"):
        load_backbone(str(tmp_path))
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="a bert network will not do"):
        load_backbone(str(tmp_path))
