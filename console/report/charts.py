"""The report's charts, as shapes in percent of their frame. The template draws them in SVG, sharp at any size."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from wakeline.console.local_time import local_time, written
from wakeline.numerics.decades import Values

Ticks = list[tuple[float, str]]
# A line has at most this many points, and a picture this many columns: about two for each that a printer shows.
COLUMNS = 700
# A piece of a line that spans less than this, in percent, is drawn as dots.
SHORTEST_LINE = 1.0
# More bars than this touch, since gaps thinner than a pixel shimmer.
SPACED_BARS = 120
# Paper white through teal to navy, so that a picture costs little ink.
RAMP = ((255, 255, 255), (190, 224, 226), (24, 128, 140), (10, 30, 70))
# Few enough to compress well. One more stands for no value.
SHADES = 31


@dataclass(frozen=True)
class Chart:
    """Positions run from 0 at the left or the bottom to 100."""

    x_ticks: Ticks
    y_ticks: Ticks
    bars: list[tuple[float, float, float]] = field(default_factory=list)
    """Left, width and height."""
    blanks: list[tuple[float, float]] = field(default_factory=list)
    """Left and width of what was not listened to."""
    lines: list[str] = field(default_factory=list)
    """SVG paths."""
    dots: list[str] = field(default_factory=list)
    """For each line, an SVG path of the points that a line alone would not show."""


def round_step(span: float, most: int) -> float:
    """The least 1, 2 or 5 times a power of ten that cuts `span` into at most `most` parts."""
    decade = 10.0 ** math.floor(math.log10(span / most))
    return next(factor * decade for factor in (1, 2, 5, 10) if span <= factor * decade * most)


def ticks(low: float, high: float, most: int, unit: str = "") -> Ticks:
    """Round values between `low` and `high`."""
    step = round_step(high - low, most)
    values = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
    return [(100 * (value - low) / (high - low), f"{value:,g}{unit}") for value in values]


def log_ticks(low_hz: float, high_hz: float) -> Ticks:
    """Round frequencies on a logarithmic axis."""
    factors = (1,) if high_hz / low_hz > 1000 else (1, 3)
    values = (factor * 10**power for power in range(6) for factor in factors)
    return [(100 * math.log(hz / low_hz, high_hz / low_hz), hertz(hz)) for hz in values if low_hz <= hz <= high_hz]


def hertz(hz: float) -> str:
    """A frequency as an axis shows it."""
    return f"{hz:g} Hz" if hz < 1000 else f"{hz / 1000:g} kHz"


def time_ticks(since: float, until: float, zone: tzinfo) -> Ticks:
    """Five moments of a period."""
    style = "%H:%M:%S" if until - since < 600 else "%-d %b %H:%M" if until - since < 7 * 86400 else "%-d %b %Y"
    times = {at: since + at / 100 * (until - since) for at in (10, 30, 50, 70, 90)}
    return [(at, written(local_time(time, zone), style)) for at, time in times.items()]


def runs(marked: NDArray[np.bool_]) -> list[tuple[float, float]]:
    """The left and the width of each run of marked steps."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2) * (100 / len(marked))
    return [(begin, end - begin) for begin, end in edges.tolist()]


def bar_chart(values: Values, labels: Sequence[str], blank: NDArray[np.bool_], *, least_top: float = 0) -> Chart:
    """One bar for each of `values`, from zero. Some of the `labels` are shown."""
    highest = max(float(values.max()), least_top) or 1
    step = round_step(highest, 4)
    top, width = math.ceil(highest / step) * step, 100 / len(values)
    every = next((n for n in (1, 2, 3, 6) if len(values) <= 8 * n), -(-len(values) // 7))
    gap = 0.2 * (len(values) <= SPACED_BARS)
    return Chart(
        x_ticks=[((n + 0.5) * width, labels[n]) for n in range(0, len(values), every)],
        y_ticks=ticks(0, top, 4),
        bars=[((n + gap / 2) * width, (1 - gap) * width, 100 * value / top) for n, value in enumerate(values) if value],
        blanks=runs(blank),
    )


def line_chart(x: Values, rows: Values, x_ticks: Ticks, joined: NDArray[np.bool_] | None = None) -> Chart:
    """A line for each of `rows` (lines, points) over `x` in percent. It breaks at NaN and where not `joined`."""
    known = np.isfinite(rows)
    low, high = (rows[known].min(), rows[known].max()) if known.any() else (0, 1)
    step = round_step(max(high - low, 4), 4)
    low, high = math.floor(low / step) * step, (math.floor(high / step) + 1) * step
    lines, dots = [], []
    for row, there in zip(100 * (high - rows) / (high - low), known, strict=True):
        follows = np.concatenate([[False], there[:-1]]) & (True if joined is None else joined)
        points = zip(x[there], row[there], follows[there], strict=True)
        lines.append("".join(f"L{a:.2f} {b:.1f}" if on else f"M{a:.2f} {b:.1f}h0" for a, b, on in points))
        pieces = np.cumsum(~follows)
        widths = np.bincount(pieces, np.diff(x, prepend=x[0]) * follows)
        alone = there & (widths[pieces] < SHORTEST_LINE)
        dots.append("".join(f"M{a:.2f} {b:.1f}h0" for a, b in zip(x[alone], row[alone], strict=True)))
    return Chart(x_ticks, ticks(low, high, 5), lines=lines, dots=dots)


def peaks(values: NDArray[np.generic], most: int = COLUMNS) -> NDArray[np.generic]:
    """The greatest of each group of columns, so that a line one column wide stays."""
    columns = values.shape[-1]
    return values if columns <= most else np.maximum.reduceat(values, np.arange(most) * columns // most, axis=-1)


def waterfall_uri(quarter_db: NDArray[np.uint8]) -> str:
    """A waterfall (rows, columns) as a picture. The noise is left pale, and the strongest lines dark."""
    shown = peaks(quarter_db).astype(float)
    floor = np.median(shown)
    return shades_uri(np.clip((shown - floor) / max(np.percentile(shown, 99.7) - floor, 16), 0, 1))


def shades_uri(shades: Values) -> str:
    """(rows, columns) from 0 to 1 as a PNG in a data URI. It is clear where they are NaN."""
    from PIL import Image

    image = Image.fromarray(np.nan_to_num(shades * (SHADES - 1), nan=SHADES).round().astype(np.uint8))
    stops = np.linspace(0, SHADES - 1, len(RAMP))
    palette = [np.interp(range(SHADES + 1), stops, colour) for colour in zip(*RAMP, strict=True)]
    image.putpalette(np.transpose(palette).astype(np.uint8).tobytes())
    png = io.BytesIO()
    image.save(png, "PNG", transparency=SHADES)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
