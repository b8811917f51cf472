import json

import numpy as np

from wakeline.cli.hrrp import app
from wakeline.replay.scatterers import ship_track, write_frames

KINDS = ["container", "tug"] * 5


def test_a_model_is_trained_from_a_recorded_feed_and_a_table_of_tracks(wakeline, tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    tracks = [ship_track(kind, str(n), 8 * n + np.arange(8), 15, rng) for n, kind in enumerate(KINDS)]
    write_frames(tmp_path / "feed.npz", tracks)
    (tmp_path / "tracks.csv").write_text("Track;Label\n" + "".join(f"{n};{kind}\n" for n, kind in enumerate(KINDS[:8])))
    (tmp_path / "graph.toml").write_text('[nodes.radar]\npath = "feed.npz"\n')

    monkeypatch.chdir(tmp_path)

    def run(words):
        """In this process, which has PyTorch already."""
        app([*words.split(), "--json"], result_action="return_value")
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    wakeline("run", "graph.toml", "--record", "night.mcap")
    (trained,) = run("train night.mcap --labels tracks.csv --method kernel --out model")
    assert (trained["frames"], trained["labels"]) == (64, ["container", "tug"])
    frames = map(json.loads, wakeline("hrrp", "predict", "model", "feed.npz", "--json").stdout.splitlines())
    assert [frame["candidates"][0]["label"] for frame in frames] == np.repeat(KINDS, 8).tolist()
    (tested,) = run("evaluate feed.npz --method kernel")
    assert (tested["tracks"], tested["accuracy"]) == (2, 1)


def test_a_file_that_is_no_model_is_spared_before_training_begins(wakeline, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "not a model" in wakeline("hrrp", "train", "none.npz", "--out", "notes", cwd=tmp_path, status=1).stderr


def test_a_missing_file_is_named(wakeline, tmp_path):
    assert "none.npz: no such file" in wakeline("hrrp", "train", tmp_path / "none.npz", "--out", "m", status=1).stderr
