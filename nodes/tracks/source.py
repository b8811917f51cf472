"""The `plots` source."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, FilePath, model_validator

from wakeline.formats.receiving import Note, keep_receiving
from wakeline.formats.sensors import Sensor
from wakeline.formats.sockets import zeromq_endpoint, zeromq_messages
from wakeline.formats.times import time_zone
from wakeline.formats.validators import ZoneName
from wakeline.nodes.messages.tracks import Scan
from wakeline.nodes.tracks.table import FARTHEST_M, PlotTable
from wakeline.pipeline.codec import decode
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message, Notice, Watermark
from wakeline.pipeline.node import Settings, Source

NAME = "plots"


class PlotsSettings(Settings):
    path: FilePath | None = None
    """A CSV table of plots."""
    address: str | None = Field(None, pattern=r"^zmq(\+pull)?://.+")
    """Instead of a file, the socket that sends `Scan` messages: `zmq+pull://HOST:PORT` or `zmq://HOST:PORT`."""
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each sensor's `position`, where the table has none."""
    timezone: ZoneName | None = None
    """The zone of the table's dates, where they name none. The default is UTC."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.address is None):
            raise ValueError("give either a path or an address")
        if self.address:
            zeromq_endpoint(self.address)
        return self


class Plots(Source):
    """Scans of plots or bearings, from a table or as sensors push them."""

    emits = (Scan, Notice, Watermark)
    settings: PlotsSettings
    state: int = 0
    """The scans of the table that were sent."""

    @property
    def repeats(self) -> bool:
        return self.settings.path is not None

    def read(self) -> Iterator[Message]:
        return self._read_table(self.settings.path) if self.settings.path else _pushed(str(self.settings.address))

    def _read_table(self, path: Path) -> Iterator[Scan]:
        table = PlotTable(path, self.settings.sensors, time_zone(self.settings.timezone))
        while self.state < len(table):
            self.state += 1
            self.progress = self.state, len(table)
            yield table[self.state - 1]


def _pushed(address: str) -> Iterator[Message]:
    for event in keep_receiving(lambda: map(_event, zeromq_messages(address)), backs_off=False):
        if isinstance(event, Note):
            yield event.notice(time.time(), NAME)
        else:
            yield event if isinstance(event, Scan) else Watermark(time=time.time(), sensor=NAME)


def _event(frames: list[memoryview] | None) -> Scan | Note | None:
    try:
        return None if frames is None else _checked(decode(frames))
    except InputError as error:
        return Note(f"refused a message: {error}", "refused")


def _checked(scan: Message) -> Scan:
    if not isinstance(scan, Scan):
        raise InputError(f"it is {type(scan).__name__}, and not Scan")
    try:
        latitude, longitude = map(float, scan.position)
        bearings_deg, ranges_m = np.array([scan.bearings_deg, scan.ranges_m], np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError("it needs a latitude and a longitude, and as many ranges as bearings") from None
    if not (abs(latitude) <= 90 and abs(longitude) <= 360):
        raise InputError("its position is not on Earth")
    is_sound = (np.abs(bearings_deg) <= 360) & ~((ranges_m < 0) | (ranges_m > FARTHEST_M))
    if bearings_deg.ndim != 1 or not is_sound.all():
        raise InputError(f"its plots need bearings up to 360°, and ranges from 0 to {FARTHEST_M:,} m or NaN")
    position = latitude, longitude
    return Scan(
        time=float(scan.time), sensor=scan.sensor, position=position, bearings_deg=bearings_deg, ranges_m=ranges_m
    )
