"""Where a result draws itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: "Axes | None") -> "Axes":
    """The caller's axes, or those of a new figure, which a notebook then shows."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(9, 3.5), layout="constrained")[1]
    return ax
