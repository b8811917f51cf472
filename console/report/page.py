"""The report's figures and charts, put into its template."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from wakeline.console.local_time import local_time, written
from wakeline.console.report import charts, figures, settings
from wakeline.console.report.figures import EFFORT, PASSAGES, Traffic
from wakeline.console.report.notable import pictured
from wakeline.console.report.soundscape import ship_noise, soundscapes
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.nodes.store.spectra import DAY_S, HOUR_S

MOST_CHANNELS = 40
MOST_LEVEL_CHARTS = 4
MOST_CHANGES = 20


def render(store: Store, where: Filter | None = None, *, zone: tzinfo = UTC, title: str | None = None) -> str:
    """The report on the chosen passages, with days and hours in `zone`. Rejected ones count only if chosen."""
    where = where or Filter()
    standing, of_rejected = where.vessels(), where.review == "rejected"
    totals = store.totals(standing)
    traffic, channels = figures.traffic(store, standing, zone)
    span = _span(store, where)
    runs = store.runs()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
        autoescape=True,
        undefined=jinja2.ChainableUndefined,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": _number,
        "duration": _duration,
        "setting": settings.shown,
        "sentence": settings.sentence,
        "moment": lambda time: written(local_time(time, zone), "%-d %b %Y, %H:%M"),
    }
    html = templates.get_template("report.html").render(
        title=title or ("Rejected passages" if of_rejected else "Vessel passages"),
        sensors=sorted({sensor for sensor, _ in channels}),
        zone=str(zone),
        made=datetime.now(UTC).timestamp(),
        version=version("wakeline"),
        span=span,
        period=_period(where, span),
        chosen={name: value for name, value in vars(where).items() if value is not None and name != "standing"},
        of_rejected=of_rejected,
        unplaced=[one for one in store.unplaced_reviews() if _within(where, one)],
        totals=totals,
        rejected=store.totals(where)["review"].get("rejected", 0),
        unheard=_count(store, "unheard", where),
        warnings=figures.warnings(store, where),
        effort_s=sum(channel["effort_s"] for channel in channels.values()),
        present_s=sum(channel["present_s"] for channel in channels.values()),
        untimed=0 if where.omits_undated or where.clock else store.count(replace(standing, clock=False)),
        channels=sorted(channels.items()),
        most_channels=MOST_CHANNELS,
        traffic=traffic and _traffic_charts(traffic),
        levels=_levels(store, where, span, zone),
        soundscapes=[] if of_rejected else soundscapes(store, where, zone),
        ship_noise=ship_noise(store, where),
        notable=[pictured(store, one) | {"reason": reason} for reason, one in figures.notable(store, standing)],
        run=runs[-1] if runs else None,
        changed=settings.changes(runs[1:])[-MOST_CHANGES:],
    )
    return html.encode(errors="backslashreplace").decode()


def _span(store: Store, where: Filter) -> tuple[float, float] | None:
    """From the first dated moment listened to in the period to the last."""
    stretches = [] if where.clock is False else store.effort(replace(where, clock=True))
    if not stretches:
        return None
    since = min(stretch["time"] for stretch in stretches)
    until = max(stretch["time"] + stretch["duration_s"] for stretch in stretches)
    return since, until


def _period(where: Filter, span: tuple[float, float] | None) -> tuple[float | None, float | None]:
    """The period asked for. An end that was left open is that of the listening."""
    if where.clock is False:
        return None, None
    first, last = span or (None, None)
    return first if where.since is None else where.since, last if where.until is None else where.until


def _within(where: Filter, place: Fields) -> bool:
    """Whether a withdrawn passage lay on the chosen sensor and in the period, as far as its place is known."""
    if place["sensor"] is None:
        return True
    since, until = where.span
    dated_as_asked = place["clock"] or not where.omits_undated
    return where.sensor in (None, place["sensor"]) and dated_as_asked and bool(since <= place["time"] < until)


def _count(store: Store, kind: str, where: Filter) -> int:
    sql = "SELECT count(*) FROM records WHERE type = ?1 AND time >= ?2 AND time < ?3 AND sensor = coalesce(?4, sensor)"
    return int(next(store.query(sql, [kind, where.since or 0, where.until or math.inf, where.sensor]))[0])


def _traffic_charts(traffic: Traffic) -> Fields:
    hourly, days = traffic.bar < timedelta(days=1), traffic.bar.days
    style = "%-d %b %H:%M" if hourly else "%-d %b %Y" if traffic.bars.shape[1] * days > 300 else "%-d %b"
    labels = [written(traffic.first + n * traffic.bar, style) for n in range(traffic.bars.shape[1])]
    unheard = (traffic.bars[EFFORT] == 0) & (traffic.bars[PASSAGES] == 0)
    share = np.minimum(100 * traffic.bars[EFFORT] / traffic.channels / traffic.bar.total_seconds(), 100)
    hours = traffic.hours[EFFORT] / HOUR_S
    rate = traffic.hours[PASSAGES] / np.maximum(hours, 1)
    return {
        "bar": "hour" if hourly else "day" if days == 1 else "week" if days == 7 else f"{days // 7} weeks",
        "passages": charts.bar_chart(traffic.bars[PASSAGES], labels, unheard, least_top=4),
        "effort": replace(charts.bar_chart(share, labels, unheard, least_top=100), y_ticks=[(0, "0"), (100, "100%")]),
        "hours": charts.bar_chart(rate, [f"{hour:02}:00" for hour in range(24)], hours == 0),
        "busiest": labels[int(traffic.bars[PASSAGES].argmax())],
        "most": traffic.bars[PASSAGES].max(),
    }


def _levels(store: Store, where: Filter, span: tuple[float, float] | None, zone: tzinfo) -> list[Fields]:
    since, until = span or (0, 0)
    steps = {60: "minute", 600: "ten minutes", HOUR_S: "hour", 6 * HOUR_S: "six hours", DAY_S: "day"}
    step_s = next((step for step in steps if until - since <= step * charts.COLUMNS), DAY_S) if span else DAY_S
    found = figures.levels(store, where, step_s, MOST_CHANNELS)
    drawn = [one for one in found if span and one["clock"] and len(one["time"]) > 1][:MOST_LEVEL_CHARTS]
    for one in drawn:
        x = np.clip(100 * (one["time"] + step_s / 2 - since) / (until - since), 0, 100)
        joined = np.diff(one["time"], prepend=-math.inf) <= step_s
        one["chart"] = charts.line_chart(x, one["db"], charts.time_ticks(since, until, zone), joined)
        one["step"] = steps[step_s]
    return found


def _number(value: Any, digits: int = 0) -> str:
    return f"{value:,.{digits}f}" if isinstance(value, int | float) and math.isfinite(value) else "–"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / HOUR_S:,.{int(seconds < 100 * HOUR_S)}f} h"
