"""What a person would look at to tell a propeller from clutter, as named numbers.

Cavitation is broadband noise, modulated in all its bands at once, all the time, and through much of each turn. Beats
and fish are narrow in the carrier. Clicks are narrow in time. A call is brief, and glides. Hum lies near the mains.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, MODULATION_UNIT
from wakeline.nodes.tracker.excerpt import STEP_S, Excerpt, Lines, strength
from wakeline.nodes.tracker.segments import padded_rfft
from wakeline.nodes.tracker.spectra import MAINS_HZ, ORDERS, CombSpectra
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
_APART = np.abs(np.arange(BANDS) - np.arange(BANDS)[:, None])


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
        return np.concatenate([np.ravel(value) for value in self.features.values()], dtype=np.float32)


def measure(excerpt: Excerpt, spectra: CombSpectra, score: float, edges: tuple[bool, bool]) -> Look:
    """Of a comb that fills the excerpt. `score` is the search's, and `edges` whether it was heard to start and stop."""
    in_bands = _in_bands(excerpt, spectra)
    beat = spectra.matched @ excerpt.modulation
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
    runs = [slice(*ends) for ends in ((0, 1), (1, 3), (3, 7), (7, 12), (12, 20), (20, 42))]
    return {
        "spacing": np.log(spectra.lines.spacing_hz),
        "first harmonics": _squashed(heights[:8]),
        "highest lines": _squashed(np.sort(heights)[::-1][[0, 1, 2, 4, 7]]),
        "later harmonics": _squashed([_quantiles(heights[run], [0.5]) for run in runs[2:]]),
        "power by order": np.sqrt([shares[run].sum() for run in runs]),
        "clear lines": np.log1p((heights > 5).sum()),
        "roughness": np.abs(np.diff(np.sqrt(shares[:12]))).sum(),
        "mean order": np.log1p(shares @ ORDERS),
    }


