"""A folder that a recorder fills."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.audio import Header, check_rate, is_audio_name, read_header, read_samples, read_start
from wakeline.formats.network import TICK_S, silent
from wakeline.formats.times import time_in_name, time_zone
from wakeline.nodes.feeds.settings import FeedSettings
from wakeline.nodes.feeds.transport import Block, Break, Event, FeedState, FolderPlace, Note, Order, Transport
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.store.database import may_hold_recordings
from wakeline.pipeline.errors import InputError

# A file that has not changed for this long is whole, as far as it goes.
QUIET_S = 2.0
# Names give whole seconds, and a file is closed a moment after its last sample.
JOIN_S = 1.5
# Listing the folder takes no more than this share of the time, however many files it holds.
LISTING_SHARE = 0.02


class Folder(Transport):
    """Takes the files in order of time, first those that are already there. A growing WAV is read as it grows."""

    waits = "always"
    backs_off = False

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self._known: set[str] | None = None
        self._queue: list[Order] = []
        self._place: FolderPlace | None = None
        self._read_size = self._seen_size = -1
        self._fault: str | None = None

    def receive(self) -> Iterator[Event | None]:
        heard = time.monotonic()
        while time.monotonic() - heard < self.settings.patience_s:
            began = time.monotonic()
            self._list()
            next_listing = began + max((time.monotonic() - began) / LISTING_SHARE, TICK_S)
            for event in self._work():
                yield event
                heard = time.monotonic() if isinstance(event, Block) else heard
            if self.settings.once and not self._queue:
                return
            while time.monotonic() < next_listing:
                time.sleep(TICK_S)
                yield None
        raise silent(self.settings.patience_s)

    def goes_on(self, state: FeedState) -> bool:
        # Within a file that came late, the bookmark is elsewhere.
        return state.bookmark is not None and abs(state.bookmark.end - (state.time or 0.0)) < 1e-3

    def again(self, audio: Audio, frames: int, state: FeedState) -> NDArray[Any]:
        first = round(audio.offset_s * audio.rate_hz)
        return np.concatenate(list(read_samples(read_header(audio.file or ""), first, first + frames)))

    def _list(self) -> None:
        paths = set()
        for parent, folders, names in os.walk(Path(self.settings.folder or "").absolute()):
            folders[:] = [name for name in folders if may_hold_recordings(name, names)]
            paths |= {
                f"{parent}/{name}" for name in names if is_audio_name(name) and fnmatch(name, self.settings.files)
            }
        new = sorted(filter(None, map(self._order, paths - (self._known or set()))))
        if self._known is None and self.bookmark:
            # Only the first listing can hold files that an earlier run has read.
            self._place = self.bookmark
            new = [order for order in new if order > self.bookmark.order and order[2] != self.bookmark.order[2]]
            self._queue = [self.bookmark.order]
        # An empty listing may be a disk that is not mounted, and its files must not count as new when it is back.
        self._known = paths or self._known or set()
        self._queue = self._queue[:1] + sorted(self._queue[1:] + new)

    def _order(self, path: str) -> Order | None:
        with suppress(InputError):
            if stamp := time_in_name(Path(path).stem, self.settings.time_format, time_zone(self.settings.timezone)):
                return stamp.time, len(path), path
        with suppress(OSError):
            return Path(path).stat().st_mtime, len(path), path
        return None

    def _work(self) -> Iterator[Event | None]:
        """Read what is ready. The newest file stays in the queue, since it may grow."""
        while self._queue:
            order = self._queue[0]
            try:
                about = Path(order[2]).stat()
            except FileNotFoundError:
                pass
            except OSError as error:
                self._fault = f"{order[2]}: {error.strerror}"
            else:
                # A file from a machine whose clock is ahead is dated in the future.
                quiet = abs(time.time() - about.st_mtime) > QUIET_S
                growing = 0 <= self._seen_size < about.st_size
                self._seen_size = about.st_size
                if about.st_size != self._read_size and (quiet or (growing and order[2].lower().endswith(".wav"))):
                    self._read_size, self._fault = about.st_size, None
                    try:
                        yield from self._read(order, read_header(order[2]), about.st_mtime)
                    except InputError as error:
                        self._fault = str(error)
                    continue
                if not quiet or (len(self._queue) == 1 and not self.settings.once):
                    return
            yield Note(self._fault, level="error") if self._fault else None
            del self._queue[0]
            self._read_size, self._seen_size, self._fault = -1, -1, None

    def _read(self, order: Order, header: Header, written: float) -> Iterator[Event]:
        check_rate(header.rate_hz, header.path)
        place, start = self._place, read_start(header, self.settings.time_format, self.settings.timezone)
        if place is None or place.order != order:
            if place and start.recorder != place.recorder:
                raise InputError(f"{header.path}: not from the recorder before it: give each a feed, with `files`")
            if start.doubt:
                yield Note(f"{header.path}: {start.doubt}", "doubt")
            when = written - header.frames / header.rate_hz if start.time is None else start.time
            if place and abs(when - place.end) <= JOIN_S:
                # The count of samples is the finer clock, within the second that the name gives.
                when = when if start.fine else min(max(place.end, when), when + 1)
            elif place:
                when = max(when, place.end) if start.time is None else when
                yield Break("between files", max(when - place.end, 0.0))
            place = FolderPlace(order=order, start=when, frames=0, end=when, recorder=start.recorder)
        cycles = {it.first: (start.time or 0.0) + it.after_s for it in start.stretches[1:]}
        for stop in [*(first for first in cycles if first > place.frames), None]:
            if cycle := cycles.get(place.frames):
                if abs(cycle - place.end) > JOIN_S:
                    yield Break("between files", max(cycle - place.end, 0.0))
                place = replace(place, start=cycle - place.frames / header.rate_hz)
            place = yield from self._blocks(header, place, stop)

    def _blocks(self, header: Header, place: FolderPlace, stop: int | None) -> Generator[Event, None, FolderPlace]:
        faults: list[str] = []
        for samples in read_samples(header, place.frames, stop, damaged=faults.append):
            offset_s, frames = place.frames / header.rate_hz, place.frames + len(samples)
            audio = Audio(
                time=place.start + offset_s,
                sensor="",
                samples=samples,
                rate_hz=header.rate_hz,
                first=0,
                channels=tuple(range(header.channels)),
                clock=True,
                file=header.path,
                offset_s=offset_s,
            )
            place = self._place = replace(place, frames=frames, end=place.start + frames / header.rate_hz)
            # A file that came late is analysed, and does not turn the bookmark back.
            if self.bookmark is None or place.order >= self.bookmark.order:
                self.bookmark = place
            yield Block(samples, header.rate_hz, timed=audio, bookmark=self.bookmark)
        yield from (Note(f"{header.path}: {fault}", "damage") for fault in faults)
        return place
