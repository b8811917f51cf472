"""The node that records a graph's traffic, and the source that plays it."""

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import Field, FilePath

from wakeline.formats.audio import is_audio_name
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.identity import describe, fingerprint
from wakeline.pipeline.link import START
from wakeline.pipeline.messages import MARKS, Data, Gap, Message, Notice, Snapshot, Tick
from wakeline.pipeline.node import Settings, Source, Tap
from wakeline.pipeline.settings import suggest
from wakeline.pipeline.system.files import remove_unless_held
from wakeline.replay.recording import Key, Part, Writer, writing
from wakeline.replay.series import models_folder, numbered, series

# With a source's watermark each second, a power cut then loses under five.
_SYNC_S = 2.0
# Input stamped this near the present is live, and a later run goes on with its recording.
_PRESENT_S = 3600.0
# No file takes more of the cap than this, so that deleting the oldest never leaves less.
_LARGEST_SHARE = 0.5
# A feed's stamps say when its sound came. Sound that came this many times faster than real time is a recording.
_OUTRUNNING = 1.5


class RecorderSettings(Settings):
    path: Path
    """The first file. Later ones are numbered: `night.mcap`, `night.0002.mcap`."""
    minutes: float = Field(60.0, gt=0)
    """A new file begins at each multiple of this, in the time of the input."""
    gb: float = Field(20.0, gt=0)
    """Past this size in all, the oldest files are deleted."""


class RecorderState(Data):
    snapshots: dict[str, bytes] = field(default_factory=dict)
    ended: list[str] = field(default_factory=list)


class Recorder(Tap):
    """Writes all that its inputs send to MCAP files, each opening with the graph and the state of its nodes."""

    settings: RecorderSettings
    state: RecorderState

    def __init__(self, settings: RecorderSettings) -> None:
        super().__init__(settings)
        self.state = RecorderState()
        self._writer: Writer | None = None
        self._files = series(settings.path, certain=True)
        self._firsts: dict[str, tuple[float, float]] = {}
        """The event time and the stamp time of each topic's first data in this file."""
        self._described: dict[str, Any] = {}
        self._older_bytes = 0
        self._synced_s = time.monotonic()

    @classmethod
    def cut_s(cls, settings: RecorderSettings) -> float:
        return 60 * settings.minutes

    def step(self, message: Tick | Snapshot) -> Iterable[Message]:
        if isinstance(message, Snapshot):
            self.state.snapshots[message.sensor] = message.state
            return []
        writer = self._writer or self._take_up(message)
        if not writer or message.cut > writer.part.facts["cut"]:
            writer = self._begin(message, writer)
        elif not writer.holds(message) and self._is_full(writer, message):
            writer = self._begin(message, writer, after=writer.last)
        self._writer = writer
        if message.end and message.sensor not in self.state.ended:
            self.state.ended.append(message.sensor)
        if writer.holds(message):
            return []
        writer.add(message)
        if (event_time := _event_time(message)) is not None:
            self._firsts.setdefault(message.sensor, (event_time, message.time))
        # The clock decides only when bytes reach the disk, never which.
        if time.monotonic() - self._synced_s > _SYNC_S:
            self.flush()
        return list(self._keep_to_cap(writer, message))

    def flush(self) -> None:
        if self._writer:
            self._writer.sync()
        self._synced_s = time.monotonic()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    @property
    def _cap_bytes(self) -> float:
        return self.settings.gb * 1e9

    def _is_full(self, writer: Writer, tick: Tick) -> bool:
        """Whether a file ends before the next cut: by its size, or by the time of input that outruns its stamps."""
        if writer.last == writer.part.after:  # it is empty
            return False
        if writer.size > _LARGEST_SHARE * self._cap_bytes:
            return True
        if (event_time := _event_time(tick)) is None or tick.sensor not in self._firsts:
            return False
        (first_event, first_stamp), cut_s = self._firsts[tick.sensor], self.cut_s(self.settings)
        outruns = event_time - first_event > _OUTRUNNING * (tick.time - first_stamp)
        return outruns and event_time // cut_s > first_event // cut_s

    def _take_up(self, tick: Tick) -> Writer | None:
        """The last file, where this run wrote it before a restart."""
        if self.settings.path.exists():
            Part.open(self.settings.path)  # refuses a name that something else has
        if not self._files:
            return None
        last = Part.open(self._files[max(self._files)])
        ours = last.facts["run"].partition(" ")[0] == tick.run.partition(" ")[0]
        if ours and (last.facts["run"] == tick.run or tick.cut < last.facts["cut"]):
            self._older_bytes = sum(path.stat().st_size for path in self._files.values() if path != last.path)
            return Writer(last)
        if not ours and abs(time.time() - tick.time) > _PRESENT_S:
            raise InputError(f"{self.settings.path}: there is a recording of this name already. Name another")
        return None

    def _begin(self, tick: Tick, last: Writer | None, after: Key | None = None) -> Writer:
        """The next file. One that begins `after` a tick, between two cuts, gets no states: they are the last cut's."""
        self.close()
        graph: Graph = self.graph
        own = next(spec for spec in graph.nodes.values() if issubclass(spec.cls, Tap))
        # A model's file may be replaced while the nodes go on with the one that they loaded.
        self._described = self._described or _describe_and_keep_models(graph, self.settings.path)
        facts = self._described | {
            "run": tick.run,
            "cut": tick.cut,
            "start": tick.time,
            "follows": last.part.facts["start"] if last else None,
            "after": after,
            "topics": list(own.inputs),
            "ended": self.state.ended,
            "fingerprints": {name: fingerprint(spec) for name, spec in graph.nodes.items()},
        }
        self._files, self._firsts = series(self.settings.path, certain=True), {}
        self._older_bytes = sum(path.stat().st_size for path in self._files.values())
        numbers = count(max(self._files, default=0) + 1)
        number = next(each for each in numbers if not numbered(self.settings.path, each).exists())
        self._files[number] = numbered(self.settings.path, number)
        return Writer.create(self._files[number], facts | {"number": number}, {} if after else self.state.snapshots)

    def _keep_to_cap(self, writer: Writer, tick: Tick) -> Iterator[Notice]:
        while self._older_bytes + writer.size > self._cap_bytes and len(self._files) > 1:
            number, oldest = min(self._files.items())
            size = oldest.stat().st_size if oldest.exists() else 0
            if not remove_unless_held(oldest):
                break
            del self._files[number]
            self._older_bytes -= size
            if size:
                text = f"deleted, to keep the recording within {self.settings.gb:g} GB"
                yield Notice(time=tick.time, sensor="", level="info", place=str(oldest), text=text)


