"""Passages and rejected candidates with their arrays, which their records lack."""

from collections.abc import Iterable, Iterator

from wakeline.nodes.messages.acoustic import Detection, Passage
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Message, Record


def whole_outputs(graph: Graph) -> dict[str, tuple[type[Message], ...]]:
    """For `Run`: the usual outputs, and the passages and candidates as the `fusion` node gets them."""
    outputs: dict[str, tuple[type[Message], ...]] = {}
    for sink in (spec for spec in graph.nodes.values() if spec.kind == "fusion"):
        for name in sink.inputs:
            if types := tuple(each for each in graph.edge_types(name, sink.name) if each in (Passage, Detection)):
                outputs[name] = types
    return outputs | dict.fromkeys(graph.outputs(), (Message,))


def paired(messages: Iterable[Message]) -> Iterator[tuple[Message, Passage | Detection | None]]:
    """The usual output of such a run, and beside each final record the passage or candidate that it stands for."""
    waiting: dict[tuple[str, object], Passage | Detection] = {}
    for message in messages:
        if isinstance(message, Passage | Detection):
            if message.state in ("ended", "rejected"):
                waiting[message.record()["type"], message.id] = message
        elif isinstance(message, Record) and message.fields["type"] in ("passage", "rejected"):
            yield message, waiting.pop((message.fields["type"], message.fields["id"]), None)
        else:
            yield message, None
