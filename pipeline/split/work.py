"""What a job asks of the runtime, and which of a graph's nodes can be split."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from wakeline.pipeline.graph import Graph, NodeSpec
from wakeline.pipeline.messages import Data, Message
from wakeline.pipeline.node import Node, Source
from wakeline.pipeline.plan import Edge, Plan


class Stretch(Protocol):
    """A run of one sensor's messages, which any machine can read, and read again."""

    closes: bool
    """Whether it is that sensor's last."""
    repeated: bool
    """Whether an earlier job has had it, so that it is read only to fill the nodes' memory."""

    def messages(self) -> Iterator[Message]:
        """What the source would send."""


class Task(Data):
    """What a worker does at one go: it carries on one sensor from the task before, or it `opens` some."""

    stretches: list[Stretch]
    opens: bool
    long: bool
    """Whether it is so much longer than the nodes' memory that all of them are worth running ahead."""
    size: float
    """For progress, in any one unit."""


@dataclass(kw_only=True)
class Work:
    """The tasks that stand in for the node `source`. Each begins on `CUT_GRID_S`, or where a stream does."""

    source: str
    tasks: Sequence[Task]
    bulky: tuple[type[Message], ...]
    """The types that are too large to hold or ship, and are made again where they are needed."""
    workers: int = 1
    """With one, all is done in the caller's process."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then do the tasks."""
    is_new: Callable[[Message], bool] = lambda result: True
    """For the sinks."""


class Split:
    """The nodes that run on the workers: each that declares its memory, unless it follows one that runs in order."""

    def __init__(self, plan: Plan, work: Work) -> None:
        self.source, self.bulky, self.cut_s = work.source, work.bulky, plan.cut_s
        edges = [edge for edge in plan.edges if not edge.snapshots]
        self.nodes = self._choose(plan.graph, [edge for edge in edges if self._is_bulky(edge)])
        """By name, each after its inputs."""
        self.memories_s = {name: memory_s(spec) or 0.0 for name, spec in self.nodes.items()}
        self.inputs = {name: [edge for edge in edges if _consumer(edge) == name] for name in self.nodes}
        self.feeders = {
            name: {edge.producer.name for edge in inputs if self._is_bulky(edge)}
            for name, inputs in self.inputs.items()
        }
        """For each node, the inputs that must run again when it does, since what they send is not held."""
        leaving = [edge for edge in edges if edge.producer.name in self and _consumer(edge) not in self]
        self.replayed = any(map(self._is_bulky, leaving))
        """Whether a node that runs in order needs the source's bulky messages, which the caller then reads too."""
        self.wanted: dict[str, tuple[type[Message], ...]] = {}
        """For each node, the types that leave the workers."""
        for edge in leaving:
            self.wanted[edge.producer.name] = self.wanted.get(edge.producer.name, ()) + edge.types
        self.early = {name for name, feeders in self.feeders.items() if feeders}
        """Those that take bulky input, and all before them. They must run while that input is at hand."""
        for name in reversed(self.nodes):
            if name in self.early:
                self.early |= self.nodes.keys() & self.nodes[name].inputs
        self.front: list[str] = []
        """Those that take only bulky input and are always at rest. They are worth running ahead in any task."""
        for name, spec in self.nodes.items():
            if spec.cls.at_rest is Node.at_rest and self.feeders[name] == set(spec.inputs) <= {
                self.source,
                *self.front,
            }:
                self.front.append(name)

    def __contains__(self, name: str | None) -> bool:
        return name == self.source or name in self.nodes

    def with_feeders(self, names: Iterable[str]) -> list[str]:
        """These nodes, and all that must run again when they do, in order."""
        needed = set(names)
        for each in reversed(self.nodes):
            if each in needed:
                needed |= self.feeders[each]
        return [each for each in self.nodes if each in needed]

    def _choose(self, graph: Graph, bulky: list[Edge]) -> dict[str, NodeSpec]:
        barred = {name for name, spec in graph.nodes.items() if spec.cls.in_order or memory_s(spec) is None}
        while True:
            chosen: dict[str, NodeSpec] = {}
            for name, spec in graph.nodes.items():
                if name not in barred and spec.inputs and set(spec.inputs) <= {self.source, *chosen}:
                    chosen[name] = spec
            shipping = chosen.keys() & {edge.producer.name for edge in bulky if _consumer(edge) not in chosen}
            if not shipping:
                return chosen
            barred |= shipping

    def _is_bulky(self, edge: Edge) -> bool:
        sent = [each for each in self.bulky if issubclass(each, edge.producer.spec.cls.emits)]
        return any(issubclass(each, edge.types) for each in sent)


def memory_s(spec: NodeSpec) -> float | None:
    """What the node declares. A source takes no input, and so has none to remember."""
    return 0.0 if issubclass(spec.cls, Source) else spec.cls.memory_s(spec.settings)


def reaches_s(graph: Graph, counted: Container[str]) -> dict[str, float]:
    """How far back each node's output depends on the sources: the `counted` nodes' memories on its longest path."""
    reaches: dict[str, float] = {}
    for name, spec in graph.nodes.items():
        own_s = (memory_s(spec) or 0.0) if name in counted else 0.0
        reaches[name] = own_s + max((reaches[each] for each in spec.inputs), default=0.0)
    return reaches


def _consumer(edge: Edge) -> str | None:
    return edge.consumer.name if edge.consumer else None
