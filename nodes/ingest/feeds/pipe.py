"""Standard input."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.network import Lost
from wakeline.nodes.ingest.feeds.pcm import Pcm
from wakeline.nodes.ingest.feeds.raw import Bytes
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.spool import Spool
from wakeline.nodes.ingest.feeds.transport import Block, Event, FeedState, Transport
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.streams import Input


class Bookmark(NamedTuple):
    """Where a block of plain samples ends. A checkpoint holds it as a plain tuple."""

    spool: str
    end: int
    """In bytes."""
    layout: dict[str, Any]
    """The samples' settings, since a header that gave them may have left the spool."""


class Spooled(Bytes):
    """Standard input by way of a spool, from byte `position`."""

    def __init__(self, pipe: Input, spool: Spool, position: int) -> None:
        super().__init__(pipe, None)
        self._pipe, self._spool = pipe, spool
        self._position, self._restarted = position, spool.end > 0

    def _poll(self) -> bool:
        return self._position < self._spool.end or super()._poll()

    def _waiting(self) -> int:
        return self._spool.end - self._position + super()._waiting()

    def _read_into(self, room: memoryview) -> int:
        if self._position == self._spool.end:
            self._spool.fill(self._pipe, len(room))
        count = self._spool.read_into(room, self._position)
        self._position += count
        return count

    def events(self, settings: FeedSettings) -> Iterator[Event | None]:
        return self._raw(settings) if self._position else super().events(settings)

    def _decoded(self, format: str) -> Iterator[Event]:
        if self._restarted:
            raise InputError(f"its worker died, and coded {format} cannot be taken up part way. Raw or PCM WAV can")
        return super()._decoded(format)

    def _raw(self, settings: FeedSettings) -> Iterator[Event | None]:
        end, frame_bytes = self._position - len(self._head), Pcm(settings).frame_bytes
        layout = settings.model_dump(include={"rate_hz", "channels", "format"})
        for event in super()._raw(settings):
            if isinstance(event, Block):
                end += len(event.samples) * frame_bytes
                event.bookmark = tuple(Bookmark(str(self._spool.folder), end, layout))
            yield event


class Pipe(Transport):
    """Standard input. It ends when the pipe does."""

    waits = "always"

    def __init__(self, settings: FeedSettings, scratch: Path | None = None) -> None:
        super().__init__(settings)
        self._input = Input()
        self._spool = Spool(scratch) if scratch and self._input.is_pipe else None
        self._needed = 0

    def _place(self, saved: Any) -> tuple[int, FeedSettings]:
        """The byte at which a bookmark stands, and the settings there. One of an earlier run is in another pipe."""
        if saved and self._spool and (bookmark := Bookmark(*saved)).spool == str(self._spool.folder):
            return bookmark.end, self.settings.model_copy(update=bookmark.layout)
        return 0, self.settings

    def goes_on(self, state: FeedState) -> bool:
        return self._place(state.bookmark)[0] > 0

    def again(self, audio: Audio, frames: int, state: FeedState) -> NDArray[Any]:
        assert self._spool
        end, settings = self._place(state.bookmark)
        pcm = Pcm(settings)
        raw = np.empty(frames * pcm.frame_bytes, np.uint8)
        first = end - (state.frames - audio.first) * pcm.frame_bytes
        self._spool.read_into(raw.data, first)
        return pcm.decode(raw)

    def saving(self, state: FeedState) -> None:
        if self._spool:
            self._spool.trim(self._needed)
            self._needed, _ = self._place(state.bookmark)

    def receive(self) -> Iterator[Event | None]:
        if os.isatty(0):
            raise InputError("standard input is a terminal: pipe sound into the command")
        position, settings = self._place(self.bookmark)
        try:
            stream = Spooled(self._input, self._spool, position) if self._spool else Bytes(self._input, None)
            yield from stream.events(settings)
        except (Lost, OSError) as error:
            if self._spool and getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise InputError(f"{self._spool.folder}: the disk is full. Free some, or set TMPDIR") from error
            raise InputError(f"cannot be read: {error}") from error
