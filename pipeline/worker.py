"""The nodes of one process, taking turns between visits to their sockets."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from wakeline.pipeline import counters
from wakeline.pipeline.driver import Driver, Launch
from wakeline.pipeline.faults import node_error
from wakeline.pipeline.link import END, Inlet, LocalOutlet, Outlet
from wakeline.pipeline.node import Sink, Source, Tap
from wakeline.pipeline.plan import Part
from wakeline.pipeline.sockets import Sockets
from wakeline.pipeline.sources import SourceDriver
from wakeline.pipeline.split.driver import SplitDriver
from wakeline.pipeline.steps import CallerDriver, SinkDriver, StepDriver, TapDriver
from wakeline.pipeline.wire import PING_S, WireInlet

Result = TypeVar("Result")
# A finished host waits this long to hear that its last acknowledgement arrived.
_FAREWELL_S = 10.0
# It looks this often for a checkpoint to have reached the disk.
_SAVING_S = 0.002


class Worker:
    """Runs `parts`, where None stands for the caller. Links among them need no socket."""

    def __init__(self, launch: Launch, parts: Sequence[Part | None]) -> None:
        self.sockets: Sockets | None = None
        self.interrupted = False
        """Whether a file that the sockets watch can be read."""
        self._counters = launch.counters
        self._busy = True
        self._due_s = math.inf
        self._done_s: float | None = None
        # The source's driver stands in for the split nodes, and has the links that leave them.
        split = launch.split.nodes if launch.split else {}
        source = next((part for part in parts if part and launch.split and part.name == launch.split.source), None)
        parts = [part for part in parts if not (part and part.name in split)]
        inlets: dict[int, list[Inlet]] = {id(part): [] for part in parts}
        outlets: dict[int, list[Outlet]] = {id(part): [] for part in parts}
        for edge in launch.plan.edges:
            if edge.consumer and edge.consumer.name in split:
                continue
            producer, consumer = id(source if edge.producer.name in split else edge.producer), id(edge.consumer)
            if producer in outlets and consumer in inlets:
                inlets[consumer].append(Inlet(edge))
                outlets[producer].append(LocalOutlet(inlets[consumer][-1]))
            elif producer in outlets:
                outlets[producer].append(self.connect(launch).outlet(edge))
            elif consumer in inlets:
                inlets[consumer].append(self.connect(launch).inlet(edge))
        self.drivers = [_driver(part, source)(launch, part, inlets[id(part)], outlets[id(part)]) for part in parts]

    def connect(self, launch: Launch) -> Sockets:
        """Its sockets, made when first needed."""
        self.sockets = self.sockets or Sockets(launch.plan, launch.folder, launch.keys, launch.rings)
        return self.sockets

    def start(self) -> None:
        """Make the nodes."""
        for driver in self.drivers:
            _named(driver, driver.start)
        for driver in self.drivers:
            _named(driver, driver.resend)

    def turn(self) -> None:
        """Wait, unless there is work in hand; take in what has come; let each node work; send what they made."""
        clock = time.monotonic
        wait_s = 0.0 if self._busy else min(PING_S, min(self._due_s, *(each.wake_s for each in self.drivers)) - clock())
        if any(driver.saving for driver in self.drivers):
            wait_s = min(wait_s, _SAVING_S)
        if self.sockets:
            self.interrupted = self.sockets.receive(wait_s, clock)
        elif wait_s > 0:
            time.sleep(wait_s)
        # Acknowledgements travel upstream, and would otherwise pass one node a turn while a producer waits.
        self._busy = sum(_named(driver, driver.acknowledge) for driver in reversed(self.drivers)) > 0
        if self._busy and self.sockets:
            self.sockets.flush(clock())
        for driver in self.drivers:
            self._busy |= _named(driver, driver.turn)
        if self.sockets:
            self._due_s = self.sockets.flush(clock())

    @property
    def done(self) -> bool:
        """Whether every node has finished, and nobody on another host still waits for a word from here."""
        now, waiting = time.monotonic(), False
        for driver in self.drivers:
            for inlet in driver.inlets:
                if isinstance(inlet, WireInlet) and inlet.remote:
                    waiting |= not inlet.released
                    inlet.heard_s = inlet.heard_s or now
            if waiting:
                far = [i for i in driver.inlets if isinstance(i, WireInlet) and i.remote and i.frontier != END]
                driver.row[counters.SILENT] = max((now - (inlet.heard_s or now) for inlet in far), default=0.0)
        if not all(driver.done for driver in self.drivers):
            return False
        self._done_s = self._done_s or now
        return not waiting or now - self._done_s > _FAREWELL_S

    def close(self) -> None:
        """Close the nodes that have not finished, then the sockets."""
        try:
            for driver in self.drivers:
                try:
                    _named(driver, driver.leave)
                finally:
                    _named(driver, driver.close)
        finally:
            if self.sockets:
                self.sockets.close()


def _driver(part: Part | None, split_source: Part | None) -> type[Driver]:
    if part is None:
        return CallerDriver
    if part is split_source:
        return SplitDriver
    drivers = ((Source, SourceDriver), (Sink, SinkDriver), (Tap, TapDriver))
    return next((driver for base, driver in drivers if issubclass(part.spec.cls, base)), StepDriver)


def _named(driver: Driver, work: Callable[[], Result]) -> Result:
    try:
        return work()
    except (Exception, SystemExit) as error:
        raise node_error(driver.name, driver.part.spec.cls if driver.part else type(driver), error) from error
