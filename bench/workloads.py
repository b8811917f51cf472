"""What to measure: a graph that writes nowhere but a scratch folder, and the input for its sources."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from wakeline.bench.apart import apart
from wakeline.bench.station import ARRAY_KINDS, EXTRAS, SOUND, Sound, Tables, sending, station, write_files
from wakeline.jobs.playback import arrange, playbacks
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.graph import Graph, kinds, node_class, settings_class
from wakeline.pipeline.messages import MARKS, Message
from wakeline.pipeline.node import Sink, Source
from wakeline.pipeline.settings import suggest, validate

# A node of the user's gets each type that it takes from the first of these that sends it.
_SUPPLIERS = ("demon", "levels", "blades", "tracker", "loudness", "audio", "radar", "hrrp", "chips")
_UNTIMED = {"ais": "it sends once a second by the clock, however much it has read"}


@dataclass
class Workload:
    """A graph to run once, and the nodes of it to measure."""

    graph: Graph | None
    input: str
    measured: list[str]
    sized: list[str] = field(default_factory=list)
    """The nodes of the whole graph, where all of them are measured."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of these is not measured."""
    seconds: float = math.inf


@contextmanager
def simulated(names: Sequence[str], folder: Path, sound: Sound, changes: Mapping[str, Any]) -> Iterator[Workload]:
    """The kinds in `names`, or all that are installed, on a simulated station."""
    tables, skipped = station(sound), _UNTIMED | apart(_lacking)
    skipped |= {kind: "it needs an array. Add --array" for kind in ARRAY_KINDS if kind not in tables}
    whole = [name for name in tables if name not in EXTRAS]
    wanted = list(names or dict.fromkeys([*tables, *kinds()]))
    for kind in wanted:
        if kind not in tables and kind not in skipped:
            try:
                tables[kind] = _own_table(kind, _settings(kind, changes))
            except InputError as error:
                skipped[kind] = str(error)
    measured = [name for name in wanted if name not in skipped]
    tables = _upstream({name: table for name, table in tables.items() if name not in skipped}, measured)
    for key in changes:
        if (name := key.partition(".")[0]) not in tables and name not in skipped:
            raise InputError(f"--set {key}: should be NODE.SETTING=VALUE. {suggest(name, tables)}")
    radar_model = changes.get("hrrp.model")
    apart(partial(write_files, tables, folder, sound, radar_model and Path(radar_model)))
    with ExitStack() as stack:
        if "feed" in tables:
            tables["feed"]["source"] = stack.enter_context(sending(folder / SOUND))
        graph = _changed(Graph({"nodes": tables}, folder, name="the station"), changes) if tables else None
        sized = [] if names else [name for name in whole if name in tables]
        yield Workload(graph, str(sound), measured, sized, {name: skipped[name] for name in wanted if name in skipped})


def given(
    names: Sequence[str],
    graph: Graph | None,
    paths: Sequence[Path],
    folder: Path,
    sound: Sound,
    changes: Mapping[str, Any],
) -> Workload:
    """The nodes in `names`, or all, of the user's graph or of the one that `replay` would play `paths` through."""
    out, seconds = folder / "out", sound.seconds
    own = [name for name in names if name in kinds() and name not in (*station(sound), *(graph.nodes if graph else ()))]
    settings = {kind: _settings(kind, changes) for kind in own}
    changes = {key: value for key, value in changes.items() if key.partition(".")[0] not in own}
    if paths:
        playing = next(playbacks(paths, out, graph=graph, changes=changes)).graph
        described = f"up to {seconds:g} s of {', '.join(path.name for path in paths)}"
    else:
        assert graph
        feeds = _feeds(graph, folder, sound)
        playing = Graph({"nodes": arrange(graph.tables()["nodes"], feeds, out, changes=changes)}, name=graph.name)
        described = str(sound) if (folder / SOUND).exists() else f"up to {seconds:g} s of its files"
    tables = playing.tables()["nodes"]
    for kind in set(names) - tables.keys() - (graph.nodes.keys() if graph else set()):
        if kind not in own:
            raise InputError(f"{kind}: no such node takes this input. {suggest(kind, tables)}")
        with naming(kind):
            tables[kind] = _own_table(kind, settings[kind], playing)
    skipped = dict.fromkeys(graph.nodes if graph else (), "it has no input here, or acts on the world outside")
    skipped = {name: why for name, why in skipped.items() if name not in tables}
    for name, spec in playing.nodes.items():
        # Only `out` can be turned aside, and simulated results must not reach a store of the user's.
        if issubclass(spec.cls, Sink) and spec.kind != "fusion" and not tables[name].get("out") and name not in names:
            skipped[name] = "it is a sink with no `out` setting. Name it to let it write where it does"
        elif spec.inputs and skipped.keys() >= set(spec.inputs):
            skipped[name] = "its inputs are not measured"
    measured = [name for name in tables if name not in skipped and (not names or name in names)]
    tables = _upstream({name: table for name, table in tables.items() if name not in skipped}, measured)
    skipped = {name: why for name, why in skipped.items() if not names or name in names}
    pruned = Graph({"nodes": tables}, name=graph.name if graph else paths[0].name) if tables else None
    return Workload(pruned, described, measured, [] if names else measured, skipped, seconds)


