"""The table source, and the node that identifies windows of feature rows."""

from collections.abc import Iterator
from dataclasses import field
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FilePath

from wakeline.formats.times import time_zone
from wakeline.formats.validators import ZoneName
from wakeline.nodes.identify.files import WHOLE, stream_table
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.evidence import Evidence, Features
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import CLOCKLESS_S, Data, Gap, Message, Notice, Watermark
from wakeline.pipeline.node import Node, Settings, Source

# A track that has sent no row for this long is over. The tracker bridges fades of up to two minutes.
TRACK_GAP_S = 300.0
# A window by time is cut at this many rows, which bounds the state.
MOST_WINDOW_ROWS = 10_000


class TableSettings(Settings):
    path: FilePath
    """A CSV table: a column a feature, and optional `batch` and `time` columns."""
    sensor: str = "table"
    """The sensor's name."""
    row_s: float = Field(1.0, gt=0)
    """The time between rows, in a table that gives no times."""
    timezone: ZoneName | None = None
    """The zone of dates that name none. The default is UTC."""


class TableState(Data):
    sent: int = 0
    time: float = 0.0
    ended: bool = False


class Table(Source):
    """The rows of a feature table. Each batch is a track."""

    emits = (Features, Gap)
    settings: TableSettings
    state: TableState

    def __init__(self, settings: TableSettings) -> None:
        super().__init__(settings)
        self.state = TableState()

    def read(self) -> Iterator[Message]:
        settings, state = self.settings, self.state
        for row in islice(stream_table(settings.path, timed=True, zone=time_zone(settings.timezone)), state.sent, None):
            state.time = state.sent * settings.row_s if row.time is None else row.time
            state.sent += 1
            yield Features(
                time=state.time,
                sensor=settings.sensor,
                track=row.batch or WHOLE,
                names=row.names,
                values=np.array(row.values, np.float32),
                clock=state.time >= CLOCKLESS_S,
            )
        if not state.ended:
            state.ended = True
            yield Gap(time=state.time, sensor=settings.sensor, cause="end")


class IdentifySettings(Settings):
    library: FilePath
    """A library from `wakeline identify train` or `wakeline identify enrol`."""
    rows: int = Field(20, ge=1, le=MOST_WINDOW_ROWS)
    """The rows of one track that make a window."""
    window_s: float | None = Field(None, gt=0)
    """Instead of a count, the event time that a window covers."""


class RowWindow(Data):
    """The rows of one track since its last answer."""

    sensor: str
    track: str
    clock: bool
    start: float
    end: float
    rows: list[NDArray[np.float32]] = field(default_factory=list)
    tones_hz: list[float] = field(default_factory=list)
    """As its passage last gave them."""


class IdentifyState(Data):
    windows: dict[str, dict[str, RowWindow]] = field(default_factory=dict)
    """By sensor and track, the longest silent first."""
    refused: list[str] = field(default_factory=list)
    """The sensors whose rows lack a feature."""


class Identify(Node):
    """Identifies each track, window by window. A window never spans two tracks, or a gap."""

    accepts = (Features, Passage, Gap, Watermark)
    emits = (Evidence, Notice)
    preload = ("numba", "wakeline.numerics.jit")
    settings: IdentifySettings
    state: IdentifyState

    def __init__(self, settings: IdentifySettings) -> None:
        super().__init__(settings)
        from wakeline.nodes.identify.library import Library

        self._library = Library.load(settings.library)
        self._columns: tuple[tuple[str, ...], list[int]] = (), []
        self.state = IdentifyState()

    def step(self, message: Features | Passage | Gap | Watermark) -> Iterator[Message]:
        windows = self.state.windows.setdefault(message.sensor, {})
        while windows and (isinstance(message, Gap) or message.time > next(iter(windows.values())).end + TRACK_GAP_S):
            yield self._answer(windows.pop(next(iter(windows))))
        if isinstance(message, Passage) and (window := windows.get(message.id)):
            window.tones_hz = [tone.hz for tone in message.tones] or window.tones_hz
            if message.state == "ended":
                yield self._answer(windows.pop(message.id))
        elif isinstance(message, Features):
            yield from self._add(message, windows)
        if not windows:
            del self.state.windows[message.sensor]

    def finish(self) -> Iterator[Message]:
        owed, self.state.windows = self.state.windows, {}
        return (self._answer(window) for windows in owed.values() for window in windows.values())

    def _add(self, row: Features, windows: dict[str, RowWindow]) -> Iterator[Message]:
        try:
            if row.names != self._columns[0]:
                self._columns = row.names, self._library.columns(row.names)
        except InputError as error:
            if row.sensor not in self.state.refused:
                self.state.refused.append(row.sensor)
                yield Notice(time=row.time, sensor=row.sensor, level="error", place=row.sensor, text=str(error))
            return
        window, window_s = windows.pop(row.track, None), self.settings.window_s
        if window and window_s and row.time >= window.start + window_s:
            yield self._answer(window)
            window = None
        window = window or RowWindow(sensor=row.sensor, track=row.track, clock=row.clock, start=row.time, end=row.time)
        window.start, window.end = min(window.start, row.time), max(window.end, row.time + row.duration_s)
        window.rows.append(row.values[self._columns[1]])
        if row.last or len(window.rows) >= (MOST_WINDOW_ROWS if window_s else self.settings.rows):
            yield self._answer(window)
        else:
            windows[row.track] = window

    def _answer(self, window: RowWindow) -> Evidence:
        answer = self._library.identify(np.array(window.rows, np.float64), self._library.used, window.tones_hz)
        return Evidence(
            time=window.start,
            sensor=window.sensor,
            kind="identify",
            track=window.track,
            label=answer.label,
            # The last digits follow the count of threads, which differs with where the node runs.
            candidates={label: round(p, 9) for label, p in answer.candidates.items()},
            duration_s=window.end - window.start,
            clock=window.clock,
            details={"rows": len(window.rows), **answer.details()},
        )
