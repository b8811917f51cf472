"""Links between processes, over ZeroMQ. `docs/formats.md` gives the frames.

The consumer names a session and its frontier; the producer then sends, in numbered batches, all that it has kept past
that frontier. A consumer that restarts, or misses a number, names a new session.
"""

import math
import os
from collections import deque
from collections.abc import Callable
from typing import Any

import msgpack
import zmq

from wakeline.pipeline.codec import LARGEST_BYTES, VERSION, DecodeError, Encoder, checked, unpack
from wakeline.pipeline.link import END, START, WINDOW_BYTES, WINDOW_PACKETS, Inlet, Outlet, Packet
from wakeline.pipeline.messages import Notice, Stamp
from wakeline.pipeline.plan import Edge
from wakeline.pipeline.ring import Ring
from wakeline.pipeline.system.links import Socket

# A consumer that hears nothing asks this often, which also finds a producer that has restarted.
PING_S = 0.2
# After a partition TCP may back off for minutes. A silent connection is made anew after this long, then twice as long.
PATIENCE_S = (4.0, 32.0)
# Progress with no message wakes the consumer no more often than this.
_MARK_S = 0.005
# From here up, a frame is handed to ZeroMQ uncopied.
_UNCOPIED_BYTES = 1 << 18
# Far above any count, and far enough below msgpack's 64 bits that counting can go on from it.
_LARGEST_COUNT = 1 << 62
_MORE, _NOW = int(zmq.SNDMORE | zmq.NOBLOCK), int(zmq.NOBLOCK)
_send = zmq.backend.Socket.send


class WireOutlet(Outlet):
    """The producer's end. It keeps each batch until the consumer's checkpoint covers it."""

    def __init__(self, edge: Edge, socket: Socket, *, remote: bool, ring: Ring | None = None) -> None:
        super().__init__(edge)
        self._ring = ring
        self._socket, self._address, self._remote = socket, edge.name.encode(), remote
        self._encoder = Encoder()
        self._unsent = 0
        self._frontier = self._wanted = START
        self._ended = False
        self._sent_s = -math.inf
        self.due_s = math.inf
        """When it has marks to send, on the monotonic clock."""
        self._session: int | None = None
        self._number = 0
        self._retained: deque[tuple[Stamp, int, list[Any], int]] = deque()
        self._unconsumed: deque[tuple[Stamp, int, int]] = deque()
        self._packets = self._bytes = 0

    def send(self, packets: list[Packet]) -> int:
        frames = [self._encoder.pack(packets), *self._encoder.take()]
        size = sum(map(len, frames))
        time, source, n, number, _ = packets[-1]
        if self._remote and size > LARGEST_BYTES:
            if len(packets) > 1:
                before = self.sent
                return sum(self.send([[*p[:3], p[3] + self.sent - before, p[4]]]) for p in packets)
            self.refused += 1
            text = f"a message of more than {LARGEST_BYTES >> 20} MiB was not sent"
            notice = Notice(time=time, sensor="", level="error", place=self.edge.name, text=text)
            self.sent += 1  # the notice is one more message, and the one that it replaces shows as dropped
            return self.send([[time, source, n, number + 1, [notice]]])
        self._retained.append(((time, source, n), number, frames, size))
        self._unconsumed.append(((time, source, n), len(packets), size))
        self._unsent += 1
        self.retained_bytes += size
        self._packets += len(packets)
        self._bytes += size
        self.ready &= self._packets < WINDOW_PACKETS and self._bytes < WINDOW_BYTES
        return size

    def mark(self, frontier: Stamp, wanted: Stamp, ended: bool) -> None:
        if wanted != self._wanted or ended != self._ended:
            self.due_s = -math.inf
        elif frontier != self._frontier:
            self.due_s = min(self.due_s, self._sent_s + _MARK_S)
        self._frontier, self._wanted, self._ended = frontier, wanted, ended

    def flush(self, now: float) -> None:
        """Send the batches since the last call, and the marks if they are due."""
        for back in range(self._unsent, 1, -1):
            self._transmit(*self._retained[-back][:3])
        if self._unsent or now >= self.due_s:
            self._sent_s = now
            self._transmit(self._frontier, self.sent, self._retained[-1][2] if self._unsent else [])
        self._unsent = 0

    def credit(self, frames: list[bytes]) -> None:
        """Act on a word from the consumer."""
        try:
            version, session, frontier, count, consumed, acked, weight, ping = msgpack.unpackb(*frames)
            frontier, consumed, acked = _stamp(frontier), _stamp(consumed), _stamp(acked)
            if version != VERSION or not all(map(_is_count, (session, count, weight))):
                raise ValueError
        except (ValueError, TypeError, OverflowError):
            self.refused += 1
            return
        self.flush(self._sent_s)
        self.acked, self.weight = max(self.acked, acked), weight
        while self._retained and self._retained[0][0] <= self.acked:
            self.retained_bytes -= self._retained.popleft()[3]
        while self._unconsumed and self._unconsumed[0][0] <= consumed:
            _, packets, size = self._unconsumed.popleft()
            self._packets -= packets
            self._bytes -= size
        self.ready = self._packets < WINDOW_PACKETS and self._bytes < WINDOW_BYTES
        if session != self._session:
            if self._session is None:
                self.heard, self.heard_count = frontier, count
            self._session, self._number, ping = session, 0, True
            for stamp, sent, batch, _ in self._retained:
                if stamp > frontier:
                    self._transmit(stamp, sent, batch)
        if ping or (self._remote and acked == END):
            self._transmit(self._frontier, self.sent, [])

    def _transmit(self, frontier: Stamp, sent: int, frames: list[Any]) -> None:
        self.due_s = math.inf
        if self._session is None:
            return
        ended = self._ended and frontier == self._frontier
        head = [VERSION, self._session, self._number, frontier, self._wanted, sent, ended, self.acked == END]
        self._number += 1
        if self._ring:
            end, sizes = self._ring.put(frames[1:])
            head, frames = [*head, end, sizes], frames[:1] if sizes else frames
        # With no peer, a ROUTER drops the batch. The consumer then misses its number.
        socket, frame = self._socket, msgpack.packb(head)
        _send(socket, self._address, _MORE)
        for following in frames:
            _send(socket, frame, _MORE, len(frame) < _UNCOPIED_BYTES)
            frame = following
        _send(socket, frame, _NOW, len(frame) < _UNCOPIED_BYTES)


