import json
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from pydantic import ValidationError
from results import NOON, effort, level, passage, record
from scenery import SENSORS, latest, tracks, voyage

from wakeline.nodes.fusion.node import Fusion, FusionSettings
from wakeline.nodes.fusion.publisher import Publisher
from wakeline.nodes.messages.acoustic import Spectrum
from wakeline.nodes.store import LINES, Store
from wakeline.pipeline.conformance import check_node
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice, Record, Watermark
from wakeline.pipeline.system.links import Dial

SCENE = [
    passage("P", 0, 30, state="open"),
    *voyage("radar", "R", 0, 600, p=0.9),
    effort(0, 600),
    level(0, 100.0),
    record("bearings", 5, beams_deg=[]),
    record("unheard", 600, id="7"),
    passage("P", 0, 600),
]


def test_it_conforms():
    outputs = check_node(Fusion, lambda folder: {"sensors": SENSORS, "out": folder}, SCENE)
    assert [one.fields["type"] for one in outputs] == ["unheard", "passage", "contact"]


def test_a_worker_that_restarts_leaves_a_passage_open_and_a_new_run_ends_it(tmp_path):
    def state_after(*messages):
        with closing(Fusion(FusionSettings(out=tmp_path))) as node:
            for message in messages:
                node.step(message)
            node.commit(b"")
        with Store(tmp_path) as store:
            return store.passage("P")["state"]

    assert [state_after(SCENE[0]), state_after(effort(0, 60)), state_after(record("run"))] == ["open", "open", "ended"]


def test_without_out_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Fusion(FusionSettings(updates=True))) as node:
        assert node.step(SCENE[0])[0].fields["state"] == "open"
        node.commit(b"here")
        assert node.committed() is None
    assert not list(tmp_path.iterdir())


def test_the_store_and_its_lines_follow_contacts_that_end_and_are_then_joined(tmp_path):
    quiet = [Watermark(time=NOON + t, sensor="radar") for t in range(600, 1200, 20)]
    messages = [*voyage("radar", "R", 0, 600), *quiet, passage("P", -10, 600)]
    with closing(Fusion(FusionSettings(sensors=SENSORS, out=tmp_path))) as node:
        for message in messages:
            node.step(message)
            node.commit(b"on")
        node.finish()
        node.commit(b"done")
        assert node.committed() == b"done"
        lines = [json.loads(line) for line in (tmp_path / LINES).read_text().splitlines()]
    assert [one["state"] for one in lines if one["type"] == "contact"] == ["ended", "withdrawn", "ended"]
    with Store(tmp_path) as store:
        stored = list(store.records("contact"))
    assert tracks(stored) == tracks(latest(Record(time=0, sensor="", fields=one) for one in lines)) == ["P R"]


def test_watchers_get_what_is_under_way(tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('pub')}/s"
    row = Spectrum(time=NOON, sensor="pier", channel=0, clock=True, step_hz=1, level_db=np.ones(3, "f4"), lines_hz=[])
    with zmq.Context() as context, context.socket(zmq.SUB) as watcher:
        watcher.subscribe(b"")
        with closing(Fusion(FusionSettings(publish=address))) as node:
            Dial(watcher, address)
            while not watcher.poll(10):  # a subscriber misses what is sent before it is known
                node.step(row)
            for message in SCENE[:2]:
                node.step(message)
            got = {}
            while "contact" not in got:
                topic, body = watcher.recv_multipart()
                got[topic.decode()] = msgpack.unpackb(body)
    assert not Path(address.removeprefix("ipc://")).exists()
    assert got["spectrum"]["quarter_db"] == bytes([4, 4, 4])
    assert got["passage"] == SCENE[0].record()
    assert (got["evidence"]["track"], got["contact"]["state"]) == ("R", "open")


@pytest.mark.parametrize("address", ["tcp://*:5556", "tcp://0.0.0.0:5556", "tcp://127.0.0.1.example:1", "5556"])
def test_publishing_beyond_this_machine_is_refused(address):
    with pytest.raises(ValidationError, match="no authentication"):
        FusionSettings(publish=address)


def test_an_address_that_cannot_be_bound_is_named_and_frees_the_store(tmp_path):
    with pytest.raises(InputError, match="cannot publish on ipc://"):
        Fusion(FusionSettings(out=tmp_path, publish=f"ipc://{tmp_path}/missing/s"))
    Fusion(FusionSettings(out=tmp_path)).close()


def test_publishing_never_replaces_a_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="there is a file of this name"):
        Fusion(FusionSettings(publish=f"ipc://{tmp_path}/notes"))
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_second_run_neither_takes_over_nor_removes_a_path_that_is_published_on(tmp_path_factory):
    path = tmp_path_factory.mktemp("pub") / "s"
    with closing(Publisher(f"ipc://{path}")):
        first = path.stat().st_ino
        with pytest.raises(InputError, match="another program is using it"):
            Publisher(f"ipc://{path}")
        assert path.stat().st_ino == first


@pytest.mark.linux("makes a socket file")
def test_the_path_that_a_killed_run_left_is_used_again(tmp_path_factory):
    path = tmp_path_factory.mktemp("pub") / "s"
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind(str(path))
    Publisher(f"ipc://{path}").close()
    assert not path.exists()


def test_a_number_that_is_not_finite_is_unknown_and_stops_nothing(tmp_path):
    with closing(Fusion(FusionSettings(sensors=SENSORS, out=tmp_path))) as node:
        heard, contact = *node.step(passage("P", findings={"level_db": -np.inf})), *node.finish()
        node.commit(b"")
    assert heard.fields["level_db"] is contact.fields["evidence"][0]["details"]["level_db"] is None
    with Store(tmp_path) as store:
        assert store.passage("P")["level_db"] is None


def test_a_hydrophone_that_is_missing_among_the_places_is_named_once():
    heard = [passage(name, sensor="Pier") for name in "PQ"]
    output = check_node(Fusion, {"sensors": SENSORS}, heard, stores=False)
    (notice,) = (one for one in output if isinstance(one, Notice))
    assert "sensors.Pier" in notice.text


def test_that_warning_is_kept_in_the_store(tmp_path):
    with closing(Fusion(FusionSettings(sensors=SENSORS, out=tmp_path))) as node:
        node.step(passage("P", sensor="Pier"))
        node.commit(b"")
    with Store(tmp_path) as store:
        assert [one["place"] for one in store.records("notice")] == ["Pier"]


def test_it_starts_without_the_heavy_libraries():
    code = "import sys, wakeline.nodes.fusion.node; print({'numba', 'scipy', 'sklearn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
