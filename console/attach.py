"""The console of a running graph. It is a process of its own, at low priority, that only listens to the graph."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from wakeline.console.door import open_door
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.forks import cause_of_death
from wakeline.pipeline.graph import Graph

LOOK_S = 1.0
# Clips of a run that has no store of its own lie in the temporary folder, which may be memory.
SCRATCH_CLIPS_MB = 200


class Console:
    """Run `graph` within it. Nothing that the server or a browser does can hold the run up.

    Where the graph's store is not `kept` after the run, or it has none, the page warns that reviews will not last.
    """

    def __init__(self, graph: Graph, address: str | None = None, *, kept: bool = True) -> None:
        self._closed, self._changing = threading.Event(), threading.Lock()
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-")))
            self.graph, store, publish = watchable(graph, scratch)
            door = open_door(address)
            self.url = door.url
            # It stays open here, so that a server that is started again has the same port.
            self._descriptor = stack.enter_context(door.listener).fileno()
            folders = {"store": str(store), "scratch": str(scratch), "kept": kept and store == graph.store()}
            run = {"pid": os.getpid(), "publish": publish}
            self._orders = {"descriptor": self._descriptor, "token": door.token, **run, **folders}
            self._start()
            stack.callback(self._stop)
            # A subscriber that comes late misses the start.
            if not (self._server.stdout and self._server.stdout.readline()):
                raise InputError("the console's server could not start")
            self._held = stack.pop_all()

    def keep_up(self, tell: Callable[[str], None]) -> None:
        """Start the server again whenever it dies, and `tell` why. Call it once the run's workers have been forked."""

        def watch() -> None:
            while not self._closed.wait(LOOK_S):
                with self._changing:
                    if self._closed.is_set() or (status := self._server.poll()) is None:
                        continue
                    self._stop()
                    self._start()
                tell(f"its server {cause_of_death(status)}, and is started again")

        threading.Thread(target=watch, daemon=True).start()

    def wait(self) -> None:
        """Block until the console is closed, or a signal interrupts."""
        self._closed.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        with self._changing:
            self._held.close()

    def _start(self) -> None:
        self._server = subprocess.Popen(
            [sys.executable, "-P", "-m", "wakeline.console.server"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._descriptor],
            # Ctrl-C is for the run, which the page then shows draining.
            process_group=0,
        )
        assert self._server.stdin
        with suppress(BrokenPipeError):  # it has died already, which is seen next
            self._server.stdin.write(json.dumps(self._orders).encode() + b"\n")

    def _stop(self) -> None:
        with self._server:
            self._server.kill()


def watchable(graph: Graph, scratch: Path) -> tuple[Graph, Path, str]:
    """`graph` with all that the console shows switched on, its store, and the address on which it publishes."""
    tables = graph.tables()
    nodes = tables["nodes"]
    name = next((name for name, spec in graph.nodes.items() if spec.kind == "fusion"), None)
    if name is None:
        raise InputError(f"{graph.name}: the console shows what a fusion node gathers, and this graph has none")
    sink = nodes[name]
    for table in nodes.values():
        if table["kind"] == "tracker":
            table["spectra"] = True
    sink["publish"] = sink.get("publish") or f"ipc://{scratch}/watch"
    if not sink.get("out"):
        sink["out"] = scratch / "store"
        _add_clips(graph, nodes, sink)
    return Graph(tables, graph.folder, name=graph.name), sink["out"], sink["publish"]


def _add_clips(graph: Graph, nodes: dict[str, Any], sink: dict[str, Any]) -> None:
    """Put a `clips` node after the last stage that passages go through, where the graph has one source of sound."""
    specs = graph.nodes.values()
    sources = [spec for spec in specs if Audio in spec.cls.emits]
    stages = [spec.name for spec in specs if Passage in spec.cls.emits and spec.name in sink["inputs"]]
    taken = any("clips" in (spec.name, spec.kind) for spec in specs)
    if len(sources) == 1 and stages and not taken and not graph.hosts:
        nodes["clips"] = {
            "kind": "clips",
            "inputs": [sources[0].name, stages[-1]],
            # Sound is bulky, so it stays in its source's process.
            "process": sources[0].process,
            "folder": sink["out"] / "clips",
            "disk_mb": SCRATCH_CLIPS_MB,
        }
        sink["inputs"].insert(0, "clips")
