"""The console of a running graph. It is a process of its own, at low priority, that only listens to the graph."""

import json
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
from wakeline.pipeline.graph import Graph

STATUS_S = 1.0
# Clips of a run that has no store of its own lie in the temporary folder, which may be memory.
SCRATCH_CLIPS_MB = 200


class Console:
    """Run `graph` within it, and `follow` the run. Nothing that the server or a browser does can hold the run up.

    Where the graph's store is not `kept` after the run, or it has none, the page warns that reviews will not last.
    """

    def __init__(self, graph: Graph, address: str | None = None, *, kept: bool = True) -> None:
        self._done = threading.Event()
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-")))
            self.graph, store, publish = watchable(graph, scratch)
            door = open_door(address)
            self.url = door.url
            with door.listener:
                descriptor = door.listener.fileno()
                self._server = subprocess.Popen(
                    [sys.executable, "-P", "-m", "wakeline.console.server"],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    pass_fds=[descriptor],
                    # Ctrl-C is for the run, which the page then shows draining.
                    process_group=0,
                )
            stack.enter_context(self._server)
            stack.callback(self._server.kill)
            folders = {"store": str(store), "scratch": str(scratch), "kept": kept and store == graph.store()}
            self._tell({"descriptor": descriptor, "token": door.token, "publish": publish, **folders})
            # A subscriber that comes late misses the start.
            if not (self._server.stdout and self._server.stdout.readline()):
                raise InputError("the console's server could not start")
            self._held = stack.pop_all()

    def follow(self, status: Callable[[], dict[str, Any]]) -> None:
        """Show the health that `status` gives. Call it once the workers have started."""

        def tell() -> None:
            while True:
                self._tell({"state": "running", "health": status()})
                if self._done.wait(STATUS_S):
                    return self._tell({"state": "ended", "health": status()})

        threading.Thread(target=tell, daemon=True).start()

    def mark_ended(self) -> None:
        """Show that the run is over."""
        self._done.set()

    def wait(self) -> None:
        """Block for as long as the server runs."""
        self._server.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._held.close()

    def _tell(self, fields: dict[str, Any]) -> None:
        assert self._server.stdin
        # The run goes on without a server that has died.
        with suppress(OSError, ValueError):
            self._server.stdin.write(json.dumps(fields).encode() + b"\n")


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
