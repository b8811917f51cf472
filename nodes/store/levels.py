"""Minute levels averaged over longer steps."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from wakeline.nodes.store.rows import LEVEL_BANDS, Query

_MEAN = "10 * log10(sum(exp({0} * {1}) * duration_s) / sum(iif({0} IS NULL, 0, duration_s))) AS {0}"
_MEANS = ", ".join(_MEAN.format(band, math.log(10) / 10) for band in LEVEL_BANDS)


def mean_levels(query: Query, condition: str, values: Sequence[Any], step_s: float) -> Iterator[sqlite3.Row]:
    """Mean power for each channel and step. It walks the table's key: one GROUP BY would spend longer sorting."""
    # As one expression, the filter cannot draw SQLite away from the seek, into reading a channel from its start.
    condition = f"({condition}) = 1"
    following = f"SELECT sensor, channel, time FROM levels p WHERE (sensor, channel, time) >= (?, ?, ?) AND {condition}"
    step = f"FROM levels p WHERE sensor = ? AND channel = ? AND time >= ? AND time < ? AND {condition}"
    means = f"SELECT sensor, channel, ? AS time, clock, sum(duration_s) AS duration_s, unit, {_MEANS}"
    sensor, channel, end = "", 0, -math.inf
    while first := next(query(f"{following} ORDER BY 1, 2, 3 LIMIT 1", [sensor, channel, end, *values]), None):
        sensor, channel, start = first["sensor"], first["channel"], first["time"] // step_s * step_s
        end = max(start + step_s, math.nextafter(first["time"], math.inf))  # so that rounding cannot stall the walk
        given = [start, sensor, channel, start, end, *values]
        row = next(query(f"{means}, min(unit) = max(unit) AS alike {step}", given))
        # Calibrated and relative levels are never averaged together.
        yield from [row] if row["alike"] else query(f"{means} {step} GROUP BY unit", given)
