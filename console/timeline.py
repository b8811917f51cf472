"""History's timeline: passages and effort in even steps of time."""

import math
from dataclasses import replace
from datetime import UTC, tzinfo

import numpy as np
from numpy.typing import NDArray

from wakeline.console.local_time import utc_offset_s
from wakeline.console.views import listened_s
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.nodes.store.filter import COUNTED, REVIEWED

# A timeline has at most this many steps, of the shortest round length that allows it.
MOST_STEPS = 400
STEPS_S = (5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)


def timeline(store: Store, where: Filter, offset: int, limit: int, zone: tzinfo = UTC) -> Fields:
    """Passages begun in each step, and for a page of channels the effort and the time with a vessel.

    The channels that listened in the period come first. Steps are round in `zone`, as it is when the period begins.
    """
    channels = [
        channel
        for channel in store.channels()
        if where.sensor in (None, channel["sensor"]) and where.channel in (None, channel["channel"])
    ]
    clock = (where.omits_undated or any(one["clock"] for one in channels)) if where.clock is None else where.clock
    channels = [channel for channel in channels if channel["clock"] == clock]
    since = min((channel["since"] for channel in channels), default=0) if where.since is None else where.since
    until = max((channel["until"] for channel in channels), default=0) if where.until is None else where.until
    page = {"clock": clock, "offset": offset, "limit": limit}
    if not channels or until <= since:
        return page | {"step_s": None, "time": [], "passages": [], "total": 0, "channels": []}
    least_s = (until - since) / MOST_STEPS
    step_s = next((step for step in STEPS_S if step >= least_s), math.ceil(least_s / STEPS_S[-1]) * STEPS_S[-1])
    first = since - (since + utc_offset_s(since, zone) * clock) % step_s
    time = round(first) + step_s * np.arange(math.ceil((until - first) / step_s))
    where = replace(where.vessels(), clock=clock, since=since, until=until)
    listened = listened_s(store, where)
    channels.sort(key=lambda channel: (channel["sensor"], channel["channel"]) not in listened)
    return page | {
        "step_s": step_s,
        "since": since,
        "until": until,
        "time": time.tolist(),
        "passages": _begun(store, where, time, step_s),
        "total": len(channels),
        "channels": [
            _lane(store, replace(where, sensor=channel["sensor"], channel=channel["channel"]), time, step_s)
            for channel in channels[offset : offset + limit]
        ],
    }


def _begun(store: Store, where: Filter, time: NDArray[np.int_], step_s: int) -> list[int]:
    condition, values = where.sql()
    sql = f"SELECT CAST((p.time - ?) / ? AS INTEGER), count(*) FROM {REVIEWED} WHERE {COUNTED} AND {condition}"
    counted = store.query(f"{sql} GROUP BY 1", [float(time[0]), step_s, *values])
    counts = {row[0]: row[1] for row in counted}
    return [counts.get(step, 0) for step in range(len(time))]


def _lane(store: Store, where: Filter, time: NDArray[np.int_], step_s: int) -> Fields:
    sums = np.zeros((2, len(time)))
    for found in store.presence(where, step_s, origin=float(time[0])):
        steps = np.rint((found.time - time[0]) / step_s).astype(int)
        within = (steps >= 0) & (steps < len(time))
        sums[:, steps[within]] = found.effort_s[within], found.present_s[within]
    return {
        "sensor": where.sensor,
        "channel": where.channel,
        "effort_s": sums[0].tolist(),
        "present_s": sums[1].tolist(),
    }
