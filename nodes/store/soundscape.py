"""What the stored spectra say: a long-term spectrogram, percentile spectra, and the vessels' share of the noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.times import iso_utc
from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.presence import covered_s
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.rows import Table
from wakeline.nodes.store.spectra import (
    DAY_S,
    HOUR_S,
    HOW_TO_MAKE_SPECTRA,
    MINUTE_S,
    OF_SERIES,
    Series,
    hour_spectra,
    means,
    minute_decidecades,
    minute_spectra,
    periods,
    recorded_periods,
    stored_series,
)
from wakeline.numerics.decades import Values, decidecades, from_db, millidecades, nominal_hz, to_db
from wakeline.pipeline.errors import InputError

# Pictures begin where hydrophones do, and have this many bands a decade.
LOWEST_HZ, ROWS_A_DECADE = 10, 80
# A picture's columns are whole numbers of minutes up to here, and whole numbers of hours past it.
LONGEST_IN_MINUTES_S = 10 * 60
PERCENTILES = (5, 25, 50, 75, 95)
# Percentiles of a long period rest on this many minutes of each kind, evenly spread: good to about a percentile point.
MOST_MINUTES = 1500


class LongTerm(NamedTuple):
    """A long-term spectrogram."""

    since: float
    step_s: float
    edges_hz: Values
    """(bands + 1,), even in log frequency."""
    level_db: NDArray[np.float32]
    """(columns, bands): the mean power density, NaN where nothing was recorded."""


class Percentiles(NamedTuple):
    """The spread of one kind of minute."""

    minutes: int
    hz: Values
    level_db: Values
    """(`PERCENTILES`, bands): the density that so many in a hundred stay under."""


class VesselShare(NamedTuple):
    """One period. The arrays are (decidecades,), and NaN where they are not known."""

    effort_s: float
    time_share: float
    """Of the effort, how much lies within passages."""
    hz: Values
    energy_share: Values
    level_db: Values
    vessel_db: Values
    """Of the minutes that a passage touches."""
    free_db: Values
    """Of the others."""

    @property
    def excess_db(self) -> Values:
        """How much louder the minutes with a vessel are."""
        return self.vessel_db - self.free_db


def series_with_spectra(store: Store, where: Filter) -> dict[Series, tuple[float, float]]:
    """As `stored_series`, but a store with no spectra at all raises, and says which option makes them."""
    if not store.has_spectra():
        raise InputError(f"it has no spectra. {HOW_TO_MAKE_SPECTRA}", place=store.folder)
    return stored_series(store.query, where)


def long_term(store: Store, series: Series, since: float, until: float, columns: int = 1000) -> LongTerm:
    """A period in at most about `columns` even steps, each a whole number of minutes or hours."""
    in_hours = (until - since) / columns > LONGEST_IN_MINUTES_S
    unit_s, read = (HOUR_S, hour_spectra) if in_hours else (MINUTE_S, minute_spectra)
    step_s = max(np.ceil((until - since) / columns / unit_s), 1) * unit_s
    since, count = since // step_s * step_s, int(np.ceil(until / step_s) - since // step_s)
    # A few hundred rows are read at a time, so that memory stays flat.
    chunks = periods(since, since + count * step_s, step_s * np.ceil(256 * unit_s / step_s))
    parts = [means(read(store.query, series, *chunk), step_s) for chunk in chunks]
    parts = [part._replace(level_db=_coarser(part.level_db)) for part in parts if len(part.time)]
    level_db = np.full((count, max((part.level_db.shape[1] for part in parts), default=0)), np.nan, np.float32)
    for part in parts:
        level_db[np.rint((part.time - since) / step_s).astype(int), : part.level_db.shape[1]] = part.level_db
    return LongTerm(since, float(step_s), _row_edges_hz(level_db.shape[1]), level_db)


def percentiles(store: Store, series: Series, since: float, until: float) -> tuple[Percentiles, Percentiles]:
    """Of the minutes that a passage touches, and of the others."""
    sql = f"SELECT DISTINCT time FROM spectrum_minutes WHERE {OF_SERIES}"
    rows = store.query(f"{sql} AND time >= ? AND time < ? AND effort_s > 0 ORDER BY time", (*series, since, until))
    times = np.fromiter((time for (time,) in rows), float)
    touched = _vessel_shares(store, series, times) > 0
    return _percentiles(store, series, times[touched]), _percentiles(store, series, times[~touched])


def vessel_share(store: Store, series: Series, since: float, until: float) -> VesselShare:
    """The share of a period's time and of each band's energy that falls within passages.

    Where a passage covers part of a minute, the rest of the minute is taken to be as loud as the period's median
    vessel-free minute, or as the whole minute if that is quieter.
    """
    spans = recorded_periods(store.query, series, since, until, 10 * DAY_S)
    chunks = (minute_decidecades(store.query, series, *span) for span in spans)
    parts = [(part, _vessel_shares(store, series, part.time)) for part in chunks]
    bands = max((part.level_db.shape[1] for part, _ in parts), default=0)
    usual = _usual_power([part.level_db[(shares == 0) & (part.effort_s > 0)] for part, shares in parts], bands)
    # Both are (2, bands): for the minutes that a passage touches, and for the others.
    energy, known_s = np.zeros((2, 2, bands))
    within, effort_s, present_s = np.zeros(bands), 0.0, 0.0
    for part, shares in parts:
        own_bands, power = slice(part.level_db.shape[1]), np.nan_to_num(from_db(part.level_db))
        kinds_s = np.array([shares > 0, shares <= 0]) * part.effort_s
        energy[:, own_bands] += kinds_s @ power
        known_s[:, own_bands] += kinds_s @ (power > 0)
        outside_passages = (1 - shares[:, None]) * np.fmin(power, usual[own_bands])
        within[own_bands] += kinds_s[0] @ (power - outside_passages)
        effort_s += part.effort_s.sum()
        present_s += np.minimum(shares * MINUTE_S, part.effort_s).sum()
    with np.errstate(invalid="ignore"):
        return VesselShare(
            float(effort_s),
            float(np.divide(present_s, effort_s)),
            decidecades(bands).hz,
            within / energy.sum(0),
            to_db(energy.sum(0) / known_s.sum(0)),
            *to_db(energy / known_s),
        )


def _usual_power(free_db: list[NDArray[np.float32]], bands: int) -> Values:
    """(bands,): the median of vessel-free minutes, NaN where there are none."""
    every = sum(map(len, free_db)) // (10 * MOST_MINUTES) + 1
    rows = [part[::every] for part in free_db if len(part) and part.shape[1] == bands]
    return from_db(np.median(np.concatenate(rows), 0)) if rows else np.full(bands, np.nan)


def decidecade_table(store: Store, where: Filter) -> Table:
    """A row for each channel and minute, with a column for each decidecade band."""
    found = series_with_spectra(store, where)
    longest = next(store.query("SELECT max(length(decidecades)) / 2 FROM spectrum_minutes"))[0]
    bands = [f"band_{nominal_hz(hz):g}_db" for hz in decidecades(longest).hz]

    def rows() -> Iterator[Sequence[object]]:
        for series, span in found.items():
            for day in recorded_periods(store.query, series, *span, DAY_S):
                minutes = minute_decidecades(store.query, series, *day)
                for time, effort_s, flag, levels_db in zip(*(part.tolist() for part in minutes), strict=True):
                    cells = [*_cells(levels_db, 1), *[None] * (longest - len(levels_db))]
                    yield *_place(series, time), effort_s, flag, series.unit, *cells

    return ("sensor", "channel", "start", "offset_s", "effort_s", "quality_flag", "unit", *bands), rows()


def share_table(store: Store, where: Filter, step_s: float = DAY_S) -> Table:
    """A row for each channel, UTC step and decidecade band."""
    found = series_with_spectra(store, where)

    def rows() -> Iterator[Sequence[object]]:
        for series, span in found.items():
            for since, until in recorded_periods(store.query, series, *span, step_s):
                share = vessel_share(store, series, since, until)
                if not share.effort_s:
                    continue
                period = *_place(series, since // step_s * step_s), share.effort_s, round(share.time_share, 4)
                levels_db = np.array([share.level_db, share.vessel_db, share.free_db, share.excess_db]).T
                for hz, energy, band_db in zip(share.hz, _cells(share.energy_share, 4), levels_db, strict=True):
                    yield *period, nominal_hz(hz), energy, *_cells(band_db, 1), series.unit

    period = ("sensor", "channel", "start", "offset_s", "effort_s", "time_share")
    return (*period, "band_hz", "energy_share", "level_db", "vessel_db", "free_db", "excess_db", "unit"), rows()


def _place(series: Series, time: float) -> tuple[object, ...]:
    return series.sensor, series.channel, *((iso_utc(time), None) if series.clock else (None, time))


def _cells(values: Sequence[float] | Values, digits: int) -> list[float | None]:
    return [None if math.isnan(value) else round(float(value), digits) for value in values]


def _vessel_shares(store: Store, series: Series, times: Values) -> Values:
    """How much of each minute lies within passages that no person has rejected."""
    if not len(times):
        return np.zeros(0)
    where = Filter(sensor=series.sensor, channel=series.channel, clock=series.clock)
    heard, continued = store.stretches_heard(replace(where, since=times[0], until=times[-1] + MINUTE_S).vessels())
    spans = np.reshape([row[2:] for row in (*heard, *continued)], (-1, 2))
    edges = np.column_stack([times, times + MINUTE_S]).ravel()
    return np.asarray(covered_s(spans, edges)[::2].round(3) / MINUTE_S)


def _percentiles(store: Store, series: Series, times: Values) -> Percentiles:
    chosen = times[np.linspace(0, len(times) - 1, min(len(times), MOST_MINUTES)).round().astype(int)]
    rows = [minute_spectra(store.query, series, time, time + MINUTE_S).level_db[0] for time in chosen.tolist()]
    hz = millidecades(min(map(len, rows), default=0)).hz
    level_db = np.array([row[: len(hz)] for row in rows]).reshape(len(rows), len(hz))
    found = np.percentile(level_db, PERCENTILES, 0) if rows else np.empty((len(PERCENTILES), 0))
    return Percentiles(len(times), hz[hz >= LOWEST_HZ], found[:, hz >= LOWEST_HZ])


def _row_edges_hz(rows: int) -> Values:
    return np.asarray(LOWEST_HZ * 10 ** (np.arange(rows + 1) / ROWS_A_DECADE))


def _coarser(level_db: NDArray[np.float32]) -> NDArray[np.float32]:
    """(steps, millidecades) as (steps, a picture's bands). A band narrower than 1 Hz takes the bin where it begins."""
    edges_hz = millidecades(level_db.shape[1]).edges_hz
    rows = int(ROWS_A_DECADE * np.log10(edges_hz[-1] / LOWEST_HZ))
    firsts = np.minimum(edges_hz.searchsorted(_row_edges_hz(rows), "right") - 1, level_db.shape[1] - 1)
    power = np.add.reduceat(from_db(level_db), firsts, 1)[:, :-1] / np.maximum(np.diff(firsts), 1)
    return to_db(power).astype(np.float32)
