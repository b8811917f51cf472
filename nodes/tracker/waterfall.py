"""A passage's waterfall, in bounded memory however long it lasts."""

from dataclasses import field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.tracker.segments import quarter_db
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import CELLS, HIGHEST_HZ, LOWEST_HZ, cell_of
from wakeline.pipeline.messages import Data

ROWS, COLUMNS = 96, 480
TOPS_HZ = (24.0, 48.0, 120.0, HIGHEST_HZ)


def columns(ratio: Floats, top_hz: float, count: int) -> Floats:
    """(cells,) to `count` even steps from 0 Hz, each with its highest value, so that no thin line is lost."""
    edges, unmeasured, stop = _edges(top_hz, count)
    highest = np.maximum.reduceat(ratio[:stop], edges)
    highest[:unmeasured] = 1
    return highest


@cache
def _edges(top_hz: float, count: int) -> tuple[NDArray[np.int64], int, int]:
    """Each column's first cell, how many columns lie below the grid, and the cell past the last."""
    low_hz = np.arange(count) * (top_hz / count)
    edges = np.minimum(cell_of(np.maximum(low_hz, LOWEST_HZ)), CELLS - 1)
    return edges, int(LOWEST_HZ * count / top_hz), min(int(cell_of(top_hz)) + 1, CELLS)


class Waterfall(Data):
    """Rows of power over the floor. When they grow too many, pairs of them merge."""

    top_hz: float = HIGHEST_HZ
    segments: int = 0
    segments_a_row: int = 1
    rows: list[Floats] = field(default_factory=list)

    def fit(self, line_hz: float) -> None:
        """Choose a range with room above this line."""
        self.top_hz = next((top for top in TOPS_HZ if top > 1.4 * line_hz), HIGHEST_HZ)

    def add(self, ratio: Floats) -> None:
        """One more segment (cells,)."""
        row, within = columns(ratio, self.top_hz, COLUMNS), self.segments % self.segments_a_row
        if within:
            self.rows[-1] += (row - self.rows[-1]) / np.float32(within + 1)
        elif len(self.rows) < ROWS:
            self.rows.append(row)
        else:
            self.rows = [(a + b) / 2 for a, b in zip(self.rows[::2], self.rows[1::2], strict=True)] + [row]
            self.segments_a_row *= 2
        self.segments += 1

    def picture(self, segments: int) -> NDArray[np.uint8]:
        """The first `segments`, as (rows, columns) in quarters of a dB."""
        rows = self.rows[: max(-(-segments // self.segments_a_row), 1)]
        return quarter_db(np.concatenate(rows), 1.0).reshape(len(rows), -1)
