"""The latest envelopes as one array, and the stretch of them in which a comb is there."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope, Place
from wakeline.nodes.tracker.segments import GROUP_BANDS
from wakeline.nodes.tracker.settings import SHORTEST_S
from wakeline.nodes.tracker.transforms import band_sums, joined, padded_rfft, quick_length
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import FLOOR_HZ, FLOOR_SHARE, HIGHEST_HZ, NOTCH_HZ, RESOLUTION_HZ

# A comb's strength is followed in steps this long, on its strongest few lines.
STEP_S, LINES = 0.5, 5
# A line is taken this far on either side, which resolves about two seconds.
REACH_HZ = 0.5
_POINTS_A_STEP = 8
# The ln likelihood ratio that it takes to put an edge where the segments showed none.
EDGE_COST = 4.0
# A harmonic this near to the mains or a codec's frame rate is no evidence.
NOTCHED_HZ = 0.3


class Lines(NamedTuple):
    """Where a comb's lines are to be found in an excerpt."""

    hz: NDArray[np.float64]
    """Strongest first."""
    spacing_hz: float
    smear: float
    """The share by which they may lie to either side, since speed changes."""
    group: int
    """The band group that shows them best."""
    others: "Sequence[Lines]" = ()
    """The combs beside it, whose lines are no evidence for it."""

    def without(self, others: "Sequence[Lines]") -> "Lines":
        """The same beside `others`. It keeps the lines that are well clear of them or, failing those, less clear."""
        if not others:
            return self
        beside = self._replace(others=others)
        own = self.hz[beside.is_free(self.hz, 2 * REACH_HZ)]
        own = own if len(own) else self.hz[beside.is_free(self.hz)]
        return beside._replace(hz=own) if len(own) else self

    def is_free(self, hz: NDArray[np.float64], margin_hz: float = RESOLUTION_HZ) -> NDArray[np.bool_]:
        """Whether a line at each frequency is evidence: in the spectrum, and off the mains, codecs and other combs."""
        multiples = hz.ravel() / NOTCH_HZ[:, None]
        off_notch_hz = (np.abs(multiples - np.rint(multiples)) * NOTCH_HZ[:, None]).min(0).reshape(hz.shape)
        free = (hz < HIGHEST_HZ) & (off_notch_hz > NOTCHED_HZ)
        for other in self.others:
            reach_hz = margin_hz + (self.smear + other.smear) * other.hz
            free &= (np.abs(hz.ravel() - other.hz[:, None]) > reach_hz[:, None]).all(0).reshape(hz.shape)
        return np.asarray(free)


class Excerpt(NamedTuple):
    """An unbroken run of one channel's envelopes."""

    start_s: float
    """Seconds since the stream's first sample."""
    modulation: NDArray[np.int8]
    """(bands, samples)"""
    bursts: NDArray[np.uint8]
    """(2, samples)"""
    baseline: Floats
    """(bands,): zero where a band is empty."""
    lost: float
    """The share of the sound that is missing."""

    @property
    def duration_s(self) -> float:
        return int(self.modulation.shape[1]) / ENVELOPE_RATE_HZ

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s


class SparseEnvelope(Envelope):
    """An envelope as the tracker keeps it, in an eighth less memory: `bursts` has only the values that are not zero."""

    burst_places: NDArray[np.uint16]
    """Where they lie in the flat array."""


def compact(envelope: Envelope) -> Envelope:
    """The same sound, in the form that takes less memory."""
    places = (envelope.bursts.ravel() > 0).nonzero()[0]
    if 3 * len(places) >= envelope.bursts.size:
        return envelope
    sparse: dict[str, Any] = {"bursts": envelope.bursts.take(places), "burst_places": places.astype(np.uint16)}
    return SparseEnvelope(**vars(envelope) | sparse)


def _bursts(envelope: Envelope) -> NDArray[np.uint8]:
    if not isinstance(envelope, SparseEnvelope):
        return envelope.bursts
    bursts = np.zeros((2, envelope.modulation.shape[1]), np.uint8)
    bursts.put(envelope.burst_places, envelope.bursts)
    return bursts


