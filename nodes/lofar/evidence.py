"""Whether a swell of level is a vessel's: by tones that came with it, or by the U shapes of interference."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wakeline.nodes.lofar.level import Curve, steadied
from wakeline.nodes.lofar.lines import SURE, Line, find_lines, gram_db, risen
from wakeline.nodes.messages.acoustic import Cue
from wakeline.nodes.messages.narrowband import Narrowband

# A vessel's line has gained this much on the quiet rows. Far ships' lines fade by less.
RISEN_DB = 4.0
# Machinery's lines are no wider than this, or than this share of their frequency. A chorus's are.
NARROW_HZ, NARROW_SHARE = 2.6, 0.004
# What a line is worth, by its sureness. One that is barely sure may be a call, or a peak of a rough spectrum.
SURENESS, WORTH = (SURE, 8.0, 14.0), (0.4, 1.0, 1.4)
# A fish's hum and a cable's strum are one series of up to this many harmonics.
VOICE_ORDERS, VOICE_HZ = 8, 0.4
# Fish hum above this pitch, and several at once differ by the first share. One cable keeps within the second.
FISH_HZ, FISH_SHARE, CABLE_SHARE = 60, 0.03, 0.01
# In 20 s the lines of a vessel that passes 20 s of travel away rise by 4.3 dB. A pump's come all at once.
STEP_DB = 8.0
LEAST_GRADUAL_DB, LEAST_GRADUAL_SHARE = 2.2, 0.6
# The Doppler shift of 20 kn, by which a line is looked for to each side.
DOPPLER_SHARE = 0.007
# Interference is looked for on a grid of log frequency, as ripples of so many cycles across it.
RIPPLE_LOW_HZ, RIPPLE_CELLS, RIPPLE_CYCLES = 100, 192, slice(5, 64)
# One fixed ripple that gives way to another turns the phase by about one radian. A moving one keeps turning it.
LEAST_TURN = 3.0
# Striations count for nothing at the first sureness, and as a plain line for each further standard deviation.
FAINT_STRIATION = 1.0


class Verdict(NamedTuple):
    cues: tuple[Cue, ...]
    lines: list[Line]
    """Those that came with the swell, highest first."""
    reason: str | None
    """Why it is no vessel, or None where it is one."""
    score: float


def judge(
    rows: Sequence[Narrowband], loud: Sequence[Narrowband], quiet: Sequence[Narrowband], closest: float, least: float
) -> Verdict:
    """The verdict on a swell, whose `rows` are loudest at the time `closest`. It needs `least` plain lines' worth."""
    lines = risen(find_lines(loud), quiet, RISEN_DB)
    lines = [line for line in lines if line.width_hz <= max(NARROW_HZ, NARROW_SHARE * line.hz) and not line.is_mains()]
    sureness = striation(rows, closest)
    worth, pattern = tonal_worth(lines), max(sureness - FAINT_STRIATION, 0)
    gradual = bool(lines) and is_gradual(rows, lines)
    score = (sureness**2 + sum(line.sureness**2 for line in lines[:1])) / (2 * np.log(10).item())
    if gradual * worth + pattern >= least:
        return Verdict(("tonals", "level") if gradual and worth >= WORTH[1] else ("level",), lines, None, score)
    if worth >= least:
        reason = "its tones came all at once, as machinery's do"
    elif _weights(lines).sum() >= least:
        reason = "its tones are one voice, as of fish or a strumming cable"
    else:
        reason = f"the level rose with {'too few' if lines else 'no'} tones, as in weather or a chorus"
    return Verdict(("level",), lines, reason, score)


def tonal_worth(lines: Sequence[Line]) -> float:
    """How many plain lines these are worth, where the series of harmonics that holds the most counts as one."""
    if not lines:
        return 0.0
    hz, weights = np.array([line.hz for line in lines]), _weights(lines)
    pitches_hz = (hz[:20, None] / np.arange(1, VOICE_ORDERS + 1)).reshape(-1, 1)
    places_hz = pitches_hz * np.clip(np.rint(hz / pitches_hz), 1, VOICE_ORDERS)
    reach_hz = VOICE_HZ + np.where(pitches_hz > FISH_HZ, FISH_SHARE, CABLE_SHARE) * hz
    voices = (np.abs(hz - places_hz) < reach_hz) * weights
    return float(weights.sum() - (voices.sum(1) - voices.max(1)).max())


def is_gradual(rows: Sequence[Narrowband], lines: Sequence[Line]) -> bool:
    """Whether the lines' level has changed well beyond what it did in its quickest 20 s."""
    gram, levels_db = gram_db(rows), []
    for line in lines[:8]:
        at = round(line.hz / rows[0].step_hz)
        reach = 1 + int(DOPPLER_SHARE * at)
        levels_db.append(gram[:, at - reach : at + reach + 1].max(1))
    level_db, unbroken = steadied(np.mean(levels_db, 0)), _unbroken(rows)
    changes_db = np.diff(level_db)
    step_db = np.abs(np.convolve(changes_db * unbroken, [1, 1])).max()
    # What happened in a gap may have been a step too.
    gradual_db = np.ptp(level_db) - max(step_db, np.abs(changes_db * (1 - unbroken)).max())
    return bool(step_db < STEP_DB and gradual_db > max(LEAST_GRADUAL_DB, LEAST_GRADUAL_SHARE * step_db))


def striation(rows: Sequence[Narrowband], closest: float) -> float:
    """How surely the spectrum's ripples move one way before the time `closest`, and back after it, in deviations.

    The paths from a source interfere at frequencies that follow its range, so on a log grid the ripples move as one.
    """
    bins = len(rows[0].codes)
    edges = np.unique(np.geomspace(RIPPLE_LOW_HZ / rows[0].step_hz, bins, RIPPLE_CELLS + 1).astype(int))
    cells = np.add.reduceat(gram_db(rows), edges[:-1], axis=1) / np.diff(edges)
    cells -= cells.mean(0)
    cells -= cells.mean(1, keepdims=True)
    ripples = np.fft.rfft(cells * np.sin(np.linspace(0, np.pi, cells.shape[1])))[:, RIPPLE_CYCLES]
    ripples /= np.linalg.norm(ripples, axis=1, keepdims=True) + 1e-9
    turns = (ripples[1:] * ripples[:-1].conj()).sum(1).imag * _unbroken(rows)
    turns *= np.sign([row.time - closest for row in rows[1:]])
    return float(abs(turns.sum()) / np.linalg.norm(turns)) if abs(turns.sum()) >= LEAST_TURN else 0.0


def _weights(lines: Sequence[Line]) -> Curve:
    return np.interp([line.sureness for line in lines], SURENESS, WORTH)


def _unbroken(rows: Sequence[Narrowband]) -> Curve:
    """(rows - 1,): one where a row follows straight on from the last, and otherwise zero."""
    return np.array(
        [one.place.stream_s + one.duration_s == other.place.stream_s for one, other in pairwise(rows)], float
    )
