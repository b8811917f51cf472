"""The source node for live sound."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pkgutil import resolve_name

from wakeline.formats.audio import check_rate
from wakeline.formats.network import Tally
from wakeline.nodes.feeds.backlog import Backlog, Receiver
from wakeline.nodes.feeds.deployment import in_water
from wakeline.nodes.feeds.settings import FeedSettings, Kind
from wakeline.nodes.feeds.timeline import Timeline
from wakeline.nodes.feeds.transport import Block, Break, Event, FeedState, Note, Transport
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Message, Notice, Watermark
from wakeline.pipeline.node import Source

# Each is imported only when used: some bring large libraries.
TRANSPORTS: dict[Kind, str] = {
    "pipe": "pipe:Pipe",
    "tcp": "raw:Tcp",
    "udp": "raw:Udp",
    "zeromq": "zeromq:ZeroMq",
    "stream": "stream:Stream",
    "card": "card:Card",
    "folder": "folder:Folder",
}
# Inputs from other sources wait on this one's word, so this bounds the delay that an idle feed adds.
WATERMARK_S = 0.1


class Feed(Source):
    """Sound from one live feed, reconnected when it fails, with a gap for each second that is missing."""

    emits = (Audio, Gap, Watermark, Notice)
    live = True
    incidental = ("once", "timeout_s", "allow", "block_s", "buffer_s", "buffer_mb")
    settings: FeedSettings
    state: FeedState

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self.state = FeedState()
        self.lasting = settings.kind == "folder"
        self._sensor = settings.name
        self._timed = settings.kind == "folder" or (settings.kind == "zeromq" and settings.rate_hz is None)
        # A feed that this machine's clock dates has no clock of its own to be wrong.
        self._in_water = partial(in_water, settings.recorder, own_clock=self._timed or settings.start is not None)
        self._backlog = Backlog(settings.buffer_s, settings.buffer_mb * 1e6)
        self._receiver: Receiver | None = None
        self._tally = Tally()
        self._finished = False

    def read(self) -> Iterator[Message]:
        settings = self.settings
        self._timeline = Timeline(self.state, self._sensor, settings.patience_s, settings.start, timed=self._timed)
        try:
            yield from self._in_water(self._read())
        except InputError as error:
            raise InputError(f"{self._sensor}: {error}") from error

    @cached_property
    def _transport(self) -> Transport:
        kind = self.settings.kind
        make: Callable[..., Transport] = resolve_name(f"wakeline.nodes.feeds.{TRANSPORTS[kind]}")
        return make(self.settings, self.scratch) if kind == "pipe" else make(self.settings)

    def note(self, message: Message) -> tuple[Message, int] | None:
        if isinstance(message, Watermark) or not (self.lasting or self._transport.goes_on(self.state)):
            return None
        if isinstance(message, Audio):
            return replace(message, samples=message.samples[:0]), len(message.samples)
        return message, 0

    def recall(self, note: tuple[Message, int]) -> Message:
        audio, frames = note
        if not isinstance(audio, Audio):
            return audio
        try:
            samples = self._transport.again(audio, frames, self.state)
        except InputError:  # the file has gone meanwhile
            return Gap(time=audio.time, sensor=audio.sensor, cause="restart", duration_s=frames / audio.rate_hz)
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
        heard = time.monotonic()
        while True:
            closed = self._backlog.closed
            if (event := self._backlog.get(WATERMARK_S)) is not None:
                yield from self._messages(event)
                heard = time.monotonic() if isinstance(event, Block) else heard
            elif closed:
                break
            elif not self._backlog.closed:
                yield from self._timeline.idle(time.time(), time.monotonic() - heard)
        if self._receiver.error:
            raise self._receiver.error
        if self.state.time is None:
            raise InputError("the feed ended before any sound came")

    def _messages(self, event: Event) -> Iterable[Message]:
        if isinstance(event, Block):
            check_rate(event.rate_hz, "the feed")
            return map(self._chosen, self._timeline.add(event, self._backlog.began))
        if not isinstance(event, Break):
            return [self._notice(event)]
        if not event.dropped:
            return self._timeline.end(event)
        return chain(self._timeline.end(event), self._dropped(event))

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
        when = max(self.state.time or 0.0, self.state.promised)
        return Notice(time=when, sensor=self._sensor, level=note.level, place=self._sensor, text=note.text)

    def finish(self) -> Iterator[Message]:
        """What is still in the buffer, and the end of the stream."""
        if self._receiver is None:
            return
        self._receiver.stop()
        self._finished = True
        # A folder's files stay where they are, for the next run.
        while not self.lasting and (event := self._backlog.get(0)) is not None:
            yield from self._in_water(self._messages(event))
        yield from self._in_water(self._timeline.finish(time.time()))

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()
