"""The work before the tracker, in tasks that may run anywhere and in any order.

Those nodes have a finite memory, on a grid counted from the stream's first sample. A task begins that much early, and
so gives exactly what one pass over the stream would.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wakeline.formats.audio.samples import block_frames
from wakeline.nodes.demon.node import MEMORY_S, Demon
from wakeline.nodes.ingest.play import play
from wakeline.nodes.ingest.streams import Stream, part
from wakeline.nodes.levels.node import Levels
from wakeline.nodes.messages.acoustic import ENVELOPE_S, Audio
from wakeline.nodes.messages.levels import Powers
from wakeline.pipeline.messages import Data, Gap, Message
from wakeline.pipeline.node import Settings

# A task's sound, summed over channels. Its envelopes take about 2 MB, and starting early adds a fiftieth to its work.
TASK_S = 240
# With several channels a task still lasts this long, until it holds 30 MB.
SHORTEST_TASK_S, LARGEST_TASK_S = 60, 3840


class Portion(NamedTuple):
    """The samples of a stream that a job has to analyse."""

    stream: Stream
    first: int


class ArchiveSpan(Data):
    """A stretch of a stream."""

    stream: Stream
    """With the pieces that the span needs."""
    lead: int
    """Where reading begins. Up to `first` it only fills the nodes' memory."""
    first: int
    stop: int
    ends: bool
    """Whether the stream ends with it."""

    @property
    def sound_s(self) -> float:
        """Its length, summed over channels."""
        return (self.stop - self.first) / self.stream.rate_hz * len(self.stream.channels)


Task = list[ArchiveSpan]
Output = tuple[list[Message], bool]
"""Messages of one stream, and whether they are a task's last."""


def split(portions: Iterable[Portion]) -> Iterator[Task]:
    """Long streams are cut, and short ones gathered."""
    task: Task = []
    sound_s = 0.0
    for portion in portions:
        for span in _spans(*portion):
            task.append(span)
            if (sound_s := sound_s + span.sound_s) >= TASK_S / 2:
                yield task
                task, sound_s = [], 0.0
    if task:
        yield task


def run_task(task: Task) -> Iterator[Output]:
    """What the source, `demon` and `levels` send, less the sound."""
    for span in task:
        stream, nodes = span.stream, (Demon(Settings.model_construct()), Levels(Settings.model_construct()))
        if span.lead < span.first:
            for message in play(stream, span.lead, span.first, ends=False):
                if isinstance(message, Audio):
                    for node in nodes:
                        list(node.step(message))
        output: list[Message] = []
        length = _span_frames(stream)
        for message in play(stream, span.first, span.stop, ends=span.ends):
            if isinstance(message, Audio) and message.first > span.first and message.first % length == 0:
                yield _with_powers_joined(output), False
                output = []
            if isinstance(message, Audio | Gap):
                output += [each for node in nodes for each in node.step(message) if each is not message]
            if not isinstance(message, Audio):
                output.append(message)
        yield _with_powers_joined(output), span is task[-1]


def _span_frames(stream: Stream) -> int:
    """Whole blocks and whole envelopes, so that a split moves no block's edge."""
    block = block_frames(stream.rate_hz, stream.pieces[0].header.channels)
    unit = max(block, ENVELOPE_S * stream.rate_hz)
    count = len(stream.channels)
    length_s = max(TASK_S / count, min(SHORTEST_TASK_S, LARGEST_TASK_S / count), 2 * MEMORY_S)
    return unit * math.ceil(length_s * stream.rate_hz / unit)


def _spans(stream: Stream, start: int) -> Iterator[ArchiveSpan]:
    length, first = _span_frames(stream), start
    while first < stream.stop:
        stop = min((first // length + 1) * length, stream.stop)
        # A compressed file can only be decoded from its start, so a span that reaches into one takes all of it.
        while stop < stream.stop:
            last = part(stream, stop - 1, stop).pieces[-1]
            end = last.first + last.frames
            if last.header.decoder != "av" or (last.header.exact and end - stop < length):
                break
            stop = min(math.ceil(end / length) * length, stream.stop)
        lead = max(start, first - MEMORY_S * stream.rate_hz)
        near = replace(part(stream, lead, stop), gap=stream.gap if first == stream.first else None)
        yield ArchiveSpan(stream=near, lead=lead, first=first, stop=stop, ends=stop == stream.stop)
        first = stop


def _with_powers_joined(messages: list[Message]) -> list[Message]:
    """One `Powers` in place of many, where the first stood. Most of the cost of a small message is its own."""
    powers = [message for message in messages if isinstance(message, Powers)]
    if len(powers) < 2:
        return messages
    times, power = np.concatenate([it.times for it in powers]), np.concatenate([it.power for it in powers], axis=1)
    joined = replace(powers[0], times=times, power=power)
    return [joined if it is powers[0] else it for it in messages if it is powers[0] or not isinstance(it, Powers)]
