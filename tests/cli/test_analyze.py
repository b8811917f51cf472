import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from archives import RATE, contents, cut, noise, record, voyage, wav, write
from toys import interrupt, kill, kill_whole, script
from warm import WAKELINE

from wakeline import Store, config
from wakeline.pipeline.conformance import assert_same


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Five short tasks, so that a job is far from done at its first result."""
    folder = tmp_path_factory.mktemp("archive")
    cut(folder, np.tile(voyage(), 4), range(0, 6301, 900))
    return folder


@pytest.fixture(scope="module")
def undisturbed(wakeline, archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    assert len(lines(wakeline("analyze", archive, "--out", out, "--json").stdout)) == 10
    return contents(out)


def test_bad_files_get_a_line_each_and_the_rest_is_analysed(wakeline, tmp_path, monkeypatch):
    good = record(tmp_path, voyage()[150 * RATE : 210 * RATE], 0)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.WAV").write_text("no sound here")
    (tmp_path / "slow.wav").write_bytes(wav(noise(1), rate=500))
    write(tmp_path / "short.wav", noise(1))
    write(tmp_path / "silent.wav", np.zeros(9 * RATE))
    write(tmp_path / "nan.wav", np.full(9 * RATE, np.nan), subtype="FLOAT")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    monkeypatch.setenv("TZ", "Asia/Tokyo")
    done = wakeline("analyze", tmp_path, tmp_path / "absent.wav", "--json", status=1)

    (passage,) = lines(done.stdout)
    assert (Path(passage["file"]), passage["start"][:17]) == (good, "2024-05-01T12:00:")
    causes = {"empty": "empty", "text": "not audio", "slow": "too low", "short": "too short", "absent": "No such file"}
    for name, cause in (causes | {"silent": "silent,", "nan": "NaN"}).items():
        (line,) = [line for line in done.stderr.splitlines() if f"/{name}." in line]
        assert cause in line.partition(f"/{name}.")[2]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_people_get_a_table_and_a_picture_and_a_recording_replays(wakeline, tmp_path):
    path = record(tmp_path, voyage()[150 * RATE : 210 * RATE], 0)
    options = ["--plot", tmp_path / "plots", "--full-scale-db", 170, "--record", tmp_path / "night.mcap"]
    table = wakeline("analyze", path, *options).stdout
    assert "2024-05-01 12:00:" in table and "dB re 1 µPa" in table and "1 passage in 0:01:00" in table
    assert len(list((tmp_path / "plots").glob("*.png"))) == 1
    (passage,) = lines(wakeline("replay", tmp_path / "night.mcap", "--json").stdout)
    assert f"{passage['level_db']:.1f}" in table


def test_a_job_that_is_killed_and_then_interrupted_goes_on_to_the_same_store(wakeline, archive, undisturbed, tmp_path):
    words = ["analyze", archive, "--out", tmp_path / "out", "--json"]
    for stop in lambda process: kill_whole(process.pid), interrupt:
        with script("from wakeline.cli.main import main; main()", *words, folder=tmp_path) as process:
            assert all(process.stdout.readline() for _ in range(3))
            stop(process)
            process.communicate()
    wakeline(*words)
    assert_same(contents(tmp_path / "out"), undisturbed)


def test_a_cluster_that_loses_a_worker_gives_the_same_store(archive, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(2, **options) as cluster, distributed.Client(cluster) as client:
        victim = min(client.run(os.getpid).values())
        words = ["analyze", archive, "--out", tmp_path / "out", "--json", "--cluster", cluster.scheduler_address]
        with subprocess.Popen([*WAKELINE, *words], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            kill(victim)
            process.communicate()
    assert process.returncode == 0
    assert_same(contents(tmp_path / "out"), undisturbed)


def test_the_manual_s_node_and_a_recorder_go_on_across_a_kill_on_two_cores(wakeline, archive, undisturbed, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
    (tmp_path / "clipping.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], "utf-8")
    (tmp_path / "clipping-1.0.dist-info").mkdir()
    (tmp_path / "clipping-1.0.dist-info/entry_points.txt").write_text("[wakeline.nodes]\nclipping = clipping:Clipping")
    shipped = Path(config.__file__).with_name("acoustic.toml").read_text("utf-8")
    (tmp_path / "mine.toml").write_text(f'{shipped}[nodes.clipping]\ninputs = ["audio"]\nlevel = 0.25\n')
    words = ["analyze", archive, "--graph", "mine.toml", "--out", "out", "--cores", "2", "--record", "r.mcap", "--json"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}

    with subprocess.Popen([*WAKELINE, *words], stdout=subprocess.PIPE, **options) as process:
        for _ in range(3):
            process.stdout.readline()
        process.kill()
    done = wakeline(*words, **options)

    assert "carrying on from its checkpoints" in done.stderr and not (tmp_path / "out/job").exists()
    loud = np.count_nonzero(abs(np.tile(voyage(), 4)[: 6300 * RATE].astype(int)) >= 8192)
    with Store(tmp_path / "out") as store:
        assert [record["samples"] for record in store.records("clipping")] == [loud] != [0]
    assert_same(contents(tmp_path / "out"), undisturbed)
    # The second file of the recording begins with the states of the workers' nodes, which still hold a vessel.
    replayed = lines(wakeline("replay", "r.0002.mcap", "--json", **options).stdout)
    found = [(it["id"], it["level_db"], it["background_db"]) for it in replayed if it["type"] == "passage"]
    assert found == [(it["id"], it["level_db"], it["background_db"]) for it in undisturbed["passages"][5:]]
