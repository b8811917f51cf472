"""The chunks of WAV, RIFX, RF64 and Wave64 files. Libraries trust a header's sizes, which a power cut leaves wrong."""

import re
import struct
from typing import BinaryIO, NamedTuple

# Recorders write a dozen chunks. The cap keeps a run of zeros, which reads as empty chunks, from costing time.
MOST_CHUNKS = 256
# The largest chunk that matters is HARP's, with at most 65,535 cycles of 32 bytes.
LARGEST_CHUNK = 1 << 22
# Some recorders fill a file with zeros to the end of a sector or a cluster.
LONGEST_PADDING = 1 << 17
WANTED = (b"fmt ", b"ds64", b"harp", b"bext", b"LIST", b"guan")
_NAME = re.compile(rb"[A-Za-z0-9_][A-Za-z0-9_ ]{3}")
_EXTENSIBLE = 0xFFFE


class Riff(NamedTuple):
    """A file's format, and where its samples really lie."""

    rate_hz: int
    channels: int
    sample_type: str | None
    """NumPy's name, such as `<i2`; `<i3` for 24 bits; None for a codec."""
    offset: int
    size: int
    """Bytes of samples on disk."""
    claimed: int
    """Bytes of samples by the header."""
    chunks: dict[bytes, bytes]


def read_riff(file: BinaryIO, length: int) -> Riff:
    """Walk a file of `length` bytes. Raises `ValueError`, with the cause, where it has no format or no data chunk."""
    file.seek(0)
    magic = file.read(4)
    order = ">" if magic == b"RIFX" else "<"
    # Wave64 has names of 16 bytes, sizes that count the chunk's own head, and chunks on multiples of eight.
    head, position, align = (
        (struct.Struct("<4s12xQ"), 40, 8) if magic == b"riff" else (struct.Struct(f"{order}4sI"), 12, 2)
    )

    def chunk_at(position: int) -> tuple[bytes, int] | None:
        if position + head.size > length:
            return None
        file.seek(position)
        name, size = head.unpack(file.read(head.size))
        return name, max(0, size - head.size) if magic == b"riff" else size

    def is_metadata(position: int) -> bool:
        """Whether all from `position` on is chunks or a tag, rather than samples that the header does not count."""
        for _ in range(MOST_CHUNKS):
            chunk = chunk_at(position)
            if chunk is None:
                return position <= length + 1
            if chunk[0][:3] in (b"ID3", b"TAG") or chunk[0] in WANTED:
                return True
            if not _NAME.fullmatch(chunk[0]):
                return False
            position += head.size + chunk[1] + -chunk[1] % align
        return False

    chunks: dict[bytes, bytes] = {}
    data = None
    for _ in range(MOST_CHUNKS):
        if (chunk := chunk_at(position)) is None:
            break
        name, size = chunk
        position += head.size
        if name == b"data" and data is None:
            if size == 0xFFFFFFFF and len(chunks.get(b"ds64", b"")) >= 16:
                size = int.from_bytes(chunks[b"ds64"][8:16], "little")
            end = position + size
            # Some writers leave out the byte that pads an odd chunk.
            after = next((at for at in (end + -size % align, end) if end <= length and is_metadata(at)), None)
            if after is None and size and 0 < length - end <= LONGEST_PADDING:
                file.seek(end)
                after = None if file.read().strip(b"\0") else length
            data = (position, length - position if after is None else size, size)
            position = after or length
            continue
        if name in WANTED and size <= LARGEST_CHUNK:
            chunks[name] = (chunks.get(name, b"") if name == b"LIST" else b"") + file.read(size)
            chunks[name] = chunks[name][:LARGEST_CHUNK]
        position += size + -size % align
    if len(chunks.get(b"fmt ", b"")) < 16 or data is None:
        raise ValueError("its WAV header is cut off or damaged")
    return Riff(*_format(chunks[b"fmt "], order), *data, chunks)


def _format(chunk: bytes, order: str) -> tuple[int, int, str | None]:
    codec, channels, rate_hz, _, frame_size, bits = struct.unpack_from(f"{order}HHIIHH", chunk)
    if codec == _EXTENSIBLE and len(chunk) >= 28:
        codec = struct.unpack_from(f"{order}I", chunk, 24)[0]
    if not channels or not rate_hz:
        raise ValueError("its WAV header gives no channels or no sample rate")
    width = (bits + 7) // 8
    if frame_size % channels == 0:
        width = max(width, frame_size // channels)
    if codec in (1, 3) and not width:
        raise ValueError("its WAV header gives no size for a sample")
    if codec == 1 and width in (1, 2, 3, 4, 8):
        return rate_hz, channels, "|u1" if width == 1 else f"{order}i{width}"
    return rate_hz, channels, f"{order}f{width}" if codec == 3 and width in (4, 8) else None
