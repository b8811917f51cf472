"""The source node for live sound."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

from wakeline.formats.audio import check_rate
from wakeline.formats.network import TICK_S, Tally, silent
from wakeline.formats.receiving import ARRIVING, Break, Note
from wakeline.nodes.ingest.feeds.backlog import Backlog, Receiver
from wakeline.nodes.ingest.feeds.deployment import in_water
from wakeline.nodes.ingest.feeds.pace import STALL_S
from wakeline.nodes.ingest.feeds.settings import FeedSettings, Kind
from wakeline.nodes.ingest.feeds.timeline import Timeline
from wakeline.nodes.ingest.feeds.transport import Block, Event, FeedState, Transport
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Source

# Each is imported only when used: some bring large libraries.
TRANSPORTS: dict[Kind, str] = {
    "pipe": "pipe:Pipe",
    "tcp": "raw:Tcp",
    "udp": "udp:Udp",
    "zeromq": "zeromq:ZeroMq",
    "media": "media:MediaServer",
    "card": "card:Card",
}
# Inputs from other sources wait on this one's word, so this bounds the delay that an idle feed adds.
WATERMARK_S = 0.1
# A feed that ends with less sound than this may be too short to judge, which is an error unless it was stopped.
BRIEF_S = 30


class Feed(Source):
    """Sound from one live feed, reconnected when it fails, with a gap for each second that is missing."""

    emits = (Audio, Gap, Watermark, Notice, Record)
    live = True
    incidental = ("once", "timeout_s", "allow", "block_s", "buffer_s", "buffer_mb", "store")
    settings: FeedSettings
    state: FeedState

    def __new__(cls, settings: FeedSettings) -> Any:
        """A folder can wait, and its files have their own times, so it shares nothing with the other kinds."""
        if settings.kind != "folder":
            return super().__new__(cls)
        from wakeline.nodes.ingest.feeds.watch.source import Folder

        return Folder(settings)

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self.state = FeedState()
        self._sensor = settings.name
        self._timed = settings.kind == "zeromq" and settings.rate_hz is None
        # A feed that this machine's clock dates has no clock of its own to be wrong.
        self._in_water = partial(in_water, settings.recorder, own_clock=self._timed or settings.start is not None)
        self._backlog = Backlog(settings.buffer_s, settings.buffer_mb * 1e6)
        self._receiver: Receiver | None = None
        self._tally = Tally()
        self._quiet = self._ended = self._finished = False

    def follow(self, state: object) -> None:
        if not isinstance(state, FeedState) or state.sensor != self._sensor:
            return
        self.state.undated_s = state.undated_s
        if state.clock and state.arrived and state.time is not None and self.settings.start is None:
            # Sound that came at a wrong rate may have been counted into the future.
            self.state.time, self.state.arrived = min(state.time, state.arrived + STALL_S), state.arrived

    def read(self) -> Iterator[Message]:
        settings = self.settings
        self.state.sensor = self._sensor
        self._timeline = Timeline(self.state, self._sensor, settings.patience_s, settings.start, timed=self._timed)
        with naming(self._sensor):
            yield from self._in_water(self._read())

    @cached_property
    def _transport(self) -> Transport:
        kind = self.settings.kind
        make: Callable[..., Transport] = resolve_name(f"wakeline.nodes.ingest.feeds.{TRANSPORTS[kind]}")
        return make(self.settings, self.scratch) if kind == "pipe" else make(self.settings)

    def note(self, message: Message) -> tuple[Message, int] | None:
        if isinstance(message, Watermark) or not self._transport.goes_on(self.state):
            return None
        if isinstance(message, Audio):
            return replace(message, samples=message.samples[:0]), len(message.samples)
        return message, 0

    def recall(self, note: tuple[Message, int]) -> Message:
        audio, frames = note
        if not isinstance(audio, Audio):
            return audio
        samples = self._transport.again(audio, frames, self.state)
        return replace(audio, samples=samples.take(audio.channels, axis=1))

    def flush(self) -> None:
        if self._receiver and not self._finished:
            self._transport.saving(self.state)

    def _read(self) -> Iterator[Message]:
        self._transport.bookmark = self.state.bookmark
        self._receiver = Receiver(self._transport, self._backlog)
        self._receiver.start()
        if self.state.frames and self._transport.goes_on(self.state):
            self._timeline.go_on(time.time())
        else:
            yield from self._timeline.restart()
        self._heard = time.monotonic()
        while True:
            closed = self._backlog.closed
            if (event := self._backlog.get(WATERMARK_S)) is not None:
                yield from self._messages(event)
            elif closed:
                break
            elif not self._backlog.closed:
                yield from self._idle()
        if self._receiver.error:
            raise self._receiver.error
        if self.state.frames <= BRIEF_S * self.state.rate_hz:
            # Ctrl-C also ends the program that fills a pipe. The runtime gets time to say that this is a stop.
            time.sleep(WATERMARK_S)
            yield from self._idle()
        if not self.state.rate_hz:
            raise InputError("the feed ended before any sound came")
        self._ended = True

    def _idle(self) -> Iterator[Message]:
        patience_s, quiet_s = self.settings.patience_s, time.monotonic() - self._heard
        # A socket tells of its own silence as it reconnects. A pipe, or a decoder that is kept waiting, cannot.
        if quiet_s > patience_s + 2 * TICK_S and not self._quiet:
            yield self._notice(Note(str(silent(patience_s)), trouble="quiet"))
        yield from self._timeline.idle(time.time(), quiet_s)

    def _messages(self, event: Event) -> Iterator[Message]:
        if isinstance(event, Block):
            check_rate(event.rate_hz, "the feed")
            if self._quiet:
                yield self._notice(ARRIVING)
            for message in self._timeline.add(event, self._backlog):
                yield self._notice(message) if isinstance(message, Note) else self._chosen(message)
            self._heard = time.monotonic()
        elif isinstance(event, Break):
            yield from self._timeline.end(event)
            yield from self._dropped(event) if event.dropped else ()
        else:
            yield self._notice(event)

    def _chosen(self, message: Message) -> Message:
        if not (self.settings.use and isinstance(message, Audio)):
            return message
        wanted = set(self.settings.use)
        if missing := wanted.difference(message.channels):
            raise InputError(f"it has no channel {min(missing)}: channels count from 0")
        columns = [column for column, channel in enumerate(message.channels) if channel in wanted]
        channels = tuple(message.channels[column] for column in columns)
        return replace(message, samples=message.samples.take(columns, axis=1), channels=channels)

    def _dropped(self, event: Break) -> Iterator[Notice]:
        lost = f"{event.missing_s:.2f} s of sound" if event.missing_s else "some sound"
        if text := self._tally.add("dropped", f"dropped {lost}: this machine is not keeping up", time.monotonic()):
            yield self._notice(Note(text))

    def _notice(self, note: Note) -> Notice:
        """A trouble is dated by this machine's clock, and quiet from the last sound."""
        when = time.time()
        if note.trouble == "quiet":
            self._quiet = note.level != "info"
            when -= time.monotonic() - self._heard if self._quiet else 0.0
        elif not note.trouble and self.state.frames and self.state.time:
            when = self.state.time
        return note.notice(when, self._sensor)

    def finish(self) -> Iterator[Message]:
        """What is still in the buffer, and the end of the stream."""
        if self._receiver is None:
            return
        self._receiver.stop()
        self._finished = True
        while (event := self._backlog.get(0)) is not None:
            yield from self._in_water(self._messages(event))
        yield from self._in_water(self._timeline.finish(time.time(), stopped=not self._ended))

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()
