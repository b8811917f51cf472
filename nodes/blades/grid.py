"""A user's DEMON spectrum, on any bins, brought to the even ones from 0 Hz that the blade model reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.loggrid import HIGHEST_HZ
from wakeline.pipeline.errors import InputError

# Coarser than this, a merchant shaft's harmonics run together. Finer, and bins are averaged, as the network was taught.
COARSEST_HZ, FINEST_HZ = 1.0, 0.02
SHORTEST_HZ = 8.0  # below a typical blade line

Values = NDArray[np.float64]


class EvenGrid(NamedTuple):
    """The way from one set of bins to even ones."""

    given_hz: Values
    merged: int
    """How many of the given bins are averaged into one."""
    step_hz: float

    @classmethod
    def for_bins(cls, hz: Values) -> "EvenGrid":
        """The grid for the rising frequencies `hz`. Raises `InputError` where they cannot show a propeller."""
        step_hz = float(np.median(np.diff(hz)))
        if step_hz > COARSEST_HZ or hz[-1] < SHORTEST_HZ:
            need = f"steps of at most {COARSEST_HZ:g} Hz, up to at least {SHORTEST_HZ:g} Hz"
            raise InputError(f"steps of {step_hz:g} Hz up to {hz[-1]:g} Hz; a spectrum needs {need}")
        merged = int(np.ceil(FINEST_HZ / step_hz - 1e-6))
        if merged > len(hz):
            raise InputError(f"most steps are {step_hz:g} Hz, which is far too fine for so few columns")
        return cls(hz, merged, step_hz * merged)

    def resampled(self, power: Values) -> Values:
        """`power` on the even bins. In both, zero is a missing value."""
        even_hz = np.arange(int(min(self.given_hz[-1], 1.1 * HIGHEST_HZ) / self.step_hz + 1.001)) * self.step_hz
        if self.merged > 1:
            power = np.convolve(power, np.ones(self.merged), "same")
        present = np.interp(even_hz, self.given_hz, power > 0) > 0.99
        return np.asarray(np.interp(even_hz, self.given_hz, power, left=0) * present)