def excerpt_of(envelopes: Sequence[Envelope], start_s: float, end_s: float = np.inf) -> Excerpt:
    """What consecutive `envelopes` hold between two moments of the stream."""
    within = [it for it in envelopes if start_s - it.duration_s < it.places[0].stream_s < end_s]
    begin_s = within[0].places[0].stream_s
    modulation = joined(within)
    seen_s = max(start_s - begin_s, 0), min(end_s - begin_s, modulation.shape[1] / ENVELOPE_RATE_HZ)
    kept = slice(*(round(time_s * ENVELOPE_RATE_HZ) for time_s in seen_s))
    bursts = np.concatenate([_bursts(envelope) for envelope in within], 1)
    # Each baseline is that of its envelope's last two seconds, so the last may lie past the end.
    ranked = np.sort([envelope.baseline for envelope in within[:-1] or within], 0)
    baseline = (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2
    lost = sum(it.silent_s + it.invalid_s for it in within) / sum(it.duration_s for it in within)
    return Excerpt(max(start_s, begin_s), modulation[:, kept], bursts[:, kept], baseline, lost)


def place_at(envelopes: Sequence[Envelope], stream_s: float) -> Place:
    """Where a moment within the `envelopes` lies, on the clock and in its file."""
    before = [place for envelope in envelopes for place in envelope.places if place.stream_s <= stream_s][-1]
    later_s = stream_s - before.stream_s
    time, offset_s = round(before.time + later_s, 3), round(before.offset_s + later_s, 3)
    return Place(stream_s=stream_s, time=time, file=before.file, offset_s=offset_s)


def strength(beat: Floats, lines: Lines) -> tuple[NDArray[np.float64], float]:
    """The power of the lines over their floor each `STEP_S`, and the values that each is worth.

    `beat` (samples,) has a mean of zero.
    """
    step = round(STEP_S * ENVELOPE_RATE_HZ)
    steps = -(-len(beat) // step)
    points = quick_length(len(beat) + 4 * ENVELOPE_RATE_HZ)  # padded, so that the end does not wrap round to the start
    spectrum, bins_a_hz = padded_rfft([beat], points)[0], points / ENVELOPE_RATE_HZ
    strongest_hz = lines.hz[:LINES].tolist()
    # Each line, moved to 0 Hz and scaled to its floor. Back in time it has `_POINTS_A_STEP`.
    moved, values = np.zeros((len(strongest_hz), _POINTS_A_STEP * points // step), np.complex128), []
    for row, hz in zip(moved, strongest_hz, strict=True):
        reach_hz = min(max(REACH_HZ, 2 * lines.smear * hz), 0.7 * lines.spacing_hz, _POINTS_A_STEP * REACH_HZ)
        centre, reach, around = (round(it * bins_a_hz) for it in (hz, reach_hz, max(FLOOR_HZ, FLOOR_SHARE * hz)))
        beside = np.sort(np.abs(spectrum[max(centre - around, reach // 2) : centre + around]))
        floor, window = float(beside[len(beside) // 2]) ** 2 / math.log(2), _hann(reach)
        scale = math.sqrt(len(beat) / (points * floor + 1e-30))
        row[: len(window)] = spectrum[centre - reach : centre + reach + 1] * window * scale
        values.append(reach_hz * STEP_S)
    parts = np.fft.ifft(moved, norm="forward").view(float).reshape(len(moved), -1, 2 * _POINTS_A_STEP)[:, :steps]
    powers = np.vecdot(parts, parts) / _POINTS_A_STEP
    excess = np.maximum(powers.sum(1) / steps - 1, 0.05)
    gains = excess / (1 + excess)
    weights = gains * values
    return weights @ powers / weights.sum(), float(weights.sum() ** 2 / (weights @ gains))


@lru_cache(maxsize=256)
def _hann(reach: int) -> NDArray[np.float64]:
    """A window of unit energy, this many bins to either side."""
    window = np.hanning(2 * reach + 1)
    return np.asarray(window / np.linalg.norm(window))


def extent(excerpt: Excerpt, lines: Lines, likely: tuple[float, float], loudest: float = np.inf) -> tuple[float, float]:
    """The start and the end of the comb within the excerpt, in seconds of the stream.

    It is the likeliest stretch for the lines to be above their floor in, and no higher outside it. A comb too faint
    to show its edges keeps the `likely` ones. A power above `loudest` counts as that, which keeps a faint tail in.
    """
    power, values = strength(band_sums(excerpt.modulation, excerpt.baseline > 0, GROUP_BANDS[lines.group]), lines)
    edges_s = np.minimum(excerpt.start_s + STEP_S * np.arange(len(power) + 1), excerpt.end_s)
    running, order = np.append(0, np.minimum(power, loudest).cumsum()), np.arange(len(edges_s))
    steps = np.maximum(order - order[:, None], 1)  # [start, end]
    mean = np.maximum((running - running[:, None]) / steps, 1)
    merit = values * steps * (mean - 1 - np.log(mean))
    start_cost, end_cost = (EDGE_COST * (order != np.abs(edges_s - edge_s).argmin()) for edge_s in likely)
    merit -= start_cost[:, None] + end_cost
    merit[edges_s - edges_s[:, None] < min(SHORTEST_S, excerpt.duration_s) - 1e-6] = -np.inf
    start, end = np.unravel_index(merit.argmax(), merit.shape)
    return float(edges_s[start]), float(edges_s[end])
