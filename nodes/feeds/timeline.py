"""Event time for a live feed: counted in samples, and steered toward the clock.

Delays only ever make sound late. So the least lateness over a window measures how far the sender's sample clock has
drifted, and the count is slewed by that much, as NTP slews a system clock. A larger error ends the stream.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from wakeline.nodes.feeds.transport import Block, Break, FeedState
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Message, Notice, Watermark

# Ten times the error of a cheap crystal, and still only 4 ms in one envelope.
SLEW = 1e-3
# A pause this long that the sender never makes up is lost sound. Shorter ones are the scheduler's and the network's.
STALL_S = 1.0


class Timeline:
    """Turns blocks and breaks into `Audio` and `Gap` messages. It reads no clock: blocks say when they arrived.

    With a `start`, or where blocks are `timed` by their sender, event time has nothing to do with the clock.
    """

    def __init__(
        self, state: FeedState, sensor: str, patience_s: float, start: float | None = None, *, timed: bool = False
    ) -> None:
        self.state, self._sensor, self._patience_s, self._start = state, sensor, patience_s, start
        self._channels: tuple[int, ...] = ()
        self._told_ahead, self._steered = False, start is None and not timed
        self._begin(0.0, 0.0)

    def _begin(self, time: float, arrived: float) -> None:
        self._origin, self._began, self._window_end = time, arrived, arrived + self._patience_s
        self._slewed = self._drift = self._lateness = 0.0
        self._floor, self._last_floor, self._held = math.inf, 0.0, False

    def add(self, block: Block, began: Callable[[Block], float]) -> Iterator[Message]:
        """The messages for a block. `began` gives the clock time of its first sample, and may take a moment."""
        state = self.state
        if state.frames and (block.rate_hz, block.samples.shape[1]) != (state.rate_hz, state.columns):
            yield from self.end(Break("rate change" if block.rate_hz != state.rate_hz else "channel change", 0.0))
        if state.frames and self._steered:
            yield from self._steer(block, began)
        if not state.frames:
            yield from self._open(block, began)
        if block.timed is None:
            audio = Audio(
                time=self._origin + self._slewed + state.frames / block.rate_hz,
                sensor=self._sensor,
                samples=block.samples,
                rate_hz=block.rate_hz,
                first=state.frames,
                channels=self._channels,
                clock=True,
                offset_s=state.frames / block.rate_hz,
            )
        else:
            audio = replace(block.timed, sensor=self._sensor, first=state.frames)
        state.frames += len(block.samples)
        state.time, state.bookmark = audio.time + block.duration_s, block.bookmark
        self._lateness = block.arrived - state.time
        yield audio

    def end(self, why: Break) -> Iterator[Message]:
        """End the stream under way, if there is one."""
        state = self.state
        if state.time is None or not (state.frames or (why.missing_s and not state.outage)):
            return
        gap = Gap(
            time=state.time, sensor=self._sensor, cause=why.cause, duration_s=why.missing_s or 0.0, dropped=why.dropped
        )
        state.frames, state.time = 0, state.time + gap.duration_s
        state.outage = why.cause if why.missing_s is None else None
        yield gap

    def restart(self) -> Iterator[Message]:
        """Begin from a saved state. Whatever was sent after it was saved, that stream is over."""
        state = self.state
        if state.time is not None:
            state.frames, state.outage = 0, state.outage or "restart"
            yield Gap(time=state.time, sensor=self._sensor, cause=state.outage)

    def go_on(self, now: float) -> None:
        """Begin from a saved state, with a transport that has missed nothing."""
        state = self.state
        origin = (state.time or 0.0) - state.frames / state.rate_hz
        self._begin(origin, now)
        self._began, self._channels = origin, tuple(range(state.columns))

    def finish(self, now: float) -> Iterator[Message]:
        """End the stream, or else give the length of the gap in which the run ends."""
        state = self.state
        if state.outage and state.time is not None and self._steered and now > state.time:
            yield Gap(time=state.time, sensor=self._sensor, cause=state.outage, duration_s=now - state.time)
        yield from self.end(Break("end"))

    def idle(self, now: float, quiet_s: float) -> Iterator[Message]:
        """The messages for a moment at which nothing has come for `quiet_s`."""
        state = self.state
        overdue = now - self._patience_s
        if state.frames and self._steered and quiet_s > self._patience_s and (state.time or 0) < overdue:
            yield self._warning(f"nothing has arrived for {self._patience_s:g} s")
            yield from self.end(Break("silent"))
        state.promised = max(state.promised, state.time or self._start or 0.0)
        if not state.frames and self._steered:
            state.promised = max(state.promised, overdue)
        yield Watermark(time=state.promised, sensor=self._sensor)

    def _open(self, block: Block, began: Callable[[Block], float]) -> Iterator[Message]:
        state = self.state
        if block.timed is not None:
            time = block.timed.time
        elif state.time is not None and not state.outage:
            time = max(state.time, state.promised)
        elif self._start is not None:
            time = self._start if state.time is None else state.time + block.waited_s
        else:
            time = max(began(block), state.time or 0.0, state.promised)
        cause, state.outage = state.outage, None
        if cause and state.time is not None and time > state.time:
            broke, state.time = state.time, time
            yield Gap(time=broke, sensor=self._sensor, cause=cause, duration_s=time - broke)
        self._begin(time, block.arrived)
        state.rate_hz, state.columns = block.rate_hz, block.samples.shape[1]
        self._channels = tuple(range(state.columns))

    def _steer(self, block: Block, began: Callable[[Block], float]) -> Iterator[Message]:
        due = self.state.time or 0.0
        stall_s = block.waited_s - block.duration_s
        if stall_s > STALL_S and block.arrived - block.duration_s - due > STALL_S:
            # A sender that works in bursts, or a link that was only slow, makes up most of its pause.
            late_s = began(block) - due
            if late_s > STALL_S and late_s - self._lateness > stall_s / 2:
                yield from self.end(Break("stalled", late_s))
                return
        self._floor = min(self._floor, block.arrived - block.duration_s - due + self._slewed)
        self._held |= block.held
        if block.arrived >= self._window_end:
            yield from self._judge(block)
        step = SLEW * block.duration_s
        self._slewed += min(max(self._drift - self._slewed, -step), step)

    def _judge(self, block: Block) -> Iterator[Message]:
        """At the end of a window: follow a small drift, and tell of a large one."""
        error_s = self._floor - self._slewed
        catching_up = self._held or self._floor < self._last_floor - STALL_S
        measured_hz = self.state.frames / (block.arrived - self._began)
        rates = f"samples arrive at about {measured_hz:,.0f} a second, and their rate is given as {block.rate_hz:,} Hz"
        self._drift = self._slewed if catching_up or abs(error_s) > self._patience_s else self._floor
        self._last_floor, self._floor, self._held = self._floor, math.inf, False
        self._window_end = block.arrived + self._patience_s
        if error_s > self._patience_s and not catching_up:
            yield self._warning(f"{rates}: check the rate and channels, the network and this machine's clock")
            yield from self.end(Break("behind the clock", error_s))
        elif error_s < -self._patience_s and not self._told_ahead:
            self._told_ahead = True
            yield self._warning(f"{rates}: for a recording give its start time; otherwise check the rate and channels")

    def _warning(self, text: str) -> Notice:
        return Notice(time=self.state.time or 0.0, sensor=self._sensor, level="warning", place=self._sensor, text=text)
