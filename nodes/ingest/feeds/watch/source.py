"""A folder that a recorder fills. It is read as an archive is, a few files at a time."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wakeline.formats.audio import Samples, read_header, read_samples
from wakeline.formats.network import TICK_S, Tally, silent
from wakeline.formats.receiving import ARRIVING, Note
from wakeline.formats.sensors import ANY
from wakeline.nodes.ingest.catalog import Catalog, catalog
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import FeedState
from wakeline.nodes.ingest.feeds.watch.arrivals import Arrivals
from wakeline.nodes.ingest.feeds.watch.heard import Heard
from wakeline.nodes.ingest.feeds.watch.joins import REACH_S
from wakeline.nodes.ingest.feeds.watch.player import FolderState, Player, new_ranges
from wakeline.nodes.ingest.files import File, notice, with_start
from wakeline.nodes.ingest.ledger import Ledger
from wakeline.nodes.ingest.play import play_piece
from wakeline.nodes.ingest.rows import Unreadable
from wakeline.nodes.ingest.streams import Stream, part
from wakeline.nodes.ingest.unlisted import union
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Source

# A file is closed a moment after its last sample.
JOIN_S = 1.5


class Folder(Source):
    """What the `feed` node is for a folder. It plays all sound that is not yet heard, in order of time."""

    live = lasting = True
    settings: FeedSettings

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        assert settings.folder
        channels = tuple(sorted(set(settings.use))) if settings.use else None
        self._recorder = settings.recorder.model_copy(update={"channels": channels})
        self._arrivals = Arrivals(settings.folder, settings.files, {ANY: self._recorder}, once=settings.once)
        self._heard = Heard(settings.store)
        self._player = Player(self._heard, self._arrivals, stored=settings.store is not None)
        self._tally = Tally()
        self._found = False

    @property
    def state(self) -> FolderState:
        return self._player.state

    @state.setter
    def state(self, state: FolderState | FeedState) -> None:
        if isinstance(state, FeedState):
            # Format 1 kept a bookmark. A store tells better what was heard before it.
            place, name = None if self.settings.store else state.bookmark, self.settings.name
            state = FolderState(spans={name: [(-math.inf, self._recorder.true_time(place.end))]} if place else {})
        self._player.state = state

    def read(self) -> Iterator[Message]:
        settings, arrivals = self.settings, self._arrivals
        self._player.begin()
        refuse_changes(settings)
        last_sound, quiet = time.monotonic(), False
        while arrivals.waiting or not settings.once:
            for message in self._turn():
                if isinstance(message, Audio):
                    last_sound = time.monotonic()
                yield message
                if quiet and isinstance(message, Audio):
                    quiet = False
                    yield ARRIVING.notice(time.time(), settings.name)
            if not quiet and (quiet_s := time.monotonic() - last_sound) > settings.patience_s:
                quiet = True
                note = Note(str(silent(settings.patience_s)), trouble="quiet")
                yield note.notice(time.time() - quiet_s, settings.name)
                yield from self._player.close_all("silent")
        if not (self._found or self.state.spans or self._heard.ledger([], self._recorder).sensors):
            raise InputError("the feed ended before any sound came", place=settings.name)

    def finish(self) -> Iterator[Message]:
        yield from self._player.close_all("end")
        if self.settings.store:
            self.state.spans, self.state.edges = {}, {}

    def close(self) -> None:
        self._heard.close()

    def note(self, message: Message) -> tuple[Any, ...] | None:
        if isinstance(message, Audio):
            return replace(message, samples=message.samples[:0]), len(message.samples), self._player.playing
        return None if isinstance(message, Watermark) else (message, 0)

    def recall(self, note: tuple[Any, ...]) -> Message:
        message: Message = note[0]
        if isinstance(message, Record) and message.fields["type"] == "file":
            self._player.remember(message)
        if not isinstance(message, Audio):
            return message
        try:
            return replace(message, samples=_read_again(message, *note[1:]))
        except InputError:  # The file has gone meanwhile.
            return Gap(time=message.time, sensor=message.sensor, cause="restart", duration_s=note[1] / message.rate_hz)

    def _turn(self) -> Iterator[Message]:
        """Look at the folder if that is due, and play what is ready."""
        arrivals = self._arrivals
        if not arrivals.due:
            time.sleep(TICK_S)
            yield self._watermark()
            return
        for bad in arrivals.look():
            yield self._notice("error", bad.path, bad.fault) if bad else self._watermark()
        while arrivals.ready:
            batch = arrivals.take_batch()
            try:
                yield from self._hear(batch)
            except Unreadable as error:  # It was moved, or its disk is away.
                arrivals.again(batch + arrivals.ready, error.place)
                return
            yield self._watermark()

    def _hear(self, batch: list[File]) -> Iterator[Message]:
        found = self._catalog(batch, few=True)
        joining = [it for it in found.streams if any(self._player.joins_finished(it, *new) for new in new_ranges(it))]
        for stream in joining:
            yield from self._player.wait_for_store(stream.sensor, self._watermark)
        if joining:
            found = self._catalog(batch, few=False)
        settled = {file.path for file in batch} - self._arrivals.growing
        for told in found.notices:
            kind = re.sub(r"\d|copy of .*", "", told.text)
            if told.place in settled and (text := self._tally.add(kind, told.text, time.monotonic())):
                yield self._notice(told.level, told.place, text)
        self._found |= bool(found.streams)
        for stream in sorted(found.streams, key=lambda stream: stream.pieces[0].time):
            yield from self._player.play_new(stream, self._watermark)

    def _catalog(self, batch: list[File], *, few: bool) -> Catalog:
        files = self._arrivals.around(batch, REACH_S, few=few)
        ledger = self._heard.ledger(files, self._recorder)
        found = catalog(_in_a_row(files, ledger), {ANY: self._recorder}, ledger)
        _refuse_changes(self.settings, ledger, found.sensors)
        self._name_sensors(found, ledger)
        for stream in found.streams:
            self._player.mark_heard(stream)
        return found

    def _name_sensors(self, found: Catalog, ledger: Ledger) -> None:
        """The main recorder has the feed's name. One that the store knows keeps its own, unless the user gives one."""
        name, sound_s = self.settings.name, Counter[str]()
        for stream in found.streams:
            sound_s[stream.sensor] += round(stream.end - stream.pieces[0].time)
        if sound_s and name not in {*(row["sensor"] for row in ledger.rows), *sound_s}:
            main = max(sorted(sound_s), key=sound_s.__getitem__)
            if self.settings.sensor or not ledger.sensors & sound_s.keys():
                renamed = (_renamed(it, name) if it.sensor == main else [it] for it in found.streams)
                found.streams = list(chain.from_iterable(renamed))
        for stream in {it.sensor: it for it in found.streams if it.sensor not in {name, *ledger.sensors}}.values():
            text = f"it is from another recorder, whose sensor is called {stream.sensor}. --files picks one recorder"
            found.notices.append(notice("warning", stream.pieces[0].header.path, text))

    def _watermark(self) -> Watermark:
        return Watermark(time=self.state.time, sensor=self.settings.name)

    def _notice(self, level: Literal["info", "warning", "error"], path: str, text: str) -> Notice:
        return Note(f"{path}: {text}", level=level).notice(self.state.time, self.settings.name)


