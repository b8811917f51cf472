"""Links against a bare pyzmq chain. Each side moves the same payloads through three processes, start-up included."""

import math
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import zmq

from wakeline.bench.rows import Pair, Trial
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Message
from wakeline.pipeline.node import Node, Settings, Source
from wakeline.pipeline.run import Run
from wakeline.pipeline.system.links import Dial, Gate
from wakeline.pipeline.system.processes import Child, Line, end_with_parent

# pyzmq's own threshold, from which it gains by not copying.
_UNCOPIED_BYTES = 65536


def small(trial: Trial) -> Pair:
    """200,000 strings of bytes."""
    return _pair(trial.sized(200_000), bytes(64))


def of_64_kib(trial: Trial) -> Pair:
    """30,000 arrays."""
    return _pair(trial.sized(30_000), np.ones(1 << 16, np.uint8))


def of_1_mib(trial: Trial) -> Pair:
    """2,000 arrays."""
    return _pair(trial.sized(2_000), np.ones(1 << 20, np.uint8))


class LinkLoad(Message):
    payload: Any


def _pair(count: int, payload: Any) -> Pair:
    class Sender(Source):
        emits = (LinkLoad,)
        state = 0

        def read(self) -> Iterator[Message]:
            while self.state < count:
                self.state += 1
                yield LinkLoad(time=self.state, sensor="bench", payload=payload)

    nodes = {"a": {"kind": Sender}, "b": {"kind": _Relay, "inputs": ["a"]}, "c": {"kind": _Tally, "inputs": ["b"]}}
    graph = Graph({"nodes": nodes})

    def ours() -> None:
        (total,) = Run(graph)
        assert isinstance(total, LinkLoad) and total.payload == count * len(payload)

    return ours, partial(_bare_chain, count, payload)


class _Relay(Node):
    accepts = emits = (LinkLoad,)

    def step(self, message: LinkLoad) -> Iterable[Message]:
        return (message,)


class _Tally(Node):
    settings: Settings
    accepts = emits = (LinkLoad,)
    state = 0

    def step(self, message: LinkLoad) -> Iterable[Message]:
        self.state += len(message.payload)
        return ()

    def finish(self) -> Iterable[Message]:
        return (LinkLoad(time=0.0, sensor="bench", payload=self.state),)


def _bare_chain(count: int, payload: Any) -> None:
    copy = len(payload) < _UNCOPIED_BYTES

    def stage(folder: str, number: int, bench: Line) -> int:
        end_with_parent(bench)
        context = zmq.Context()
        pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
        pull.reconnect_ivl = 2
        Gate(context).bind(push, f"ipc://{folder}/{number}")
        if number:
            dial = Dial(pull, f"ipc://{folder}/{number - 1}")
            while not pull.poll(2):
                dial.follow()
        if number == 2:
            return int(sum(len(pull.recv(copy=copy)) for _ in range(count)) != count * len(payload))
        for _ in range(count):
            frame: Any = pull.recv(copy=copy) if number else payload
            push.send(frame, copy=copy)
        while True:  # closing now would lose the tail
            time.sleep(1)

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        *_, last = (stack.enter_context(Child("stage", partial(stage, folder, number))) for number in range(3))
        assert last.end(math.inf) == 0
