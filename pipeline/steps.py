"""The drivers of nodes that have inputs: plain nodes, sinks, taps, and the caller."""

import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from wakeline.pipeline import counters
from wakeline.pipeline.checkpoints import seal, unseal
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.counters import BEAT, BUSY, NUMBER, SOURCE, TIME
from wakeline.pipeline.driver import TURN_S, Driver
from wakeline.pipeline.link import END, PASSED, gather, once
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

    def start(self) -> None:
        self._taps = [outlet for outlet in self.outlets if outlet.edge.snapshots]
        self._aside = {(stamp, index) for name, stamp, index in self.launch.set_aside if name == self.name}
        # Work that comes from within the process is done whole, since the source there may next wait for long.
        self._turn_s = TURN_S if all(isinstance(inlet, WireInlet) for inlet in self.inlets) else math.inf
        self._since = self.launch.since if isinstance(self, SinkDriver | CallerDriver) else -math.inf
        if self.part:
            super().start()

    def _advance(self) -> None:
        inlets, row, clock = self.inlets, self.row, time.monotonic
        until = clock() + self._turn_s
        limit = min(inlet.frontier for inlet in inlets)
        only = inlets[0] if len(inlets) == 1 and type(self) is not TapDriver else None
        while True:
            if only:
                stamp = only.queue[0][0] if only.queue else END
            else:
                stamp = min((inlet.queue[0][0] for inlet in inlets if inlet.queue), default=END)
            if stamp > limit or stamp is END:
                self._snapshot(limit)
                self.position = max(self.position, limit)
                return
            if not self._ready():
                return
            if self._taps:
                self._snapshot(stamp)
                self._cut = min(self._cut, self.launch.cuts(stamp[0])[1])
            row[TIME], row[SOURCE], row[NUMBER] = stamp
            output = self._step(stamp, only.take() if only else self._gather(stamp))
            if limit == END and not any(inlet.queue for inlet in inlets):
                output += self.node.finish()
                self.ended = True
            self.position = stamp
            if output:
                self._emit(stamp, output)
            row[BEAT] += 1
            if self.ended or clock() > until:
                return

    def _gather(self, stamp: Stamp) -> list[Message]:
        lists = list(gather(self.inlets, stamp).values())
        return lists[0] if len(lists) == 1 else once(lists)

    def _step(self, stamp: Stamp, messages: list[Message]) -> list[Message]:
        node, row = self.node, self.row
        if stamp[0] < self._since:
            messages = [message for message in messages if type(message) is Notice and message.level == "error"]
        output: list[Message] = []
        for index, message in enumerate(messages, 1):
            passed = isinstance(message, PASSED)
            if passed:
                output.append(message)
                if not isinstance(message, node.accepts):
                    continue
            if self._aside and (stamp, index) in self._aside:
                output.append(self._set_aside(message))
                continue
            row[BUSY] = index
            output += [each for each in node.step(message) if each is not message] if passed else node.step(message)
        row[BUSY] = 0
        return output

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
            self._tap((self._cut, -1, 0), [snapshot])  # ahead of every source's stamps at that time
            self._cut = math.inf

    def _tap(self, stamp: Stamp, messages: list[Message]) -> None:
        for outlet in self._taps:
            outlet.put(stamp, messages)

    def _due(self) -> bool:
        return self.ended or any(self._saved_at < inlet.wanted <= self.position for inlet in self.inlets)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"cut": self._cut}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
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
        if self._greeted != self.launch.started and not self.ended:
            self._greeted = self.launch.started
            for message in self.launch.opening:
                if isinstance(message, self.node.accepts):
                    list(self.node.step(message))

    def resend(self) -> None:
        for outlet in self.outlets:
            owed = [(stamp, messages) for stamp, messages in self._owed if outlet.edge.snapshots == (stamp[1] < 0)]
            outlet.sent -= sum(len(outlet.select(messages)) for _, messages in owed)
            for stamp, messages in owed:
                outlet.put(stamp, messages)

    def leave(self) -> None:
        if self._changed and not self.done and not self.row[counters.BUSY]:
            self._commit()

    def _advance(self) -> None:
        super()._advance()
        self.wake_s = math.inf
        if self._changed and not self._due():
            present = abs(time.time() - self.position[0]) < _PRESENT_S
            self.wake_s = self._committed_s + (_COMMIT_REST * self._commit_took_s if present else _COMMIT_S)
            if time.monotonic() >= self.wake_s:
                self._commit()

    def _step(self, stamp: Stamp, messages: list[Message]) -> list[Message]:
        self._changed, changed = False, self._changed  # a step that raises leaves nothing fit to commit
        output = super()._step(stamp, messages)
        self._changed = changed or any(type(message) is not Watermark for message in messages) or len(output) > 1
        return output

    def _emit(self, stamp: Stamp, messages: list[Message]) -> None:
        self._owed.append((stamp, messages))
        super()._emit(stamp, messages)

    def _tap(self, stamp: Stamp, messages: list[Message]) -> None:
        self._owed.append((stamp, messages))
        super()._tap(stamp, messages)

    def _commit(self) -> bytes:
        began = time.monotonic()
        covered = super()._covered()
        while self._owed and self._owed[0][0] <= covered:
            self._owed.popleft()
        self._changed, self.wake_s = False, math.inf
        self.node.flush()
        checkpoint = seal(self._fields() | {"owed": list(self._owed), "greeted": self._greeted})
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
        committed = unseal(self.node.committed() or b"")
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
