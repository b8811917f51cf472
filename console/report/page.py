"""The report's figures and charts, put into its template."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from wakeline.console.report import charts, figures, settings
from wakeline.console.report.figures import DAY_S, EFFORT, HOUR_S, PASSAGES, Traffic
from wakeline.console.views import level_db
from wakeline.nodes.store import Fields, Filter, Store

MOST_CHANNELS = 40
MOST_LEVEL_CHARTS = 4
MOST_CHANGES = 20
# A picture reaches this far past the blade rate, or past the fourth line where that is not known.
BLADE_LINES = 4.4


def render(store: Store, where: Filter | None = None, *, zone: tzinfo = UTC, title: str | None = None) -> str:
    """The report on the chosen passages, with days and hours in `zone`. Rejected passages count nowhere."""
    where = where or Filter()
    standing = replace(where, review=where.review or "standing")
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
        "moment": lambda time: f"{datetime.fromtimestamp(time, zone):%-d %b %Y, %H:%M}",
    }
    html = templates.get_template("report.html").render(
        title=title or "Vessel passages",
        sensors=sorted({sensor for sensor, _ in channels}),
        zone=str(zone),
        made=datetime.now(UTC).timestamp(),
        version=version("wakeline"),
        span=span,
        chosen={name: value for name, value in vars(where).items() if value is not None},
        totals=totals,
        rejected=store.count(replace(where, review="rejected")),
        unheard=_count(store, "unheard", where),
        effort_s=sum(channel["effort_s"] for channel in channels.values()),
        present_s=sum(channel["present_s"] for channel in channels.values()),
        untimed=store.count(replace(standing, clock=False)),
        channels=sorted(channels.items()),
        most_channels=MOST_CHANNELS,
        traffic=traffic and _traffic_charts(traffic),
        levels=_levels(store, where, span, zone),
        notable=[_pictured(store, reason, passage) for reason, passage in figures.notable(store, standing)],
        run=runs[-1] if runs else None,
        changed=settings.changes(runs[1:])[-MOST_CHANGES:],
    )
    return html.encode(errors="backslashreplace").decode()


def _span(store: Store, where: Filter) -> tuple[float, float] | None:
    stretches = store.effort(replace(where, clock=True))
    if not stretches:
        return None
    since = min(stretch["time"] for stretch in stretches)
    until = max(stretch["time"] + stretch["duration_s"] for stretch in stretches)
    return since, until


def _count(store: Store, kind: str, where: Filter) -> int:
    sql = "SELECT count(*) FROM records WHERE type = ?1 AND time >= ?2 AND time < ?3 AND sensor = coalesce(?4, sensor)"
    return int(next(store.query(sql, [kind, where.since or 0, where.until or math.inf, where.sensor]))[0])


def _traffic_charts(traffic: Traffic) -> Fields:
    hourly, days = traffic.bar < timedelta(days=1), traffic.bar.days
    style = "%-d %b %H:%M" if hourly else "%-d %b %Y" if traffic.bars.shape[1] * days > 300 else "%-d %b"
    labels = [f"{traffic.first + n * traffic.bar:{style}}" for n in range(traffic.bars.shape[1])]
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
        style = "%-d %b %H:%M" if until - since < 7 * DAY_S else "%-d %b %Y"
        marks = {at: datetime.fromtimestamp(since + at / 100 * (until - since), zone) for at in (10, 30, 50, 70, 90)}
        x = np.clip(100 * (one["time"] + step_s / 2 - since) / (until - since), 0, 100)
        joined = np.diff(one["time"], prepend=-math.inf) <= step_s
        one["chart"] = charts.line_chart(x, one["db"], [(at, f"{time:{style}}") for at, time in marks.items()], joined)
        one["step"] = steps[step_s]
    return found


def _pictured(store: Store, reason: str, passage: Fields) -> Fields:
    """A passage with its spectrum, its waterfall and the places of its lines, all over the same frequencies."""
    arrays = store.arrays(passage["id"]) or {}
    spectrum, waterfall = arrays.get("spectrum"), arrays.get("waterfall")
    shown = passage | {"reason": reason}
    if spectrum is None or len(spectrum) < 2 or not arrays["step_hz"]:
        return shown
    review = passage["review"] or {}
    shaft_hz, blades = (review.get(name) or passage[name] for name in ("shaft_hz", "blades"))
    line_hz = shaft_hz or passage["line_hz"]
    top_hz = min(
        BLADE_LINES * line_hz * (blades or 4), len(spectrum) * arrays["step_hz"], arrays["waterfall_hz"] or 1e9
    )
    levels = charts.peaks(level_db(spectrum)[: max(2, round(top_hz / arrays["step_hz"]))]).astype(float)
    x = np.arange(len(levels)) * 100 / len(levels)
    shown["chart"] = charts.line_chart(x, np.maximum(levels, 0)[None], charts.ticks(0, top_hz, 6, " Hz"))
    shown["marks"] = [
        (100 * n * line_hz / top_hz, bool(blades and n % blades == 0)) for n in range(1, math.ceil(top_hz / line_hz))
    ]
    if waterfall is not None and arrays["waterfall_hz"]:
        columns = max(1, round(waterfall.shape[1] * top_hz / arrays["waterfall_hz"]))
        shown["picture"] = charts.waterfall_uri(waterfall[:, :columns])
    return shown


def _number(value: Any, digits: int = 0) -> str:
    return f"{value:,.{digits}f}" if isinstance(value, int | float) and math.isfinite(value) else "–"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / HOUR_S:,.{int(seconds < 100 * HOUR_S)}f} h"
