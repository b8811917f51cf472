"""The driver of a source: it stamps what the source reads, paces it, and starts each round of checkpoints."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

from wakeline.pipeline import counters
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.driver import TURN_S, Driver
from wakeline.pipeline.journal import Journal
from wakeline.pipeline.link import END, Output, after
from wakeline.pipeline.messages import CLOCKLESS_S, MARKS, Gap, Message, Notice, Stamp, Tick, Watermark
from wakeline.pipeline.node import Source

# Checkpoints come no faster than this, however large the states downstream.
_SAVED_BYTES_A_SECOND = 10 << 20
# A paced source waits out no more than this of a pause between two recordings.
_LONGEST_PAUSE_S = 60.0
# Nor does it play further ahead of another than this, on the wall clock.
_LEAD_S = 0.05
# A machine may come back from a power cut with its clock behind. Stamps then go on from this far past the checkpoint,
# since a sink may have committed later ones, and would take the same again for duplicates.
_AHEAD_S = 120.0


class SourceDriver(Driver):
    """Reads while every link has credit."""

    node: Source
    _reader: Iterator[Message] | None = None
    _held: Output | None = None
    """A paced message whose time has not come. The state covers it, so no checkpoint is taken meanwhile."""
    _paced: float | None = None
    _due_s = 0.0
    _offset_s = -math.inf
    _exhausted = False
    _shed = 0
    _journal: Journal | None = None
    _noted_bytes = 0
    """The size of the messages noted since the last checkpoint. The source keeps them until the next."""

    def start(self) -> None:
        super().start()
        assert self.part
        self._rank = self.launch.plan.sources.index(self.part.spec.name)
        self._repeats = self.node.repeats
        self._saved_s = time.monotonic()
        self.node.scratch = self.launch.folder / f"{self.name}.scratch"
        if self._store and not self._repeats:
            # What is not lasting, such as a pipe, is gone with the run, and so its journal may be too.
            lasts = self.node.lasting and self._store.durable
            path = (self._store.folder if lasts else self.launch.folder) / f"{self.name}.journal"
            self._journal = Journal(path, self._store.run, self.position, durable=lasts)
        self._again = deque(self._journal.entries if self._journal else ())

    def close(self) -> None:
        if isinstance(self._reader, Generator):
            self._reader.close()
        super().close()

    def _advance(self) -> None:
        self.wake_s = math.inf
        if not (self._held or self._ready()):
            return
        if self._again:
            # Under its old stamp, so that consumers who have had it drop it.
            self.position, entry = self._again.popleft()
            note, self.node.state = loads(entry)
            self._emit([(self.position, [self.node.recall(note)])])
            return
        stop = bool(self.launch.counters.run[counters.STOP])
        if self._reader is None:
            self._reader = iter(self.node.read())
            stop |= not self._repeats and self._catch_up()
        paced = self._repeats and self.launch.speed and not stop
        output, self._held = self._held, None
        if stop or not output:
            # What cannot be read again may keep the next message waiting, so each goes out at once.
            output = self._read(iter(()) if stop else self._reader, self._batch if self._repeats and not paced else 1)
            if paced:
                self._schedule(*output[0])
        if paced and self._early(stamp := output[0][0]):
            self._held, self.position = output, max(self.position, (stamp[0], stamp[1], stamp[2] - 1))
            return
        self.position, self.ended, self.wake_s = output[-1][0], self._exhausted, math.inf
        self._note(*output[0])
        if self.ended:
            output[-1] = (self.position, [*output[-1][1], *self.node.finish()])
        self._shed += sum([m.dropped for _, messages in output for m in messages if type(m) is Gap])
        self._emit(output)
        self.row[counters.SHED] = self._shed
        self.row[counters.DATA] += sum([type(m) is not Watermark for _, messages in output for m in messages])
        if not self._repeats and not (self.row[counters.HEARD] and all(isinstance(m, MARKS) for m in output[0][1])):
            self.row[counters.HEARD] = time.time()
        if self.node.progress:
            self.row[counters.DONE], self.row[counters.TOTAL] = map(float, self.node.progress)

    def _note(self, stamp: Stamp, messages: list[Message]) -> None:
        if self._journal and messages and (note := self.node.note(messages[0])) is not None:
            self._journal.add(stamp, dumps((note, self.node.state)))
            self._noted_bytes += sum(getattr(value, "nbytes", 0) for value in vars(messages[0]).values())

    def _catch_up(self) -> bool:
        """Go on past all that its consumers got before a crash. True if they have had its end."""
        latest = max([self.position, *(outlet.heard for outlet in self.outlets if outlet.heard != END)])
        self.position = (math.nextafter(latest[0], math.inf), self._rank, latest[2])
        if time.time() <= latest[0]:
            self._offset_s = latest[0] + _AHEAD_S - time.monotonic()
        return any(outlet.heard == END for outlet in self._data if outlet.edge.consumer)

    def _arrival(self) -> float:
        """The time now, except that it runs on evenly where the clock has been set back."""
        wall_s, steady_s = time.time(), time.monotonic()
        self._offset_s = max(self._offset_s, wall_s - steady_s)
        return max(wall_s, steady_s + self._offset_s)

    def _read(self, reader: Iterator[Message], most: int) -> Output:
        """From one to `most` stamps."""
        output: Output = []
        stamp, rank, repeats, clock = self.position, self._rank, self._repeats, time.monotonic
        turn_ends_s, until = clock() + TURN_S, self.launch.until
        for message in reader:
            if message.time >= until and type(message) is not Notice:
                break
            if type(message) is Tick:
                stamp, self._exhausted = max(message.stamp, after(stamp)), message.end
                output.append((stamp, message.messages))
                if message.end:
                    return output
            else:
                now = message.time if repeats else self._arrival()
                stamp = (float(now) if stamp[0] < now < math.inf else stamp[0], rank, stamp[2] + 1)
                output.append((stamp, [message]))
            if len(output) == most or clock() > turn_ends_s:
                return output
        self._exhausted = True
        return [*output, (after(stamp), [])]

    def _schedule(self, stamp: Stamp, messages: list[Message]) -> None:
        assert self.launch.speed
        if stamp[0] < self.launch.since or (messages and all(type(message) is Notice for message in messages)):
            return
        # Recordings with no clock each begin at 0 again, where the stamp's time stands still.
        moment = messages[0].time if messages and messages[0].time < stamp[0] < CLOCKLESS_S else stamp[0]
        if self._paced is None:
            self._due_s = time.monotonic()
        else:
            self._due_s += min(max(0.0, moment - self._paced), _LONGEST_PAUSE_S) / self.launch.speed
        self._paced = moment

    def _early(self, stamp: Stamp) -> bool:
        """Whether its time has not come, by its own pace or by how far the other sources have played."""
        assert self.launch.speed
        now, rows = time.monotonic(), self.launch.counters.parts
        others = (rows[name] for name in self.launch.plan.sources if name != self.name and name in rows)
        slowest = min((row[counters.POSITION] for row in others if not row[counters.ENDED]), default=math.inf)
        ahead = stamp[0] > max(slowest + _LEAD_S * self.launch.speed, self.launch.since)
        self.wake_s = max(self._due_s, now + _LEAD_S / 2 if ahead else now)
        return ahead or now < self._due_s

    def _due(self) -> bool:
        interval_s = max(self.launch.checkpoint_s, self._weight / _SAVED_BYTES_A_SECOND)
        due = time.monotonic() - self._saved_s > interval_s or self._noted_bytes > 2 * self._retain_bytes + self._weight
        return self.ended or (self._settled and due)

    def _settle(self) -> bool:
        if (saved := super()._settle()) and self._settled and self._journal and self._journal.entries:
            self._journal.trim(self._saved_at)
        return saved

    def _checkpoint(self) -> None:
        if not self._held:
            super()._checkpoint()
            self._saved_s, self._noted_bytes = time.monotonic(), 0

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"shed": self._shed}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self._shed = max(saved["shed"], int(self.row[counters.SHED]))