class WireInlet(Inlet):
    """The consumer's end. `connect(old)` closes the old socket, if any, and gives a new one."""

    def __init__(
        self, edge: Edge, connect: Callable[[Socket | None], Socket], *, remote: bool, ring: Ring | None = None
    ) -> None:
        super().__init__(edge)
        self._connect, self.remote, self._ring = connect, remote, ring
        self.socket = connect(None)
        self.released = False
        """Whether the producer knows that its end is acknowledged."""
        self._session = self._number = 0
        self._batches: deque[tuple[Stamp, int, int]] = deque()
        self._packets = self._bytes = 0
        self._told_acked = START
        self._told_s = -math.inf
        self.heard_s: float | None = None
        self._waiting_s: float | None = None
        self._patience_s = PATIENCE_S[0]
        self._renew()

    def receive(self, frames: list[zmq.Frame], now: float) -> None:
        """Queue the packets of a batch. One that cannot be read is counted, and its messages show as dropped."""
        try:
            version, session, number, frontier, wanted, sent, ended, released, *held = msgpack.unpackb(frames[0].bytes)
            frontier, wanted = _stamp(frontier), _stamp(wanted)
            if version != VERSION or not _is_count(sent) or frontier == END:
                raise ValueError
        except (ValueError, TypeError, OverflowError):
            self.refused += 1
            return
        if session != self._session:
            return
        if number not in (0, self._number):  # 0 is a producer that has restarted
            self._renew()
            return
        self._number = number + 1
        self.heard_s, self._waiting_s, self._patience_s, self.released = now, None, PATIENCE_S[0], bool(released)
        arrays = [*frames[2:], *(self._ring.take(*held) if self._ring else ())]
        if len(frames) > 1:
            try:
                packets = unpack(frames[1], arrays, trusted=not self.remote)
                self.accept(_checked(packets, frontier) if self.remote else packets)
            except DecodeError:
                self.refused += 1
                self.accept([[*frontier, sent, []]])
                self._told_s = -math.inf
            else:
                self._batches.append((tuple(packets[-1][:3]), len(packets), len(frames[1]) + sum(map(len, arrays))))
        self.mark(frontier, wanted, sent, bool(ended))

    def flush(self, now: float) -> None:
        """Return credit for what is consumed, acknowledge what is saved, and ask after a silent producer."""
        first = self.queue[0][0] if self.queue else END
        while self._batches and self._batches[0][0] < first:
            _, packets, size = self._batches.popleft()
            self._packets += packets
            self._bytes += size
        ping = now - self._told_s >= PING_S
        owed = self._packets >= WINDOW_PACKETS // 4 or self._bytes >= WINDOW_BYTES // 4
        if not (ping or owed or self.acked != self._told_acked):
            return
        if ping and self.remote:
            self._waiting_s = self._waiting_s or now
            if now - self._waiting_s > self._patience_s:
                self.socket = self._connect(self.socket)
                self._waiting_s, self._patience_s = now, min(2 * self._patience_s, PATIENCE_S[1])
                self._renew()
        consumed = (first[0], first[1], first[2] - 1) if self.queue else self.frontier
        word = [VERSION, self._session, self.frontier, self.received, consumed, self.acked, self.weight, ping]
        try:  # noqa: SIM105
            _send(self.socket, msgpack.packb(word), _NOW)
        except zmq.Again:  # the producer is away, and each word replaces the last
            pass
        self._packets = self._bytes = 0
        self._told_acked = self.acked
        self._told_s = now if ping else self._told_s

    def _renew(self) -> None:
        self._session, self._number, self._told_s = int.from_bytes(os.urandom(7)), 0, -math.inf


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < _LARGEST_COUNT


def _stamp(value: Any) -> Stamp:
    time, source, n = value
    whole = type(source) is type(n) is int and abs(source) + abs(n) < _LARGEST_COUNT
    if not whole or type(time) is not float or math.isnan(time):
        raise ValueError
    return (time, source, n)


def _checked(packets: Any, frontier: Stamp) -> Any:
    try:
        if (
            type(packets) is list
            and packets
            and all(
                _stamp(stamp) <= frontier
                and _is_count(count)
                and type(messages) is list
                and all(checked(message) for message in messages)
                for *stamp, count, messages in packets
            )
        ):
            return packets
    except (ValueError, TypeError, OverflowError):
        pass
    raise DecodeError("a malformed batch")
