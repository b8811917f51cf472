"""The driver that stands in for a source and all the split nodes, and sends what they would."""

import math
import os
import time
from collections.abc import Iterator
from itertools import islice

from wakeline.pipeline import counters
from wakeline.pipeline.codec import loads
from wakeline.pipeline.driver import Driver
from wakeline.pipeline.link import Outlet, Output, after
from wakeline.pipeline.messages import Data, Notice, Record, Snapshot, Stamp
from wakeline.pipeline.node import Node, Settings, Sink, Tap
from wakeline.pipeline.split.crew import Alone, Crew, Processes, outcomes
from wakeline.pipeline.split.draft import Moment, Stages, States, read
from wakeline.pipeline.split.work import Split, Task, Work, memory_s

# Moments at a turn, unless they hold bulky messages.
_BATCH = 256


class SplitPosition(Data):
    """The tasks that are sent, and the states in which they left the nodes."""

    tasks: int
    states: States


class SplitDriver(Driver):
    """Has a crew do the tasks, and stamps their moments in order. It takes checkpoints only between tasks."""

    _crew: Crew | None = None
    _moments: Iterator[Moment] | None = None
    """What is left of the task in hand."""

    def start(self) -> None:
        assert self.launch.work and self.launch.split
        self._work: Work = self.launch.work
        self._split: Split = self.launch.split
        super().start()
        self._rank = self.launch.plan.sources.index(self.name)
        self._saved_s = time.monotonic()
        for name in self._split.nodes:
            row = self.launch.counters.parts[name]
            row[counters.PID], row[counters.PHASE] = os.getpid(), counters.RUNNING
        self._spared = [outlet for outlet in self._data if _gains_nothing_by_repeats(outlet)]
        tasks, at = self._work.tasks, self.node.state
        self.row[counters.DONE] = sum(task.size for task in tasks[: at.tasks])
        self.row[counters.TOTAL] = sum(task.size for task in tasks)
        if at.tasks < len(tasks):
            self._crew = self._hire()
            self._outcomes = outcomes(self._crew, tasks, at.tasks, at.states)

    def close(self) -> None:
        crew, self._crew = self._crew, None
        if crew:
            crew.close()
        super().close()

    def _make(self) -> Node:
        node = Node(Settings.model_construct())
        node.state = SplitPosition(tasks=0, states={})
        return node

    def _hire(self) -> Crew:
        if self._work.cluster:
            from wakeline.pipeline.split.cluster import Cluster

            return Cluster(self._split, self._work.cluster)
        if self._work.workers == 1:
            return Alone(self._split)

        def warn(text: str) -> None:
            notice = Notice(time=time.time(), sensor="", level="warning", place=self.name, text=text, trouble="restart")
            self.launch.notices.append(notice)

        return Processes(self._split, self._work.workers, warn)

    def _advance(self) -> None:
        self.wake_s = math.inf
        if not self._ready():
            return
        self.wake_s, at = 0.0, self.node.state  # it waits for its crew, and nowhere else
        if self._moments:
            moments = list(islice(self._moments, 1 if self._split.replayed else _BATCH))
            self._send(moments)
            self._moments = self._moments if moments else None
        elif at.tasks == len(self._work.tasks) or self.launch.counters.run[counters.STOP]:
            self._end(at)
        elif outcome := next(self._outcomes):
            task = self._work.tasks[at.tasks]
            self._moments = self._with_source(task, loads(outcome.moments, writable=False))
            self.node.state = SplitPosition(tasks=at.tasks + 1, states=outcome.states)
            self.row[counters.DONE] += task.size

    def _with_source(self, task: Task, moments: list[Moment]) -> Iterator[Moment]:
        if self._split.replayed:
            for moment, again in zip(moments, read(self._split, task), strict=True):
                moment.sent |= again.sent
                yield moment
                moment.sent = {}
        else:
            yield from moments

    def _end(self, at: SplitPosition) -> None:
        """Where it was told to stop part way through a sensor, the nodes finish here."""
        if at.tasks < len(self._work.tasks) and not self._work.tasks[at.tasks].opens:
            last = Moment(time=self.position[0], sent={self.name: []}, repeated=False, closes=True)
            stages = Stages(self._split)
            stages.restore(at.states, self._split.nodes)
            stages.step(list(self._split.nodes), last)
            self._send([last])
        self.position, self.ended, self.wake_s = after(self.position), True, math.inf

    def _send(self, moments: list[Moment]) -> None:
        stamped: list[tuple[Stamp, Moment]] = []
        for moment in moments:
            if moment.snapshots and self.position[2]:
                self._snapshot(moment.time, moment.snapshots)
            self.position = max(self.position[0], moment.time), self._rank, self.position[2] + 1
            stamped.append((self.position, moment))
        for outlet in self._data:
            name, spared = outlet.edge.producer.name, outlet in self._spared
            output: Output = [
                (stamp, it.sent[name]) for stamp, it in stamped if name in it.sent and not (spared and it.repeated)
            ]
            outlet.put(output)

    def _snapshot(self, reached: float, states: States) -> None:
        if (cut := self.launch.cuts(self.position[0])[1]) <= reached:
            for outlet in self.outlets:
                if outlet.edge.snapshots:
                    name = outlet.edge.producer.name
                    outlet.put([((cut, -1, 0), [Snapshot(time=cut, sensor=name, state=states[name])])])

    def _due(self) -> bool:
        between_tasks = self._store and self._moments is None and self._settled
        return self.ended or bool(between_tasks and time.monotonic() - self._saved_s > self.launch.checkpoint_s)

    def _checkpoint(self) -> None:
        super()._checkpoint()
        self._saved_s = time.monotonic()


def _gains_nothing_by_repeats(outlet: Outlet) -> bool:
    """No length of input fills a memory that is not declared. Such a node would only count the repeat again."""
    if outlet.edge.consumer is None:
        return False
    spec = outlet.edge.consumer.spec
    feeds_others = not set(spec.cls.emits) <= {Record, Notice}
    return memory_s(spec) is None and not feeds_others and not issubclass(spec.cls, Tap | Sink)
