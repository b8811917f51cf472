"""Whitening and outlier limiting: from band power to a modulation that clicks and calls cannot swamp.

With u the power over the band's baseline, and a knee t a little above what Gaussian noise reaches,

    h = (1 + t) (u − 1) / (u + t)        w = min(1, 2.5 / U)² / (1 + (u / 4t)²)        y = m + w (h − m)

h has a slope of 1 at u = 1, and flattens past the knee. The weight w falls to 0 for a click, and while the level U of
the last tenth of a second is high, as in whale song: the locally best detector would weigh it so. What is weighed away
is filled with the second's weighted mean m, so that it leaves no step that could make a line.
"""

import math

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.demon.bank import FRAME_RATE_HZ
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, MODULATION_UNIT
from wakeline.numerics.bands import BAND_BINS, BANDS, LOW_BANDS
from wakeline.numerics.jit import Floats, allocating_inner, inner
from wakeline.numerics.lanes import (
    LANES,
    columns,
    evens_and_odds,
    greatest,
    least,
    load,
    load_some,
    pick,
    root,
    rounded,
    spread,
    store,
    total,
    where_less,
)

BLOCKS = 10  # levels a second
BLOCK = FRAME_RATE_HZ // BLOCKS
# A level slides on in steps, 60 times a second. Steps make lines, and those at 60 Hz are cut out with the mains.
STEPS = 6
STEP = BLOCK // STEPS
# The baseline is this quantile of two seconds of levels, so it lies in the pauses of a song.
BASELINE_QUANTILE = 0.25
# Three standard deviations of a band's power in Gaussian noise.
KNEES = (1 + 3 / np.sqrt(BAND_BINS)).astype(np.float32)
CLICK_KNEES = 4
# Blade pulses lift a block's level by less than this.
LOUD = 2.5
# A burst stands this many times above the baseline in the mean over the low or the high bands, or in one alone.
BURST, NARROW_BURST = 7, 35
# A dropout counts as a burst of this size, so that regular dropouts are rejected as clicks are.
DROPOUT = 40
# A half-band low-pass before the rate is halved: flat to 220 Hz, and 50 dB down from 400 Hz.
_taps = np.arange(-9, 10)
LOW_PASS = (np.sinc(_taps / 2) * np.kaiser(len(_taps), 4.5) / 2).astype(np.float32)
DELAY = len(LOW_PASS) - 1
# Power below this is digital silence: 300 dB under full scale.
NOTHING = np.float32(1e-30)
# A band's memory: the last second's levels, its baseline, the last steps' roots and counts, and the filter's inputs.
BASELINE, ROOTS, TAIL = BLOCKS, BLOCKS + 1, BLOCKS + 1 + 2 * STEPS
_FRAMES = np.arange(LANES, dtype=np.float32)
# The first frame of each step. The last is repeated, to fill the lanes.
_STEP_STARTS = np.arange(0, 4 * LANES * STEP, STEP).clip(max=FRAME_RATE_HZ - STEP)
# Where each of the lanes of a second's output begins. The last overlap those before.
_OUTPUT_STARTS = np.arange(0, ENVELOPE_RATE_HZ, LANES).clip(max=ENVELOPE_RATE_HZ - LANES)
_REACH = DELAY // 2
_PARTED = LANES * math.ceil((ENVELOPE_RATE_HZ + _REACH) / LANES)


def new_memory(channels: int) -> Floats:
    """What `limit` carries from one second to the next, for each channel."""
    return np.zeros((channels, BANDS, TAIL + DELAY), np.float32)


@inner
def lost_frames(power: Floats, blocks: int) -> tuple[int, int]:
    """How many frames of the first `blocks` of `power` (bands, frames) are silent, and how many are not finite."""
    silent = invalid = 0
    for i in range(blocks * BLOCK):
        silent += power[0, i] <= NOTHING
        invalid += not power[0, i] < np.inf
    return silent, invalid


