"""The console of a running graph. It is a process of its own, at low priority, that only listens to the graph."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

from wakeline.console.door import open_door
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.system.files import scratch_folder
from wakeline.pipeline.system.processes import GONE, Child, Line, cause_of_death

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
            scratch = stack.enter_context(scratch_folder("page"))
            self.graph, store, publish = watchable(graph, scratch)
            door = open_door(address)
            self.url = door.url
            # It stays open here, so that a server that is started again has the same port.
            self._listener = stack.enter_context(door.listener)
            folders = {"store": store, "scratch": scratch, "kept": kept and store == graph.store()}
            run = {"pid": os.getpid(), "publish": publish}
            self._orders = {"token": door.token, **run, **folders}
            self._start()
            stack.callback(lambda: self._server.end())
            # A subscriber that comes late misses the start.
            try:
                self._server.listen()
            except GONE:
                raise InputError("the console's server could not start") from None
            self._held = stack.pop_all()

    def keep_up(self, tell: Callable[[str], None]) -> None:
        """Start the server again whenever it dies, and `tell` why. Call it once the run's workers have started."""

        def watch() -> None:
            while not self._closed.wait(LOOK_S):
                with self._changing:
                    if self._closed.is_set() or self._server.alive:
                        continue
                    status = self._server.end()
                    self._start()
                tell(f"its server {cause_of_death(status)}, and is started again")

        threading.Thread(target=watch, daemon=True).start()

    def wait(self) -> None:
        """Block until the console is closed, or a signal interrupts."""
        while not self._closed.wait(LOOK_S / 5):  # on Windows no signal ends a wait
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        with self._changing:
            self._held.close()

    def _start(self) -> None:
        # Fresh, since a restart would otherwise fork from a thread.
        self._server = Child("console", partial(_serve, self._orders), self._listener, fresh=True)


def _serve(orders: dict[str, Any], run: Line, listener: socket.socket) -> int:
    """Only the server's own process imports the server."""
    from wakeline.console.server import serve_run

    serve_run(run, listener, **orders)
    return 0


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
