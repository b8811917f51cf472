"""A store's spectra, in the shapes that the Soundscape view and the report draw."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.console.views import MOST_CHANNELS, encoded_rows
from wakeline.nodes.store import Fields, Filter, Store, soundscape
from wakeline.nodes.store.filter import REVIEWED
from wakeline.nodes.store.spectra import HOW_TO_MAKE_SPECTRA, MINUTE_S, OF_SERIES, Series, stored_series
from wakeline.numerics.decades import Values, nominal_hz

# About one for each pixel of a wide page.
COLUMNS = 1000
# The colours span the levels between these percentiles, and at least `LEAST_SPAN_DB`.
COLOUR_PERCENTILES, LEAST_SPAN_DB = (2, 99.8), 20
NO_SPECTRA_HERE = "This store has no spectra of this channel and period."
NO_SPECTRA_AT_ALL = f"This store has no spectra. {HOW_TO_MAKE_SPECTRA}."


class Period(NamedTuple):
    series: Series
    since: float
    until: float


class Shaded(NamedTuple):
    """A long-term spectrogram, ready to be coloured."""

    since: float
    step_s: float
    low_hz: float
    high_hz: float
    low_db: float
    high_db: float
    shades: NDArray[np.uint8]
    """(bands, columns), highest band first: 1 at `low_db`, 255 at `high_db`, and 0 where nothing was recorded."""
    passages: list[str | None]
    """For each column, the id of the passage in it that was loudest over its background."""


def periods_with_spectra(store: Store, where: Filter) -> list[Period]:
    """Each series that has spectra in the filter's period. An end that the filter leaves open is the series' own."""
    minutes = f"FROM spectrum_minutes WHERE {OF_SERIES}"
    periods = []
    for series in list(stored_series(store.query, where))[:MOST_CHANNELS]:
        first, last = (next(store.query(f"SELECT {end}(time) {minutes}", series))[0] for end in ("min", "max"))
        since = first if where.since is None else where.since
        until = last + MINUTE_S if where.until is None else where.until
        if since < until:
            periods.append(Period(series, since, until))
    return periods


def shaded(store: Store, period: Period, columns: int) -> Shaded | None:
    """None where the period has no level at all."""
    found = soundscape.long_term(store, *period, columns)
    known = np.isfinite(found.level_db)
    if not known.any():
        return None
    low_db, high_db = np.percentile(found.level_db[known], COLOUR_PERCENTILES).round().tolist()
    high_db = max(high_db, low_db + LEAST_SPAN_DB)
    shades = np.where(known, 1 + 254 * np.clip((found.level_db - low_db) / (high_db - low_db), 0, 1), 0)
    loudest = _loudest(store, period.series, found.since, found.step_s, len(shades))
    band_hz = float(found.edges_hz[0]), float(found.edges_hz[-1])
    return Shaded(found.since, found.step_s, *band_hz, low_db, high_db, shades.T[::-1].astype(np.uint8), loudest)


def _loudest(store: Store, series: Series, since: float, step_s: float, columns: int) -> list[str | None]:
    where = Filter(sensor=series.sensor, channel=series.channel, clock=series.clock, standing=True)
    condition, values = replace(where, since=since, until=since + columns * step_s).sql(overlapping=True)
    sql = f"SELECT p.id, p.time, p.duration_s FROM {REVIEWED} WHERE {condition} ORDER BY p.excess_db"
    ids: list[str | None] = [None] * columns
    for id, time, duration_s in store.query(sql, values):
        first = max(math.floor((time - since) / step_s), 0)
        stop = min(math.ceil((time + duration_s - since) / step_s), columns)
        ids[first:stop] = [id] * (stop - first)  # the loudest comes last, and so stays
    return ids


def spectrogram_view(store: Store, where: Filter, calibrated: bool | None) -> Fields:
    """All `series`, the one `chosen`, its `period` and its long-term `picture`. With no spectra there is a `cause`."""
    every = list(stored_series(store.query, Filter()))[:MOST_CHANNELS]
    view: Fields = {"series": [series._asdict() for series in every], "chosen": None, "picture": None}
    if (period := _chosen(store, where, calibrated)) is None:
        return view | {"cause": NO_SPECTRA_HERE if every else NO_SPECTRA_AT_ALL}
    if picture := shaded(store, period, COLUMNS):
        view["picture"] = picture._asdict() | {"shades": encoded_rows(picture.shades)}
    chosen = period.series._asdict() | {"unit": period.series.unit, "density_unit": period.series.density_unit}
    return view | {"chosen": chosen, "period": [period.since, period.until]}


def statistics_view(store: Store, where: Filter, calibrated: bool | None) -> Fields:
    """The percentile spectra of the minutes with a `vessel` and the `free` ones, and the vessels' `share` by band."""
    if (period := _chosen(store, where, calibrated)) is None:
        return {}
    view: Fields = {"percentiles": soundscape.PERCENTILES}
    for name, kind in zip(("vessel", "free"), soundscape.percentiles(store, *period), strict=True):
        view[name] = {"minutes": kind.minutes, "hz": kind.hz.round(2).tolist(), "level_db": _listed(kind.level_db, 1)}
    share = soundscape.vessel_share(store, *period)
    bands = {"hz": list(map(nominal_hz, share.hz)), "energy_share": _listed(share.energy_share, 4)}
    times = {"effort_s": share.effort_s, "time_share": share.time_share if share.effort_s else None}
    return view | {"share": times | bands | {"excess_db": _listed(share.excess_db, 1)}}


def _chosen(store: Store, where: Filter, calibrated: bool | None) -> Period | None:
    return next(
        (one for one in periods_with_spectra(store, where) if calibrated in (None, one.series.calibrated)), None
    )


def _listed(values: Values, digits: int) -> object:
    return np.where(np.isfinite(values), values.astype(float).round(digits), np.array(None)).tolist()
