"""The supervisor: it starts the workers, restarts those that die or hang, and outlives none of them.

It is a process of its own, with no thread and no ZeroMQ socket, so that it can fork safely at any time.
"""

import json
import math
import os
import selectors
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from wakeline.pipeline import counters
from wakeline.pipeline.driver import Launch
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.plan import Part
from wakeline.pipeline.status import remove_run_folder
from wakeline.pipeline.system.forks import preload
from wakeline.pipeline.system.processes import GONE, Child, Line, cause_of_death, ready, was_killed
from wakeline.pipeline.worker import Worker

# A worker that is told to go has this long to commit and close.
_GRACE_S = 2.0
_LOOK_S = 0.25
_PROGRESS = (counters.POSITION, counters.RECEIVED, counters.EMITTED)
_STARTING = (counters.STARTING, counters.RESTARTING)
# A node that is starting may compute for as long as it needs, and wait this many times longer than in a step.
_START_FACTOR = 5
# Deaths at one place count up to this. Each counts 3, except a kill, which mostly comes from outside: that counts
# 1, and at most once a second.
_STRIKES = 9


@dataclass
class _Post:
    """The parts of one process, and the worker that runs them now."""

    parts: list[Part]
    worker: Child = field(init=False)
    beat: float = 0.0
    still_s: float = 0.0
    hung: bool = False
    struck_s: float = -math.inf
    strikes: Counter[object] = field(default_factory=Counter)


def supervise(launch: Launch, hang_s: float, caller: Line) -> int:
    """The body of the supervisor's process, which reports to the `caller`.

    It ends when all nodes have finished, when one has failed, or when the caller says a word or has gone.
    """
    supervisor = _Supervisor(launch, hang_s, caller)
    try:
        supervisor.start_all()
        finished = supervisor.watch()
    finally:
        supervisor.end_all()
        launch.counters.let_go()
        remove_run_folder(launch.folder)
    if finished:
        _report(caller, "finished")
    return 0


