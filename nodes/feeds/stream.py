"""HLS, RTSP, Icecast and whatever else PyAV decodes."""

import errno
import ssl
from collections.abc import Iterable, Iterator
from typing import Any

import av

from wakeline.formats.audio import Chunk, decode_container
from wakeline.formats.audio.header import JITTER_S, LONGEST_HOLE_S
from wakeline.formats.network import Lost, silent
from wakeline.nodes.feeds.settings import FeedSettings
from wakeline.nodes.feeds.transport import Block, Break, Event, Transport
from wakeline.pipeline.errors import InputError

OPTIONS = {
    # A playlist may name other addresses, but never a local file.
    "protocol_whitelist": "http,https,tcp,tls,crypto,httpproxy",
    # FFmpeg would accept any certificate.
    "tls_verify": "1",
    # Over UDP, RTSP would listen on every interface.
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",
    # Join HLS at its newest segment, and start on half a second of sound, in microseconds.
    "live_start_index": "-1",
    "analyzeduration": "500000",
}
# Apple asks for HLS segments of six seconds, and hydrophone networks use ten.
LONGEST_SEGMENT_S = 30.0


def follow(chunks: Iterable[Chunk]) -> Iterator[Block | Break]:
    """Blocks, and a break wherever the container's own times jump, as where a segment is missing."""
    expected_s = None
    for samples, rate_hz, time_s in chunks:
        if time_s is not None:
            jump_s = 0.0 if expected_s is None else time_s - expected_s
            if abs(jump_s) > JITTER_S:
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
            yield from follow(decode_container(container))
    except (av.FFmpegError, IndexError) as error:
        raise Lost(f"it begins as {format} does, and cannot be decoded") from error


class Stream(Transport):
    """An address that FFmpeg's libraries open. One that turns out to be a whole recording ends when that does."""

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self.waits = "never" if settings.source.startswith("rtsp") else "while ahead"
        authorities = ssl.get_default_verify_paths().cafile
        self._options = OPTIONS | ({"ca_file": authorities} if authorities else {})
        self._was_live = False
        self._heard_s: float | None = None

    def receive(self) -> Iterator[Event | None]:
        patience_s = self.settings.patience_s
        try:
            with av.open(self.settings.source, options=self._options, timeout=patience_s) as source:
                if not source.streams.audio:
                    raise InputError("it has no sound track")
                playlist = source.format.name == "hls"
                chunks = decode_container(source)
                if not source.duration or not (playlist or (source.size or 0) > 0):
                    self._was_live = True
                    yield from follow(self._fresh(chunks) if playlist else chunks)
                elif not self._was_live:
                    yield from self._recording(chunks)
                    return
        except av.ExitError as error:
            raise silent(patience_s) from error
        except av.FFmpegError as error:
            # That is all that FFmpeg says of a failed handshake.
            untrusted = error.errno == errno.EIO and self.settings.source.startswith("https")
            hint = " (for a certificate of your own, set SSL_CERT_FILE)" * untrusted
            raise Lost(f"{error.strerror}{hint}") from error
        raise Lost("the stream has ended")

    def _fresh(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """A playlist that has stalled offers its last segment to each new connection. Only the first takes it.

        The segment is known by its times. An encoder that restarts counts from zero again, and so loses a little
        more only where it had run for less than a segment or two.
        """
        heard_s = self._heard_s
        for chunk in chunks:
            if heard_s is not None and chunk.time_s is not None and 0 <= heard_s - chunk.time_s < LONGEST_SEGMENT_S:
                continue
            heard_s, self._heard_s = None, chunk.time_s
            yield chunk

    def _recording(self, chunks: Iterable[Chunk]) -> Iterator[Event | None]:
        """From where the last connection, or the last worker, left off."""
        for number, event in enumerate(follow(chunks), 1):
            if number <= (self.bookmark or 0):
                yield None
                continue
            if isinstance(event, Block):
                self.bookmark = event.bookmark = number
            yield event
