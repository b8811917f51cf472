"""A block's samples with a row for each channel, made once for all the stages of a process that take it."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import Audio, sample_scale
from wakeline.numerics.jit import Floats, Indices, kernel, read_only
from wakeline.numerics.lanes import LANES, columns, store

# Frames whose cache lines stay near while each channel takes its turn.
_TILE = 8 * LANES


@lru_cache(maxsize=1)
def planes(audio: Audio) -> NDArray[Any]:
    """`as_planes` of the message's samples."""
    return as_planes(audio.samples)


def as_planes(samples: NDArray[Any]) -> NDArray[Any]:
    """(channels, frames), contiguous and read-only, from (frames, channels). The type may change to float32."""
    if samples.T.flags.c_contiguous:
        return read_only(samples.T)
    frames, channels = samples.shape
    rows = np.empty((channels, frames), np.float32)
    _transpose(read_only(samples), sample_scale(samples), np.arange(LANES) * channels, rows)
    return read_only(rows)


@kernel
def _transpose(samples: NDArray[Any], scale: float, starts: Indices, rows: Floats) -> None:
    frames, channels = samples.shape
    # Four channels are read at a time, which may reach into the next frames. So the last few go one by one.
    tiled = max(frames - 2, 0) // LANES * LANES
    for tile in range(0, tiled, _TILE):
        for channel in range(0, channels, 4):
            for frame in range(tile, min(tile + _TILE, tiled), LANES):
                four = columns(samples, starts, 0, frame * channels + channel)
                for i in range(4):
                    if channel + i < channels:
                        store(rows, (channel + i) * frames + frame, four[i] * scale)
    for channel in range(channels):
        for frame in range(tiled, frames):
            rows[channel, frame] = np.float32(samples[frame, channel]) * np.float32(scale)
