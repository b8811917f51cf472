"""Running a graph, and getting what it makes."""

import json
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

from wakeline.pipeline import counters
from wakeline.pipeline.checkpoints import Checkpoints
from wakeline.pipeline.counters import Counters
from wakeline.pipeline.driver import Launch
from wakeline.pipeline.errors import InputError, NodeError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.keys import read_key
from wakeline.pipeline.messages import Message, Notice
from wakeline.pipeline.plan import Plan
from wakeline.pipeline.ring import make_rings
from wakeline.pipeline.settings import suggest
from wakeline.pipeline.split.work import Split, Work
from wakeline.pipeline.status import run_folder
from wakeline.pipeline.steps import CallerDriver
from wakeline.pipeline.supervisor import supervise
from wakeline.pipeline.system.files import unfit_names
from wakeline.pipeline.system.processes import GONE, Child
from wakeline.pipeline.system.signals import on_stop
from wakeline.pipeline.worker import Worker

# A launcher may pass on the signal that the terminal has also sent here, so one that follows this soon is the same.
_ECHO_S = 0.2
_SLOW_DRAIN_S = 3.0
# The supervisor needs two seconds to end its workers, and a fresh one some more where it has yet to start.
_SUPERVISOR_ENDS_S = 60.0


class Run:
    """A graph at work. Within `with`, iterate over it for its output and its notices, until every node has finished.

    Ctrl-C and SIGTERM drain the graph, as `stop` does, and a second one ends it at once. A node that raises ends the
    run with a `NodeError`.

    Args:
        direct: Run every node in this process, with no socket and no restart. The output is the same.
        work: Tasks that stand in for one source. The nodes that declare their memory then run on the tasks' workers,
            and the others in this process. With `checkpoints`, such a run stops without draining, and can carry on.
        outputs: The nodes whose output to yield. By default, the sinks and the nodes that nobody consumes. As a
            mapping, it gives the types of message to yield of each.
        checkpoints: A folder from which the same graph carries on after the whole run is killed.
        progress: Called with how much the sources have done, and of how much.
        speed: Pace the sources that read files, at this multiple of real time.
        since: Sinks and the caller get nothing from before this stamp time, and pacing begins there.
        until: Sources end at this stamp time.
        declared: The graph as its user wrote it, where `graph` only adds ways to watch that one. Checkpoints and
            recordings name this one.
        host: Which of the graph's hosts this machine is.
        key: That host's secret key. By default, `HOST.key` beside the graph file.
        states: Each node's first state, as `codec.dumps` wrote it.
        opening: Messages that each sink gets first, if it accepts them.
        checkpoint_s: The time between checkpoints.
        hang_s: A worker that spends this long on one step is restarted.

    Example:
        >>> graph = Graph({"nodes": {"audio": {"paths": ["recording.flac"]}, "demon": {"inputs": ["audio"]}}})
        >>> with Run(graph) as run:
        ...     sum(envelope.duration_s for envelope in run if hasattr(envelope, "modulation"))
        40.0
    """

    def __init__(
        self,
        graph: Graph,
        *,
        direct: bool = False,
        work: Work | None = None,
        outputs: Collection[str] | None = None,
        checkpoints: Path | None = None,
        progress: Callable[[float, float], None] | None = None,
        speed: float | None = None,
        since: float = -math.inf,
        until: float = math.inf,
        declared: Graph | None = None,
        host: str | None = None,
        key: Path | None = None,
        states: Mapping[str, bytes] | None = None,
        opening: Sequence[Message] = (),
        checkpoint_s: float = 5.0,
        hang_s: float = 120.0,
    ) -> None:
        self.graph = graph
        self.stopped = False
        """Whether it was told to stop before its sources ended."""
        self.errors = 0
        """The error notices so far."""
        direct, self._work = direct or work is not None, work
        self._keys = None if direct else _host_keys(graph, host, key)
        if unfit := unfit_names(graph.nodes):
            cause = "on this system a checkpoint's file cannot have that name, or not to itself. Rename the node"
            raise InputError(cause, place=graph.name, key=("nodes", unfit[0]))
        self._plan = Plan(graph, outputs, None if direct else host)
        self._direct, self._folder, self._progress, self._hang_s = direct, checkpoints, progress, hang_s
        self._options = (speed, since, until, checkpoint_s, states or {})
        self._declared = declared or graph
        self._opening = opening
        self._notices: list[Notice] = []
        self._counters: Counters | None = None
        self._finished = self._told_of_drain = False
        self._interrupted_s = math.inf

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = stack.enter_context(run_folder())
            self._store = None if self._direct else Checkpoints(folder, durable=False)
            if self._folder:
                self._store = Checkpoints(self._folder, durable=True)
                stack.callback(self._store.close)
                self._notices += self._store.begin(self._declared)
            self._counters = Counters.create(self._plan, self._declared, folder, self._folder)
            stack.callback(self._counters.let_go)
            self._counters.run[counters.STOP] = self.stopped and not self._leaves
            # A job's store is the same however often the job was cut short.
            opening = [*self._opening, *([] if self._work else self._notices)]
            shared = (self._plan, self._declared, folder, self._counters, self._store, self._keys)
            split = Split(self._plan, self._work) if self._work else None
            launch = Launch(*shared, *self._options, opening, self._notices, self._work, split)
            stack.enter_context(on_stop(self._interrupt))
            if not self._direct:
                self._start_supervisor(launch, stack)
            self._worker = Worker(launch, [*self._plan.here, None] if self._direct else [None])
            stack.callback(self._worker.close)
            if not self._direct:
                self._worker.connect(launch).watch(self._supervisor.line.fileno())
            self._worker.start()
            if not self._direct:
                self._worker.turn()  # grants the first credit, so that sources need not wait for the first `next`
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[Message]:
        if self._counters is None:
            with self:
                yield from self
            return
        caller = self._worker.drivers[-1]
        assert isinstance(caller, CallerDriver)
        while True:
            while self._notices or caller.messages:
                message = self._notices.pop(0) if self._notices else caller.messages.popleft()
                if type(message) is Notice and message.level == "error":
                    self.errors += 1
                yield message
            if self._finished or (self.stopped and self._leaves):
                return
            self._turn(self._counters)

    @property
    def exit_status(self) -> int:
        """1 where there was an error notice, otherwise 0."""
        return int(self.errors > 0)

    def stop(self) -> None:
        """End the sources, so that the rest drains and closes what is open. Any thread may call this.

        A host that does not hold all the sources cannot drain. It leaves, and carries on from its checkpoints.
        """
        self.stopped = True
        if self._counters and not self._leaves:
            self._counters.run[counters.STOP] = 1

    def status(self) -> dict[str, Any]:
        """`healthy`, and the figures of the `nodes` and the `links`. Any thread may call this, also after the run."""
        assert self._counters, "the run has not begun"
        return self._counters.status()

    @property
    def _leaves(self) -> bool:
        if self._work:
            return self._folder is not None
        return not set(self._plan.sources) <= {part.name for part in self._plan.here}

    def _interrupt(self, *_: object) -> None:
        if time.monotonic() - self._interrupted_s > _ECHO_S:
            raise KeyboardInterrupt
        self._interrupted_s = time.monotonic()
        self.stop()

    def _start_supervisor(self, launch: Launch, stack: ExitStack) -> None:
        launch.rings = make_rings(self._plan, launch.folder)
        for ring in launch.rings.values():
            stack.callback(ring.close)
        self._supervisor = Child("supervisor", partial(supervise, launch, self._hang_s))
        stack.callback(self._supervisor.end, _SUPERVISOR_ENDS_S)
        stack.callback(self._supervisor.send, "go")

    def _turn(self, figures: Counters) -> None:
        if self._worker.interrupted:
            self._hear_supervisor()
        else:
            self._worker.turn()
        if self._direct:
            figures.measure()
            self._finished = self._worker.done
        if self._finished and self._store:
            self._store.end()
            self._store.close()  # the caller may now remove the folder, and Windows removes no file that is open
        if not self._told_of_drain and time.monotonic() - self._interrupted_s > _SLOW_DRAIN_S:
            self._told_of_drain = True
            text = "still finishing what was read. A second Ctrl-C ends it at once"
            self._notices.append(Notice(time=time.time(), sensor="", level="info", place=self.graph.name, text=text))
        if self._progress and (progress := figures.progress())[1]:
            self._progress(*progress)

    def _hear_supervisor(self) -> None:
        self._worker.interrupted = False
        try:
            event = json.loads(self._supervisor.line.recv_bytes())
        except GONE:
            raise NodeError(f"{self.graph.name}: the supervisor died, and its workers with it") from None
        if event["event"] == "failed":
            error = NodeError(event["text"])
            error.add_note(event["trace"])
            raise error
        if event["event"] == "restarted":
            told = {"place": event["place"], "text": event["text"], "trouble": "restart"}
            self._notices.append(Notice(time=time.time(), sensor="", level="warning", **told))
        self._finished = event["event"] == "finished"


def _host_keys(graph: Graph, host: str | None, key: Path | None) -> tuple[str, str] | None:
    if host is None:
        if graph.hosts:
            raise InputError(f"{graph.name}: say which host this machine is, with --host. {suggest('', graph.hosts)}")
        return None
    if host not in graph.hosts:
        raise InputError(f"{graph.name}: there is no [hosts.{host}] table. {suggest(host, graph.hosts)}".strip())
    key = key or graph.folder / f"{host}.key"
    keys = read_key(key)
    if keys[0] != graph.hosts[host].key:
        raise InputError(f"{key}: not the key that {graph.name} lists for the host {host}")
    return keys
