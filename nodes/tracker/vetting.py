"""What makes a comb and is no vessel, told by what it is.

Cavitation is broadband noise, modulated all the time and through much of each turn. Beats, echosounders and fish are
narrow in the carrier. Clicks are narrow in time. A call is brief. A codec keeps to its frame rate exactly.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.bands import BANDS, LEAKAGE, NEIGHBOURS
from wakeline.nodes.loggrid import CELLS, OFFSETS, STEP
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.nodes.tracker.segments import BINS, STEP_HZ, joined, taper, transform
from wakeline.nodes.tracker.track import Track

LINES = 5  # the strongest lines are the ones examined
# Standard deviations by which the comb must show in bands away from its strongest.
BROAD_SIGMA = 2.5
# Bursts that keep this close to one phase of the comb, in at least this share of its cycles, are a train of clicks.
LOCKED, LOCKED_CYCLES = 0.72, 0.4
# A train of short pulses has harmonics 9 to 24 at more than this share of the power of the first eight.
FLAT = 0.3
# Steady lines in noise fill at least half the time. A call fills less than this.
BRIEF = 0.3
# The frames of MP3, and of AAC at low rates. The commonest codecs and the mains never get this far.
CODEC_HZ = np.array([48_000 / 1152, 44_100 / 1152, 32_000 / 1152, 32_000 / 1024, 24_000 / 1024, 22_050 / 1024, 15.625])
CODEC_WITHIN_HZ = 0.012


def impostor(track: Track, segments: Sequence[Sequence[Envelope]]) -> str | None:
    """What the comb is, if it is no vessel, from the envelopes of its latest segments."""
    lines_hz = track.lines_hz()[:LINES]
    if _clicks_lock(track, segments) or _flat(track):
        return "clicks"
    found = [
        _line_bins(parts, lines_hz * np.exp(-STEP * track.drift * age)) for age, parts in enumerate(segments[::-1])
    ]
    values, noise = (np.concatenate(part, 1) for part in zip(*found, strict=True))
    envelopes = [envelope for parts in segments for envelope in parts]
    if not _broadband(values, noise, np.mean([envelope.baseline for envelope in envelopes], 0)):
        return "narrowband"
    says = np.maximum((np.abs(values) ** 2 / noise).mean(1) - 1, 1e-3) / noise.mean(1)
    modulation = np.sqrt(says).astype(np.float32) @ joined(envelopes)[0]
    filled, exact_hz = _line_in_time(modulation, float(lines_hz[0]))
    if filled < BRIEF:
        return "brief"
    if np.abs(exact_hz - CODEC_HZ * np.maximum(np.rint(exact_hz / CODEC_HZ), 1)).min() < CODEC_WITHIN_HZ:
        return "codec"
    return None


def _line_bins(
    envelopes: Sequence[Envelope], lines_hz: NDArray[np.float64]
) -> tuple[NDArray[np.complex64], NDArray[np.float64]]:
    """Each band's independent spectral values across the lines of one segment, and their noise, both (bands, values)."""
    modulation, used = joined(envelopes)
    spectra = transform(modulation.astype(np.float32)) * used[:, None]
    apart = max(round(ENVELOPE_RATE_HZ / modulation.shape[1] / STEP_HZ), 1)
    values, noise = [], []
    for line_hz in lines_hz:
        centre, reach = min(round(line_hz / STEP_HZ), BINS - 40), int(0.006 * line_hz / STEP_HZ / apart)
        around = round(max(1.5, 0.08 * line_hz) / STEP_HZ)
        level = np.median(np.abs(spectra[:, max(centre - around, 5) : centre + around]) ** 2, 1) / np.log(2)
        values.append(spectra[:, centre + apart * np.arange(-reach, reach + 1)])
        noise.append(np.repeat(np.where(level > 0, level, np.inf)[:, None], 2 * reach + 1, 1))
    return np.concatenate(values, 1), np.concatenate(noise, 1)


