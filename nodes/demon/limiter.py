"""Whitening and outlier limiting: from band power to a modulation that clicks and calls cannot swamp.

With u the power over the band's baseline, and a knee t a little above what Gaussian noise reaches,

    h = (1 + t) (u − 1) / (u + t)        w = min(1, 2.5 / U)² / (1 + (u / 4t)²)        y = m + w (h − m)

h has a slope of 1 at u = 1, and flattens past the knee. The weight w falls to 0 for a click, and while the level U of
the last tenth of a second is high, as in whale song: the locally best detector would weigh it so. What is weighed away
is filled with the second's weighted mean m, so that it leaves no step that could make a line.
"""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.demon.bank import FRAME_RATE_HZ
from wakeline.nodes.messages.acoustic import MODULATION_UNIT
from wakeline.numerics.bands import BAND_BINS, BANDS, LOW_BANDS
from wakeline.numerics.jit import Floats, kernel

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


def new_memory(channels: int) -> Floats:
    """What `limit` carries from one second to the next, for each channel."""
    return np.zeros((channels, BANDS, TAIL + DELAY), np.float32)


@kernel
def limit(
    power: Floats,
    blocks: int,
    memory: Floats,
    modulation: NDArray[np.int8],
    bursts: NDArray[np.uint8],
    at: int,
) -> tuple[int, int]:
    """Write the first `blocks` of one second into `modulation` and `bursts` from sample `at`.

    Spends `power` (bands, frames), and updates one channel's `memory`. Returns the frames that were silent and those
    that were not finite. Both come out as the mean.
    """
    frames = blocks * BLOCK
    silent = invalid = 0
    for i in range(frames):
        silent += power[0, i] <= NOTHING
        invalid += not power[0, i] < np.inf
    levels = np.zeros(2 * BLOCKS, np.float32)
    limited = np.zeros(DELAY + FRAME_RATE_HZ, np.float32)
    total, highest = np.zeros((2, FRAME_RATE_HZ), np.float32), np.zeros((2, FRAME_RATE_HZ), np.float32)
    weights, sliding = np.zeros(FRAME_RATE_HZ, np.float32), np.zeros(BLOCKS * STEPS, np.float32)
    total[1] = BANDS - len(power)  # the high bands that the rate does not reach count as at their baseline
    for band in range(len(power)):
        kept, half = memory[band], int(band >= LOW_BANDS)
        _levels(power[band, :frames], kept[ROOTS:TAIL], sliding)
        for block in range(BLOCKS):
            levels[block] = kept[block]
            levels[BLOCKS + block] = kept[block] = sliding[(block + 1) * STEPS - 1] if block < blocks else np.float32(0)
        baseline = _quantile(levels)
        before = kept[BASELINE] if kept[BASELINE] > 0 else baseline
        kept[BASELINE] = baseline
        slope = (baseline - before) / np.float32(FRAME_RATE_HZ)
        _weigh(sliding[: blocks * STEPS], before, slope, weights)
        _flatten(
            power[band, :frames], before, slope, KNEES[band], (limited[DELAY:], weights, total[half], highest[half])
        )
        _fill(limited[DELAY : DELAY + frames], weights)
        for i in range(DELAY):
            limited[i] = kept[TAIL + i]
            kept[TAIL + i] = limited[frames + i]
        _halve(limited, modulation[band, at : at + frames // 2])
    for half in range(2):
        _bursts(
            total[half],
            highest[half],
            BANDS - LOW_BANDS if half else LOW_BANDS,
            power[0],
            bursts[half, at : at + frames // 2],
        )
    return silent, invalid


@kernel
def _weigh(levels: Floats, base: np.float32, slope: np.float32, weights: Floats) -> None:
    """Writes the loudness factor of w. Spends `levels`."""
    for step in range(len(levels)):
        share = np.float32(LOUD) * (base + slope * np.float32(step * STEP)) / max(levels[step], NOTHING)
        levels[step] = share * share if share < 1 else np.float32(1)
    for step in range(len(levels)):
        for i in range(STEP):
            weights[np.uint64(step * STEP + i)] = levels[step]


@kernel
def _flatten(power: Floats, base: np.float32, slope: np.float32, knee: np.float32, outs: tuple[Floats, ...]) -> None:
    """Writes h, and brings the click's factor into w. Also adds u to the sum and the maximum over the bands."""
    flattened, weights, total, highest = outs
    one, click = np.float32(1), np.float32(1) / (np.float32(CLICK_KNEES) * knee)
    for i in range(len(power)):
        u = power[i] / (base + slope * np.float32(np.int32(i))) if power[i] > 0 else one
        u = u if u < np.float32(1e9) else np.float32(1e9)
        clicking = one + (u * click) * (u * click)
        shared = one / ((u + knee) * clicking)  # one division for both
        flattened[i] = (one + knee) * (u - one) * (clicking * shared)
        weights[i] = weights[i] * ((u + knee) * shared) if power[i] > 0 else np.float32(0)
        total[i] += u
        highest[i] = u if u > highest[i] else highest[i]


@kernel
def _fill(values: Floats, weights: Floats) -> None:
    weighed, weight = np.float32(0), np.float32(1)
    for i in range(len(values)):
        weighed += weights[i] * values[i]
        weight += weights[i]
    mean = weighed / weight
    for i in range(len(values)):
        values[i] = mean + weights[i] * (values[i] - mean)


@kernel
def _bursts(
    total: Floats,
    highest: Floats,
    bands: int,
    power: Floats,
    out: NDArray[np.uint8],
) -> None:
    for i in range(len(out)):
        broad = max(total[2 * i], total[2 * i + 1]) / np.float32(bands * BURST)
        size = max(broad, max(highest[2 * i], highest[2 * i + 1]) / np.float32(NARROW_BURST))
        size = size if min(power[2 * i], power[2 * i + 1]) > 0 else np.float32(DROPOUT)
        out[i] = np.uint8(min(np.sqrt(max(size - np.float32(1), np.float32(0)) * np.float32(BURST)), np.float32(255)))


@kernel
def _levels(power: Floats, last: Floats, out: Floats) -> None:
    """At each step, the last block's mean fourth root, to the fourth: a level that clicks hardly move.

    Zeroes the frames that are missing. `last` carries the last block's sums of roots, then its counts.
    """
    steps, missing = len(power) // STEP, np.float32(0)
    roots, sums = np.empty(len(power), np.float32), np.empty((2, STEPS + steps), np.float32)
    for i in range(len(power)):
        power[i] = power[i] if (power[i] > NOTHING) & (power[i] < np.float32(np.inf)) else np.float32(0)
        roots[i] = np.sqrt(np.sqrt(power[i]))
        missing += np.float32(power[i] == 0)
    for step in range(STEPS):
        sums[0, step], sums[1, step] = last[step], last[STEPS + step]
    for step in range(steps):
        total, count = np.float32(0), STEP
        for i in range(STEP):
            total += roots[np.uint64(step * STEP + i)]
        for i in range(STEP if missing else 0):
            count -= power[step * STEP + i] == 0
        sums[0, STEPS + step], sums[1, STEPS + step] = total, count
    for step in range(steps):
        total = heard = np.float32(0)
        for i in range(1, STEPS + 1):
            total += sums[0, step + i]
            heard += sums[1, step + i]
        out[step] = (total / max(heard, np.float32(1))) ** 4
    for step in range(STEPS):
        last[step], last[STEPS + step] = sums[0, steps + step], sums[1, steps + step]


@kernel
def _quantile(levels: Floats) -> np.float32:
    """`BASELINE_QUANTILE` of the levels that are not zero."""
    missing = 0
    for i in range(len(levels)):
        missing += levels[i] == 0
    rank, found = missing + int(BASELINE_QUANTILE * (len(levels) - missing)), np.float32(0)
    for level in levels:
        below = 0
        for i in range(len(levels)):
            below += levels[i] < level
        if below <= rank:
            found = max(found, level)
    return found


@kernel
def _halve(limited: Floats, out: NDArray[np.int8]) -> None:
    # A half-band filter needs the even samples and one odd one. Apart, they can be read many at a time.
    reach = DELAY // 2
    even, middle = np.empty(len(out) + reach, np.float32), np.empty(len(out) + reach, np.float32)
    for i in range(len(even)):
        even[i], middle[i] = limited[2 * i], limited[2 * i + 1]
    for i in range(len(out)):
        value = LOW_PASS[reach] * middle[i + reach // 2]
        for tap in range((reach + 1) // 2):
            value += LOW_PASS[2 * tap] * (even[i + tap] + even[i + (reach - tap)])
        value = value * np.float32(MODULATION_UNIT)
        value = value if value < np.float32(127) else np.float32(127)
        out[i] = np.int8(np.int32(np.rint(value if value > np.float32(-127) else np.float32(-127))))
