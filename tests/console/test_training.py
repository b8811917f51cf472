import csv
import io
import json
import zipfile

import numpy as np
import pytest

from wakeline.cli import blades
from wakeline.jobs.blades import labelled
from wakeline.jobs.exports.training import write_training
from wakeline.nodes.blades.model import Model
from wakeline.nodes.store import Store
from wakeline.numerics.feature_names import FEATURE_NAMES


def rows(text):
    return list(csv.reader(io.StringIO(text.decode("utf-8-sig"))))


def test_only_what_a_person_said_becomes_a_label(client, season, add_passage):
    arrays = {
        "spectrum": np.arange(1, 5, dtype=np.float32),
        "step_hz": 0.5,
        "features": np.full(33, np.nan, np.float32),
    }
    reviews = {
        "confirmed": {"verdict": "confirmed"},
        "corrected": {"verdict": "corrected", "shaft_hz": 1.5, "blades": 5, "vessel": "=Tern"},
        "count": {"verdict": "corrected", "blades": 5},
        "rate": {"verdict": "corrected", "shaft_hz": 1.5},
        "named": {"verdict": "named", "vessel": "Skua"},
        "rejected": {"verdict": "rejected", "vessel": "Whale"},
    }
    for id, review in reviews.items():
        add_passage(season, id, shaft_hz=2.0, blades=4, findings={"ais": {"status": "matched", "mmsi": 7}}, **arrays)
        client.put(f"/api/passages/{id}/review", json=review).raise_for_status()
    files = zipfile.ZipFile(io.BytesIO(client.get("/api/reviews.zip").content))
    assert rows(files.read("labels.csv")) == [
        ["id", "vessel", "shaft_hz", "blades"],
        ["confirmed", "7", "2.0", "4"],
        ["corrected", "'=Tern", "1.5", "5"],
        ["count", "7", "", "5"],
        ["rate", "7", "1.5", ""],
    ]
    header, *spectra = rows(files.read("spectra.csv"))
    assert (header, spectra[1]) == (["id", "0", "0.5", "1", "1.5"], ["corrected", "1.0", "2.0", "3.0", "4.0"])
    assert rows(files.read("features.csv")) == [["label", *FEATURE_NAMES], ["'=Tern", *[""] * 33], ["Skua", *[""] * 33]]


@pytest.fixture
def exported(season, tmp_path):
    with Store(season) as store:
        for number, passage in enumerate(list(store.passages())):
            truth = passage["candidates"][0]
            vessel = f"Boat {number % 7}"
            store.review(passage["id"], "corrected", shaft_hz=truth["shaft_hz"], blades=truth["blades"], vessel=vessel)
        return write_training(store, tmp_path / "reviews")


def test_identify_train_reads_the_export(wakeline, exported, tmp_path):
    done = wakeline("identify", "train", exported[2], "--reference", "Boat 0", "--out", tmp_path / "m", "--json")
    assert all(f"Boat {number}" in done.stdout for number in range(7))


def test_blades_train_learns_from_the_export(exported, tmp_path, monkeypatch, capsys):
    for name, quick in {"FOLDS": 2, "REHEARSED_SPECTRA": 50, "REHEARSED_ROWS": 50, "STEPS": (5, 5)}.items():
        monkeypatch.setattr(labelled, name, quick)
    blades.train(*exported[:2], out=tmp_path / "model", json=True)
    _, tuned = map(json.loads, capsys.readouterr().out.splitlines())
    assert (tuned["examples"], tuned["vessels"]) == (70, 7) and tuned["shaft_and_blades"] > 0.9
    assert "boat 6" in Model.load(tmp_path / "model").vessels
