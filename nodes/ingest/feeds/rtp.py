"""RTP (RFC 3550) that carries linear samples: L16 (RFC 3551) or L24 (RFC 3190)."""

import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from wakeline.formats.audio.header import LONGEST_HOLE_S
from wakeline.formats.receiving import Break, Note
from wakeline.formats.sockets import Datagram
from wakeline.nodes.ingest.feeds.losses import LossCount
from wakeline.nodes.ingest.feeds.pace import STALL_S
from wakeline.nodes.ingest.feeds.pcm import Pcm
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import Event

_HEADER = struct.Struct(">BBHII")
VERSION = 2
# RTCP may share the port. Its packets look like these payload types.
CONTROL_TYPES = range(64, 96)
# The only linear types that say their own layout. Types from 96 on mean what sender and receiver have agreed.
STATIC_LAYOUTS = {10: {"rate_hz": 44_100, "channels": 2}, 11: {"rate_hz": 44_100, "channels": 1}}
FIRST_DYNAMIC_TYPE = 96
# A packet counts as lost once this many later ones have come.
REORDERED = 8
# A number that is further back than this is a sender's new start, and no late packet. RFC 3550 suggests it.
MOST_MISORDER = 100
# This many packets that are numbered in step are no accident of raw samples.
PROOF = 3


class Packet(NamedTuple):
    source: tuple[int, int]
    """The synchronisation source, and the payload type."""
    number: int
    timestamp: int
    """In frames."""
    payload: bytes


def parse(data: bytes) -> Packet | None:
    """The packet in a datagram, or None where it holds none."""
    if len(data) <= _HEADER.size or data[0] >> 6 != VERSION:
        return None
    flags, kind, number, timestamp, source = _HEADER.unpack_from(data)
    padded, extended, contributors = flags & 0x20, flags & 0x10, flags & 0x0F
    start = _HEADER.size + 4 * contributors
    if extended:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
    stop = max(len(data) - data[-1], 0) if padded else len(data)
    return Packet((source, kind & 0x7F), number, timestamp, data[start:stop])


def is_rtp(datagrams: Sequence[bytes]) -> bool | None:
    """Whether a sender's first datagrams are RTP. None while there are too few to tell."""
    packets = [packet for packet in map(parse, datagrams) if packet]
    if len(packets) < len(datagrams):
        return False
    last = packets[-1]
    alike = {packet for packet in packets if packet.source == last.source}
    in_order = sorted(alike, key=lambda packet: _step(last.number, packet.number, 16))
    if len(in_order) >= PROOF and all(_in_step(*pair) for pair in pairwise(in_order)):
        return True
    return None if len(packets) < REORDERED else False


def _in_step(earlier: Packet, later: Packet) -> bool:
    packets, frames = _step(earlier.number, later.number, 16), _step(earlier.timestamp, later.timestamp, 32)
    return 0 < packets <= REORDERED and packets < frames < packets * 2**16


def _step(earlier: int, later: int, bits: int) -> int:
    """The signed difference of two counters that wrap."""
    half = 1 << bits - 1
    return (later - earlier + half) % (2 * half) - half


class RtpReader:
    """Puts packets in order. What is lost becomes missing samples or, past a second, a break."""

    def __init__(self, settings: FeedSettings) -> None:
        self._settings = settings
        self.losses = LossCount("RTP packets are lost on the network")
        self._waiting: list[Packet] = []
        self._last: Packet | None = None
        self._pcm: Pcm | None = None

    def add(self, datagram: Datagram, arrived: float) -> Iterator[Event]:
        packet = parse(datagram.data)
        if packet is None:
            yield Note("a datagram is no RTP packet. For raw samples, use udp://", "not rtp")
            return
        if packet.source[1] in CONTROL_TYPES or not packet.payload:
            return
        known = self._waiting[0] if self._waiting else self._last
        if known and (packet.source != known.source or _step(known.number, packet.number, 16) < -MOST_MISORDER):
            yield from self.flush()
            yield Break("new stream")
            self._waiting, self._last, self._pcm = [], None, None
        self._waiting.append(packet)
        self._waiting.sort(key=lambda other: _step(packet.number, other.number, 16))
        yield from self._release(REORDERED)

    def flush(self) -> Iterator[Event]:
        """All that waits, with no more hope for the packets that are missing before it."""
        yield from self._release(0)
        yield from self._pcm.flush() if self._pcm else ()

    def _release(self, patience: int) -> Iterator[Event]:
        while self._pcm is None and len(self._waiting) > max(patience, 1):
            yield from self._find_layout()
        while self._pcm and self._waiting:
            step = _step(self._last.number, self._waiting[0].number, 16) if self._last else 1
            if step > 1 and len(self._waiting) <= patience:
                return
            packet = self._waiting.pop(0)
            if step > 0:  # otherwise it came twice, or too late
                yield from self._take(packet, self._pcm, lost=step > 1)

    def _take(self, packet: Packet, pcm: Pcm, *, lost: bool) -> Iterator[Event]:
        frames, rest = divmod(len(packet.payload), pcm.frame_bytes)
        if rest:
            yield Note(f"an RTP packet of {len(packet.payload)} bytes is not whole frames: check --channels", "frame")
            return
        last, self._last = self._last, packet
        missing = _step(last.timestamp, packet.timestamp, 32) - len(last.payload) // pcm.frame_bytes if last else 0
        # Some senders' timestamps come from a clock, and jitter.
        if lost or abs(missing) >= frames:
            yield from pcm.flush()
            missing_s = missing / pcm.rate_hz
            if 0 < missing_s <= STALL_S:
                yield pcm.hole(missing)
                yield from self.losses.add(0.0, missing_s)
            elif missing:
                yield Break("missing", missing_s) if 0 < missing_s < LONGEST_HOLE_S else Break("new stream")
        yield from pcm.add(packet.payload)
        yield from self.losses.add(frames / pcm.rate_hz, 0.0)

    def _find_layout(self) -> Iterator[Note]:
        """From the payload type, the settings, and the size of a frame, which two packets in a row show."""
        pairs = (pair for pair in pairwise(self._waiting) if _step(pair[0].number, pair[1].number, 16) == 1)
        first, second = next(pairs, (None, None))
        if first and second:
            frames = max(_step(first.timestamp, second.timestamp, 32), 1)
            try:
                self._pcm = Pcm(_layout(self._settings, first.source[1], round(len(first.payload) / frames)))
                return
            except ValueError as error:
                yield Note(str(error), "layout", "error")
        del self._waiting[0]


def _layout(settings: FeedSettings, payload_type: int, frame_bytes: int) -> FeedSettings:
    """`settings` with the rate, channels and format of such packets. Raises ValueError where those are not known."""
    settings = settings.model_copy(update=STATIC_LAYOUTS.get(payload_type, {}))
    if not frame_bytes or (payload_type < FIRST_DYNAMIC_TYPE and payload_type not in STATIC_LAYOUTS):
        raise ValueError(f"RTP of payload type {payload_type} is not L16 or L24: have the sender use one of them")
    if settings.rate_hz is None:
        raise ValueError(f"RTP of payload type {payload_type} does not say its rate: give it (--rate, or `rate_hz`)")
    bits = 8 * frame_bytes / settings.channels
    if bits not in (16, 24):
        layout = f"{settings.channels} × L16 or L24"
        raise ValueError(f"an RTP frame has {frame_bytes} bytes, which is not {layout}: check --channels")
    order = "le" if settings.format == f"s{bits:.0f}le" else "be"  # against the standard, some devices send that
    return settings.model_copy(update={"format": f"s{bits:.0f}{order}"})
