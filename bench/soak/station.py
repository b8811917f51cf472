"""A simulated station: an array's sound, the sender that plays it, and a look at the graph's processes."""

import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import zmq
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wakeline.jobs.acoustic import Analysis
from wakeline.jobs.live import live_graph
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Gap, Message, Record
from wakeline.pipeline.node import Node
from wakeline.pipeline.run import Run
from wakeline.pipeline.system.resources import Usage as Usage
from wakeline.pipeline.system.resources import usage_of
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

START = "2024-05-01T00:00:00Z"
# As a sound card delivers it.
BLOCK_S = 0.02
# The longest wait for a graph to start, compiling included.
STARTUP_S = 120.0
POLL_S = 0.02


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The size of the checks. The defaults are those that the documentation promises."""

    kills: int = 100
    channels: int = 1000
    seconds: float = 48.0
    days: float = 7.0
    seed: int = 0


class Verdict(NamedTuple):
    passed: bool
    summary: str
    figures: dict[str, Any]


class Array:
    """A line of hydrophones a sample apart, of which the first `busy` hear a vessel in each of the `passages`.

    Past `loop_s` the sound repeats.
    """

    def __init__(
        self, rate_hz: int, channels: int, busy: int, loop_s: float, passages: list[tuple[float, float]], seed: int
    ) -> None:
        self.rate_hz, self.channels, self._busy = rate_hz, channels, busy
        rng = np.random.default_rng(seed)
        vessels = [
            random_vessel(rng, start_s=start, duration_s=end - start, snr_db=10, depth=0.4) for start, end in passages
        ]
        self._vessel, self._sea = (
            sliding_window_view(np.pad((scene.samples() * 2**15).astype(np.int16), (0, channels - 1), "wrap"), channels)
            for scene in (Scene(duration_s=loop_s, rate_hz=rate_hz, vessels=some, seed=seed) for some in (vessels, []))
        )

    def block(self, first: int, frames: int) -> NDArray[np.int16]:
        """(frames, channels), or fewer frames where the loop ends."""
        rows = slice(first % len(self._sea), first % len(self._sea) + frames)
        block = self._sea[rows].copy()
        block[:, : self._busy] = self._vessel[rows, : self._busy]
        return block


class Sender:
    """Plays an array over loopback: by TCP, or where `publish` by ZeroMQ, whose subscriber never makes it wait."""

    def __init__(self, array: Array, *, publish: bool = False) -> None:
        self.array, self._publish = array, publish
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(STARTUP_S)
        self._port = self._server.getsockname()[1]
        self.frames = 0
        self.late_s = 0.0
        """The furthest that it fell behind its pace."""

    def graph(self, out: Path, **feed: Any) -> Graph:
        """The graph of `wakeline listen --out` on this sender."""
        source = f"{'zmq' if self._publish else 'tcp'}://127.0.0.1:{self._port}"
        layout = {"rate_hz": self.array.rate_hz, "channels": self.array.channels, "format": "s16le"}
        ending = {"once": True, "timeout_s": 3 if self._publish else STARTUP_S}
        return live_graph({"source": source, "sensor": "array", **layout, **ending, **feed}, Analysis(out=out))

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait for the feed to call. It ends when this does."""
        self._send: Callable[[Any], object]
        if self._publish:
            self._server.close()
            with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
                # It blocks where it would drop, so that all that is sent has to be accounted for.
                publisher.xpub_nodrop, publisher.sndhwm = True, 16
                publisher.rcvtimeo = publisher.sndtimeo = publisher.linger = round(1000 * STARTUP_S)
                publisher.bind(f"tcp://127.0.0.1:{self._port}")
                publisher.recv()
                self._send = lambda block: publisher.send(block, copy=False)
                yield
        else:
            with self._server, self._server.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self._send = connection.sendall
                yield

    def play(self, sound_s: float, pace: float = math.inf) -> None:
        """Send that much more sound, at `pace` times real time."""
        rate_hz, began, first = self.array.rate_hz, time.monotonic(), self.frames
        step = round(min(BLOCK_S * max(pace, 1), max(BLOCK_S, 16 / self.array.channels)) * rate_hz)
        while (left := first + round(sound_s * rate_hz) - self.frames) > 0:
            block = self.array.block(self.frames, min(step, left))
            early_s = began + (self.frames + len(block) - first) / rate_hz / pace - time.monotonic()
            self.late_s = max(self.late_s, -early_s)
            time.sleep(max(early_s, 0))
            self._send(block)
            self.frames += len(block)

    @property
    def sent_s(self) -> float:
        return self.frames / self.array.rate_hz


