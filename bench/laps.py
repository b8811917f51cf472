"""One node through its input, lap after lap: called directly, or in a worker between sockets.

Each lap has a new node. The first lap also pays for imports, models and kernels, which is the node's start-up.
"""

import math
import shutil
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from wakeline.bench.tapes import Extent, read_tape
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, NodeSpec
from wakeline.pipeline.messages import MARKS, Data, Message, Notice
from wakeline.pipeline.node import Node, Sink, Source, Tap
from wakeline.pipeline.run import Run
from wakeline.pipeline.system.resources import peak_mb

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Subject:
    """A node of a graph that writes only to `out`. Its input is on `tape` or, for a source, `seconds` of its own."""

    spec: NodeSpec
    graph: Graph
    tape: Path
    out: Path
    seconds: float

    def make(self) -> Node:
        """A new node, which finds nothing that an earlier one wrote."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        node = self.spec.make()
        if isinstance(node, Tap):
            node.graph = self.graph
        return node

    def read(self, source: Source) -> Iterator[Message]:
        return Extent().within(source.read(), self.seconds)


class Laps(Data):
    """What was measured. The lap that started the node is not among `seconds`."""

    seconds: list[float]
    latencies_s: list[float]
    """One a message, marks aside."""
    startup_s: float
    peak_mb: float


def direct(subject: Subject, rounds: int) -> Laps:
    """Time the node's own calls, and nothing between them."""
    began = perf_counter()
    node = subject.make()
    cold_s = perf_counter() - began + _lap(subject, node)[0]
    peak = peak_mb()
    laps = [_lap(subject, subject.make()) for _ in range(rounds)]
    seconds = [total_s for total_s, _ in laps]
    return Laps(seconds=seconds, latencies_s=laps[-1][1], startup_s=cold_s - min(cold_s, *seconds), peak_mb=peak)


def _lap(subject: Subject, node: Node) -> tuple[float, list[float]]:
    total_s, latencies_s = 0.0, []
    with closing(node):
        began = perf_counter()
        for message in subject.read(node) if isinstance(node, Source) else read_tape(subject.tape):
            if not isinstance(node, Source):
                began = perf_counter()
                list(node.step(message))
            took_s = perf_counter() - began
            total_s += took_s
            if not isinstance(message, MARKS):
                latencies_s.append(took_s)
            began = perf_counter()
        began = perf_counter()
        _finish(node)
        return total_s + perf_counter() - began, latencies_s


def _finish(node: Node) -> list[Message]:
    output = list(node.finish())
    node.flush()
    if isinstance(node, Sink):
        node.commit(b"")
    return output


class BenchErrand(Message):
    """A step of a lap. One that is `timed` or is no `step` comes back to the caller, and the sender waits for that."""

    task: Literal["open", "step", "finish"]
    load: Any = None
    timed: bool = False
    peak_mb: float = 0.0


def _errand(task: Any, since_s: float, **fields: Any) -> BenchErrand:
    return BenchErrand(time=since_s, sensor="", task=task, **fields)


def behind_sockets(subject: Subject, rounds: int) -> Laps:
    """Time the node between a sender and the caller: flat out, and then one message at a time for its latency."""
    with socket.create_server((_LOOPBACK, 0)) as listener, ExitStack() as stack:
        answers = cache(lambda: stack.enter_context(listener.accept()[0]))
        return _timed_laps(_Course(subject, rounds + 2, listener.getsockname()[1]), lambda: answers().send(b"."))


def _timed_laps(course: "_Course", answer: Callable[[], object]) -> Laps:
    subject = course.subject
    nodes: dict[str, Any] = {"sender": {"kind": _with(_Sender, course)}}
    if not issubclass(subject.spec.cls, Source):
        host = _SinkHost if issubclass(subject.spec.cls, Sink) else _Host
        nodes["host"] = {"kind": _with(host, course), "inputs": ["sender"]}
    seconds, latencies_s, peaks, began, ready_s = [], [], [], perf_counter(), 0.0
    for message in Run(Graph({"nodes": nodes}, name=subject.graph.name), hang_s=math.inf):
        now = perf_counter()
        if isinstance(message, Notice) and message.level == "error":
            raise InputError(f"{message.place}: {message.text}")
        if not isinstance(message, BenchErrand) or (message.task == "step" and not message.timed):
            continue
        if message.task == "step":
            latencies_s.append(now - message.time)
        elif message.task == "finish":
            seconds.append(now - message.time)
            peaks.append(message.peak_mb)
        ready_s = ready_s or now - began
        answer()
    cold_s, *seconds, _ = seconds
    startup_s = ready_s + cold_s - min(cold_s, *seconds)
    return Laps(seconds=seconds, latencies_s=latencies_s, startup_s=startup_s, peak_mb=peaks[0])


@dataclass(frozen=True)
class _Course:
    subject: Subject
    laps: int
    port: int
    """Where the caller listens, to say that an errand has come back."""


def _with(cls: type[Node], course: _Course) -> type[Node]:
    return type(cls.__name__, (cls,), {"course": course})


class _Sender(Source):
    """Sends the tape or, where the subject is a source, what that reads. Each goes at once, as from a feed."""

    emits = (BenchErrand,)
    live = True
    course: _Course

    def read(self) -> Iterator[Message]:
        subject = self.course.subject
        self._answers = socket.create_connection((_LOOPBACK, self.course.port))
        tape: list[Message] | None = None
        for lap in range(1, self.course.laps + 1):
            source = subject.make() if issubclass(subject.spec.cls, Source) else None
            yield from self._ask(_errand("open", perf_counter()))
            if isinstance(source, Source):
                with closing(source):
                    yield from self._lap(subject.read(source), lap)
            else:
                tape = tape or list(read_tape(subject.tape))
                yield from self._lap(tape, lap)

    def _lap(self, messages: Iterable[Message], lap: int) -> Iterator[Message]:
        began = since_s = perf_counter()
        for message in messages:
            if lap == self.course.laps and not isinstance(message, MARKS):
                yield from self._ask(_errand("step", since_s, load=message, timed=True))
            else:
                yield _errand("step", since_s, load=message)
            since_s = perf_counter()
        yield from self._ask(_errand("finish", began, peak_mb=peak_mb()))

    def _ask(self, errand: BenchErrand) -> Iterator[Message]:
        yield errand
        self._answers.recv(1)


class _Host(Node):
    """Holds the subject, and lends it the runtime's checkpoints."""

    accepts = (BenchErrand,)
    emits = (Message,)
    course: _Course
    node: Node | None = None

    @property
    def state(self) -> Any:
        return self.node and self.node.state

    @state.setter
    def state(self, state: Any) -> None:
        raise InputError("its worker was killed")

    def step(self, errand: BenchErrand) -> Iterator[Message]:
        if errand.task == "open":
            self.node = self.course.subject.make()
            yield errand
            return
        assert self.node
        if errand.task == "step":
            yield from self.node.step(errand.load)
            if errand.timed:
                yield _errand("step", errand.time, timed=True)
        else:
            yield from _finish(self.node)
            yield _errand("finish", errand.time, peak_mb=peak_mb())
            self.close()

    def flush(self) -> None:
        if self.node:
            self.node.flush()

    def close(self) -> None:
        node, self.node = self.node, None
        if node:
            node.close()


class _SinkHost(_Host, Sink):
    def commit(self, checkpoint: bytes) -> None:
        if isinstance(self.node, Sink):
            self.node.commit(checkpoint)

    def committed(self) -> None:
        return None
