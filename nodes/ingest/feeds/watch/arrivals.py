"""Which files of a watched folder are ready to be heard."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path

from wakeline.formats.audio.header import extension, stem
from wakeline.formats.audio.probes import SILENT
from wakeline.formats.audio.takes import split_track
from wakeline.formats.folders import Watch
from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.files import (
    BadFile,
    File,
    is_recording,
    numbered_files,
    read_file,
    with_start,
    without_converted,
)
from wakeline.nodes.ingest.rows import file_size
from wakeline.nodes.ingest.streams import NEIGHBOURS

# A file that has not changed for this long is whole, as far as it goes.
QUIET_S = 2.0
# A track waits this long for the others of its take.
TRACKS_S = 10.0
# An upload that has paused gets this long to go on, before the part that is there is heard or called bad.
PAUSE_S = 60.0
# A file waits no longer than this for an earlier one that keeps changing.
LONGEST_HOLD_S = 600.0
# The files that are looked at together lie within this long.
BATCH_S, BATCH_FILES = 6 * 3600, 500
_FILES_A_TURN = 64


class Arrivals:
    """The folder's recordings, and those that are new or have changed. With `once`, nothing more is expected."""

    def __init__(self, folder: Path, pattern: str, sensors: Mapping[str, Sensor], *, once: bool) -> None:
        self._watch = Watch(folder, lambda name: is_recording(name) and fnmatch(name, pattern))
        self._sensors, self._once = sensors, once
        self._looks = 0
        self._came: dict[str, tuple[float, int]] = {}
        """When each file that is not yet dealt with was first seen, and its size then."""
        self._read: dict[str, File | BadFile] = {}
        """Files as they are now."""
        self._timeline: list[File] = []
        """Those that can be heard, in order of time."""
        self.ready: list[File] = []
        """Those of them that are new or have changed, in the same order."""
        self.growing: set[str] = set()
        self.at_start: set[str] = set()
        """The files that were there at the first look, and are as they were."""

    @property
    def due(self) -> bool:
        """Whether it is time to look again."""
        return self._watch.due

    @property
    def waiting(self) -> bool:
        """Whether some file is still to be dealt with."""
        return bool(self._came) or not self._looks

    def __len__(self) -> int:
        return len(self._watch.marks)

    def look(self) -> Iterator[BadFile | None]:
        """List the folder and read what has settled. Yields each file that is bad, and None now and then."""
        changed, marks = self._watch.look(), self._watch.marks
        self.at_start = self.at_start - changed if self._looks else changed
        now = time.monotonic() - TRACKS_S * (not self._looks)
        self._looks += 1
        if not (changed or self._came or len(marks) != len(self._read)):
            return
        self._read = {path: file for path, file in self._read.items() if path in marks and path not in changed}
        came = {path: (now, file_size(path)) for path in changed} | self._came
        self._came = {path: came[path] for path in without_converted(list(marks)) if path in came}
        numbered = numbered_files(marks)
        unread = [path for path in self._came if path not in self._read and (self._is_quiet(path) or self._grows(path))]
        for count, path in enumerate(unread, 1):
            self._read[path] = _dated(read_file(path, self._sensors, numbered=path in numbered))
            yield from [None] * (count % _FILES_A_TURN == 0)
        usable = self._usable()
        for path in usable:
            if isinstance(file := self._read[path], BadFile):
                del self._came[path]
                yield file
        files = (file for path, file in self._read.items() if path in usable or path not in self._came)
        self._timeline = sorted((file for file in files if isinstance(file, File)), key=_order)
        self.ready = [file for file in self._timeline if file.path in usable]

    def take_batch(self) -> list[File]:
        """The earliest files that are ready. Those that are not growing count as dealt with."""
        count = min(bisect_right(self.ready, _time(self.ready[0]) + BATCH_S, key=_time), BATCH_FILES)
        while count < len(self.ready) and _time(self.ready[count]) == _time(self.ready[count - 1]):
            count += 1  # A take stays whole.
        batch, self.ready = self.ready[:count], self.ready[count:]
        for file in batch:
            if file.path not in self.growing:
                del self._came[file.path]
        return batch

    def again(self, files: list[File], unreadable: str) -> None:
        """Offer these at the next look, if they are still there. The `unreadable` one is read anew."""
        self._read.pop(unreadable, None)
        self._came |= dict.fromkeys([unreadable, *(file.path for file in files)], (time.monotonic(), 0))

    def around(self, batch: list[File], reach_s: float, *, few: bool) -> list[File]:
        """The files within `reach_s` of a batch or, with `few`, only the nearest. Undated ones bring their copies."""
        line, first, last = self._timeline, batch[0], batch[-1]
        low, high = bisect_left(line, _order(first), key=_order), bisect_right(line, _order(last), key=_order)
        # The nearest on each side comes from however far, since it may be that long.
        lowest = max(bisect_left(line, _time(first) - reach_s, key=_time) - 1, 0)
        highest = bisect_right(line, _time(last) + last.length_s + reach_s, key=_time)
        if few:
            lowest, highest = max(lowest, low - NEIGHBOURS), min(highest, high + NEIGHBOURS)
        lowest = bisect_left(line, _time(line[lowest]), key=_time)
        highest = bisect_right(line, _time(line[highest - 1]), key=_time)
        undated = {(file.header.frames, file.opening) for file in batch if file.stated is None}
        lengths = {frames for frames, _ in undated}
        far = (it for it in line[:lowest] if it.header.frames in lengths) if undated else ()
        return [it for it in far if (it.header.frames, it.opening) in undated] + line[lowest:highest]

    def _usable(self) -> set[str]:
        """The files that have settled, or that grow and are the newest, unless an earlier one is still coming."""
        coming: dict[str, tuple[int, str]] = {}
        newest: dict[str, tuple[int, str]] = {}
        places = {path: _place(path) for path in self._came}
        settled = set(filter(self._has_settled, self._came))
        for path, (family, place) in places.items():
            newest[family] = max(newest.get(family, place), place)
            if path not in settled:
                coming[family] = min(coming.get(family, place), place)
        usable, self.growing = set(), set()
        for path, (family, place) in places.items():
            if path in settled:
                held = family in coming and coming[family] <= place
                if not held or time.monotonic() - self._came[path][0] > LONGEST_HOLD_S:
                    usable.add(path)
            elif coming[family] == place == newest[family] and self._grows(path) and _is_written(self._read.get(path)):
                self.growing.add(path)
        return usable | self.growing

    def _is_quiet(self, path: str) -> bool:
        return self._watch.quiet_s(path) > QUIET_S

    def _grows(self, path: str) -> bool:
        """Whether it is a WAV file that can be followed as it is written."""
        is_wav = extension(path) == ".wav" and not split_track(stem(path))[1]
        return is_wav and self._came[path][1] < file_size(path)

    def _has_settled(self, path: str) -> bool:
        if self._once or not self._is_quiet(path):
            return self._is_quiet(path)
        if split_track(stem(path))[1] and time.monotonic() - self._came[path][0] < TRACKS_S:
            return False
        if self._watch.quiet_s(path) > PAUSE_S:
            return True
        file = self._read[path]
        return isinstance(file, File) and not file.header.cut and _is_written(file)


def _is_written(file: File | BadFile | None) -> bool:
    """Whether it has sound up to its end. A copy may begin as a file of zeros."""
    return isinstance(file, File) and file.sketch[-1][1] != SILENT


def _place(path: str) -> tuple[str, tuple[int, str]]:
    """What a recorder's names share, and this one's place among them. Only its name can tell, until it can be read."""
    name = split_track(stem(path))[0]
    return re.sub(r"\d", "", name), (len(name), name)


def _dated(file: File | BadFile) -> File | BadFile:
    """A file that states no time ended when it was last written."""
    if isinstance(file, BadFile) or file.start.time is not None:
        return file
    try:
        written = Path(file.path).stat().st_mtime
    except OSError as error:
        return BadFile(file.path, str(error.strerror))
    return with_start(file, time=written - file.length_s, source="written", fine=True)


def _time(file: File) -> float:
    time = file.start.time or 0.0
    return time if file.stated is not None else round(time + file.length_s, 6)


def _order(file: File) -> tuple[float, int, str]:
    return _time(file), len(file.path), file.path
