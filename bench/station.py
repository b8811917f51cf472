"""A simulated station with a node of every kind, and the files that each of them needs."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wakeline import config
from wakeline.formats.audio import read_header
from wakeline.pipeline.graph import Graph, read_tables
from wakeline.pipeline.run import Run

Tables = dict[str, dict[str, Any]]
SOUND = "pier_20250601_120000.wav"
START = "2025-06-01T12:00:00Z"
# What each kind of node is measured on, where the demo's graph has none of it. They are no part of its bottleneck.
EXTRAS: Tables = {
    "feed": {"sensor": "pier", "once": True, "start": START},
    "table": {"path": "features.csv"},
    "recording": {"paths": ["night.mcap"], "topic": "audio"},
    "recorder": {"inputs": ["audio"], "path": "out/night.mcap"},
    # No passage lasts so long, so nothing is ever posted.
    "alert": {"inputs": ["loudness"], "url": "http://127.0.0.1/", "outbox": "out/alerts", "min_duration_s": 1e9},
}
ARRAY_KINDS = ("beams", "bearings", "hydrophone")
RADAR_TRACKS, RADAR_HZ = 4, 10
AIS_VESSELS, AIS_EVERY_S = 20, 10
TABLE_HZ = 20


@dataclass(frozen=True, kw_only=True)
class Sound:
    """The simulated input. Every channel hears a vessel for the middle four fifths of the time."""

    seconds: float = 120.0
    rate_hz: int = 48_000
    channels: int = 8
    block_s: float = 0.02
    array: bool = False
    """Whether the channels are one ring, and not hydrophones by themselves."""

    def __str__(self) -> str:
        channels = f"{'an array of ' * self.array}{self.channels} x {self.rate_hz / 1000:g} kHz"
        return f"{self.seconds:g} s of {channels} in {self.block_s:g} s blocks"

    def write(self, path: Path) -> None:
        """As a 16-bit WAV file."""
        passage = (0.1 * self.seconds, 0.9 * self.seconds)
        (self._write_ring if self.array else self._write_apart)(path, passage)

    def _write_ring(self, path: Path, passage: tuple[float, float]) -> None:
        from wakeline.replay.simulate.arrays import ArrayScene, random_course, ring
        from wakeline.replay.simulate.vessels import random_vessel

        rng = np.random.default_rng(0)
        vessel = random_vessel(rng, start_s=passage[0], duration_s=passage[1] - passage[0], snr_db=10, depth=0.4)
        array, courses = ring(self.channels), [random_course(rng)]
        ArrayScene(duration_s=self.seconds, rate_hz=self.rate_hz, vessels=[vessel], array=array, courses=courses).write(
            path
        )

    def _write_apart(self, path: Path, passage: tuple[float, float]) -> None:
        import soundfile

        from wakeline.bench.soak.station import Array

        array = Array(self.rate_hz, self.channels, self.channels, self.seconds, [passage], seed=0)
        with soundfile.SoundFile(path, "w", self.rate_hz, self.channels, "PCM_16") as file:
            for first in range(0, round(self.seconds * self.rate_hz), self.rate_hz):
                file.write(array.block(first, self.rate_hz))


def station(sound: Sound) -> Tables:
    """The demo's graph and `EXTRAS`, with every node that writes doing so in `out`."""
    tables: Tables = read_tables(Path(config.__file__).with_name("demo.toml"))["nodes"]
    tables["audio"] |= {"paths": [SOUND], "block_s": sound.block_s}
    tables["chips"]["folder"] = "ships/pan"
    tables["clips"]["folder"] = "out/clips"
    tables["fusion"]["out"] = "out"
    tables = _on_a_ring(tables, sound.channels) if sound.array else _without_array(tables)
    tables |= {name: dict(table) for name, table in EXTRAS.items()}
    tables["feed"] |= {"rate_hz": sound.rate_hz, "channels": sound.channels, "block_s": sound.block_s}
    return tables


def _on_a_ring(tables: Tables, hydrophones: int) -> Tables:
    from wakeline.replay.simulate.arrays import ring

    sensors = {"pier": {"elements_m": ring(hydrophones).places}}
    return tables | {name: tables[name] | {"sensors": sensors} for name in (*ARRAY_KINDS, "clips")}


