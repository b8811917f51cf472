"""ZeroMQ: Wakeline's own `Audio` messages, or bare samples as GNU Radio sends them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wakeline.formats.audio.header import LONGEST_HOLE_S
from wakeline.formats.rates import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from wakeline.formats.receiving import Break, Note, until_silent
from wakeline.formats.sockets import zeromq_messages
from wakeline.nodes.ingest.feeds.pcm import Pcm
from wakeline.nodes.ingest.feeds.settings import MOST_CHANNELS, FeedSettings
from wakeline.nodes.ingest.feeds.transport import Block, Event, Transport
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.codec import DecodeError, decode
from wakeline.pipeline.messages import Gap

UNKNOWN_LOSS = Note(
    "losses cannot be known: a publisher drops messages without a word, and bare samples carry no numbers. "
    "Lost sound makes shaft rates too high. A PUSH socket (zmq+pull://) loses nothing"
)


def check(audio: Any) -> None:
    """Raise `DecodeError` unless a stranger's `Audio` is what its type promises."""
    samples, channels = audio.samples, audio.channels
    if not (isinstance(samples, np.ndarray) and samples.ndim == 2 and samples.dtype in ("i2", "i4", "f4")):
        raise DecodeError("its samples are not (frames, channels) of int16, int32 or float32")
    if not (samples.size and isinstance(channels, tuple) and samples.shape[1] == len(channels) <= MOST_CHANNELS):
        raise DecodeError("it has no samples, or not one channel number for each column")
    if not all(type(number) is int and 0 <= number < 2**53 for number in (audio.first, audio.rate_hz, *channels)):
        raise DecodeError("its rate, first sample and channel numbers are not all whole numbers from 0")
    if len(set(channels)) < len(channels) or not LOWEST_RATE_HZ <= audio.rate_hz <= HIGHEST_RATE_HZ:
        raise DecodeError(f"a channel comes twice, or its rate is outside {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ} Hz")
    placed = isinstance(audio.offset_s, int | float) and abs(audio.offset_s) < 2**53 and audio.time >= 0
    if not (placed and isinstance(audio.clock, bool) and isinstance(audio.file, str | None)):
        raise DecodeError("its time, offset, clock or file is not valid")


class ZeroMq(Transport):
    """Connects to a PUB socket (`zmq://`) or a PUSH socket (`zmq+pull://`), over TCP or, given a path, ipc."""

    backs_off = False

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        # A publisher that is kept waiting drops messages, and tells nobody.
        publishes = settings.source.startswith("zmq:")
        self.waits, self.live = ("never", True) if publishes else ("while ahead", None)
        self._to_tell = [UNKNOWN_LOSS] if publishes and settings.rate_hz else []
        self._last: Audio | None = None

    def receive(self) -> Iterator[Event | None]:
        pcm = Pcm(self.settings) if self.settings.rate_hz else None
        self._last = None
        for frames in until_silent(zeromq_messages(self.settings.source), self.settings.patience_s):
            if frames is None:
                yield from pcm.flush() if pcm else ()
                yield None
            elif pcm:
                yield from pcm.add(frames[-1])  # where GNU Radio is given a key, that comes first
                yield self._to_tell.pop() if self._to_tell else None
            else:
                yield from self._events(frames)

    def _events(self, frames: list[memoryview]) -> Iterator[Event | None]:
        yield None
        try:
            message = decode(frames)
            if isinstance(message, Audio):
                check(message)
        except DecodeError as error:
            yield Note(f"refused a message: {error}. For bare samples, give their rate and format", "refused")
            return
        last = self._last
        if last and message.sensor != last.sensor:
            yield Note(f"passed over sensor {message.sensor:.60}: a feed carries one, {last.sensor:.60}", "sensor")
        elif isinstance(message, Gap):
            yield Break(message.cause[:60] if isinstance(message.cause, str) else "gap")
        elif isinstance(message, Audio):
            if last and (skipped := message.first - last.first - len(last.samples)):
                missing_s = skipped / last.rate_hz
                yield Break("dropped", missing_s) if 0 < missing_s < LONGEST_HOLE_S else Break("new stream")
            elif last and message.channels != last.channels:
                yield Break("channel change", 0.0)
            self._last = message
            yield Block(message.samples, message.rate_hz, timed=message)
