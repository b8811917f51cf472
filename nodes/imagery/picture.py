"""The picture that explains an answer."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from wakeline.nodes.imagery.backbone import GRID
from wakeline.nodes.imagery.chips import LENGTH_PX, WIDTH_PX, Chip, read_chip
from wakeline.nodes.imagery.gallery import Answer
from wakeline.nodes.imagery.model import Model

# More would not be read.
MOST_MATCHES = 8
_PARTS_SHOWN = 3
_NEARER, _FURTHER = "#0072b2", "#d55e00"
_GLOW = np.array(colormaps["autumn"](0.75))


def draw_answer(model: Model, answer: Answer, path: Path) -> None:
    """For each match: both ships, the attention maps of the parts with the largest shares, and every share."""
    matches, names = answer.matches[:MOST_MATCHES], model.part_names
    query = read_chip(Path(answer.file))
    label, candidates = model.verdict(answer.query)
    # A dollar sign in a name is no formula.
    with rc_context({"text.parse_math": False, "font.size": 8, "axes.titlesize": 8, "axes.titlelocation": "left"}):
        figure = Figure((14, 0.7 + 1.9 * len(matches)), layout="constrained")
        verdict = f"{label}, p = {candidates[label]:.2f}" if label else "class unknown"
        figure.suptitle(
            f"{_short(answer.file)}: {verdict}.  Yellow is where a part looks. "
            "Blue shares drew the ships together; orange ones set them apart.",
            fontsize=11,
        )
        grid = figure.add_gridspec(2 * len(matches) or 1, _PARTS_SHOWN + 2)
        for row, file in enumerate(matches):
            shares, effects = answer.shares[row].numpy(), answer.effects[row].numpy()
            order, distance = np.argsort(-shares), max(shares.sum(), 1e-30)
            ships = (
                (query, answer.query.parts.attention[0], "Query"),
                (
                    read_chip(Path(file)),
                    answer.seen.parts.attention[row],
                    f"{row + 1}. {_short(file)}, distance {distance + answer.unfamiliar:.3g}",
                ),
            )
            for line, (chip, attention, title) in enumerate(ships):
                _show(figure.add_subplot(grid[2 * row + line, 0]), chip, title)
                for column, part in enumerate(order[:_PARTS_SHOWN], 1):
                    title = "" if line else f"{names[part]}: {shares[part] / distance:.0%}"
                    glow = (attention[part] / attention.max().clamp(min=1e-9)).numpy()
                    _show(figure.add_subplot(grid[2 * row + line, column]), chip, title, glow)
            bars = figure.add_subplot(grid[2 * row : 2 * row + 2, -1])
            colours = [_NEARER if effects[part] < 0 else _FURTHER for part in order[:12]]
            bars.barh(
                range(len(colours)),
                shares[order[:12]] / distance,
                color=colours,
                tick_label=[names[part] for part in order[:12]],
            )
            bars.invert_yaxis()
            bars.set_xlim(0, 1)
            bars.xaxis.set_major_formatter(PercentFormatter(1))
            bars.tick_params(labelsize=7)
            bars.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, dpi=100)


def _show(axes: Axes, chip: Chip, title: str, glow: NDArray[np.float32] | None = None) -> None:
    extent = (0, LENGTH_PX, WIDTH_PX, 0)
    axes.imshow(chip.pixels, extent=extent)
    if glow is not None:
        layer = np.tile(_GLOW, (*GRID, 1))
        layer[..., 3] = 0.8 * glow.reshape(GRID)
        axes.imshow(layer, extent=extent, interpolation="bilinear")
    axes.set_title(title)
    axes.set_axis_off()


def _short(file: str) -> str:
    return "/".join(Path(file).parts[-2:]).encode(errors="replace").decode()[-36:]
