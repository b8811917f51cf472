"""A user's graph file, made ready for an archive job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wakeline.jobs.acoustic import Tables
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, read_tables
from wakeline.pipeline.messages import Record
from wakeline.pipeline.node import Sink


def read_graph(path: Path, recordings: Sequence[Path]) -> tuple[Tables, str]:
    """The file's nodes, each on this machine and unsharded, and the name of the one that plays recordings.

    `recordings` take the place of that node's own, if there are any.
    """
    tables = read_tables(path)
    given = tables["nodes"] if isinstance(tables.get("nodes"), dict) else {}
    sources = [name for name, table in given.items() if isinstance(table, dict) and table.get("kind", name) == "audio"]
    if recordings:
        for name in sources:
            given[name]["paths"] = list(recordings)
    graph = Graph(tables, path.parent, name=str(path))
    if len(sources) != 1:
        cause = f'`analyze` needs one node of kind "audio", and this graph has {len(sources)}. Use `wakeline run`'
        raise InputError(cause, place=path)
    nodes: Tables = graph.tables()["nodes"]
    for table in nodes.values():
        table.pop("host", None)
        table["shards"] = 1
    sink = _sink(graph, nodes)
    # The source tells the store which files are done. It comes last, so that this follows their results.
    sink["inputs"] = [*(name for name in sink["inputs"] if name != sources[0]), sources[0]]
    return nodes, sources[0]


def _sink(graph: Graph, nodes: Tables) -> dict[str, Any]:
    """The graph's `fusion` node. Where it has none, a new one, which takes the results that nobody else does."""
    if found := [table for table in nodes.values() if table["kind"] == "fusion"]:
        return found[0]
    if "fusion" in nodes:
        cause = "the job needs this name for the node that stores results"
        raise InputError(cause, place=graph.name, key=["nodes", "fusion"])
    consumed = {name for spec in graph.nodes.values() for name in spec.inputs}
    inputs = [
        name
        for name, spec in reversed(graph.nodes.items())
        if not issubclass(spec.cls, Sink)
        and {Record, Effort, *([] if name in consumed else [Passage])} & set(spec.cls.emits)
    ]
    return nodes.setdefault("fusion", {"kind": "fusion", "inputs": inputs})
