"""A recording's MCAP files, each of which opens with all that is needed to play it.

The library's writer cannot take up a file again after a crash, so its records are written here one by one.
"""

import errno
import json
import os
import pkgutil
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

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
from wakeline.pipeline.system.files import sync_file
from wakeline.replay.walk import UNREADABLE, walk

FORMAT = 1
_PROFILE = "wakeline"
_CHUNK_BYTES = 1 << 20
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
_FAULTS = (McapError, ValueError, TypeError, KeyError, OverflowError, struct.error, DecodeError)

Key = tuple[Stamp, int]
"""A tick's place in a recording: its stamp, and the number of its topic."""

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
                found = (_stream(record.body(file)) for record in walk(file) if record.opcode == Opcode.METADATA)
                facts = json.loads(records.Metadata.read(next(found)).metadata["json"])
                if facts["format"] > FORMAT:
                    raise InputError(f"{path}: recording format {facts['format']} needs a newer Wakeline")
                typed = all(isinstance(facts[key], kind) for key, kind in _FACTS.items())
                if not (typed and all(isinstance(topic, str) for topic in facts["topics"])):
                    raise ValueError
                if (after := facts.get("after")) is not None:
                    (time, source, number), topic = after
                    facts["after"] = (float(time), int(source), int(number)), int(topic)
            except (*_FAULTS, StopIteration, RecursionError):
                raise InputError(f"{path}: not a Wakeline recording, or one cut off in its first lines") from None
        return cls(path, facts)

    @property
    def after(self) -> Key | None:
        """The last tick of the file before, where this one began between two cuts and so holds no states."""
        return self.facts.get("after")

    @property
    def mended(self) -> bool:
        """Whether the head of a chunk is damaged, which costs nothing of what the chunk holds."""
        with self.path.open("rb") as file:
            return any(record.mended for record in walk(file))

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
            offsets = [record.offset for record in walk(file) if record.opcode == Opcode.CHUNK]
        found = (ticks[-1].time for offset in reversed(offsets) if (ticks := next(self.chunks(offset))[1]))
        return next(found, float(self.facts["start"]))

    def states(self) -> dict[str, bytes]:
        """The nodes' states where the file begins."""
        states = {}
        with self.path.open("rb") as file:
            # They lie between the facts and the channels. A state is known by its checksum, which its opcode lacks.
            for record in islice(walk(file), 2, None):
                data = record.body(file)
                if len(data) > 4 and zlib.crc32(data[:-4]).to_bytes(4, "little") == data[-4:]:
                    attachment = records.Attachment.read(_stream(data))
                    states[attachment.name] = attachment.data
                elif record.opcode == Opcode.CHANNEL:
                    break
                else:
                    raise InputError(f"{self.path}: the nodes' states in it are damaged")
        return states

    def chunks(self, start: int = 0, topic: str | None = None) -> Iterator[tuple[int, list[Tick] | None]]:
        """Each whole chunk from the offset `start`: where it lies, and its ticks, or None where it is damaged."""
        with self.path.open("rb") as file:
            end = os.fstat(file.fileno()).st_size
            for record in walk(file, start):
                if record.opcode == Opcode.CHUNK:
                    yield record.offset, self._ticks(record.body(file), topic)
                elif record.opcode == UNREADABLE and (record.end < end or self.whole):
                    yield record.offset, None

    def _ticks(self, chunk: bytes, topic: str | None) -> list[Tick] | None:
        topics, ticks = self.facts["topics"], []
        try:
            for record in breakup_chunk(records.Chunk.read(_stream(chunk)), validate_crc=True):
                if isinstance(record, records.Message) and topic in (None, topics[record.channel_id - 1]):
                    time, source, number, end, messages = loads(record.data, writable=False)
                    if not all(isinstance(message, Message) for message in messages):
                        return None
                    stamp, name = (float(time), int(source), int(number)), topics[record.channel_id - 1]
                    ticks.append(Tick(time=time, sensor=name, stamp=stamp, messages=messages, end=bool(end)))
        except (*_FAULTS, IndexError):
            return None
        return ticks


class Writer:
    """Appends ticks to one file."""

    def __init__(self, part: Part) -> None:
        """Take up `part` after its last whole chunk."""
        self.part = part
        self.last = part.after
        """The last tick that it holds."""
        self._file = part.path.open("r+b", buffering=0)
        found = [record for record in walk(self._file) if record.opcode != UNREADABLE]
        while found[-1].opcode in (Opcode.CHUNK, Opcode.DATA_END, Opcode.FOOTER):
            if found[-1].opcode == Opcode.CHUNK and (ticks := next(part.chunks(found[-1].offset))[1]):
                self.last = self._key(ticks[-1])
                break
            found.pop()
        self._written = found[-1].end
        self._file.truncate(self._written)
        self._file.seek(self._written)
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
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, [_built(opening)])
        return cls(Part(path, facts))

    @property
    def size(self) -> int:
        """Its bytes, with those that still wait to be written."""
        return self._written + int(self._chunk.count)

    def holds(self, tick: Tick) -> bool:
        """Whether this file, or one before it, has the tick already. After a restart some come again."""
        return tick.cut < self.part.facts["cut"] or (self.last is not None and self._key(tick) <= self.last)

    def add(self, tick: Tick) -> None:
        """Write a tick, when its chunk is full or at the next `sync`."""
        key = self.last = self._key(tick)
        when = _nanoseconds(tick.stamp[0])
        self._times = [self._times[0] if self._chunk.count else when, when]
        data = dumps([*tick.stamp, tick.end, tick.messages])
        sequence = tick.stamp[2] % 2**32
        records.Message(key[1] + 1, when, data, _nanoseconds(tick.time), sequence).write(self._chunk)
        if self._chunk.count >= _CHUNK_BYTES:
            self._write_chunk()

    def sync(self) -> None:
        """Make all ticks so far durable."""
        self._write_chunk()
        with self._writing():
            sync_file(self._file)

    def close(self) -> None:
        """End the file, unless writing it has failed. It then stays as one that was cut off."""
        if not self._file.closed:
            self._write_chunk()
            self._write(records.DataEnd(0), records.Footer(0, 0, 0), tail=MCAP0_MAGIC)
            self.sync()
            self._file.close()

    def _key(self, tick: Tick) -> Key:
        return tick.stamp, self.part.facts["topics"].index(tick.sensor)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(self.part.path), ExitStack() as on_failure:
            on_failure.callback(self._file.close)
            yield
            on_failure.pop_all()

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
        with self._writing():
            while data:
                count = self._file.write(data)
                data, self._written = data[count:], self._written + count


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk, or any like fault, into an error that names the recording."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        mend = ". Free some space, or lower --record-gb. What was written can be replayed" if full else ""
        raise InputError(f"the recording cannot be written: {error.strerror}{mend}", place=path) from error


def _stream(data: bytes) -> ReadDataStream:
    return ReadDataStream(BytesIO(data))


def _built(builder: RecordBuilder) -> bytes:
    """Its bytes. It is empty afterwards."""
    return bytes(builder.end())


def _nanoseconds(time: float) -> int:
    return round(min(max(time, 0.0), 1.8e10) * 1e9)
