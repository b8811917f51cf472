"""The source node for live sound."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pkgutil import resolve_name

from wakeline.nodes.audio import check_rate
from wakeline.nodes.feeds.backlog import Backlog, Receiver
from wakeline.nodes.feeds.settings import FeedSettings, Kind
from wakeline.nodes.feeds.timeline import FeedState, Timeline
from wakeline.nodes.feeds.transport import Block, Break, Event, Note, Transport
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.network import Tally
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Message, Notice, Watermark
from wakeline.pipeline.node import Source

# Each is imported only when used: some bring large libraries.
TRANSPORTS: dict[Kind, str] = {
    "pipe": "raw:Pipe",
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
    settings: FeedSettings
    state: FeedState

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self.state = FeedState()
        self.lasting = settings.kind == "folder"
        self._sensor = settings.name
        self._backlog = Backlog(settings.buffer_s, settings.buffer_mb * 1e6)
        self._receiver: Receiver | None = None
        self._tally = Tally()

    def read(self) -> Iterator[Message]:
        settings = self.settings
        timed = settings.kind == "folder" or (settings.kind == "zeromq" and settings.rate_hz is None)
        self._timeline = Timeline(self.state, self._sensor, settings.patience_s, settings.start, timed=timed)
        try:
            yield from self._read()
        except InputError as error:
            raise InputError(f"{self._sensor}: {error}") from error

    def _read(self) -> Iterator[Message]:
        transport: Transport = resolve_name(f"wakeline.nodes.feeds.{TRANSPORTS[self.settings.kind]}")(self.settings)
        transport.bookmark = self.state.bookmark
        self._receiver = Receiver(transport, self._backlog)
        self._receiver.start()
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
        while (event := self._backlog.get(0)) is not None:
            yield from self._messages(event)
        yield from self._timeline.finish(time.time())

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()
