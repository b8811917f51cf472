"""An array's bearings for a notebook, by the code that the `beams` node runs."""

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.axes import axes_or_new
from wakeline.formats.rates import GRID_S
from wakeline.formats.sensors import ANY, Sensor
from wakeline.jobs.archive.arrays import array_blocks
from wakeline.nodes.beams.node import ArraySettings, Beams
from wakeline.nodes.messages.bearings import RESPONSE_COLUMNS, Bearings
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.settings import validate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class BearingTime:
    """A bearing-time record: from where an array hears sound, in each five seconds."""

    time_s: NDArray[np.float64]
    """(rows,): where each row begins."""
    bearing_deg: NDArray[np.float64]
    """(columns,): clockwise from true north."""
    level_db: NDArray[np.float32]
    """(rows, columns): the power on each bearing, over that of the noise."""
    sources_deg: list[list[float]]
    """For each row, the bearings of the sources that were heard, the strongest first."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the record with time running down, and return the axes."""
        ax = axes_or_new(ax)
        ax.imshow(self.level_db, aspect="auto", cmap="Greys", extent=(0, 360, self.time_s[-1] + GRID_S, 0), vmin=0)
        ax.set(xticks=range(0, 361, 45), xlabel="Bearing (degrees from true north)", ylabel="Time (s)")
        return ax


def bearing_time(
    samples: ArrayLike,
    rate_hz: float,
    elements_m: ArrayLike,
    *,
    heading_deg: float = 0.0,
    sound_speed_m_s: float = 1500.0,
) -> BearingTime:
    """The bearing-time record of an array's recording.

    Args:
        samples: (frames, hydrophones).
        elements_m: (hydrophones, 3): east, north and up of each, in metres.
        heading_deg: The true bearing of the second axis of `elements_m`.

    Example:
        >>> import wakeline
        >>> sound = wakeline.load("recording.flac")[0]
        >>> samples = np.column_stack([sound[8:], sound[:-8], sound[:-8]])  # the first hears it 0.5 ms sooner
        >>> record = wakeline.bearing_time(samples, 16000, [(0.75, 0, 0), (0, 0.5, 0), (0, -0.5, 0)])
        >>> record.level_db.shape, round(record.sources_deg[0][0])
        ((8, 180), 90)
    """
    places = np.asarray(elements_m, float)
    if places.ndim != 2 or places.shape[1] != 3:
        raise InputError(f"should be (hydrophones, 3), not {places.shape}", key=["elements_m"])
    geometry = {"elements_m": places.tolist(), "heading_deg": heading_deg, "sound_speed_m_s": sound_speed_m_s}
    beams = Beams(ArraySettings(sensors={ANY: validate(Sensor, geometry)}))
    sent = chain(chain.from_iterable(map(beams.step, array_blocks(samples, rate_hz))), beams.finish())
    rows = [message for message in sent if isinstance(message, Bearings)]
    return BearingTime(
        np.array([row.time for row in rows]),
        (np.arange(RESPONSE_COLUMNS) + 0.5) * 360 / RESPONSE_COLUMNS,
        np.array([row.response_db for row in rows]),
        [[it.bearing_deg for it in sorted(row.beams, key=lambda it: -it.snr) if it.heard] for row in rows],
    )
