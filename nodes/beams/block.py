"""One block of an array's sound: which hydrophones work, what arrives, and the sound of its beams."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Array
from wakeline.formats.rates import GRID_S, LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.beams.faults import STRIDE, faults
from wakeline.nodes.beams.fixed import FixedBeams, fixed_beams
from wakeline.nodes.beams.scan import Scan, scan
from wakeline.nodes.beams.tracks import BearingTrack
from wakeline.nodes.beams.weights import beam_weights
from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.nodes.messages.bearings import RESPONSE_COLUMNS
from wakeline.numerics.frames import Framing
from wakeline.numerics.jit import Floats

# A covariance needs several times as many frames as there are hydrophones, so less than this gives no bearing.
SHORTEST_S = 1.0
MARGIN_HOPS = 3


class Block:
    """The last `length` of `samples` (frames, hydrophones). Up to `MARGIN_HOPS` before them fill the first frames.

    It needs no later sound, and so its beams are one hop late.
    """

    def __init__(self, samples: NDArray[Any], length: int, framing: Framing, array: Array) -> None:
        self._length, self._framing = length, framing
        self.faults = faults(samples[-length:])
        """For each hydrophone, why it is left out, or None."""
        self.array: Array | None = None
        """That of the hydrophones that work, if they are at least two."""
        self.scan = Scan([], np.ones(1))
        self.fixed: FixedBeams | None = None
        wanted = (math.ceil(length / framing.hop) + 2) * framing.hop
        lacking = wanted - len(samples)
        samples = np.pad(samples, ((lacking, 0), (0, 0)), "edge") if lacking > 0 else samples[-wanted:]
        self._transform(samples, array)
        while self.array and self._length >= SHORTEST_S * framing.rate_hz:
            self.scan = scan(self._spectra, framing, self.array)
            if self.scan.reversed is None:
                break
            working = [number for number, fault in enumerate(self.faults) if fault is None]
            self.faults[working[self.scan.reversed]] = "wired in reverse"
            self._transform(samples, array)
        if self.array and length == GRID_S * framing.rate_hz and framing.rate_hz >= LOWEST_PROPELLER_RATE_HZ:
            self.fixed = fixed_beams(self._spectra, framing, self.array)

    def _transform(self, samples: NDArray[Any], array: Array) -> None:
        working = np.array([fault is None for fault in self.faults])
        self.array = array.only(working) if working.sum() >= 2 else None
        if self.array:
            samples = samples if working.all() else samples.compress(working, 1)
            self._lost = np.zeros(len(samples), bool)
            if samples.dtype.kind == "f" and not np.isfinite(samples).all():
                finite = np.isfinite(samples)
                self._lost = ~finite.all(1)
                samples = np.where(self._lost[:, None], np.mean(samples, 0, where=finite), samples)
            means = np.ascontiguousarray(samples[::STRIDE].T).mean(1)
            self._spectra = self._framing.spectra(samples, sample_scale(samples), means)

    def beams(self, tracks: Sequence[BearingTrack]) -> Floats:
        """(tracks, frames): the sound along each, with nulls toward the other arrivals. Lost samples are NaN."""
        assert self.array is not None
        weights = []
        for track in tracks:
            others = [arrival for arrival in self.scan.arrivals if not track.is_near(arrival.bearing_deg)]
            weights.append(beam_weights(self.array, self._framing.hz, track.bearing_deg, track.elevation_deg, others))
        sound = self._framing.sound(np.stack(weights, 1).conj() @ self._spectra)[:, -self._length :]
        sound[:, np.flatnonzero(self._lost[: -self._framing.hop][-self._length :])] = np.nan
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
