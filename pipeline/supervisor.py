"""The supervisor: it forks the workers, restarts those that die or hang, and outlives none of them.

It is a process of its own, with no thread and no socket, so that it can fork safely at any time.
"""

import json
import math
import os
import select
import shutil
import signal
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module

from wakeline.pipeline import counters
from wakeline.pipeline.driver import Launch
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.forks import cause_of_death, detach, fork
from wakeline.pipeline.plan import Part
from wakeline.pipeline.worker import Worker

_FAILED = 70
# A worker that is told to go has this long to commit and close.
_GRACE_S = 2.0
_LOOK_S = 0.25
_PROGRESS = (counters.POSITION, counters.RECEIVED, counters.EMITTED)
_STARTING = (counters.STARTING, counters.RESTARTING)
# A node that is starting may compute for as long as it needs, and wait this many times longer than in a step.
_START_FACTOR = 5
# Deaths at one place count up to this. Each counts 3, except a SIGKILL, which mostly comes from outside: that counts
# 1, and at most once a second.
_STRIKES = 9


@dataclass
class _Child:
    parts: list[Part]
    pid: int = 0
    line: int = -1
    """Written to when its nodes have finished, and closed when it dies."""
    beat: float = 0.0
    still_s: float = 0.0
    hung: bool = False
    struck_s: float = -math.inf
    strikes: Counter[object] = field(default_factory=Counter)


