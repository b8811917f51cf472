"""What a person would look at to tell a propeller from clutter, as named numbers.

Cavitation is broadband noise, modulated in all its bands at once, all the time, and through much of each turn. Beats
and fish are narrow in the carrier. Clicks are narrow in time. A call is brief, and glides. Hum lies near the mains.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, MODULATION_UNIT
from wakeline.nodes.tracker.excerpt import STEP_S, Excerpt, Lines, strength
from wakeline.nodes.tracker.spectra import MAINS_HZ, ORDERS, CombSpectra
from wakeline.nodes.tracker.transforms import padded_rfft
from wakeline.numerics.bands import BANDS
from wakeline.numerics.jit import Floats

Named = dict[str, ArrayLike]

# Whales and fish click at these rates.
ANIMAL_HZ = (0.6, 4.5)
# The modulation's filter delays it by this many samples more than the bursts.
LAG = 4
# Holes in this share of the sound can cut lines into it.
HOLES = 0.005
# Their sidebands are at least this much lower than the line that they come from.
SIDEBAND = 20.0
# A burst rings for this many samples, which is 40 ms.
RINGING = 25
# Other lines count from this frequency, and are neighbours of the strongest within this much.
LOWEST_LINE_HZ, NEIGHBOUR_HZ = 0.6, 2.5
_APART = np.abs(np.arange(BANDS) - np.arange(BANDS)[:, None]).ravel()
# (3, pairs of bands): those that are next to each other, a few apart, and far apart.
_PAIRS = np.array([(low <= _APART) & (high >= _APART) for low, high in ((1, 1), (2, 3), (4, BANDS))], float)
# The first of each run of harmonics whose power is summed, from 0.
_RUNS = [0, 1, 3, 7, 12, 20]


class Look(NamedTuple):
    """One look at a candidate: what the classifier is given."""

    start_s: float
    end_s: float
    edges: tuple[bool, bool]
    """Whether it was heard to start there, and to stop."""
    lines: Lines
    exact_hz: float
    """Its strongest line, as finely as the look resolves it."""
    breadth: float
    """How clearly other bands move with the strongest, in standard deviations."""
    cut_from_hum: bool
    """Whether it may be a sideband, which holes in the sound cut into a much louder hum."""
    features: Named

    def vector(self) -> Floats:
        """The features in a row."""
        return np.concatenate(list(self.features.values()), None, dtype=np.float32)


def measure(excerpt: Excerpt, spectra: CombSpectra, score: float, edges: tuple[bool, bool]) -> Look:
    """Of a comb that fills the excerpt. `score` is the search's, and `edges` whether it was heard to start and stop."""
    in_bands = _in_bands(excerpt, spectra)
    beat = spectra.matched @ excerpt.modulation.astype(np.float32)
    beat -= beat.mean()
    features: Named = {
        "duration": np.log(excerpt.duration_s),
        "edges": edges,
        "holes": min(excerpt.lost / HOLES, 1),
        "score": _squashed([score, spectra.score]),
        **_harmonics(spectra),
        **_strongest_line(spectra),
        **in_bands,
        **_in_time(excerpt, spectra, beat),
        **_in_a_cycle(excerpt, spectra, beat),
    }
    cut_from_hum = excerpt.lost > HOLES / 5 and spectra.hum > SIDEBAND * spectra.ratio[spectra.peak]
    return Look(
        start_s=excerpt.start_s,
        end_s=excerpt.end_s,
        edges=edges,
        lines=spectra.lines,
        exact_hz=spectra.peak_hz,
        breadth=spectra.breadth,
        cut_from_hum=bool(cut_from_hum),
        features=features,
    )


def _harmonics(spectra: CombSpectra) -> Named:
    """A propeller has a few lines, of uneven height. Brief pulses have many, which hardly fall off."""
    heights, power = spectra.heights, spectra.harmonic_power
    shares = power / (power.sum() + 1e-9)
    return {
        "spacing": np.log(spectra.lines.spacing_hz),
        "first harmonics": _squashed(heights[:8]),
        "highest lines": _squashed(np.sort(heights)[::-1][[0, 1, 2, 4, 7]]),
        "later harmonics": _squashed([_quantiles(heights[a:b], [0.5]) for a, b in pairwise([*_RUNS[2:], None])]),
        "power by order": np.sqrt(np.add.reduceat(shares, _RUNS)),
        "clear lines": np.log1p((heights > 5).sum()),
        "roughness": np.abs(np.diff(np.sqrt(shares[:12]))).sum(),
        "mean order": np.log1p(shares @ ORDERS),
    }


