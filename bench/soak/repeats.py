"""A recorded night gives the same results however it is played, and whatever is killed."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from wakeline.bench.soak.station import START, Array, Scale, Sender, Verdict, drive, unbalanced, wait
from wakeline.jobs.playback import playbacks
from wakeline.nodes.store import Store
from wakeline.nodes.store.database import LINES
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Record
from wakeline.pipeline.run import Run
from wakeline.replay.node import with_recorder

# Kills come this far apart on average: about as long as a worker takes to start, so that some strike while it does.
KILL_S = 0.4
# Frequent checkpoints, so that kills also strike while one is being taken.
CHECKPOINT_S = 0.5
# Passages of a minute, each of which ends before the next begins.
CYCLE_S, PASSAGE_S = 200, (10, 70)
# They tell of the run, and are not its results.
DIARY = ("notice", "run")

Results = dict[str, list[Any]]


def results(out: Path, records: list[Record]) -> Results:
    """All that a run printed, stored and wrote."""
    with Store(out) as store:
        found = {
            table: sorted(map(tuple, store.query(f"SELECT * FROM {table}")))
            for table in ("passages", "passage_details", "effort", "levels")
        }
        found["records"] = sorted(
            tuple(row) for row in store.query("SELECT * FROM records") if row["type"] not in DIARY
        )
    lines = (out / LINES).read_text("utf-8").splitlines()
    return {
        **found,
        "lines": sorted(line for line in lines if json.loads(line)["type"] not in DIARY),
        "clips": [(path.name, path.read_bytes()) for path in sorted(out.glob("clips/[!.]*"))],
        "output": [record.fields for record in records],
    }


def _differing(one: Results, other: Results) -> list[str]:
    return [name for name in one if one[name] != other[name]]


def _record(folder: Path, sound_s: float, wall_s: float, seed: int) -> Results:
    """The results of a live run of three channels, which leaves `night.mcap`."""
    passages = [(start + PASSAGE_S[0], start + PASSAGE_S[1]) for start in range(0, round(sound_s), CYCLE_S)]
    sender = Sender(Array(16_000, 3, 2, sound_s, [(float(a), float(b)) for a, b in passages], seed))

    def send(_: threading.Event) -> None:
        with sender.connected():
            sender.play(sound_s, sound_s / wall_s)

    graph = with_recorder(sender.graph(folder / "live", start=START), folder / "night.mcap")
    return results(folder / "live", drive(Run(graph), send))


def _playback(folder: Path, name: str, place: Callable[[str], str] | None = None, **options: Any) -> Run:
    """A run of the recording, into a store of this name. `place` gives each node's process."""
    (playback,) = playbacks([folder / "night.mcap"], folder / name)
    tables = playback.graph.tables()
    for node, table in tables["nodes"].items():
        table["process"] = place(node) if place else table["process"]
    return Run(Graph(tables), **playback.options, **options)


def _apart(node: str) -> str:
    return node


def replay(folder: Path, scale: Scale) -> Verdict:
    """Replays at 1x, 20x and flat out, with nodes together or apart, equal the run that was recorded."""
    live = _record(folder, max(scale.seconds, PASSAGE_S[1]), scale.seconds, scale.seed)
    ways: dict[str, dict[str, Any]] = {
        "1x": {"speed": 1},
        "20x": {"speed": 20},
        "flat out, apart": {"place": _apart},
        "flat out, together": {"place": lambda node: "all"},
        "flat out, with no worker": {"direct": True},
    }
    faults, took_s = [], {}
    for way, options in ways.items():
        began = time.monotonic()
        played = results(folder / way, drive(_playback(folder, way, **options)))
        took_s[way] = round(time.monotonic() - began, 1)
        faults += [f"{way}: {name} differ" for name in _differing(live, played)]
    faults += ["1x was not paced"] * (took_s["1x"] < 0.9 * scale.seconds) + ["no passage was found"] * (
        not live["passages"]
    )
    summary = "; ".join(faults) or f"{len(ways)} replays equal the recorded run, in {len(live['passages'])} passages"
    return Verdict(not faults, summary, {"passages": len(live["passages"]), "took_s": took_s})


def kills(folder: Path, scale: Scale) -> Verdict:
    """Kills of random workers during a replay, the source and the sink among them, change no result."""
    wall_s = min(scale.seconds, 8)
    live = _record(folder, CYCLE_S * (1 + scale.kills // 25), wall_s, scale.seed)
    calm = results(folder / "calm", drive(_playback(folder, "calm", _apart)))
    # The replay is slow enough to outlast the kills, even if they held nothing up.
    speed = wall_s / (1.5 * KILL_S * scale.kills + 2)
    run = _playback(folder, "rough", _apart, speed=speed, checkpoints=folder / "checkpoints", checkpoint_s=CHECKPOINT_S)
    rng, killed = random.Random(scale.seed), Counter[str]()
    ends = [name for name, spec in run.graph.nodes.items() if spec.kind in ("recording", "fusion")]

    def kill(over: threading.Event) -> None:
        dead: set[int | None] = {None}

        def living(name: str) -> int | None:
            node = next(node for node in run.status()["nodes"] if node["name"] == name)
            return node["pid"] if node["pid"] not in dead and node["state"] != "finished" else None

        victims = [*ends, *rng.choices([node["name"] for node in run.status()["nodes"]], k=scale.kills)][: scale.kills]
        for name in rng.sample(victims, len(victims)):
            if over.wait(rng.uniform(0, 2 * KILL_S)) or not wait(partial(living, name), over):
                return
            if pid := living(name):
                dead.add(pid)
                psutil.Process(pid).kill()
                killed[name] += 1

    rough = results(folder / "rough", drive(run, kill))
    restarts = sum(node["restarts"] for node in run.status()["nodes"])
    faults = [f"after the kills, {name} differ" for name in _differing(calm, rough)]
    faults += [f"replayed, {name} differ" for name in _differing(live, calm)]
    faults += [f"{name} does not balance" for name in unbalanced(run)] + ["no passage was found"] * (
        not calm["passages"]
    )
    if min(killed.total(), restarts) < scale.kills:
        faults.append(f"only {killed.total()} kills and {restarts} restarts")
    summary = "; ".join(faults) or f"{killed.total()} kills changed nothing in {len(calm['passages'])} passages"
    return Verdict(
        not faults, summary, {"killed": dict(killed), "restarts": restarts, "passages": len(calm["passages"])}
    )
