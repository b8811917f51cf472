"""The nodes that stand in for the source, `demon` and `levels` in an archive job."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from pydantic import Field, InstanceOf

from wakeline.jobs.archive.tasks import Output, Portion, run_task, split
from wakeline.nodes.messages.acoustic import Envelope
from wakeline.nodes.messages.levels import Powers
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Record
from wakeline.pipeline.node import Node, Settings, Source

# About four tasks' output, which keeps the tracker busy. Only where readers take turns does one gain by more.
LONE_READER_BYTES = 8 << 20


@dataclass
class Work:
    """What a job has to do. Workers have it from the process that they were forked from."""

    portions: list[Portion]
    notices: list[Notice] = field(default_factory=list)
    last_pieces: frozenset[str] = frozenset()
    """Those that count as done only when the job ends, since later nodes hold results of theirs until then."""


class TaskOutput(Message):
    """Part of a task's output. Its `time` is the task's number, so that the runtime merges readers in order."""

    messages: list[Message]
    last: bool


class DealtEnvelope(Envelope):
    """An envelope that goes to the tracker's shards by its stream as well as by its channel."""

    turn: int

    def share(self, shard: int, shards: int) -> Message | None:
        return self if (self.channel + self.turn) % shards == shard else None


class ReaderSettings(Settings):
    work: InstanceOf[Work] = Field(exclude=True)
    reader: int = 0
    readers: int = 1
    cluster: str | None = None


class Reader(Source):
    """Does every `readers`th task, here or on a cluster."""

    emits = (TaskOutput, Notice)
    preload = ("wakeline.nodes.demon.stream", "wakeline.nodes.levels.meter", "wakeline.numerics.jit")
    settings: ReaderSettings
    state: tuple[int, int, int]
    """The notices sent, the task under way, and the messages sent of it."""

    def __init__(self, settings: ReaderSettings) -> None:
        super().__init__(settings)
        self.state = 0, settings.reader, 0
        if settings.readers == 1:
            self.retain_bytes = LONE_READER_BYTES

    def read(self) -> Iterator[Message]:
        work, readers = self.settings.work, self.settings.readers
        told, number, sent = self.state
        for notice in work.notices[told:] if self.settings.reader == 0 else ():
            told += 1
            self.state = told, number, sent
            yield notice
        lengths_s = [sum(span.sound_s for span in task) for task in split(work.portions)][
            self.settings.reader :: readers
        ]
        done_s, total_s = sum(lengths_s[: number // readers]), sum(lengths_s)
        tasks = islice(split(work.portions), number, None, readers)
        outputs: Iterator[Iterator[Output]] = map(run_task, tasks)
        if self.settings.cluster:
            from wakeline.jobs.archive.cluster import run_on_cluster

            outputs = run_on_cluster(tasks, self.settings.cluster)
        for output in outputs:
            until_s = done_s + lengths_s[number // readers]
            for messages, last in islice(output, sent, None):
                sent += 1
                done_s = min(until_s, done_s + sum(it.duration_s for it in messages if isinstance(it, Envelope)))
                self.state, self.progress = (told, number, sent), (done_s, total_s)
                yield TaskOutput(time=float(number), sensor="", messages=messages, last=last)
            number, sent, done_s = number + readers, 0, until_s


class AssemblerSettings(Settings):
    work: InstanceOf[Work] = Field(exclude=True)


class AssemblerState(Data):
    task: float = -1.0
    ended: bool = True
    """Whether that task's last output has come."""
    turn: int = 0
    held: list[Record] = field(default_factory=list)


class Assembler(Node):
    """Hands on the readers' messages, in the order of a serial run."""

    accepts = (TaskOutput,)
    emits = (Envelope, Powers, Gap, Record, Notice)
    settings: AssemblerSettings
    state: AssemblerState

    def __init__(self, settings: AssemblerSettings) -> None:
        super().__init__(settings)
        self.state = AssemblerState()

    def step(self, message: TaskOutput) -> Iterator[Message]:
        state, last_pieces = self.state, self.settings.work.last_pieces
        # Told to stop, readers do so at different tasks. What lies past the first hole is left for the next run.
        if message.time != state.task + state.ended:
            return
        state.task, state.ended = message.time, message.last
        for each in message.messages:
            if isinstance(each, Envelope):
                yield DealtEnvelope(**vars(each), turn=state.turn)
            elif isinstance(each, Record) and each.fields["state"] == "ended" and each.fields["id"] in last_pieces:
                state.held.append(each)
            else:
                state.turn += isinstance(each, Gap) and each.cause == "end"
                yield each

    def finish(self) -> list[Record]:
        return self.state.held
