import json

import numpy as np

from wakeline.replay.scatterers import ship_track, write_frames

KINDS = ["container", "tug"] * 5


def test_a_model_is_trained_from_a_recorded_feed_and_a_table_of_tracks(wakeline, tmp_path):
    rng = np.random.default_rng(0)
    tracks = [ship_track(kind, str(n), 8 * n + np.arange(8), 15, rng) for n, kind in enumerate(KINDS)]
    write_frames(tmp_path / "feed.npz", tracks)
    (tmp_path / "tracks.csv").write_text("Track;Label\n" + "".join(f"{n};{kind}\n" for n, kind in enumerate(KINDS[:8])))
    (tmp_path / "graph.toml").write_text('[nodes.radar]\npath = "feed.npz"\n')

    def run(words):
        return [json.loads(line) for line in wakeline(*words.split(), "--json", cwd=tmp_path).stdout.splitlines()]

    run("run graph.toml --record night.mcap")
    (trained,) = run("hrrp train night.mcap --labels tracks.csv --method kernel --out model")
    assert (trained["frames"], trained["labels"]) == (64, ["container", "tug"])
    frames = run("hrrp predict model feed.npz")
    assert [frame["candidates"][0]["label"] for frame in frames] == np.repeat(KINDS, 8).tolist()
    (tested,) = run("hrrp evaluate feed.npz --method kernel")
    assert (tested["tracks"], tested["accuracy"]) == (2, 1)


def test_a_missing_file_is_named(wakeline, tmp_path):
    assert "none.npz: no such file" in wakeline("hrrp", "train", tmp_path / "none.npz", "--out", "m", status=1).stderr