@allocating_inner
def limit(
    power: Floats,
    blocks: int,
    memory: Floats,
    modulation: NDArray[np.int8],
    bursts: NDArray[np.uint8],
    at: int,
) -> None:
    """Write one second into `modulation` and `bursts` from sample `at`. Only its first `blocks` count.

    Spends `power` (bands, frames), and updates one channel's `memory`. Frames that are silent or not finite come out
    as the mean.
    """
    frames = blocks * BLOCK
    # The sum and the maximum of u over the low bands and over the high. Those that the rate does not reach count as 1.
    totals, highest = np.zeros((2, FRAME_RATE_HZ), np.float32), np.zeros((2, FRAME_RATE_HZ), np.float32)
    for i in range(FRAME_RATE_HZ):
        totals[1, i] = BANDS - len(power)
    # One array serves three steps in turn, so that all of a band's work fits in the nearest cache.
    roots = weights = parted = np.empty(2 * _PARTED, np.float32)
    sums, sliding = np.zeros((2, STEPS + len(_STEP_STARTS)), np.float32), np.empty(len(_STEP_STARTS), np.float32)
    limited = np.zeros(2 * _PARTED, np.float32)
    levels = np.empty(2 * BLOCKS, np.float32)
    for band in range(len(power)):
        row, kept, half = power[band], memory[band], int(band >= LOW_BANDS)
        _sum_roots(row, frames, roots, sums)
        _slide(sums, blocks * STEPS, kept, sliding)
        before, slope = _baseline(sliding, blocks, kept, levels)
        _weigh(sliding, before, slope, weights)
        mean = _flatten(row, before, slope, KNEES[band], weights, limited, totals[half], highest[half])
        for i in range(DELAY, DELAY + FRAME_RATE_HZ, LANES):
            store(limited, i, mean + load(weights, i - DELAY) * (load(limited, i) - mean))
        for i in range(DELAY):
            limited[i] = kept[TAIL + i]
            kept[TAIL + i] = limited[frames + i]
        _halve(limited, parted, modulation[band, at:])
    for half in range(2):
        _bursts(totals[half], highest[half], BANDS - LOW_BANDS if half else LOW_BANDS, power, bursts[half, at:])


@inner
def _sum_roots(power: Floats, frames: int, roots: Floats, sums: Floats) -> None:
    """Write each step's sum of fourth roots and its count of frames to `sums`, from column `STEPS`.

    Zeroes the frames of `power` that are missing.
    """
    heard = spread(0)
    for i in range(frames, FRAME_RATE_HZ):
        power[i] = 0
    for i in range(0, FRAME_RATE_HZ, LANES):
        value = load(power, i)
        value = where_less(NOTHING, value, where_less(value, np.inf, value, 0), 0)
        store(power, i, value)
        store(roots, i, root(root(value)))
        heard += where_less(0, value, 1, 0)
    whole = total(heard) == FRAME_RATE_HZ
    for step in range(0, len(_STEP_STARTS), LANES):
        summed, count = spread(0), spread(STEP)
        for i in range(0, STEP, 4):
            four = columns(roots, _STEP_STARTS, step, i)
            summed += (four[0] + four[1]) + (four[2] + four[3])
            for j in range(0 if whole else 4):
                count -= where_less(0, four[j], 0, 1)
        store(sums, STEPS + step, summed)
        store(sums, sums.shape[1] + STEPS + step, count)


@inner
def _slide(sums: Floats, steps: int, kept: Floats, sliding: Floats) -> None:
    """At each step, the last block's mean fourth root, to the fourth: a level that clicks hardly move."""
    for row in range(2):
        for step in range(STEPS):
            sums[row, step] = kept[ROOTS + row * STEPS + step]
            kept[ROOTS + row * STEPS + step] = sums[row, steps + step]
    for step in range(0, len(sliding), LANES):
        summed = count = spread(0)
        for i in range(step + 1, step + STEPS + 1):
            summed, count = summed + load(sums, i), count + load(sums, sums.shape[1] + i)
        mean = summed / greatest(count, 1)
        store(sliding, step, (mean * mean) * (mean * mean))


