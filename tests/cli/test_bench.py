import json

import pytest
from archives import noise, write

SMALL = ("--seconds", 10, "--channels", 2, "--block", 0.5, "--rounds", 1, "--json")


def records(done, kind):
    return [record for record in map(json.loads, done.stdout.splitlines()) if record["type"] == kind]


def test_sources_taps_and_plain_nodes_are_measured_both_ways_and_compared(wakeline, tmp_path):
    names = ["feed", "table", "recording", "recorder"]
    done = wakeline("bench", *names, "ais", *SMALL, "--rate", 8000, "--out", tmp_path / "saved", status=1)
    nodes = {(record["node"], record["mode"]): record for record in records(done, "node")}
    assert nodes.keys() == {(name, mode) for name in names for mode in ("direct", "sockets")}
    assert [record["node"] for record in records(done, "skipped")] == ["ais"]
    for record in nodes.values():
        assert 0 < record["p50_ms"] <= record["p99_ms"] and record["peak_mb"] > 10 and record["startup_s"] >= 0
        assert record["times_real_time"] == pytest.approx(10 / record["seconds"], rel=0.01)
    assert nodes["table", "direct"]["messages"] == nodes["table", "sockets"]["messages"] == 200
    assert nodes["feed", "sockets"]["input_channels"] == 2
    assert (tmp_path / "saved").read_text() == done.stdout

    again = wakeline("bench", "table", *SMALL, "--rate", 8000, "--against", tmp_path / "saved")
    for record in records(again, "node"):
        assert record["speedup"] == pytest.approx(nodes["table", record["mode"]]["seconds"] / record["seconds"], 0.01)


def test_a_live_graph_is_measured_without_touching_its_store_or_its_webhook(wakeline, tmp_path):
    (tmp_path / "live.toml").write_text(
        """
        [nodes]
        pier = { kind = "feed", source = "-", rate_hz = 12000 }
        fusion = { inputs = ["loudness", "pier"], out = "results" }
        levels = { inputs = ["pier"], process = "pier" }
        loudness = { inputs = ["levels"] }
        alert = { inputs = ["loudness"], url = "http://127.0.0.1/", outbox = "alerts.sqlite" }
        """
    )
    done = wakeline("bench", "live.toml", *SMALL, cwd=tmp_path)
    (graph,) = records(done, "graph")
    assert "2 x 12 kHz" in graph["input"] and graph["node"] in ("pier", "levels", "loudness", "fusion")
    assert [record["node"] for record in records(done, "skipped")] == ["alert"]
    assert [path.name for path in tmp_path.iterdir()] == ["live.toml"]


def test_a_long_file_is_read_no_further_than_asked(wakeline, tmp_path):
    done = wakeline("bench", "audio", "--input", write(tmp_path / "a.wav", noise(60, channels=3)), *SMALL)
    assert [(each["input_s"], each["input_channels"]) for each in records(done, "node")] == [(10, 3)] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["demn"], "Did you mean demon?"),
        (["demon", "--channels", 1000], "too much to hold"),
        (["demon", "--out", "notes.txt"], "not a record"),
    ],
)
def test_a_slip_is_named_before_anything_is_measured(wakeline, tmp_path, words, cause):
    (tmp_path / "notes.txt").write_text("mine")
    assert cause in wakeline("bench", *words, status=1, cwd=tmp_path).stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_array_s_nodes_are_measured_on_an_array(wakeline):
    done = wakeline("bench", "beams", *SMALL, "--rate", 16_000)
    assert {(it["node"], "an array of 2 x 16 kHz" in it["input"]) for it in records(done, "node")} == {("beams", True)}
    assert "from 2 to 64" in wakeline("bench", "nodes", "--array", "--channels", 65, status=1).stderr
