"""A user's graph file, made ready for an archive job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wakeline.jobs.acoustic import Tables
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, read_tables
from wakeline.pipeline.messages import Message, Record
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
    sink = next((table for table in nodes.values() if table["kind"] == "fusion"), None) or _new_sink(graph, nodes)
    # Results that nobody else takes are stored too.
    loose = [name for name in graph.outputs() if _sends(graph, name, Record, Passage)]
    inputs = dict.fromkeys([*sink["inputs"], *loose])
    # The source tells the store which files are done. It comes last, so that this follows their results.
    sink["inputs"] = [*(name for name in inputs if name != sources[0]), sources[0]]
    return nodes, sources[0]


def _new_sink(graph: Graph, nodes: Tables) -> dict[str, Any]:
    if "fusion" in nodes:
        cause = "the job needs this name for the node that stores results"
        raise InputError(cause, place=graph.name, key=["nodes", "fusion"])
    inputs = [name for name in reversed(graph.nodes) if _sends(graph, name, Record, Effort)]
    return nodes.setdefault("fusion", {"kind": "fusion", "inputs": inputs})


def _sends(graph: Graph, name: str, *types: type[Message]) -> bool:
    cls = graph.nodes[name].cls
    return not issubclass(cls, Sink) and any(each in cls.emits for each in types)
