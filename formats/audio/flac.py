"""The metadata of FLAC files, and whether their last frame is there."""

import re
from typing import BinaryIO, NamedTuple

from wakeline.formats.audio.riff import LARGEST_CHUNK, MOST_CHUNKS, WANTED

_STREAM_INFO, _APPLICATION, _COMMENTS = 0, 2, 4
# A frame's samples a channel, by its code. Codes 6 and 7 say that one or two bytes give them.
_LENGTHS = {1: 192} | {code: 144 << code for code in range(2, 6)} | {code: 1 << code for code in range(8, 16)}


class Flac(NamedTuple):
    """What a FLAC header says."""

    rate_hz: int
    channels: int
    bits: int
    frames: int
    """Zero where the writer never came back to fill it in."""
    whole: bool
    """True where the frame that should be last is at the end of the file. Otherwise only decoding can tell."""
    chunks: dict[bytes, bytes]
    """The WAV chunks that the encoder kept, and the comments as `LIST`."""


def read_flac(file: BinaryIO, length: int) -> Flac:
    """Raises `ValueError`, with the cause, where the header is not whole."""
    chunks: dict[bytes, bytes] = {}
    info, position = b"", 4
    for _ in range(MOST_CHUNKS):
        file.seek(position)
        head = file.read(4)
        if len(head) < 4:
            break
        kind, size = head[0] & 0x7F, int.from_bytes(head[1:])
        body = file.read(min(size, LARGEST_CHUNK)) if kind in (_STREAM_INFO, _APPLICATION, _COMMENTS) else b""
        if kind == _STREAM_INFO:
            info = body
        elif kind == _COMMENTS:
            chunks[b"LIST"] = chunks.get(b"LIST", b"") + body
        elif body[:4] == b"riff" and body[4:8] in WANTED:
            chunks[body[4:8]] = body[12:]
        position += 4 + size
        if head[0] & 0x80:
            break
    packed = int.from_bytes(info[10:18])
    rate_hz, channels, bits, frames = (
        packed >> 44,
        (packed >> 41 & 7) + 1,
        (packed >> 36 & 31) + 1,
        packed & (1 << 36) - 1,
    )
    if len(info) < 34 or not rate_hz:
        raise ValueError("its FLAC header is cut off or damaged")
    block = int.from_bytes(info[2:4])
    last = (frames - 1) // max(block, 1)
    whole = False
    if 0 <= last < 0x110000:
        file.seek(max(position, length - block * channels * (bits + 1) // 8 - 256))
        whole = _has_frame(file.read(), last, frames - last * block)
    return Flac(rate_hz, channels, bits, frames, whole, chunks)


def _has_frame(data: bytes, number: int, frames: int) -> bool:
    """A frame begins with a sync code, two bytes of format, its number coded as UTF-8 is, and any odd length."""
    coded = chr(number).encode(errors="surrogatepass")
    for sync in re.finditer(b"\xff\xf8", data):
        if data.startswith(coded, sync.start() + 4):
            code, after = data[sync.end()] >> 4, sync.start() + 4 + len(coded)
            length = int.from_bytes(data[after : after + code - 5]) + 1 if code in (6, 7) else _LENGTHS.get(code)
            if length == frames:
                return True
    return False
