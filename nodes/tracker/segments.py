"""Ten seconds of envelopes to whitened spectra, one for each guess at the bands in which a vessel is heard."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, ENVELOPE_S, Envelope, Place
from wakeline.nodes.tracker.notch import notch
from wakeline.nodes.tracker.settings import SHORTEST_S
from wakeline.nodes.tracker.transforms import band_spectra, combined_power, joined, power_of
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import CELLS, HIGHEST_HZ, HZ, floor_of, to_grid
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data

SEGMENT_S = 10
# Padded to twice its length, so that no line falls between bins.
POINTS = 2 * SEGMENT_S * ENVELOPE_RATE_HZ
STEP_HZ = ENVELOPE_RATE_HZ / POINTS
TOP_HZ = 1.05 * HIGHEST_HZ
BINS = int(TOP_HZ / STEP_HZ)
SPECTRUM_HZ = np.arange(round(HIGHEST_HZ / STEP_HZ), dtype=np.float64) * STEP_HZ

# Bands are summed into four parts that end at 3.4, 6.4, 11.6 and 18 kHz, and a band group is a run of parts.
PART_EDGES = np.array([0, 4, 6, 9, 12])
GROUP_PARTS = np.array([(0, 1), (0, 2), (0, 4), (1, 3), (2, 4)])
GROUPS, ALL_BANDS = len(GROUP_PARTS), 2
GROUP_BANDS = PART_EDGES[GROUP_PARTS]

# One periodogram passes this many times its floor in 1 bin of 150. Leaving those out lowers the mean by the bias.
LINE_RATIO, FLOOR_BIAS = 5.0, 0.957

# Spectra are kept as bytes, in quarters of a dB from −12 dB.
CODES_A_DB, FLOOR_CODE = 4, 48
RATIOS = (10 ** ((np.arange(256) - FLOOR_CODE) / (10 * CODES_A_DB))).astype(np.float32)
_LOWEST_RATIO, _RANGE = float(RATIOS[0]), float(RATIOS[-1] / RATIOS[0])
_CODES_A_NEPER = 10 * CODES_A_DB / math.log(10)
_BIN_OF_CELL = np.rint(HZ / STEP_HZ).astype(np.int64)
# Each bin of `SPECTRUM_HZ` lies between two cells, which have these shares in it.
_BIN_PLACES = np.interp(SPECTRUM_HZ, HZ, np.arange(CELLS))
_CELLS_BELOW = np.minimum(_BIN_PLACES, CELLS - 2).astype(np.int64)
_SHARES_ABOVE = (_BIN_PLACES - _CELLS_BELOW).astype(np.float32)
_SHARES_BELOW = (1 - _SHARES_ABOVE) * (HZ[0] <= SPECTRUM_HZ)


class Segment(Data):
    """What is kept of ten seconds for the search to look back on."""

    place: Place
    duration_s: float
    weight: float
    """The sound in it, as a share of a whole segment."""
    codes: NDArray[np.uint8]
    """(groups, cells): power over the floor, as indices of `RATIOS`. The lines of known combs are erased."""


class DemonSpectra(NamedTuple):
    """The DEMON spectrum of a stretch of sound, in all its bands."""

    hz: NDArray[np.float64]
    """(bins,): even steps from 0 Hz."""
    power: Floats
    """(bins,): the mean over the segments, on a relative scale."""
    waterfall_db: Floats
    """(segments, bins): each `SEGMENT_S` by itself, in dB above its floor."""


def demon_spectra(envelopes: Sequence[Envelope]) -> DemonSpectra:
    """From one channel's consecutive envelopes. Each segment counts by the sound in it."""
    each = SEGMENT_S // ENVELOPE_S
    segments = [envelopes[first : first + each] for first in range(0, len(envelopes), each)]
    sound_s = [sum(it.sound_s for it in segment if len(it.modulation)) for segment in segments]
    if max(sound_s, default=0) < SHORTEST_S:
        raise InputError(f"a DEMON spectrum needs {SHORTEST_S:g} s of sound, at {LOWEST_PROPELLER_RATE_HZ} Hz or more")
    if sum(envelope.duration_s for envelope in segments[-1]) < SHORTEST_S:
        del segments[-1], sound_s[-1]
    spectra = [(ratio[ALL_BANDS], at_cells(floor[ALL_BANDS])) for ratio, floor in map(whiten, segments)]
    power = on_even_steps(np.average([ratio * floor for ratio, floor in spectra], 0, sound_s))
    waterfall = np.array([on_even_steps(ratio) for ratio, _ in spectra])
    return DemonSpectra(SPECTRUM_HZ, power, 10 * np.log10(np.maximum(waterfall, RATIOS[0])))


def on_even_steps(values: Floats) -> Floats:
    """(cells,) to (bins,) at `SPECTRUM_HZ`. Zero below the grid."""
    below, above = values.take(_CELLS_BELOW), values.take(_CELLS_BELOW + 1)
    return np.asarray(below * _SHARES_BELOW + above * _SHARES_ABOVE, np.float32)


def erase(segment: Segment, cells: NDArray[np.bool_]) -> None:
    """Hide these cells from the search."""
    np.copyto(segment.codes, FLOOR_CODE, where=cells)


def at_cells(values: Floats) -> Floats:
    """(bins,) at `STEP_HZ` to (cells,), for values as smooth as a floor."""
    return np.asarray(values.take(_BIN_OF_CELL), np.float32)


def encode(ratio: Floats) -> NDArray[np.uint8]:
    """The nearest of `RATIOS`."""
    return quarter_db(ratio, _LOWEST_RATIO)


def quarter_db(ratio: Floats, lowest: float) -> NDArray[np.uint8]:
    """Powers as bytes, in quarters of a dB above the `lowest`."""
    steps = ratio.clip(lowest, lowest * _RANGE)
    np.log(steps, out=steps)  # NumPy's log10 takes four times as long
    steps *= _CODES_A_NEPER
    steps += 0.5 - _CODES_A_NEPER * math.log(lowest)
    return steps.astype(np.uint8)


def whiten(envelopes: Sequence[Envelope]) -> tuple[Floats, Floats]:
    """Each group's power over its floor (groups, cells), and that floor (groups, bins).

    Bands are weighed by the inverse of their noise at each modulation frequency, which is best for a vessel that
    modulates them equally. A group with no sound is flat.
    """
    modulation, used = joined(envelopes), np.asarray(sum(it.baseline for it in envelopes) > 0)
    spectra = band_spectra(modulation, used, PART_EDGES, POINTS)
    noise = floor_of(power_of(spectra, BINS), STEP_HZ, LINE_RATIO)
    power = combined_power(spectra, noise, GROUP_PARTS, silent=1e-9, least=0.0)
    floor = floor_of(power, STEP_HZ, LINE_RATIO)
    floor *= np.float32(1 / FLOOR_BIAS)
    power /= floor
    notch(power, STEP_HZ, SEGMENT_S, modulation.shape[1] / ENVELOPE_RATE_HZ)
    return to_grid(power, STEP_HZ), floor
