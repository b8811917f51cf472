"""One picture by which a person can check a verdict: the spectrogram, the LOFAR gram and DEMON, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from wakeline.formats.times import from_seconds
from wakeline.nodes.messages.acoustic import Candidate, Detection, Heard, Passage, Picture

SHAFT_COLOUR, BLADE_COLOUR = "#0b7285", "#d9480f"
SHAFT_MARKS = 14  # two blade lines of the largest count; more would only clutter
LOFAR_TICKS_HZ = (10, 20, 50, 100, 200, 500, 1000, 2000)
MOST_REASONS = 6


class CloseUp(NamedTuple):
    """A few seconds of spectrogram, from `start_s` after the start of what was heard."""

    picture: Picture
    start_s: float
    duration_s: float


def save_figure(heard: Heard, close_up: CloseUp | None, path: Path, rejected: Sequence[Detection] = ()) -> None:
    """Draw the views that there are. `rejected` are candidates within `heard`, and DEMON is then the clearest one's."""
    combs = [one for one in (heard, *rejected) if one.waterfall is not None and one.spectrum is not None]
    comb = max(combs, key=lambda one: one.score, default=None)
    present = {"spectrogram": close_up, "lofar": heard.pictures.get("lofar"), "demon": comb}
    present["bearings"] = heard.pictures.get("bearings")
    views = [name for name, content in present.items() if content]
    figure = Figure(figsize=(1 + 5.5 * max(len(views), 1), 8), layout="constrained")
    panels = dict(zip(views, figure.subfigures(1, len(views), squeeze=False)[0], strict=True)) if views else {}
    if close_up:
        _spectrogram(panels["spectrogram"].subplots(), close_up)
    if "lofar" in panels:
        _lofar(*_two_axes(panels["lofar"]), heard, rejected)
    if comb:
        _demon(*_two_axes(panels["demon"]), comb)
    if "bearings" in panels:
        _bearings(panels["bearings"].subplots(), heard)
    when = f"{from_seconds(heard.time):%Y-%m-%d %H:%M:%S} UTC" if heard.clock else f"from {heard.offset_s:.0f} s"
    title = f"{heard.sensor}, channel {heard.channel}, {when}: {_verdict(heard, rejected)}"
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    figure.savefig(path, dpi=100)


def _two_axes(panel: SubFigure) -> tuple[Axes, Axes]:
    above, below = panel.subplots(2, sharex=True, height_ratios=(3, 2))
    return above, below


def _verdict(heard: Heard, rejected: Sequence[Detection]) -> str:
    if isinstance(heard, Detection):
        return f"rejected\n{heard.reason}"
    if not isinstance(heard, Passage):
        reasons = [f"{number}. {_span(one)}: {one.reason}" for number, one in enumerate(rejected[:MOST_REASONS], 1)]
        more = [f"and {len(rejected) - MOST_REASONS} more"] * (len(rejected) > MOST_REASONS)
        return "\n".join(["no passage" if rejected else "no passage, and no candidate", *reasons, *more])
    count = f"{heard.blades} blades" if heard.blades else "blade count undecided" if heard.line_hz else "no propeller"
    readings = ",  ".join(f"{it.blades} blades at {it.shaft_hz:.2f} Hz: {it.p:.0%}" for it in heard.candidates[:3])
    return f"{count}, heard by {' and '.join(heard.cues)}\n{readings}"


def _span(heard: Heard) -> str:
    comb = f", comb of {heard.line_hz:.2f} Hz" if heard.line_hz else ""
    return f"{heard.offset_s:.0f} to {heard.offset_s + heard.duration_s:.0f} s{comb}"


def _image(
    axes: Axes, levels: NDArray[np.uint8], edges: NDArray[np.float64], start_s: float, duration_s: float
) -> None:
    """`levels` (rows, columns) in quarters of a dB, with time running down."""
    level_db, edges_s = levels / 4, start_s + np.linspace(0, duration_s, len(levels) + 1)
    low_db = float(np.percentile(level_db, 20))
    high_db = max(float(np.percentile(level_db, 99.8)), low_db + 10)
    image = axes.pcolormesh(edges, edges_s, level_db, cmap="Greys", vmin=low_db, vmax=high_db)
    axes.set(ylim=(start_s + duration_s, start_s), ylabel="Seconds from the start")
    axes.figure.colorbar(image, ax=axes, label="dB above the floor", pad=0.01)


def _even_edges(picture: Picture) -> NDArray[np.float64]:
    return np.linspace(picture.low_hz, picture.high_hz, picture.levels.shape[1] + 1)


def _spectrogram(axes: Axes, close_up: CloseUp) -> None:
    picture = close_up.picture
    _image(axes, picture.levels, _even_edges(picture) / 1000, close_up.start_s, close_up.duration_s)
    axes.set(title="Spectrogram", xlabel="Frequency (kHz)")


