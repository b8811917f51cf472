"""Whitening and outlier limiting: from band power to a modulation that clicks and calls cannot swamp.

With u the power over the band's baseline, c near its mean, and a knee t a little above what Gaussian noise reaches,

    y = (1 + t) (u − c) / (u + t) / (1 + (u / 4t)²)

has a slope near 1 at u = c, flattens past the knee, and falls back to 0 for a click. Whole tenths of a second that are
loud, as in whale song, are weighed down by the square of their excess, as the locally best detector would weigh them.
"""

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.bands import BAND_BINS, BANDS, LOW_BANDS
from wakeline.nodes.demon.bank import FRAME_RATE_HZ
from wakeline.nodes.jit import kernel
from wakeline.nodes.messages.acoustic import MODULATION_UNIT

BLOCKS = 10  # levels a second
BLOCK = FRAME_RATE_HZ // BLOCKS
# The baseline is this quantile of two seconds of levels, so it lies in the pauses of a song.
BASELINE_QUANTILE = 0.25
# Three standard deviations of a band's power in Gaussian noise.
KNEES = (1 + 3 / np.sqrt(BAND_BINS)).astype(np.float32)
CLICK_KNEES = 4
# Where y crosses zero, so that its mean in Gaussian noise is zero, and weighing a moment down leaves no step.
CENTRES = (1 + 0.235 / BAND_BINS).astype(np.float32)
# Blade pulses lift a block's level by less than this.
LOUD = 2.5
# A burst stands this many times above the baseline in the mean over the low or the high bands, or in one alone.
BURST, NARROW_BURST = 7, 35
# A dropout counts as a burst of this size, so that regular dropouts are rejected as clicks are.
DROPOUT = 10
# A half-band low-pass before the rate is halved: flat to 220 Hz, and 50 dB down from 400 Hz.
_taps = np.arange(-9, 10)
LOW_PASS = (np.sinc(_taps / 2) * np.kaiser(len(_taps), 4.5) / 2).astype(np.float32)
DELAY = len(LOW_PASS) - 1
# Power below this is digital silence: 300 dB under full scale.
NOTHING = np.float32(1e-30)
# A band's memory: the last second's levels, its baseline, and the low-pass filter's last inputs.
BASELINE, TAIL = BLOCKS, BLOCKS + 1


def new_memory(channels: int) -> NDArray[np.float32]:
    """What `limit` carries from one second to the next, for each channel."""
    return np.zeros((channels, BANDS, TAIL + DELAY), np.float32)


@kernel
def limit(
    power: NDArray[np.float32],
    blocks: int,
    memory: NDArray[np.float32],
    modulation: NDArray[np.int8],
    bursts: NDArray[np.uint8],
    at: int,
) -> tuple[int, int]:
    """Write the first `blocks` of one second into `modulation` and `bursts` from sample `at`.

    Spends `power` (bands, frames), and updates one channel's `memory`. Returns the frames that were silent and those
    that were not finite. Both come out as zero.
    """
    frames = blocks * BLOCK
    silent = invalid = 0
    for i in range(frames):
        silent += power[0, i] <= NOTHING
        invalid += not power[0, i] < np.inf
    levels = np.zeros(2 * BLOCKS, np.float32)
    limited = np.zeros(DELAY + FRAME_RATE_HZ, np.float32)
    total, highest = np.zeros((2, FRAME_RATE_HZ), np.float32), np.zeros((2, FRAME_RATE_HZ), np.float32)
    one, zero = np.float32(1), np.float32(0)
    for band in range(BANDS):
        kept, knee, centre = memory[band], KNEES[band], CENTRES[band]
        half = int(band >= LOW_BANDS)
        for block in range(BLOCKS):
            levels[block] = kept[block]
            level = _level(power[band, block * BLOCK : (block + 1) * BLOCK]) if block < blocks else zero
            levels[BLOCKS + block] = kept[block] = level
        baseline = _quantile(levels)
        before = kept[BASELINE] if kept[BASELINE] > 0 else baseline
        kept[BASELINE] = baseline
        for i in range(DELAY):
            limited[i] = kept[TAIL + i]
        slope, click = (baseline - before) / np.float32(FRAME_RATE_HZ), one / (np.float32(CLICK_KNEES) * knee)
        for block in range(blocks):
            start = block * BLOCK
            base = before + slope * np.float32(start)
            level = levels[BLOCKS + block]
            gain = (one + knee) * min(one, np.float32(LOUD) * base / level) ** 2 if level > 0 else zero
            row, out, summed, top = (
                power[band, start:],
                limited[DELAY + start :],
                total[half, start:],
                highest[half, start:],
            )
            for i in range(BLOCK):
                u = min(row[i] / (base + slope * np.float32(i)), np.float32(1e9)) if row[i] > 0 else centre
                out[i] = gain * (u - centre) / ((u + knee) * (one + (u * click) * (u * click)))
                summed[i] += u
                top[i] = u if u > top[i] else top[i]
        for i in range(DELAY):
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
def _bursts(
    total: NDArray[np.float32],
    highest: NDArray[np.float32],
    bands: int,
    power: NDArray[np.float32],
    out: NDArray[np.uint8],
) -> None:
    for i in range(len(out)):
        broad = max(total[2 * i], total[2 * i + 1]) / np.float32(bands * BURST)
        size = max(broad, max(highest[2 * i], highest[2 * i + 1]) / np.float32(NARROW_BURST))
        size = size if min(power[2 * i], power[2 * i + 1]) > 0 else np.float32(DROPOUT)
        out[i] = np.uint8(min(np.sqrt(max(size - np.float32(1), np.float32(0)) * np.float32(BURST)), np.float32(255)))


@kernel
def _level(power: NDArray[np.float32]) -> np.float32:
    """The mean fourth root, to the fourth: a level that clicks hardly move. Zeroes the frames that are missing."""
    roots = count = np.float32(0)
    for i in range(len(power)):
        heard = (power[i] > NOTHING) & (power[i] < np.float32(np.inf))
        power[i] = power[i] if heard else np.float32(0)
        roots += np.sqrt(np.sqrt(power[i]))
        count += np.float32(heard)
    return (roots / max(count, np.float32(1))) ** 4


@kernel
def _quantile(levels: NDArray[np.float32]) -> np.float32:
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
def _halve(limited: NDArray[np.float32], out: NDArray[np.int8]) -> None:
    for i in range(len(out)):
        value = LOW_PASS[DELAY // 2] * limited[2 * i + DELAY // 2]
        for tap in range(DELAY // 2 + 1):  # the other odd taps of a half-band filter are zero
            value += LOW_PASS[2 * tap] * limited[2 * (i + tap)]
        out[i] = np.int8(np.rint(min(max(value * np.float32(MODULATION_UNIT), np.float32(-127)), np.float32(127))))
