"""Recordings on disk: a series of MCAP files, each of which opens with all that is needed to play it.

The library's writer cannot take up a file again after a crash, so its records are written here one by one.
"""

import json
import os
import pkgutil
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import breakup_chunk
from mcap.writer import MCAP0_MAGIC

import wakeline.nodes.messages
from wakeline.pipeline.codec import DecodeError, dumps, loads
from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import MARKS, Message, Stamp, Tick

FORMAT = 1
_PROFILE = "wakeline"
_CHUNK_BYTES = 1 << 20
_RECORD_HEAD = struct.Struct("<BQ")
_FACTS = {
    "format": int,
    "run": str,
    "cut": float,
    "start": float,
    "follows": object,
    "topics": list,
    "ended": list,
    "graph": dict,
    "models": dict,
    "models_folder": str,
    "versions": dict,
    "fingerprints": dict,
}
_UNREADABLE = (McapError, ValueError, TypeError, KeyError, OverflowError, struct.error, DecodeError)

# A recording may hold any of the shipped messages, and each is known by name once its module is imported.
for _module in pkgutil.iter_modules(wakeline.nodes.messages.__path__, "wakeline.nodes.messages."):
    import_module(_module.name)


@dataclass(frozen=True)
class Part:
    """One file of a recording. `docs/formats.md` describes its `facts`."""

    path: Path
    facts: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "Part":
        """Read a file's facts. Raises `InputError` for what is no recording."""
        with path.open("rb") as file:
            try:
                if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
                    raise ValueError
                found = (_record(file, size) for _, opcode, size in _walk(file) if opcode == Opcode.METADATA)
                facts = json.loads(records.Metadata.read(next(found)).metadata["json"])
                if facts["format"] > FORMAT:
                    raise InputError(f"{path}: recording format {facts['format']} needs a newer Wakeline")
                typed = all(isinstance(facts[key], kind) for key, kind in _FACTS.items())
                if not (typed and all(isinstance(topic, str) for topic in facts["topics"])):
                    raise ValueError
            except (*_UNREADABLE, StopIteration, RecursionError):
                raise InputError(f"{path}: not a Wakeline recording, or one cut off in its first lines") from None
        return cls(path, facts)

    @property
    def whole(self) -> bool:
        """Whether the file was closed, and not cut off."""
        with self.path.open("rb") as file:
            file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
            return file.read() == MCAP0_MAGIC

    def times(self) -> Iterator[tuple[float, float]]:
        """The event time and the stamp time of each message that holds data."""
        for _, ticks in self.chunks():
            for tick in ticks or ():
                yield from ((it.time, tick.stamp[0]) for it in tick.messages if not isinstance(it, MARKS))

    def last_time(self) -> float:
        """The stamp time of its last tick."""
        with self.path.open("rb") as file:
            offsets = [offset for offset, opcode, _ in _walk(file) if opcode == Opcode.CHUNK]
        found = (ticks[-1].time for offset in reversed(offsets) if (ticks := next(self.chunks(offset))[1]))
        return next(found, float(self.facts["start"]))

    def states(self) -> dict[str, bytes]:
        """The nodes' states where the file begins."""
        states = {}
        with self.path.open("rb") as file:
            for _, opcode, size in _walk(file):
                if opcode == Opcode.CHUNK:
                    break
                if opcode == Opcode.ATTACHMENT:
                    data = file.read(size)
                    if zlib.crc32(data[:-4]).to_bytes(4, "little") != data[-4:]:
                        raise InputError(f"{self.path}: the nodes' states in it are damaged")
                    attachment = records.Attachment.read(ReadDataStream(BytesIO(data)))
                    states[attachment.name] = attachment.data
        return states

    def chunks(self, start: int = 0, topic: str | None = None) -> Iterator[tuple[int, list[Tick] | None]]:
        """Each whole chunk from the offset `start`: where it lies, and its ticks, or None where it is damaged."""
        with self.path.open("rb") as file:
            for offset, opcode, size in _walk(file, start):
                if opcode == Opcode.CHUNK:
                    yield offset, self._ticks(file, size, topic)
                elif not 0 < opcode <= max(Opcode) and self.whole:
                    yield offset, None
                    return

    def _ticks(self, file: BinaryIO, size: int, topic: str | None) -> list[Tick] | None:
        topics, ticks = self.facts["topics"], []
        try:
            for record in breakup_chunk(records.Chunk.read(_record(file, size)), validate_crc=True):
                if isinstance(record, records.Message) and topic in (None, topics[record.channel_id - 1]):
                    time, source, number, end, messages = loads(record.data, writable=False)
                    if not all(isinstance(message, Message) for message in messages):
                        return None
                    stamp, name = (float(time), int(source), int(number)), topics[record.channel_id - 1]
                    ticks.append(Tick(time=time, sensor=name, stamp=stamp, messages=messages, end=bool(end)))
        except (*_UNREADABLE, IndexError):
            return None
        return ticks


