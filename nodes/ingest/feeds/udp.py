"""Sound in UDP datagrams, raw or as RTP."""

import time
from collections.abc import Iterator

from wakeline.formats.receiving import Break, Note
from wakeline.formats.sockets import Datagram
from wakeline.nodes.ingest.feeds.losses import RawReader
from wakeline.nodes.ingest.feeds.pace import STALL_S
from wakeline.nodes.ingest.feeds.raw import Socket
from wakeline.nodes.ingest.feeds.rtp import RtpReader, is_rtp
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import Event

# A sender that restarts has a new port. It is taken once the old one has been quiet this long.
HANDOVER_S = 0.5


class Sender:
    """One sender's datagrams. On `udp://`, the first few show whether they are RTP."""

    def __init__(self, settings: FeedSettings, address: tuple[str, int]) -> None:
        self._settings, self.address = settings, address
        self._reader: RawReader | RtpReader | None = RtpReader(settings) if settings.source.startswith("rtp") else None
        self._first: list[tuple[Datagram, float]] = []
        self._heard = time.monotonic()

    @property
    def quiet_s(self) -> float:
        return time.monotonic() - self._heard

    def add(self, datagram: Datagram) -> Iterator[Event]:
        self._heard = time.monotonic()
        if self._reader:
            yield from self._reader.add(datagram, self._heard)
            return
        self._first.append((datagram, self._heard))
        if (rtp := is_rtp([first.data for first, _ in self._first])) is not None:
            yield from self._begin(RtpReader(self._settings) if rtp else RawReader(self._settings))

    def flush(self, *, last: bool) -> Iterator[Event]:
        """What is held, when nothing comes for a moment, or for the `last` time."""
        if self._reader is None and last:
            yield from self._begin(RawReader(self._settings))
        if self._reader:
            yield from self._reader.flush()
            yield from self._reader.losses.report() if last else ()

    def _begin(self, reader: RawReader | RtpReader) -> Iterator[Event]:
        self._reader = reader
        for datagram, arrived in self._first:
            yield from reader.add(datagram, arrived)


class Udp(Socket):
    """Datagrams from one sender at a time."""

    waits = "never"
    live = True

    def receive(self) -> Iterator[Event | None]:
        sender: Sender | None = None
        for event in self.port.datagrams():
            if not isinstance(event, Datagram):
                if sender and event is None:
                    yield from sender.flush(last=sender.quiet_s > min(STALL_S, self.settings.patience_s / 2))
                yield event
            elif sender and event.sender == sender.address:
                yield from sender.add(event)
            elif sender and sender.quiet_s < HANDOVER_S:
                yield Note(
                    f"passed over {event.sender[0]} port {event.sender[1]}: another is already sending", "second"
                )
            else:
                yield from sender.flush(last=True) if sender else ()
                yield Break("new sender")
                sender = Sender(self.settings, event.sender)
                yield from sender.add(event)
