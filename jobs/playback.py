"""From recordings to the graphs that play them."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from wakeline.formats.audio import is_audio_name
from wakeline.jobs.acoustic import Analysis, Tables, acoustic_nodes
from wakeline.nodes.store import DATABASE, Store
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, kinds, node_class
from wakeline.pipeline.identity import MODEL_SETTINGS, describe, model_hashes, suits, versions
from wakeline.pipeline.messages import Gap, Notice, Record, Watermark
from wakeline.pipeline.node import Sink, Source, Tap
from wakeline.pipeline.settings import suggest
from wakeline.replay.recording import Part
from wakeline.replay.series import series

# The settings by which the shipped nodes write, and where each goes in a replay's own folder. A replay must touch
# nothing of the run that it plays. Any other node's `out` goes to a folder of the node's name.
_WRITES = {"fusion": {"out": "."}, "clips": {"folder": "clips"}, "ais-match": {"index": "ais.sqlite"}}
# Short enough that a paced waterfall moves smoothly.
_BLOCK_S = 1.0
_RADAR_SUFFIXES = (".npz", ".npy", ".mat", ".csv")


@dataclass
class Playback:
    """One unbroken stretch of a recording. `Run(graph, **options)` plays it."""

    graph: Graph
    options: dict[str, Any] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


def playbacks(
    paths: Sequence[Path],
    out: Path,
    *,
    graph: Graph | None = None,
    node: str | None = None,
    changes: Mapping[str, Any] | None = None,
    since: float = -math.inf,
    until: float = math.inf,
) -> Iterator[Playback]:
    """A playback for each stretch of the recordings in `paths`, as `open_parts` finds them. All writing goes to `out`.

    Plain audio or radar files are one stretch, which plays through the shipped nodes unless `graph` is given.

    Args:
        graph: Play through this graph, and not the recorded one.
        node: Play only as far as this node, and give its output.
        changes: New values, by `NODE.SETTING`.
        since: Give results from this stamp time. The file that holds it is played from its start, for the states.
        until: Stop at this stamp time.
    """
    if not all(map(_is_recording, paths)):
        playing = _plain_graph(paths, out, graph, node, changes)
        yield Playback(playing, {"since": since, "until": until, "outputs": [node] if node else None})
        return
    stretches = [parts for whole in _stretches(open_parts(paths)) if (parts := _within(whole, since, until))]
    if not stretches:
        raise InputError(f"{paths[0]}: nothing was recorded in that time")
    for parts in stretches:
        first = parts[0]
        tables = graph.tables()["nodes"] if graph else _recorded_tables(first)
        played = {"kind": "recording", "paths": [part.path.absolute() for part in parts]}
        feeds = {name: played | {"topic": topic} for name, topic in _match_topics(first, tables).items()}
        tables = arrange(tables, feeds, out, node=node, changes=changes, own_sinks=graph is not None)
        name = graph.name if graph else str(first.path)
        playing = Graph({"nodes": tables}, name=name)

        stale = _stale(first, playing, graph, changes or {}, since)
        states = {part: state for part, state in first.states().items() if part.partition(".")[0] not in stale}
        options = {"states": states, "since": since, "until": until, "outputs": [node] if node else None}
        yield Playback(playing, options, list(_notices(parts, playing)))


def start_time(paths: Sequence[Path]) -> float:
    """The event time at which the recordings or the plain files in `paths` begin."""
    if all(map(_is_recording, paths)):
        return next((time for part in open_parts(paths) for time, _ in part.times()), 0.0)
    name, table = _plain_source(paths)
    source = Graph({"nodes": {name: table}}, name="replay").nodes[name].make()
    assert isinstance(source, Source)
    with closing(source):
        return next((message.time for message in source.read() if not isinstance(message, Notice)), 0.0)


def stamp_time(paths: Sequence[Path], time: float) -> float:
    """The stamp time at which event time reached `time`. A feed's stamps say when its sound arrived."""
    if not (math.isfinite(time) and all(map(_is_recording, paths))):
        return time
    parts = open_parts(paths)
    first = max((n for n, part in enumerate(parts) if next(part.times(), (math.inf,))[0] <= time), default=0)
    stamps = (stamp for part in parts[first:] for event_time, stamp in part.times() if event_time >= time)
    return next(stamps, sys.float_info.max)


