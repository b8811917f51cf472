"""What every method gives for a frame before it is calibrated, and which frames are held out for that."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, log_levels
from wakeline.numerics.calibration import Classes

Method = Literal["hybrid", "kernel", "elm", "delm", "dcdelm"]

FOLDS = 5
# Frames a group. With these held out, as many frames are rejected as on aspects that training never saw.
LOOK_ALIKES = 3
# About the error of centring.
_BLUR_BINS = 1.5
# Clustering takes the square of this in memory.
_CLUSTERED_FRAMES = 2000


class Scores(NamedTuple):
    values: NDArray[np.float32]
    """(frames, classes): higher for the likelier class."""
    familiarity: NDArray[np.float32]
    """(frames, classes): higher the more the frame is like that class's training frames."""


def look_alikes(profiles: Profiles, classes: Classes) -> Classes:
    """A group for each frame, within its class, that stands in for its track.

    A frame that is held out while its near copy stays in looks far more familiar than any new frame will.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    levels, groups = log_levels(profiles, FLOORS[0], _BLUR_BINS), np.zeros(len(classes), np.intp)
    for index in np.unique(classes):
        own = np.flatnonzero(classes == index)
        for part in np.array_split(own, -(-len(own) // _CLUSTERED_FRAMES)):
            count = max(len(part) // LOOK_ALIKES, FOLDS)
            groups[part] = groups.max() + fcluster(ward(levels[part]), count, "maxclust")
    return groups
