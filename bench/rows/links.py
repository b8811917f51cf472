"""Links against a bare pyzmq chain. Each side moves the same payloads through three processes, start-up included."""

import os
import signal
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import zmq

from wakeline.bench.rows import Pair, Trial
from wakeline.pipeline.forks import fork
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Message
from wakeline.pipeline.node import Node, Settings, Source
from wakeline.pipeline.run import Run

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

    def stage(folder: str, number: int) -> int:
        context = zmq.Context()
        pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
        pull.reconnect_ivl = 2
        push.bind(f"ipc://{folder}/{number}")
        if number:
            pull.connect(f"ipc://{folder}/{number - 1}")
        if number == 2:
            return int(sum(len(pull.recv(copy=copy)) for _ in range(count)) != count * len(payload))
        for _ in range(count):
            frame: Any = pull.recv(copy=copy) if number else payload
            push.send(frame, copy=copy)
        while True:  # closing now would lose the tail
            signal.pause()

    with tempfile.TemporaryDirectory() as folder:
        *feeders, last = (fork(partial(stage, folder, number)) for number in range(3))
        try:
            status = os.waitpid(last, 0)[1]
        finally:
            for pid in feeders:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        assert status == 0
