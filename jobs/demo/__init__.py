"""The demo: a simulated harbour, the models for it, and the whole graph's contacts beside the truth."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from wakeline.formats.arrays import Array
from wakeline.jobs.demo import harbour, models
from wakeline.nodes.beams.node import ArraySettings
from wakeline.nodes.hrrp.scores import Method as RadarMethod
from wakeline.nodes.identify.answer import Method as IdentifyMethod
from wakeline.nodes.imagery.files import require_libraries
from wakeline.nodes.store import Fields
from wakeline.pipeline.errors import InputError, require
from wakeline.pipeline.graph import Graph, read_tables
from wakeline.pipeline.settings import validate

SHIPPED = {"default": "demo.toml", "papers": "papers.toml"}
# The kind of evidence that each kind of node gives.
EVIDENCE = {"tracker": "passage", "hrrp": "hrrp", "identify": "identify", "imagery": "imagery", "ais-match": "ais"}
OPTIONAL: dict[str, tuple[Collection[str], Callable[[], None]]] = {
    "Radar": (("radar", "hrrp"), partial(require, "torch", "radar")),
    "Imagery": (("chips", "imagery"), require_libraries),
}


@dataclass(frozen=True)
class Demo:
    graph: Graph
    truths: list[Fields]
    kinds: set[str]
    """The kinds of evidence that the graph gives."""
    lacking: list[str]
    """For each branch that is left out, the line that adds it."""


def graph_file(name: str) -> Path:
    """`default`, `papers`, or the path of a graph like theirs."""
    path = Path(str(files("wakeline.config") / SHIPPED[name])) if name in SHIPPED else Path(name)
    if not path.is_file():
        raise InputError(f"{name}: no such graph; name {', '.join(SHIPPED)} or a TOML file")
    return path


def with_advice(error: InputError, path: Path) -> InputError:
    """A graph's error, with what to do where it only lacks the scene that the demo writes."""
    if not error.cause.endswith(f"no such file: {path.absolute().with_name(harbour.RECORDING)}"):
        return error
    return InputError(
        f"{path}: this graph reads a scene and models that the demo writes. Run it with `wakeline demo {path}`. "
        "Add `--out DIR` to keep them, and then DIR/graph.toml can be checked and run"
    )


def prepare(path: Path, folder: Path, seed: int = 0, say: Callable[[str], None] = lambda text: None) -> Demo:
    """Write the scene, the models that the graph at `path` names, and a copy of that graph, into `folder`."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder}: it is not empty, and simulated results are not mixed with others. Name a new folder"
        )
    tables = read_tables(path)
    nodes = tables.get("nodes")
    if not isinstance(nodes, dict) or not all(isinstance(table, dict) for table in nodes.values()):
        Graph(tables, name=str(path))  # which says what is wrong with it
    kinds = {name: table.get("kind", name) for name, table in tables["nodes"].items()}
    lacking = []
    for branch, (its_kinds, check) in OPTIONAL.items():
        own = {name for name, kind in kinds.items() if kind in its_kinds}
        try:
            check()
        except InputError as error:
            lacking += [f"{branch} was left out: {error}"] * bool(own)
            kinds = {name: kinds[name] for name in kinds if name not in own}
            tables["nodes"] = {name: _without(tables["nodes"][name], own) for name in kinds}

    ships = harbour.fleet(seed)
    array = next((_array(tables["nodes"][name], path) for name, kind in kinds.items() if kind == "beams"), None)
    trainers: dict[str, tuple[str, Collection[str], Callable[..., None]]] = {
        "hrrp": ("model", get_args(RadarMethod), models.train_radar),
        "imagery": ("model", ["builtin"], models.train_imagery),
        "identify": ("library", get_args(IdentifyMethod), partial(models.enrol, ships)),
    }
    jobs = {
        file: partial(train, folder / file, method, seed)
        for kind, (key, methods, train) in trainers.items()
        for method in methods
        for name, table in tables["nodes"].items()
        if kinds[name] == kind and table.get(key) == (file := f"{kind}-{method}.safetensors")
    }
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, folder / "graph.toml")
    say("Simulating a harbour, and training on its earlier days.")
    with models.training(jobs.values()):
        harbour.write_scene(folder, ships, array, seed)
    given = {EVIDENCE[kind] for kind in kinds.values() if kind in EVIDENCE}
    return Demo(Graph(tables, folder, name=path.name), [ship.truth() for ship in ships], given, lacking)


def _array(beams: dict[str, Any], path: Path) -> Array | None:
    """The pier's array, as the table of a `beams` node gives it."""
    sensor = validate(ArraySettings, {"sensors": beams.get("sensors", {})}, str(path), path.parent).array(
        harbour.SENSOR
    )
    return Array.of(sensor) if sensor else None


def _without(table: dict[str, Any], gone: set[str]) -> dict[str, Any]:
    inputs = table.get("inputs")
    return table | {"inputs": [name for name in inputs if name not in gone]} if isinstance(inputs, list) else table
