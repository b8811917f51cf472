"""The node contract: settings, state, and a step from messages to messages."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from wakeline.pipeline.messages import Message

# A job begins a node part way through a stream only at a multiple of this from the stream's start. Every window and
# every rhythm of a node that has a `memory_s` should divide it.
CUT_GRID_S = 120


class Settings(BaseModel):
    """A node's settings. A field and its docstring give the constructor, the TOML key and the reference page.

    A relative `Path` in a graph file is taken from that file's folder. Use `FilePath` for a file that must exist.

    Example:
        >>> class ClippingSettings(Settings):
        ...     level: float = 0.99
        >>> ClippingSettings(level="0.9").level
        0.9
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Node:
    """One stage of a graph. It sees no socket and no wall clock, so its output follows from its input alone.

    A subclass annotates `settings` with its own `Settings` class. Its module must be quick to import, since checking
    a graph imports it: Numba, scikit-learn and torch are imported in `__init__`, which runs in the worker.

    Example:
        >>> from wakeline import Record
        >>> class Count(Node):
        ...     accepts, emits, state = (Record,), (Record,), 0
        ...     def step(self, record):
        ...         self.state += 1
        ...         yield Record(time=record.time, sensor=record.sensor, fields={"type": "count", "n": self.state})
        >>> [it.fields for it in Count(Settings()).step(Record(time=0.0, sensor="pier", fields={"type": "any"}))]
        [{'type': 'count', 'n': 1}]
    """

    accepts: ClassVar[tuple[type[Message], ...]] = ()
    """An edge delivers these types and passes over the rest."""
    emits: ClassVar[tuple[type[Message], ...]] = ()
    by_channel: ClassVar[bool] = False
    """Whether it treats each channel by itself, so that a graph may give it `shards`."""
    in_order: ClassVar[bool] = False
    """Whether a job must run it once and in order, whatever its `memory_s`: it writes files, or joins sensors."""
    preload: ClassVar[tuple[str, ...]] = ()
    """Slow modules that `__init__` imports. One that several workers name is imported once, before they fork."""
    incidental: ClassVar[tuple[str, ...]] = ("updates", "publish")
    """Settings that bear on neither its state nor its results, and so may change from one run to the next."""
    retain_bytes: int = 16 << 20
    """When one of its links keeps this much for resending it asks for a checkpoint, and at twice as much it waits."""
    lasting: bool = False
    """Whether its last state passes to the next run that has the same checkpoint folder, even after a clean end."""
    settings: Settings
    state: Any = None
    """All that the node remembers between steps, of the kinds that `Data` fields hold.

    The runtime saves it between steps, and after a restart assigns it to a newly made node before the first step.
    """

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def step(self, message: Any) -> Iterable[Message]:
        """The output that one message causes. The message and its arrays, which may be read-only, stay unchanged."""
        raise NotImplementedError

    def finish(self) -> Iterable[Message]:
        """The output still owed once every input has ended."""
        return ()

    @classmethod
    def memory_s(cls, settings: Any) -> float | None:
        """How much of a sensor's latest input, gaps left out, its future output depends on while it is `at_rest`.

        This is a promise that a job splits and resumes by: two such nodes that have had the same input for this long,
        and are both at rest, send the same from then on. Count what it has gathered and not yet sent. None is no
        promise, and the node then runs in order, from checkpoints.
        """
        return None if cls.at_rest is Node.at_rest else 0.0

    def at_rest(self) -> bool:
        """False while something older than `memory_s` bears on its future output, such as a vessel that it follows.

        A job asks between steps, so the answer must be quick.
        """
        return True

    def follow(self, state: Any) -> None:
        """A run that starts afresh gives it the last state saved under its name, perhaps by another kind of node."""

    def flush(self) -> None:
        """Make durable what it has written to files of its own. The runtime calls this before it saves `state`."""

    def close(self) -> None:
        """Release files and devices."""


