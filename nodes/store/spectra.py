"""One-minute spectra in the store: how they are packed, written and read back.

A row is a minute, or the part of one that a stream covers. Hourly means are kept beside them, to draw long periods.
"""

import math
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.soundscape import MinuteSpectrum
from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.rows import Query, storable
from wakeline.numerics.decades import Values, from_db, to_db, to_decidecades

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
# A part may begin a quarter of a second before its minute, since half seconds count where their middles lie.
EARLY_S = 0.25
# Levels are kept in tenths of a dB, which is far finer than any calibration.
STEPS_A_DB, MISSING = 10, -32768
HOW_TO_MAKE_SPECTRA = "To make them, run analyze or listen with --soundscape and a new --out folder"

# The condition that a `Series` gives the values for.
OF_SERIES = "sensor = ? AND channel = ? AND clock = ? AND calibrated = ?"


class Series(NamedTuple):
    """One channel's spectra, in one unit. Calibrated and relative levels are never mixed."""

    sensor: str
    channel: int
    clock: bool
    calibrated: bool

    @property
    def unit(self) -> str:
        """Of a band's level."""
        return "dB re 1 µPa" if self.calibrated else "dB re full scale"

    @property
    def density_unit(self) -> str:
        """Of a spectrum."""
        return "dB re 1 µPa²/Hz" if self.calibrated else "dB re full scale²/Hz"


class Levels(NamedTuple):
    """Minutes or hours of one series, in order of time. Those with no row are left out."""

    time: Values
    """(steps,): where each begins."""
    effort_s: Values
    flag: NDArray[np.int8]
    level_db: NDArray[np.float32]
    """(steps, bands), NaN where there is no value."""


