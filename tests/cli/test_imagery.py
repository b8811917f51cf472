import json
from pathlib import Path

import PIL.Image
import pytest

from wakeline.cli.imagery import app
from wakeline.nodes.imagery import fitting


def run(*words):
    """In this process, which has PyTorch already."""
    assert not app(list(map(str, words)), result_action="return_value")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imagery")
    run("simulate", folder / "chips", "--each", 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_PART_STEPS", 40)
        run("train", folder / "chips", "--backbone", "builtin", "--out", folder / "model")
    return folder


def test_match_explains_each_query_and_goes_on_past_a_bad_one(wakeline, folder):
    (folder / "new").mkdir()
    (folder / "new/$a^$.png").write_bytes((folder / "chips/pan/bulk/bulk_000.png").read_bytes())
    (folder / "new/!.png").write_text("not a picture")
    words = "--json", "--top", 1, "--explain", "why", "model", "new", "chips/ms"
    done = wakeline("imagery", "match", *words, cwd=folder, status=1)
    assert "new/!.png: not a PNG" in done.stderr
    (record,) = map(json.loads, done.stdout.splitlines())
    (match,) = record["matches"]
    assert (record["type"], record["label"], Path(match["file"]).parent.name) == ("match", "bulk", "bulk")
    assert sum(match["attributes"].values()) == pytest.approx(match["distance"])
    assert PIL.Image.open(folder / "why/$a^$.png.why.png").width == 1400


def test_evaluate_prints_both_directions_of_both_modules(folder, capsys):
    run("evaluate", folder / "model", folder / "chips")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Direction", "Module", "P@1", "P@5", "P@10", "mAP"] in lines
    rows = {(line[0], line[3]): float(line[-1]) for line in lines if "to" in line}
    assert len(rows) == 4
    assert min(rows.values()) > 0.9


def test_pictures_are_kept_out_of_the_chips(wakeline, folder):
    done = wakeline(
        "imagery", "match", "model", "chips/pan", "chips/ms", "--explain", "chips/ms/why", cwd=folder, status=1
    )
    assert "would be read as chips" in done.stderr
