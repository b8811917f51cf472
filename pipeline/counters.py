"""A run's counts, in a file that its processes map. They outlive a worker, and `wakeline status` reads them."""

import json
import mmap
import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeline.pipeline.graph import Graph
from wakeline.pipeline.plan import CALLER, Plan

# A part's row. BUSY is the number of the message that its node is stepping through, or 0. SILENT is the seconds
# since another host last answered, and HEARD the time at which a live source last sent more than a mark.
# DATA counts the messages, watermarks aside, that a node has taken or a source has sent.
BEAT, BUSY, PHASE, PID, RESTARTS, POSITION, DONE, TOTAL = range(8)
RECEIVED, EMITTED, SHED, REFUSED, QUEUE, RATE, SILENT, HEARD, ENDED, DATA = range(8, 18)
_PART_SLOTS = 24  # three cache lines
# A link's row.
SENT, DELIVERED, DROPPED = range(3)
_LINK_SLOTS = 8
# The run's own row.
STOP, WATCHED = range(2)
STARTING, RUNNING, FINISHED, RESTARTING = range(4)
_PHASES = ("starting", "running", "finished", "restarting")
# A run is unhealthy when its supervisor, or the far end of a link between hosts, has been silent this long.
_SILENCE_S = 10.0
# A rate is the mean of this many seconds, since many nodes get a message only every few.
_RATE_S = 10

SHAPE, VALUES = "shape.json", "counters"

Row = Any
"""A memoryview of floats."""


class Counters:
    """The rows of the run in `folder`. Its `shape` names its parts and links."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.shape: dict[str, Any] = json.loads((folder / SHAPE).read_bytes())
        with (folder / VALUES).open("r+b") as file:
            self._lay_out(mmap.mmap(file.fileno(), 0))
        self._counts = deque([(time.monotonic(), dict.fromkeys(self.parts, 0.0))], _RATE_S + 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Counters, (self._folder,)

    @classmethod
    def create(cls, plan: Plan, declared: Graph, folder: Path, checkpoints: Path | None) -> "Counters":
        """New counters, in the run's private `folder`."""
        store = plan.graph.store(plan.host)
        shape: dict[str, Any] = _shape(plan) | {
            "graph": declared.name,
            "file": str((declared.folder / Path(declared.name).name).resolve()),
            "checkpoints": checkpoints and str(checkpoints.resolve()),
            "store": store and str(store.resolve()),
        }
        path = folder / VALUES
        path.write_bytes(bytes(8 * (_PART_SLOTS * (len(shape["nodes"]) + 2) + _LINK_SLOTS * len(shape["links"]))))
        (folder / SHAPE).write_bytes(json.dumps(shape).encode())
        counters = cls(folder)
        counters.run[WATCHED] = time.time()
        return counters

    def let_go(self) -> None:
        """Go on with a copy of the figures, since Windows removes no file that is mapped."""
        rows = [self.run, *self.parts.values(), *self.links.values()]
        self._lay_out(bytearray().join(rows))
        for row in rows:
            row.release()

    def measure(self) -> None:
        """Renew the rates, if a second has passed. The process that watches the workers calls this."""
        now = time.monotonic()
        if now - self._counts[-1][0] >= 1:
            self._counts.append((now, {name: row[DATA] for name, row in self.parts.items()}))
            then, earlier = self._counts[0]
            for name, row in self.parts.items():
                row[RATE] = max(0.0, row[DATA] - earlier[name]) / (now - then)
            self.run[WATCHED] = time.time()

    def progress(self) -> tuple[float, float]:
        """How much the sources have done, and of how much."""
        return sum(row[DONE] for row in self.parts.values()), sum(row[TOTAL] for row in self.parts.values())

    def status(self) -> dict[str, Any]:
        """The graph's shape with each node's and each link's figures, as plain JSON values."""
        with suppress(ValueError):  # another thread has let go of the rows meanwhile
            return self._status()
        return self._status()

    def _lay_out(self, memory: mmap.mmap | bytearray) -> None:
        values = memoryview(memory).cast("d")
        names = [CALLER, *(part["name"] for part in self.shape["nodes"])]
        self.run: Row = values[:_PART_SLOTS]
        self.parts: dict[str, Row] = {name: values[_PART_SLOTS * n :][:_PART_SLOTS] for n, name in enumerate(names, 1)}
        values = values[_PART_SLOTS * (len(names) + 1) :]
        self.links: dict[str, Row] = {
            link["name"]: values[_LINK_SLOTS * n :][:_LINK_SLOTS] for n, link in enumerate(self.shape["links"])
        }

    def _status(self) -> dict[str, Any]:
        links = [
            link | {"sent": int(row[SENT]), "delivered": int(row[DELIVERED]), "dropped": int(row[DROPPED])}
            for link, row in zip(self.shape["links"], self.links.values(), strict=True)
        ]
        nodes = [self._node(part, links) for part in self.shape["nodes"]]
        watched = time.time() - self.run[WATCHED] < _SILENCE_S
        healthy = watched and all(node["state"] in ("running", "finished") for node in nodes)
        links = [link for link in links if link["to"] != CALLER]
        return self.shape | {"healthy": healthy, "nodes": nodes, "links": links}

    def _node(self, part: dict[str, Any], links: list[dict[str, Any]]) -> dict[str, Any]:
        row = self.parts[part["name"]]
        sources = [self.parts[name] for name in part["sources"] if name in self.parts]
        ahead = min(
            (source[POSITION] for source in sources if source[PHASE] == RUNNING and not source[ENDED]),
            default=row[POSITION],
        )
        inputs = [link for link in links if link["to"] == part["name"]]
        waiting = sum(max(0, link["sent"] - link["delivered"] - link["dropped"]) for link in inputs)
        return part | {
            "state": "cut off" if row[SILENT] > _SILENCE_S else _PHASES[int(row[PHASE])],
            "pid": int(row[PID]) or None,
            "received": int(row[RECEIVED]),
            "emitted": int(row[EMITTED]),
            "rate": round(row[RATE], 2),
            "lag_s": round(max(0.0, ahead - row[POSITION]), 3) if row[RECEIVED] else 0.0,
            "quiet_s": round(max(0.0, time.time() - row[HEARD]), 1) if row[HEARD] else None,
            "queue": max(waiting, int(row[QUEUE])),
            "dropped": int(row[SHED]) + sum(link["dropped"] for link in inputs),
            "refused": int(row[REFUSED]),
            "restarts": int(row[RESTARTS]),
        }


def _shape(plan: Plan) -> dict[str, Any]:
    here = {part.name for part in plan.here}
    nodes = [
        {
            "name": part.name,
            "kind": part.spec.kind,
            "process": part.process,
            "inputs": [edge.producer.name for edge in plan.edges if edge.consumer is part and not edge.snapshots],
            "sources": [name for name in plan.sources if name in plan.upstream[part.spec.name]],
        }
        for part in plan.here
    ]
    links = [
        {"name": edge.name, "from": edge.producer.name, "to": edge.consumer.name if edge.consumer else CALLER}
        for edge in plan.edges
        if edge.producer.name in here or (edge.consumer and edge.consumer.name in here)
    ]
    run = {"host": plan.host, "pid": os.getpid(), "started": time.time()}
    return run | {"nodes": nodes, "links": links}
