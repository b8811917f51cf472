import os
import signal
import sys

import httpx
import numpy as np
import psutil
import pytest
from toys import alive, wait_for

from wakeline.console.attach import Console
from wakeline.nodes.messages.acoustic import Spectrum
from wakeline.nodes.messages.radar import RangeProfile
from wakeline.pipeline.conformance import scripted
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.run import Run


def spectra(count):
    fields = {"sensor": "a", "channel": 0, "clock": False, "step_hz": 0.1, "lines_hz": []}
    return [Spectrum(time=5 * n, level_db=np.ones(2500, np.float32), **fields) for n in range(count)]


def graph_of(messages):
    return Graph({"nodes": {"script": {"kind": scripted(messages)}, "fusion": {"inputs": "script"}}})


def get(url, path):
    return httpx.get(f"{url}api/{path}", trust_env=False, timeout=120).json()


def test_a_server_that_has_frozen_does_not_hold_up_the_graph():
    # Far more than the sockets between them can hold.
    with Console(graph_of(spectra(20_000)), "0") as console:
        psutil.Process(console._server.pid).suspend()
        with Run(console.graph, direct=True) as run:
            list(run)
    assert run.status()["nodes"][-1]["received"] >= 20_000
    assert not alive(console._server.pid)


def test_a_run_with_no_store_gets_one_for_as_long_as_the_console_lasts():
    profile = RangeProfile(time=0, sensor="r", track="7", profile=np.ones(3, np.float32), label="tug", candidates={})
    with Console(graph_of([profile]), "0") as console:
        store = console.graph.store()
        sink = console.graph.nodes["fusion"].make()
        # As a feed would, until the subscriber has joined.
        shown = wait_for(lambda: sink.step(profile) or get(console.url, "live")["profiles"])
        sink.close()
        assert (shown[0]["label"], shown[0]["profile"]) == ("tug", [1, 1, 1])
        assert get(console.url, "health")["temporary"] and store.is_dir()
    assert not store.parent.exists()


def test_a_graph_with_no_fusion_node_is_refused():
    with pytest.raises(InputError, match="this graph has none"):
        Console(Graph({"nodes": {"script": {"kind": scripted([])}}}))


def test_the_console_outlasts_a_run_that_ends_but_not_a_command_that_is_killed(serving, tmp_path):
    words = ["listen", "-", "--rate", 8000, "--console-address", 0]
    np.random.default_rng(0).integers(-99, 99, 8000 * 20, np.int16).tofile(tmp_path / "sea.raw")
    killed = 1 if sys.platform == "win32" else -signal.SIGKILL
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "status": killed}
    with (tmp_path / "sea.raw").open("rb") as sea, serving(*words, stdin=sea, **options) as (process, url):
        wait_for(lambda: get(url, "health")["state"] == "ended")
        states = {node["name"]: node["state"] for node in get(url, "health")["run"]["nodes"]}
        assert set(states.values()) == {"finished"} and "clips" in states
        assert get(url, "health")["temporary"] and get(url, "summary")["effort_s"] == pytest.approx(20, abs=1)
        (server,) = [it.pid for it in psutil.Process(process.pid).children(True) if "wakeline-console" in it.cmdline()]
        process.kill()
        wait_for(lambda: not alive(server))
    assert not list(tmp_path.glob("wakeline-*"))
