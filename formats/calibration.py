"""Calibration curves: a hydrophone's sensitivity against frequency, as makers supply it."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, model_validator

from wakeline.formats.tables import Row, Table, column_key, open_table
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.node import Settings

FREQUENCY = [f"{word} {unit}".strip() for word in ("frequency", "freq", "f", "") for unit in ("hz", "khz", "")][:-1]
# Makers give a few hundred points. A table far longer is something else.
MOST_POINTS = 100_000
# Hydrophones lie between about −230 and −140 dB re 1 V/µPa, and recorders clip between about 120 and 220 dB re 1 µPa.
SENSITIVITY_DB, FULL_SCALE_DB = (-300, -100), (60, 300)

_NO_LEVEL = re.compile(r"phase|uncertain|toleran|error|note|comment|^$")
_CHANNEL = re.compile(r"(?:ch|chan|channel|hydrophone|hyd|h)(\d+)")
_OTHER_UNIT = re.compile(r"v/pa|/[uμ]?bar|mv/|[uμ]v/|linear")
_PER_FULL_SCALE = re.compile(r"fs|fullscale")


class Curve(Settings):
    """A calibration, as numbers."""

    hz: tuple[float, ...]
    """Rising frequencies."""
    db: tuple[tuple[float, ...], ...]
    """A row for each of the recorder's channels, or one for all."""
    per_volt: bool = False
    """Whether `db` is a sensitivity in dB re 1 V/µPa, and not the level of full scale in dB re 1 µPa."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        rising = len(self.hz) > 1 and self.hz[0] >= 0 and all(low < high for low, high in pairwise(self.hz))
        if not (rising and self.db and all(len(row) == len(self.hz) for row in self.db)):
            raise ValueError("a curve needs two or more rising frequencies, and a level at each")
        return self

    def full_scale_db(
        self, channel: int, hz: NDArray[np.float64], full_scale_v: float | None = None, gain_db: float = 0.0
    ) -> NDArray[np.float64] | None:
        """The level of full scale in dB re 1 µPa at each of `hz`. None for a channel that the curve lacks.

        It is linear in log frequency between the curve's points, and NaN beyond them.
        """
        if 1 < len(self.db) <= channel:
            return None
        row = self.db[min(channel, len(self.db) - 1)]
        with np.errstate(divide="ignore"):
            level_db = np.interp(np.log(hz), np.log(np.maximum(self.hz, 1e-3)), row, left=np.nan, right=np.nan)
        return np.asarray(20 * np.log10(full_scale_v or np.nan) - gain_db - level_db if self.per_volt else level_db)


def read_curve(path: Path) -> Curve:
    """The curve in a table with a column of frequencies, and one of decibels for each channel or for all."""
    with open_table(path, FREQUENCY) as table:
        frequency = table.column(FREQUENCY)
        columns = _level_columns(table, frequency)
        rows = [row for row, _ in zip(table, range(MOST_POINTS + 1), strict=False)]
        if not 2 <= len(rows) <= MOST_POINTS:
            raise InputError(f"a calibration curve needs from 2 to {MOST_POINTS:,} rows", place=path)
        hz = table.numbers(rows, [frequency])[:, 0] * (1000 if "khz" in column_key(table.names[frequency]) else 1)
        for row, frequency_hz, step_hz in zip(rows, hz, np.diff(hz, prepend=-np.inf), strict=True):
            if step_hz <= 0 or frequency_hz < 0:
                raise table.error(row, frequency, "the frequencies must rise from row to row, from 0 or above")
        db = table.numbers(rows, columns).T
        negative = db[0, 0] < 0
        _check_range(table, rows, columns, db, SENSITIVITY_DB if negative else FULL_SCALE_DB)
        per_full_scale = _PER_FULL_SCALE.search(column_key(table.names[columns[0]]))
        per_volt = bool(negative and not per_full_scale)
        return Curve(hz=hz.tolist(), db=(db if per_volt else np.abs(db)).tolist(), per_volt=per_volt)


def _level_columns(table: Table, frequency: int) -> list[int]:
    """In the order of the recorder's channels."""
    keys = {column: column_key(name) for column, name in enumerate(table.names) if column != frequency}
    keys = {column: key for column, key in keys.items() if not _NO_LEVEL.search(key)}
    if not keys:
        raise table.error(table.header, None, "there is no column of decibels beside the frequencies")
    for column, key in keys.items():
        if _OTHER_UNIT.search(key):
            raise table.error(table.header, column, "give it in dB re 1 V/µPa, or as full scale in dB re 1 µPa")
    if len(keys) == 1:
        return list(keys)
    numbers = {int(found[1]): column for column, key in keys.items() if (found := _CHANNEL.search(key))}
    first = min(numbers, default=0)
    if first > 1 or sorted(numbers) != list(range(first, first + len(keys))):
        mend = "keep one for all channels, or name them `channel 0`, `channel 1` and so on"
        raise table.error(table.header, None, f"{len(keys)} columns could be the calibration; {mend}")
    return [numbers[number] for number in sorted(numbers)]


def _check_range(
    table: Table, rows: list[Row], columns: list[int], db: NDArray[np.float64], limits: tuple[int, int]
) -> None:
    for channel, point in np.argwhere((db < limits[0]) | (db > limits[1])):
        kinds = "a sensitivity in dB re 1 V/µPa, such as -170, or the level of full scale in dB re 1 µPa, such as 172"
        raise table.error(rows[point], columns[channel], f"{db[channel, point]:g} is in other units. Give {kinds}")


def _read_if_named(value: Curve | Path | None) -> Curve | None:
    try:
        return read_curve(value) if isinstance(value, Path) else value
    except InputError as error:
        raise ValueError(str(error)) from None


CurveSetting = Annotated[Curve | Path | None, AfterValidator(_read_if_named)]
"""A table's path is read when the settings are checked, so that they hold the curve itself."""
