"""What runs around every node: its output, its counts, and its checkpoints.

A node's checkpoint counts only once its consumers' checkpoints cover all that it had sent. Then it acknowledges its
own inputs in turn. So a node never restarts ahead of a consumer, and a checkpoint need hold no message.
"""

import math
import os
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wakeline.pipeline import counters
from wakeline.pipeline.checkpoints import Checkpoints, Saving
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.counters import Counters
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.identity import fingerprint, suits
from wakeline.pipeline.link import END, START, Inlet, Outlet, Output
from wakeline.pipeline.messages import Message, Notice, Stamp
from wakeline.pipeline.node import Node
from wakeline.pipeline.plan import CALLER, Part, Plan
from wakeline.pipeline.ring import Ring
from wakeline.pipeline.split.work import Split, Work

# A node works this long before its process turns to its sockets, so that small messages travel in batches.
TURN_S = 0.001
# A batch grows up to these sizes. Credit is checked between batches.
_BATCH_STAMPS = 512
_BATCH_BYTES = 5 << 19


@dataclass
class Launch:
    """What all the processes of a run share. `Run` describes the options."""

    plan: Plan
    declared: Graph
    folder: Path
    counters: Counters
    checkpoints: Checkpoints | None
    keys: tuple[str, str] | None
    speed: float | None
    since: float
    until: float
    checkpoint_s: float
    states: Mapping[str, bytes]
    opening: Sequence[Message]
    notices: list[Notice]
    """For the caller, from drivers in its own process."""
    work: Work | None
    split: Split | None
    rings: dict[str, Ring] = field(default_factory=dict)
    """By link."""
    started: float = field(default_factory=time.time)
    set_aside: set[tuple[str, int]] = field(default_factory=set)
    """The node, and the number of the message among all that it takes."""

    def cuts(self, stamp_time: float) -> tuple[float, float]:
        """The last time for snapshots up to `stamp_time`, and the next."""
        assert self.plan.cut_s
        last = math.floor(stamp_time / self.plan.cut_s) * self.plan.cut_s
        cuts = [last - self.plan.cut_s, last, last + self.plan.cut_s, last + 2 * self.plan.cut_s]
        cuts += self._restarts
        before = max((cut for cut in cuts if cut <= stamp_time), default=stamp_time)
        return before, min((cut for cut in cuts if cut > stamp_time), default=math.inf)

    def run_at(self, stamp_time: float) -> str:
        """A name for the stretch of unbroken history that `stamp_time` lies in."""
        # After a crash, live input goes on with nodes that have forgotten the last moments before it.
        if not self.checkpoints:
            return repr(self.started)
        restart = max((time for time in self._restarts if time <= stamp_time), default=None)
        return self.checkpoints.run if restart is None else f"{self.checkpoints.run} {restart!r}"

    @property
    def _restarts(self) -> list[float]:
        return self.checkpoints.restarts if self.checkpoints and not self.plan.host else []


