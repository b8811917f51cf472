"""The `nmea` source: a log of AIS and ARPA targets, in order of time."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from pydantic import FilePath

from wakeline.formats.sensors import Position
from wakeline.formats.validators import ZoneName
from wakeline.nodes.ais.reports import Batch, Rows
from wakeline.nodes.ais.time_format import TimeFormat
from wakeline.nodes.messages.ais import TIME, AisReports
from wakeline.nodes.messages.tracks import Targets
from wakeline.pipeline.messages import Message, Notice
from wakeline.pipeline.node import Settings, Source


class NmeaLogSettings(Settings):
    path: FilePath
    """A log of NMEA sentences, which may be compressed."""
    sensor: str = "nmea"
    """The name of its radar."""
    position: Position | None = None
    """The radar's latitude and longitude, where no sentence gives them."""
    timezone: ZoneName | None = None
    """The zone of the log's times, where they are not UTC and do not say."""
    time_format: TimeFormat | None = None
    """The `strptime` pattern of its dates, where those can be read two ways."""


class NmeaLog(Source):
    """The AIS reports and the TTM and TLL targets of a log, a second at a time."""

    emits = (AisReports, Targets, Notice)
    settings: NmeaLogSettings
    state: int = 0
    """The messages that were sent."""

    def read(self) -> Iterator[Message]:
        for message in islice(self._messages(), self.state, None):
            self.state += 1
            yield message

    def _messages(self) -> Iterator[Message]:
        from wakeline.formats.arpa import Arpa
        from wakeline.nodes.ais.logs import read_log

        settings, batch = self.settings, Batch(Arpa(self.settings.position))
        for _ in read_log(settings.path, batch, settings.timezone, settings.time_format):
            yield from self._by_second(batch)
        yield from self._by_second(batch)
        if batch.skipped:
            yield Notice(
                time=0.0, sensor=settings.sensor, level="warning", place=str(settings.path), text=batch.tally()
            )

    def _by_second(self, batch: Batch) -> list[Message]:
        sensor, (reports, names), particulars = self.settings.sensor, batch.take(), batch.take_particulars()
        ais = [AisReports(time=float(rows[-1, TIME]), sensor=sensor, rows=rows) for rows in _seconds(reports)]
        if ais:
            ais[0].names, ais[0].particulars = names, particulars
        arpa = [
            Targets(time=float(rows[-1, TIME]), sensor=sensor, rows=rows) for rows in _seconds(batch.take_targets())
        ]
        return sorted([*ais, *arpa], key=lambda message: message.time)


def _seconds(rows: Rows) -> list[Rows]:
    rows = rows[np.argsort(rows[:, TIME], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(np.ceil(rows[:, TIME]))) + 1) if len(rows) else []