def check_store(out: Path, graph: Graph) -> None:
    """Refuse a store that holds the results of anything but this same replay."""
    if not (out / DATABASE).exists():
        return
    with Store(out) as store:
        runs = [(run["graph"], run["models"]) for run in store.runs()]
    if runs and (describe(graph)["graph"], model_hashes(graph)) not in runs:
        raise InputError(f"{out}: it holds the results of another run, or of other settings. Give --out a new folder")


def open_parts(paths: Sequence[Path]) -> list[Part]:
    """The files of recordings. The name given to `--record` stands for all its files, and a numbered one for itself."""
    found: dict[Path, None] = {}
    for path in paths:
        files = list(series(path).values())
        if not files:
            raise InputError(f"{path}: no such recording")
        found |= dict.fromkeys(files)
    # A shell lists `night.0002.mcap` ahead of `night.mcap`.
    return sorted(map(Part.open, found), key=lambda part: part.facts["start"])


def arrange(
    tables: Tables,
    feeds: Tables,
    out: Path,
    *,
    node: str | None = None,
    changes: Mapping[str, Any] | None = None,
    own_sinks: bool = True,
) -> Tables:
    """The nodes downstream of those that `feeds` replace, writing only to `out`. `tables` has each after its inputs.

    Recorders and alerts are left out, and so are sinks other than fusion unless `own_sinks`.
    """
    kept: Tables = {}
    for name, table in tables.items():
        inputs = [each for each in table["inputs"] if each in kept]
        if name in feeds:
            kept[name] = {"process": table["process"], **feeds[name]}
        elif inputs and _plays(table["kind"], f"nodes.{name}", own_sinks):
            writes = _WRITES.get(table["kind"], {"out": name} if table.get("out") else {})
            kept[name] = {key: value for key, value in table.items() if key not in ("host", "publish")}
            kept[name] |= {"inputs": inputs} | {key: out.absolute() / place for key, place in writes.items()}
    for key, value in (changes or {}).items():
        name, _, setting = key.partition(".")
        if name not in kept or not setting:
            raise InputError(f"--set {key}: should be NODE.SETTING=VALUE. {suggest(name, kept)}")
        kept[name][setting] = value
    if node is None:
        return kept
    if node not in kept:
        raise InputError(f"--node {node}: no such node is played. {suggest(node, kept)}")
    needed = {node}
    for name in reversed(kept):
        needed |= set(kept[name].get("inputs", ())) if name in needed else set()
    return {name: table for name, table in kept.items() if name in needed}


def _is_recording(path: Path) -> bool:
    return not (path.is_dir() or is_audio_name(path.name) or path.suffix.lower() in _RADAR_SUFFIXES)


def _plain_source(paths: Sequence[Path]) -> tuple[str, dict[str, Any]]:
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file")
    radar = [path for path in paths if path.suffix.lower() in _RADAR_SUFFIXES]
    if any(map(_is_recording, paths)) or (radar and len(paths) > 1):
        raise InputError(f"{paths[0]}: play recordings, or audio files, or one radar file, and not a mixture")
    if radar:
        return "radar", {"kind": "radar", "path": radar[0].absolute()}
    return "audio", {"kind": "audio", "paths": [path.absolute() for path in paths], "block_s": _BLOCK_S}


def _plain_graph(
    paths: Sequence[Path], out: Path, graph: Graph | None, node: str | None, changes: Mapping[str, Any] | None
) -> Graph:
    name, source = _plain_source(paths)
    if graph:
        tables = graph.tables()["nodes"]
        sent = set(node_class(source["kind"]).emits) - {Gap, Notice, Watermark, Record}
        fitting = [each for each, spec in graph.nodes.items() if not spec.inputs and sent & set(spec.cls.emits)]
        if len(fitting) != 1:
            raise InputError(
                f"{graph.name}: it needs one {name} source for the file to replace, and has {len(fitting)}"
            )
        name, own = fitting[0], tables[fitting[0]]
        if own["kind"] == source["kind"]:
            source = {key: value for key, value in own.items() if key not in ("address", "host")} | source
    elif name == "audio":
        tables = Graph({"nodes": acoustic_nodes(source, Analysis(out=out))}).tables()["nodes"]
    elif "hrrp.model" in (changes or {}):
        stages = {"radar": [], "hrrp": ["radar"], "fusion": ["hrrp"]}
        tables = {each: {"kind": each, "inputs": inputs, "process": each} for each, inputs in stages.items()}
    else:
        raise InputError(f"{paths[0]}: radar frames need a model. Add --set hrrp.model=FILE, or --graph")
    tables = arrange(tables, {name: source}, out, node=node, changes=changes)
    return Graph({"nodes": tables}, name=graph.name if graph else "replay")


