"""The source node for a live AIS receiver."""

import time
from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from wakeline.formats.network import TICK_S, Address, Lost, Tally, listening, retry_delays, stranger
from wakeline.nodes.ais.reports import Batch
from wakeline.nodes.messages.ais import AisReports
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
    timeout_s: float = Field(600, gt=0)
    """How long it may be silent before it is reconnected. Even a vessel at anchor reports every three minutes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.source.startswith(("tcp://", "udp://")):
            raise ValueError("the source is tcp://HOST:PORT or udp://HOST:PORT; files go in `logs` of ais-match")
        Address.parse(self.source, self.allow)
        return self


class AisSource(Source):
    """Position reports from live NMEA. Those with no time in a tag block are dated as they arrive."""

    emits = (AisReports, Gap, Watermark, Notice)
    live = True
    settings: AisSettings
    state: float | None = None
    """The time of the last message."""

    def __init__(self, settings: AisSettings) -> None:
        super().__init__(settings)
        self._tally = Tally()
        self._notices: list[Notice] = []

    def read(self) -> Iterator[Message]:
        from wakeline.nodes.ais.nmea import Nmea

        sensor, batch = self.settings.sensor, Batch()
        if self.state is not None:
            yield Gap(time=self.state, sensor=sensor, cause="restart", duration_s=max(time.time() - self.state, 0))
        nmea, batched, marked = Nmea(batch), 0.0, 0.0
        for lines in self._lines():
            now = self.state = max(time.time(), self.state or 0.0)
            for line in lines:
                try:
                    nmea.add(line, now)
                except ValueError as error:
                    self._tell("bad", f"skipped a line: {error}")
            while self._notices:
                yield self._notices.pop(0)
            if len(batch) and time.monotonic() - batched >= BATCH_S:
                (rows, names), batched = batch.take(), time.monotonic()
                yield AisReports(time=now, sensor=sensor, rows=rows, names=names)
            elif time.monotonic() - marked >= TICK_S / 2:
                marked = time.monotonic()
                yield Watermark(time=now, sensor=sensor)

    def _lines(self) -> Iterator[list[bytes]]:
        """Lines for ever, across connections, and none at each tick that brings nothing."""
        from wakeline.nodes.ais.receiver import lines

        address = Address.parse(self.settings.source, self.settings.allow)
        listener, delays = address.listen() if address.listens else None, retry_delays()
        try:
            if listener:
                self._tell("listening", listening(listener), "info")
            while True:
                try:
                    for some in lines(address, listener, self.settings.timeout_s, self._refused):
                        delays = retry_delays() if some else delays
                        yield some
                except (Lost, OSError) as fault:
                    self._tell("down", f"{getattr(fault, 'strerror', None) or fault}; trying again")
                for _ in range(0 if listener else round(next(delays) / TICK_S)):
                    yield []
                    time.sleep(TICK_S)
        finally:
            if listener:
                listener.close()

    def _refused(self, sender: str) -> None:
        self._tell("stranger", stranger(sender))

    def _tell(self, kind: str, text: str, level: Literal["info", "warning"] = "warning") -> None:
        if line := self._tally.add(kind, text, time.monotonic()):
            name = self.settings.sensor
            self._notices.append(
                Notice(time=self.state or time.time(), sensor=name, level=level, place=name, text=line)
            )
