"""A graph laid out to run: its shards, the processes that hold them, and the links between them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, NodeSpec
from wakeline.pipeline.messages import Message, Notice, Snapshot, Watermark
from wakeline.pipeline.node import Source, Tap
from wakeline.pipeline.settings import suggest

CALLER = "(caller)"


@dataclass(frozen=True)
class Part:
    """A node, or one shard of it."""

    name: str
    spec: NodeSpec
    shard: int
    process: str


@dataclass(frozen=True)
class Edge:
    """A link from one part to another, or to the caller, and the types that it carries."""

    producer: Part
    consumer: Part | None
    types: tuple[type[Message], ...]

    @property
    def snapshots(self) -> bool:
        """Whether it takes its producer's states to a tap."""
        return self.types == (Snapshot,)

    @property
    def name(self) -> str:
        """Unique in its graph, and the same on every host."""
        return f"{self.producer.name}{'=' if self.snapshots else '-'}>{self.consumer.name if self.consumer else CALLER}"


class Plan:
    """`parts`, each after its inputs, and `edges`, in the order in which each consumer merges them.

    The caller gets all that the nodes in `outputs` send or, where that is a mapping, the types that it gives for each.
    """

    def __init__(self, graph: Graph, outputs: Collection[str] | None = None, host: str | None = None) -> None:
        self.graph = graph
        self.host = host
        nodes = graph.nodes
        for name in set(outputs or ()) - nodes.keys():
            raise InputError(f"{graph.name}: no node is called {name}. {suggest(name, nodes)}")
        shards = {name: _parts(spec) for name, spec in nodes.items()}
        self.parts = [part for parts in shards.values() for part in parts]
        self.sources = sorted(name for name, spec in nodes.items() if issubclass(spec.cls, Source))
        self.upstream: dict[str, set[str]] = {}
        for name, spec in nodes.items():
            self.upstream[name] = {each for producer in spec.inputs for each in (producer, *self.upstream[producer])}
        taps = [spec for spec in nodes.values() if issubclass(spec.cls, Tap)]
        if len(taps) > 1 or any(tap.name in above for tap in taps for above in self.upstream.values()):
            raise InputError(f"{graph.name}: a graph has one recorder at most, and no node takes input from it")
        self.cut_s = next((spec.cls.cut_s(spec.settings) for spec in taps if issubclass(spec.cls, Tap)), None)

        self.edges: list[Edge] = []
        for name, spec in nodes.items():
            below = [other for other in nodes.values() if name in self.upstream[other.name] and other not in taps]
            marked = any(issubclass(Watermark, other.cls.accepts) for other in below)
            for producer in spec.inputs:
                refined = graph.refined(producer, name)
                types = (*(t for t in spec.cls.accepts if t not in refined), Notice, *([Watermark] if marked else []))
                self.edges += [Edge(a, b, types) for a in shards[producer] for b in shards[name]]
        for tap in taps:
            played = [part for part in self.parts if self.upstream[part.spec.name] & set(tap.inputs)]
            self.edges += [Edge(part, shards[tap.name][0], (Snapshot,)) for part in played if part.spec is not tap]
        self.parts.sort(key=lambda part: part.spec in taps)

        usual = graph.outputs()
        outputs = usual if outputs is None else outputs
        for part in self.here:
            if part.spec.name in outputs:
                types = outputs[part.spec.name] if isinstance(outputs, Mapping) else (Message,)
                self.edges.append(Edge(part, None, types))
            elif part.spec.name in usual:
                self.edges.append(Edge(part, None, (Notice,)))

    @property
    def here(self) -> list[Part]:
        """The parts on this host."""
        return [part for part in self.parts if self.host in (None, part.spec.host)]

    def processes(self) -> dict[str, list[Part]]:
        """The parts on this host, by process."""
        found: dict[str, list[Part]] = {}
        for part in self.here:
            found.setdefault(part.process, []).append(part)
        return found

    def crosses(self, edge: Edge) -> bool:
        """Whether `edge` joins two hosts."""
        return bool(self.host and edge.consumer and edge.consumer.spec.host != edge.producer.spec.host)

    def port(self, part: Part) -> int:
        """Where the process of `part` listens for other hosts."""
        host = part.spec.host
        assert host
        listeners = {e.producer.process for e in self.edges if e.producer.spec.host == host and self.crosses(e)}
        return self.graph.hosts[host].port + sorted(listeners).index(part.process)


def _parts(spec: NodeSpec) -> list[Part]:
    # A first shard joins the unsharded nodes of its process; the others join the shards of their number.
    return [
        Part(
            f"{spec.name}.{n}" if spec.shards > 1 else spec.name, spec, n, f"{spec.process}.{n}" if n else spec.process
        )
        for n in range(spec.shards)
    ]
