"""Who does the tasks, and in which order: this process, or worker processes on this machine."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection, Pipe, wait
from queue import SimpleQueue
from typing import Any, Protocol

from wakeline.pipeline.errors import NodeError
from wakeline.pipeline.forks import cause_of_death, detach, fork, without_forks
from wakeline.pipeline.split.draft import Outcome, Stages, States, draft, join
from wakeline.pipeline.split.work import Split, Task

# The caller turns to its own nodes, and to Ctrl-C, this often while it waits.
WAIT_S = 0.2
# Outcomes wait for their turn in the caller's memory. There may be this many for each worker.
AHEAD = 4
# A task that has cost this many workers their lives is the cause.
MOST_DEATHS = 5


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
    pid: int
    pipe: Connection
    number: int | None = None
    orders: list[Any] = field(default_factory=list)
    """All that it was sent of its task, for the one that takes its place."""
    deaths: int = 0

    def send(self, order: Any) -> None:
        self.orders.append(order)
        with suppress(OSError):  # it has died, which `collect` finds
            self.pipe.send(order)

    def end(self) -> int:
        self.pipe.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return 0


class Processes:
    """Worker processes. One that dies is replaced, and its task is done again. `warn` is told of that."""

    def __init__(self, split: Split, size: int, warn: Callable[[str], None]) -> None:
        self.size, self._split, self._warn = size, split, warn
        with without_forks():
            for name in sorted({name for spec in split.nodes.values() for name in spec.cls.preload}):
                with suppress(ImportError):  # the node says what is missing
                    import_module(name)
        self._workers = [self._start() for _ in range(size)]

    def draft(self, number: int, task: Task, deep: bool) -> None:
        worker = next(worker for worker in self._workers if worker.number is None)
        worker.number, worker.orders, worker.deaths = number, [], 0
        worker.send((task, deep))

    def join(self, number: int, states: States) -> None:
        next(worker for worker in self._workers if worker.number == number).send(states)

    def collect(self) -> dict[int, Outcome]:
        done = {}
        ready = wait([worker.pipe for worker in self._workers if worker.number is not None], WAIT_S)
        for worker in list(self._workers):
            if worker.number is None or worker.pipe not in ready:
                continue
            try:
                answer = worker.pipe.recv()
            except (EOFError, OSError):
                self._replace(worker)
                continue
            if isinstance(answer, NodeError):
                raise answer
            done[worker.number], worker.number = answer, None
        return done

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()

    def _start(self) -> _Worker:
        ours, theirs = Pipe()
        with theirs:
            return _Worker(fork(lambda: _serve(self._split, theirs)), ours)

    def _replace(self, dead: _Worker) -> None:
        self._workers.remove(dead)
        cause = cause_of_death(dead.end())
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


def _serve(split: Split, pipe: Connection) -> int:
    """The body of a worker's process."""
    detach(keep=[pipe.fileno()])
    orders: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        """So that the caller never waits to send, and the worker ends at once when the caller has gone."""
        with suppress(EOFError, OSError):
            while True:
                orders.put(pipe.recv())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        try:
            stages = Stages(split)
            while True:
                task, deep = orders.get()
                pipe.send(join(stages, draft(stages, task, deep=deep), orders.get()))
        except NodeError as error:
            pipe.send(with_traceback(error))
    return 0
