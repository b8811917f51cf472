"""Small nodes that know nothing of sonar, to test the runtime with."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
import psutil

from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Gap, Message, Notice, Record
from wakeline.pipeline.node import Node, Settings, Sink, Source
from wakeline.pipeline.run import Run

# What the system says of a port that is taken. Wine has only its number.
IN_USE = "(Only one usage.*|.*0x2740)" if sys.platform == "win32" else "Address already in use"
# For `Popen`: a process that `interrupt` can signal, with all that it starts.
OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP} if sys.platform == "win32" else {"process_group": 0}


class Number(Message):
    value: int
    channel: int = 0
    load: np.ndarray | None = None


class CountSettings(Settings):
    count: int = 100
    sensor: str = "a"
    start: float = 0.0
    step_s: float = 1.0
    restart_every: int = 10**9
    channels: int = 1
    load_bytes: int = 0
    live: bool = False
    pause_s: float = 0.0
    hurry: Path | None = None
    """Once this file exists, there are no more pauses."""


class Count(Source):
    """0, 1, 2 and so on. Every `restart_every` it sends a gap, and its times begin again."""

    settings: CountSettings
    emits = (Number, Gap)
    state = 0

    def __init__(self, settings):
        super().__init__(settings)
        self.live = settings.live

    def read(self):
        s = self.settings
        while self.state < s.count:
            n, self.state = self.state, self.state + 1
            self.progress = (self.state, s.count)
            when = s.start + n % s.restart_every * s.step_s
            if s.pause_s and not (s.hurry and s.hurry.exists()):
                time.sleep(s.pause_s)
            if self.state % s.restart_every == 0:
                yield Gap(time=when, sensor=s.sensor, cause="end")
            else:
                load = np.full(s.load_bytes, n % 256, np.uint8) if s.load_bytes else None
                yield Number(time=when, sensor=s.sensor, value=n, channel=n % s.channels, load=load)


class MixSettings(Settings):
    every: int = 1
    copies: int = 1
    pause_s: float = 0.0
    model: Path | None = None
    at: int | None = None
    trouble: Literal["raise", "die", "hang", "notice"] = "raise"
    once: Path | None = None


class Mix(Node):
    """A hash of each channel's history, so that any loss, repeat or change of order shows in all that follows."""

    settings: MixSettings
    accepts = emits = (Number, Gap)
    by_channel = True

    def __init__(self, settings):
        super().__init__(settings)
        self.state = {}

    def step(self, message):
        s = self.settings
        if isinstance(message, Gap):
            yield from self.finish()
            yield message
            return
        if message.value == s.at and not (s.once and s.once.exists()):
            yield self._trouble(message)
        if s.pause_s:
            time.sleep(s.pause_s)
        count, digest = self.state.get(message.channel, (0, 0))
        self.state[message.channel] = count, digest = count + 1, (digest * 31 + message.value + 1) % 1_000_003
        for copy in range(s.copies if count % s.every == 0 else 0):
            yield Number(time=message.time - 30, sensor="mix", value=digest + copy, channel=message.channel)

    def finish(self):
        state, self.state = self.state, {}
        return [Number(time=0.0, sensor="last", value=state[channel][1], channel=channel) for channel in sorted(state)]

    def _trouble(self, message):
        if self.settings.once:
            self.settings.once.touch()
        if self.settings.trouble == "raise":
            raise ValueError(f"no use for {message.value}")
        if self.settings.trouble == "die":
            os._exit(3)
        if self.settings.trouble == "hang":
            threading.Event().wait()
        return Notice(time=message.time, sensor=message.sensor, level="error", place="here", text="odd")


class LedgerSettings(Settings):
    path: Path


class Ledger(Sink):
    """Appends a row for each message, so that one stored twice shows."""

    settings: LedgerSettings
    accepts = (Number, Notice, Record)
    emits = (Number,)

    def __init__(self, settings):
        super().__init__(settings)
        self.db = sqlite3.connect(settings.path, timeout=30)
        self.db.executescript(
            "pragma synchronous=off; create table if not exists rows(value); create table if not exists notes(text);"
            "create table if not exists saved(id primary key, checkpoint)"
        )

    def step(self, message):
        if isinstance(message, Number):
            self.db.execute("insert into rows values (?)", (message.value,))
            return [message]
        self.db.execute("insert into notes values (?)", (getattr(message, "text", "record"),))
        return []

    def commit(self, checkpoint):
        self.db.execute("replace into saved values (0, ?)", (checkpoint,))
        self.db.commit()

    def committed(self):
        return next((row[0] for row in self.db.execute("select checkpoint from saved").fetchall()), None)

    def close(self):
        self.db.close()


def stored(path, table="rows"):
    db = sqlite3.connect(path, timeout=30)
    try:
        return [row[0] for row in db.execute(f"select * from {table} order by rowid")]
    finally:
        db.close()


def graph(hosts=None, **nodes):
    """Each node is a `Count` where it has no inputs, and a `Mix` where it has, unless it names its kind."""
    tables = {name: {"kind": Mix if "inputs" in table else Count, **table} for name, table in nodes.items()}
    return Graph({"nodes": tables, "hosts": hosts or {}})


def values(messages):
    return [(message.channel, message.value) for message in messages if isinstance(message, Number)]


def expected(graph):
    return values(Run(graph, direct=True))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came"
        time.sleep(0.01)
    return found


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(*pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()


def kill_whole(pid):
    with suppress(psutil.NoSuchProcess):
        kill(pid, *(child.pid for child in psutil.Process(pid).children(recursive=True)))


def script(code, *words, folder):
    """A Python program in a process group of its own, which can import the toys. `folder` is its temporary folder."""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "TMPDIR": str(folder)}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-P", "-c", code, *words], env=env, text=True, **pipes, **OWN_GROUP)


def interrupt(process, number=signal.SIGINT):
    """Signal a process and its group, as a terminal does. Windows lets a program send only Ctrl-Break."""
    if sys.platform == "win32":
        process.send_signal(signal.CTRL_BREAK_EVENT)
    else:
        os.killpg(process.pid, number)