class Driver:
    """Runs one part between its links."""

    node: Node

    def __init__(self, launch: Launch, part: Part | None, inlets: list[Inlet], outlets: list[Outlet]) -> None:
        self.launch, self.part, self.inlets, self.outlets = launch, part, inlets, outlets
        self.name = part.name if part else CALLER
        self.row = launch.counters.parts[self.name]
        self.position = START
        """Every stamp up to here is dealt with."""
        self.ended = self.done = False
        self.wake_s = math.inf
        """When it has work to do though nothing comes, on the monotonic clock."""
        self._data = [outlet for outlet in outlets if not outlet.edge.snapshots]
        self._store = launch.checkpoints if part else None
        durable = self._store and self._store.durable
        self._declared = launch.declared.nodes.get(part.spec.name, part.spec) if part and durable else None
        self._fingerprint = fingerprint(self._declared) if self._declared else None
        self._saved_at = START
        self._pending: deque[tuple[Stamp, list[Stamp], bytes]] = deque()
        self._size = self._weight = self._emitted = 0
        self.saving: Saving | None = None
        self._saving_acks: list[Stamp] | None = None
        self._full, self._retain_bytes = False, Node.retain_bytes
        self._batch = 1

    def start(self) -> None:
        """Make the node, and put it and its links where its checkpoint says."""
        self.row[counters.PID], self.row[counters.PHASE] = os.getpid(), counters.STARTING
        self.node = self._make()
        self._retain_bytes = self.node.retain_bytes
        saved = self._load()
        if saved and self._store and saved["run"] == self._store.run:
            self._restore(saved)
        elif self.name in self.launch.states:
            self.node.state = loads(self.launch.states[self.name])
        elif saved and self.node.lasting and self._suits(saved["fingerprint"]):
            self.node.state = saved["state"]
        elif saved:
            self.node.follow(saved["state"])
        for inlet in self.inlets:
            inlet.open = True
        self.row[counters.PHASE] = counters.RUNNING

    def resend(self) -> None:
        """Send the messages that its checkpoint holds, now that its consumers in this process know theirs."""

    def turn(self) -> bool:
        """Do a little work, and say whether any was done."""
        self.row[counters.BEAT] += 1
        retained = 0
        for outlet in self.outlets:
            outlet.refresh()
            self._weight, retained = max(self._weight, outlet.weight), max(retained, outlet.retained_bytes)
        # The size of the checkpoints downstream is added, so that large states are saved rarely.
        most = self._retain_bytes + self._weight
        self._full = retained > 2 * most
        before = (self.position, len(self._pending))
        if not self.ended:
            self._advance()
        if self.position > self._saved_at and (self._due() or (retained > most and self._settled)):
            self._checkpoint()
        settled = self._settle()
        for outlet in self.outlets:
            outlet.mark(self.position, self._saved_at, self.ended)
        self._count()
        return settled or before != (self.position, len(self._pending))

    def acknowledge(self) -> bool:
        """Pass on what its consumers have acknowledged since its turn, and say whether there was any."""
        if not self._pending:
            return False
        for outlet in self.outlets:
            outlet.refresh()
        return self._settle()

    def close(self) -> None:
        """Close the node, once."""
        if self.saving:
            self.saving.join()
        node = self.__dict__.pop("node", None)
        if node is not None:
            node.close()

    def leave(self) -> None:
        """Keep what can be kept of a run that is cut short."""

    def _make(self) -> Node:
        assert self.part
        return self.part.spec.make()

    def _advance(self) -> None:
        raise NotImplementedError

    def _due(self) -> bool:
        """Whether a checkpoint is wanted now."""
        raise NotImplementedError

    def _ready(self) -> bool:
        return not self._full and all(outlet.ready for outlet in self.outlets)

    def _emit(self, output: Output) -> None:
        if output:
            self._emitted += sum([len(messages) for _, messages in output])
            size = max((outlet.put(output) for outlet in self._data), default=0)
            self._batch = max(1, min(2 * self._batch, _BATCH_STAMPS, _BATCH_BYTES * len(output) // (size or 1)))

    def _load(self) -> dict[str, Any] | None:
        return self._store.load(self.name) if self._store else None

    def _suits(self, stored: str | None) -> bool:
        return suits(self._declared, stored) if self._declared else stored is None

    def _fields(self) -> dict[str, Any]:
        return {
            "run": self._store and self._store.run,
            "fingerprint": self._fingerprint,
            "position": self.position,
            "ended": self.ended,
            "state": self.node.state,
            "emitted": self._emitted,
            "inlets": {
                i.edge.name: (ack, i.delivered, i.dropped) for i, ack in zip(self.inlets, self._acks(), strict=True)
            },
            "outlets": {outlet.edge.name: outlet.sent for outlet in self.outlets},
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self.node.state, self.position, self.ended = saved["state"], saved["position"], saved["ended"]
        self._emitted = saved["emitted"]
        for inlet in self.inlets:
            inlet.frontier, inlet.delivered, inlet.dropped = saved["inlets"][inlet.edge.name]
            inlet.received = inlet.delivered + inlet.dropped
        for outlet in self.outlets:
            outlet.sent = saved["outlets"].get(outlet.edge.name, 0)

    def _acks(self) -> list[Stamp]:
        return [END if inlet.frontier == END and not inlet.queue else self.position for inlet in self.inlets]

    def _checkpoint(self) -> None:
        self.node.flush()
        self._hold(dumps(self._fields()) if self._store else b"")

    def _hold(self, checkpoint: bytes) -> None:
        self._saved_at, self._size = self.position, len(checkpoint)
        self._pending.append((self.position, self._acks(), checkpoint))

    def _covered(self) -> Stamp:
        """How far the consumers' checkpoints reach."""
        return min((outlet.acked for outlet in self.outlets), default=END)

    @property
    def _settled(self) -> bool:
        return not self._pending and self._saving_acks is None

    def _settle(self) -> bool:
        """Save the last checkpoint that now counts, and acknowledge what a saved one covers."""
        latest = None
        while not self.saving and self._pending and self._pending[0][0] <= self._covered():
            latest = self._pending.popleft()
        if latest:
            _, self._saving_acks, checkpoint = latest
            if self._store and self._store.durable:
                self.saving = Saving(self._store, self.name, checkpoint)
            elif self._store:
                self._store.save(self.name, checkpoint)
        acks = None if self.saving and not self.saving.finished() else self._saving_acks
        if acks is not None:
            self.saving = self._saving_acks = None
            for inlet, ack in zip(self.inlets, acks, strict=True):
                inlet.acked, inlet.weight = ack, self._size + self._weight
        if self.ended and not self.done and self._settled and all(o.acked >= self.position for o in self.outlets):
            self.close()
            self.done = True
        return acks is not None

    def _count(self) -> None:
        row, links = self.row, self.launch.counters.links
        received = queue = refused = 0
        for inlet in self.inlets:
            link = links[inlet.edge.name]
            link[counters.DELIVERED], link[counters.DROPPED] = inlet.delivered, inlet.dropped
            link[counters.SENT] = max(link[counters.SENT], inlet.received)
            received, refused = received + inlet.delivered, refused + inlet.refused
            queue += max(0, inlet.received - inlet.delivered - inlet.dropped)
        for outlet in self.outlets:
            links[outlet.edge.name][counters.SENT] = outlet.sent
            refused += outlet.refused
        row[counters.RECEIVED], row[counters.EMITTED], row[counters.QUEUE] = received, self._emitted, queue
        row[counters.REFUSED], row[counters.POSITION], row[counters.ENDED] = refused, self.position[0], self.ended
