"""Three signs that a comb is a train of clicks or pings, which fills little of each cycle."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.loggrid import CELLS, OFFSETS, Floats
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.nodes.tracker.segments import STEP_HZ, transform
from wakeline.nodes.tracker.track import Track

# Bursts that keep this close to one phase of the comb, in at least this share of its cycles, are its source.
LOCKED, LOCKED_CYCLES = 0.72, 0.4
# A train of short pulses has harmonics 9 to 24 at more than this share of the power of the first eight.
FLAT = 0.3
# A burst's echoes die away over this long.
BURST_S = 0.08
# Moments are marked: the highest 2% of the envelope, the loudest bursts for 25% of the time, and for 50%. A train has
# more than these shares of its lines in them. Simulated and real vessels have at most 0.41 in the first.
PEAK_TIME, BURST_TIMES = 0.02, (0.25, 0.5)
IN_MARKS = np.array([0.43, 0.72, np.inf])
# Where a train is known to be present, less makes a comb a remnant of it. A vessel's share is that of the time.
IN_MARKS_BESIDE_CLICKS = np.array([0.36, 0.42, 0.68])


def is_momentary(
    beams: Sequence[Floats],
    segments: Sequence[Sequence[Envelope]],
    lines_hz: Sequence[NDArray[np.float64]],
    *,
    beside_clicks: bool,
) -> bool:
    """Whether the lines are owed to a few moments. Takes each segment's summed modulation, envelopes and lines."""
    inside, whole = np.zeros(len(IN_MARKS)), np.zeros(len(IN_MARKS))
    for beam, envelopes, hz in zip(beams, segments, lines_hz, strict=True):
        marks = _marks(beam, np.concatenate([envelope.bursts for envelope in envelopes]))
        centred = np.array([beam - beam[~marked].mean() for marked in marks])
        all_time, marked_time = np.split(
            transform(np.r_[centred, centred * marks])[:, np.rint(hz / STEP_HZ).astype(int)], 2
        )
        inside += (marked_time * all_time.conj()).real.sum(1)
        whole += (np.abs(all_time) ** 2).sum(1)
    return bool((inside / (whole + 1e-30) > (IN_MARKS_BESIDE_CLICKS if beside_clicks else IN_MARKS)).any())


def _marks(beam: Floats, bursts: NDArray[np.uint8]) -> NDArray[np.bool_]:
    smooth = np.convolve(beam, np.ones(7), "same")  # over 12 ms
    peaks = np.convolve(smooth > np.quantile(smooth, 1 - PEAK_TIME), np.ones(5), "same") > 0
    early, decay = 6, BURST_S * ENVELOPE_RATE_HZ  # the envelope's filter rings a little before a click
    ringing = np.convolve(bursts, np.exp(-np.arange(5 * decay) / decay))[early : early + len(bursts)]
    return np.array([peaks, *(ringing > max(np.quantile(ringing, 1 - time), 0.3) for time in BURST_TIMES)])


def bursts_keep_time(track: Track, segments: Sequence[Sequence[Envelope]]) -> bool:
    """Whether the comb beats with a train of bursts, which the limiter may have left little of."""
    for beat_hz in {track.spacing_hz(), float(track.lines_hz()[0])}:
        locked = total = cycles = 0.0
        for envelopes in segments:
            bursts = np.concatenate([envelope.bursts for envelope in envelopes]).astype(np.float32)
            at = np.flatnonzero(bursts)
            turns = at * (beat_hz / ENVELOPE_RATE_HZ)
            paces = np.exp(-2j * np.pi * np.linspace(0.96, 1.04, 9)[:, None] * turns)
            locked += np.abs(paces @ bursts[at] ** 2).max()
            total += bursts[at] @ bursts[at]
            # Counted from the loud ones, so that a lone blast, which is at one phase by itself, is no train.
            loud = bursts[at] >= max(bursts.max() / 4, 2)
            cycles += len(np.unique(np.rint(turns[loud]))) / (len(bursts) / ENVELOPE_RATE_HZ)
        if locked > LOCKED * total and cycles > LOCKED_CYCLES * beat_hz * len(segments):
            return True
    return False


def is_flat(track: Track) -> bool:
    """Whether the harmonics go on and on, as those of short pulses do."""
    cells = track.cell + OFFSETS[:24]
    if cells[15] >= CELLS:
        return False
    cells = cells[cells < CELLS]
    ratio = track.recent[track.beam, cells]
    power = (ratio - 1) * track.floor[cells]
    seen = np.median(ratio[8:]) > 1 + 1.2 / np.sqrt(track.recent_count)
    return bool(seen and np.median(power[8:]) > FLAT * power[:8].mean())
