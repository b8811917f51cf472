"""A graph's bottleneck, and the channels that a machine can carry, from the figures of its nodes."""

from collections.abc import Mapping, Sequence

from wakeline.bench.figures import Fields, rounded
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.plan import Plan

Loads = dict[str, dict[str, float]]
"""By process and node: the share of a core that it takes at real time."""


def size(graph: Graph, records: Mapping[tuple[str, str], Fields], links: Sequence[Fields], cores: int) -> Fields | None:
    """What `cores` can carry of `graph`, from its nodes' records by name and mode. None where no input has a pace.

    A node costs its time behind sockets for the share of its messages that `links` brought from other processes, and
    its direct time for the rest. A process has one core at most. More channels cost more only below the sound.
    """
    chosen = {name: record for (name, mode), record in records.items() if mode == "sockets" and record["input_s"]}
    if not chosen:
        return None
    costs = {}
    for name, record in chosen.items():
        share = _crossing(graph, name, links)
        seconds = ([*each["seconds_range"], each["seconds"]] for each in (records[name, "direct"], record))
        costs[name] = [(near + share * (far - near)) / record["input_s"] for near, far in zip(*seconds, strict=True)]
    least, most, usual = (_loads(graph, {name: costs[name][n] for name in costs}) for n in range(3))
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


def _crossing(graph: Graph, name: str, links: Sequence[Fields]) -> float:
    spec = graph.nodes[name]
    counts = {link["from"]: link["delivered"] for link in links if link["to"] == name}
    far = sum(count for producer, count in counts.items() if graph.nodes[producer].process != spec.process)
    return float(far / (sum(counts.values()) or 1))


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
