"""Sound that the network loses: how much, and where it was in raw datagrams, which carry no numbers.

Joined up, what is left of such a stream runs fast, and clicks at each splice. The clock shows how much is missing: a
delay makes some datagrams late, and a loss all that follow. The samples often show where. That much is put back as
missing samples, so rates and times stay true, and no click is left to be taken for a propeller.
"""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.audio.container import Samples
from wakeline.formats.network import REMINDER_S
from wakeline.formats.receiving import Break, Note
from wakeline.formats.sockets import Datagram
from wakeline.nodes.ingest.feeds.pace import SLEW, STALL_S
from wakeline.nodes.ingest.feeds.pcm import Pcm
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.splices import Splices, find_splices
from wakeline.nodes.ingest.feeds.transport import Block, Event
from wakeline.nodes.messages.acoustic import sample_scale

# Within this long, some datagram comes with no delay to speak of.
WINDOW_S = 1.0
# A stream is lossy once it has fallen this far behind, which no change of route explains.
LEAST_LOSS_S = 0.05
# To fall behind by more than this share is no loss, but a wrong rate. So little sound could not be judged either.
MOST_LOSS = 0.3
# The most datagrams that one splice is taken to stand for.
LONGEST_RUN = 4
# What one window says of the sender counts this much in the next.
FORGETTING = 0.9
# Loss is first told after this much sound, and is over after that much without any.
MEASURED_S, CLEAN_S = 10.0, 60.0


class LossCount:
    """Tells what share of the sound is lost: soon after that begins, now and again, and when it is over."""

    def __init__(self, cause: str) -> None:
        self._cause = cause
        self._total_s = self._lost_s = self._clean_s = 0.0
        self._told = False

    def add(self, heard_s: float, lost_s: float) -> Iterator[Note]:
        self._total_s += heard_s + lost_s
        self._lost_s += lost_s
        self._clean_s = 0.0 if lost_s else self._clean_s + heard_s
        if self._told and self._clean_s > CLEAN_S:
            yield from self.report()
            self._told = False
            yield Note("no more sound is being lost", level="info", trouble="loss")
        elif self._total_s >= (REMINDER_S if self._told else MEASURED_S):
            yield from self.report()

    def report(self) -> Iterator[Note]:
        """The loss since the last report, if there was any."""
        lost_s, total_s, self._lost_s, self._total_s = self._lost_s, self._total_s, 0.0, 0.0
        if lost_s:
            self._told = True
            share = f"{lost_s / total_s:.1%} of the sound is missing ({lost_s:.2f} of {total_s:.0f} s)"
            yield Note(f"{share}: {self._cause}. It is left out of the analysis", trouble="loss")


class Held(NamedTuple):
    samples: Samples
    arrived: float
    late_s: float
    """Its arrival, less all the sound up to its end."""


