"""One block of an array's sound: which hydrophones work, what arrives, and the sound of a beam."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Array
from wakeline.nodes.beams.faults import STRIDE, faults
from wakeline.nodes.beams.scan import Arrival, Scan, scan
from wakeline.nodes.beams.weights import beam_weights
from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.nodes.messages.bearings import RESPONSE_COLUMNS
from wakeline.numerics.frames import Floats, Frames

# A covariance needs several times as many frames as there are hydrophones, so less than this gives no bearing.
SHORTEST_S = 1.0


class Block:
    """Samples `first` to `stop` of (frames, hydrophones). Those on either side, if any, fill the outer frames."""

    def __init__(self, samples: NDArray[Any], first: int, stop: int, rate_hz: int, hop: int, array: Array) -> None:
        self._length, self._hop = stop - first, hop
        wanted_stop = first + (-(-self._length // hop) + 1) * hop
        margins = max(hop - first, 0), max(wanted_stop - len(samples), 0)
        sound = np.multiply(samples[max(first - hop, 0) : wanted_stop].T, sample_scale(samples), dtype="f4", order="C")
        sound = np.pad(sound, ((0, 0), margins), "edge") if any(margins) else sound
        self.faults = faults(sound[:, hop : hop + self._length])
        """For each hydrophone, why it is left out, or None."""
        self.array: Array | None = None
        """That of the hydrophones that work, if they are at least two."""
        self.scan = Scan([], np.ones(1))
        self._transform(sound, array, rate_hz)
        while self.array and self._length >= SHORTEST_S * rate_hz:
            self.scan = scan(self._frames, self.array)
            if self.scan.reversed is None:
                break
            working = [number for number, fault in enumerate(self.faults) if fault is None]
            self.faults[working[self.scan.reversed]] = "wired in reverse"
            self._transform(sound, array, rate_hz)

    def _transform(self, sound: Floats, array: Array, rate_hz: int) -> None:
        working = np.array([fault is None for fault in self.faults])
        self.array = array.only(working) if working.sum() >= 2 else None
        if self.array:
            sound = sound if working.all() else sound[working]
            self._lost = ~np.isfinite(sound.sum(0))
            if self._lost.any():
                sound = np.where(self._lost, np.nanmedian(sound[:, ::STRIDE], 1, keepdims=True), sound)
            self._frames = Frames.of(sound, self._hop, rate_hz)

    def beam(self, bearing_deg: float, elevation_deg: float, others: Sequence[Arrival]) -> Floats:
        """(frames,): the sound from one direction, with nulls toward `others`. Samples that were lost are NaN."""
        assert self.array is not None
        weights = beam_weights(self.array, self._frames.hz, bearing_deg, elevation_deg, others)
        sound = self._frames.beam(weights)[: self._length]
        sound[self._lost[self._hop :][: self._length]] = np.nan
        return sound

    def response_db(self) -> Floats:
        """(`RESPONSE_COLUMNS`,) round the compass. A line's response is the same on both its sides."""
        if self.array is None or len(self.scan.response) == 1:
            return np.zeros(RESPONSE_COLUMNS, np.float32)
        bearings_deg, response = self.array.bearings_deg, self.scan.response
        if self.array.level_dimensions == 1:
            bearings_deg, response = np.r_[bearings_deg, 2 * self.array.axis_deg - bearings_deg], np.tile(response, 2)
        fine = np.interp(np.arange(0.5, 360), bearings_deg, response, period=360)
        return np.asarray(10 * np.log10(fine.reshape(RESPONSE_COLUMNS, -1).max(1)), np.float32)
