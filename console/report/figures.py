"""The report's numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from itertools import chain

import numpy as np

from wakeline.console.views import listened_s
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.nodes.store.filter import REVIEWED, STANDING
from wakeline.nodes.store.presence import Floats, presence
from wakeline.nodes.store.rows import LEVEL_BANDS

HOUR_S, DAY_S = 3600, 86400
# Up to this many days, a report counts by the hour; past `MOST_BARS` days, by whole weeks.
SHORT_DAYS = 2
MOST_BARS = 400
NOTABLE = 6


@dataclass(frozen=True)
class Traffic:
    """Sums over all channels that have a clock. `bars` and `hours` have the rows of `PASSAGES` to `PRESENT`."""

    first: datetime
    """The local time at which the first bar begins."""
    bar: timedelta
    bars: Floats
    hours: Floats
    """(3, 24): by the local hour of day."""
    channels: int


PASSAGES, EFFORT, PRESENT = range(3)


def traffic(store: Store, where: Filter, zone: tzinfo) -> tuple[Traffic | None, dict[tuple[str, int], Fields]]:
    """Passages and effort through time, where anything has a clock, and each channel's own totals."""
    # Some zones lie a half or three quarters of an hour from UTC.
    odd = any(
        (datetime(2000 + year, 1, 1, tzinfo=zone).utcoffset() or timedelta()).seconds % HOUR_S for year in (0, 25)
    )
    timed = store.presence(replace(where, clock=True), HOUR_S // 4 if odd else HOUR_S)
    efforts = listened_s(store, where)
    channels = {key: {"effort_s": effort_s, "passages": 0, "present_s": 0.0} for key, effort_s in efforts.items()}
    sums_of_timed = (((one.sensor, one.channel), int(one.passages.sum()), one.present_s.sum()) for one in timed)
    for key, passages, present_s in chain(sums_of_timed, _untimed(store, replace(where, clock=False))):
        totals = channels.setdefault(key, {"effort_s": 0.0, "passages": 0, "present_s": 0.0})
        totals["passages"] += passages
        totals["present_s"] += present_s
    if not timed:
        return None, channels
    values = np.hstack([[one.passages, one.effort_s, one.present_s] for one in timed])
    used = values.any(axis=0)
    if not used.any():
        return None, channels
    times, step = np.unique(np.concatenate([one.time for one in timed])[used], return_inverse=True)
    offsets = [(datetime.fromtimestamp(time, zone).utcoffset() or timedelta()).total_seconds() for time in times]
    local = (times + offsets)[step]
    first = local.min() // DAY_S * DAY_S
    days = int(local.max() - first) // DAY_S + 1
    weeks = -(-days // (7 * MOST_BARS))
    bar_s = HOUR_S if days <= SHORT_DAYS else DAY_S if days <= MOST_BARS else weeks * 7 * DAY_S

    def sums(places: Floats, count: int) -> Floats:
        return np.array([np.bincount(places.astype(int), row, count) for row in values[:, used]], float)

    bars, hours = sums((local - first) // bar_s, days * DAY_S // bar_s), sums(local // HOUR_S % 24, 24)
    begins = datetime(1970, 1, 1) + timedelta(seconds=first)
    return Traffic(begins, timedelta(seconds=bar_s), bars, hours, len(timed)), channels


def _untimed(store: Store, where: Filter) -> Iterator[tuple[tuple[str, int], int, float]]:
    """Each channel's passages and time with a vessel. Laid end to end, thousands of recordings take one sum."""
    condition, values = where.sql()
    heard = store.query(
        f"SELECT p.sensor, p.channel, p.time, p.duration_s FROM {REVIEWED} WHERE {STANDING} AND {condition}", values
    )
    listened = ((one["sensor"], one["channel"], one["time"], one["duration_s"]) for one in store.effort(where))
    since, until = max(where.span[0], 0), where.span[1]
    numbers: dict[tuple[str, int], int] = {}
    sides = [
        [
            (numbers.setdefault((sensor, channel), len(numbers)), max(time, since), min(time + duration_s, until))
            for sensor, channel, time, duration_s in side
        ]
        for side in (listened, heard)
    ]
    if numbers:
        room_s = max(end for _, _, end in chain(*sides)) // 1 + 1
        laid = ((("", 0, n * room_s + begin, n * room_s + end) for n, begin, end in side) for side in sides)
        (found,) = presence(next(laid), next(laid), room_s)
        yield from zip(numbers, found.passages.tolist(), found.present_s.tolist(), strict=True)


def levels(store: Store, where: Filter, step_s: float, most: int) -> list[Fields]:
    """For the first `most` channels and units: `time` (steps,), `db` (bands, steps) or NaN, and `mean_db` (bands,)."""
    groups: dict[tuple[str, int, bool, str], list[list[float]]] = {}
    clocks = (True, False) if where.clock is None else (where.clock,)
    for row in chain.from_iterable(store.levels(replace(where, clock=clock), step_s) for clock in clocks):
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
    reasons = [
        ("The loudest over its background", "excess_db", where),
        ("The loudest without AIS", "excess_db", replace(where, ais="none") if where.ais is None else where),
        ("The longest", "duration_s", where),
        ("The clearest", "score", where),
    ]
    chosen: dict[str, tuple[str, Fields]] = {}
    for reason, sort, among in reasons:
        ranked = [one for one in store.passages(among, sort=sort, descending=True, limit=NOTABLE) if one.get(sort)]
        if ranked and (among.ais == "none" or "AIS" not in reason):
            chosen.setdefault(ranked[0]["id"], (reason, ranked[0]))
    for passage in ranked:
        chosen.setdefault(passage["id"], ("Among the clearest", passage))
    return list(chosen.values())[:NOTABLE]