class Source(Node):
    """A node with no input. Only sources read the clock.

    Example:
        >>> from wakeline import Graph, Record, Run
        >>> class Seconds(Source):
        ...     emits, state = (Record,), 0
        ...     def read(self):
        ...         while self.state < 3:
        ...             self.state += 1
        ...             yield Record(time=self.state, sensor="clock", fields={"type": "second"})
        >>> [it.time for it in Run(Graph({"nodes": {"clock": {"kind": Seconds}}}), direct=True)]
        [1, 2, 3]
    """

    live: bool = False
    """Whether what it reads cannot wait. Such a source drops past its own bounded buffer, and says so with a `Gap`."""
    scratch: Path | None = None
    """A name for files that outlast its worker but not the run. The runtime sets it before `read`."""
    progress: tuple[float, float] | None = None
    """How much is done, and of how much, in any one unit, where that is known."""

    @property
    def repeats(self) -> bool:
        """Whether `read`, from a saved state, yields the same messages again, as from a file and not from a pipe.

        The messages of a source that does not are merged with those of others by the time at which they came. When
        it starts from a saved state, it first yields a `Gap`, unless it can `recall` all that it had sent.
        """
        return not self.live

    def read(self) -> Iterator[Message]:
        """Messages from where `state` says it stood. `state` already covers each message when it is yielded.

        The runtime may stop asking at any yield, and then calls `finish`. A source with nothing to say yields a
        `Watermark` at least once a second.
        """
        raise NotImplementedError

    def note(self, message: Message) -> Any:
        """For a live source that can make this message again, the little that `recall` needs. Otherwise None.

        The runtime saves the note and the state before it sends the message.
        """
        return None

    def recall(self, note: Any) -> Message:
        """After a restart, the message of a note. `state` is as it was when that message had been yielded."""
        raise NotImplementedError


class Sink(Node):
    """A node that writes to a store of its own, and commits its results and its position together.

    Example:
        >>> from wakeline import Graph, Record, Run
        >>> store = {"files": [], "checkpoint": None}
        >>> class Files(Sink):
        ...     accepts, pending = (Record,), ()
        ...     def step(self, record):
        ...         self.pending += (Path(record.fields["path"]).name,)
        ...         return []
        ...     def commit(self, checkpoint):
        ...         store.update(files=[*store["files"], *self.pending], checkpoint=checkpoint)
        ...         self.pending = ()
        ...     def committed(self):
        ...         return store["checkpoint"]
        >>> nodes = {"audio": {"paths": ["recording.flac"]}, "files": {"kind": Files, "inputs": ["audio"]}}
        >>> list(Run(Graph({"nodes": nodes}), direct=True)), store["files"]
        ([], ['recording.flac'])
    """

    in_order = True
    is_new: Callable[[Message], bool] = staticmethod(lambda result: True)
    """Whether to write and send a result. A job that reads input again, to fill the nodes' memory, replaces this."""

    def begin(self, *, carried_on: bool) -> None:
        """A run starts, afresh or `carried_on` from its checkpoints. It is not called when only a worker restarts."""

    def commit(self, checkpoint: bytes) -> None:
        """Make all that was written so far durable, in one transaction with the runtime's opaque `checkpoint`."""
        raise NotImplementedError

    def committed(self) -> bytes | None:
        """The checkpoint of the last commit, or None where there was none."""
        raise NotImplementedError


class Tap(Node):
    """A node that sees traffic as the runtime does: its `step` gets a `Tick` for each input at each stamp.

    Each node downstream of its inputs also sends it a `Snapshot`, at each multiple of `cut_s` if its state may have
    changed. So a tap holds all that is needed to play the graph again from there.
    """

    accepts = (Message,)
    graph: Any = None
    """The `Graph` that it is in, which the runtime sets before the first step."""

    @classmethod
    def cut_s(cls, settings: Any) -> float:
        """The stamp time between snapshots."""
        raise NotImplementedError
