"""Split runs of toy graphs, against one pass of the same graph."""

import random
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from wakeline.pipeline.errors import InputError, NodeError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Record
from wakeline.pipeline.node import Node, Settings, Source
from wakeline.pipeline.plan import Plan
from wakeline.pipeline.run import Run
from wakeline.pipeline.split.work import Split, Task, Work

LOUD = 90


class Reading(Message):
    """Stands for a block of sound."""

    value: int


class Mean(Message):
    value: float


class Readings(Data):
    """A value a second, with a gap before each negative one: of an hour, or for an odd one back in time."""

    sensor: str
    values: list[int]
    first: int
    stop: int
    closes: bool
    repeated: bool = False

    def messages(self):
        for number in range(self.first, self.stop):
            jumps_s = [-20.0 if value % 2 else 3600.0 for value in self.values[: number + 1] if value < 0]
            time = float(number + sum(jumps_s))
            if self.values[number] < 0:
                yield Gap(time=time - jumps_s[-1], sensor=self.sensor, cause="gap")
            yield Reading(time=time, sensor=self.sensor, value=abs(self.values[number]))
        if self.closes:
            yield Gap(time=time + 1, sensor=self.sensor, cause="end")


class GaugeSettings(Settings):
    values: dict[str, list[int]]


class Gauge(Source):
    emits = (Reading, Gap)
    settings: GaugeSettings

    def read(self):
        for sensor, values in self.settings.values.items():
            yield from Readings(sensor=sensor, values=values, first=0, stop=len(values), closes=True).messages()