def write_spectra(db: sqlite3.Connection, minutes: Iterable[MinuteSpectrum]) -> None:
    """Store `minutes` within the caller's transaction. Of two parts of which one holds the other, the longer stays."""
    hours = set()
    for minute in minutes:
        series = Series(*storable(minute.sensor, minute.channel, minute.clock, minute.calibrated))
        time = (minute.time + EARLY_S) // MINUTE_S * MINUTE_S
        if _make_room(db, series, time, (minute.time, minute.time + minute.duration_s)):
            spectrum = db.execute("INSERT INTO spectra (millidecades) VALUES (?)", (_packed(minute.psd_db),)).lastrowid
            decidecades = _tenths(to_db(to_decidecades(from_db(minute.psd_db)))).tobytes()
            row = (*series, time, minute.time, minute.duration_s, minute.effort_s, minute.flag, decidecades, spectrum)
            db.execute("REPLACE INTO spectrum_minutes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            hours.add((series, time // HOUR_S * HOUR_S))
    for series, hour in sorted(hours):
        mean = means(minute_spectra(db.execute, series, hour, hour + HOUR_S), HOUR_S)
        summary = (*series, hour, float(mean.effort_s[0]), int(mean.flag[0]), _packed(mean.level_db[0]))
        db.execute("REPLACE INTO spectrum_hours VALUES (?, ?, ?, ?, ?, ?, ?, ?)", summary)


def _make_room(db: sqlite3.Connection, series: Series, time: float, span: tuple[float, float]) -> bool:
    """Delete the stored parts of the minute at `time` that `span` holds. False where a longer one holds `span`."""
    minute = f"spectrum_minutes WHERE {OF_SERIES} AND time = ?"
    parts = db.execute(f"SELECT start, start + duration_s, spectrum FROM {minute}", (*series, time)).fetchall()
    replaced = [(start, spectrum) for start, end, spectrum in parts if _holds(span, (start, end))]
    for start, spectrum in replaced:
        db.execute(f"DELETE FROM {minute} AND start = ?", (*series, time, start))
        db.execute("DELETE FROM spectra WHERE id = ?", (spectrum,))
    return bool(replaced) or not any(_holds((start, end), span) for start, end, _ in parts)


def stored_series(query: Query, where: Filter) -> dict[Series, tuple[float, float]]:
    """Each series that the filter lets through, with the whole hours that it spans, cut to the filter's period."""
    condition, values = where.stretch_sql(overlapping=True)
    rows = query(
        f"SELECT sensor, channel, clock, calibrated, min(time), max(time) + {HOUR_S} FROM"
        f" (SELECT sensor, channel, clock, calibrated, time, {HOUR_S} AS duration_s FROM spectrum_hours) p"
        f" WHERE {condition} GROUP BY 1, 2, 3, 4",
        values,
    )
    since, until = where.span
    return {
        Series(row[0], row[1], bool(row[2]), bool(row[3])): (max(row[4], since), min(row[5], until)) for row in rows
    }


def minute_spectra(query: Query, series: Series, since: float, until: float) -> Levels:
    """The hybrid millidecade densities of the minutes that begin in a period. A day of them takes about 13 MB."""
    rows = _period(query, "millidecades", "spectrum_minutes JOIN spectra ON id = spectrum", series, since, until)
    return _whole_minutes(_levels(rows, _unpacked))


def minute_decidecades(query: Query, series: Series, since: float, until: float) -> Levels:
    """The same minutes' decidecade levels."""
    rows = _period(query, "decidecades", "spectrum_minutes", series, since, until)
    return _whole_minutes(_levels(rows, _plain))


def hour_spectra(query: Query, series: Series, since: float, until: float) -> Levels:
    """The mean densities of the hours that begin in a period."""
    rows = _period(query, "millidecades", "spectrum_hours", series, since, until)
    return _levels(rows, _unpacked)


def periods(since: float, until: float, step_s: float) -> Iterator[tuple[float, float]]:
    """A period, cut at each multiple of `step_s`."""
    for number in range(math.floor(since / step_s), math.ceil(until / step_s)):
        yield max(number * step_s, since), min((number + 1) * step_s, until)


def recorded_periods(
    query: Query, series: Series, since: float, until: float, step_s: float
) -> Iterator[tuple[float, float]]:
    """Those of the `periods` in which a stored minute begins. The empty ones cost nothing, however many they are."""
    sql = f"SELECT min(time) FROM spectrum_minutes WHERE {OF_SERIES} AND time >= ?"
    while (time := next(query(sql, (*series, since)))[0]) is not None and time < until:
        start = time // step_s * step_s
        yield max(start, since), min(start + step_s, until)
        since = start + step_s


def means(levels: Levels, step_s: float) -> Levels:
    """The mean power in each multiple of `step_s`, by effort. The flag is the worst of those that had any effort."""
    if not len(levels.time):
        return levels
    steps, firsts = np.unique(levels.time // step_s, return_index=True)
    effort_s = np.add.reduceat(levels.effort_s, firsts)
    weights = np.isfinite(levels.level_db) * levels.effort_s[:, None].astype(np.float32)
    energy = np.add.reduceat(np.nan_to_num(from_db(levels.level_db)) * weights, firsts)
    power = energy / np.maximum(np.add.reduceat(weights, firsts), 1e-9)
    worst = np.maximum.reduceat(levels.flag, firsts)
    worst_heard = np.maximum.reduceat(levels.flag * (levels.effort_s > 0), firsts)
    return Levels(steps * step_s, effort_s, np.where(effort_s > 0, worst_heard, worst), to_db(power).astype(np.float32))


def _whole_minutes(parts: Levels) -> Levels:
    if not (np.diff(parts.time) == 0).any():
        return parts
    merged = means(parts, MINUTE_S)
    return merged._replace(effort_s=np.minimum(merged.effort_s, MINUTE_S))  # where two files overlap


def _holds(outer: tuple[float, float], inner: tuple[float, float]) -> bool:
    """To within a half second, since sound that is read again with other files may be cut on another grid."""
    return outer[0] < inner[0] + 2 * EARLY_S and inner[1] < outer[1] + 2 * EARLY_S


def _period(
    query: Query, column: str, table: str, series: Series, since: float, until: float
) -> Sequence[Sequence[Any]]:
    sql = f"SELECT time, effort_s, flag, {column} FROM {table} WHERE {OF_SERIES} AND time >= ? AND time < ?"
    return list(query(f"{sql} ORDER BY time", (*series, since, until)))


def _levels(rows: Sequence[Sequence[Any]], unpack: Callable[[list[bytes]], Iterable[NDArray[np.int16]]]) -> Levels:
    """A lower sample rate has fewer bands, and the rest of its row is NaN."""
    time, effort_s, flag, blobs = zip(*rows, strict=True) if rows else ((), (), (), ())
    runs = list(unpack(list(blobs)))
    level_db = np.full((len(rows), max((run.shape[1] for run in runs), default=0)), np.nan, np.float32)
    for first, run in zip(np.cumsum([0, *map(len, runs)]), runs, strict=False):
        own = level_db[first : first + len(run), : run.shape[1]]
        np.divide(run, np.float32(STEPS_A_DB), out=own, where=run != MISSING)
    return Levels(np.array(time, float), np.array(effort_s, float), np.array(flag, np.int8), level_db)


def _tenths(level_db: NDArray[np.floating]) -> NDArray[np.int16]:
    return np.where(np.isfinite(level_db), np.rint(level_db * STEPS_A_DB), MISSING).astype("<i2")


def _plain(blobs: Iterable[bytes]) -> Iterator[NDArray[np.int16]]:
    """Each run of rows of one length, as (rows, values)."""
    for length, run in groupby(blobs, len):
        yield np.frombuffer(b"".join(run), "<i2").reshape(-1, length // 2)


def _packed(level_db: NDArray[np.floating]) -> bytes:
    """Neighbouring bands differ little. So their differences, low bytes first, compress to a quarter."""
    differences = np.diff(_tenths(level_db), prepend=np.int16(0))
    zigzag = ((differences << 1) ^ (differences >> 15)).astype("<i2")
    return zlib.compress(zigzag.view(np.uint8).reshape(-1, 2).T.tobytes(), 1)


def _unpacked(blobs: Iterable[bytes]) -> Iterator[NDArray[np.int16]]:
    for run in _plain(map(zlib.decompress, blobs)):
        low, high = run.view(np.uint8).reshape(len(run), 2, -1).astype(np.uint16).swapaxes(0, 1)
        zigzag = low | high << 8
        yield np.cumsum((zigzag >> 1) ^ -(zigzag & 1), 1, np.uint16).view(np.int16)
