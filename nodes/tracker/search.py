"""The search for a new comb, over band groups, spans, drifts, line widths and spacings.

Each cell's mean over a span is turned into z, about −ln of its chance in noise. A comb's score is the sum over its
harmonics of z less a cost, where that is positive. So a missing line costs nothing, and noise adds little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.tracker.segments import FLOOR_CODE, GROUPS, RATIOS, SEGMENT_S, Segment
from wakeline.nodes.tracker.settings import HISTORY_S
from wakeline.numerics.jit import Floats, kernel
from wakeline.numerics.loggrid import (
    CELL_VALUES,
    CELLS,
    FLOOR_HZ,
    FLOOR_SHARE,
    HZ,
    OFFSETS,
    RESOLUTION_HZ,
    cell_of,
    independent,
)

WINDOW = 3  # segments: the sliding 30 s
HISTORY = HISTORY_S // SEGMENT_S

# Segments, cells of drift a segment, and the cells that a line is smeared over. A span's rows follow each other.
WIDE = 5
GUESSES = np.array(
    [
        (1, 0, 1),
        (2, 0, 1),
        (2, 0, WIDE),
        *((WINDOW, drift, 1) for drift in (0, -1, 1)),
        *((WINDOW, drift, WIDE) for drift in (0, -4, 4)),
        (HISTORY, 0, 1),
        (HISTORY, 0, WIDE),
    ]
)
_MARGIN = 16
# The shaft's first harmonics and the blade line are the likeliest lines.
COSTS = np.array([1.5] + 7 * [2.5] + 6 * [4.0], np.float32)

# In simulated Gaussian noise, the best score passes s on about exp((15.5 − s) / 1.1) occasions a day. The propeller cue
# has half of the false passages that the user allows, so the threshold stands higher.
ONE_A_DAY, SLOPE = 16.5, 1.1
# A comb that falls short by less than this is scored again, in one transform of all the time that it is there.
NEAR_MISS = 7.0
# Noise has fewer ways to score in that transform, and there reaches 2.6 less as often. Part of that is kept in hand.
WHOLE_GAIN = 1.8

# Unsigned, which spares Numba the test for a negative index, so that the sum over harmonics is vectorised.
_OFFSETS = OFFSETS.astype(np.uint64)
_WIDE_VALUES = independent(WIDE)
# A floor measured on n values makes a ratio R as likely as an exact floor makes n ln(1 + R/n), or R / (1 + R/2n).
_FLOOR_VALUES = 2 * np.minimum(np.maximum(FLOOR_HZ, FLOOR_SHARE * HZ), np.maximum(HZ - 0.25, 0.6)) / RESOLUTION_HZ
_SQUEEZE = (0.5 / _FLOOR_VALUES).astype(np.float32)
# A line must also stand above its own two shoulders, which a hump does not. Their far and near ends, as cells:
_NEAR_HZ, _FAR_HZ = np.maximum(0.18, 0.012 * HZ), np.maximum(0.55, 0.045 * HZ)
_ENDS = np.maximum(HZ + np.array([-_FAR_HZ, -_NEAR_HZ, _NEAR_HZ, _FAR_HZ]), 0.1)
_SHOULDERS = np.clip(cell_of(_ENDS), 0, CELLS).astype(np.uint32)


class Find(NamedTuple):
    """The best comb of a search."""

    score: float
    cell: int
    group: int
    span: int
    drift: int
    width: int


def threshold(false_per_day: float) -> float:
    """The score that noise passes this often."""
    return float(ONE_A_DAY - SLOPE * np.log(false_per_day))


def search(segments: Sequence[Segment], least: float) -> Find | None:
    """The best comb in the latest segments, oldest first, if it scores more than `least`."""
    codes = np.array([segment.codes for segment in segments])
    weights = np.array([segment.weight for segment in segments], np.float32)
    score, cell, group, guess = _search(codes, weights, least)
    span, drift, width = GUESSES[guess].tolist()
    return Find(score, cell, group, min(span, len(segments)), drift, width) if score > least else None


@kernel
def _search(codes: NDArray[np.uint8], weights: Floats, least: float) -> tuple[float, int, int, int]:
    count = len(codes)
    rows = np.ones((count, CELLS + 2 * _MARGIN), np.float32)
    mean = np.ones(CELLS + 2 * _MARGIN, np.float32)
    flatten, scores = np.empty(CELLS, np.float32), np.empty(CELLS, np.float32)
    steady, unflattened = np.empty(CELLS, np.float32), np.ones(CELLS, np.float32)
    steady_averages = np.float32(0)
    z = np.zeros(CELLS + OFFSETS[len(COSTS)], np.float32)
    best = (least, 0, 0, 0)
    for group in range(GROUPS):
        if not _is_new(codes, group):
            continue
        for row in range(count):
            _decode(codes[row, group], rows[row, _MARGIN:])
        for guess in range(len(GUESSES)):
            span, drift, width = min(GUESSES[guess, 0], count), GUESSES[guess, 1], GUESSES[guess, 2]
            if (drift and span == 1) or (GUESSES[guess, 0] != WINDOW and count <= min(GUESSES[guess, 0], WINDOW)):
                continue
            averages = _average(rows, weights, span, drift, mean[_MARGIN:])
            if drift == 0 and width == 1:
                steady_averages = averages
                for i in range(CELLS):
                    steady[i] = mean[_MARGIN + i]
            # Flattening is costly, and can only lower a score.
            _significance(mean, width, unflattened, averages, z)
            if _best_comb(z, scores, best[0])[0] <= best[0]:
                continue
            _flatten(steady, steady_averages, flatten)
            _significance(mean, width, flatten, averages, z)
            score, cell = _best_comb(z, scores, best[0])
            if score > best[0]:
                best = (score, cell, group, guess)
    return best


@kernel
def _is_new(codes: NDArray[np.uint8], group: int) -> bool:
    """Whether a group holds anything, and other than the one before. At low sample rates some do not."""
    for row in range(len(codes)):
        lines = differences = np.uint8(0)
        for i in range(CELLS):
            lines |= np.uint8(codes[row, group, i] > FLOOR_CODE)
            differences |= np.uint8(codes[row, group, i] != codes[row, max(group - 1, 0), i])
        if lines and (differences or not group):
            return True
    return False


@kernel
def _decode(codes: NDArray[np.uint8], out: Floats) -> None:
    for i in range(CELLS):
        ratio = RATIOS[codes[i]]
        out[i] = ratio / (np.float32(1) + ratio * _SQUEEZE[i])


@kernel
def _average(rows: Floats, weights: Floats, span: int, drift: int, out: Floats) -> np.float32:
    """The mean of the last `span` rows along a drift. Returns the number of equal rows that it is worth."""
    total = squares = np.float32(1e-9)
    for age in range(span):
        total += weights[len(rows) - 1 - age]
        squares += weights[len(rows) - 1 - age] ** 2
    for i in range(CELLS):
        out[i] = 0
    for age in range(span):
        row, share = rows[len(rows) - 1 - age, _MARGIN - drift * age :], weights[len(rows) - 1 - age] / total
        for i in range(CELLS):
            out[i] += share * row[i]
    return total * total / squares


@kernel
def _flatten(mean: Floats, averages: np.float32, out: Floats) -> None:
    """The factor, at most 1, that brings each cell's shoulders down to the floor."""
    running = np.zeros(CELLS + 1, np.float32)
    for i in range(CELLS):
        running[i + 1] = running[i] + min(mean[i], np.float32(4))
    # Noise alone lifts the shoulders this much, which is no reason to doubt a line.
    allowed = np.float32(1 + 0.2 / np.sqrt(averages))
    for i in range(CELLS):
        a, b, c, d = _SHOULDERS[0, i], _SHOULDERS[1, i], _SHOULDERS[2, i], _SHOULDERS[3, i]
        shoulders = (running[b] - running[a] + running[d] - running[c]) / np.float32(b - a + d - c)
        out[i] = min(np.float32(1), allowed / shoulders)