def _strongest_line(spectra: CombSpectra) -> Named:
    """How thin it is, what stands beside it, and how near it lies to the mains."""
    ratio, peak, step_hz = spectra.ratio, spectra.peak, spectra.step_hz
    hz, top = peak * step_hz, spectra.ratio[spectra.peak]
    bins = np.arange(len(ratio))
    apart = np.abs(bins - peak)
    reaches = 2 + peak * np.array([0, 0.003, 0.01, 0.03, 0.08])
    excess = np.array([(ratio[apart <= reach] - 1).sum() for reach in reaches])
    others = np.where(spectra.on_comb | (bins * step_hz < 0.6), 1, ratio)
    off_mains_hz = np.abs(hz - MAINS_HZ) / ORDERS[: MAINS_HZ.shape[1]]
    return {
        "frequency": np.log(hz),
        "width": np.log(np.maximum(excess / top, 0.5)),
        "floor's hump": np.log(spectra.floor[peak] / spectra.floor[[peak * 2 // 3, min(peak * 3 // 2, bins[-1])]]),
        "floor": np.log(spectra.floor[peak] / spectra.floor[-1]),
        "neighbour": np.log(others[apart * step_hz < 2.5].max() / top),
        "other lines": _squashed([others.max(), (others > 10).sum()]),
        "off the mains": np.log(np.clip([off_mains_hz[:, 0].min(), off_mains_hz.min()], 0.1, 6)),
        "hum": np.log(max(spectra.hum, 5)),
    }


def _in_bands(excerpt: Excerpt, spectra: CombSpectra) -> Named:
    """Which carrier bands show the comb, whether they move together, and what else is in them."""
    used, cross = excerpt.baseline > 0, spectra.cross
    excess, agreement, deviations = spectra.excess, spectra.agreement, np.sqrt(spectra.values)
    coherence = cross / np.sqrt(np.outer(excess + 1, excess + 1))
    say = np.sqrt(np.outer(excess, excess) * np.outer(used, used)) + 1e-6
    distances = [(low <= _APART) & (high >= _APART) for low, high in ((1, 1), (2, 3), (4, BANDS))]
    depth = np.sqrt(excess * spectra.line_noise * spectra.values / excerpt.modulation.shape[1]) / MODULATION_UNIT
    best, ranked = int(excess.argmax()), np.sort(excess)[::-1]
    level = np.log(np.where(used, excerpt.baseline, excerpt.baseline.mean() + 1e-30))
    bump = level - np.polyval(np.polyfit(range(BANDS), level, 1, w=used + 1e-3), range(BANDS))
    hiss = np.log(np.maximum(spectra.hiss, 10) / 500) * used
    return {
        "bands": used.sum(),
        "values": np.log(spectra.values),
        "height by band": _squashed(excess * deviations),
        "agreement by band": _squashed(agreement.real * deviations),
        "depth by band": np.log(depth + 0.01),
        "ranked bands": np.sqrt(ranked[[1, 2, 3, 5, 8]] / (ranked[0] + 1e-6)),
        "best band": [best, *_squashed([agreement.real[best] * deviations, abs(agreement.imag[best]) * deviations])],
        "in phase": [np.average(coherence.real[pairs], weights=say[pairs]) for pairs in distances],
        "out of phase": [np.average(np.abs(coherence.imag[pairs]), weights=say[pairs]) for pairs in distances],
        "noise in phase": [spectra.noise_cross.real[pairs].mean() for pairs in distances],
        "carrier's bump": [bump[best], np.average(bump, weights=excess + 1e-6)],
        # Tones and buzzes are steadier from moment to moment than noise is, and clicks less so.
        "carrier's hiss": [hiss[best], np.average(hiss, weights=excess + 1e-6)],
    }


def _in_time(excerpt: Excerpt, spectra: CombSpectra, beat: Floats) -> Named:
    """Whether the lines last, or come and go with the level as calls do."""
    power, _ = strength(beat, spectra.lines)
    step = round(STEP_S * ENVELOPE_RATE_HZ)
    tenths = beat[: len(beat) // step * step].reshape(-1, 5, step // 5)
    level = tenths.mean(2) / MODULATION_UNIT
    # The limiter mutes what is loud, so a call leaves a stretch that is flat.
    liveliness = np.log(tenths.std(2) + 1).ravel()
    power = power[: len(level)]
    return {
        "strength": np.log(power.mean() + 0.1),
        "fill": power.mean() ** 2 / (np.mean(power**2) + 1e-9),
        "strength's quantiles": np.log(_quantiles(power, [0.1, 0.3, 0.5]) / (power.mean() + 1e-9) + 0.01),
        "level's swing": np.log([level.std() + 0.01, level.mean(1).std() + 0.01]),
        "level's skew": _skew(level.ravel()),
        "strength with level": _correlation(power, level.mean(1)),
        "liveliness": _quantiles(liveliness, [0.03, 0.2, 0.97]) - _quantiles(liveliness, [0.5]),
    }


def _in_a_cycle(excerpt: Excerpt, spectra: CombSpectra, beat: Floats) -> Named:
    """Whether the lines are owed to a few moments of each cycle, and whether the limiter's bursts keep their time."""
    cycle = spectra.waveform(beat)
    smooth = np.convolve(beat, np.ones(7, np.float32), "same")  # over 12 ms
    owed = beat * cycle / (beat @ cycle + 1e-9)
    tops = _quantiles(smooth, [0.98, 0.9, 0.7])
    features: Named = {
        "cycle's skew": _squashed(_skew(cycle)),
        "cycle's crest": np.log(np.mean((cycle**2) ** 2) / (np.mean(cycle**2) ** 2 + 1e-20) + 1),
        "skew": [_skew(beat), _skew(smooth)],
        "owed to peaks": [owed[smooth > top].sum() for top in tops],
    }
    for name, sizes in zip(("low", "high"), excerpt.bursts.astype(np.float32), strict=True):
        marked = np.zeros(len(sizes) + RINGING, bool)
        marked[np.flatnonzero(sizes)[:, None] + np.arange(RINGING)] = True
        marked = marked[: len(sizes)]
        energy = sizes**2 / (sizes @ sizes + 1e-9)
        onsets = np.count_nonzero(marked[1:] & ~marked[:-1])
        # The loudest are cut down, or a lone blast, which is at one phase by itself, would pass for a train.
        cut = np.minimum(sizes, _quantiles(sizes, [0.998]) + 1) ** 2
        locking = np.abs(padded_rfft(cut, spectra.points)) * np.sqrt(spectra.points) / (cut.sum() + 20)
        features |= {
            f"{name} bursts": [np.log(np.mean(sizes > 0) + 1e-3), np.log(marked.mean() + 1e-2)],
            f"{name} bursts' size": np.log1p(energy @ sizes),
            f"{name} bursts a cycle": np.log(onsets / (excerpt.duration_s * spectra.lines.spacing_hz) + 0.02),
            f"owed to {name} bursts": owed[marked].sum() - marked.mean(),
            f"{name} bursts in time": [
                energy[:-LAG] @ cycle[LAG:] / (np.abs(cycle).max() + 1e-9),
                locking[spectra.bins].max(),
                locking[slice(*(round(hz / spectra.step_hz) for hz in ANIMAL_HZ))].max(),
            ],
        }
    return features


def _squashed(values: ArrayLike) -> NDArray[np.float64]:
    """Even near zero, and logarithmic far from it."""
    return np.asarray(np.arcsinh(np.divide(values, 2)))


def _quantiles(values: NDArray[np.floating], shares: list[float]) -> NDArray[np.floating]:
    return np.sort(values)[[int(share * len(values)) for share in shares]]


def _skew(values: NDArray[np.floating]) -> float:
    centred = values - values.mean()
    return float(np.mean(centred * centred * centred) / (centred.var() ** 1.5 + 1e-12))


def _correlation(one: NDArray[np.floating], other: NDArray[np.floating]) -> float:
    return float(np.mean((one - one.mean()) * (other - other.mean())) / (one.std() * other.std() + 1e-9))
