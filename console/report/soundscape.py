"""The report's pictures of the soundscape, and its tables of ships' noise."""

from datetime import tzinfo

import numpy as np

from wakeline.console.report import charts
from wakeline.console.soundscape import Period, periods_with_spectra, shaded
from wakeline.nodes.store import Fields, Filter, Store, ships, soundscape
from wakeline.numerics.decades import nominal_hz

MOST_SERIES = 4
MOST_SHIPS = 20
DRAWN_PERCENTILES = (5, 50, 95)


def soundscapes(store: Store, where: Filter, zone: tzinfo) -> list[Fields]:
    """For the first few series: the `long_term` spectrogram, the `percentiles` and the vessels' `share`."""
    found = []
    for period in periods_with_spectra(store, where)[:MOST_SERIES]:
        kinds = soundscape.percentiles(store, *period)
        if any(kind.minutes for kind in kinds) and (long_term := _long_term(store, period, zone)):
            pictures = {"long_term": long_term, "percentiles": _percentiles(kinds)}
            found.append({"series": period.series, **pictures, "share": _share(store, period)})
    return found


def ship_noise(store: Store, where: Filter) -> Fields | None:
    """How many `passages` and `ships` were measured, the `loudest` ships, and the `groups` by class and speed."""
    passages = list(ships.measured(store, where))
    ranked = ships.by_ship(passages)
    counts = {"passages": len(passages), "ships": len(ranked), "speed_step_kn": ships.SPEED_STEP_KN}
    return counts | {"loudest": ranked[:MOST_SHIPS], "groups": ships.by_class_and_speed(passages)} if passages else None


def _long_term(store: Store, period: Period, zone: tzinfo) -> Fields | None:
    if (picture := shaded(store, period, charts.COLUMNS)) is None:
        return None
    since, until = picture.since, picture.since + picture.step_s * len(picture.passages)
    times = charts.time_ticks(since, until, zone) if period.series.clock else charts.ticks(since, until, 5, " s")
    return {
        "axes": charts.Chart(times, charts.log_ticks(picture.low_hz, picture.high_hz)),
        "uri": charts.shades_uri(np.where(picture.shades, picture.shades / 255, np.nan)),
        "passages": charts.runs(np.array([id is not None for id in picture.passages])),
        "low_db": picture.low_db,
        "high_db": picture.high_db,
    }


def _percentiles(kinds: tuple[soundscape.Percentiles, ...]) -> Fields:
    """Three lines for the minutes with a vessel, and then three for the others."""
    hz = min((kind.hz for kind in kinds if kind.minutes), key=len)
    x = 100 * np.log(hz / hz[0]) / np.log(hz[-1] / hz[0])
    drawn = [soundscape.PERCENTILES.index(percentile) for percentile in DRAWN_PERCENTILES]
    unknown = np.full((len(drawn), len(hz)), np.nan)
    rows = np.vstack([kind.level_db[drawn, : len(hz)] if kind.minutes else unknown for kind in kinds])
    # The highest of the bands under each column, so that a tone stays.
    _, firsts = np.unique((x * charts.COLUMNS / 100).astype(int), return_index=True)
    chart = charts.line_chart(x[firsts], np.fmax.reduceat(rows, firsts, axis=1), charts.log_ticks(hz[0], hz[-1]))
    return {"chart": chart, "vessel_minutes": kinds[0].minutes, "free_minutes": kinds[1].minutes}


def _share(store: Store, period: Period) -> Fields:
    share = soundscape.vessel_share(store, *period)
    labels = [charts.hertz(nominal_hz(hz)) for hz in share.hz]
    percent, unknown = 100 * np.nan_to_num(share.energy_share), np.isnan(share.energy_share)
    return {"chart": charts.bar_chart(percent, labels, unknown, least_top=100), "time_share": share.time_share}
