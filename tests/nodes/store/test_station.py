import time

import pytest
from results import fill
from toys import wait_for

from wakeline.nodes.store import Store
from wakeline.nodes.store.station import STATUS, Heartbeat, station
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice


def status(pid=1, **node):
    nodes = [{"name": "audio", "state": "running", "quiet_s": 0.1, "lag_s": 0.0} | node]
    return lambda: {"pid": pid, "healthy": True, "nodes": nodes}


def running(folder):
    return wait_for(lambda: (found := station(folder))["state"] == "running" and found)


def test_a_trouble_holds_with_its_length_only_while_its_run_lives(tmp_path):
    quiet = Notice(time=time.time() - 40, sensor="pier", level="warning", place="", text="for 10 s", trouble="quiet")
    assert station(fill(tmp_path, quiet))["state"] == "none"
    with Heartbeat(tmp_path, status(quiet_s=40)):
        found = running(tmp_path)
    (trouble,) = found["troubles"]
    assert trouble["text"] == "pier: nothing is arriving" and trouble["lasted_s"] >= 40
    assert (found["run"]["healthy"], found["run"]["nodes"][0]["state"]) == (False, "quiet")
    assert (station(tmp_path)["state"], station(tmp_path)["troubles"]) == ("ended", [])


@pytest.mark.parametrize(
    ("node", "kinds"),
    [({}, []), ({"state": "restarting"}, ["node"]), ({"lag_s": 99}, ["behind"]), ({"lag_s": 99, "quiet_s": None}, [])],
)
def test_a_node_that_is_down_or_far_behind_a_live_feed_is_a_trouble(tmp_path, node, kinds):
    with Heartbeat(tmp_path, status(**node)):
        assert [trouble["kind"] for trouble in running(tmp_path)["troubles"]] == kinds


def test_why_a_run_failed_is_shown_and_outlives_the_next_run(tmp_path):
    with pytest.raises(InputError), Heartbeat(fill(tmp_path), status()):
        raise InputError("audio: no such card")
    assert [trouble["text"] for trouble in station(tmp_path)["troubles"]] == ["The run failed: audio: no such card"]
    with Heartbeat(tmp_path, status()), Store(tmp_path) as store:
        assert running(tmp_path)["troubles"] == []
        assert [notice["text"] for notice in store.records("notice")] == ["audio: no such card"]


def test_a_second_run_that_is_refused_does_not_speak_for_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.disk.LOCK_WAIT_S", 0)
    with Heartbeat(tmp_path, status(1)):
        running(tmp_path)
        with pytest.raises(InputError), Heartbeat(tmp_path, status(2)):
            raise InputError("another run is using this store")
        assert (station(tmp_path)["state"], station(tmp_path)["run"]["pid"]) == ("running", 1)


def test_a_status_file_that_a_power_cut_emptied_is_no_run(tmp_path):
    (tmp_path / STATUS).touch()
    assert station(tmp_path)["state"] == "none"
