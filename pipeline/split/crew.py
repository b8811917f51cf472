"""Who does the tasks, and in which order: this process, or worker processes on this machine."""

import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.reduction import ForkingPickler
from queue import SimpleQueue
from typing import Any, Protocol

from wakeline.pipeline.errors import NodeError
from wakeline.pipeline.split.draft import Outcome, Stages, States, draft, join
from wakeline.pipeline.split.work import Split, Task
from wakeline.pipeline.system.forks import preload
from wakeline.pipeline.system.processes import GONE, Child, Line, cause_of_death, ready

# The caller turns to its own nodes, and to Ctrl-C, this often while it waits.
WAIT_S = 0.2
# Outcomes wait for their turn in the caller's memory. There may be this many for each worker.
AHEAD = 4
# A task that has cost this many workers their lives is the cause.
MOST_DEATHS = 5
# A worker that has closed its line has an exit status within this time.
_EXIT_S = 2.0


class Crew(Protocol):
    """Workers that each hold one task, from its `draft` until `collect` has given its outcome."""

    size: int

    def draft(self, number: int, task: Task, deep: bool) -> None:
        """Begin a task."""

    def join(self, number: int, states: States) -> None:
        """Give a task that was begun the states in which the one before it ended."""

    def collect(self) -> dict[int, Outcome]:
        """Wait up to `WAIT_S` for tasks to be done."""

    def close(self) -> None:
        """Let the workers go, whatever they are doing."""


def outcomes(crew: Crew, tasks: Sequence[Task], first: int, states: States) -> Iterator[Outcome | None]:
    """Those of the tasks from `first`, in order, with None after each wait in vain. `states` are those before it."""
    at_work: set[int] = set()
    unjoined: set[int] = set()
    done: dict[int, Outcome] = {}
    starts, begun, rested = {first: states}, first, True
    for due in range(first, len(tasks)):
        while True:
            while len(at_work) < crew.size and begun < min(len(tasks), due + AHEAD * crew.size):
                crew.draft(begun, tasks[begun], rested and tasks[begun].long)
                at_work.add(begun)
                unjoined.add(begun)
                begun += 1
            for number in sorted(it for it in unjoined if it in starts or tasks[it].opens):
                crew.join(number, {} if tasks[number].opens else starts[number])
                unjoined.remove(number)
            if due in done:
                break
            if not (collected := crew.collect()):
                yield None
            for number, outcome in collected.items():
                at_work.remove(number)
                done[number], starts[number + 1], rested = outcome, outcome.states, outcome.rested
        del starts[due]
        yield done.pop(due)


class Alone:
    """The caller's own process, which knows each task's true states before it begins."""

    size = 1

    def __init__(self, split: Split) -> None:
        self._stages = Stages(split)

    def draft(self, number: int, task: Task, deep: bool) -> None:
        self._number, self._task = number, task

    def join(self, number: int, states: States) -> None:
        self._states = states

    def collect(self) -> dict[int, Outcome]:
        ahead = draft(self._stages, self._task, deep=True, states=self._states)
        return {self._number: join(self._stages, ahead, self._states)}

    def close(self) -> None:
        pass


@dataclass
class _Worker:
    child: Child
    number: int | None = None
    orders: list[Any] = field(default_factory=list)
    """All that it was sent of its task, for the one that takes its place."""
    deaths: int = 0

    def send(self, order: Any) -> None:
        self.orders.append(order)
        self.child.send(order)


class Processes:
    """Worker processes. One that dies is replaced, and its task is done again. `warn` is told of that."""

    def __init__(self, split: Split, size: int, warn: Callable[[str], None]) -> None:
        self.size, self._split, self._warn = size, split, warn
        preload({name for spec in split.nodes.values() for name in spec.cls.preload})
        self._workers = [self._start() for _ in range(size)]

    def draft(self, number: int, task: Task, deep: bool) -> None:
        worker = next(worker for worker in self._workers if worker.number is None)
        worker.number, worker.orders, worker.deaths = number, [], 0
        worker.send((task, deep))

    def join(self, number: int, states: States) -> None:
        next(worker for worker in self._workers if worker.number == number).send(states)

    def collect(self) -> dict[int, Outcome]:
        done = {}
        readable = ready([worker.child.line for worker in self._workers if worker.number is not None], WAIT_S)
        for worker in list(self._workers):
            if worker.number is None or worker.child.line not in readable:
                continue
            try:
                answer = worker.child.line.recv()
            except GONE:
                self._replace(worker)
                continue
            if isinstance(answer, NodeError):
                raise answer
            done[worker.number], worker.number = answer, None
        return done

    def close(self) -> None:
        while self._workers:
            self._workers.pop().child.end()

    def _start(self) -> _Worker:
        return _Worker(Child("tasks", partial(_serve, self._split)))

    def _replace(self, dead: _Worker) -> None:
        self._workers.remove(dead)
        cause = cause_of_death(dead.child.end(_EXIT_S))
        if dead.deaths + 1 >= MOST_DEATHS:
            raise NodeError(f"{', '.join(self._split.nodes)}: their worker {cause} again and again")
        self._warn(f"a worker {cause}, and another does its task again")
        self._workers.append(worker := self._start())
        worker.number, worker.deaths = dead.number, dead.deaths + 1
        for order in dead.orders:
            worker.send(order)


def with_traceback(error: NodeError) -> NodeError:
    """`error`, ready to leave its process."""
    error.add_note("".join(traceback.format_exception(error.__cause__ or error))[-2000:])
    return error


def _serve(split: Split, caller: Line) -> int:
    """The body of a worker's process."""
    orders: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        """So that the caller never waits to send, and the worker ends at once when the caller has gone."""
        with suppress(*GONE):
            while True:
                orders.put(caller.recv_bytes())
        os._exit(0)

    def order() -> Any:
        """Opened in this thread, since a fresh worker may have to import something for it."""
        return ForkingPickler.loads(orders.get())

    threading.Thread(target=listen, daemon=True).start()
    try:
        stages = Stages(split)
        while True:
            task, deep = order()
            caller.send(join(stages, draft(stages, task, deep=deep), order()))
    except NodeError as error:
        caller.send(with_traceback(error))
    return 0