class Supervisor:
    """Ends when all nodes have finished, one has failed, or the caller closes `lifeline`. It reports on `events`."""

    def __init__(self, launch: Launch, lifeline: int, events: int, hang_s: float) -> None:
        self._launch, self._lifeline, self._events, self._hang_s = launch, lifeline, events, hang_s
        self._rows = launch.counters.parts
        self._children = [_Child(parts) for parts in launch.plan.processes().values()]

    def main(self) -> int:
        """The body of the supervisor's process."""
        checkpoints = self._launch.checkpoints
        detach(keep=(self._lifeline, self._events, checkpoints.lock if checkpoints else None))
        self._quit, self._hold = os.pipe()
        try:
            self._start_all()
            finished = self._watch()
        finally:
            self._end_all()
            shutil.rmtree(self._launch.folder, ignore_errors=True)
        if finished:
            self._report("finished")
        return 0

    def _start_all(self) -> None:
        needs = [{name for part in child.parts for name in part.spec.cls.preload} for child in self._children]
        shared = {name for name, count in Counter(name for need in needs for name in need).items() if count > 1}
        # Those that need least go first, so that none holds or waits for a library that it does not use.
        for child, need in sorted(zip(self._children, needs, strict=True), key=lambda pair: len(pair[1] & shared)):
            for name in sorted(need & shared):
                with suppress(ImportError):  # the node says what is missing
                    import_module(name)
            self._start(child)

    def _start(self, child: _Child) -> None:
        line, theirs = os.pipe()

        def main() -> int:
            for descriptor in (line, self._lifeline, self._hold, *(other.line for other in self._children)):
                if descriptor >= 0:
                    os.close(descriptor)
            return self._work(child.parts, theirs)

        child.pid = fork(main)
        child.line, child.still_s, child.hung = line, 0.0, False
        os.close(theirs)
        for part in child.parts:
            self._rows[part.name][counters.PID] = child.pid

    def _work(self, parts: list[Part], line: int) -> int:
        """The body of a worker's process."""
        threading.Thread(target=self._follow, args=(parts,), daemon=True).start()
        try:
            worker = Worker(self._launch, parts)
            try:
                worker.connect(self._launch).watch(self._quit)
                worker.start()
                while not (worker.interrupted or worker.done):
                    worker.turn()
                if not worker.interrupted:
                    for part in parts:
                        self._rows[part.name][counters.PHASE] = counters.FINISHED
                    os.write(line, b".")
                # A neighbour that restarts may need its acknowledgements again.
                while not worker.interrupted:
                    worker.turn()
            finally:
                worker.close()
        except InputError as error:
            trace = "".join(traceback.format_exception(error.__cause__ or error))
            self._report("failed", text=str(error)[:1000], trace=trace[-2000:])
            return _FAILED
        return 0

    def _follow(self, parts: list[Part]) -> None:
        """Vouch for a node that is busy starting, and end a worker that is stuck when its supervisor has gone."""
        poll, used_s = select.poll(), 0.0
        poll.register(self._quit, select.POLLIN)
        rows = [self._rows[part.name] for part in parts]
        while not poll.poll(500 if any(row[counters.PHASE] in _STARTING for row in rows) else None):
            if time.process_time() - used_s > 0.01:
                rows[0][counters.BEAT] += 1
            used_s = time.process_time()
        time.sleep(_GRACE_S)
        os._exit(1)

    def _watch(self) -> bool:
        looked_s = time.monotonic()
        while any(self._rows[part.name][counters.PHASE] != counters.FINISHED for part in self._launch.plan.here):
            poll = select.poll()
            for descriptor in (self._lifeline, *(child.line for child in self._children)):
                poll.register(descriptor, select.POLLIN)
            readable = dict(poll.poll(1000 * _LOOK_S))
            if self._lifeline in readable:
                return False
            # Time in which this process was itself stopped does not count against a worker.
            passed_s, looked_s = min(time.monotonic() - looked_s, 2 * _LOOK_S), time.monotonic()
            for child in self._children:
                gone = child.line in readable and not os.read(child.line, 1)
                pid, status = os.waitpid(child.pid, 0 if gone else os.WNOHANG)
                if not pid:
                    self._check_pulse(child, passed_s)
                elif not self._restart(child, os.waitstatus_to_exitcode(status)):
                    return False
            self._launch.counters.measure()
        return True

    def _check_pulse(self, child: _Child, passed_s: float) -> None:
        rows = [self._rows[part.name] for part in child.parts]
        beat = sum(row[counters.BEAT] + row[counters.BUSY] for row in rows)
        child.beat, child.still_s = beat, child.still_s + passed_s if beat == child.beat else 0.0
        starting = any(row[counters.PHASE] in _STARTING for row in rows)
        if child.still_s > self._hang_s * (_START_FACTOR if starting else 1):
            child.hung = True
            os.kill(child.pid, signal.SIGKILL)

    def _restart(self, child: _Child, status: int) -> bool:
        os.close(child.line)
        child.pid, child.line = 0, -1
        if status == _FAILED:
            return False
        cause = f"hung for {self._hang_s:g} s" if child.hung else cause_of_death(status)
        message = None
        for part in child.parts:
            row = self._rows[part.name]
            if row[counters.BUSY]:
                message = (part.name, int(row[counters.BUSY]))
            row[counters.BUSY], row[counters.PHASE] = 0, counters.RESTARTING
            row[counters.RESTARTS] += 1
        place = message or tuple(self._rows[part.name][slot] for part in child.parts for slot in _PROGRESS)
        weight = 3 if status != -signal.SIGKILL or child.hung else int(time.monotonic() - child.struck_s >= 1)
        if weight:
            child.struck_s = time.monotonic()
        elif child.strikes[place] > 1:
            time.sleep(_LOOK_S)  # no faster than this, where it keeps happening
        strikes = child.strikes[place] + weight
        child.strikes = Counter({**dict(list(child.strikes.items())[-16:]), place: strikes})
        names = message[0] if message else ", ".join(part.name for part in child.parts)
        if message and strikes >= _STRIKES:
            self._launch.set_aside.add(message)
        elif strikes >= 3 * _STRIKES:
            self._report("failed", text=f"{names}: its worker {cause} again and again", trace="")
            return False
        self._report("restarted", place=names, text=f"its worker {cause}, and restarts from its checkpoint")
        self._start(child)
        return True

    def _end_all(self) -> None:
        os.close(self._hold)
        deadline = time.monotonic() + _GRACE_S
        for child in self._children:
            if child.pid:
                poll = select.poll()
                poll.register(child.line, select.POLLHUP)
                if not poll.poll(1000 * max(0.0, deadline - time.monotonic())):
                    os.kill(child.pid, signal.SIGKILL)
                os.waitpid(child.pid, 0)

    def _report(self, event: str, **fields: str) -> None:
        with suppress(OSError):  # the caller has gone, or has long stopped reading
            os.write(self._events, json.dumps({"event": event, **fields}).encode() + b"\n")
