"""The thread that keeps a feed connected, and the bounded buffer between it and the graph."""

import math
import threading
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from wakeline.formats.network import TICK_S
from wakeline.formats.receiving import ARRIVING, Break, Note, keep_receiving, with_clock_steps
from wakeline.nodes.ingest.feeds.pace import STALL_S
from wakeline.nodes.ingest.feeds.transport import Block, Event, Transport

# A sender's opening burst is over when this long brings little more than this much sound.
SETTLE_S = 0.25
SETTLE_ROUNDS = 4
# Sound that gains a fifth on the clock, with no calm of two seconds, for five seconds, is a recording.
LEAST_GAIN, CALM_S, LONGEST_BURST_S = 0.2, 2.0, 5.0
# Dropping goes on until the buffer is nearly empty, which leaves few gaps and runs of sound long enough to judge.
RESUME_FILL = 0.1
# Up to this size, copying blocks costs less than sending them one by one.
GATHERED_BYTES = 128 << 10


def _layout(block: Block) -> tuple[object, ...]:
    return block.rate_hz, block.samples.dtype, block.samples.shape[1]


class Backlog:
    """Events in order, holding at most `most_s` and `most_bytes` of sound, and one block more."""

    def __init__(self, most_s: float, most_bytes: float) -> None:
        self._limits = most_s, most_bytes
        self._events: deque[Event] = deque()
        self._seconds = self._bytes = 0.0
        self._dropping: Break | None = None
        self._changed = threading.Condition()
        self.closed = False

    @property
    def _fill(self) -> float:
        return max(self._seconds / self._limits[0], self._bytes / self._limits[1])

    def put(self, event: Event, *, wait_s: float = 0.0) -> None:
        """Add an event. A block waits up to `wait_s` for room, and is then dropped and counted in a `Break`."""
        with self._changed:
            if isinstance(event, Block):
                if self._fill >= 1 and wait_s > 0 and not self._dropping:
                    event.held = True
                    limit_s = min(wait_s, threading.TIMEOUT_MAX)
                    self._changed.wait_for(lambda: self._fill < 1 or self.closed, limit_s)
                if self._fill >= (RESUME_FILL if self._dropping else 1) and not self.closed:
                    self._drop(event)
                    return
                self._seconds += event.duration_s
                self._bytes += event.samples.nbytes
            elif isinstance(event, Break) and event.missing_s is None and self._events and self._events[-1] == event:
                return  # It says nothing new, and a sender may cause one with each datagram.
            if not isinstance(event, Note):
                self._dropping = None
            self._events.append(event)
            self._changed.notify_all()

    def _drop(self, block: Block) -> None:
        if self._dropping is None:
            self._dropping = Break("dropped", 0.0)
            self._events.append(self._dropping)
        self._dropping.missing_s = (self._dropping.missing_s or 0) + block.duration_s
        self._dropping.dropped += 1

    def get(self, timeout_s: float) -> Event | None:
        """The oldest event, or None where none came in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._events or self.closed, timeout_s)
            if not self._events:
                return None
            event = self._events.popleft()
            if isinstance(event, Block):
                event = self._gather(event)
                self._seconds -= event.duration_s
                self._bytes -= event.samples.nbytes
                self._changed.notify_all()
            elif event is self._dropping:
                self._dropping = None
            return event

    def _gather(self, block: Block) -> Block:
        """`block`, joined to the small ones that wait behind it, so that a busy graph gets fewer messages."""
        parts, size, last = [block.samples], block.samples.nbytes, block
        while self._events and isinstance(after := self._events[0], Block) and not (block.timed or after.timed):
            size += after.samples.nbytes
            if size > GATHERED_BYTES or after.waited_s > STALL_S or _layout(after) != _layout(block):
                break
            parts.append(after.samples)
            block.held |= after.held
            last = after
            self._events.popleft()
        if last is block:
            return block
        return replace(block, samples=np.concatenate(parts), arrived=last.arrived, bookmark=last.bookmark)

    def began(self, block: Block) -> float:
        """The latest time at which `block`, just taken, can have begun, judged by when it and those behind it came.

        Servers open with a burst of older sound, and a stalled link catches up in one, so this waits for its end.
        """
        began = block.arrived - block.duration_s
        for _ in range(SETTLE_ROUNDS):
            before, began = began, self._began_after_a_moment(block)
            if before - began < SETTLE_S / 2:
                break
        return began

    def is_recording(self, block: Block) -> bool:
        """Whether the sound from `block` on outruns the clock for longer than a live sender's opening burst does."""
        first = gained = time.monotonic()
        lead_s = block.duration_s
        while gained - first < LONGEST_BURST_S:
            before_s, lead_s = lead_s, block.arrived - self._began_after_a_moment(block)
            if self._complete():
                return lead_s > STALL_S
            if lead_s - before_s > LEAST_GAIN * SETTLE_S:
                gained = time.monotonic()
            elif time.monotonic() - gained >= min(lead_s, CALM_S):
                return False
        return True

    def _complete(self) -> bool:
        """Whether waiting would bring no more."""
        return self._fill >= 1 or self.closed

    def _began_after_a_moment(self, block: Block) -> float:
        began, heard_s = block.arrived - block.duration_s, block.duration_s
        with self._changed:
            self._changed.wait_for(self._complete, SETTLE_S)
            for event in takewhile(lambda event: not isinstance(event, Break), self._events):
                if isinstance(event, Block):
                    heard_s += event.duration_s
                    began = min(began, event.arrived - heard_s)
        return began

    def close(self) -> None:
        """Nobody waits any longer. What is held can still be taken."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()


class Receiver(threading.Thread):
    """Moves a transport's events into a backlog, connection after connection, and closes the backlog at the end."""

    def __init__(self, transport: Transport, backlog: Backlog) -> None:
        super().__init__(name="feed", daemon=True)
        self._transport, self._backlog = transport, backlog
        self._stopping = threading.Event()
        self._ready = time.monotonic()
        self._caught_up: float | None = None
        """When real time catches up with the sound that has come since the last outage."""
        self.error: Exception | None = None

    def stop(self) -> None:
        """Stop receiving. A call that hangs in a library is left behind: the thread ends with the process."""
        self._stopping.set()
        self._backlog.close()
        with suppress(RuntimeError):  # never started
            self.join(3 * TICK_S)

    def run(self) -> None:
        try:
            with closing(self._transport):
                self._receive()
        except Exception as error:
            self.error = error
        finally:
            self._backlog.close()

    def _receive(self) -> None:
        transport = self._transport
        events = keep_receiving(transport.receive, backs_off=transport.backs_off, once=transport.settings.once)
        for event in with_clock_steps(events):
            if isinstance(event, Block):
                self._put(event)
            elif event is not None:
                self._backlog.put(event)
                if event is ARRIVING:
                    self._caught_up = None
            if self._stopping.is_set():
                return

    def _put(self, block: Block) -> None:
        now = time.monotonic() - block.age_s
        block.arrived, block.waited_s = time.time() - block.age_s, now - self._ready
        block.live = self._transport.live
        due = now if self._caught_up is None else self._caught_up
        self._caught_up = due + block.duration_s
        waits_s = {"always": math.inf, "while ahead": due - now, "never": 0.0}
        self._backlog.put(block, wait_s=waits_s[self._transport.waits])
        self._ready = time.monotonic() - block.age_s
