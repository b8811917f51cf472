"""Finding the records of an MCAP file that may be cut off or damaged.

No checksum covers a record's opcode or length. But a chunk as Wakeline writes it says its length three times, so it
is known by that shape: where its own opcode or length is wrong, and after any stretch that cannot be read.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

HEAD = struct.Struct("<BQ")
# After a chunk's head: two times, its size, its checksum, the length of its compression's name, and its size again.
_CHUNK_FIELDS = struct.Struct("<16xQ4xIQ")
_CHUNK_START = re.compile(rb"\x06.{4}\0{4}.{16}(.{4})\0{4}.{4}\0{4}\1\0{4}", re.DOTALL)
_FOOTER_BYTES = HEAD.size + 20
UNREADABLE = 0
"""The opcode given to a stretch that holds no whole record."""


class Record(NamedTuple):
    offset: int
    opcode: int
    size: int
    """Of its body."""
    mended: bool = False
    """Whether it is a chunk whose opcode or length was damaged."""

    @property
    def end(self) -> int:
        return self.offset + HEAD.size + self.size

    def body(self, file: BinaryIO) -> bytes:
        file.seek(self.offset + HEAD.size)
        return file.read(self.size)


def walk(file: BinaryIO, start: int = 0) -> Iterator[Record]:
    """Each record from the offset `start`. An `UNREADABLE` one reaches to the next chunk, or to the file's end."""
    offset, end = start or len(MCAP0_MAGIC), os.fstat(file.fileno()).st_size
    while offset + HEAD.size <= end:
        record = _record_at(file, offset)
        # A power cut can leave zeros, or a length that runs past the end.
        is_last = record.offset + _FOOTER_BYTES + len(MCAP0_MAGIC) >= end
        if record.end > end or not 0 < record.opcode <= max(Opcode) or (record.opcode == Opcode.FOOTER and not is_last):
            record = Record(offset, UNREADABLE, (_next_chunk(file, offset + 1) or end) - offset - HEAD.size)
        yield record
        offset = record.end


def _record_at(file: BinaryIO, offset: int) -> Record:
    file.seek(offset)
    data = file.read(HEAD.size + _CHUNK_FIELDS.size)
    opcode, size = HEAD.unpack_from(data)
    if len(data) == HEAD.size + _CHUNK_FIELDS.size:
        content, compression, again = _CHUNK_FIELDS.unpack_from(data, HEAD.size)
        as_chunk = (Opcode.CHUNK, _CHUNK_FIELDS.size + content)
        if content == again and not compression and (opcode == as_chunk[0] or size == as_chunk[1]):
            return Record(offset, *as_chunk, mended=(opcode, size) != as_chunk)
    return Record(offset, opcode, size)


def _next_chunk(file: BinaryIO, start: int) -> int | None:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while (found := _CHUNK_START.search(data, start)) is not None:
            content, start = int.from_bytes(found[1], "little"), found.start() + 1
            if content and HEAD.unpack_from(data, found.start())[1] == _CHUNK_FIELDS.size + content:
                return found.start()
    return None
