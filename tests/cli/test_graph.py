import json
import signal
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from toys import OWN_GROUP, interrupt, wait_for
from warm import WAKELINE

from wakeline.pipeline.status import running_graphs
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def station(tmp_path_factory, wakeline):
    """A folder in which the starter graph has run on one vessel, and recorded it; and what it printed."""
    folder = tmp_path_factory.mktemp("station")
    vessel = random_vessel(np.random.default_rng(0), shaft_hz=2.5, blades=4, start_s=0, duration_s=70, snr_db=15)
    Scene(duration_s=70, rate_hz=16_000, vessels=[vessel], seed=0).write(folder / "pier_20260101T000000Z.wav")
    wakeline("init", cwd=folder)
    record = ("--record", "n.mcap", "--record-minutes", "0.5")
    return folder, wakeline("run", "graph.toml", "--json", "--log", "json", *record, cwd=folder)


def test_the_starter_graph_runs_as_it_stands(station):
    folder, done = station
    (passage,) = lines(done)
    assert passage["candidates"][0]["shaft_hz"] == pytest.approx(2.5, rel=0.05)
    assert (folder / "results/results.sqlite").exists()
    log = [json.loads(line) for line in done.stderr.splitlines()]
    assert [log[0]["text"], log[-1]["text"]] == ["started", "finished"]


def test_a_replay_gives_the_same_results_and_leaves_the_store_alone(station, wakeline):
    folder, done = station
    before = {path: path.stat().st_mtime_ns for path in (folder / "results").rglob("*")}
    assert wakeline("replay", "n.mcap", "--json", "--speed", "500", cwd=folder).stdout == done.stdout
    assert {path: path.stat().st_mtime_ns for path in (folder / "results").rglob("*")} == before


def test_a_plain_file_replays_into_one_node(station, wakeline):
    folder, _ = station
    words = ("--graph", "graph.toml", "--node", "audio", "--json")
    blocks = lines(wakeline("replay", "pier_20260101T000000Z.wav", *words, cwd=folder))
    assert sum(block["samples"]["shape"][0] for block in blocks if block["type"] == "audio") == 70 * 16_000


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("init", "graph.toml: there is a file of this name already"),
        ("run missing.toml", "missing.toml: No such file"),
        ("replay graph.toml", "graph.toml: not a Wakeline recording"),
        ("replay n.mcap --set traker.spectra=false", "Did you mean tracker?"),
        ("replay n.mcap --from 2030-01-01", "nothing was recorded in that time"),
        ("status graph.toml", "no run of yours uses this"),
    ],
)
def test_a_mistake_gets_one_line(station, wakeline, words, said):
    (line,) = wakeline(*words.split(), status=1, cwd=station[0]).stderr.splitlines()
    assert said in line


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("missing.toml", "missing.toml: No such file"),
        ("graph.toml --record-from audio", "needs --record"),
        ("graph.toml --checkpoints graph.toml/below", "Not a directory"),
    ],
)
def test_a_log_in_json_has_the_error_that_stops_a_run_from_starting(station, wakeline, words, said):
    entry = json.loads(wakeline("run", *words.split(), "--log", "json", status=1, cwd=station[0]).stderr)
    assert entry["level"] == "error" and said in entry["text"]


@pytest.mark.parametrize(("second", "said"), [("buoy=127.0.0.1:5700", "named twice"), ("bad=127.0.0.1:1", "not a key")])
def test_keys_print_no_table_where_one_is_refused(tmp_path, wakeline, second, said):
    (tmp_path / "bad.key").write_text("secret")
    done = wakeline("keys", "buoy=127.0.0.1:5600", second, status=1, cwd=tmp_path)
    assert said in done.stderr and not done.stdout


def test_keys_give_tables_that_check_accepts(tmp_path, wakeline):
    tables = wakeline("keys", "buoy=127.0.0.1:5600", "shore=127.0.0.1:5700", cwd=tmp_path).stdout
    assert sys.platform == "win32" or (tmp_path / "buoy.key").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "buoy.key").read_text().strip() not in tables
    assert len({host["key"] for host in tomllib.loads(tables)["hosts"].values()}) == 2
    nodes = '[nodes.audio]\npaths = ["."]\n[nodes.demon]\ninputs = ["audio"]\nhost = "shore"\n'
    (tmp_path / "g.toml").write_text(nodes + tables)
    drawn = wakeline("check", "g.toml", cwd=tmp_path).stdout
    assert "└─ demon [on shore]  ← Audio" in drawn
    assert "buoy listens on 5600" in drawn


def test_status_shows_a_running_graph_and_sigterm_ends_it(tmp_path, wakeline):
    path = tmp_path / "g.toml"
    path.write_text('[nodes.feed]\nsource = "-"\nrate_hz = 8000\n[nodes.levels]\ninputs = ["feed"]\n')
    with subprocess.Popen([*WAKELINE, "run", path], stdin=subprocess.PIPE, **OWN_GROUP) as run:
        try:
            wait_for(lambda: any(status["healthy"] for status in running_graphs(path)))
            (status,) = lines(wakeline("status", path, "--json"))
        finally:
            interrupt(run, signal.SIGTERM)
        assert run.wait() == 0
    assert [(node["name"], node["restarts"]) for node in status["nodes"]] == [("feed", 0), ("levels", 0)]
