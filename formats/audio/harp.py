"""The table of duty cycles in a HARP file's `harp` chunk, as Triton reads it."""

import struct
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

# Year from 2000, month, day, hour, minute, second, millisecond; place and length in bytes, sectors; rate, gain.
_ROW = struct.Struct("<6BH4xI4xIB7x")
_HEAD_BYTES = 56
# Some of the tools that write the version write it as a digit.
_VERSION_2 = (b"\2", b"2")


class Row(NamedTuple):
    """One write to the recorder's disk."""

    time: float
    frames: int
    rate_hz: int
    """Zero where it is not given."""
    gain: int


def harp_rows(chunks: Mapping[bytes, bytes], channels: int) -> list[Row]:
    """The rows, whose samples follow each other in the file. There are none unless the first has a time."""
    if not (chunk := chunks.get(b"harp")):
        return []
    # Version 2 adds a float for each channel, to the head and to each row.
    extra = 4 * channels * (chunk[:1] in _VERSION_2)
    frame_size = int.from_bytes(chunks.get(b"fmt ", b"")[12:14], "little") or 2 * channels
    rows: list[Row] = []
    for at in range(_HEAD_BYTES + extra, len(chunk) - _ROW.size + 1, _ROW.size + extra):
        year, month, day, hour, minute, second, millisecond, size, rate_hz, gain = _ROW.unpack_from(chunk, at)
        try:
            time = datetime(2000 + year, month, day, hour, minute, tzinfo=UTC).timestamp() + second + millisecond / 1000
        except ValueError:
            if not rows:
                break
            # A damaged row follows on from the one before.
            last = rows[-1]
            time, rate_hz, gain = last.time + last.frames / (last.rate_hz or float("inf")), last.rate_hz, last.gain
        if size >= frame_size:
            rows.append(Row(time, size // frame_size, rate_hz, gain or 1))
    return rows
