"""Signs that a comb is a train of clicks or pings, which fills little of each cycle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.nodes.tracker.segments import POINTS, STEP_HZ, transform
from wakeline.nodes.tracker.track import Track
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import CELLS, OFFSETS

Bursts = Sequence[Floats]
"""For each segment, (2, samples): in the low bands and in the high."""

# Bursts that keep this close to one phase, in at least this share of the cycles, are a train. Its pace may stray.
LOCKED, LOCKED_CYCLES, STRAY = 0.72, 0.4, 0.01
# Bursts of these sizes are 12 and 17 dB above the baseline. The pulse of a blade is seldom the first.
LOUD, PING = 3, 6.5
# Whales and fish click at these rates. A cavitating blade can be as sharp, but comes round faster.
ANIMAL_HZ = (0.6, 4.5)
# A train of short pulses has high harmonics with more than this share of the power of its first ones.
FLAT = 0.3
# A burst stands three times above the mean of this long before it. A song or a buzz does not.
AROUND_S = 0.1
# The modulation's filter delays it by more than this many samples.
LAG = 3
# A burst's echoes die away over this long.
BURST_S = 0.08
_RINGING = np.exp(-np.arange(0, 5, 1 / (BURST_S * ENVELOPE_RATE_HZ)), dtype=np.float32)
# A train has more than this share of its lines in the highest 2% of the envelope; less will do if its comb is flat.
# Real vessels had at most 0.34.
PEAK_TIME, IN_PEAKS, IN_PEAKS_IF_FLAT = 0.02, 0.43, 0.27


class Marking(NamedTuple):
    """A way to mark the moments of the bursts, and the shares of a comb's lines in them that make it clicks."""

    time: float
    """The share of the time that is marked, at most."""
    by_size: bool
    """Whether loud bursts crowd out the faint."""
    enough: float
    enough_in_a_train: float


# Simulated vessels that were loud enough to make bursts had at most 0.44 in a quarter of the time, and 0.7 in half.
MARKINGS = (
    Marking(0.25, True, 0.72, 0.52),  # clicks and their reverberation
    Marking(0.5, False, np.inf, 0.77),  # with their distant echoes
)


def brief_bursts(envelopes: Sequence[Envelope]) -> Floats:
    """One segment's bursts, in step with its modulation, and without those that go on."""
    bursts = np.concatenate([envelope.bursts for envelope in envelopes], 1, dtype=np.float32)
    reach = round(AROUND_S * ENVELOPE_RATE_HZ)
    running = np.pad(bursts, ((0, 0), (reach + 1, reach))).cumsum(1)
    before = (running[:, reach : -reach - 1] - running[:, : -2 * reach - 1]) / reach
    brief = np.maximum(bursts - 3 * before, 0)
    return np.asarray(np.pad(brief, ((0, 0), (LAG, 0)))[:, :-LAG], np.float32)


