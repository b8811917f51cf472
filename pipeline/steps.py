"""The drivers of nodes that have inputs: plain nodes, sinks, taps, and the caller."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from wakeline.pipeline.checkpoints import parse
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.counters import BEAT, BUSY, DATA
from wakeline.pipeline.driver import TURN_S, Driver
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.link import END, PASSED, START, Output, gather, once, passed_through
from wakeline.pipeline.messages import Message, Notice, Snapshot, Stamp, Tick, Watermark
from wakeline.pipeline.node import Node, Settings, Sink, Tap
from wakeline.pipeline.wire import WireInlet

# A sink commits this often where nobody waits for its results: on input whose time is not the present.
_COMMIT_S = 0.5
_PRESENT_S = 60.0
# On live input it commits at once, but rests this many times as long as its last commit took.
_COMMIT_REST = 2


class StepDriver(Driver):
    """Steps its node through its inputs, merged by stamp, then by input, then as sent."""

    _cut = math.inf
    """The stamp time at which its changed state is next due at a tap."""
    _taken = _marks = 0
    """The messages that it has taken, and the watermarks among them."""

    def start(self) -> None:
        self._taps = [outlet for outlet in self.outlets if outlet.edge.snapshots]
        self._aside = {number for name, number in self.launch.set_aside if name == self.name}
        # Work that comes from within the process is done whole, since the source there may next wait for long.
        self._whole = not all(isinstance(inlet, WireInlet) for inlet in self.inlets)
        self._since = self.launch.since if isinstance(self, SinkDriver | CallerDriver) else -math.inf
        if self.part:
            super().start()

    def _advance(self) -> None:
        while self._step_batch() and self._whole and not self.ended:
            self.row[BEAT] += 1

    def _step_batch(self) -> bool:
        """Step through a batch of stamps, and say whether more are waiting."""
        limit = min(inlet.frontier for inlet in self.inlets)
        if self._first() > limit or self._first() == END:
            self._snapshot(limit)
            self.position = max(self.position, limit)
            return False
        if not self._ready():
            return False
        output: Output = []
        step, row, aside, clock = self.node.step, self.row, self._aside, time.monotonic
        taken, stamp, room, until = self._taken, self.position, self._batch, clock() + TURN_S
        marks = self._marks
        for stamp, messages in self._merged(limit):
            made: list[Message] = []
            for message in messages:
                row[BUSY] = taken = taken + 1
                if taken in aside:
                    made.append(self._set_aside(message))
                elif type(message) not in PASSED:
                    try:
                        made += step(message)
                    except TypeError as error:
                        if error.__traceback__ and error.__traceback__.tb_next:  # raised within the step
                            raise
                        raise InputError("its step should take a message, and return a list of messages") from None
                else:
                    self._marks += type(message) is Watermark
                    made += passed_through(self.node, message)
            if made:
                output.append((stamp, made))
                room -= 1
            if not room or clock() > until:
                break
        row[DATA] += taken - self._taken - (self._marks - marks)
        self.position, self._taken, row[BUSY] = stamp, taken, 0
        if self._first() == END == limit:
            made = output.pop()[1] if output and output[-1][0] == stamp else []
            output.append((stamp, [*made, *self.node.finish()]))
            self.ended = True
        self._emit(output)
        return True

    def _first(self) -> Stamp:
        return min((inlet.queue[0][0] for inlet in self.inlets if inlet.queue), default=END)

    def _merged(self, limit: Stamp) -> Iterator[tuple[Stamp, list[Message]]]:
        """The messages of each stamp up to `limit`."""
        if len(self.inlets) == 1 and not self._taps and self._since < START[0] and type(self) is not TapDriver:
            return self.inlets[0].drain()
        return self._interleaved(limit)

    def _interleaved(self, limit: Stamp) -> Iterator[tuple[Stamp, list[Message]]]:
        while (stamp := self._first()) <= limit and stamp != END:
            if self._taps:
                self._snapshot(stamp)
                self._cut = min(self._cut, self.launch.cuts(stamp[0])[1])
            messages = self._gather(stamp)
            if stamp[0] < self._since:
                messages = [message for message in messages if type(message) is Notice and message.level == "error"]
            yield stamp, messages

    def _gather(self, stamp: Stamp) -> list[Message]:
        lists = list(gather(self.inlets, stamp).values())
        return lists[0] if len(lists) == 1 else once(lists)

    def _set_aside(self, message: Message) -> Notice:
        inlet = next((each for each in self.inlets if isinstance(message, each.edge.producer.spec.cls.emits)), None)
        inlet = inlet or self.inlets[0]
        inlet.delivered, inlet.dropped = inlet.delivered - 1, inlet.dropped + 1
        what = f"{type(message).__name__} of {message.sensor} at {message.time:.3f} s"
        text = f"set aside the {what}, which killed or hung this node again and again"
        return Notice(time=message.time, sensor=message.sensor, level="error", place=self.name, text=text)

    def _snapshot(self, reached: Stamp) -> None:
        if self._cut <= reached[0] < math.inf:
            snapshot = Snapshot(time=self._cut, sensor=self.name, state=dumps(self.node.state))
            self._tap([((self._cut, -1, 0), [snapshot])])  # ahead of every source's stamps at that time
            self._cut = math.inf

    def _tap(self, output: Output) -> None:
        for outlet in self._taps:
            outlet.put(output)

    def _due(self) -> bool:
        return self.ended or any(self._saved_at < inlet.wanted <= self.position for inlet in self.inlets)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"cut": self._cut, "taken": self._taken}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self._taken = saved["taken"]
        if saved["cut"] < math.inf:
            self._cut = min(saved["cut"], self.launch.cuts(self.position[0])[1])


class SinkDriver(StepDriver):
    """Commits a sink's results with its position. It cannot wait for its consumers, so it saves what it owes them."""

    node: Sink
    _changed = False
    _greeted: float | None = None
    _committed_s = _commit_took_s = 0.0

    def start(self) -> None:
        self._owed: deque[tuple[Stamp, list[Message]]] = deque()
        super().start()
        if self.launch.work:
            self.node.is_new = self.launch.work.is_new
        if self._greeted != self.launch.started and not self.ended:
            self.node.begin(carried_on=self._greeted is not None)
            self._greeted = self.launch.started
            for message in self.launch.opening:
                if isinstance(message, self.node.accepts):
                    list(self.node.step(message))

    def resend(self) -> None:
        for outlet in self.outlets:
            owed = [(stamp, messages) for stamp, messages in self._owed if outlet.edge.snapshots == (stamp[1] < 0)]
            outlet.sent -= sum(len(outlet.select(messages)) for _, messages in owed)
            outlet.put(owed)

    def leave(self) -> None:
        if self._changed and not self.done:
            self._commit()

    def _advance(self) -> None:
        super()._advance()
        self.wake_s = math.inf
        if self._changed and not self._due():
            present = abs(time.time() - self.position[0]) < _PRESENT_S
            self.wake_s = self._committed_s + (_COMMIT_REST * self._commit_took_s if present else _COMMIT_S)
            if time.monotonic() >= self.wake_s:
                self._commit()

    def _step_batch(self) -> bool:
        before = (self._taken - self._marks, self._emitted - self._marks)
        self._changed, changed = False, self._changed  # a step that raises leaves nothing fit to commit
        more = super()._step_batch()
        self._changed = changed or before != (self._taken - self._marks, self._emitted - self._marks)
        return more

    def _emit(self, output: Output) -> None:
        self._owed += output
        super()._emit(output)

    def _tap(self, output: Output) -> None:
        self._owed += output
        super()._tap(output)

    def _commit(self) -> bytes:
        began = time.monotonic()
        covered = super()._covered()
        while self._owed and self._owed[0][0] <= covered:
            self._owed.popleft()
        self._changed, self.wake_s = False, math.inf
        self.node.flush()
        checkpoint = dumps(self._fields() | {"owed": list(self._owed), "greeted": self._greeted})
        self.node.commit(checkpoint)
        self._committed_s = time.monotonic()
        self._commit_took_s = self._committed_s - began
        return checkpoint

    def _checkpoint(self) -> None:
        self._hold(self._commit())

    def _covered(self) -> Stamp:
        return END

    def _load(self) -> dict[str, Any] | None:
        # The file serves a sink that has no store.
        committed = parse(self.node.committed() or b"")
        return committed if committed and self._store and committed["run"] == self._store.run else super()._load()

    def _restore(self, saved: dict[str, Any]) -> None:
        self._greeted = saved["greeted"]
        super()._restore(saved)
        self._owed.extend(saved["owed"])