def _event_time(tick: Tick) -> float | None:
    return next((message.time for message in tick.messages if not isinstance(message, MARKS)), None)


class RecordingSettings(Settings):
    paths: list[FilePath] = Field(min_length=1)
    """The files of one recording, in order."""
    topic: str
    """The recorded node whose messages to play."""


class RecordingState(Data):
    file: int = 0
    offset: int = 0
    played: int = 0
    """The ticks of the chunk at `offset` that have been played."""
    sensors: dict[str, float] = field(default_factory=dict)
    """The time of each sensor's last message."""


class Recording(Source):
    """Plays what one node sent, with the stamps that it had, so that all inputs merge as they did."""

    settings: RecordingSettings
    state: RecordingState
    emits = (Message,)

    def __init__(self, settings: RecordingSettings) -> None:
        super().__init__(settings)
        self.state = RecordingState()

    def read(self) -> Iterator[Message]:
        state, paths, topic = self.state, self.settings.paths, self.settings.topic
        sizes = [path.stat().st_size for path in paths]
        while state.file < len(paths):
            part = Part.open(paths[state.file])
            if topic not in part.facts["topics"]:
                raise InputError(f"{part.path}: it has no topic {topic}. {suggest(topic, part.facts['topics'])}")
            for offset, ticks in part.chunks(state.offset, topic):
                state.played, state.offset = state.played if offset == state.offset else 0, offset
                self.progress = (sum(sizes[: state.file]) + offset, sum(sizes))
                for tick in ([self._damage(part)] if ticks is None else ticks)[state.played :]:
                    state.played += 1
                    if ticks:
                        state.sensors |= {m.sensor: m.time for m in tick.messages if type(m) is not Notice}
                    yield tick
            state.file, state.offset, state.played = state.file + 1, 0, 0

    def _damage(self, part: Part) -> Tick:
        text = f"what it holds of {self.settings.topic} at byte {self.state.offset} is damaged, and is left out"
        messages: list[Message] = [Gap(time=t, sensor=name, cause="damage") for name, t in self.state.sensors.items()]
        messages.append(Notice(time=0.0, sensor="", level="error", place=str(part.path), text=text))
        return Tick(time=START[0], sensor=self.settings.topic, stamp=START, messages=messages)


def _describe_and_keep_models(graph: Graph, base: Path) -> dict[str, Any]:
    """The graph's description. Each model is copied, once, into a folder beside the recording."""
    described: dict[str, Any] = describe(graph) | {"models_folder": models_folder(base)}
    for key, digest in described["models"].items():
        node, _, setting = key.partition(".")
        kept = base.with_name(described["models_folder"]) / digest
        if not kept.exists():
            with writing(kept.parent):
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(getattr(graph.nodes[node].settings, setting), kept.with_suffix(".part")).replace(kept)
    return described


def with_recorder(
    graph: Graph, path: Path, nodes: Sequence[str] | None = None, minutes: float = 60.0, gb: float = 20.0
) -> Graph:
    """`graph` with a node that records what `nodes` send; by default, its sources."""
    if graph.hosts:
        raise InputError(f'{graph.name}: on several hosts, record with a node of kind "recorder" in the graph file')
    if "recorder" in graph.nodes:
        raise InputError(f"{graph.name}: it has a node called recorder already")
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file, such as {path / 'night.mcap'}")
    if is_audio_name(path.name):
        raise InputError(f"{path}: a recording is an MCAP file, and no audio file. Name it {path.stem}.mcap")
    tables = graph.tables()
    inputs = list(nodes or (name for name, spec in graph.nodes.items() if not spec.inputs))
    tables["nodes"]["recorder"] = {"inputs": inputs, "path": path.absolute(), "minutes": minutes, "gb": gb}
    return Graph(tables, graph.folder, name=graph.name)