def is_clicks(
    track: Track, bursts: Bursts, beams: Sequence[Floats], lines_hz: Sequence[NDArray[np.float64]], beside_clicks: bool
) -> bool:
    """Whether the lines are owed to a few moments, or go on and on. Takes each segment's modulation and lines."""
    inside, whole = np.zeros((2, 1 + 2 * len(MARKINGS)))
    for beam, halves, hz in zip(beams, bursts, lines_hz, strict=True):
        marks = np.array([_peaks(beam), *(_marks(sizes, marking) for sizes in halves for marking in MARKINGS)])
        centred = np.array([beam - beam[~marked].mean() for marked in marks])
        spectra = transform(np.concatenate([centred, centred * marks]))
        all_time, marked_time = np.split(spectra[:, np.rint(hz / STEP_HZ).astype(int)], 2)
        inside += (marked_time * all_time.conj()).real.sum(1)
        whole += (np.abs(all_time) ** 2).sum(1)
    shares = inside / (whole + 1e-30)
    if shares[0] > IN_PEAKS_IF_FLAT and _is_flat(track, 8, 24):
        return True
    # A slow merchant shaft can show a dozen even harmonics. At an echosounder's pace, only pings do, or are so loud.
    own_hz = (1 - STRAY) * track.spacing_hz(), (1 + STRAY) * track.spacing_hz()
    if track.spacing_hz() > ANIMAL_HZ[1]:
        lowest_hz = track.lines_hz().min()
        paces_hz = own_hz, ((1 - STRAY) * lowest_hz, (1 + STRAY) * lowest_hz)
        if _is_flat(track, 6, 13) or any(_is_train(bursts, 1, low, high, PING) for low, high in paces_hz):
            return True
    if shares[0] > IN_PEAKS and track.spacing_hz() < ANIMAL_HZ[1]:
        # One pulse a cycle gives even harmonics. Several blades a turn do not.
        first = track.recent[track.beam, track.cell + OFFSETS[:3]]
        if first.min() > 0.1 * track.recent[track.beam, track.lines].max():
            return True
    for half, own in enumerate(np.split(shares[1:], 2)):
        suspect = (own > [marking.enough_in_a_train for marking in MARKINGS]).any()
        if (own > [marking.enough for marking in MARKINGS]).any() or (
            suspect and (beside_clicks or any(_is_train(bursts, half, *hz) for hz in (ANIMAL_HZ, own_hz)))
        ):
            return True
    return False


def _is_flat(track: Track, low: int, high: int) -> bool:
    """Whether harmonics `low` + 1 to `high` are about as strong as those before, as those of short pulses are."""
    cells = track.cell + OFFSETS[:high]
    if cells[2 * low - 1] >= CELLS:
        return False
    cells = cells[cells < CELLS]
    ratio = track.recent[track.beam, cells]
    power = (ratio - 1) * track.floor[cells]
    seen = np.median(ratio[low:]) > 1 + 1.2 / np.sqrt(track.recent_count)
    return bool(seen and np.median(power[low:]) > FLAT * power[:low].mean())


def _is_train(bursts: Bursts, half: int, low_hz: float, high_hz: float, loud: float = LOUD) -> bool:
    """Whether the bursts come regularly, at some rate between these."""
    locked = total = cycles = 0.0
    for sizes in (halves[half] for halves in bursts):
        if sizes.max() < loud:
            continue
        first = round(low_hz / STEP_HZ)
        spectrum = np.abs(np.fft.rfft(sizes**2, POINTS)[first : round(high_hz / STEP_HZ) + 1])
        beat_hz = (first + int(np.argmax(spectrum >= 0.9 * spectrum.max()))) * STEP_HZ
        locked, total = locked + spectrum.max(), total + float(sizes @ sizes)
        # Counted from the loud ones, so that a lone blast, which is at one phase by itself, is no train.
        turns = np.flatnonzero(sizes >= max(sizes.max() / 4, loud)) * beat_hz / ENVELOPE_RATE_HZ
        cycles += len(np.unique(np.rint(turns - turns[0]))) / max(beat_hz * len(sizes) / ENVELOPE_RATE_HZ, 8)
    return locked > LOCKED * total and cycles > LOCKED_CYCLES * len(bursts)


def _level(values: NDArray[np.floating], time: float) -> float:
    """What `values` pass for this share of the time."""
    rank = int((1 - time) * len(values))
    return float(np.partition(values, rank)[rank])


def _peaks(beam: Floats) -> NDArray[np.bool_]:
    smooth = np.convolve(beam, np.ones(7), "same")  # over 12 ms
    return np.convolve(smooth > _level(smooth, PEAK_TIME), np.ones(5), "same") > 0


def _marks(sizes: Floats, marking: Marking) -> NDArray[np.bool_]:
    ringing = np.convolve(sizes if marking.by_size else np.log1p(sizes), _RINGING)[: len(sizes)]
    return ringing > max(_level(ringing, marking.time), 0.3)
