"""One task, in two passes.

The first runs ahead with new nodes, before the task before it is done. The second takes the states in which that task
left the nodes, and runs each node again from there, only until it must agree with the draft: when it has had the same
input for its `memory_s`, and is at rest in both passes. A node that never comes to rest runs again to the end. So the
result is always that of one pass over the whole source, and rest decides only how much is done twice.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.faults import blaming, node_error
from wakeline.pipeline.link import PASSED, Outlet, once, passed_through
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Record
from wakeline.pipeline.node import Node
from wakeline.pipeline.split.work import Split, Task

States = dict[str, bytes]
# A node with no bulky input takes this many moments at a turn, while its code and tables stay in the processor's cache.
BATCH = 64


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

    def restore(self, states: States, names: Iterable[str]) -> None:
        """Give these nodes their states in `states`, or else those of new nodes."""
        for name in names:
            self.nodes[name].state = loads(states.get(name, self._new[name]))

    def step(self, names: Sequence[str], moment: Moment) -> None:
        """Take these nodes through `moment`, and put what they send into it."""
        if moment.snapshots is not None:
            moment.snapshots |= self.save(names)
        for name in names:
            node = self.nodes[name]
            made: list[Message] = []
            try:
                moment.resting[name] = node.at_rest()
                for message in once([select(moment.sent[producer]) for producer, select in self._inputs[name]]):
                    made += passed_through(node, message) if type(message) in PASSED else node.step(message)
                moment.sent[name] = [*made, *node.finish()] if moment.closes else made
            except Exception as error:
                raise node_error(name, type(node), error) from error
        if moment.closes:
            self.restore({}, names)


@dataclass
class Draft:
    """A task after its first pass."""

    task: Task
    moments: list[Moment]
    states: States
    exact: bool
    """Whether it began from the true states, and so needs no second pass."""

    def __sizeof__(self) -> int:
        """Dask goes by this when it chooses whether to move a result to another worker."""
        messages = (message for moment in self.moments for sent in moment.sent.values() for message in sent)
        return sum(getattr(value, "nbytes", 8) for message in messages for value in vars(message).values())


def draft(stages: Stages, task: Task, *, deep: bool, states: States | None = None) -> Draft:
    """The first pass, from `states` where those are known. Otherwise it runs only the front nodes, unless `deep`."""
    split, exact = stages.split, task.opens or states is not None
    names = list(split.nodes) if exact or deep else split.front
    stages.restore(states or {}, names)
    early, late = [name for name in names if name in split.early], [name for name in names if name not in split.early]

    def begun(moment: Moment) -> Moment:
        stages.step(early, moment)
        return _without_bulk(split, moment)

    moments: list[Moment] = []
    sources = map(begun, read(split, task))
    while batch := list(islice(sources, BATCH)):
        for name, moment in product(late, batch):
            stages.step([name], moment)
        moments += [_leaving(split, moment) for moment in batch] if exact else batch
    return Draft(task, moments, stages.save(names), exact)


def join(stages: Stages, ahead: Draft, states: States) -> Outcome:
    """The second pass, from the `states` in which the task before ended."""
    split, moments = stages.split, ahead.moments
    ends, right_from = dict(ahead.states), {split.source: 0}
    for name in () if ahead.exact else ahead.states:
        if not _correct(stages, ahead, states, name, right_from):
            ends |= stages.save([name])
    if undrafted := [name for name in split.nodes if name not in ahead.states]:
        for _ in _run_again(stages, ahead, states, undrafted):
            pass
        ends |= stages.save(undrafted)
    later = moments[len(moments) // 2 :]
    rested = all(any(moment.resting[name] for moment in later) for name in split.nodes)
    leaving = [_leaving(split, moment) for moment in moments]
    shipped = [
        Moment(time=it.time, sent=it.sent, repeated=it.repeated, snapshots=it.snapshots)
        for it in leaving
        if it.sent or it.snapshots or split.replayed
    ]
    return Outcome(dumps(shipped), ends, rested)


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


def _correct(stages: Stages, ahead: Draft, states: States, name: str, right_from: dict[str, int]) -> bool:
    """Correct what one node sent in the draft, after its inputs. Returns whether it came to agree with the draft.

    `right_from` has for each corrected node the moment from which the draft was right, and gains this node's.
    """
    split, node, moments = stages.split, stages.nodes[name], ahead.moments
    comparable = not any(name in feeders for feeders in split.feeders.values())
    same_input = max(right_from[producer] for producer in split.nodes[name].inputs)
    right_from[name] = 0
    drafted = [moment.sent[name] for moment in moments]
    for number in _run_again(stages, ahead, states, [name]):
        if number and not (comparable and _same(drafted[number - 1], moments[number - 1].sent[name])):
            right_from[name] = number
        if same_input <= number < len(moments):
            forgotten = moments[number].heard_s - moments[same_input].heard_s >= split.memories_s[name]
            if forgotten and moments[number].resting[name] and node.at_rest():
                return True
    return False


def _run_again(stages: Stages, ahead: Draft, states: States, names: list[str]) -> Iterator[int]:
    """Take these nodes from `states` through the draft's moments. Yields how many are done, from none to all."""
    split = stages.split
    names = split.with_feeders(names)
    sources = read(split, ahead.task) if any(split.source in split.feeders[name] for name in names) else None
    stages.restore(states, names)
    yield 0
    for done, moment in enumerate(ahead.moments, 1):
        if sources:
            moment.sent |= next(sources).sent
        stages.step(names, moment)
        if sources:
            _without_bulk(split, moment)
        yield done


def _same(drafted: list[Message], sent: list[Message]) -> bool:
    return len(drafted) == len(sent) and (not sent or dumps(drafted) == dumps(sent))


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