def _strongest_line(spectra: CombSpectra) -> Named:
    """How thin it is, what stands beside it, and how near it lies to the mains."""
    ratio, peak, step_hz = spectra.ratio, spectra.peak, spectra.step_hz
    hz, top = peak * step_hz, spectra.ratio[spectra.peak]

    def within(reach: float) -> slice:
        return slice(max(peak - int(reach), 0), peak + int(reach) + 1)

    excess = np.array([(ratio[within(2 + peak * share)] - 1).sum() for share in (0, 0.003, 0.01, 0.03, 0.08)])
    others = np.where(spectra.on_comb, 1, ratio)
    others[: _bins_below(LOWEST_LINE_HZ, step_hz)] = 1
    off_mains_hz = np.abs(hz - MAINS_HZ) / ORDERS[: MAINS_HZ.shape[1]]
    return {
        "frequency": np.log(hz),
        "width": np.log(np.maximum(excess / top, 0.5)),
        "floor's hump": np.log(
            spectra.floor[peak] / spectra.floor[[peak * 2 // 3, min(peak * 3 // 2, len(ratio) - 1)]]
        ),
        "floor": np.log(spectra.floor[peak] / spectra.floor[-1]),
        "neighbour": np.log(others[within(_bins_below(NEIGHBOUR_HZ, step_hz) - 1)].max() / top),
        "other lines": _squashed([others.max(), np.count_nonzero(others > 10)]),
        "off the mains": np.log(np.clip([off_mains_hz[:, 0].min(), off_mains_hz.min()], 0.1, 6)),
        "hum": np.log(max(spectra.hum, 5)),
    }


def _in_bands(excerpt: Excerpt, spectra: CombSpectra) -> Named:
    """Which carrier bands show the comb, whether they move together, and what else is in them."""
    used, cross = excerpt.baseline > 0, spectra.cross
    excess, agreement, deviations = spectra.excess, spectra.agreement, np.sqrt(spectra.values)
    coherence = (cross / np.sqrt(np.outer(excess + 1, excess + 1))).ravel()
    pairs = _PAIRS * (np.sqrt(np.outer(excess * used, excess * used)).ravel() + 1e-6)
    pairs /= pairs.sum(1, keepdims=True)
    shares = (excess + 1e-6) / (excess + 1e-6).sum()
    depth = np.sqrt(excess * spectra.line_noise * spectra.values / excerpt.modulation.shape[1]) / MODULATION_UNIT
    best, ranked = int(excess.argmax()), np.sort(excess)[::-1]
    level = np.log(np.where(used, excerpt.baseline, excerpt.baseline.mean() + 1e-30))
    bump = _detrended(level, (used + 1e-3) ** 2)
    hiss = np.log(np.maximum(spectra.hiss, 10) / 500) * used
    return {
        "bands": used.sum(),
        "values": np.log(spectra.values),
        "height by band": _squashed(excess * deviations),
        "agreement by band": _squashed(agreement.real * deviations),
        "depth by band": np.log(depth + 0.01),
        "ranked bands": np.sqrt(ranked[[1, 2, 3, 5, 8]] / (ranked[0] + 1e-6)),
        "best band": [best, *_squashed([agreement.real[best] * deviations, abs(agreement.imag[best]) * deviations])],
        "in phase": pairs @ coherence.real,
        "out of phase": pairs @ np.abs(coherence.imag),
        "noise in phase": _PAIRS @ spectra.noise_cross.real.ravel() / _PAIRS.sum(1),
        "carrier's bump": [bump[best], bump @ shares],
        # Tones and buzzes are steadier from moment to moment than noise is, and clicks less so.
        "carrier's hiss": [hiss[best], hiss @ shares],
    }


def _in_time(excerpt: Excerpt, spectra: CombSpectra, beat: Floats) -> Named:
    """Whether the lines last, or come and go with the level as calls do."""
    power, _ = strength(beat, spectra.lines)
    step = round(STEP_S * ENVELOPE_RATE_HZ)
    tenths = beat[: len(beat) // step * step].reshape(-1, 5, step // 5)
    level = tenths.mean(2)
    swings = tenths - level[..., None]
    # The limiter mutes what is loud, so a call leaves a stretch that is flat.
    liveliness = np.log(np.sqrt(np.vecdot(swings, swings) / tenths.shape[2]) + 1).ravel()
    level /= MODULATION_UNIT
    power, step_level = power[: len(level)], level.mean(1)
    mean_power = float(power.mean())
    return {
        "strength": np.log(mean_power + 0.1),
        "fill": mean_power**2 / (power @ power / len(power) + 1e-9),
        "strength's quantiles": np.log(_quantiles(power, [0.1, 0.3, 0.5]) / (mean_power + 1e-9) + 0.01),
        "level's swing": np.log([_centred(level.ravel())[1] + 0.01, _centred(step_level)[1] + 0.01]),
        "level's skew": _skew(level.ravel()),
        "strength with level": _correlation(power, step_level),
        "liveliness": _quantiles(liveliness, [0.03, 0.2, 0.97]) - _quantiles(liveliness, [0.5]),
    }


def _in_a_cycle(excerpt: Excerpt, spectra: CombSpectra, beat: Floats) -> Named:
    """Whether the lines are owed to a few moments of each cycle, and whether the limiter's bursts keep their time."""
    samples, bursts = len(beat), excerpt.bursts.astype(np.float32)
    # The loudest are cut down, or a lone blast, which is at one phase by itself, would pass for a train.
    cuts = [np.minimum(sizes, _quantiles(sizes, [0.998]) + 1) ** 2 for sizes in bursts]
    of_beat, *of_cuts = padded_rfft([beat, *cuts], spectra.points)
    cycle = spectra.waveform(of_beat)[:samples]
    smooth = np.convolve(beat, np.ones(7, np.float32), "same")  # over 12 ms
    owed, squares, top = beat * cycle / (beat @ cycle + 1e-9), cycle * cycle, np.abs(cycle).max()
    features: Named = {
        "cycle's skew": _squashed(_skew(cycle)),
        "cycle's crest": np.log(squares @ squares / samples / ((cycle @ cycle / samples) ** 2 + 1e-20) + 1),
        "skew": [_skew(beat), _skew(smooth)],
        "owed to peaks": [owed @ (smooth > high) for high in _quantiles(smooth, [0.98, 0.9, 0.7])],
    }
    animal_bins = slice(*(round(hz / spectra.step_hz) for hz in ANIMAL_HZ))
    for name, sizes, cut, of_cut in zip(("low", "high"), bursts, cuts, of_cuts, strict=True):
        starts, marked = (sizes > 0).nonzero()[0], np.zeros(samples + RINGING, bool)
        marked[starts[:, None] + np.arange(RINGING)] = True
        marked = marked[:samples]
        ringing, onsets = np.count_nonzero(marked) / samples, np.count_nonzero(marked[1:] > marked[:-1])
        energy = sizes**2 / (sizes @ sizes + 1e-9)
        locking = np.sqrt(spectra.points) / (cut.sum() + 20)
        features |= {
            f"{name} bursts": np.log([len(starts) / samples + 1e-3, ringing + 1e-2]),
            f"{name} bursts' size": np.log1p(energy @ sizes),
            f"{name} bursts a cycle": np.log(onsets / (excerpt.duration_s * spectra.lines.spacing_hz) + 0.02),
            f"owed to {name} bursts": owed @ marked - ringing,
            f"{name} bursts in time": [
                energy[:-LAG] @ cycle[LAG:] / (top + 1e-9),
                locking * np.abs(of_cut[spectra.bins]).max(),
                locking * np.abs(of_cut[animal_bins]).max(),
            ],
        }
    return features


def _bins_below(hz: float, step_hz: float) -> int:
    return math.ceil(round(hz / step_hz, 6))


def _squashed(values: ArrayLike) -> NDArray[np.float64]:
    """Even near zero, and logarithmic far from it."""
    return np.asarray(np.arcsinh(np.divide(values, 2)))


def _quantiles(values: NDArray[np.floating], shares: list[float]) -> NDArray[np.floating]:
    return np.sort(values)[[int(share * len(values)) for share in shares]]


def _centred(values: NDArray[np.floating]) -> tuple[NDArray[np.floating], float]:
    """The values less their mean, and their standard deviation."""
    centred = values - values.sum() / len(values)
    return centred, math.sqrt(centred @ centred / len(values))


def _skew(values: NDArray[np.floating]) -> float:
    centred, deviation = _centred(values)
    return float((centred * centred) @ centred) / len(values) / (deviation**3 + 1e-12)


def _correlation(one: NDArray[np.floating], other: NDArray[np.floating]) -> float:
    (one, one_deviation), (other, other_deviation) = _centred(one), _centred(other)
    return float(one @ other) / len(one) / (one_deviation * other_deviation + 1e-9)


def _detrended(values: Floats, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """What is left of them beside the straight line that fits best."""
    places, shares = np.arange(len(values)), weights / weights.sum()
    across, up = places - places @ shares, values - values @ shares
    return np.asarray(up - across * ((across * up) @ shares) / ((across * across) @ shares))
