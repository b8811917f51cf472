"""The driver of a source: it stamps what the source reads, paces it, and starts each round of checkpoints."""

import math
import time
from collections.abc import Generator, Iterator
from typing import Any

from wakeline.pipeline import counters
from wakeline.pipeline.driver import TURN_S, Driver
from wakeline.pipeline.link import END, after
from wakeline.pipeline.messages import Gap, Message, Stamp, Tick
from wakeline.pipeline.node import Source

# Checkpoints come no faster than this, however large the states downstream.
_SAVED_BYTES_A_SECOND = 10 << 20
# A paced source waits out no more than this of a pause between two recordings.
_LONGEST_PAUSE_S = 60.0


class SourceDriver(Driver):
    """Reads while every link has credit."""

    node: Source
    _reader: Iterator[Message] | None = None
    _held: tuple[Stamp, list[Message], bool] | None = None
    """A paced message whose time has not come. The state covers it, so no checkpoint is taken meanwhile."""
    _paced: float | None = None
    _shed = 0

    def start(self) -> None:
        super().start()
        assert self.part
        self._rank = self.launch.plan.sources.index(self.part.spec.name)
        self._repeats = self.node.repeats
        self._saved_s = time.monotonic()

    def close(self) -> None:
        if isinstance(self._reader, Generator):
            self._reader.close()
        super().close()

    def _advance(self) -> None:
        run, clock = self.launch.counters.run, time.monotonic
        paced = self._repeats and self.launch.speed
        # What cannot be read again may keep the next message waiting, so each goes out at once.
        until = clock() + (TURN_S if self._repeats and not paced else 0)
        while not self.ended and (self._held or self._ready()):
            stamp, messages, self.ended = self._held or self._next(stop=run[counters.STOP])
            if paced and not run[counters.STOP] and stamp[0] >= self.launch.since and self._early(stamp, messages):
                self._held, self.ended = (stamp, messages, self.ended), False
                self.position = max(self.position, (stamp[0], stamp[1], stamp[2] - 1))
                break
            self._held, self.position = None, stamp
            if self.ended:
                messages = [*messages, *self.node.finish()]
            for message in messages:
                if type(message) is Gap:
                    self._shed += message.dropped
            self._emit(stamp, messages)
            if clock() >= until:
                break
        if not self._held:
            self.wake_s = math.inf
        self.row[counters.SHED] = self._shed
        if self.node.progress:
            self.row[counters.DONE], self.row[counters.TOTAL] = map(float, self.node.progress)

    def _next(self, *, stop: float) -> tuple[Stamp, list[Message], bool]:
        if self._reader is None:
            self._reader = iter(self.node.read())
            if not self._repeats:
                # It cannot send again what it sent before a crash, so it goes on past all that its consumers have.
                self.position = max([self.position, *(o.heard for o in self.outlets if o.heard != END)])
                self.position = (math.nextafter(self.position[0], math.inf), *self.position[1:])
                stop = stop or any(outlet.heard == END for outlet in self._data if outlet.edge.consumer)
        message = None if stop else next(self._reader, None)
        latest, _, number = self.position
        if message is None:
            stamp = (latest, self._rank, number + 1)
            return (stamp if stamp > self.position else after(self.position)), [], True
        if type(message) is Tick:
            return max(message.stamp, after(self.position)), message.messages, message.end
        now = message.time if self._repeats else time.time()
        return (float(now) if latest < now < math.inf else latest, self._rank, number + 1), [message], False

    def _early(self, stamp: Stamp, messages: list[Message]) -> bool:
        if not self._held:
            assert self.launch.speed
            # Recordings with no clock each begin at 0 again, where the stamp's time stands still.
            moment = messages[0].time if messages and messages[0].time < stamp[0] < 1e9 else stamp[0]
            if self._paced is None:
                self._due_s = time.monotonic()
            else:
                self._due_s += min(max(0.0, moment - self._paced), _LONGEST_PAUSE_S) / self.launch.speed
            self._paced, self.wake_s = moment, self._due_s
        return time.monotonic() < self._due_s

    def _due(self) -> bool:
        interval_s = max(self.launch.checkpoint_s, self._weight / _SAVED_BYTES_A_SECOND)
        return self.ended or (not self._pending and time.monotonic() - self._saved_s > interval_s)

    def _checkpoint(self) -> None:
        if not self._held:
            super()._checkpoint()
            self._saved_s = time.monotonic()

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"shed": self._shed}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self._shed = max(saved["shed"], int(self.row[counters.SHED]))
