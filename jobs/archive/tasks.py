"""An archive's streams, cut into the tasks of a split run."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from wakeline.nodes.ingest.play import play
from wakeline.nodes.ingest.streams import Stream, part
from wakeline.pipeline.messages import Data, Message, Notice, Record
from wakeline.pipeline.node import CUT_GRID_S
from wakeline.pipeline.split.work import Task

# The length of a task whose nodes take their turn after those of the task before, summed over channels.
SHORT_S = 1200
# To run all nodes ahead pays from this length, since some then run again over twenty minutes or more.
LONG_S = 3600
# A worker holds about 30 MB for each hour and channel that it runs ahead. It is given the first of these, summed over
# channels, or with many channels up to the second.
AMPLE_S, MOST_S = 4 * 3600, 16 * 3600


class Portion(NamedTuple):
    """The samples of a stream that a job has to read."""

    stream: Stream
    first: int

    @property
    def sound_s(self) -> float:
        """Its length, summed over channels."""
        return _sound_s(self.stream, self.stream.stop - self.first)


class SoundStretch(Data):
    """Samples `first` to `stop` of a stream."""

    stream: Stream
    """With only the pieces that hold them."""
    first: int
    stop: int
    ends: bool
    """Whether the stream ends with it."""
    repeated: bool
    held: list[str]
    """The pieces that count as done only when the whole job is."""
    closes: bool = False

    def messages(self) -> Iterator[Message]:
        for message in play(self.stream, self.first, self.stop, ends=self.ends):
            file_done = message.fields if isinstance(message, Record) and message.fields["state"] == "ended" else None
            if not (file_done and file_done["id"] in self.held):
                yield message


class NoticeStretch(Data):
    """What is wrong with the files."""

    notices: list[Notice]
    closes: bool = False
    repeated: bool = False

    def messages(self) -> Iterator[Message]:
        return iter(self.notices)


def plan_tasks(portions: Sequence[Portion], notices: list[Notice], held: Collection[str], workers: int) -> list[Task]:
    """Each sensor's sound in tasks of equal length, or gathered with that of others where it is short."""
    left_s = sum(portion.sound_s for portion in portions)
    tasks: list[Task] = []
    for _, group in groupby(portions, key=lambda portion: portion.stream.sensor):
        own = list(group)
        sound_s, channels = sum(portion.sound_s for portion in own), len(own[0].stream.channels)
        count, long = _share_out(sound_s, channels, left_s, workers)
        cut, left_s = list(_cut(own, sound_s / count, held)), left_s - sound_s
        cut[-1][-1].closes = True
        for stretches in cut:
            size = sum(_sound_s(it.stream, it.stop - it.first) for it in stretches)
            if len(cut) == 1 and tasks and tasks[-1].opens and tasks[-1].size + size <= SHORT_S:
                tasks[-1].stretches += stretches
                tasks[-1].size += size
            else:
                tasks.append(Task(stretches=[*stretches], opens=stretches is cut[0], long=long, size=size))
    if notices:
        tasks = tasks or [Task(stretches=[], opens=True, long=False, size=0.0)]
        tasks[0].stretches.insert(0, NoticeStretch(notices=notices))
    return tasks


def _share_out(sound_s: float, channels: int, left_s: float, workers: int) -> tuple[int, bool]:
    """How many tasks to make of a sensor's sound, and whether they are long. `left_s` counts the later sensors too."""
    # Whole rounds of equal tasks, so that all workers end together.
    each_s = max(left_s, sound_s) / workers
    length_s, least_s = each_s / math.ceil(each_s / AMPLE_S), LONG_S * channels
    count = max(1, min(round(sound_s / length_s), int(sound_s // least_s)))
    pays = least_s <= min(sound_s / count, MOST_S) and (count > 1 or sound_s < 1.5 * length_s)
    return (count, True) if workers > 1 and pays else (max(1, round(sound_s / SHORT_S)), False)


def _cut(portions: Iterable[Portion], length_s: float, held: Collection[str]) -> Iterator[list[SoundStretch]]:
    stretches: list[SoundStretch] = []
    room_s = length_s
    for stream, first in portions:
        while first < stream.stop:
            if room_s < 1:
                yield stretches
                stretches, room_s = [], length_s
            stop = _edge(stream, first + max(1, round(room_s * stream.rate_hz / len(stream.channels))))
            stretches += _stretches(stream, first, stop, held)
            first, room_s = stop, room_s - _sound_s(stream, stop - first)
    yield stretches


def _edge(stream: Stream, sample: int) -> int:
    """The first place from `sample` at which a task can begin, or the stream's end."""
    grid = CUT_GRID_S * stream.rate_hz
    while (sample := math.ceil(sample / grid) * grid) < stream.stop:
        # A compressed file can only be decoded from its start, so a task that reaches far into one takes all of it.
        piece = part(stream, sample, sample + 1).pieces[0]
        if piece.header.decoder != "av" or (piece.header.exact and sample - piece.first < grid):
            return sample
        sample = piece.first + piece.frames
    return stream.stop


def _stretches(stream: Stream, first: int, stop: int, held: Collection[str]) -> Iterator[SoundStretch]:
    """These samples, parted where sound that an earlier job had meets sound that is new."""
    spans = []
    for piece in part(stream, first, stop).pieces:
        start, end = max(first, piece.first), min(stop, piece.first + piece.frames)
        edge = min(max(start, piece.first + piece.done), end)
        spans += [span for span in [(start, edge, True), (edge, end, False)] if span[0] < span[1]]
    for repeated, group in groupby(spans, key=lambda span: span[2]):
        run = list(group)
        start, end = run[0][0], run[-1][1]
        near = replace(part(stream, start, end), gap=stream.gap if start == stream.first else None)
        waiting = [piece.id for piece in near.pieces if piece.id in held]
        yield SoundStretch(stream=near, first=start, stop=end, ends=end == stream.stop, repeated=repeated, held=waiting)


def _sound_s(stream: Stream, frames: int) -> float:
    return frames / stream.rate_hz * len(stream.channels)