class RawReader:
    """Datagrams of whole frames. They pass at once until some are lost, and are then held for a window or two."""

    def __init__(self, settings: FeedSettings) -> None:
        self._pcm = Pcm(settings)
        self.losses = LossCount("datagrams are lost on the network, or the sender's rate is lower than given")
        self._heard_s = 0.0
        self._on_time_s = math.inf
        """The lateness that a datagram would have with no delay and no loss."""
        self._mended_s = 0.0
        self._least_late_s, self._window_end, self._arrived = math.inf, 0.0, -math.inf
        self._lossy_until = -math.inf
        self._held: list[Held] = []
        self._before: Samples | None = None
        self._creeping = 0.0

    def add(self, datagram: Datagram, arrived: float) -> Iterator[Event]:
        pcm = self._pcm
        frames, rest = divmod(len(datagram.data), pcm.frame_bytes)
        if datagram.overflowed or rest or arrived - self._arrived > STALL_S:
            yield from self._begin_again()
        self._arrived = arrived
        if datagram.overflowed:
            yield Break("dropped", datagram.overflowed * frames / pcm.rate_hz, datagram.overflowed)
        if rest:
            # After a loss nothing would show where such a stream's frames begin.
            mend = f"make the sender's packets a multiple of {pcm.frame_bytes} bytes (ffmpeg: ?pkt_size=N)"
            fault = f"a datagram of {len(datagram.data)} bytes is not whole frames"
            yield Break("bad datagram")
            yield Note(f"{fault}: check the format and channels, or {mend}", "frame")
        elif frames:
            self._heard_s += frames / pcm.rate_hz
            yield from self._measure(datagram.data, arrived, arrived - self._heard_s)

    def flush(self) -> Iterator[Event]:
        yield from self._pcm.flush()
        yield from self._release(len(self._held))

    def _begin_again(self) -> Iterator[Event]:
        """After a break or a stall, which the timeline accounts for."""
        yield from self.flush()
        self._on_time_s, self._least_late_s, self._mended_s, self._before = math.inf, math.inf, 0.0, None

    def _measure(self, data: bytes, arrived: float, late_s: float) -> Iterator[Event]:
        self._on_time_s, self._least_late_s = min(self._on_time_s, late_s), min(self._least_late_s, late_s)
        if arrived < self._lossy_until:
            self._held.append(Held(self._pcm.decode(np.frombuffer(data, np.uint8)), arrived, late_s))
        else:
            yield from self._release(len(self._held))
            yield from self._pcm.add(data)
            yield from self.losses.add(len(data) / self._pcm.frame_bytes / self._pcm.rate_hz, 0.0)
        if arrived >= self._window_end:
            yield from self._end_window(arrived)

    def _end_window(self, now: float) -> Iterator[Event]:
        # Up to a pause, since the clock cannot tell where in a burst a datagram was lost.
        older = np.array([held.arrived for held in self._held if held.arrived < now - WINDOW_S])
        pauses = np.diff(older[len(older) // 2 :])
        yield from self._release(len(older) // 2 + 1 + int(pauses.argmax()) if pauses.size else 0)
        owed_s = self._owed_s(self._least_late_s)
        self._least_late_s, self._window_end = math.inf, now + WINDOW_S
        most_s = MOST_LOSS * max(now - self._held[0].arrived if self._held else 0.0, WINDOW_S)
        if owed_s > most_s:
            self._on_time_s += owed_s
        elif owed_s < 0 or not self._held:  # drift, which the timeline follows
            self._on_time_s += min(max(owed_s, -SLEW * WINDOW_S), SLEW * WINDOW_S)
        if LEAST_LOSS_S < owed_s <= most_s:
            self._lossy_until = now + CLEAN_S
            yield from self._pcm.flush()

    def _owed_s(self, late_s: float) -> float:
        """The sound that is missing before a datagram that came with no delay, and is not yet put back."""
        return late_s - self._on_time_s - self._mended_s

    def _release(self, count: int) -> Iterator[Event]:
        """The first `count` held datagrams as one block, with the missing samples in it."""
        if not count:
            return
        least_late_s = np.minimum.accumulate([held.late_s for held in reversed(self._held)])[::-1][:count]
        released, self._held = self._held[:count], self._held[count:]
        parts, arrivals = [held.samples for held in released], np.array([held.arrived for held in released])
        rate_hz, heard = self._pcm.rate_hz, sum(map(len, parts))
        usual = round(heard / count)
        owed = (least_late_s - self._on_time_s - self._mended_s) * rate_hz / usual
        splices = find_splices(parts[0][:0] if self._before is None else self._before, parts)
        lost = place_losses(owed, splices) * usual
        if self._is_only_slow(owed, arrivals * rate_hz / usual):
            lost[:] = 0
            self._on_time_s += max(self._owed_s(least_late_s[-1]), 0.0)
        lost_s = int(lost.sum()) / rate_hz
        self._before, self._mended_s = parts[-1], self._mended_s + lost_s
        if lost_s:
            self._lossy_until = arrivals[-1] + CLEAN_S
        yield Block(_joined(parts, lost, splices.found), rate_hz, age_s=max(time.monotonic() - arrivals[-1], 0.0))
        yield from self.losses.add(heard / rate_hz, lost_s)

    def _is_only_slow(self, owed: NDArray[np.float64], arrivals: NDArray[np.float64]) -> bool:
        """Whether the sender falls behind by a little at most of its pauses. Both are in datagrams: a loss is whole."""
        rises, pauses = np.diff(owed), np.diff(arrivals) > 0.5
        small_rises = (rises > 0) & (rises < 0.5)
        self._creeping = FORGETTING * self._creeping + int(small_rises.sum()) - pauses.sum() / 2
        return bool(self._creeping > 0)


def place_losses(owed: NDArray[np.float64], splices: Splices) -> NDArray[np.int64]:
    """How many datagrams were lost before each of those that came. `owed` is the clock's count up to each."""
    lost, rises = np.zeros(len(owed), np.int64), np.diff(owed, prepend=0.0)
    count = math.floor(owed[-1] + 0.25)  # a delay can pass for most of a datagram
    if splices.audible and count > 0:
        # The clock may be out by one, and where every loss shows, the splices know better.
        count += splices.found.sum() > count
    for _ in range(count):
        unexplained = splices.found & (lost == 0)
        possible = splices.found & (lost < LONGEST_RUN) if splices.audible else np.ones_like(unexplained)
        if not (places := np.flatnonzero(unexplained if unexplained.any() else possible)).size:
            break
        lost[places[np.argmax((rises - lost)[places])]] += 1
    return lost


def _joined(parts: list[Samples], lost: NDArray[np.int64], splices: NDArray[np.bool_]) -> Samples:
    """`parts` in a row, with `lost` frames of NaN before each. A splice with none has one blanked, and so no click."""
    samples = np.concatenate(parts)
    if not (lost.any() or splices.any()):
        return samples
    samples = samples.astype(np.float32) * np.float32(sample_scale(samples))
    starts = np.cumsum([0, *map(len, parts[:-1])])
    samples[starts[splices & (lost == 0)]] = np.nan
    return np.insert(samples, np.repeat(starts, lost), np.nan, axis=0)
