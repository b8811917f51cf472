"""HLS, RTSP, Icecast and whatever else PyAV decodes."""

import errno
import ssl
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer

from wakeline.formats.audio import decode_container
from wakeline.formats.audio.header import JITTER_S, LONGEST_HOLE_S
from wakeline.formats.network import Lost, silent
from wakeline.formats.receiving import Break
from wakeline.nodes.ingest.feeds.hls import Follower, Piece
from wakeline.nodes.ingest.feeds.playlists import CERTIFICATE_HINT
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import Block, Event, Transport
from wakeline.pipeline.errors import InputError

# Formats that name further addresses, which FFmpeg would open with no check of their certificates.
PLAYLISTS = {"hls", "dash", "imf", "concat", "sdp"}
DECODING = {
    "format_whitelist": ",".join(sorted(av.formats_available - PLAYLISTS)),
    # Start on half a second of sound, in microseconds.
    "analyzeduration": "500000",
}
CONNECTING = {
    "protocol_whitelist": "http,https,tcp,tls,httpproxy",
    # FFmpeg would accept any certificate.
    "tls_verify": "1",
    # Over UDP, RTSP would listen on every interface.
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",
}


def decoded(container: InputContainer) -> Iterator[Block | Break]:
    """Blocks, and a break wherever the container's own times jump."""
    if not container.streams.audio:
        raise InputError("it has no sound track")
    # Each link of a chained Ogg stream counts from zero. Icecast begins one whenever the title changes.
    chained = container.format.name == "ogg"
    expected_s = None
    for samples, rate_hz, time_s in decode_container(container):
        if time_s is not None:
            jump_s = 0.0 if expected_s is None else time_s - expected_s
            if jump_s > JITTER_S or (jump_s < -JITTER_S and not chained):
                yield Break("missing", jump_s) if 0 < jump_s < LONGEST_HOLE_S else Break("new stream")
            expected_s = time_s
        if expected_s is not None:
            expected_s += len(samples) / rate_hz
        if len(samples):
            yield Block(samples, rate_hz)


def decode_bytes(file: Any, format: str) -> Iterator[Event]:
    """The sound in a pipe or socket that begins with a header. A WAV header that is streamed cannot know its length."""
    try:
        with av.open(file, "r", format, options={"ignore_length": "1", "probesize": "32"}) as container:
            yield from decoded(container)
    except av.FFmpegError as error:
        raise Lost(f"it begins as {format} does, and cannot be decoded") from error


class Joined:
    """Segments in a row as one file, since a decoder that began afresh with each would click.

    It ends where the next event is a break, or a segment that needs another header.
    """

    def __init__(self, first: Piece, events: Iterator[Piece | Break]) -> None:
        self._first, self._events, self._rest = first, events, memoryview(first.header + first.data)
        self._ended = False
        self._fault: Exception | None = None
        self._next: Piece | Break | None = None

    def read(self, size: int) -> bytes:
        if not (self._rest or self._ended):
            try:
                self._next = next(self._events, None)
            except (Lost, OSError) as fault:
                self._fault = fault  # it waits until the decoder has given up all the sound that it holds
            if self._fault is None and isinstance(self._next, Piece) and self._next.header == self._first.header:
                self._rest = memoryview(self._next.data)
            else:
                self._ended = True
        data, self._rest = self._rest[:size], self._rest[size:]
        return bytes(data)

    def decode(self) -> Generator[Event, None, Piece | Break | None]:
        """Its sound. Returns the event that ended it."""
        began: float | None = self._first.began
        try:
            with av.open(self, "r", options=DECODING | {"protocol_whitelist": "none"}) as container:
                for event in decoded(container):
                    if isinstance(event, Block):
                        event.began, began = began, None
                    yield event
        except av.FFmpegError:
            self._ended = False
        if self._fault or not self._ended:
            raise self._fault or Lost("a segment cannot be decoded")
        return self._next


def decode_segments(events: Iterator[Piece | Break]) -> Iterator[Event]:
    """The sound of an HLS stream."""
    event = next(events, None)
    while event is not None:
        if isinstance(event, Break):
            yield event
            event = next(events, None)
        else:
            event = yield from Joined(event, events).decode()


class MediaServer(Transport):
    """An HTTP or RTSP address. One that turns out to be a whole recording ends when that does."""

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self._rtsp = settings.source.startswith("rtsp")
        self.waits, self.live = ("never", True) if self._rtsp else ("while ahead", None)
        authorities = ssl.get_default_verify_paths().cafile
        self._options = DECODING | CONNECTING | ({"ca_file": authorities} if authorities else {})
        self._playlist: Follower | None = None
        self._was_live = False

    def receive(self) -> Iterator[Event | None]:
        settings = self.settings
        try:
            if not self._playlist and (container := self._open()):
                with container:
                    yield from self._direct(container)
                return
            playlist = self._playlist or Follower(settings.source, settings.patience_s, once=settings.once)
            playlist.connect()
            self._playlist, self.live = playlist, playlist.live
            events = decode_segments(playlist.pieces())
            yield from events if self.live else self._recording(events)
        except av.ExitError:
            raise silent(settings.patience_s) from None
        except av.FFmpegError as error:
            # That is all that FFmpeg says of a failed handshake. The error itself holds the whole address.
            untrusted = error.errno == errno.EIO and settings.source.startswith("https")
            raise Lost(f"{error.strerror} ({CERTIFICATE_HINT})" if untrusted else str(error.strerror)) from None

    def _open(self) -> InputContainer | None:
        """None where FFmpeg may not read it, or cannot, which leaves HLS."""
        try:
            return av.open(self.settings.source, "r", options=self._options, timeout=self.settings.patience_s)
        except (av.ArgumentError, av.InvalidDataError):
            if self._rtsp:
                raise
            return None

    def _direct(self, container: InputContainer) -> Iterator[Event | None]:
        is_file = container.duration and (container.size or 0) > 0
        if is_file and not self._was_live:
            self.live = False
            yield from self._recording(decoded(container))
            return
        if not is_file:  # a server may answer with a file while its stream is down
            self._was_live = True
            yield from decoded(container)
        raise Lost("the stream has ended")

    def _recording(self, events: Iterable[Event]) -> Iterator[Event | None]:
        """From where the last connection, or the last worker, left off."""
        for number, event in enumerate(events, 1):
            if number <= (self.bookmark or 0):
                yield None
                continue
            if isinstance(event, Block):
                self.bookmark = event.bookmark = number
            yield event
