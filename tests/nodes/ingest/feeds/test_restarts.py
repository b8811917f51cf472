"""A station that is stopped or killed and started again, with real processes."""

import json
import os
import shlex
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from sound import RATE, scene, vessel
from toys import OWN_GROUP, interrupt, kill_whole, wait_for
from warm import WAKELINE

from wakeline import config
from wakeline.nodes.store import Store
from wakeline.pipeline.checkpoints import Checkpoints

GRAPH = """
[nodes]
feed = {{ source = "tcp://:0?listen", rate_hz = 16000, sensor = "pier", timeout_s = 300, use = {use} }}
demon = {{ inputs = ["feed"], process = "feed" }}
tracker = {{ inputs = ["demon"], process = "feed" }}
alert = {{ inputs = ["tracker"], process = "feed", url = "{url}", outbox = "outbox.sqlite" }}
fusion = {{ inputs = ["tracker", "feed"], out = "out" }}
"""


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def started(*words, **options):
    """The command, in a group of its own, which is killed at the end."""
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **OWN_GROUP, **options) as process:
        try:
            yield process
        finally:
            kill_whole(process.pid)


def called(process):
    port = int(next(line for line in process.stderr if "listening on" in line).split()[-1])
    return socket.create_connection(("127.0.0.1", port))


def gaps(out):
    with Store(out) as store:
        return [gap for gap in store.records("gap") if gap["duration_s"]]


def test_a_crash_and_a_changed_setting_still_alert_and_each_restart_is_a_gap(hook, tmp_path):
    samples = (scene(36, vessel(duration_s=36, snr_db=12, depth=0.4)).samples() * 2**15).astype(np.int16)
    graph, out = tmp_path / "graph.toml", tmp_path / "out"

    def saved_frames():
        saved = Checkpoints(out / "checkpoints", durable=True).load("feed")
        return saved and saved["state"].frames

    graph.write_text(GRAPH.format(use="[0]", url=hook.url))
    with started(*WAKELINE, "run", graph) as process, called(process) as sender:
        sender.sendall(samples)
        wait_for(lambda: saved_frames() == len(samples))
    with Store(out) as store:
        (passage,) = store.passages()
    assert (passage["state"], hook.alerts) == ("open", [])

    graph.write_text(GRAPH.format(use="[0, 0]", url=hook.url))
    for count in (1, 2):
        with started(*WAKELINE, "run", graph) as process, called(process) as sender:
            sent = time.time()
            sender.sendall(samples[:800])
            wait_for(lambda count=count: len(gaps(out)) == count and hook.alerts)
            interrupt(process, signal.SIGTERM)
            assert process.wait() == 0
        gap = gaps(out)[-1]
        assert gap["cause"] == "restart" and sent - 0.1 < gap["time"] + gap["duration_s"] < time.time()
    assert [alert["id"] for alert in hook.alerts] == [passage["id"]]
    assert gaps(out)[1]["time"] == pytest.approx(gaps(out)[0]["time"] + gaps(out)[0]["duration_s"] + 0.05, abs=1e-3)


@pytest.mark.parametrize("frames", [0, 800])
def test_ctrl_c_within_seconds_on_a_pipe_and_its_writer_exits_0(frames):
    words = *WAKELINE, "listen", "-", "--rate", str(RATE), "--timeout", "0.2", "--start", "2024-05-01"
    with started(*words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write("noise!" * (frames // 3))
        process.stdin.flush()
        next(line for line in process.stderr if "nothing has arrived" in line)
        interrupt(process)
        process.stdin.close()
        assert process.wait() == 0, process.stderr.read()


@pytest.mark.linux("runs the systemd unit's command")
def test_the_service_waits_until_the_clock_is_right(tmp_path):
    unit = Path(config.__file__).with_name("wakeline@.service").read_text().splitlines()
    (command,) = (line.removeprefix("ExecStartPre=-") for line in unit if line.startswith("ExecStartPre="))
    # It says no the first time that it is asked.
    answer = "test -e asked && echo NTPSynchronized=yes && touch right || echo NTPSynchronized=no; touch asked"
    (tmp_path / "timedatectl").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "timedatectl").chmod(0o755)
    subprocess.run(shlex.split(command), cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.defpath}"}, check=True)
    wait_for((tmp_path / "right").exists)


@pytest.mark.linux("makes a named pipe")
def test_a_stop_before_the_graph_runs_exits_0(tmp_path):
    os.mkfifo(sensors := tmp_path / "sensors.toml")
    with started(*WAKELINE, "listen", "-", "--sensors", sensors) as process, sensors.open("w"):
        process.terminate()  # while it waits to read that file
        assert process.wait() == 0
