"""The two ends of a link, and the merge of a node's inputs in stamp order.

A packet holds all that a node sends on a link at one stamp, and a node waits for credit only between stamps. So the
lowest stamp in the graph can always move, and no shape of graph deadlocks.
"""

import math
from collections import deque
from collections.abc import Iterator
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import numpy as np

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message, Notice, Stamp, Watermark
from wakeline.pipeline.node import Node
from wakeline.pipeline.plan import Edge

START: Stamp = (-1e18, 0, 0)
END: Stamp = (math.inf, 0, 0)
# What a link may hold unconsumed. Enough that neither end waits while the other is descheduled.
WINDOW_PACKETS = 4096
WINDOW_BYTES = 8 << 20
PASSED = frozenset({Notice, Watermark})
"""The messages that the runtime itself passes downstream."""
_BULK = (bytes, np.ndarray)

Output = list[tuple[Stamp, list[Message]]]
"""What a node made at each of some stamps."""
Packet = list[Any]
"""The three parts of a stamp, the count of messages sent on the link up to and including these, and the messages."""


def after(stamp: Stamp) -> Stamp:
    """The next stamp."""
    return (stamp[0], stamp[1], stamp[2] + 1)


class Inlet:
    """The consumer's end. It drops what it has had before, and counts what never came."""

    def __init__(self, edge: Edge) -> None:
        self.edge = edge
        self.queue: deque[tuple[Stamp, int, list[Message]]] = deque()
        self.frontier = START
        """Every packet up to here has come."""
        self.end: Stamp | None = None
        self.wanted = START
        """The producer waits for a checkpoint that covers this."""
        self.acked = START
        self.weight = 0
        """The bytes of the checkpoints that an acknowledgement costs, here and downstream."""
        self.received = self.delivered = self.dropped = self.refused = 0
        self.open = False
        """Whether the consumer has taken its position from its checkpoint."""

    def accept(self, packets: list[Packet]) -> None:
        """Queue those that are not duplicates."""
        fresh = [((time, source, n), number, messages) for time, source, n, number, messages in packets]
        if fresh[0][0] <= self.frontier:
            fresh = [packet for packet in fresh if packet[0] > self.frontier]
        if fresh:
            self.queue += fresh
            self.frontier, self.received, _ = fresh[-1]

    def mark(self, frontier: Stamp, wanted: Stamp, sent: int, ended: bool) -> None:
        """Take the producer's word on how far it has come."""
        if self.frontier == END:
            return
        if ended:
            if not (self.queue and self.queue[-1][0] == frontier):
                self.accept([[*max(frontier, after(self.frontier)), sent, []]])
            self.end = self.wanted = self.frontier
            self.frontier = END
        else:
            self.frontier, self.wanted = max(self.frontier, frontier), max(self.wanted, wanted)

    def drain(self) -> Iterator[tuple[Stamp, list[Message]]]:
        """Take packets one by one, for as long as the caller asks."""
        queue = self.queue
        while queue:
            stamp, number, messages = queue.popleft()
            self.delivered = delivered = self.delivered + len(messages)
            if number > delivered + self.dropped:
                self.dropped = number - delivered
            yield stamp, messages


class Outlet:
    """The producer's end."""

    acked = START
    """The consumer's checkpoint covers this."""
    heard = START
    """The consumer's frontier when this end met it."""
    heard_count = 0
    weight = 0
    retained_bytes = 0
    ready = False
    """Whether there is credit for another packet."""
    refused = 0

    def __init__(self, edge: Edge) -> None:
        self.edge = edge
        self.sent = 0
        self._types = edge.types
        self._shard, self._shards = (edge.consumer.shard, edge.consumer.spec.shards) if edge.consumer else (0, 1)

    def select(self, messages: list[Message]) -> list[Message]:
        """Those of `messages` that the consumer takes."""
        types = self._types
        for message in messages:
            if not isinstance(message, types):
                if strays := [type(each).__name__ for each in messages if not isinstance(each, Message)]:
                    raise InputError(f"it sent a {strays[0]}, which is not a message")
                messages = [message for message in messages if isinstance(message, types)]
                break
        if self._shards > 1:
            shares = (message.share(self._shard, self._shards) for message in messages)
            messages = [share for share in shares if share is not None]
        return messages

    def put(self, output: Output) -> int:
        """Send what the consumer takes of `output`, and return about how many bytes that is."""
        packets, sent, types, whole = [], self.sent, self._types, self._shards == 1
        for stamp, messages in output:
            if not (whole and len(messages) == 1 and isinstance(messages[0], types)):
                messages = self.select(messages)
                if not messages:
                    continue
            if sent < self.heard_count and stamp > self.heard:
                # A live source came back from an older checkpoint, and cannot send again what it sent since.
                sent = self.heard_count
            sent += len(messages)
            packets.append([stamp[0], stamp[1], stamp[2], sent, messages])
        self.sent = sent
        return self.send(packets) if packets else 0

    def send(self, packets: list[Packet]) -> int:
        """Hand over `packets`, and return their size."""
        raise NotImplementedError

    def mark(self, frontier: Stamp, wanted: Stamp, ended: bool) -> None:
        """Tell the consumer that all up to `frontier` is sent, and ask for a checkpoint that covers `wanted`."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Learn what the consumer has done."""


