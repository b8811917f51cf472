"""A picture of one passage, by which a person can check the verdict."""

from pathlib import Path

import numpy as np

from wakeline.formats.times import iso_utc
from wakeline.nodes.messages.acoustic import Passage

SHAFT_COLOUR, BLADE_COLOUR = "#0b7285", "#d9480f"
SHAFT_MARKS = 14  # two blade lines of the largest count; more would only clutter


def plot_passage(passage: Passage, path: Path) -> None:
    """Save the waterfall over the spectrum, with the best candidate's shaft harmonics and blade lines marked."""
    from matplotlib.figure import Figure

    assert passage.spectrum is not None and passage.waterfall is not None
    best = passage.candidates[0] if passage.candidates else None
    top_hz = min(passage.waterfall_hz, 4.4 * best.shaft_hz * best.blades) if best else passage.waterfall_hz
    figure = Figure(figsize=(11, 7), layout="constrained")
    above, below = figure.subplots(2, sharex=True)

    level_db = passage.waterfall / 4
    image = above.imshow(
        level_db,
        aspect="auto",
        cmap="Greys",
        extent=(0, passage.waterfall_hz, passage.duration_s, 0),
        interpolation="nearest",
        vmin=2,
        vmax=max(float(np.percentile(level_db, 99.8)), 10),
    )
    above.set_ylabel("Seconds into the passage")
    figure.colorbar(image, ax=above, label="dB above the floor", pad=0.01)

    hz = np.arange(len(passage.spectrum)) * passage.step_hz
    shown = (hz <= top_hz) & (passage.spectrum > 0)
    power_db = 10 * np.log10(passage.spectrum[shown] / np.median(passage.spectrum[shown]))
    below.plot(hz[shown], power_db, color="black", linewidth=0.8)
    below.set(xlim=(0, top_hz), xlabel="Modulation frequency (Hz)", ylabel="Power (dB over the median)")
    if best:
        orders = np.arange(1, int(top_hz / best.shaft_hz) + 1)
        blade = orders % best.blades == 0
        for marks, colour, style, label in (
            (orders[~blade & (orders <= SHAFT_MARKS)], SHAFT_COLOUR, ":", f"shaft harmonics, {best.shaft_hz:.2f} Hz"),
            (orders[blade], BLADE_COLOUR, "--", f"blade lines, × {best.blades}"),
        ):
            span = below.get_xaxis_transform()
            below.vlines(marks * best.shaft_hz, 0, 1, colour, style, label=label, transform=span, linewidth=1, zorder=0)
            above.plot(marks * best.shaft_hz, np.zeros(len(marks)), "v", color=colour, clip_on=False)
        below.legend(loc="upper right", framealpha=1)

    when = iso_utc(passage.time) if passage.clock else f"{passage.offset_s:.0f} s in"
    readings = ",  ".join(f"{c.shaft_hz:.2f} Hz × {c.blades}: {c.p:.0%}" for c in passage.candidates[:3])
    verdict = f"{passage.blades} blades" if passage.blades else "blade count undecided"
    title = f"{passage.sensor}, channel {passage.channel}, {when}: {verdict}\n{readings}"
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    figure.savefig(path, dpi=110)
