"""Signs that a comb is a train of clicks or pings, which fills little of each cycle."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.loggrid import CELLS, OFFSETS, Floats
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.nodes.tracker.segments import POINTS, STEP_HZ, transform
from wakeline.nodes.tracker.track import Track

Segments = Sequence[Sequence[Envelope]]

# Bursts that keep this close to one phase, in at least this share of the cycles, are a train. Its pace may stray.
LOCKED, LOCKED_CYCLES, STRAY = 0.72, 0.4, 0.04
# Whales and fish click at these rates. A cavitating blade can be as sharp, but comes round faster.
ANIMAL_HZ = (0.6, 4.5)
# A train of short pulses has harmonics 9 to 24 at more than this share of the power of the first eight.
FLAT = 0.3
# A burst's echoes die away over this long.
BURST_S = 0.08
# Moments are marked: the highest 2% of the envelope, and the loudest bursts for 25% and for 50% of the time.
PEAK_TIME, BURST_TIMES = 0.02, (0.25, 0.5)
# A train has more than these shares of its lines in them. Real vessels had at most 0.34 in the peaks.
IN_PEAKS, IN_PEAKS_IF_FLAT, IN_BURSTS = 0.43, 0.27, np.array([0.72, np.inf])
# Where a train is present, less makes a comb a remnant of it. A vessel's share is only that of the time.
IN_BURSTS_BESIDE_CLICKS = np.array([0.42, 0.68])


def keeps_time_with_bursts(track: Track, segments: Segments) -> bool:
    """Whether the comb beats with a train of bursts, of which the limiter may have left little."""
    beats_hz = {track.spacing_hz(), float(track.lines_hz()[0])}
    return any(_is_train(segments, (1 - STRAY) * hz, (1 + STRAY) * hz) for hz in beats_hz)


def _is_flat(track: Track) -> bool:
    """Whether the harmonics go on and on, as those of short pulses do."""
    cells = track.cell + OFFSETS[:24]
    if cells[15] >= CELLS:
        return False
    cells = cells[cells < CELLS]
    ratio = track.recent[track.beam, cells]
    power = (ratio - 1) * track.floor[cells]
    seen = np.median(ratio[8:]) > 1 + 1.2 / np.sqrt(track.recent_count)
    return bool(seen and np.median(power[8:]) > FLAT * power[:8].mean())


def is_momentary(
    track: Track,
    segments: Segments,
    beams: Sequence[Floats],
    lines_hz: Sequence[NDArray[np.float64]],
    beside_clicks: bool,
) -> bool:
    """Whether the lines are owed to a few moments. Takes each segment's summed modulation, and its lines."""
    inside, whole = np.zeros((2, 1 + len(BURST_TIMES)))
    for beam, envelopes, hz in zip(beams, segments, lines_hz, strict=True):
        marks = _marks(beam, _bursts(envelopes))
        centred = np.array([beam - beam[~marked].mean() for marked in marks])
        spectra = transform(np.concatenate([centred, centred * marks]))
        all_time, marked_time = np.split(spectra[:, np.rint(hz / STEP_HZ).astype(int)], 2)
        inside += (marked_time * all_time.conj()).real.sum(1)
        whole += (np.abs(all_time) ** 2).sum(1)
    shares = inside / (whole + 1e-30)
    if shares[0] > IN_PEAKS_IF_FLAT and _is_flat(track):
        return True
    if shares[0] > IN_PEAKS and track.spacing_hz() < ANIMAL_HZ[1]:
        # One pulse a cycle gives even harmonics. Several blades a turn do not.
        first = track.recent[track.beam, track.cell + OFFSETS[:3]]
        if first.min() > 0.1 * track.recent[track.beam, track.lines].max():
            return True
    beside_clicks = beside_clicks or _is_train(segments, *ANIMAL_HZ)
    return bool((shares[1:] > (IN_BURSTS_BESIDE_CLICKS if beside_clicks else IN_BURSTS)).any())


def _bursts(envelopes: Sequence[Envelope]) -> Floats:
    return np.concatenate([envelope.bursts for envelope in envelopes], dtype=np.float32)


def _is_train(segments: Segments, low_hz: float, high_hz: float) -> bool:
    """Whether the bursts come regularly, at some rate between these."""
    locked = total = cycles = 0.0
    for bursts in map(_bursts, segments):
        if bursts.max() < 2:
            continue
        first = round(low_hz / STEP_HZ)
        spectrum = np.abs(np.fft.rfft(bursts**2, POINTS)[first : round(high_hz / STEP_HZ) + 1])
        beat_hz = (first + int(np.argmax(spectrum >= 0.9 * spectrum.max()))) * STEP_HZ
        locked, total = locked + spectrum.max(), total + float(bursts @ bursts)
        # Counted from the loud ones, so that a lone blast, which is at one phase by itself, is no train.
        turns = np.flatnonzero(bursts >= max(bursts.max() / 4, 2)) * beat_hz / ENVELOPE_RATE_HZ
        cycles += len(np.unique(np.rint(turns - turns[0]))) / max(beat_hz * len(bursts) / ENVELOPE_RATE_HZ, 8)
    return locked > LOCKED * total and cycles > LOCKED_CYCLES * len(segments)


def _marks(beam: Floats, bursts: Floats) -> NDArray[np.bool_]:
    smooth = np.convolve(beam, np.ones(7), "same")  # over 12 ms
    peaks = np.convolve(smooth > np.quantile(smooth, 1 - PEAK_TIME), np.ones(5), "same") > 0
    early, decay = 6, BURST_S * ENVELOPE_RATE_HZ  # the envelope's filter rings a little before a click
    ringing = np.convolve(bursts, np.exp(-np.arange(5 * decay) / decay))[early : early + len(bursts)]
    return np.array([peaks, *(ringing > max(level, 0.3) for level in np.quantile(ringing, 1 - np.array(BURST_TIMES)))])
