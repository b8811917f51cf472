"""Calibration curves: a hydrophone's sensitivity against frequency, as makers supply it."""

import re
from itertools import islice, pairwise, product
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, model_validator

from wakeline.formats.tables import Row, Table, column_key, open_table
from wakeline.formats.validators import as_value_error
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.node import Settings

# Such as `frequency_hz`, `Freq. (kHz)`, `f / Hz` or just `Hz`. Names with a unit are preferred.
_FREQUENCY_WORDS, _FREQUENCY_UNITS = ("frequency", "freq", "freq.", "f"), ("hz", "khz")
FREQUENCY = [
    *map("".join, product(_FREQUENCY_WORDS, ("_", "/", ",", " in "), _FREQUENCY_UNITS)),
    *_FREQUENCY_WORDS,
    *_FREQUENCY_UNITS,
]
# Frequencies with no unit that all lie below this may be hertz or kilohertz.
_SURELY_HZ = 1000
# Far past any hydrophone.
_HIGHEST_HZ = 1e9
# Makers give a few hundred points. A table far longer is something else.
MOST_POINTS = 100_000
# Hydrophones lie between about −230 and −140 dB re 1 V/µPa, and recorders clip between about 120 and 220 dB re 1 µPa.
SENSITIVITY_DB, FULL_SCALE_DB = (-300, -100), (60, 300)

# These are looked for in a heading's `column_key`.
_NO_LEVEL = re.compile(r"phase|uncertain|toleran|error|note|comment|^$")
_CHANNEL = re.compile(r"(?:ch|chan|channel|hydrophone|hyd|h)(\d+)")
_OTHER_UNIT = re.compile(r"v/1?pa|/[uμ]?bar|mv/|[uμ]v/|pa(?:\^?2)?/v|count|linear")
_PER_VOLT = re.compile(r"v(?:olt|rms)?(?:/|per)")
# This one is looked for in the heading itself, since `FF Sensitivity` has the same letters across two words.
_PER_FULL_SCALE = re.compile(r"(?<![a-z])(?:db)?fs(?![a-z])|full.?scale", re.IGNORECASE)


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
        rows = list(islice(table, MOST_POINTS + 2))
    frequency, headings = table.column(FREQUENCY), table.names
    if rows and column_key(rows[0].cells[frequency]) in _FREQUENCY_UNITS:  # certificates put units below the names
        headings = [f"{name} {unit}" for name, unit in zip(table.names, rows.pop(0).cells, strict=True)]
    if not 2 <= len(rows) <= MOST_POINTS:
        raise InputError(f"a calibration curve needs from 2 to {MOST_POINTS:,} rows", place=path)

    columns = _level_columns(table, rows, headings)
    hz, db = _frequencies_hz(table, rows, headings), table.numbers(rows, columns).T
    heading = headings[columns[0]]
    of_full_scale = bool(_PER_FULL_SCALE.search(heading))
    is_sensitivity = bool(db[0, 0] < 0)
    if not (is_sensitivity or of_full_scale) and _PER_VOLT.search(column_key(heading)):
        raise table.error(rows[0], columns[0], "a sensitivity in dB re 1 V/µPa is negative: write its minus sign")
    _check_range(table, rows, columns, db, SENSITIVITY_DB if is_sensitivity else FULL_SCALE_DB)
    per_volt = is_sensitivity and not of_full_scale
    return Curve(hz=hz.tolist(), db=(db if per_volt else np.abs(db)).tolist(), per_volt=per_volt)


def _frequencies_hz(table: Table, rows: list[Row], headings: list[str]) -> NDArray[np.float64]:
    column = table.column(FREQUENCY)
    heading, values = column_key(headings[column]), table.numbers(rows, [column])[:, 0]
    for row, value, step in zip(rows, values, np.diff(values, prepend=-np.inf), strict=True):
        if step <= 0 or not 0 <= value < _HIGHEST_HZ:
            raise table.error(row, column, "the frequencies must rise from row to row, from 0 or above")
    if "hz" not in heading and values[-1] < _SURELY_HZ:
        raise table.error(table.header, column, "these may be Hz or kHz: name the column frequency_hz or frequency_khz")
    return values * (1000 if "khz" in heading else 1)


def _level_columns(table: Table, rows: list[Row], headings: list[str]) -> list[int]:
    """The columns of decibels, in the order of the recorder's channels."""
    keys = {
        column: key
        for column, key in enumerate(map(column_key, headings))
        if column != table.column(FREQUENCY) and not _NO_LEVEL.search(key) and not _is_text(rows, column)
    }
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


def _is_text(rows: list[Row], column: int) -> bool:
    """Whether a column holds words, such as remarks or a serial number, and never a number."""
    cells = [row.cells[column] for row in rows if row.cells[column]]
    return bool(cells) and all(cell[0].isalpha() for cell in cells)


def _check_range(
    table: Table, rows: list[Row], columns: list[int], db: NDArray[np.float64], limits: tuple[int, int]
) -> None:
    for channel, point in np.argwhere((db < limits[0]) | (db > limits[1])):
        kinds = "a sensitivity in dB re 1 V/µPa, such as -170, or the level of full scale in dB re 1 µPa, such as 172"
        raise table.error(rows[point], columns[channel], f"{db[channel, point]:g} is in other units. Give {kinds}")


def _read_if_named(value: Curve | Path | None) -> Curve | None:
    with as_value_error():
        return read_curve(value) if isinstance(value, Path) else value


CurveSetting = Annotated[Curve | Path | None, AfterValidator(_read_if_named)]
"""A table's path is read when the settings are checked, so that they hold the curve itself."""
