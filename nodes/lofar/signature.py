"""What the rows of a passage show, whichever cue found it: its tones, its closest approach and its LOFAR gram."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.lofar.level import closest_approach, quietest, rise_db
from wakeline.nodes.lofar.lines import MOST_TONES, find_lines, gram_db, risen
from wakeline.nodes.messages.acoustic import Passage, Picture, Tone
from wakeline.nodes.messages.narrowband import LOW_HZ, ROW_S, Narrowband
from wakeline.numerics.jit import Floats
from wakeline.pipeline.messages import Data

MOST_ROWS, COLUMNS = 96, 500
# Tones are measured over this many rows, where the passage is loudest.
LOUD_ROWS = 12
# A line that has gained less than this since before the passage is the station's, or another vessel's.
RISEN_DB = 2.0
# The picture's floor is the lower third of this many columns at a time.
FLOOR_COLUMNS = 25


class ToneSignature(Data):
    """What the first `duration_s` of a passage show."""

    duration_s: float
    closest_s: float | None
    tones: list[Tone]
    picture: Picture

    def on(self, passage: Passage) -> Passage:
        """The passage with what its detector left out. Where it has since grown, the picture's end is blank."""
        levels = self.picture.levels
        blank = max(round(len(levels) * (passage.duration_s / self.duration_s - 1)), 0)
        picture = replace(self.picture, levels=np.vstack([levels, np.zeros((blank, COLUMNS), np.uint8)]))
        closest_s = self.closest_s if passage.closest_s is None else passage.closest_s
        pictures = passage.pictures | {"lofar": picture}
        return replace(passage, closest_s=closest_s, tones=self.tones or passage.tones, pictures=pictures)


def signature_of(
    rows: Sequence[Narrowband], before: Sequence[Narrowband], start: float, duration_s: float
) -> ToneSignature:
    """Of a passage with these `rows`. `before` are quiet rows from before it, if there are any."""
    quiet = quietest(rows)
    rise = rise_db(rows, quiet)
    closest = closest_approach(rows, rise)
    first = int(np.convolve(rise, np.ones(min(LOUD_ROWS, len(rows))), "valid").argmax())
    return ToneSignature(
        duration_s=duration_s,
        closest_s=None if closest is None else closest - start,
        tones=vessel_tones(rows[first : first + LOUD_ROWS], before),
        picture=lofar_gram(rows, start, duration_s, quiet),
    )


def vessel_tones(rows: Sequence[Narrowband], before: Sequence[Narrowband] = ()) -> list[Tone]:
    """The strongest lines of the rows, but for mains hum and those that were as strong `before`."""
    lines = risen(find_lines(rows), before, RISEN_DB)
    return [line.tone() for line in lines if not line.is_mains()][:MOST_TONES]


def stride(duration_s: float) -> int:
    """One row in how many is kept of a passage this long: a power of two, so that a longer one needs no other rows."""
    return 1 << int(duration_s / ROW_S / MOST_ROWS).bit_length()


def lofar_gram(rows: Sequence[Narrowband], start: float, duration_s: float, quiet: Sequence[Narrowband]) -> Picture:
    """The rows above the smooth floor of the `quiet` ones, which shows the lines, the swell and the U shapes together.

    Frequency is on a log scale, since a ship's lines crowd below 200 Hz. A time with no row near it is blank.
    """
    step_hz, bins = rows[0].step_hz, len(rows[0].codes)
    edges = _column_edges(step_hz, bins)
    stretches = np.sort(_columns_db(quiet, edges).mean(0).reshape(-1, FLOOR_COLUMNS))
    centres = (np.arange(len(stretches)) + 0.5) * FLOOR_COLUMNS
    floor_db = np.interp(np.arange(COLUMNS), centres, stretches[:, FLOOR_COLUMNS // 3])
    quarters = np.clip(4 * (_columns_db(rows, edges) - floor_db.astype(np.float32)), 0, 255).astype(np.uint8)
    row_s = ROW_S * stride(duration_s)
    count = max(round(duration_s / row_s), 1)
    times = start + (np.arange(count) + 0.5) * duration_s / count
    apart_s = np.abs(times[:, None] - [row.time + row.duration_s / 2 for row in rows])
    levels = quarters[apart_s.argmin(1)] * (apart_s.min(1, keepdims=True) <= row_s)
    return Picture(levels=levels, low_hz=LOW_HZ, high_hz=round(bins * step_hz, 1), logarithmic=True)


@lru_cache(maxsize=16)
def _column_edges(step_hz: float, bins: int) -> NDArray[np.int64]:
    return np.asarray(np.rint(np.geomspace(LOW_HZ / step_hz, bins, COLUMNS + 1)[:-1]), np.int64)


def _columns_db(rows: Sequence[Narrowband], edges: NDArray[np.int64]) -> Floats:
    """(rows, columns): the greatest bin of each, since a line is one bin wide."""
    return np.asarray(np.maximum.reduceat(gram_db(rows), edges, axis=1))