def _plays(kind: Any, place: str, own_sinks: bool) -> bool:
    if isinstance(kind, str) and kind not in kinds():
        raise InputError(f"{place}: the kind {kind} is not installed here. Name a graph with --graph")
    cls = node_class(kind, place)
    return kind != "alert" and not issubclass(cls, Tap) and (own_sinks or kind == "fusion" or not issubclass(cls, Sink))


def _recorded_tables(part: Part) -> Tables:
    """The graph that a file holds, with the models that were kept beside it."""
    tables = part.facts["graph"].get("nodes")
    if not (isinstance(tables, dict) and all(map(_is_table, tables.values()))):
        raise InputError(f"{part.path}: the graph in it is damaged. Name one with --graph")
    tables = {name: {"process": name} | table for name, table in tables.items()}
    folder = part.path.absolute().parent / Path(part.facts["models_folder"]).name
    for key, digest in part.facts["models"].items():
        name, _, setting = key.partition(".")
        if name in tables and (kept := folder / Path(str(digest)).name).is_file():
            tables[name][setting] = kept
    return tables


def _is_table(table: object) -> bool:
    match table:
        case {"kind": str(), "inputs": list(inputs)}:
            return all(isinstance(name, str) for name in inputs)
    return False


def _match_topics(part: Part, tables: Tables) -> dict[str, str]:
    """The topic for each node that the recording stands in for."""
    topics = part.facts["topics"]
    sources = [name for name, table in tables.items() if not table["inputs"]]
    if matched := {topic: topic for topic in topics if topic in tables}:
        return matched
    if len(topics) == len(sources) == 1:
        return {sources[0]: topics[0]}
    raise InputError(f"{part.path}: it holds what {', '.join(topics)} sent, and the graph has no node of such a name")


def _stale(part: Part, playing: Graph, given: Graph | None, changes: Mapping[str, Any], since: float) -> set[str]:
    """The nodes that start afresh, since their recorded states would not suit them."""
    stale = {key.partition(".")[0] for key in changes if key.partition(".")[2] not in (*MODEL_SETTINGS, "updates")}
    ended: set[str] = set()
    for name, spec in playing.nodes.items():
        if set(spec.inputs) <= ended if spec.inputs else getattr(spec.settings, "topic", None) in part.facts["ended"]:
            ended.add(name)
        changed = given and not suits(given.nodes[name], part.facts["fingerprints"].get(name))
        if changed or (issubclass(spec.cls, Sink) and since > part.facts["start"]):
            stale.add(name)
    return stale | ended


def _stretches(parts: list[Part]) -> list[list[Part]]:
    stretches = [parts[:1]]
    for before, part in pairwise(parts):
        if part.facts["run"] == before.facts["run"] and part.facts["follows"] == before.facts["start"]:
            stretches[-1].append(part)
        else:
            stretches.append([part])
    return stretches


def _within(parts: list[Part], since: float, until: float) -> list[Part]:
    """The files to play: from the last one before `since` that holds the nodes' states."""
    if since > parts[-1].facts["start"] and parts[-1].last_time() < since:
        return []
    first = max((n for n, part in enumerate(parts) if part.facts["start"] <= since and not part.after), default=0)
    return [part for part in parts[first:] if part.facts["start"] < until]


def _notices(parts: list[Part], graph: Graph) -> Iterator[Notice]:
    def notice(part: Part, level: Any, text: str) -> Notice:
        return Notice(time=part.facts["start"], sensor="", level=level, place=str(part.path), text=text)

    facts = parts[0].facts
    for part in parts:
        if not part.whole:
            yield notice(part, "warning", "cut off, or still being written. All that is whole is played")
        if part.mended:
            yield notice(part, "warning", "the head of a chunk is damaged. What the chunk holds is played")
    if parts[0].after:
        yield notice(parts[0], "info", "it holds no states, so the nodes start afresh and the first results may differ")
    for key, digest in model_hashes(graph).items():
        if facts["models"].get(key) != digest:
            yield notice(parts[0], "info", f"{key} is not the model of the recorded run")
    for name, version in versions().items():
        if facts["versions"].get(name, version) != version:
            yield notice(parts[0], "info", f"recorded with {name} {facts['versions'][name]}; this is {version}")