class _Supervisor:
    def __init__(self, launch: Launch, hang_s: float, caller: Line) -> None:
        self._launch, self._hang_s, self._caller = launch, hang_s, caller
        self._rows = launch.counters.parts
        self._posts: list[_Post] = []

    def start_all(self) -> None:
        posts = [_Post(parts) for parts in self._launch.plan.processes().values()]
        needs = [{name for part in post.parts for name in part.spec.cls.preload} for post in posts]
        shared = {name for name, count in Counter(name for need in needs for name in need).items() if count > 1}
        # Those that need least go first, so that none holds or waits for a library that it does not use.
        for post, need in sorted(zip(posts, needs, strict=True), key=lambda pair: len(pair[1] & shared)):
            preload(need & shared)
            self._start(post)
            self._posts.append(post)

    def watch(self) -> bool:
        """Until the run is over. True where every node has finished."""
        looked_s = time.monotonic()
        while any(self._rows[part.name][counters.PHASE] != counters.FINISHED for part in self._launch.plan.here):
            readable = ready([self._caller, *(post.worker.line for post in self._posts)], _LOOK_S)
            if self._caller in readable:
                return False
            # Time in which this process was itself stopped does not count against a worker.
            passed_s, looked_s = min(time.monotonic() - looked_s, 2 * _LOOK_S), time.monotonic()
            if not all(self._look_at(post, post.worker.line in readable, passed_s) for post in self._posts):
                return False
            self._launch.counters.measure()
        return True

    def end_all(self) -> None:
        for post in self._posts:
            post.worker.send("go")
        deadline = time.monotonic() + _GRACE_S
        for post in self._posts:
            post.worker.end(deadline - time.monotonic())

    def _start(self, post: _Post) -> None:
        post.worker = Child(post.parts[0].process, partial(_work, self._launch, post.parts))
        post.still_s, post.hung = 0.0, False
        for part in post.parts:
            self._rows[part.name][counters.PID] = post.worker.pid

    def _look_at(self, post: _Post, has_spoken: bool, passed_s: float) -> bool:
        """False where the run cannot go on."""
        if has_spoken:
            try:
                word = json.loads(post.worker.line.recv_bytes())
            except GONE:
                return self._restart(post)
            if word["event"] == "failed":
                _report(self._caller, **word)
                return False
        elif not post.worker.alive and not ready([post.worker.line], 0):  # a program that it started holds its line
            return self._restart(post)
        self._check_pulse(post, passed_s)
        return True

    def _check_pulse(self, post: _Post, passed_s: float) -> None:
        rows = [self._rows[part.name] for part in post.parts]
        beat = sum(row[counters.BEAT] + row[counters.BUSY] for row in rows)
        post.beat, post.still_s = beat, post.still_s + passed_s if beat == post.beat else 0.0
        starting = any(row[counters.PHASE] in _STARTING for row in rows)
        if post.still_s > self._hang_s * (_START_FACTOR if starting else 1):
            post.hung = True
            post.worker.kill()

    def _restart(self, post: _Post) -> bool:
        status = post.worker.end(_GRACE_S)
        cause = f"hung for {self._hang_s:g} s" if post.hung else cause_of_death(status)
        message = None
        for part in post.parts:
            row = self._rows[part.name]
            if row[counters.BUSY]:
                message = (part.name, int(row[counters.BUSY]))
            row[counters.BUSY], row[counters.PHASE] = 0, counters.RESTARTING
            row[counters.RESTARTS] += 1
        place = message or tuple(self._rows[part.name][slot] for part in post.parts for slot in _PROGRESS)
        weight = 3 if post.hung or not was_killed(status) else int(time.monotonic() - post.struck_s >= 1)
        if weight:
            post.struck_s = time.monotonic()
        elif post.strikes[place] > 1:
            time.sleep(_LOOK_S)  # no faster than this, where it keeps happening
        strikes = post.strikes[place] + weight
        post.strikes = Counter({**dict(list(post.strikes.items())[-16:]), place: strikes})
        names = message[0] if message else ", ".join(part.name for part in post.parts)
        if message and strikes >= _STRIKES:
            self._launch.set_aside.add(message)
        elif strikes >= 3 * _STRIKES:
            _report(self._caller, "failed", text=f"{names}: its worker {cause} again and again", trace="")
            return False
        if ready([self._caller], 0, selectors.EVENT_WRITE):  # or it has long stopped reading
            text = f"its worker {cause}, and restarts from its checkpoint"
            _report(self._caller, "restarted", place=names, text=text)
        self._start(post)
        return True


def _work(launch: Launch, parts: list[Part], supervisor: Line) -> int:
    """The body of a worker's process. It ends when its supervisor says a word, or has gone."""
    rows = [launch.counters.parts[part.name] for part in parts]
    threading.Thread(target=_follow, args=(rows, supervisor), daemon=True).start()
    try:
        if launch.checkpoints:
            launch.checkpoints.enter(parts[0].process)
        worker = Worker(launch, parts)
        try:
            worker.connect(launch).watch(supervisor.fileno())
            worker.start()
            while not (worker.interrupted or worker.done):
                worker.turn()
            if not worker.interrupted:
                for row in rows:
                    row[counters.PHASE] = counters.FINISHED
                _report(supervisor, "finished")
            # A neighbour that restarts may need its acknowledgements again.
            while not worker.interrupted:
                worker.turn()
        finally:
            worker.close()
    except InputError as error:
        trace = "".join(traceback.format_exception(error.__cause__ or error))
        _report(supervisor, "failed", text=str(error)[:1000], trace=trace[-2000:])
    return 0


def _follow(rows: list[counters.Row], supervisor: Line) -> None:
    """Vouch for a node that is busy starting, and end a worker that is stuck when it has to go."""
    used_s = 0.0
    with suppress(*GONE):
        while not ready([supervisor], 0.5 if any(row[counters.PHASE] in _STARTING for row in rows) else None):
            if time.process_time() - used_s > 0.01:
                rows[0][counters.BEAT] += 1
            used_s = time.process_time()
    time.sleep(_GRACE_S)
    os._exit(1)


def _report(line: Line, event: str, **fields: str) -> None:
    with suppress(*GONE):
        line.send_bytes(json.dumps({"event": event, **fields}).encode())
