"""Each node's input, kept on disk from one run of its graph, so that the node can then be timed alone."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import field
from pathlib import Path
from typing import Any, BinaryIO

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import MARKS, Data, Message, Notice, Record, Tick
from wakeline.pipeline.node import Node, Source
from wakeline.pipeline.run import Run

# A node's whole input is held in memory to be sent, so a source is read no further than this.
MOST_BYTES = 512 << 20
MOST_MESSAGES = 100_000


class Extent(Data):
    """How much a source has sent."""

    messages: int = 0
    size: int = 0
    sound_s: float = 0.0
    channel_s: float = 0.0
    times: list[float] = field(default_factory=lambda: [math.inf, -math.inf])

    @property
    def seconds(self) -> float:
        """The real time that it stands for."""
        return self.sound_s or max(0.0, self.times[1] - self.times[0])

    def within(self, messages: Iterable[Message], seconds: float) -> Iterator[Message]:
        """`messages`, counted, until they cover `seconds` or reach a limit of size."""
        for sent in messages:
            for message in sent.messages if type(sent) is Tick else [sent]:
                self.messages += 1
                self.size += sum(getattr(value, "nbytes", 0) for value in vars(message).values())
                if isinstance(message, Audio):
                    self.sound_s += len(message.samples) / message.rate_hz
                    self.channel_s += message.samples.size / message.rate_hz
                elif not isinstance(message, (*MARKS, Record)):
                    self.times = [min(self.times[0], message.time), max(self.times[1], message.time)]
            yield sent
            if self.seconds >= seconds or self.size >= MOST_BYTES or self.messages >= MOST_MESSAGES:
                return


def capture(
    graph: Graph, names: Collection[str], folder: Path, seconds: float
) -> tuple[dict[str, Extent], list[dict[str, Any]]]:
    """Run `graph` here, and keep the input of each of `names` as `folder/NAME`. Counts each source and link."""
    tables, extents = graph.tables()["nodes"], {}
    with ExitStack() as stack:
        for name, spec in graph.nodes.items():
            tables[name] = {key: value for key, value in tables[name].items() if key not in ("shards", "host")}
            if issubclass(spec.cls, Source):
                extents[name] = Extent()
                tables[name]["kind"] = _counted(spec.cls, extents[name], seconds)
            elif name in names:
                tables[name]["kind"] = _taped(spec.cls, stack.enter_context((folder / name).open("wb")))
        run = Run(Graph({"nodes": tables}, name=graph.name), direct=True, outputs=(), declared=graph)
        for notice in run:
            if isinstance(notice, Notice) and notice.level == "error":
                raise InputError(f"{notice.place}: {notice.text}")
    return extents, run.status()["links"]


def read_tape(path: Path) -> Iterator[Message]:
    """One message at a time, with read-only arrays as a link delivers them."""
    with path.open("rb") as file:
        while size := int.from_bytes(file.read(8)):
            yield loads(file.read(size), writable=False)


def _counted(cls: Any, extent: Extent, seconds: float) -> type[Node]:
    def read(self: Source) -> Iterator[Message]:
        return extent.within(cls.read(self), seconds)

    return type(cls.__name__, (cls,), {"read": read})


def _taped(cls: Any, file: BinaryIO) -> type[Node]:
    def step(self: Node, message: Message) -> Any:
        data = dumps(message)
        file.writelines([len(data).to_bytes(8), data])
        return cls.step(self, message)

    return type(cls.__name__, (cls,), {"step": step})