def _without_array(tables: Tables) -> Tables:
    """What took its input from one of the array's nodes takes that node's first input instead."""
    bypass = {name: tables.pop(name)["inputs"][0] for name in ARRAY_KINDS}
    del tables["clips"]["sensors"]
    for table in (table for table in tables.values() if "inputs" in table):
        table["inputs"] = [bypass.get(name, name) for name in table["inputs"]]
    return tables


def write_files(tables: Tables, folder: Path, sound: Sound, radar_model: Path | None = None) -> None:
    """Simulate the input, and train the models, of the nodes in `tables`. The radar's frames suit `radar_model`."""
    from wakeline.jobs.demo import harbour, models

    rng = np.random.default_rng(0)
    writers: dict[tuple[str, ...], Callable[[], object]] = {
        ("audio", "feed", "recording"): lambda: sound.write(folder / SOUND),
        ("recording",): lambda: _write_recording(folder, sound),
        ("radar",): lambda: _write_frames(folder / "radar.npz", sound.seconds, rng, radar_model),
        ("ais-match",): lambda: _write_log(folder / "ais.csv", sound.seconds),
        ("table",): lambda: _write_table(folder / "features.csv", sound.seconds, rng),
        ("identify",): lambda: models.enrol(harbour.fleet(0), folder / "identify-default.safetensors", "default", 0),
        ("hrrp",): lambda: models.train_radar(folder / "hrrp-kernel.safetensors", "kernel", 0),
        ("chips",): lambda: models.train_imagery(folder / "imagery-builtin.safetensors", "builtin", 0),
    }
    for names, write in writers.items():
        if tables.keys() & names:
            write()


@contextmanager
def sending(path: Path) -> Iterator[str]:
    """An address on loopback at which each caller gets the samples of a WAV file, as fast as it takes them."""

    def serve() -> None:
        while True:
            with server.accept()[0] as caller:
                if done.is_set():
                    return
                with suppress(OSError), path.open("rb") as file:
                    caller.sendfile(file, read_header(path).offset)

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        finally:
            done.set()
            socket.create_connection(server.getsockname()).close()
            thread.join()


def _write_recording(folder: Path, sound: Sound) -> None:
    tables = station(sound)
    nodes = {"audio": tables["audio"], "recorder": tables["recorder"] | {"path": "night.mcap"}}
    list(Run(Graph({"nodes": nodes}, folder), direct=True))


def _write_frames(path: Path, seconds: float, rng: np.random.Generator, model: Path | None) -> None:
    from wakeline.jobs.demo import harbour
    from wakeline.nodes.hrrp.model import ProfileModel
    from wakeline.replay.scatterers import HARBOUR_SWEEP, SHIPS, ship_track, write_frames

    sweep = HARBOUR_SWEEP
    bin_m: float | None = sweep.bin_m
    if model:
        gate = ProfileModel.load(model).gate
        sweep, bin_m = replace(sweep, steps=gate.bins), gate.bin_m
    times = harbour.START + np.arange(0, seconds, 1 / RADAR_HZ)
    tracks = [ship_track(kind, kind, times, 20, rng, sweep=sweep) for kind in list(SHIPS)[:RADAR_TRACKS]]
    write_frames(path, [replace(track, bin_m=bin_m) for track in tracks])


def _write_log(path: Path, seconds: float) -> None:
    """Vessels on parallel courses due east, 200 m apart, at about ten knots."""
    from wakeline.formats.sheets import write_csv
    from wakeline.jobs.demo.harbour import PIER, START

    rows = (
        (int(START) + at_s, 257_000_000 + vessel, PIER[0] + 0.0018 * vessel, PIER[1] + 9e-5 * at_s, 10, 90)
        for at_s in range(0, int(seconds) + AIS_EVERY_S, AIS_EVERY_S)
        for vessel in range(1, AIS_VESSELS + 1)
    )
    write_csv(path, ("timestamp", "mmsi", "latitude", "longitude", "sog", "cog"), rows)


def _write_table(path: Path, seconds: float, rng: np.random.Generator) -> None:
    from wakeline.formats.sheets import write_csv
    from wakeline.numerics.feature_names import FEATURE_NAMES

    times = np.arange(0, seconds, 1 / TABLE_HZ)
    rows = np.c_[times, rng.random((len(times), len(FEATURE_NAMES)))].round(4)
    write_csv(path, ("time", *FEATURE_NAMES), rows.tolist())
