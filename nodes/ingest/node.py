"""The `audio` node."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import DirectoryPath, Field, FilePath

from wakeline.formats.sensors import Sensor, gather_sensors
from wakeline.nodes.ingest.catalog import catalog
from wakeline.nodes.ingest.files import read_files
from wakeline.nodes.ingest.play import play
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Record
from wakeline.pipeline.node import Settings, Source


class AudioSettings(Settings):
    paths: list[FilePath | DirectoryPath] = Field(min_length=1)
    """Recordings, or folders of them."""
    sensors: FilePath | dict[str, Sensor] | None = None
    """A sensors file, or its tables."""
    timezone: str | None = None
    """The zone of the times in the files' names. By default UTC."""
    time_format: str | None = None
    """How the names give the time, as for `strptime`, where no known recorder names its files so."""
    block_s: float | None = Field(None, ge=0.01, le=60)
    """The length of a block, for smooth playing at real time. By default whatever is quickest."""


class AudioPosition(Data):
    """A place from which to play again, and how many messages to pass over from there."""

    notices: int = 0
    stream: int = 0
    first: int = 0
    sent: int = 0
    damaged: bool = False
    """A notice of damage comes once in a file, so the place stays before it until that file is done."""


class AudioFiles(Source):
    """Plays recordings as streams: each recorder's in order of time, and each file with no clock by itself."""

    emits = (Audio, Gap, Notice, Record)
    settings: AudioSettings
    state: AudioPosition

    def __init__(self, settings: AudioSettings) -> None:
        super().__init__(settings)
        self.state = AudioPosition()
        sensors = gather_sensors(settings.sensors, timezone=settings.timezone, time_format=settings.time_format)
        self._catalog = catalog(read_files(map(Path, settings.paths), sensors), sensors)

    def read(self) -> Iterator[Message]:
        state, streams = self.state, self._catalog.streams
        for notice in self._catalog.notices[state.notices :]:
            state.notices += 1
            yield notice
        lengths_s = [stream.stop / stream.rate_hz for stream in streams]
        done_s, total_s = sum(lengths_s[: state.stream]), sum(lengths_s)
        for stream in streams[state.stream :]:
            step = round((self.settings.block_s or 0) * stream.rate_hz) or None
            for message in islice(play(stream, state.first, stream.stop, ends=True, step=step), state.sent, None):
                if isinstance(message, Notice | Record):
                    state.damaged = isinstance(message, Notice)
                elif isinstance(message, Audio):
                    self.progress = done_s + message.first / stream.rate_hz, total_s
                    if message.first > state.first and not state.damaged:
                        state.first, state.sent = message.first, 0
                state.sent += 1
                yield message
            done_s += lengths_s[state.stream]
            state.stream, state.first, state.sent = state.stream + 1, 0, 0