class Writer:
    """Appends ticks to one file. A tick that the file already holds is passed over."""

    def __init__(self, part: Part) -> None:
        """Take up `part` after its last whole chunk."""
        self.part = part
        self._last: tuple[Stamp, int] | None = None
        self._file = part.path.open("r+b", buffering=0)
        found = [record for record in _walk(self._file) if 0 < record[1] <= max(Opcode)]
        while found[-1][1] in (Opcode.CHUNK, Opcode.DATA_END, Opcode.FOOTER):
            offset, opcode, _ = found[-1]
            if opcode == Opcode.CHUNK and (ticks := next(part.chunks(offset))[1]):
                self._last = self._key(ticks[-1])
                break
            found.pop()
        self.size = found[-1][0] + _RECORD_HEAD.size + found[-1][2]
        self._file.truncate(self.size)
        self._file.seek(self.size)
        self._chunk, self._times = RecordBuilder(), [0, 0]

    @classmethod
    def create(cls, path: Path, facts: dict[str, Any], states: dict[str, bytes]) -> "Writer":
        """A new file, which appears with its whole opening or not at all."""
        facts = {"format": FORMAT, **facts}
        opening = RecordBuilder()
        opening.write(MCAP0_MAGIC)
        records.Header(profile=_PROFILE, library=f"wakeline {facts['versions']['wakeline']}").write(opening)
        records.Metadata(name=_PROFILE, metadata={"json": json.dumps(facts)}).write(opening)
        when = _nanoseconds(facts["start"])
        for name, state in states.items():
            records.Attachment(when, when, name, "application/x-wakeline", state).write(opening)
        for number, topic in enumerate(facts["topics"], 1):
            records.Channel(id=number, topic=topic, message_encoding=_PROFILE, metadata={}, schema_id=0).write(opening)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, [_built(opening)])
        return cls(Part(path, facts))

    def add(self, tick: Tick) -> None:
        """Write a tick, when its chunk is full or at the next `sync`."""
        key = self._key(tick)
        if self._last and key <= self._last:
            return
        self._last, when = key, _nanoseconds(tick.stamp[0])
        self._times = [self._times[0] if self._chunk.count else when, when]
        data = dumps([*tick.stamp, tick.end, tick.messages])
        sequence = tick.stamp[2] % 2**32
        records.Message(key[1] + 1, when, data, _nanoseconds(tick.time), sequence).write(self._chunk)
        if self._chunk.count >= _CHUNK_BYTES:
            self._write_chunk()

    def sync(self) -> None:
        """Make all ticks so far durable."""
        self._write_chunk()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """End the file."""
        with self._file:
            self._write_chunk()
            self._write(records.DataEnd(0), records.Footer(0, 0, 0), tail=MCAP0_MAGIC)
            os.fsync(self._file.fileno())

    def _key(self, tick: Tick) -> tuple[Stamp, int]:
        return tick.stamp, self.part.facts["topics"].index(tick.sensor)

    def _write_chunk(self) -> None:
        if self._chunk.count:
            data = _built(self._chunk)
            self._write(records.Chunk("", data, self._times[1], self._times[0], zlib.crc32(data), len(data)))

    def _write(self, *written: records.McapRecord, tail: bytes = b"") -> None:
        builder = RecordBuilder()
        for record in written:
            record.write(builder)
        builder.write(tail)
        data = memoryview(_built(builder))
        try:
            while data:
                count = self._file.write(data)
                data, self.size = data[count:], self.size + count
        except OSError as error:
            self._file.close()
            raise InputError(f"{self.part.path}: the recording cannot be written: {error.strerror}") from error


def numbered(base: Path, number: int) -> Path:
    """The name of a recording's file: `night.mcap`, then `night.0002.mcap`."""
    return base.with_name(f"{base.stem}.{number:04}{base.suffix}") if number > 1 else base


def series(base: Path) -> dict[int, Path]:
    """The files that there are of the recording `base`, by number, in order."""
    pattern = re.compile(rf"{re.escape(base.stem)}(?:\.(\d{{4,9}}))?{re.escape(base.suffix)}")
    paths = base.parent.iterdir() if base.parent.is_dir() else ()
    named = sorted((int(found[1] or 1), path) for path in paths if (found := pattern.fullmatch(path.name)))
    return {number: path for number, path in named if path == base or not _begins_another(path)}


def _begins_another(path: Path) -> bool:
    """Whether `night.2027.mcap` is a recording of that name, and not the 2,027th file of `night.mcap`."""
    try:
        return bool(Part.open(path).facts.get("number") == 1)
    except (InputError, OSError):  # whoever reads it says what is wrong
        return False


def _walk(file: BinaryIO, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """The offset, opcode and size of each whole record, with `file` at its body."""
    offset, end = start or len(MCAP0_MAGIC), os.fstat(file.fileno()).st_size
    while offset + _RECORD_HEAD.size <= end:
        file.seek(offset)
        opcode, size = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
        following = offset + _RECORD_HEAD.size + size
        # A power cut can leave zeros, or a length that runs past the end. Opcode 0 stands for either.
        yield offset, opcode if following <= end else 0, size
        if following > end or opcode in (0, Opcode.FOOTER):
            return
        offset = following


def _record(file: BinaryIO, size: int) -> ReadDataStream:
    return ReadDataStream(BytesIO(file.read(size)))


def _built(builder: RecordBuilder) -> bytes:
    """Its bytes. It is empty afterwards."""
    return bytes(builder.end())


def _nanoseconds(time: float) -> int:
    return round(min(max(time, 0.0), 1.8e10) * 1e9)
