"""Files in model format 1 open, and answer as they did in the release that wrote them.

That release made everything in `format1/`, from simulated data and with narrow layers, and printed `answers.jsonl`.
Never make them again: a later format gets a folder of its own. The hybrid radar model's layers have a fixed size, so it
was trained with most weights held at zero, and is kept compressed.
"""

import json
import lzma
import shutil
from importlib import import_module
from pathlib import Path

import pytest

KEPT = Path(__file__).with_name("format1")
ANSWERS = [json.loads(line) for line in (KEPT / "answers.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(KEPT, tmp_path_factory.mktemp("models") / "format1")
    (folder / "hrrp-hybrid.model").write_bytes(lzma.decompress((KEPT / "hrrp-hybrid.model.xz").read_bytes()))
    return folder


def leaves(value, path=""):
    """Each plain value by its path. Classes go by their label, since those that tie may come in either order."""
    if isinstance(value, list):
        by_label = path.endswith("candidates") and all("label" in item for item in value)
        value = {item["label"] if by_label else at: item for at, item in enumerate(value)} | {"length": len(value)}
    if not isinstance(value, dict):
        return {path: value}
    return {name: leaf for key, item in value.items() for name, leaf in leaves(item, f"{path}/{key}").items()}


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["command"])
def test_a_saved_model_answers_as_it_did(answer, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    stage, *words = answer["command"].split()
    import_module(f"wakeline.cli.{stage}").app([*words, "--json"], result_action="return_value")
    now, then = leaves([json.loads(line) for line in capsys.readouterr().out.splitlines()]), leaves(answer["records"])
    # Records may gain fields, and another processor may round the last printed digit the other way.
    assert {path: now[path] for path in then} == pytest.approx(then, abs=1.5e-3)


def test_a_saved_gallery_is_used_and_not_embedded_again(folder, tmp_path, monkeypatch):
    from wakeline.nodes.imagery.gallery import Gallery
    from wakeline.nodes.imagery.model import Model

    model = Model.load(folder / "imagery-builtin.model")
    monkeypatch.delattr(Model, "see")
    assert (
        len(
            Gallery.read(model, folder / "gallery", index=shutil.copy(KEPT / "gallery.index", tmp_path / "index")).files
        )
        == 3
    )


def test_a_saved_blade_model_still_knows_the_vessels_that_it_was_trained_on():
    from wakeline.nodes.blades.model import Model

    assert Model.load(KEPT / "blades.model").vessels == ("tern",)