def refuse_changes(settings: FeedSettings) -> None:
    """Raise `InputError` where these settings would put the stored sound of the feed's folder at other times."""
    with closing(Heard(settings.store)) as heard:
        ledger = heard.ledger([], settings.recorder)
    paths = {row["sensor"]: Path(row["path"]) for row in ledger.rows}
    folder = Path(settings.folder or "").absolute()
    own = [name for name, path in paths.items() if path.is_relative_to(folder) and fnmatch(path.name, settings.files)]
    _refuse_changes(settings, ledger, [settings.name, *own])


def _refuse_changes(settings: FeedSettings, ledger: Ledger, sensors: Iterable[str]) -> None:
    with naming(settings.store or settings.folder):
        for name in sensors:
            ledger.refuse_changes(name, settings.recorder, watched=True)


def _renamed(stream: Stream, name: str) -> Iterator[Stream]:
    """What is new of a stream, under another name. What was heard under the old one stays there."""
    for first, stop in new_ranges(stream):
        head, *rest = part(stream, first, stop).pieces
        if head.done:
            # The rest of a file that has grown needs the row that it has, and that is the old name's.
            yield replace(stream, pieces=[head])
        if pieces := rest if head.done else [head, *rest]:
            gap = replace(stream.gap, sensor=name) if stream.gap and pieces[0] is stream.pieces[0] else None
            yield replace(stream, sensor=name, pieces=pieces, gap=gap)


def _in_a_row(files: list[File], ledger: Ledger) -> list[File]:
    """Files that are dated by when they were written follow each other, also where they were written all at once."""
    taken = [(row["time"], row["time"] + row["duration_s"]) for row in ledger.rows if row.get("stated", 0) is None]
    placed = []
    for file in files:
        known = ledger.recognise(file) if file.stated is None else None
        if isinstance(known, File) and not known.rows:
            start = file.start.time or 0.0
            for since, until in (taken := union(taken)):
                if since < start + file.length_s - JOIN_S and start < until + JOIN_S:
                    start = until
            taken.append((start, start + file.length_s))
            file = with_start(file, time=start)
        placed.append(file)
    return placed


def _read_again(audio: Audio, frames: int, stream: Stream | None = None) -> Samples:
    """The samples of a block. A journal of format 1 names only its file."""
    if stream is None:
        first = round(audio.offset_s * audio.rate_hz)
        blocks = read_samples(read_header(audio.file or ""), first, first + frames)
        return np.concatenate(list(blocks)).take(audio.channels, axis=1)
    (piece,) = stream.pieces
    first = audio.first - piece.first
    return next(it.samples for it in play_piece(stream, piece, first, first + frames) if isinstance(it, Audio))