def _broadband(values: NDArray[np.complex64], noise: NDArray[np.float64], baseline: NDArray[np.float64]) -> bool:
    """Whether bands away from the strongest move with it, by more than its leakage explains."""
    heights = (np.abs(values) ** 2 / noise).mean(1)
    depths = np.sqrt(np.maximum(np.abs(values) ** 2 - np.where(np.isfinite(noise), noise, 0), 0).mean(1))
    # A loud tone fills its neighbours too, so of the bands that show the comb well, take the loudest.
    peak = int((depths * baseline * (heights >= heights.max() / 3)).argmax())
    near = NEIGHBOURS[peak]
    weights = np.sqrt(np.maximum(heights - 1, 1e-6))[:, None] / np.sqrt(noise) * near[:, None]
    reference = (weights * values).sum(0)
    reference /= np.linalg.norm(reference) + 1e-30
    moves = (values @ reference.conj()).real
    variances = np.where(np.isfinite(noise).all(1), np.nan_to_num(noise, posinf=0) @ np.abs(reference) ** 2 / 2, np.inf)
    own = moves - LEAKAGE @ (np.abs(moves) * baseline * near) / np.maximum(baseline, 1e-30)
    distance = np.arange(BANDS) - peak
    for far in (~near, (distance >= 2) & (distance <= 4), (distance <= -2) & (distance >= -4)):
        precision = (far & (baseline > 0)) / variances
        if precision @ own > BROAD_SIGMA * np.sqrt(precision.sum()):
            return True
    return False


def _clicks_lock(track: Track, segments: Sequence[Sequence[Envelope]]) -> bool:
    """Whether the bursts that the limiter took away keep time with the comb."""
    spacing_hz = track.spacing_hz()
    for beat_hz in {spacing_hz, float(track.lines_hz()[0])}:
        locked = total = cycles = 0.0
        for envelopes in segments:
            bursts = np.concatenate([envelope.bursts for envelope in envelopes]).astype(np.float32)
            at = np.flatnonzero(bursts)
            turns = at * (beat_hz / ENVELOPE_RATE_HZ)
            paces = np.exp(-2j * np.pi * np.linspace(0.96, 1.04, 9)[:, None] * turns)
            locked += np.abs(paces @ bursts[at] ** 2).max()
            total += bursts[at] @ bursts[at]
            # Counted from the loud ones, so that a lone blast, which is at one phase by itself, is no train.
            cycles += len(np.unique(np.rint(turns[bursts[at] >= bursts.max() / 4]))) / (len(bursts) / ENVELOPE_RATE_HZ)
        if locked > LOCKED * total and cycles > LOCKED_CYCLES * beat_hz * len(segments):
            return True
    return False


def _flat(track: Track) -> bool:
    """Whether the harmonics go on and on, as those of short pulses do."""
    cells = track.cell + OFFSETS[:24]
    if cells[15] >= CELLS:
        return False
    cells = cells[cells < CELLS]
    ratio = track.recent[track.beam, cells]
    power = (ratio - 1) * track.floor[cells]
    return bool(
        np.median(ratio[8:]) > 1 + 1.2 / np.sqrt(track.recent_count) and np.median(power[8:]) > FLAT * power[:8].mean()
    )


def _line_in_time(modulation: NDArray[np.float32], line_hz: float) -> tuple[float, float]:
    """The share of the time that a line fills, and its exact frequency."""
    points = 128 * ENVELOPE_RATE_HZ
    spectrum = np.fft.rfft((modulation - modulation.mean()) * taper(len(modulation)), points)
    step_hz = ENVELOPE_RATE_HZ / points
    centre, reach = round(line_hz / step_hz), round(min(max(0.6, 0.02 * line_hz), 0.7 * line_hz) / step_hz)
    around = spectrum[centre - reach : centre + reach + 1]
    power = np.abs(np.fft.ifft(around * np.hanning(len(around)), 1024 + len(around))) ** 2
    filled = power.sum() ** 2 / max((power**2).sum(), 1e-30) / (len(power) * len(modulation) / points)
    return float(filled), (centre - reach + int(np.abs(around).argmax())) * step_hz