class TapDriver(StepDriver):
    """Hands a tap each input's messages as a `Tick`."""

    node: Tap

    def start(self) -> None:
        super().start()
        self.node.graph = self.launch.declared

    def _gather(self, stamp: Stamp) -> list[Message]:
        cut, run = self.launch.cuts(stamp[0])[0], self.launch.run_at(stamp[0])
        ticks: list[Message] = []
        for name, messages in gather(self.inlets, stamp).items():
            shards = [inlet for inlet in self.inlets if inlet.edge.producer.spec.name == name]
            end = all(inlet.frontier == END and not inlet.queue for inlet in shards if not inlet.edge.snapshots)
            if shards:
                ticks.append(
                    Tick(time=stamp[0], sensor=name, stamp=stamp, messages=messages, end=end, cut=cut, run=run)
                )
            else:
                ticks += messages
        return ticks


class _Caller(Node):
    accepts = (Message,)

    def __init__(self) -> None:
        super().__init__(Settings.model_construct())
        self.messages: deque[Message] = deque()

    def step(self, message: Message) -> Iterable[Message]:
        if type(message) is not Watermark:
            self.messages.append(message)
        return ()


class CallerDriver(StepDriver):
    """Merges what the caller gets into `messages`."""

    def start(self) -> None:
        super().start()
        self.node = caller = _Caller()
        self.messages = caller.messages
        self.ended = not self.inlets
        for inlet in self.inlets:
            inlet.open = True

    def turn(self) -> bool:
        # The caller empties `messages` between turns. Only what it has had is acknowledged.
        self._handed = self.position
        return super().turn()

    def _covered(self) -> Stamp:
        return self._handed