@inner
def _baseline(sliding: Floats, blocks: int, kept: Floats, levels: Floats) -> tuple[np.float32, np.float32]:
    """Where the baseline begins this second, and its rise a frame. It ends at the quantile of the levels not zero."""
    for block in range(BLOCKS):
        levels[block] = kept[block]
        levels[BLOCKS + block] = kept[block] = sliding[(block + 1) * STEPS - 1] if block < blocks else np.float32(0)
    first, rest = load(levels, 0), load_some(levels, LANES, 2 * BLOCKS - LANES, np.inf)
    missing = int(total(where_less(0, first, 0, 1) + where_less(0, rest, 0, 1)))
    rank, found = missing + int(BASELINE_QUANTILE * (2 * BLOCKS - missing)), np.float32(0)
    for i in range(2 * BLOCKS):
        below = total(where_less(first, levels[i], 1, 0) + where_less(rest, levels[i], 1, 0))
        found = levels[i] if (below <= rank) & (levels[i] > found) else found
    before = kept[BASELINE] if kept[BASELINE] > 0 else found
    kept[BASELINE] = found
    return before, (found - before) / np.float32(FRAME_RATE_HZ)


@inner
def _weigh(sliding: Floats, base: np.float32, slope: np.float32, weights: Floats) -> None:
    """Writes the loudness factor of w. Spends `sliding`."""
    for step in range(0, len(_STEP_STARTS), LANES):
        share = LOUD * (base + slope * load(_STEP_STARTS, step)) / greatest(load(sliding, step), NOTHING)
        store(sliding, step, least(share * share, 1))
    for step in range(BLOCKS * STEPS):
        store(weights, step * STEP, pick(sliding, step))
        store(weights, (step + 1) * STEP - LANES, pick(sliding, step))


@inner
def _flatten(
    power: Floats,
    base: np.float32,
    slope: np.float32,
    knee: np.float32,
    weights: Floats,
    flattened: Floats,
    totals: Floats,
    highest: Floats,
) -> np.float32:
    """Writes h, brings the click's factor into w, and returns m. Also adds u to the sum and the maximum over bands."""
    weighed = weight = spread(0)
    click = 1 / (CLICK_KNEES * knee)
    for i in range(0, FRAME_RATE_HZ, LANES):
        value = load(power, i)
        u = least(where_less(0, value, value / (base + slope * (load(_FRAMES, 0) + i)), 1), 1e9)
        clicking = 1 + (u * click) * (u * click)
        shared = 1 / ((u + knee) * clicking)  # one division for both
        h = (1 + knee) * (u - 1) * (clicking * shared)
        w = where_less(0, value, load(weights, i) * ((u + knee) * shared), 0)
        weighed, weight = weighed + w * h, weight + w
        store(flattened, DELAY + i, h)
        store(weights, i, w)
        store(totals, i, load(totals, i) + u)
        store(highest, i, greatest(u, load(highest, i)))
    return np.float32(total(weighed) / (1 + total(weight)))


@inner
def _halve(limited: Floats, parted: Floats, out: NDArray[np.int8]) -> None:
    # A half-band filter needs the even samples and one odd one. Apart, they can be read many at a time.
    for i in range(0, _PARTED, LANES):
        evens, odds = evens_and_odds(limited, 2 * i)
        store(parted, i, evens)
        store(parted, _PARTED + i, odds)
    for i in _OUTPUT_STARTS:
        value = LOW_PASS[_REACH] * load(parted, _PARTED + i + _REACH // 2)
        for tap in range((_REACH + 1) // 2):
            value += LOW_PASS[2 * tap] * (load(parted, i + tap) + load(parted, i + _REACH - tap))
        store(out, i, rounded(greatest(least(value * MODULATION_UNIT, 127), -127)))


@inner
def _bursts(totals: Floats, highest: Floats, bands: int, power: Floats, out: NDArray[np.uint8]) -> None:
    for i in _OUTPUT_STARTS:
        broad = greatest(*evens_and_odds(totals, 2 * i)) / (bands * BURST)
        narrow = greatest(*evens_and_odds(highest, 2 * i)) / NARROW_BURST
        size = where_less(0, least(*evens_and_odds(power, 2 * i)), greatest(broad, narrow), DROPOUT)
        store(out, i, least(root(greatest(size - 1, 0) * BURST), 255))
