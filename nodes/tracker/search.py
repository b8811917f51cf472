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
from wakeline.numerics.jit import Floats, inner, kernel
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
HYPOTHESES = np.array(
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
# Rows have this many cells of floor on either side, for a drift or a smear to reach into.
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
_OFFSETS = OFFSETS[: len(COSTS)].astype(np.uint64)
_ALL_COSTS = COSTS.sum()
_WIDE_VALUES = independent(WIDE)
_INVERSE_RATIOS = 1 / RATIOS
# A floor measured on n values makes a ratio R as likely as an exact floor makes n ln(1 + R/n), or R / (1 + R/2n).
_FLOOR_VALUES = 2 * np.minimum(np.maximum(FLOOR_HZ, FLOOR_SHARE * HZ), np.maximum(HZ - 0.25, 0.6)) / RESOLUTION_HZ
_SQUEEZE = (0.5 / _FLOOR_VALUES).astype(np.float32)
# A line must also stand above its own two shoulders, which a hump does not. Their far and near ends, as cells:
_NEAR_HZ, _FAR_HZ = np.maximum(0.18, 0.012 * HZ), np.maximum(0.55, 0.045 * HZ)
_ENDS = np.maximum(HZ + np.array([-_FAR_HZ, -_NEAR_HZ, _NEAR_HZ, _FAR_HZ]), 0.1)
_SHOULDERS = np.clip(cell_of(_ENDS), 0, CELLS).astype(np.uint32)


class Hit(NamedTuple):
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


def search(segments: Sequence[Segment], least: float) -> Hit | None:
    """The best comb in the latest segments, oldest first, if it scores more than `least`."""
    codes = np.concatenate([segment.codes for segment in segments]).reshape(-1, GROUPS, CELLS)
    weights = np.array([segment.weight for segment in segments], np.float32)
    rows = np.empty((len(segments) + 2, CELLS + 2 * _MARGIN), np.float32)
    rows[:, :_MARGIN] = rows[:, -_MARGIN:] = 1
    z, work = np.zeros(CELLS + OFFSETS[len(COSTS)], np.float32), np.empty((2, CELLS + 1), np.float32)
    score, cell, group, hypothesis = _search(codes, weights, float(least), rows, z, work)
    span, drift, width = HYPOTHESES[hypothesis].tolist()
    return Hit(score, cell, group, min(span, len(segments)), drift, width) if score > least else None


@kernel
def _search(
    codes: NDArray[np.uint8], weights: Floats, least: float, rows: Floats, z: Floats, work: Floats
) -> tuple[float, int, int, int]:
    """The best score, with its cell, group and hypothesis. `rows`, `z` and `work` are room to work in."""
    count = len(codes)
    steady, drifting, flatten, scores = rows[count], rows[count + 1], work[0], work[1]
    averages = np.float32(0)
    best = (least, 0, 0, 0)
    for group in range(GROUPS):
        if not _is_new(codes, group):
            continue
        for row in range(count):
            for i in range(CELLS):
                rows[row, _MARGIN + i] = np.float32(1) / (_INVERSE_RATIOS[codes[row, group, i]] + _SQUEEZE[i])
        for hypothesis in range(len(HYPOTHESES)):
            longest, drift, width = HYPOTHESES[hypothesis, 0], HYPOTHESES[hypothesis, 1], HYPOTHESES[hypothesis, 2]
            span, mean = min(longest, count), drifting if drift else steady
            if (drift and span == 1) or (longest != WINDOW and count <= min(longest, WINDOW)):
                continue
            if drift or width == 1:  # a wide and steady hypothesis has the mean of the narrow one before it
                averages = _average(rows, weights, span, drift, mean)
            # Few hypotheses come near the best, so a quick upper bound comes first.
            _most_significance(mean, width, averages, z)
            if not _any_comb(z, np.float32(best[0]), scores):
                continue
            _flatten(steady, averages, scores, flatten)
            _significance(mean, width, flatten, averages, z)
            _any_comb(z, np.float32(best[0]), scores)
            for cell in range(CELLS):
                if scores[cell] > best[0]:
                    best = (np.float64(scores[cell]), cell, group, hypothesis)
    return best


@inner
def _is_new(codes: NDArray[np.uint8], group: int) -> bool:
    """Whether a group holds anything, and other than the one before. At low sample rates some do not."""
    for row in range(len(codes)):
        lines, differs = False, group == 0
        for i in range(CELLS):
            lines |= codes[row, group, i] > FLOOR_CODE
            differs |= codes[row, group, i] != codes[row, group - 1, i]
            if lines and differs:
                return True
    return False


@inner
def _average(rows: Floats, weights: Floats, span: int, drift: int, mean: Floats) -> np.float32:
    """The mean of the last `span` rows along a drift. Returns the number of equal rows that it is worth."""
    last = len(weights) - 1
    total = squares = np.float32(1e-9)
    for age in range(span):
        total += weights[last - age]
        squares += weights[last - age] * weights[last - age]
    for age in range(span):
        first, share = np.uint64(_MARGIN - drift * age), weights[last - age] / total
        for i in range(CELLS):
            so_far = mean[_MARGIN + i] if age else np.float32(0)
            mean[_MARGIN + i] = so_far + share * rows[last - age, first + np.uint64(i)]
    return total * total / squares


@inner
def _flatten(mean: Floats, averages: np.float32, running: Floats, out: Floats) -> None:
    """The factor, at most 1, that brings each cell's shoulders down to the floor."""
    running[0] = total = np.float32(0)
    for i in range(CELLS):
        total += min(mean[_MARGIN + i], np.float32(4))
        running[i + 1] = total
    # Noise alone lifts the shoulders this much, which is no reason to doubt a line.
    allowed = np.float32(1 + 0.2 / np.sqrt(averages))
    for i in range(CELLS):
        a, b, c, d = _SHOULDERS[0, i], _SHOULDERS[1, i], _SHOULDERS[2, i], _SHOULDERS[3, i]
        shoulders = (running[b] - running[a] + running[d] - running[c]) / np.float32(b - a + d - c)
        out[i] = min(np.float32(1), allowed / shoulders)


@inner
def _line(mean: Floats, cell: int, width: int) -> tuple[np.float32, np.float32]:
    """The mean over a line of this width, and the independent values that one row has there."""
    at = _MARGIN + cell
    if width == 1:
        return mean[at], CELL_VALUES[cell]
    return (mean[at - 2] + mean[at - 1] + mean[at] + mean[at + 1] + mean[at + 2]) / np.float32(WIDE), _WIDE_VALUES[cell]


@inner
def _significance(mean: Floats, width: int, flatten: Floats, averages: np.float32, z: Floats) -> None:
    one = np.float32(1)
    for i in range(CELLS):
        ratio, values = _line(mean, i, width)
        ratio = max(ratio * flatten[i], one)
        root = np.sqrt(np.sqrt(ratio))  # 2 (root − 1/root) is near ln ratio, and the compiler can vectorise it
        z[i] = averages * values * (ratio - one - np.float32(2) * (root - one / root))


@inner
def _most_significance(mean: Floats, width: int, averages: np.float32, z: Floats) -> None:
    """No less than `_significance`, since flattening only lowers a ratio R, and R − 1 − ln R ≤ (R − 1)² / (R + 1)."""
    one = np.float32(1)
    for i in range(CELLS):
        ratio, values = _line(mean, i, width)
        excess = ratio - one if ratio > one else np.float32(0)
        z[i] = averages * values * excess * excess / (ratio + one)


@inner
def _any_comb(z: Floats, to_beat: np.float32, scores: Floats) -> bool:
    """Fill in the score of each spacing, and say whether any is higher than `to_beat`."""
    better = False
    for i in range(CELLS):
        score = -_ALL_COSTS
        for order in range(len(COSTS)):
            height = z[np.uint64(i) + _OFFSETS[order]]
            score += height if height > COSTS[order] else COSTS[order]
        scores[i] = score
        better |= score > to_beat
    return better
