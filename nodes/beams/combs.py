"""The search of the fixed beams for a comb: the way to a vessel that makes no peak of energy.

Where the sea's own noise has directions, a faint vessel is one more small bump among many, and only its beat marks it
out. A comb that is found here makes no passage. It only has a beam steered at it, which the tracker then judges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Values
from wakeline.formats.rates import GRID_S
from wakeline.nodes.beams.fixed import FixedBeams
from wakeline.nodes.beams.tracks import COMB_SEARCH_S, SAME_VESSEL_DEG, SPARE_BEAMS, Arrival
from wakeline.nodes.messages.bearing_course import turn_deg
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import CELL_VALUES, CELLS, HZ, NOTCH_HZ, OFFSETS, floor_of, significance, to_grid
from wakeline.pipeline.messages import Data

# A spectrum is taken of this many blocks, and the search is in the mean of the latest few.
SEGMENT_BLOCKS = 2
SEGMENTS = COMB_SEARCH_S // (SEGMENT_BLOCKS * GRID_S)
LINE_RATIO = 5.0
# Each harmonic adds its significance less this cost, as in the tracker's search.
HARMONICS, COST = 10, 2.5
# Well under the tracker's threshold, since a false comb here costs only a beam for some seconds.
LEAST_SCORE = 13.0
# A line counts in a beam only where it is at least this share as high as in any other, and this many times as high as
# at the hydrophones themselves. There a loud vessel, or clutter, stands as high as in any beam that it leaks into.
OWN_LINE, LEAST_GAIN = 0.5, 1.5
# A comb has a direction only where it is this many times as high in its beam as in most.
DIRECTED = 1.6
# An arrival is loud with this power over the noise at one hydrophone.
LOUD_SNR = 0.25
MAINS_REACH_HZ = 0.4

_NOTCHED = (np.abs((HZ[:, None] / NOTCH_HZ).round().clip(1) * NOTCH_HZ - HZ[:, None]) < MAINS_REACH_HZ).any(1)


class CombSearch(Data):
    """The latest DEMON spectra of an array's fixed beams, with the rows of `FixedBeams.envelopes`."""

    envelopes: list[NDArray[np.float32]] = field(default_factory=list)
    """(rows, samples), for each block of the segment under way."""
    ratios: list[NDArray[np.float32]] = field(default_factory=list)
    """(rows, cells), for each segment: power over the floor."""
    loud_deg: list[list[float]] = field(default_factory=list)
    """For each segment, the bearings of the loud arrivals. One that turns leaves its comb in the beams behind it."""

    def add(self, fixed: FixedBeams, number: int, known: Sequence[Arrival]) -> list[Arrival]:
        """Take the block of this `number`. If it ends a segment, return any combs away from the `known` arrivals."""
        self.envelopes = [*(it for it in self.envelopes if it.shape == fixed.envelopes.shape), fixed.envelopes]
        if (number + 1) % SEGMENT_BLOCKS:
            return []
        envelopes, self.envelopes = self.envelopes, []
        if len(envelopes) < SEGMENT_BLOCKS:
            return []
        ratio = _ratios(envelopes, fixed.rate_hz)
        self.ratios = [*(it for it in self.ratios if it.shape == ratio.shape), ratio][-SEGMENTS:]
        self.loud_deg = [*self.loud_deg, [it.bearing_deg for it in known if it.snr > LOUD_SNR]][-SEGMENTS:]
        taken_deg = [*(it.bearing_deg for it in known), *chain.from_iterable(self.loud_deg)]
        mean = sum(self.ratios[1:], self.ratios[0]) / np.float32(len(self.ratios))
        return list(_combs(mean, len(self.ratios), fixed.bearings_deg, taken_deg))


def _ratios(envelopes: list[Floats], rate_hz: float) -> Floats:
    """(rows, cells): the DEMON spectra over their floors."""
    padded = np.concatenate([*envelopes, *map(np.zeros_like, envelopes)], 1)  # so that no line falls between bins
    spectra, step_hz = np.fft.rfft(padded, norm="ortho"), rate_hz / padded.shape[1]
    power = np.asarray(spectra.real**2 + spectra.imag**2, np.float32)
    return np.asarray(to_grid(power / floor_of(power, step_hz, LINE_RATIO), step_hz) * ~_NOTCHED)


def _combs(ratio: Floats, segments: int, bearings_deg: Values, taken_deg: list[float]) -> Iterator[Arrival]:
    """The best first, each away from those before it and from the bearings that are taken."""
    excess = ratio - 1
    gains = np.maximum(significance(ratio[:-1], segments * CELL_VALUES) - COST, 0)
    gains *= excess[:-1] >= np.maximum(OWN_LINE * excess.max(0), LEAST_GAIN * excess[-1])
    scores = gains.copy()
    for offset in OFFSETS[1:HARMONICS]:
        scores[:, : CELLS - offset] += gains[:, offset:]
    reach_deg = max(SAME_VESSEL_DEG, 0.8 * np.diff(bearings_deg).max(initial=0))
    scores[(np.abs(turn_deg(bearings_deg[:, None], taken_deg)) < reach_deg).any(1)] = 0
    for _ in range(SPARE_BEAMS):
        beam, cell = map(int, np.unravel_index(scores.argmax(), scores.shape))
        if scores[beam, cell] < LEAST_SCORE:
            return
        lines = [line for line in cell + OFFSETS[:HARMONICS] if line < CELLS and gains[beam, line]]
        heights = np.sqrt(np.maximum(excess[:-1, lines] @ excess[beam, lines], 0))
        if len(heights) == 1 or heights[beam] > DIRECTED * np.median(heights):
            yield _direction(heights, beam, bearings_deg)
        scores[max(beam - 1, 0) : beam + 2] = 0


def _direction(heights: Floats, beam: int, bearings_deg: Values) -> Arrival:
    """Between the beams, from the comb's height in each. Its energy was too little to measure."""
    step_deg = bearings_deg[1] - bearings_deg[0] if len(bearings_deg) > 1 else 0.0
    before, middle, after = heights.take([beam - 1, beam, beam + 1], mode="wrap")
    is_end = len(bearings_deg) * step_deg < 359 and beam in (0, len(heights) - 1)
    shift = 0.0 if is_end else np.clip((after - before) / max(2 * (2 * middle - before - after), 1e-9), -1, 1)
    return Arrival(float(bearings_deg[beam] + shift * step_deg) % 360, 0.0, float(step_deg) / 2, 0.0)
