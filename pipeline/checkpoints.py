"""The folder of a run's checkpoints: a file a node, and `run.json`, which says whether the last run ended."""

import json
import os
import threading
import time
import zlib
from pathlib import Path
from typing import Any

from wakeline.pipeline.codec import DecodeError, loads
from wakeline.pipeline.disk import take_lock, write_whole
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.identity import fingerprint, model_hashes, suits
from wakeline.pipeline.messages import Notice
from wakeline.pipeline.system.files import patiently

FORMAT = 1
# Only messages since the last checkpoint come again, so only the last few restarts matter.
_RESTARTS = 64


class Checkpoints:
    """A `durable` folder outlives the run and a power cut. Any other only serves workers that restart."""

    def __init__(self, folder: Path, *, durable: bool) -> None:
        self.folder, self.durable = folder, durable
        self.run = os.urandom(8).hex()
        self.restarts: list[float] = []
        """When this run was carried on, after it was cut short."""
        self._lock: int | None = None
        self._facts: dict[str, Any] = {}

    def begin(self, graph: Graph) -> list[Notice]:
        """Lock the folder, and carry on the last run if it was cut short. Returns what the user should know."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = self._locked(self.folder / "lock")
        for path in self.folder.glob("worker-*.lock"):  # those of a killed run may have yet to go
            os.close(self._locked(path))
        shape = {name: [fingerprint(spec), *spec.inputs] for name, spec in graph.nodes.items()}
        self._facts = {"format": FORMAT, "run": self.run, "shape": shape, "models": model_hashes(graph), "ended": False}
        self._facts["restarts"] = []
        last, lines = self._last_run(), []
        for name, stored in last["shape"].items() if last else ():
            if name in shape and suits(graph.nodes[name], stored[0]):  # an earlier release may have written it
                stored[0] = shape[name][0]
        if last and not last["ended"]:
            if changed := _changed(last["shape"], shape):
                lines.append(f"the last run was cut short, but this one starts afresh: {changed} changed")
            else:
                self.run, self.restarts = last["run"], [*last["restarts"][-_RESTARTS:], time.time()]
                self._facts |= {"run": self.run, "restarts": self.restarts}
                lines.append("the last run was cut short; carrying on from its checkpoints")
        elif last and (changed := _changed(last["shape"], shape)):
            lines.append(f"the settings of {changed} changed since the last run. Stored results stay as they are")
        if last and (changed := _changed(last["models"], self._facts["models"])):
            lines.append(f"{changed} changed since the last run")
        self._write("run.json", json.dumps(self._facts).encode())
        return [Notice(time=time.time(), sensor="", level="info", place=str(self.folder), text=line) for line in lines]

    def enter(self, process: str) -> None:
        """For a worker: keep the next run out of the folder for as long as this process lives."""
        if self.durable:
            self._locked(self.folder / f"worker-{process}.lock")

    def end(self) -> None:
        """Note that every node has finished, so that the next run starts afresh."""
        if self._facts:
            self._write("run.json", json.dumps(self._facts | {"ended": True}).encode())

    def close(self) -> None:
        """Give up the lock."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def save(self, name: str, checkpoint: bytes) -> None:
        """Replace a node's checkpoint, whole or not at all."""
        path, spare = self._paths(name)
        # ext4 sends a file that is renamed over another to the disk first, which would stall every link for
        # milliseconds. So where the disk is not needed, the last checkpoint steps aside.
        if not self.durable and path.exists():
            patiently(lambda: path.replace(spare))
        self._write(path.name, checkpoint, zlib.crc32(checkpoint).to_bytes(4))
        patiently(lambda: spare.unlink(missing_ok=True))

    def load(self, name: str) -> dict[str, Any] | None:
        """A node's last checkpoint, which may be of an earlier run."""
        if not (path := next(filter(Path.exists, self._paths(name)), None)):
            return None
        data = memoryview(path.read_bytes())
        fields = parse(data[:-4]) if zlib.crc32(data[:-4]).to_bytes(4) == data[-4:] else None
        if fields is None and (self.restarts or not self.durable):
            raise InputError(f"{path}: the checkpoint is damaged. Remove {self.folder} to start afresh")
        return fields

    def _locked(self, path: Path) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        if not take_lock(descriptor):
            os.close(descriptor)
            raise InputError(f"{self.folder}: in use by another run. Stop it, or name another folder")
        return descriptor

    def _paths(self, name: str) -> tuple[Path, Path]:
        return self.folder / f"{name}.checkpoint", self.folder / f"{name}.spare"

    def _last_run(self) -> dict[str, Any] | None:
        path = self.folder / "run.json"
        if not path.exists():
            return None
        try:
            facts = json.loads(path.read_bytes())
            if facts["format"] > FORMAT:
                raise InputError(f"{path}: checkpoint format {facts['format']} needs a newer Wakeline")
            return {key: facts[key] for key in self._facts}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}: damaged. Remove {self.folder} to start afresh") from None

    def _write(self, name: str, *pieces: bytes) -> None:
        try:
            write_whole(self.folder / name, pieces, durable=self.durable)
        except OSError as error:
            raise InputError(f"{self.folder}: a checkpoint cannot be written: {error.strerror}") from error


class Saving(threading.Thread):
    """Writes one checkpoint, while its node goes on: a disk may take long to say that it has it."""

    def __init__(self, store: Checkpoints, name: str, checkpoint: bytes) -> None:
        super().__init__(daemon=True, target=self._save, args=(store, name, checkpoint))
        self._error: Exception | None = None
        self.start()

    def finished(self) -> bool:
        """Whether the checkpoint is on the disk. Raises what writing it raised."""
        if self.is_alive():
            return False
        if self._error:
            raise self._error
        return True

    def _save(self, store: Checkpoints, name: str, checkpoint: bytes) -> None:
        try:
            store.save(name, checkpoint)
        except Exception as error:
            self._error = error


def parse(checkpoint: bytes | memoryview) -> dict[str, Any] | None:
    """The fields of a checkpoint, or None where it is none of the runtime's."""
    try:
        fields = loads(checkpoint)
    except DecodeError:
        return None
    return fields if isinstance(fields, dict) and "run" in fields else None


def _changed(old: dict[str, Any], new: dict[str, Any]) -> str:
    return ", ".join(sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name)))
