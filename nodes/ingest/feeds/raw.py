"""Bytes from standard input or a connection, and the feeds over TCP and UDP."""

import socket
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BytesIO

from wakeline.formats.audio.riff import Riff, read_riff
from wakeline.formats.network import TICK_S, Address, silent
from wakeline.formats.receiving import Note
from wakeline.formats.sockets import Port
from wakeline.nodes.ingest.feeds.pcm import FORMATS, LARGEST_BLOCK_BYTES, Pcm
from wakeline.nodes.ingest.feeds.settings import MOST_CHANNELS, FeedSettings
from wakeline.nodes.ingest.feeds.transport import Event, Transport
from wakeline.pipeline.system.streams import Connection, Input

# The first bytes of formats that say their own rate and type, and ffmpeg's names for them.
CONTAINERS = {b"RIFF": "wav", b"RF64": "wav", b"fLaC": "flac", b"OggS": "ogg"}
MAGIC_BYTES = 4
# Recorders' WAV headers have a few kB. A longer one is left to the decoder.
LONGEST_HEADER = 1 << 16


class Bytes:
    """A pipe, a file or a connected socket, read without a copy."""

    def __init__(self, stream: Input | Connection, patience_s: float | None) -> None:
        self._stream, self._patience_s = stream, patience_s
        self._head = b""
        self._heard = time.monotonic()

    def _poll(self) -> bool:
        """Whether bytes, or their end, come within a tick."""
        if came := self._stream.wait(TICK_S):
            self._heard = time.monotonic()
        elif self._patience_s is not None and time.monotonic() - self._heard >= self._patience_s:
            raise silent(self._patience_s)
        return came

    def _waiting(self) -> int:
        waiting = self._stream.waiting()
        return LARGEST_BLOCK_BYTES if waiting is None else waiting

    def _read_into(self, room: memoryview) -> int:
        return self._stream.read_into(room)

    def read(self, size: int) -> bytes:
        """As a file's `read`, for a decoder."""
        if self._head:
            data, self._head = self._head[:size], self._head[size:]
            return data
        while not self._poll():
            pass
        room = memoryview(bytearray(size))
        return bytes(room[: self._stream.read_into(room)])

    def events(self, settings: FeedSettings) -> Iterator[Event | None]:
        """Blocks until the bytes end: by their header where they begin as WAV, FLAC or Ogg do, and otherwise raw."""
        while len(self._head) < MAGIC_BYTES:
            if not (yield from self._extend_head(MAGIC_BYTES)):
                return
        container = CONTAINERS.get(self._head)
        riff = (yield from self._wav_header()) if container == "wav" else None
        if riff and riff.sample_type in FORMATS and riff.channels <= MOST_CHANNELS:
            layout = {"rate_hz": riff.rate_hz, "channels": riff.channels, "format": FORMATS[riff.sample_type]}
            self._head = self._head[riff.offset :]
            # A streamed header cannot know its length, so a chunk after the samples may end within a frame.
            yield from (it for it in self._raw(settings.model_copy(update=layout)) if not isinstance(it, Note))
        else:
            yield from self._decoded(container) if container else self._raw(settings)

    def _extend_head(self, most: int) -> Generator[None, None, bool]:
        """Read once, to a head of at most `most` bytes. False where the bytes have ended."""
        while not self._poll():
            yield None
        more = memoryview(bytearray(most - len(self._head)))
        count = self._read_into(more)
        self._head += more[:count]
        return count > 0

    def _wav_header(self) -> Generator[None, None, Riff | None]:
        while len(self._head) < LONGEST_HEADER and (yield from self._extend_head(LONGEST_HEADER)):
            with suppress(ValueError):
                return read_riff(BytesIO(self._head), len(self._head))
        return None

    def _decoded(self, format: str) -> Iterator[Event]:
        from wakeline.nodes.ingest.feeds.media import decode_bytes

        return decode_bytes(self, format)

    def _raw(self, settings: FeedSettings) -> Iterator[Event | None]:
        pcm = Pcm(settings)
        yield from pcm.add(self._head)
        while True:
            if not self._poll():
                yield from pcm.flush()
                yield None
                continue
            count = self._read_into(pcm.room(self._waiting()))
            pcm.filled += count
            if pcm.full or not count:
                yield from pcm.flush()
            if not count:
                break
        if pcm.filled:
            yield Note(f"the samples end {pcm.filled} bytes into a frame: check the format and channels", "frame")


class Socket(Transport):
    """What TCP and UDP share."""

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        address = Address.parse(settings.source, settings.allow)
        self.port = Port(address, settings.patience_s)
        self.backs_off = not address.listens

    def close(self) -> None:
        self.port.close()


class Tcp(Socket):
    """A server that we call, or one sender at a time that calls us."""

    def receive(self) -> Iterator[Event | None]:
        patience_s = self.settings.patience_s
        for event in self.port.connection(patience_s):
            if isinstance(event, socket.socket):
                yield from Bytes(Connection(event), patience_s).events(self.settings)
            else:
                yield event
