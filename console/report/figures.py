"""The report's numbers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from itertools import chain

import numpy as np

from wakeline.console.local_time import LAST_DAY, utc_offset_s
from wakeline.console.views import listened_s
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.nodes.store.presence import presence
from wakeline.nodes.store.rows import LEVEL_BANDS, Row
from wakeline.nodes.store.spectra import DAY_S, HOUR_S
from wakeline.numerics.decades import Values
from wakeline.pipeline.messages import CLOCKLESS_S

# Up to this many days, a report counts by the hour; past `MOST_BARS` days, by whole weeks.
SHORT_DAYS = 2
MOST_BARS = 400
NOTABLE = 6
MOST_WARNINGS = 10


@dataclass(frozen=True)
class Traffic:
    """Sums over all channels that have a clock. `bars` and `hours` have the rows of `PASSAGES` to `PRESENT`."""

    first: datetime
    """The local time at which the first bar begins."""
    bar: timedelta
    bars: Values
    hours: Values
    """(3, 24): by the local hour of day."""
    channels: int


PASSAGES, EFFORT, PRESENT = range(3)


def traffic(store: Store, where: Filter, zone: tzinfo) -> tuple[Traffic | None, dict[tuple[str, int], Fields]]:
    """Passages and effort through time, where anything has a clock, and each channel's own totals."""
    # Some zones lie a half or three quarters of an hour from UTC.
    odd = any(utc_offset_s(datetime(year, 1, 1, tzinfo=zone).timestamp(), zone) % HOUR_S for year in (2000, 2025))
    dated, undated = (clock in _clocks(where) for clock in (True, False))
    timed = store.presence(replace(where, clock=True), HOUR_S // 4 if odd else HOUR_S) if dated else []
    efforts = listened_s(store, where)
    channels = {key: {"effort_s": effort_s, "passages": 0, "present_s": 0.0} for key, effort_s in efforts.items()}
    sums_of_timed = (((one.sensor, one.channel), int(one.passages.sum()), one.present_s.sum()) for one in timed)
    sums_of_untimed = _untimed(store, replace(where, clock=False)) if undated else ()
    for key, passages, present_s in chain(sums_of_timed, sums_of_untimed):
        totals = channels.setdefault(key, {"effort_s": 0.0, "passages": 0, "present_s": 0.0})
        totals["passages"] += passages
        totals["present_s"] += present_s
    values = np.hstack([np.zeros((3, 0)), *([one.passages, one.effort_s, one.present_s] for one in timed)])
    used = values.any(axis=0)
    if not used.any():
        return None, channels
    times, step = np.unique(np.concatenate([one.time for one in timed])[used], return_inverse=True)
    local = (times + [utc_offset_s(time, zone) for time in times])[step]
    first, bar_s, count = _bars(local.min(), local.max(), where, zone)

    def sums(places: Values, count: int) -> Values:
        return np.array([np.bincount(places.astype(int), row, count) for row in values[:, used]], float)

    bars, hours = sums((local - first) // bar_s, count), sums(local // HOUR_S % 24, 24)
    begins = datetime(1970, 1, 1) + timedelta(seconds=first)
    return Traffic(begins, timedelta(seconds=bar_s), bars, hours, len(timed)), channels


def _clocks(where: Filter) -> tuple[bool, ...]:
    """Whether the filter takes dated recordings, undated ones or both."""
    if where.clock is None:
        return (True,) if where.omits_undated else (True, False)
    return (where.clock,)


def _bars(earliest: float, latest: float, where: Filter, zone: tzinfo) -> tuple[float, int, int]:
    """The first bar's start in local seconds, a bar's length, and their number.

    They cover the period asked for, listened to or not. Where it is open, they reach to the end of a day with data.
    """
    begin, end = earliest // DAY_S * DAY_S, (latest // DAY_S + 1) * DAY_S
    if where.since is not None:
        begin = min(earliest, where.since + utc_offset_s(where.since, zone))
    if where.until is not None:
        end = max(latest + 1, min(where.until, LAST_DAY) + utc_offset_s(where.until, zone))
    days = math.ceil(end / DAY_S) - int(begin // DAY_S)
    weeks = math.ceil(days / (7 * MOST_BARS))
    bar_s = HOUR_S if days <= SHORT_DAYS else DAY_S if days <= MOST_BARS else weeks * 7 * DAY_S
    first = begin - begin % min(bar_s, DAY_S)
    return first, bar_s, math.ceil((end - first) / bar_s)


def _untimed(store: Store, where: Filter) -> Iterator[tuple[tuple[str, int], int, float]]:
    """Each undated channel's passages and time with a vessel.

    There may be thousands of such recordings. So each becomes one step of a single channel, and one call sums them all.
    """
    listened = [
        (one["sensor"], one["channel"], one["time"], one["time"] + one["duration_s"]) for one in store.effort(where)
    ]
    heard, continued = store.stretches_heard(where.vessels())
    stretches = [*listened, *heard, *continued]
    numbers = {channel: number for number, channel in enumerate(dict.fromkeys(row[:2] for row in stretches))}
    if not numbers:
        return
    since, until = max(where.span[0], 0), where.span[1]
    step_s = max(end for *_, end in stretches) // 1 + 1

    def end_to_end(rows: Iterable[Row]) -> Iterator[Row]:
        for sensor, channel, begin, end in rows:
            at_s = numbers[sensor, channel] * step_s
            yield "", 0, at_s + max(begin, since), at_s + min(end, until)

    begun = [row for row in heard if row[2] >= since]
    continued += [row for row in heard if row[2] < since]
    (found,) = presence(end_to_end(listened), end_to_end(begun), step_s, continued=end_to_end(continued))
    yield from zip(numbers, found.passages.tolist(), found.present_s.tolist(), strict=True)


def levels(store: Store, where: Filter, step_s: float, most: int) -> list[Fields]:
    """For the first `most` channels and units: `time` (steps,), `db` (bands, steps) or NaN, and `mean_db` (bands,)."""
    groups: dict[tuple[str, int, bool, str], list[list[float]]] = {}
    for row in chain.from_iterable(store.levels(replace(where, clock=clock), step_s) for clock in _clocks(where)):
        key = row["sensor"], row["channel"], row["clock"], row["unit"]
        if len(groups) >= most and key[:3] != next(reversed(groups))[:3]:
            break
        groups.setdefault(key, []).append([row[name] for name in ("time", "duration_s", *LEVEL_BANDS)])
    found = []
    for (sensor, channel, clock, unit), rows in groups.items():
        columns = np.array(rows, float).T
        time, db = columns[0], columns[2:]
        weights = np.isfinite(db) * columns[1]
        with np.errstate(invalid="ignore", divide="ignore"):
            mean_db = 10 * np.log10(np.nansum(10 ** (db / 10) * weights, axis=1) / weights.sum(axis=1))
        place = {"sensor": sensor, "channel": channel, "clock": clock, "unit": unit}
        found.append(place | {"time": time, "db": db, "mean_db": mean_db})
    return found


def notable(store: Store, where: Filter) -> list[tuple[str, Fields]]:
    """Up to `NOTABLE` different passages, each with why it is shown."""

    def highest(sort: str, among: Filter = where) -> list[Fields]:
        return [one for one in store.passages(among, sort=sort, descending=True, limit=NOTABLE) if one.get(sort)]

    without_ais = highest("excess_db", replace(where, ais="none")) if where.ais in (None, "none") else []
    clearest = highest("score")
    reasons = {
        "The loudest over its background": highest("excess_db")[:1],
        "The loudest without AIS": without_ais[:1],
        "The longest": highest("duration_s")[:1],
        "The clearest": clearest[:1],
        "Among the clearest": clearest,
    }
    chosen: dict[str, tuple[str, Fields]] = {}
    for reason, passages in reasons.items():
        for passage in passages:
            chosen.setdefault(passage["id"], (reason, passage))
    return list(chosen.values())[:NOTABLE]


def warnings(store: Store, where: Filter) -> list[Fields]:
    """What the period's runs warned of most often: each warning's `place`, `count` and last `text`."""
    since, until = where.span
    rows = store.query(
        "SELECT json_extract(record, '$.place') AS place, json_extract(record, '$.text') AS text, count(*) AS count,"
        " max(time) FROM records WHERE type = 'notice' AND json_extract(record, '$.level') != 'info'"
        " AND time >= ? AND time < ? AND sensor IN ('', coalesce(?, sensor))"
        " GROUP BY place, coalesce(json_extract(record, '$.trouble'), text) ORDER BY count DESC, place LIMIT ?",
        [max(since, CLOCKLESS_S) if where.omits_undated else since, until, where.sensor, MOST_WARNINGS],
    )
    return [dict(row) for row in rows]