class Meter(Node):
    """Counts the seconds of sound that a feed delivered, and those that it says it dropped."""

    accepts = (Audio, Gap)
    emits = (Record,)
    state = (0.0, 0.0)

    def step(self, message: Audio | Gap) -> list[Message]:
        heard_s, dropped_s = self.state
        if isinstance(message, Audio):
            self.state = heard_s + len(message.samples) / message.rate_hz, dropped_s
        elif message.cause == "dropped":
            self.state = heard_s, dropped_s + message.duration_s
        return []

    def finish(self) -> list[Message]:
        return [
            Record(time=0.0, sensor="", fields={"type": "meter", "heard_s": self.state[0], "dropped_s": self.state[1]})
        ]


def metered(graph: Graph) -> Graph:
    """`graph`, with a `Meter` in its feed's process."""
    tables = graph.tables()
    feed = next(spec for spec in graph.nodes.values() if spec.kind == "feed")
    tables["nodes"]["meter"] = {"kind": Meter, "inputs": [feed.name], "process": feed.process}
    return Graph(tables)


def drive(
    run: Run, *scripts: Callable[[threading.Event], None], each: Callable[[Record], None] | None = None
) -> list[Record]:
    """The records of a run. Each script has a thread, from when all the nodes run, and an event set at the end."""
    over, errors = threading.Event(), []

    def follow(script: Callable[[threading.Event], None]) -> None:
        try:
            if wait(lambda: run.status()["healthy"], over):
                script(over)
        except Exception as error:
            errors.append(error)
            run.stop()

    records = []
    with run:
        threads = [threading.Thread(target=follow, args=(script,), daemon=True) for script in scripts]
        for thread in threads:
            thread.start()
        try:
            for message in run:
                if isinstance(message, Record):
                    records.append(message)
                    if each:
                        each(message)
        finally:
            over.set()
    if run.stopped and not errors:
        raise KeyboardInterrupt
    for thread in threads:
        thread.join()
    for error in errors:
        raise InputError(f"the check broke off: {error}") from error
    return records


def wait(condition: Callable[[], object], over: threading.Event | None = None, limit_s: float = STARTUP_S) -> bool:
    """Wait for `condition`. False where the run ended first."""
    deadline, over = time.monotonic() + limit_s, over or threading.Event()
    while not condition():
        if time.monotonic() > deadline:
            raise InputError(f"the graph made no progress for {limit_s:g} s")
        if over.wait(POLL_S):
            return False
    return True


def usage(run: Run) -> Usage:
    """What the workers and their supervisor hold and have used. Pages that they share count once."""
    pids = {node["pid"] for node in run.status()["nodes"] if node["pid"]}
    with suppress(psutil.Error, ValueError):  # a worker that has just ended
        pids.add(psutil.Process(min(pids)).ppid())
    return Usage(*map(sum, zip(Usage(0.0, 0, 0.0), *map(usage_of, pids), strict=True)))


def unbalanced(run: Run) -> list[str]:
    """The links on which what was sent is not what was delivered and dropped."""
    return [link["name"] for link in run.status()["links"] if link["sent"] != link["delivered"] + link["dropped"]]
