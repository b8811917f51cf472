"""The console and the report on a large store, and what open pages cost a running graph."""

import http.client
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from wakeline.bench.rows import WAKELINE, Pair, Trial
from wakeline.console.attach import Console
from wakeline.console.report import render
from wakeline.jobs.acoustic import Analysis, acoustic_nodes
from wakeline.nodes.store import Store
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.run import Run
from wakeline.pipeline.system.processes import Child, Line, end_with_parent
from wakeline.replay.season import START, write_season
from wakeline.replay.simulate.scene import Scene, traffic

PAGES = 10
# Six hours of sound, as this scene again and again.
SCENE_S, REPEATS, RATE_HZ = 600, 36, 32_000
# Each page asks as the Live view does: for news every second, and for health at every third.
LIVE_S, HEALTH_EVERY = 1.0, 3


def history(trial: Trial) -> Pair:
    """The requests of the console's slowest view, made together."""

    def view(port: int) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(_get, port), ["health", "passages?sort=excess_db", "summary", "timeline"]))

    large, small = (partial(view, _serve(trial, folder)) for folder in _seasons(trial))
    return large, small


def report(trial: Trial) -> Pair:
    """The whole report. The larger store also has a million levels."""

    def write(folder: Path) -> str:
        with Store(folder) as store:
            return render(store)

    large, small = (partial(write, folder) for folder in _seasons(trial))
    small()
    return large, small


def ten_pages(trial: Trial) -> Pair:
    """The acoustic graph flat out, while pages poll its console."""
    scene, folder = trial.folder / "scene.wav", trial.folder / "files"
    folder.mkdir()
    vessels = traffic(np.random.default_rng(0), SCENE_S, 1, shaft_hz=None, blades=None)
    Scene(duration_s=SCENE_S, rate_hz=RATE_HZ, vessels=vessels).write(scene)
    for number in range(trial.sized(REPEATS)):
        os.link(scene, folder / time.strftime("bench_%Y%m%d_%H%M%S.wav", time.gmtime(START + number * SCENE_S)))
    graph = Graph({"nodes": acoustic_nodes({"paths": [folder]}, Analysis(out=folder.with_suffix(".out")))})

    def watched(pages: int) -> None:
        shutil.rmtree(folder.with_suffix(".out"), ignore_errors=True)
        with Console(graph, "0") as console, Child("pages", partial(_browse, _port(console.url), pages)) as browser:
            list(Run(console.graph))
            assert browser.alive, "a page failed"

    return partial(watched, PAGES), partial(watched, 0)


def _browse(port: int, pages: int, bench: Line) -> int:
    """Ask as `pages` browsers would. Their drawing is left out, since it is done on the operators' machines."""
    end_with_parent(bench)
    cursors, turn = [""] * pages, 0
    while True:
        for page in range(pages):
            cursors[page] = _get(port, f"live?after={cursors[page]}")["cursor"]
            if turn % HEALTH_EVERY == 0:
                _get(port, "health")
            time.sleep(LIVE_S / pages)
        turn += 1
        time.sleep(0 if pages else LIVE_S)


def _get(port: int, path: str) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", f"/api/{path}")
        answer = connection.getresponse()
        assert answer.status == 200, answer.read()
        return json.load(answer)


def _port(url: str) -> int:
    return urlsplit(url).port or 0


def _serve(trial: Trial, folder: Path) -> int:
    server = subprocess.Popen([*WAKELINE, "console", folder, "--address", "0"], stderr=subprocess.PIPE, text=True)
    trial.stack.enter_context(server)
    trial.stack.callback(server.terminate)
    assert server.stderr
    port = _port(server.stderr.readline().split()[-1])
    _get(port, "health")
    return port


def _seasons(trial: Trial) -> Iterator[Path]:
    for name, passages in ("large", trial.sized(100_000)), ("small", trial.sized(1000)):
        write_season(trial.folder / name, passages, days=max(1, passages * 365 // 100_000), level_s=60)
        yield trial.folder / name
