"""The source that watches a folder of chips, and the node that matches them."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from pathlib import Path

from pydantic import DirectoryPath, Field, FilePath

from wakeline.formats.folders import Watch
from wakeline.formats.network import TICK_S
from wakeline.formats.times import time_zone
from wakeline.formats.validators import ZoneName
from wakeline.nodes.imagery.files import is_image_name, read_bytes, require_libraries
from wakeline.nodes.imagery.sidecar import label_chip, sidecar_paths
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.imagery import ChipFile
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Node, Settings, Source


class ChipsSettings(Settings):
    folder: DirectoryPath
    """Where PNG, JPEG and TIFF chips are put, at any depth."""
    sensor: str = "imagery"
    """The sensor's name."""
    watch: bool = True
    """Wait for more chips. Otherwise end after those that are there."""
    settle_s: float = Field(2.0, ge=0)
    """A chip is read once it and its sidecar have not changed for this long."""
    timezone: ZoneName | None = None
    """The zone of times that name none. The default is UTC."""


class ChipsState(Data):
    sent: dict[str, str] = field(default_factory=dict)
    """The size and date, when it was sent, of each file that is still in the folder."""
    time: float = 0.0


class Chips(Source):
    """Each chip in a folder once, in order of time, and again if it changes."""

    emits = (ChipFile, Gap, Notice, Watermark)
    settings: ChipsSettings
    state: ChipsState

    def __init__(self, settings: ChipsSettings) -> None:
        super().__init__(settings)
        self.state = ChipsState()
        self.lasting = settings.watch
        self._zone = time_zone(settings.timezone)

    @property
    def repeats(self) -> bool:
        return not self.settings.watch

    def read(self) -> Iterator[Message]:
        settings, state = self.settings, self.state
        watch = Watch(settings.folder, is_image_name, beside=sidecar_paths)
        if not settings.watch:
            if not watch.look():
                raise InputError("no PNG, JPEG or TIFF chips", place=settings.folder)
            yield from self._send(self._by_name(watch, watch.marks))
            return
        if state.sent:
            yield Gap(time=state.time, sensor=settings.sensor, cause="restart")
        while True:
            time.sleep(TICK_S)
            yield Watermark(time=state.time, sensor=settings.sensor)
            if watch.due:
                changed = watch.look()
                # A share that is away looks empty, and its chips must not all be sent again when it is back.
                if found := self._by_name(watch, watch.marks):
                    state.sent = {name: mark for name, mark in state.sent.items() if name in found}
                settled = (path for path in watch.marks.keys() - changed if watch.quiet_s(path) >= settings.settle_s)
                yield from self._send(self._by_name(watch, settled))

    def _by_name(self, watch: Watch, paths: Iterable[str]) -> dict[str, str]:
        """The marks of these chips, by their paths within the folder."""
        top = self.settings.folder.absolute()
        return {Path(path).relative_to(top).as_posix(): watch.marks[path] for path in sorted(paths)}

    def _send(self, found: dict[str, str]) -> Iterator[Message]:
        settings, state, due = self.settings, self.state, []
        for name in found:
            if state.sent.get(name) != found[name]:
                try:
                    due.append((name, label_chip(settings.folder / name, settings.folder, settings.sensor, self._zone)))
                except InputError as error:
                    state.sent[name] = found[name]
                    yield _notice(error, state.time, settings.sensor)
        for name, chip in sorted(due, key=lambda item: item[1].time):
            state.sent[name], state.time = found[name], max(state.time, chip.time)
            self.progress = None if settings.watch else (len(state.sent), len(found))
            try:
                yield replace(chip, content=read_bytes(Path(chip.file)))
            except InputError as error:
                yield _notice(error, chip.time, settings.sensor)


class ImagerySettings(Settings):
    model: FilePath
    """A model from `wakeline imagery train`."""
    gallery: DirectoryPath | None = None
    """Chips from the other sensor, read at the start. Without them there is class evidence only."""
    index: Path | None = None
    """A file that keeps the embedded gallery between runs."""
    top: int = Field(5, ge=1, le=1000)
    """How many matches to give."""


class Imagery(Node):
    """Matches each chip against a gallery, and tells fusion its class."""

    accepts = (ChipFile,)
    emits = (Evidence, Record, Notice)
    settings: ImagerySettings
    state: bool
    """Whether the gallery's bad files have been reported."""

    def __init__(self, settings: ImagerySettings) -> None:
        super().__init__(settings)
        require_libraries()
        import torch

        from wakeline.nodes.imagery.gallery import Gallery
        from wakeline.nodes.imagery.model import Model

        # A worker has one core, and a pool of threads would not survive the fork that made it.
        torch.set_num_threads(1)
        self.state = False
        self._model = Model.load(settings.model)
        self._left_out: list[InputError] = []
        self._gallery = None
        if settings.gallery:
            self._gallery = Gallery.read(
                self._model, settings.gallery, index=settings.index, skip=self._left_out.append
            )

    def step(self, message: ChipFile) -> Iterator[Message]:
        from wakeline.nodes.imagery.gallery import usable_chip

        if not self.state:
            self.state = True
            yield from (_notice(error, message.time, message.sensor) for error in self._left_out)
        try:
            seen = self._model.see([usable_chip(self._model, message.content, message.file)])
        except InputError as error:
            yield _notice(error, message.time, message.sensor)
            return
        label, candidates = self._model.verdict(seen)
        details: dict[str, object] = {"file": message.file}
        if self._gallery:
            record = self._gallery.rank(message.file, seen, self.settings.top).record(self._model)
            details["matches"] = [{"file": one["file"], "distance": one["distance"]} for one in record["matches"]]
            fields = {
                **record,
                "id": f"{message.sensor}/{message.file}",
                "sensor": message.sensor,
                "track": message.track,
            }
            yield Record(time=message.time, sensor=message.sensor, fields=fields)
        yield Evidence(
            time=message.time,
            sensor=message.sensor,
            kind="imagery",
            track=message.track,
            label=label,
            candidates=candidates if seen.familiar[0] else {},
            clock=message.clock,
            position=message.position,
            details=details,
        )


def _notice(error: InputError, time: float, sensor: str) -> Notice:
    text = str(InputError(error.cause, key=error.key))
    return Notice(time=time, sensor=sensor, level="error", place=error.place, text=text)