@kernel
def _significance(mean: Floats, width: int, flatten: Floats, averages: np.float32, z: Floats) -> None:
    one, around = np.float32(1), mean[_MARGIN - WIDE // 2 :]
    for i in range(CELLS):
        smeared = (around[i] + around[i + 1] + around[i + 2] + around[i + 3] + around[i + 4]) / np.float32(WIDE)
        ratio = max((around[i + WIDE // 2] if width == 1 else smeared) * flatten[i], one)
        root = np.sqrt(np.sqrt(ratio))  # 2 (root − 1/root) is near ln ratio, and the compiler can vectorise it
        values = averages * (CELL_VALUES[i] if width == 1 else _WIDE_VALUES[i])
        z[i] = values * (ratio - one - np.float32(2) * (root - one / root))


@kernel
def _best_comb(z: Floats, scores: Floats, to_beat: float) -> tuple[float, int]:
    for i in range(CELLS):
        score = np.float32(0)
        for order in range(len(COSTS)):
            gain = z[np.uint64(i) + _OFFSETS[order]] - COSTS[order]
            score += gain if gain > 0 else np.float32(0)
        scores[i] = score
    better = False
    for i in range(CELLS):
        better |= scores[i] > np.float32(to_beat)
    cell = 0
    for i in range(CELLS if better else 0):
        if scores[i] > scores[cell]:
            cell = i
    return float(scores[cell]), cell