def _lofar(above: Axes, below: Axes, heard: Heard, rejected: Sequence[Detection]) -> None:
    picture = heard.pictures["lofar"]
    edges_hz = np.geomspace(picture.low_hz, picture.high_hz, picture.levels.shape[1] + 1)
    _image(above, picture.levels, edges_hz, 0, heard.duration_s)
    above.set_title("LOFAR")
    if heard.closest_s is not None:
        above.axhline(heard.closest_s, color=BLADE_COLOUR, linestyle=":", linewidth=1, label="closest approach")
        above.legend(loc="lower left", framealpha=1)
    for number, one in enumerate(rejected[:MOST_REASONS], 1):
        hz, start_s = picture.low_hz * 1.2**number, one.offset_s - heard.offset_s
        above.vlines(hz, start_s, start_s + one.duration_s, BLADE_COLOUR, linewidth=3)
        above.text(hz, start_s + one.duration_s / 2, str(number), ha="center", va="center", backgroundcolor="white")

    rows_with_sound = picture.levels[picture.levels.any(1)]
    mean_db = rows_with_sound.sum(0) / 4 / max(len(rows_with_sound), 1)
    below.stairs(mean_db, edges_hz, baseline=None, color="black", linewidth=0.8)
    if heard.tones:
        tones_hz = [tone.hz for tone in heard.tones]
        label = "tones: " + ", ".join(f"{tone.hz:.1f}" for tone in heard.tones[:4]) + " Hz"
        below.vlines(
            tones_hz, 0, 1, SHAFT_COLOUR, ":", label=label, transform=below.get_xaxis_transform(), linewidth=1, zorder=0
        )
        below.legend(loc="upper right", framealpha=1)
    below.set(xscale="log", xlabel="Frequency (Hz)", ylabel="Mean level (dB above the floor)")
    below.set_xticks(LOFAR_TICKS_HZ, map(str, LOFAR_TICKS_HZ))
    below.set_xlim(picture.low_hz, picture.high_hz)


def _bearings(axes: Axes, heard: Heard) -> None:
    """An array's level against bearing. The picture's limits are degrees."""
    picture = heard.pictures["bearings"]
    _image(axes, picture.levels, _even_edges(picture), 0, heard.duration_s)
    findings = heard.findings if isinstance(heard, Passage) else {}
    own, by_ais = findings.get("bearings") or [], (findings.get("ais") or {}).get("bearings") or []
    keys = ("bearing_deg", "mirror_deg")
    for label, points, edge, face, size in (
        ("Heard", own, BLADE_COLOUR, BLADE_COLOUR, 12),
        ("By AIS", by_ais, SHAFT_COLOUR, "none", 70),
    ):
        if known := [(one[key], one["offset_s"]) for one in points for key in keys if one.get(key) is not None]:
            bearings_deg, offsets_s = np.transpose(known)
            axes.scatter(bearings_deg, offsets_s, size, edgecolors=edge, facecolors=face, label=label)
            axes.legend(loc="upper right", framealpha=1)
    axes.set(title="Bearings", xlabel="Degrees from true north", xticks=range(0, 361, 90))


def _demon(above: Axes, below: Axes, heard: Heard) -> None:
    assert heard.spectrum is not None and heard.waterfall is not None
    best = heard.candidates[0] if isinstance(heard, Passage) and heard.candidates else None
    top_hz = min(heard.waterfall_hz, 4.4 * best.shaft_hz * best.blades) if best else heard.waterfall_hz
    _image(
        above, heard.waterfall, np.linspace(0, heard.waterfall_hz, heard.waterfall.shape[1] + 1), 0, heard.duration_s
    )
    above.set_title(f"DEMON, comb of {heard.line_hz:.2f} Hz")
    hz = np.arange(len(heard.spectrum)) * heard.step_hz
    shown = (hz <= top_hz) & (heard.spectrum > 0)
    power_db = 10 * np.log10(heard.spectrum[shown] / np.median(heard.spectrum[shown]))
    below.plot(hz[shown], power_db, color="black", linewidth=0.8)
    below.set(xlim=(0, top_hz), xlabel="Modulation frequency (Hz)", ylabel="Power (dB over the median)")
    if best:
        _mark_harmonics(below, best, top_hz)


def _mark_harmonics(axes: Axes, best: Candidate, top_hz: float) -> None:
    orders = np.arange(1, int(top_hz / best.shaft_hz) + 1)
    blade, span = orders % best.blades == 0, axes.get_xaxis_transform()
    kinds: tuple[tuple[NDArray[np.int64], str, Literal[":", "--"], str], ...] = (
        (orders[~blade & (orders <= SHAFT_MARKS)], SHAFT_COLOUR, ":", f"shaft harmonics, {best.shaft_hz:.2f} Hz"),
        (orders[blade], BLADE_COLOUR, "--", f"blade lines, × {best.blades}"),
    )
    for marks, colour, style, label in kinds:
        axes.vlines(marks * best.shaft_hz, 0, 1, colour, style, label=label, transform=span, linewidth=1, zorder=0)
    axes.legend(loc="upper right", framealpha=1)
