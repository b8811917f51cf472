"""A store's results, in the shapes that the page draws."""

import base64
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wakeline.console.sound import clip_path
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.nodes.store.filter import REVIEWED, STANDING

MOST_UNDER_WAY = 50
LATEST = 4
MOST_CHANNELS = 2000
# A timeline has at most this many steps, of the shortest round length that allows it.
MOST_STEPS = 400
STEPS_S = (5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)


def under_way(store: Store) -> Fields:
    """The passages and contacts that are open, and the passages that began last among the ended ones."""
    return {
        "passages": list(store.passages(Filter(state="open"), descending=True, limit=MOST_UNDER_WAY)),
        "contacts": list(store.records("contact", under_way=True, descending=True, limit=MOST_UNDER_WAY)),
        "latest": list(store.passages(Filter(state="ended"), descending=True, limit=LATEST)),
    }


def summary(store: Store, where: Filter) -> Fields:
    """The totals of the chosen passages, the effort behind them, and the store's channels."""
    effort_s = sum(listened_s(store, where).values())
    return store.totals(where) | {"effort_s": effort_s, "channels": store.channels()[:MOST_CHANNELS]}


def listened_s(store: Store, where: Filter) -> dict[tuple[str, int], float]:
    """Each channel's effort within the filter's times."""
    found: dict[tuple[str, int], float] = {}
    for stretch in store.effort(where):
        key = stretch["sensor"], stretch["channel"]
        found[key] = found.get(key, 0) + stretch["duration_s"]
    return found


def timeline(store: Store, where: Filter, offset: int, limit: int) -> Fields:
    """Passages begun in even steps of time, and for a page of channels the effort and the time with a vessel."""
    channels = [
        channel
        for channel in store.channels()
        if where.sensor in (None, channel["sensor"]) and where.channel in (None, channel["channel"])
    ]
    clock = any(channel["clock"] for channel in channels) if where.clock is None else where.clock
    channels = [channel for channel in channels if channel["clock"] == clock]
    since = min((channel["since"] for channel in channels), default=0) if where.since is None else where.since
    until = max((channel["until"] for channel in channels), default=0) if where.until is None else where.until
    if not channels or until <= since:
        return {"clock": clock, "step_s": None, "time": [], "passages": [], "total": 0, "channels": []}
    least_s = (until - since) / MOST_STEPS
    step_s = next((step for step in STEPS_S if step >= least_s), math.ceil(least_s / STEPS_S[-1]) * STEPS_S[-1])
    time = np.arange(since // step_s, math.ceil(until / step_s)).astype(int) * step_s
    where = replace(where, clock=clock, since=since, until=until)
    return {
        "clock": clock,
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
    counted = store.query(
        f"SELECT CAST(p.time / ? AS INTEGER) * ?, count(*) FROM {REVIEWED}"
        f" WHERE {STANDING} AND p.time >= ? AND {condition} GROUP BY 1",
        [step_s, step_s, where.since, *values],
    )
    counts = {row[0]: row[1] for row in counted}
    return [counts.get(begin, 0) for begin in time.tolist()]


def _lane(store: Store, where: Filter, time: NDArray[np.int_], step_s: int) -> Fields:
    sums = np.zeros((2, len(time)))
    for found in store.presence(where, step_s):
        steps = np.rint((found.time - time[0]) / step_s).astype(int)
        within = (steps >= 0) & (steps < len(time))
        sums[:, steps[within]] = found.effort_s[within], found.present_s[within]
    return {
        "sensor": where.sensor,
        "channel": where.channel,
        "effort_s": sums[0].tolist(),
        "present_s": sums[1].tolist(),
    }


def detail(store: Store, passage: Fields) -> Fields:
    """A passage with its spectrum and waterfall, and whether its clip is still there."""
    arrays = store.arrays(passage["id"]) or {}
    spectrum, waterfall = arrays.get("spectrum"), arrays.get("waterfall")
    demon: Fields = {"step_hz": arrays.get("step_hz"), "top_hz": arrays.get("waterfall_hz")}
    demon["level_db"] = None if spectrum is None else level_db(spectrum).round(2).tolist()
    demon["quarter_db"] = [] if waterfall is None else [base64.b64encode(row.tobytes()).decode() for row in waterfall]
    return passage | {"demon": demon, "audio": clip_path(store.folder, passage) is not None}


def level_db(power: NDArray[np.float32]) -> NDArray[np.float64]:
    """A power spectrum (bins,) in dB over its median. An empty or unknown bin lies at the median."""
    sound = np.isfinite(power) & (power > 0)
    levels = np.zeros(len(power))
    if sound.any():
        levels[sound] = 10 * np.log10(power[sound].astype(float) / np.median(power[sound]))
    return levels
