"""From each second's power to the levels of minutes and of passages."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.times import iso_utc
from wakeline.nodes.messages.acoustic import ENVELOPE_S
from wakeline.nodes.messages.levels import BANDS

MINUTE_S = 60
# The background is the level exceeded nine tenths of the time (L90), in this long before a passage.
BACKGROUND_S, BACKGROUND_QUANTILE = 600, 0.1
LEAST_BACKGROUND_S = 20
# The columns of a channel's history, which has a row for each `ENVELOPE_S`. Powers are summed over the seconds.
MIDDLE, SECONDS, POWER = 0, 1, 2

Rows = NDArray[np.float64]


def sums(power: NDArray[np.float32], starts: NDArray[np.intp]) -> Rows:
    """(channels, groups, 1 + bands): how many seconds of each group hold sound, and their summed power."""
    columns = np.concatenate([np.isfinite(power[..., :1]), np.where(np.isfinite(power), power, 0)], axis=2, dtype=float)
    return np.add.reduceat(columns, starts, axis=1)


def history_rows(times: NDArray[np.float64], power: NDArray[np.float32]) -> Rows:
    """(channels, rows, columns) from seconds that begin on the grid."""
    starts = np.arange(0, len(times), ENVELOPE_S)
    middles = times[starts] + np.minimum(len(times) - starts, ENVELOPE_S) / 2
    return np.concatenate(
        [np.broadcast_to(middles[:, None], (len(power), len(starts), 1)), sums(power, starts)], axis=2
    )


def minute_of(times: Any) -> Any:
    """The start of the minute that holds most of the second, or of each second, that begins at `times`."""
    return (times + 0.5) // MINUTE_S * MINUTE_S


def by_minute(times: NDArray[np.float64], power: NDArray[np.float32]) -> Iterator[tuple[float, Rows]]:
    """The start of each minute that these seconds touch, with its `sums` for each channel."""
    minutes = minute_of(times)
    starts = np.flatnonzero(np.diff(minutes, prepend=-math.inf))
    return zip(minutes[starts].tolist(), sums(power, starts).swapaxes(0, 1), strict=True)


def decibels(power: float, full_scale_db: float | None) -> float | None:
    """A mean square as a level, or None where there was no sound."""
    return round(10 * math.log10(power) + (full_scale_db or 0), 2) if power > 0 else None


def band_levels(summed: Rows, full_scale_db: float | None) -> dict[str, float | None]:
    """The levels of one row of `sums`."""
    seconds, *powers = summed.tolist()
    return {band: decibels(power / (seconds or 1), full_scale_db) for band, power in zip(BANDS, powers, strict=True)}


def unit(full_scale_db: float | None) -> str:
    """What the levels are relative to."""
    return "dB re full scale" if full_scale_db is None else "dB re 1 µPa"


def background(history: Rows, start: float) -> float:
    """The broadband mean square before a passage that begins at `start`, or zero where too little was heard."""
    rows = _between(history, start - BACKGROUND_S, start)
    if rows[:, SECONDS].sum() < LEAST_BACKGROUND_S:
        return 0.0
    return float(np.sort(rows[:, POWER] / rows[:, SECONDS])[int(BACKGROUND_QUANTILE * len(rows))])


def passage_levels(
    history: Rows, start: float, end: float, *, clock: bool, floor: float, full_scale_db: float | None
) -> dict[str, Any]:
    """A passage's findings. `floor` is its `background`."""
    rows = _between(history, start, end)
    levels = band_levels(rows[:, SECONDS:].sum(axis=0), full_scale_db)
    level_db, background_db = levels.pop("broadband_db"), decibels(floor, full_scale_db)
    loudest: dict[str, Any] = dict.fromkeys(["loudest_db", "loudest_s", "loudest"])
    if len(rows):
        middle, seconds, power = rows[np.argmax(rows[:, POWER] / rows[:, SECONDS]), : POWER + 1].tolist()
        loudest["loudest_db"] = decibels(power / seconds, full_scale_db)
        loudest["loudest_s"], loudest["loudest"] = round(middle - start, 1), iso_utc(middle) if clock else None
    return {
        "level_db": level_db,
        **levels,
        **loudest,
        "background_db": background_db,
        "excess_db": None if level_db is None or background_db is None else round(level_db - background_db, 2),
        "level_unit": unit(full_scale_db),
    }


def _between(history: Rows, start: float, end: float) -> Rows:
    return history[(history[:, MIDDLE] >= start) & (history[:, MIDDLE] < end) & (history[:, SECONDS] > 0)]
