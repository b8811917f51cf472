import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from results import fill

from wakeline.jobs.demo import graph_file
from wakeline.nodes.store import Store
from wakeline.pipeline.graph import read_tables

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="radar and imagery need torch")
WITHOUT_TORCH = """
from importlib.machinery import PathFinder
from wakeline.cli.main import main
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name == "torch" else find(name, *more)
main()
"""


def records(done, type):
    return [one for one in map(json.loads, done.stdout.splitlines()) if one["type"] == type]


@needs_torch
def test_the_demo_fuses_each_vessel_into_one_contact_and_says_nothing_wrong(wakeline, tmp_path):
    # Both graphs have the same imagery, which is slow to train, and the next test covers it.
    tables = graph_file("default").read_text().replace('"imagery", ', "").split("\n\n")
    own, out = tmp_path / "own.toml", tmp_path / "out"
    own.write_text("\n\n".join(table for table in tables if "chips" not in table))
    done = wakeline("demo", own, "--json", "--out", out)
    (score,) = records(done, "score")
    assert (score["whole"], score["extra_contacts"], score["unassigned"]) == (4, 0, 0)
    assert [score[name]["right"] for name in ("shaft_hz", "blades", "mmsi")] == [4, 4, 4]
    # These two hold back where they are unsure, as radar does of the cargo ship, which it sees only near broadside.
    assert all(score[name]["wrong"] == 0 and score[name]["right"] >= 3 for name in ("class", "identity"))
    assert [one["ais"]["status"] for one in records(done, "passage")] == ["matched", "matched", "none", "matched"]
    _, tanker, tug, _ = records(done, "truth")
    assert tanker["time"] < tug["time"] < tanker["time"] + tanker["duration_s"]
    with Store(out) as store:
        contacts = list(store.records("contact"))
    assert [one["id"] for one in contacts] == [one["contact"] for one in records(done, "truth")]
    assert [(one["dark"], round(one["course_deg"] / 90)) for one in contacts] == [(0, 1), (0, 3), (1, 1), (0, 3)]
    assert "is valid" in wakeline("check", out / "graph.toml").stdout


@needs_torch
def test_the_published_methods_run_on_the_same_scene(wakeline):
    (score,) = records(wakeline("demo", "papers", "--json"), "score")
    assert score["whole"] == 4
    assert min(score[name]["right"] for name in ("class", "shaft_hz", "blades")) >= 3
    assert score["identity"]["right"] >= 1  # the paper's signatures collide easily, and this scene is their worst
    assert score["image"]["right"] == 4


def test_the_two_graphs_differ_in_their_methods_alone():
    default, papers = (read_tables(graph_file(name))["nodes"] for name in ("default", "papers"))
    default["blades"]["method"] = "mecoc"
    default["hrrp"]["model"] = "hrrp-dcdelm.safetensors"
    default["identify"]["library"] = "identify-paper.safetensors"
    assert default == papers


def test_without_torch_the_rest_runs_and_the_line_that_adds_radar_is_given(tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 'pip install "wakeline[radar]"' in done.stderr
    assert "4 of 4 vessels are one contact each" in done.stdout
    assert max(len(line.rstrip()) for line in done.stdout.splitlines()) <= 80
    assert not list(tmp_path.iterdir())


def test_a_real_store_and_an_unknown_graph_are_refused(wakeline, tmp_path):
    assert "it is not empty" in wakeline("demo", "--out", fill(tmp_path), status=1).stderr
    assert "no such graph" in wakeline("demo", "paper", status=1).stderr


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_demo_graph_without_its_scene_says_how_to_get_one(wakeline, command):
    assert f"`wakeline demo {graph_file('papers')}`" in wakeline(command, graph_file("papers"), status=1).stderr