def _lacking() -> dict[str, str]:
    """The kinds whose extra is not installed, each with the line that installs it."""
    from wakeline.jobs.demo import OPTIONAL

    lacking: dict[str, str] = {}
    for its_kinds, check in OPTIONAL.values():
        try:
            check()
        except InputError as error:
            lacking |= dict.fromkeys(its_kinds, str(error))
    return lacking


def _feeds(graph: Graph, folder: Path, sound: Sound) -> Tables:
    """Simulated sound for each source of sound. Any other source stays if it reads files."""
    tables, feeds = graph.tables()["nodes"], {}
    for name, spec in graph.nodes.items():
        if spec.inputs:
            continue
        if Audio not in spec.cls.emits:
            if apart(partial(_repeats, spec.make)):
                feeds[name] = {key: value for key, value in tables[name].items() if key != "host"}
            continue
        if not (folder / SOUND).exists():
            apart(partial(sound.write, folder / SOUND))
        path = folder / f"sound-{len(feeds)}" / SOUND.replace("pier", name)
        path.parent.mkdir()
        os.link(folder / SOUND, path)
        feeds[name] = {"kind": "audio", "paths": [path], "block_s": sound.block_s}
    if not feeds:
        raise InputError(f"{graph.name}: its sources are live, and none sends sound. Give a recording with --input")
    return feeds


def _repeats(make: Any) -> bool:
    with closing(make()) as source:
        return bool(source.repeats)


def _own_table(kind: str, settings: Mapping[str, Any], graph: Graph | None = None) -> dict[str, Any]:
    """The table of a kind that is not shipped, fed by the station or by `graph`."""
    cls = node_class(kind, kind)
    if issubclass(cls, Source):
        if cls.live:
            raise InputError("it is a live source")
        table = dict(settings)
    else:
        suppliers = {name: node_class(name) for name in _SUPPLIERS if not graph or name in graph.nodes}
        inputs = [_supplier(taken, suppliers) for taken in cls.accepts if taken not in MARKS]
        if not any(inputs):
            raise InputError("no shipped node sends what it takes. Name a graph file that feeds it")
        table = {"inputs": list(dict.fromkeys(filter(None, inputs))), **settings}
    # Its settings are checked now, so that one which is needed costs only this node's figures.
    checked = validate(settings_class(cls), settings, f"--set {kind}", Path.cwd())
    return table | {key: getattr(checked, key) for key in settings}


def _supplier(taken: type[Message], suppliers: Mapping[str, Any]) -> str | None:
    return next((name for name, cls in suppliers.items() if any(issubclass(each, taken) for each in cls.emits)), None)


def _settings(name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in changes.items() if key.partition(".")[0] == name}


def _changed(graph: Graph, changes: Mapping[str, Any]) -> Graph:
    """The graph with new settings, whose paths start from the working folder."""
    tables = {name: table | _settings(name, changes) for name, table in graph.tables()["nodes"].items()}
    return Graph({"nodes": tables}, name=graph.name)


def _upstream(tables: Tables, names: Collection[str]) -> Tables:
    """The tables of `names` and of all that feeds them, with no edge from a node that is not there."""
    needed, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) in tables and name not in needed:
            needed.add(name)
            waiting += tables[name].get("inputs", ())
    return {
        name: table | {"inputs": [each for each in table.get("inputs", ()) if each in needed]}
        for name, table in tables.items()
        if name in needed
    }
