"""The rise and fall of level: a curve from some rows, and the closest approach on it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.narrowband import Narrowband

Curve = NDArray[np.float64]

# A ship raises about this many octaves together. The others may be held by flow noise, or by shrimp.
OCTAVES = 3
QUIET_ROWS = 6
# The top of a swell is the part within this much of its peak.
TOP_DB = 3.0


def steadied(values: Curve) -> Curve:
    """(rows, ...): the median of each row and its two neighbours, which takes out a blast and keeps a step."""
    padded = np.concatenate([values[:1], values, values[-1:]])
    before, after = padded[:-2], padded[2:]
    return np.asarray(np.maximum(np.minimum(before, after), np.minimum(np.maximum(before, after), values)))


def rise_db(rows: Sequence[Narrowband], quiet: Sequence[Narrowband]) -> Curve:
    """(rows,): how far the octaves that have risen most stand above their mean in the `quiet` rows."""
    return _highest(steadied(_octaves_db(rows)) - _octaves_db(quiet).mean(0))


def quietest(rows: Sequence[Narrowband]) -> list[Narrowband]:
    """The few rows that show the background best. They are at most a third, or a short swell would be its own."""
    levels_db = steadied(_octaves_db(rows))
    order = _highest(levels_db - levels_db.min(0)).argsort(kind="stable")
    return [rows[at] for at in np.sort(order[: min(QUIET_ROWS, len(rows) // 3 + 1)])]


def closest_approach(rows: Sequence[Narrowband], rise: Curve) -> float | None:
    """The time of the middle of the swell's top, or None unless the level is seen to fall on both sides of it."""
    weights = np.maximum(rise - (rise.max() - TOP_DB), 0)
    top = np.flatnonzero(weights > TOP_DB / 3)
    if top[0] == 0 or top[-1] == len(rows) - 1:
        return None
    return float(np.average([row.time + row.duration_s / 2 for row in rows], weights=weights))


def _octaves_db(rows: Sequence[Narrowband]) -> Curve:
    return np.array([row.octaves_db for row in rows], np.float64)


def _highest(rises_db: Curve) -> Curve:
    return np.asarray(np.sort(rises_db)[:, -OCTAVES:].sum(1) / OCTAVES)
