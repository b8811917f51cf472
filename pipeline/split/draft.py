"""One task, in two passes.

The first runs ahead with new nodes, before the task before it is done. The second takes the states in which that task
left the nodes, and runs each node again from there, only until it must agree with the draft: when it has had the same
input for its `memory_s`, and is at rest in both passes. A node that never comes to rest runs again to the end. So the
result is always that of one pass over the whole source, and rest decides only how much is done twice.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.faults import blaming, node_error
from wakeline.pipeline.link import PASSED, Outlet, once, passed_through
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Record
from wakeline.pipeline.node import Node
from wakeline.pipeline.split.work import Split, Task, memory_s

States = dict[str, bytes]


class Moment(Data):
    """One message of the source, and all that it caused."""

    time: float
    """The latest event time in the task so far."""
    heard_s: float = 0.0
    """How much input the task has had before it, gaps left out."""
    sent: dict[str, list[Message]]
    """By node."""
    repeated: bool
    closes: bool = False
    """Whether the nodes finish here. It then has no message of the source."""
    snapshots: States | None = None
    """Where a recording may need them, the nodes' states before it."""
    resting: dict[str, bool] = field(default_factory=dict)
    """Whether each node was at rest before it."""


class Outcome(NamedTuple):
    """A task that is done."""

    moments: bytes
    """What the nodes that run in order take of them, as `dumps` writes a list."""
    states: States
    rested: bool
    """Whether each node came to rest in the later half, so that running ahead is likely to pay."""


class Stages:
    """The split nodes of one process. One set serves task after task, since all that they remember is `state`."""

    def __init__(self, split: Split) -> None:
        self.split = split
        self.nodes: dict[str, Node] = {}
        for name, spec in split.nodes.items():
            with blaming(name, spec.cls):
                self.nodes[name] = spec.make()
        self._inputs = {
            name: [(edge.producer.name, Outlet(edge).select) for edge in edges] for name, edges in split.inputs.items()
        }
        self._new = self.save(self.nodes)

    def save(self, names: Iterable[str]) -> States:
        """The states of these nodes."""
        states = {}
        for name in names:
            with blaming(name, type(self.nodes[name])):
                states[name] = dumps(self.nodes[name].state)
        return states

    def restore(self, states: States) -> None:
        """Give each node its state in `states`, or else that of a new node."""
        for name, state in (self._new | states).items():
            self.nodes[name].state = loads(state)

    def step(self, names: Iterable[str], moment: Moment) -> None:
        """Take these nodes through `moment`, and put what they send into it."""
        if moment.snapshots is not None:
            moment.snapshots |= self.save(names)
        for name in names:
            node, made = self.nodes[name], []
            try:
                moment.resting[name] = node.at_rest()
                for message in once([select(moment.sent[producer]) for producer, select in self._inputs[name]]):
                    made += passed_through(node, message) if type(message) in PASSED else node.step(message)
                moment.sent[name] = [*made, *node.finish()] if moment.closes else made
            except Exception as error:
                raise node_error(name, type(node), error) from error
        if moment.closes:
            self.restore({})


@dataclass
class Draft:
    """A task after its first pass."""

    task: Task
    moments: list[Moment]
    states: States
    exact: bool
    """Whether it began from the true states, and so needs no second pass."""


def draft(stages: Stages, task: Task, *, deep: bool, states: States | None = None) -> Draft:
    """The first pass, from `states` where those are known. Otherwise it runs only the front nodes, unless `deep`."""
    split, exact = stages.split, task.opens or states is not None
    names = list(split.nodes) if exact or deep else split.front
    stages.restore(states or {})
    moments = []
    for moment in read(split, task):
        stages.step(names, moment)
        moments.append(_leaving(split, moment) if exact else _without_bulk(split, moment))
    return Draft(task, moments, stages.save(names), exact)


def join(stages: Stages, ahead: Draft, states: States) -> Outcome:
    """The second pass, from the `states` in which the task before ended."""
    split, moments = stages.split, ahead.moments
    differing = [] if ahead.exact else _run_again(stages, ahead, states)
    later = moments[len(moments) // 2 :]
    rested = all(any(moment.resting[name] for moment in later) for name in split.nodes)
    leaving = [_leaving(split, moment) for moment in moments]
    shipped = [
        Moment(time=it.time, sent=it.sent, repeated=it.repeated, snapshots=it.snapshots)
        for it in leaving
        if it.sent or it.snapshots or split.replayed
    ]
    return Outcome(dumps(shipped), ahead.states | stages.save(differing), rested)


def read(split: Split, task: Task) -> Iterator[Moment]:
    """A task's moments, with nothing in them yet but what the source sends."""
    latest = next_cut = -math.inf
    heard_s, unbroken = 0.0, False
    for stretch in task.stretches:
        with blaming(split.source, type(stretch)):
            for message in stretch.messages():
                before, latest = latest, max(latest, float(message.time))
                heard_s += latest - before if unbroken else 0.0
                if not isinstance(message, Notice | Record):
                    unbroken = not isinstance(message, Gap)
                moment = Moment(time=latest, heard_s=heard_s, sent={split.source: [message]}, repeated=stretch.repeated)
                if split.cut_s and latest >= next_cut:
                    moment.snapshots, next_cut = {}, (latest // split.cut_s + 1) * split.cut_s
                yield moment
        if stretch.closes:
            yield Moment(time=latest, heard_s=heard_s, sent={split.source: []}, repeated=stretch.repeated, closes=True)


def _run_again(stages: Stages, ahead: Draft, states: States) -> list[str]:
    """Correct the draft's moments. Returns the nodes that had not come to agree with it by the end."""
    split = stages.split
    stages.restore(states)
    differing = {name: memory_s(spec) or 0.0 for name, spec in split.nodes.items()}
    agreed_at = {split.source: 0.0}
    again = read(split, ahead.task)
    for moment in ahead.moments:
        for name, needed_s in list(differing.items()):
            same_since = max(agreed_at.get(producer, math.inf) for producer in split.nodes[name].inputs)
            if moment.heard_s - same_since >= needed_s and moment.resting.get(name) and stages.nodes[name].at_rest():
                agreed_at[name] = moment.heard_s
                del differing[name]
        if not differing:
            break
        running = set(differing)
        for name in reversed(split.nodes):
            if name in running:
                running |= split.feeders[name]
        if split.source in running:
            moment.sent |= next(again).sent
        stages.step([name for name in split.nodes if name in running], moment)
        _without_bulk(split, moment)
    return list(differing)


def _without_bulk(split: Split, moment: Moment) -> Moment:
    for name, messages in moment.sent.items():
        moment.sent[name] = [message for message in messages if not isinstance(message, split.bulky)]
    return moment


def _leaving(split: Split, moment: Moment) -> Moment:
    """`moment`, left with what the nodes that run in order take."""
    sent = _without_bulk(split, moment).sent
    taken = {name: [it for it in sent.get(name, ()) if isinstance(it, types)] for name, types in split.wanted.items()}
    moment.sent = {name: messages for name, messages in taken.items() if messages}
    return moment
