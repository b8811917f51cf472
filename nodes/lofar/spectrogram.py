"""A plain spectrogram of a short stretch, over the whole band: where pings, clicks and calls show for what they are."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import Picture

FRAME = 512
MOST_ROWS = 600
# The floor is the median of this many columns, so that a steady tone still stands above it.
FLOOR_COLUMNS = 17
# It sinks no further below its median, or the empty band above a codec's cut-off would take up the whole scale.
DEEPEST_DB = 20


def spectrogram(samples: NDArray[Any], rate_hz: float) -> Picture:
    """One channel's `samples` (frames,) as up to 600 rows of 256 columns. Every sample counts, so no ping is lost."""
    sound = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    # The difference flattens the sea's falling spectrum, so that its low end does not leak over the rest.
    sound = np.pad(np.diff(sound), (0, max(FRAME + 1 - len(sound), 0)))
    frames = sliding_window_view(sound, FRAME)[:: FRAME // 2]
    window = np.hanning(FRAME).astype(np.float32)
    rows = np.array_split(frames, min(len(frames), MOST_ROWS))
    power = np.array([np.mean(np.abs(np.fft.rfft(row * window)[:, : FRAME // 2]) ** 2, 0) for row in rows])
    level_db = 10 * np.log10(power + 1e-30)
    steady_db = np.pad(np.median(level_db, 0), FLOOR_COLUMNS // 2, "edge")
    floor_db = np.median(sliding_window_view(steady_db, FLOOR_COLUMNS), 1)
    quarters = 4 * (level_db - np.maximum(floor_db, np.median(floor_db) - DEEPEST_DB))
    return Picture(levels=np.clip(quarters + 0.5, 0, 255).astype(np.uint8), low_hz=0.0, high_hz=rate_hz / 2)
