import io
import os
import threading
import time

import pytest
from archives import NOON, RATE, contents, cut, voyage, wav
from toys import kill

from wakeline.jobs.acoustic import Analysis
from wakeline.jobs.live import live_graph
from wakeline.jobs.playback import playbacks
from wakeline.nodes.ingest.play import play_piece
from wakeline.pipeline.conformance import assert_same
from wakeline.pipeline.messages import Record
from wakeline.pipeline.run import Run
from wakeline.replay.node import with_recorder


def results(folder):
    found = contents(folder)
    passages = [{key: it[key] for key in ("id", "start", "duration_s", "line_hz")} for it in found["passages"]]
    return passages, found["effort"], found["gap"], found["levels"]


def ended(message):
    return isinstance(message, Record) and message.fields["type"] == "passage"


def kill_the_feed_at_each_passage(run, then):
    """The caller holds back the end of the sound until `then`, so that at least the first kill lands."""
    for _ in filter(ended, run):
        (node,) = (node for node in run.status()["nodes"] if node["name"] == "audio")
        if node["state"] == "running":
            kill(node["pid"])
        then()
    return sum(node["restarts"] for node in run.status()["nodes"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buoy")
    for path in cut(folder, voyage(), range(0, 1801, 100)):
        os.utime(path, (1e9, 1e9))
    return {"folder": folder, "sensor": "buoy", "once": True}


@pytest.fixture(scope="module")
def undisturbed(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    list(Run(live_graph(folder, Analysis(out=out)), direct=True))
    assert len(results(out)[0]) == 3
    return results(out)


def test_a_folder_feed_whose_worker_is_killed_loses_and_doubles_nothing(folder, undisturbed, tmp_path, monkeypatch):
    def held_back(stream, piece, *span):
        while "_1228" in piece.header.path and not (tmp_path / "killed").exists():
            time.sleep(0.01)
        return play_piece(stream, piece, *span)

    monkeypatch.setattr("wakeline.nodes.ingest.feeds.watch.player.play_piece", held_back)
    with Run(live_graph(folder, Analysis(out=tmp_path)), checkpoint_s=600) as run:
        assert kill_the_feed_at_each_passage(run, (tmp_path / "killed").touch)
    assert_same(results(tmp_path), undisturbed)


def test_a_folder_feed_that_is_cut_short_goes_on_to_the_same_store_and_recording(folder, undisturbed, tmp_path):
    graph = with_recorder(live_graph(folder, Analysis(out=tmp_path)), tmp_path / "n.mcap")
    options = {"direct": True, "checkpoints": tmp_path / "at", "checkpoint_s": 600}
    for after_s in (0, 1000):
        with Run(graph, **options) as run:
            next(it for it in run if ended(it) and it.time > NOON + after_s)
    list(Run(graph, **options))
    assert_same(results(tmp_path), undisturbed)
    for each in playbacks([tmp_path / "n.mcap"], tmp_path / "again"):
        list(Run(each.graph, **each.options, direct=True))
    assert_same(results(tmp_path / "again"), undisturbed)


def test_the_next_run_reads_no_file_again_for_another_time_out_and_tells_of_another_threshold(folder, tmp_path):
    def output(analysis, **more):
        return list(
            Run(live_graph(folder | {"files": "*_120[0-5]*"} | more, analysis), direct=True, checkpoints=tmp_path)
        )

    assert any(map(ended, output(Analysis())))
    assert output(Analysis(updates=True), timeout_s=5) == []
    (notice,) = output(Analysis(false_per_day=1))
    assert "tracker, transits changed since the last run" in notice.text


@pytest.mark.parametrize("header", [False, True])
def test_a_pipe_whose_worker_is_killed_loses_nothing(header, undisturbed, pipe, tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.nodes.ingest.feeds.node.Feed.retain_bytes", 3 << 20)
    killed = threading.Event()

    def write():
        with io.BufferedWriter(pipe) as whole:
            whole.write(wav(voyage().reshape(-1, 1)) if header else voyage().tobytes())
            whole.flush()
            killed.wait()

    feed = {"source": "-", "sensor": "buoy", "start": NOON} | ({} if header else {"rate_hz": RATE})
    with Run(live_graph(feed, Analysis(out=tmp_path))) as run:
        threading.Thread(target=write, daemon=True).start()
        assert kill_the_feed_at_each_passage(run, killed.set)
    assert_same(results(tmp_path), undisturbed, rtol=1e-6)
