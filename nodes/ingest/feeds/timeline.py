"""Event time for a feed: where each stream begins, whether it has a clock, and the gaps between streams."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from wakeline.formats.receiving import SET_BACK, SET_FORWARD, Break, Note
from wakeline.nodes.ingest.feeds.pace import STALL_S, Pace, Window
from wakeline.nodes.ingest.feeds.transport import Block, FeedState
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Message, Watermark

AHEAD, CAUGHT_UP = "ahead of the clock", "caught up"
UNDATED = Note(
    "this is a recording, or sound that comes faster than real time, so it has no clock. --start gives it one",
    level="info",
)
# Sound that comes faster than this is a recording, and not a live feed whose rate or channels are wrongly given.
FASTEST_MISTAKE = 9
# A feed that must be live runs ahead only by such a mistake. It keeps its clock this far, beside the warning.
LONGEST_LIVE_LEAD_S = 600.0


class Lookahead(Protocol):
    """What the sound that waits behind a block shows of it. An answer may take a moment."""

    def began(self, block: Block) -> float: ...
    def is_recording(self, block: Block) -> bool: ...


class Timeline:
    """Turns blocks and breaks into `Audio` and `Gap` messages. It reads no clock: blocks say when they arrived.

    With a `start`, or where blocks are `timed` by their sender, event time has nothing to do with the clock.
    """

    def __init__(
        self, state: FeedState, sensor: str, patience_s: float, start: float | None = None, *, timed: bool = False
    ) -> None:
        self.state, self._sensor, self._patience_s, self._start = state, sensor, patience_s, start
        self._by_arrival = start is None and not timed
        self._pace = Pace(0.0, 0.0, patience_s)
        self._origin = 0.0
        self._channels: tuple[int, ...] = ()
        self._wrong_rate = False

    @property
    def _steered(self) -> bool:
        """Whether event time follows this machine's clock."""
        return self._by_arrival and self.state.clock

    def add(self, block: Block, ahead: Lookahead) -> Iterator[Message | Note]:
        """The messages for a block."""
        state = self.state
        if state.frames and (why := self._why_not_next(block, ahead)):
            yield from self.end(why)
        if not state.frames:
            yield from self._open(block, ahead)
        audio = self._audio(block)
        state.frames += len(block.samples)
        state.time, state.bookmark, state.clock = audio.time + block.duration_s, block.bookmark, audio.clock
        state.arrived = block.arrived if self._start is None else 0.0
        if self._by_arrival and not state.clock:
            state.undated_s = state.time
        yield audio
        if self._by_arrival and (window := self._pace.add(block)):
            yield from self._judge(window, block)

    def end(self, why: Break) -> Iterator[Gap]:
        """End the stream under way, if there is one."""
        state = self.state
        if why.cause in (SET_BACK, SET_FORWARD) and not self._steered:
            return
        if state.time is None or not (state.frames or (why.missing_s and not state.outage)):
            return
        gap = self._gap(state.time, why.cause, why.missing_s or 0.0, why.dropped)
        state.frames, state.time = 0, state.time + gap.duration_s
        state.outage = why.cause if why.missing_s is None else None
        yield gap

    def restart(self) -> Iterator[Gap]:
        """Begin from a saved state. Whatever was sent after it was saved, that stream is over."""
        state = self.state
        if state.time is not None:
            state.frames, state.outage = 0, state.outage or "restart"
            yield self._gap(state.time, state.outage)

    def go_on(self, now: float) -> None:
        """Begin from a saved state, with a transport that has missed nothing."""
        state = self.state
        heard_s = state.frames / state.rate_hz
        self._origin, self._channels = (state.time or 0.0) - heard_s, tuple(range(state.columns))
        self._pace = Pace(self._origin if state.clock else now - heard_s, now, self._patience_s, heard_s)

    def finish(self, now: float, *, stopped: bool) -> Iterator[Gap]:
        """End the stream, or else give the length of the gap in which the run ends."""
        state = self.state
        if state.outage and state.time is not None and self._steered and now > state.time:
            broke, state.time, state.arrived = state.time, now, now
            yield self._gap(broke, state.outage, now - broke)
        ends = list(self.end(Break("end")))
        # `end` says that the whole of a recording has come, and one that is too short to judge is an error.
        yield from () if stopped else ends

    def idle(self, now: float, quiet_s: float) -> Iterator[Message]:
        """The messages for a moment at which nothing has come for `quiet_s`."""
        state = self.state
        overdue = now - self._patience_s
        if state.frames and self._steered and quiet_s > self._patience_s and (state.time or 0) < overdue:
            yield from self.end(Break("silent"))
        state.promised = max(state.promised, state.time or self._start or 0.0)
        # Until the first sound has come, it is not known whether that has a clock.
        if self._steered and state.time is not None and not state.frames:
            state.promised = max(state.promised, overdue)
        yield Watermark(time=state.promised, sensor=self._sensor)

    def _why_not_next(self, block: Block, ahead: Lookahead) -> Break | None:
        """Why a block cannot belong to the stream under way, if it cannot."""
        if block.rate_hz != self.state.rate_hz:
            return Break("rate change", 0.0)
        if block.samples.shape[1] != self.state.columns:
            return Break("channel change", 0.0)
        if not self._steered:
            return None
        due = self._pace.due
        late_s, paused_s = block.arrived - block.duration_s - due, block.waited_s - block.duration_s
        if -late_s > (LONGEST_LIVE_LEAD_S if block.live else self._patience_s):
            return Break(AHEAD)
        if late_s > STALL_S and paused_s > STALL_S:
            # A sender that works in bursts, or a link that was only slow, makes up most of its pause.
            late_s = ahead.began(block) - due
            if late_s > STALL_S and late_s - self._pace.late_s > paused_s / 2:
                return Break("stalled", late_s)
        return None

    def _open(self, block: Block, ahead: Lookahead) -> Iterator[Gap | Note]:
        """Begin a stream at `block`."""
        state = self.state
        follows_on = state.time is not None and not state.outage
        if self._by_arrival and not follows_on:
            yield from self._choose_clock(block, ahead)
        if block.timed is not None:
            time = block.timed.time
        elif state.time is not None and follows_on:
            time = max(state.time, state.promised)
        elif self._start is not None:
            time = self._start if state.time is None else state.time + block.waited_s
        elif not state.clock:
            time = state.undated_s
        else:
            yield from self._notice_set_back(block)
            began = block.began or max(ahead.began(block), state.promised)
            time = max(began, state.time or 0.0)
        cause, state.outage = state.outage, None
        if cause and state.time is not None and time > state.time:
            broke, state.time = state.time, time
            yield self._gap(broke, cause, time - broke)
        self._origin = time
        self._pace = Pace(time if state.clock else block.arrived - block.duration_s, block.arrived, self._patience_s)
        state.rate_hz, state.columns = block.rate_hz, block.samples.shape[1]
        self._channels = tuple(range(state.columns))

    def _choose_clock(self, block: Block, ahead: Lookahead) -> Iterator[Note]:
        """Live sound is dated as it arrives. When a recording was made, nothing here can tell."""
        state = self.state
        live = state.outage != AHEAD and (not ahead.is_recording(block) if block.live is None else block.live)
        if live != state.clock:
            state.clock, state.time, state.promised = live, None, 0.0
            yield from () if live else [UNDATED]

    def _notice_set_back(self, block: Block) -> Iterator[Gap]:
        """Forget times that the clock has not reached. It may also have been set back between two streams or runs."""
        state = self.state
        latest, told = max(state.time or 0.0, state.promised), state.outage == SET_BACK
        if told or block.arrived < max(state.arrived - STALL_S, latest - self._patience_s, state.promised):
            state.time, state.promised = None, 0.0
            yield from () if told else [self._gap(latest, SET_BACK)]

    def _audio(self, block: Block) -> Audio:
        state = self.state
        if block.timed is not None:
            return replace(block.timed, sensor=self._sensor, first=state.frames)
        offset_s = state.frames / block.rate_hz
        return Audio(
            time=self._pace.due if self._steered else self._origin + offset_s,
            sensor=self._sensor,
            samples=block.samples,
            rate_hz=block.rate_hz,
            first=state.frames,
            channels=self._channels,
            clock=state.clock,
            offset_s=offset_s,
        )

    def _judge(self, window: Window, block: Block) -> Iterator[Gap | Note]:
        """At the end of a window: tell of a wrong rate, and end a stream that no longer fits the clock."""
        behind = window.late_s > self._patience_s and not window.catching_up
        ahead = window.late_s < -self._patience_s / 2 and not window.in_step
        may_be_live = not window.held and window.measured_hz < FASTEST_MISTAKE * block.rate_hz
        too_fast = ahead and (may_be_live if block.live is None else block.live)
        if (behind and self.state.clock) or (too_fast and not self._wrong_rate):
            self._wrong_rate = True
            rates = f"samples arrive at about {window.measured_hz:,.0f} a second, and their rate is given as"
            mend = "check the network too" if behind else "for a recording, give its start time"
            yield Note(f"{rates} {block.rate_hz:,} Hz: check the rate and channels; {mend}", trouble="rate")
        elif self._wrong_rate and window.in_step:
            self._wrong_rate = False
            yield Note("samples arrive at the given rate", level="info", trouble="rate")
        if behind and self.state.clock:
            yield from self.end(Break("behind the clock", window.late_s))
        elif window.in_step and not self.state.clock and block.live is not False:
            # It was a live sender with a long backlog.
            yield from self.end(Break(CAUGHT_UP))

    def _gap(self, time: float, cause: str, duration_s: float = 0.0, dropped: int = 0) -> Gap:
        return Gap(time=time, sensor=self._sensor, cause=cause, duration_s=duration_s, dropped=dropped)
