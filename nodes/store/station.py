"""The state of a station, from its store alone. Every view of the console, and `wakeline status`, show this one.

A run's nodes store their troubles as they do results. Its own process keeps the runtime's figures in a file beside the
database, so that they stay fresh while the writer is dead or the database is locked.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from wakeline.nodes.store.database import DATABASE
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.rows import Fields
from wakeline.pipeline.disk import take_lock, write_whole
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import CLOCKLESS_S, Notice

STATUS = "status.json"
BEAT_S = 2.0
# A run that has missed this many seconds of beats has died, or stands still.
LOST_S = 15.0
# On a live feed, a node that is this far behind hears vessels too late to be called live.
BEHIND_S = 60.0


class Heartbeat:
    """Within `with`, keeps the `status` of a run in its store's folder, and at the end says how it ended."""

    def __init__(self, folder: Path, status: Callable[[], Fields]) -> None:
        self._folder, self._status = folder, status
        self._done, self._held, self._locked = threading.Event(), ExitStack(), False
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def note(self, notice: Notice) -> None:
        """Store a notice of the runtime's own, such as a worker's death. The run goes on where that fails."""
        with suppress(InputError), Store(self._folder) as store:
            store.add_notice(notice)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._done.set()
        self._thread.join()
        with self._held:
            failed = isinstance(error, InputError)
            self._write({"state": "failed", "cause": str(error)} if failed else {"state": "ended"})
            if failed and self._locked:
                self.note(Notice(time=time.time(), sensor="", level="error", place="the run ended", text=str(error)))

    def _beat(self) -> None:
        self._write({"state": "running"})
        while not self._done.wait(BEAT_S):
            self._write({"state": "running"})

    def _write(self, fields: Fields) -> None:
        # The folder may have yet to be made. On a full disk the beats stop, and readers say so.
        with suppress(OSError):
            if self._locked or self._lock():
                beat = fields | {"time": time.time(), "run": self._status()}
                write_whole(self._folder / STATUS, [json.dumps(beat).encode()], durable=False)

    def _lock(self) -> bool:
        """A second run, which the writer is about to refuse, must not speak for the first."""
        with ExitStack() as stack:
            if take_lock(stack.enter_context((self._folder / "status.lock").open("a")).fileno()):
                self._held, self._locked = stack.pop_all(), True
        return self._locked


def station(folder: Path) -> Fields:
    """The `state` of the last run on a store, the figures of that `run`, and the `troubles` that hold now.

    The state is `none`, `running`, `ended`, `failed`, or `lost` where the run has died or stands still.
    """
    try:
        beat = json.loads((folder / STATUS).read_bytes())
        state, since, run = beat["state"], beat["time"], beat["run"]
    except (OSError, ValueError, LookupError, TypeError):
        return {"state": "none", "run": None, "troubles": []}
    if state == "running" and time.time() - since < LOST_S:
        run = with_troubles(run, folder)
        return {"state": state, "run": run, "troubles": run["troubles"]}
    if state == "ended":
        return {"state": state, "run": run, "troubles": []}
    if state == "failed":
        trouble = _trouble("failed", f"The run failed: {beat['cause']}", time=since)
    else:
        state, trouble = "lost", _trouble("lost", "The run has died, or stands still", time=since)
    return {"state": state, "run": run | {"healthy": False}, "troubles": [trouble]}


def with_troubles(run: Fields, folder: Path | None) -> Fields:
    """A living run's status with its `troubles`, those in its store included. With any, it is not `healthy`."""
    troubles = [*_of_nodes(run), *_of_sensors(folder)]
    quiet = any(trouble["kind"] == "quiet" for trouble in troubles)
    nodes = [
        node | {"state": "quiet"} if quiet and node["state"] == "running" and (node["quiet_s"] or 0) > BEAT_S else node
        for node in run["nodes"]
    ]
    return run | {"healthy": run["healthy"] and not troubles, "nodes": nodes, "troubles": troubles}


def _of_nodes(run: Fields) -> Iterator[Fields]:
    live = any(node["quiet_s"] is not None for node in run["nodes"])
    for node in run["nodes"]:
        if node["state"] in ("restarting", "cut off"):
            yield _trouble("node", f"{node['name']} is {node['state']}")
        elif live and node["state"] == "running" and node["lag_s"] > BEHIND_S:
            yield _trouble("behind", f"{node['name']} is {node['lag_s']:.0f} s behind its feed")


def _of_sensors(folder: Path | None) -> list[Fields]:
    if folder is None or not (folder / DATABASE).exists():
        return []
    try:
        with Store(folder) as store:
            stored = store.troubles()
    except InputError as error:
        return [_trouble("store", str(error))]
    return [_trouble(**one | {"text": _sentence(one)}) for one in stored]


def _sentence(trouble: Fields) -> str:
    channels = f", channel {', '.join(map(str, trouble['channels']))}" if trouble["channels"] else ""
    # The notice gave the length of the silence at that moment, which no longer holds.
    text = "nothing is arriving" if trouble["kind"] == "quiet" else trouble["text"]
    return f"{trouble['sensor']}{channels}: {text}"


def _trouble(kind: str, text: str, **known: object) -> Fields:
    """`lasted_s` is given for an outage. Other troubles may have a recording's times, which say nothing of now."""
    trouble: Fields = {"kind": kind, "text": text, "sensor": None, "channels": [], "time": None, **known}
    outage = kind in ("quiet", "failed", "lost") and trouble["time"] > CLOCKLESS_S
    return trouble | {"lasted_s": round(max(0.0, time.time() - trouble["time"])) if outage else None}
