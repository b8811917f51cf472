"""A graph as text."""

from collections.abc import Iterator

from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import MARKS


def draw(graph: Graph) -> list[str]:
    """A tree from each source, with the types on each edge. A node with several inputs unfolds under the last."""
    waiting = {name: len(spec.inputs) for name, spec in graph.nodes.items()}

    def below(name: str, indent: str) -> Iterator[str]:
        consumers = [other for other, spec in graph.nodes.items() if name in spec.inputs]
        for consumer in consumers:
            last = consumer == consumers[-1]
            types = [t.__name__ for t in graph.edge_types(name, consumer) if t not in MARKS]
            waiting[consumer] -= 1
            label = f"{consumer} (below)" if waiting[consumer] else _label(graph, consumer)
            yield f"{indent}{'└─' if last else '├─'} {label}  ← {', '.join(types)}".removesuffix("  ← ")
            if not waiting[consumer]:
                yield from below(consumer, indent + ("   " if last else "│  "))

    sources = [name for name, spec in graph.nodes.items() if not spec.inputs]
    return [line for name in sources for line in (_label(graph, name), *below(name, ""))]


def _label(graph: Graph, name: str) -> str:
    spec = graph.nodes[name]
    facts = [
        spec.kind != name and spec.kind,
        spec.shards > 1 and f"{spec.shards} shards",
        spec.process != name and f"in process {spec.process}",
        spec.host and f"on {spec.host}",
    ]
    said = ", ".join(fact for fact in facts if fact)
    return f"{name} [{said}]" if said else name
