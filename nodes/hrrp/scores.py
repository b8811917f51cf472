"""What every method gives for a frame, before it is calibrated."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Classes = NDArray[np.intp]
Method = Literal["hybrid", "kernel", "elm", "delm", "dcdelm"]


class Scores(NamedTuple):
    values: NDArray[np.float32]
    """(frames, classes): higher for the likelier class."""
    familiarity: NDArray[np.float32]
    """(frames, classes): higher the more the frame is like that class's training frames."""
