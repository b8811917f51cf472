"""Raw interleaved samples, from bytes to blocks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.audio.container import to_full_scale
from wakeline.nodes.ingest.feeds.settings import FeedSettings, Format
from wakeline.nodes.ingest.feeds.transport import Block
from wakeline.pipeline.errors import InputError

# Blocks grow to this when sound comes faster than real time. Past it they gain nothing, and leave the cache.
LARGEST_BLOCK_BYTES = 2 << 20
LONGEST_BLOCK_S = 5.0
# The raw format of each type of sample that a WAV header may name.
FORMATS: dict[str | None, Format] = {"|u1": "u8", "<i2": "s16le", "<i3": "s24le", "<i4": "s32le", "<f4": "f32le"}


class Pcm:
    """The layout of a raw feed, and the bytes that have come since its last block."""

    def __init__(self, settings: FeedSettings) -> None:
        if settings.rate_hz is None:
            raise InputError("raw samples do not say their rate: give it (--rate, or `rate_hz`)")
        self.rate_hz, self._channels = settings.rate_hz, settings.channels
        format = settings.format or "s16le"
        self._kind = {"u": "u", "s": "i", "f": "f"}[format[0]]
        self._sample_bytes = int(format[1:3]) // 8
        self._order = ">" if format.endswith("be") else "<"
        self.frame_bytes = self._channels * self._sample_bytes
        most_frames = min(LARGEST_BLOCK_BYTES // self.frame_bytes, round(LONGEST_BLOCK_S * self.rate_hz))
        least_frames = min(max(round(settings.block_s * self.rate_hz), 1), most_frames)
        self._least_bytes, self._most_bytes = least_frames * self.frame_bytes, most_frames * self.frame_bytes
        self._buffer = np.empty(0, np.uint8)
        self.filled = 0

    def decode(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        """Whole frames of bytes as (frames, channels) of int16, int32 or float32: a view, where they already are."""
        samples: NDArray[Any]
        if self._sample_bytes == 3:
            # Each becomes the high three bytes of an int32.
            wide = np.zeros((len(raw) // 3, 4), np.uint8)
            wide[:, slice(0, 3) if self._order == ">" else slice(1, 4)] = raw.reshape(-1, 3)
            samples = wide.view(f"{self._order}i4")
        else:
            samples = raw.view(f"{self._order}{self._kind}{self._sample_bytes}")
        return to_full_scale(samples).reshape(-1, self._channels)

    def hole(self, frames: int) -> Block:
        """That many missing samples. Every stage passes over NaN, where zeros would begin and end with a click."""
        return Block(np.full((frames, self._channels), np.nan, np.float32), self.rate_hz)

    def room(self, waiting: int) -> memoryview:
        """Where to read the next bytes, of which `waiting` are ready. The caller adds what it read to `filled`."""
        if self.filled == len(self._buffer) or self.filled < self.frame_bytes:
            size = min(max(self.filled + waiting, self._least_bytes), self._most_bytes)
            carried, self._buffer = self._buffer[: self.filled], np.empty(size - size % self.frame_bytes, np.uint8)
            self._buffer[: self.filled] = carried
        return self._buffer[self.filled :].data

    @property
    def full(self) -> bool:
        return self.filled == len(self._buffer) > 0

    def add(self, data: bytes | memoryview) -> list[Block]:
        """Copy bytes in, and give the blocks that they complete."""
        blocks, rest = [], memoryview(data)
        while len(rest):
            room = self.room(len(rest))
            count = min(len(room), len(rest))
            room[:count], rest = rest[:count], rest[count:]
            self.filled += count
            if self.full:
                blocks += self.flush()
        return blocks

    def flush(self) -> list[Block]:
        """The whole frames so far as a block, if there are any."""
        whole = self.filled - self.filled % self.frame_bytes
        if not whole:
            return []
        raw, self._buffer = self._buffer[:whole], self._buffer[whole : self.filled].copy()
        self.filled -= whole
        return [Block(self.decode(raw), self.rate_hz)]