class Steady(Node):
    """Remembers four readings, also across a gap, and sends bulky messages on."""

    accepts = (Reading, Gap)
    emits = (Reading, Gap)

    def __init__(self, settings):
        super().__init__(settings)
        self.state = {}

    @classmethod
    def memory_s(cls, settings):
        return 4

    def step(self, message):
        if isinstance(message, Gap):
            return [message]
        last = self.state[message.sensor] = [*self.state.get(message.sensor, [])[-3:], message.value]
        return [replace(message, value=sorted(last)[len(last) // 2])]


class Average(Steady):
    emits = (Mean, Gap)

    def step(self, message):
        super().step(message)
        if isinstance(message, Gap):
            return [message]
        return [Mean(time=message.time, sensor=message.sensor, value=sum(self.state[message.sensor]) / 4)]


class Events(Node):
    """An event begins at a loud value and lasts until a very low one, so a new node cannot tell that it is in one."""

    accepts = (Mean, Gap)
    emits = (Record, Notice)
    state = None

    def at_rest(self):
        return self.state is None

    def step(self, message):
        if isinstance(message, Gap) or message.value < 30:
            yield from self.finish()
        elif self.state or message.value > LOUD:
            self.state = [*(self.state or [message.sensor, message.time]), message.value]

    def finish(self):
        if self.state:
            (sensor, time, *values), self.state = self.state, None
            yield Record(time=time, sensor=sensor, fields={"type": "event", "values": values})
            yield Notice(time=time, sensor=sensor, level="info", place="events", text=str(len(values)))


class Total(Node):
    """Declares nothing."""

    accepts = (Reading,)
    emits = (Record,)
    state = 0

    def step(self, reading):
        self.state += reading.value
        return []

    def finish(self):
        yield Record(time=0.0, sensor="", fields={"type": "total", "value": self.state})


class TrapSettings(Settings):
    at: float
    once: Path | None = None
    raises: bool = False


class Trap(Average):
    settings: TrapSettings

    def step(self, message):
        trap = self.settings
        if message.time == trap.at and not (trap.once and trap.once.exists()):
            if trap.raises:
                raise InputError("this one cannot be averaged")
            if trap.once:
                trap.once.touch()
            psutil.Process().kill()
        return super().step(message)


def graph(values, **changes):
    nodes = {
        "gauge": {"kind": Gauge, "values": values},
        "steady": {"kind": Steady, "inputs": ["gauge"]},
        "average": {"kind": Average, "inputs": ["steady"]},
        "events": {"kind": Events, "inputs": ["average"]},
        "total": {"kind": Total, "inputs": ["gauge"]},
    }
    return Graph({"nodes": {name: table | changes.get(name, {}) for name, table in nodes.items()}})


def work(values, rng, workers=2, long=True):
    tasks = []
    for sensor, own in values.items():
        for first, stop in pairwise([0, *sorted(rng.sample(range(1, len(own)), 6)), len(own)]):
            stretch = Readings(sensor=sensor, values=own, first=first, stop=stop, closes=stop == len(own))
            tasks.append(Task(stretches=[stretch], opens=first == 0, long=long, size=stop - first))
    return Work(source="gauge", tasks=tasks, bulky=(Reading,), workers=workers)


def sea(rng, levels=(10, 60, 100), gaps=0.02):
    spells = [rng.choice(levels) for _ in range(20)]
    values = [level + rng.randrange(9) for level in spells for _ in range(rng.randrange(1, 25))]
    return [-value if rng.random() < gaps else value for value in values]


def output(run):
    return [(type(message), vars(message)) for message in run]


@pytest.mark.parametrize("seed", range(24))
def test_a_split_run_sends_what_one_pass_does_wherever_it_is_cut(seed):
    rng = random.Random(seed)
    values = {"north": sea(rng), "never quiet": sea(rng, (60, 100), 0), "south": sea(rng)}
    outputs = ["average", "events", "total"]
    serial = output(Run(graph(values), direct=True, outputs=outputs))
    tasks = work(values, rng, workers=1 + seed % 4, long=seed % 3 > 0)
    assert output(Run(graph(values), work=tasks, outputs=outputs)) == serial
    assert sum(kind is Record for kind, _ in serial) > 2


@pytest.mark.parametrize(
    ("changes", "split"),
    [
        ({}, ["steady", "average", "events"]),
        ({"average": {"kind": type("Writes", (Average,), {"in_order": True}), "inputs": ["gauge"]}}, []),
        ({"total": {"inputs": ["steady"]}}, []),
        ({"events": {"kind": type("Silent", (Events,), {"at_rest": Node.at_rest})}}, ["steady", "average"]),
    ],
)
def test_a_node_runs_in_order_if_it_or_its_input_must_or_if_its_bulk_would_be_shipped(changes, split):
    values = {"north": [1] * 9}
    assert list(Split(Plan(graph(values, **changes)), work(values, random.Random(0))).nodes) == split


def test_a_node_with_no_declared_memory_does_not_count_what_is_only_read_again():
    values = {"north": [1] * 100}
    tasks = work(values, random.Random(0))
    tasks.tasks[0].stretches[0].repeated = True
    (total,) = Run(graph(values), work=tasks)
    assert total.fields["value"] == 100 - tasks.tasks[0].size


def test_a_run_that_is_stopped_ends_what_is_open_and_one_with_checkpoints_carries_on(tmp_path):
    values = {"north": [100] * 200}

    def run(**options):
        tasks = work(values, random.Random(0), workers=1)
        with Run(graph(values), work=tasks, outputs=["average", "events", "total"], **options) as running:
            for message in running:
                if isinstance(message, Record):
                    yield message.fields
                elif message.time > 100 and "since" not in options:
                    running.stop()

    event, total = run()
    assert 100 < total["value"] / 100 < 200 and len(event["values"]) == total["value"] / 100 - 3
    assert list(run(checkpoints=tmp_path, checkpoint_s=0)) == []
    event, total = run(checkpoints=tmp_path, since=0)
    assert (len(event["values"]), total["value"]) == (197, 20000)


def test_a_worker_that_is_killed_is_replaced_and_nothing_is_lost(tmp_path):
    values = {"north": sea(random.Random(0), gaps=0)}
    trapped = graph(values, average={"kind": Trap, "at": 100, "once": tmp_path / "sprung"})
    found = output(Run(trapped, work=work(values, random.Random(0))))
    (told,) = [it for it in found if it[1].get("trouble") == "restart"]
    assert [it for it in found if it is not told] == output(Run(graph(values), direct=True))


@pytest.mark.parametrize(
    ("raises", "cause"), [(True, "^average: this one cannot be averaged"), (False, "was killed again and again")]
)
def test_a_node_that_fails_on_a_worker_ends_the_run_with_the_cause(raises, cause):
    values = {"north": [1] * 200}
    with pytest.raises(NodeError, match=cause):
        list(
            Run(graph(values, average={"kind": Trap, "at": 100, "raises": raises}), work=work(values, random.Random(0)))
        )