class LocalOutlet(Outlet):
    """A link within a process. Nothing is encoded, nor kept: both ends restart together."""

    def __init__(self, inlet: Inlet) -> None:
        super().__init__(inlet.edge)
        self._inlet = inlet
        self._batches: deque[tuple[Stamp, int]] = deque()
        self._bytes = 0
        self._met = False

    def send(self, packets: list[Packet]) -> int:
        self._inlet.accept(packets)
        size = sum(
            len(value) if isinstance(value, bytes) else int(value.nbytes)
            for packet in packets
            for message in packet[-1]
            for value in message.__dict__.values()
            if isinstance(value, _BULK)
        )
        self._batches.append((self._inlet.frontier, size))
        self._bytes += size
        self.refresh()
        return size

    def mark(self, frontier: Stamp, wanted: Stamp, ended: bool) -> None:
        self._inlet.mark(frontier, wanted, self.sent, ended)

    def refresh(self) -> None:
        inlet = self._inlet
        if not self._met:
            self._met, self.heard, self.heard_count = True, inlet.frontier, inlet.received
        while self._batches and (not inlet.queue or self._batches[0][0] < inlet.queue[0][0]):
            self._bytes -= self._batches.popleft()[1]
        # A quarter of the window, so that the consumer finds the arrays still in the processor's cache.
        self.ready = len(inlet.queue) < WINDOW_PACKETS and self._bytes < WINDOW_BYTES // 4
        self.acked, self.weight = inlet.acked, inlet.weight


def gather(inlets: list[Inlet], stamp: Stamp) -> dict[str, list[Message]]:
    """Take the packets at `stamp`: by producer, in the order of the inputs, with its shards joined."""
    shards: dict[str, list[list[Message]]] = {}
    for inlet in inlets:
        if inlet.queue and inlet.queue[0][0] == stamp:
            name = inlet.edge.name if inlet.edge.snapshots else inlet.edge.producer.spec.name
            shards.setdefault(name, []).append(next(inlet.drain())[1])
    return {name: lists[0] if len(lists) == 1 else _join_shards(lists) for name, lists in shards.items()}


def passed_through(node: Node, message: Message) -> list[Message]:
    """A message that the runtime passes on, and what else `node` makes of it."""
    made = node.step(message) if isinstance(message, node.accepts) else ()
    return [message, *(each for each in made if each is not message)]


def once(lists: list[list[Message]]) -> list[Message]:
    """The lists end to end, where a notice or watermark that came by several ways stands once."""
    joined: list[Message] = []
    for messages in lists:
        seen = [vars(message) for message in joined if type(message) in PASSED]
        joined += [message for message in messages if not (type(message) in PASSED and vars(message) in seen)]
    return joined


def _join_shards(lists: list[list[Message]]) -> list[Message]:
    """Each shard repeats the messages that have no channel, such as a gap. Between those, channels go in order."""
    joined = once([[message for message in messages if type(message) in PASSED] for messages in lists])
    stretches = []
    for messages in lists:
        stretch: list[tuple[list[Message], list[Message]]] = [([], [])]
        for message in messages:
            if hasattr(message, "channel"):
                stretch[-1][0].append(message)
            elif type(message) not in PASSED:
                stretch[-1][1].append(message)
                stretch.append(([], []))
        stretches.append(stretch)
    for row in zip_longest(*stretches, fillvalue=([], [])):
        joined += sorted((message for own, _ in row for message in own), key=attrgetter("channel"))
        joined += next((common for _, common in row if common), [])
    return joined
