"""A graph's bottleneck, and the channels that a machine can carry, from the figures of its nodes."""

from collections.abc import Mapping

from wakeline.pipeline.graph import Graph
from wakeline.pipeline.plan import Plan
from wakeline.replay.bench.figures import Fields, rounded

Loads = dict[str, dict[str, float]]
"""By process and node: the share of a core that it takes at real time."""


def size(graph: Graph, records: Mapping[tuple[str, str], Fields], cores: int) -> Fields | None:
    """What `cores` can carry of `graph`, from its nodes' records by name and mode. None where no input has a pace.

    A node costs its time behind sockets where it has an input in another process, and otherwise its direct time. A
    process has one core at most. Each further channel costs the same in the nodes below the sound, and nothing else.
    """
    chosen = {}
    for name, spec in graph.nodes.items():
        mode = "sockets" if any(graph.nodes[each].process != spec.process for each in spec.inputs) else "direct"
        if (name, mode) in records and records[name, mode]["input_s"]:
            chosen[name] = records[name, mode]
    if not chosen:
        return None
    timings = ([*record["seconds_range"], record["seconds"]] for record in chosen.values())
    least, most, usual = (
        _loads(graph, {name: each / chosen[name]["input_s"] for name, each in zip(chosen, seconds, strict=True)})
        for seconds in zip(*timings, strict=True)
    )
    busiest = usual[_busiest(usual)]
    figures = {
        "node": max(busiest, key=busiest.__getitem__),
        "process": _busiest(usual),
        "cores": cores,
        "times_real_time": rounded(_pace(usual, cores)),
        "times_real_time_range": [rounded(_pace(most, cores)), rounded(_pace(least, cores))],
    }
    heard = max(record["input_channels"] or 0 for record in chosen.values())
    if not heard:
        return figures | {"channels": None, "channels_limit": None}
    growing = {
        process: {name: load for name, load in shares.items() if chosen[name]["input_channels"]}
        for process, shares in usual.items()
    }
    spare = max(0.0, cores - _total(usual) + _total(growing))
    limit = _busiest(growing) if _pace(growing, spare) < spare / _total(growing) else None
    return figures | {"channels": int(heard * _pace(growing, spare)), "channels_limit": limit}


def _loads(graph: Graph, by_node: Mapping[str, float]) -> Loads:
    return {
        process: {
            part.spec.name: by_node[part.spec.name] / part.spec.shards for part in parts if part.spec.name in by_node
        }
        for process, parts in Plan(graph).processes().items()
    }


def _total(loads: Loads) -> float:
    return sum(sum(shares.values()) for shares in loads.values())


def _busiest(loads: Loads) -> str:
    return max(loads, key=lambda process: sum(loads[process].values()))


def _pace(loads: Loads, cores: float) -> float:
    """How many times these loads fit."""
    return min(1 / sum(loads[_busiest(loads)].values()), cores / _total(loads))
