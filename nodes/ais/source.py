"""The source node for a live line of NMEA."""

import time
from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from wakeline.formats.network import TICK_S, Address, Tally
from wakeline.formats.receiving import SET_BACK, Break, Note, with_clock_steps
from wakeline.formats.sensors import Position
from wakeline.formats.sockets import nmea_lines
from wakeline.nodes.ais.reports import Batch
from wakeline.nodes.messages.ais import AisReports
from wakeline.nodes.messages.tracks import Targets
from wakeline.pipeline.messages import Gap, Message, Notice, Watermark
from wakeline.pipeline.node import Settings, Source

# Reports are sent on together, this often.
BATCH_S = 1.0


class AisSettings(Settings):
    source: str
    """`tcp://HOST:PORT` to call a receiver, `tcp://HOST:PORT?listen` or `udp://HOST:PORT` to be sent to."""
    allow: list[str] = Field(default_factory=list)
    """The addresses or networks that may send. Needed to listen beyond loopback."""
    sensor: str = "ais"
    """The receiver's name."""
    position: Position | None = None
    """The place of a radar whose TTM targets come on this line, where no sentence gives it."""
    timeout_s: float = Field(600, gt=0)
    """How long it may be silent before it is reconnected. Even a vessel at anchor reports every three minutes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.source.startswith(("tcp://", "udp://")):
            raise ValueError("the source is tcp://HOST:PORT or udp://HOST:PORT; files go in `logs` of ais-match")
        Address.parse(self.source, self.allow)
        return self


class AisSource(Source):
    """AIS reports and ARPA targets from live NMEA. Those with no time in a tag block are dated as they arrive."""

    emits = (AisReports, Targets, Gap, Watermark, Notice)
    live = True
    incidental = ("position",)
    settings: AisSettings
    state: float | None = None
    """The time of the last message."""

    def read(self) -> Iterator[Message]:
        from wakeline.formats.arpa import Arpa
        from wakeline.nodes.ais.nmea import LONGEST_LINE, Nmea

        settings, sensor = self.settings, self.settings.sensor
        batch, tally = Batch(Arpa(settings.position)), Tally()
        nmea = Nmea(batch)
        batched = marked = 0.0  # when the last batch and the last watermark were sent, by the monotonic clock
        stopped, heard = self.state, time.time()
        now = self.state = heard
        if stopped is not None:
            cause = SET_BACK if stopped > now else "restart"
            yield Gap(time=stopped, sensor=sensor, cause=cause, duration_s=max(now - stopped, 0))
        address = Address.parse(settings.source, settings.allow)
        for event in with_clock_steps(nmea_lines(address, settings.timeout_s, LONGEST_LINE)):
            before, now = now, time.time()
            self.state = now
            if isinstance(event, Break) and event.cause == SET_BACK:
                yield Gap(time=before, sensor=sensor, cause=SET_BACK)
            elif isinstance(event, Note):
                yield event.notice(heard if event.trouble and event.level != "info" else now, sensor)
            elif isinstance(event, list):
                heard = now
                for line in event:
                    try:
                        nmea.add(line, now)
                    except ValueError as error:
                        if text := tally.add("bad", f"skipped a line: {error}", time.monotonic()):
                            yield Note(text).notice(now, sensor)
            if len(batch) and time.monotonic() - batched >= BATCH_S:
                (rows, names), batched = batch.take(), time.monotonic()
                yield AisReports(time=now, sensor=sensor, rows=rows, names=names, particulars=batch.take_particulars())
                if len(targets := batch.take_targets()):
                    yield Targets(time=now, sensor=sensor, rows=targets)
            elif time.monotonic() - marked >= TICK_S / 2:
                marked = time.monotonic()
                yield Watermark(time=now, sensor=sensor)
