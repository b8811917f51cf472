"""What is left of a job, given the store of an earlier one.

The store is the only record. A file counts as done in the same transaction as its results, or a later one. To go on
part way through a stream, a job begins early, at a moment with no vessel, so that the nodes reach the state that they
had; and of what it finds, it keeps only what the store may lack. How early follows from what the nodes declare.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path

from wakeline.jobs.archive.tasks import Portion
from wakeline.nodes.ingest.rows import file_record
from wakeline.nodes.ingest.streams import Piece, Stream, part
from wakeline.nodes.messages.acoustic import Heard, Passage
from wakeline.nodes.messages.soundscape import MinuteSpectrum
from wakeline.nodes.store import Fields, Store, Writer
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Data, Message, Record
from wakeline.pipeline.node import CUT_GRID_S
from wakeline.pipeline.split.work import memory_s, reaches_s

# A level or a spectrum is that of a whole minute, whatever part of it held sound.
_MINUTE_S = 60


class Resumption(Data):
    """How the results of a job meet those that are stored."""

    settled: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """For each sensor, the spans of time that are read again only to fill the nodes' memory."""
    unsettled: dict[str, Fields] = field(default_factory=dict)
    """The stored passages that the job will judge again, by id."""
    held: dict[str, Record] = field(default_factory=dict)
    """The records of the pieces that count as done only when the whole job is, by id."""
    joins: list[tuple[str, float]] = field(default_factory=list)
    """Where new sound lies before sound that is done: the sensor, and the time at which the done sound begins."""
    gaps: list[Message] = field(default_factory=list)
    """What parts the two there, in place of the gap that is stored."""

    def is_new(self, result: Message) -> bool:
        """False for a result that an earlier job settled. This one began too late to get it right."""
        if isinstance(result, Passage):
            stored = self.unsettled.get(result.id)
            # Were the job cut short again, an early update would be left in place of the longer passage.
            if stored and result.state == "open" and result.duration_s <= stored["duration_s"]:
                return False
        if not self.settled or (end := _end(result)) is None:
            return True
        sensors = [result.sensor]
        if isinstance(result, Record) and "sensors" in result.fields:
            sensors = [name for name in result.fields["sensors"] if name in self.settled] or list(self.settled)
        return not any(since <= end < until for name in sensors for since, until in self.settled.get(name, ()))

    def close(self, stale: Iterable[str], out: Path) -> None:
        """End a job that ran through: withdraw the `stale` passages, and store what waited for the end."""
        with Writer(out) as writer, Store(out) as store:
            writer.withdraw(stale)
            for sensor, time in self.joins:
                sql = "SELECT id, time, record FROM records WHERE type = 'gap' AND sensor = ? AND time < ?"
                for id, since, record in list(store.query(f"{sql} ORDER BY time DESC LIMIT 1", [sensor, time])):
                    if abs(since + json.loads(record)["duration_s"] - time) < 1:
                        fields = {"type": "gap", "id": id, "state": "withdrawn"}
                        writer.add(Record(time=since, sensor=sensor, fields=fields))
            for message in [*self.gaps, *self.held.values()]:
                writer.add(message)
            writer.commit()


class Planner:
    """Works out which `portions` of some streams a graph has to read, and what is `left` of a store's results."""

    def __init__(self, graph: Graph, store: Store | None) -> None:
        self.portions: list[Portion] = []
        self.left = Resumption()
        self._store = store
        specs = graph.nodes.values()
        finders = [spec for spec in specs if Passage in spec.cls.emits and Passage not in spec.cls.accepts]
        # With no stored passage for this long, those that find passages have ended the last, and have forgotten it.
        self._quiet_s = 2 * max((memory_s(spec) or 0.0 for spec in finders), default=0.0) or CUT_GRID_S
        # The nodes that run in order may hold a result for this long, and past the end of its sensor's sound.
        self._holding_s = sum(memory_s(spec) or 0.0 for spec in specs if spec.cls.in_order)
        # So results that end this long before the last sound that is done may not be final. A node that the last run
        # lacked held nothing back, and applies to new sound.
        runs = store.runs() if store else []
        reaches = reaches_s(graph, runs[-1]["graph"]["nodes"] if runs else graph.nodes)
        self._unsettled_s = max([self._quiet_s, *(reaches[spec.name] for spec in finders)]) + self._holding_s
        self._lead_s = max(reaches_s(graph, graph.nodes).values()) + CUT_GRID_S

    def add(self, streams: Iterable[Stream]) -> None:
        """Plan for `streams`, of which each sensor's come together and in order of time."""
        for _, group in groupby(streams, key=lambda stream: stream.sensor):
            own = list(group)
            if self._holding_s and own[-1].clock and _is_new(own[-1].pieces[-1]):
                self._hold(own[-1], own[-1].pieces[-1])
            self._add_sensor(list(self._around_joins(own)) if self._store else own)

    def _add_sensor(self, streams: list[Stream]) -> None:
        firsts: dict[int, int] = {}
        for number, stream in enumerate(streams):
            if (piece := next(filter(_is_new, stream.pieces), None)) is None:
                continue
            within_done = piece.first > 0 or any(it.done for it in stream.pieces)
            after_done = number > 0 and number - 1 not in firsts
            firsts[number] = stream.first
            if self._store and (within_done or after_done):
                self._lead_in(streams[: number + 1], stream.time_at(piece, piece.done), firsts)
        self.portions += [Portion(streams[number], first) for number, first in sorted(firsts.items())]

    def _lead_in(self, streams: list[Stream], new_from: float, firsts: dict[int, int]) -> None:
        """Put into `firsts` where to begin in each stream, for the last to be taken up at the time `new_from`."""
        sensor, oldest = streams[-1].sensor, len(streams) - 1
        begin = self._begin(sensor, new_from)
        firsts[oldest] = _sample_at(streams[oldest], begin)
        while oldest and oldest - 1 not in firsts and streams[oldest - 1].end > begin:
            oldest -= 1
            firsts[oldest] = _sample_at(streams[oldest], begin)
        # Where the earlier files are not at hand, nothing that began in them can be judged again.
        start = _time_of(streams[oldest], firsts[oldest])
        settled_until = max(new_from - self._unsettled_s, start)
        # New sound just before has results up to its last minute's level, which are no part of the lead.
        fresh_until = streams[oldest - 1].end + _MINUTE_S + 1 if oldest - 1 in firsts else -math.inf
        spans = self.left.settled.setdefault(sensor, [])
        until = min([streams[-1].end, *(since for since, _ in spans if since > start)])
        spans.append((max(start - CUT_GRID_S, fresh_until), settled_until))
        judged_again = self._passages(sensor, settled_until, until)
        self.left.unsettled |= {passage["id"]: passage for passage in judged_again if passage["time"] >= start}

    def _around_joins(self, streams: list[Stream]) -> Iterator[Stream]:
        """One sensor's streams, cut where reading on from new sound into done sound has nothing more to teach."""
        left = self.left
        for before, stream in pairwise(streams):
            if _is_new(before.pieces[-1]) and not _is_new(stream.pieces[0]):
                left.joins.append((stream.sensor, stream.pieces[0].time))
                left.gaps += filter(None, [stream.gap])
        for stream in streams:
            start = 0
            for number, (piece, after) in enumerate(pairwise(stream.pieces)):
                if not _is_new(piece) or _is_new(after):
                    continue
                left.joins.append((stream.sensor, after.time))
                self._hold(stream, piece)  # a job that is cut short must come here again
                if stop := self._stop_after(stream, after.time, stream.pieces[number + 1 :]):
                    *whole, last = part(replace(stream, pieces=stream.pieces[start:]), 0, stop).pieces
                    cut = replace(last, frames=stop - last.first, header=replace(last.header, exact=True))
                    yield replace(stream, pieces=[*whole, cut], gap=None if start else stream.gap)
                    start += len(whole)
            yield replace(stream, pieces=stream.pieces[start:], gap=None if start else stream.gap)

    def _stop_after(self, stream: Stream, join: float, later: Sequence[Piece]) -> int | None:
        """The sample at which to leave the done sound that begins at `join`. None where it is better to read on."""
        quiet = self._quiet_after(stream.sensor, join + self._unsettled_s)
        until = quiet + self._unsettled_s + CUT_GRID_S
        more = next(filter(_is_new, later), None)
        if until + CUT_GRID_S >= (self._begin(stream.sensor, more.time) if more else stream.end):
            return None
        self.left.settled.setdefault(stream.sensor, []).append((quiet, until + CUT_GRID_S))
        return _sample_at(stream, until)

    def _hold(self, stream: Stream, piece: Piece) -> None:
        self.left.held[piece.id] = file_record(stream, piece, piece.frames)

    def _begin(self, sensor: str, new_from: float) -> float:
        """When to begin, for the results that are not final at `new_from` to come out right."""
        quiet = new_from - self._unsettled_s
        while starts := [passage["time"] for passage in self._passages(sensor, quiet - self._quiet_s, quiet)]:
            quiet = min(starts)
        return quiet - self._lead_s

    def _quiet_after(self, sensor: str, time: float) -> float:
        """The first moment from `time` that lies in the middle of a quiet spell."""
        half_s = self._quiet_s / 2
        while near := self._passages(sensor, time - half_s, time + half_s):
            time = max(passage["time"] + passage["duration_s"] for passage in near) + half_s + 1
        return time

    def _passages(self, sensor: str, since: float, until: float) -> list[Fields]:
        assert self._store
        rows = self._store.query(
            "SELECT time, record FROM passages JOIN passage_details USING (id)"
            " WHERE sensor = ? AND time + duration_s >= ? AND time < ?",
            [sensor, since, until],
        )
        return [json.loads(record) | {"time": time} for time, record in rows]


def _is_new(piece: Piece) -> bool:
    return piece.done < piece.frames


def _end(result: Message) -> float | None:
    """When the sound ends that a result speaks of. None for what is right wherever a job begins, such as effort."""
    if isinstance(result, Heard):
        return result.time + result.duration_s
    if isinstance(result, MinuteSpectrum) or (isinstance(result, Record) and result.fields["type"] == "level"):
        return result.time + _MINUTE_S
    if not isinstance(result, Record):
        return None
    if isinstance(end := result.fields.get("end"), str) and "start" in result.fields:
        return datetime.fromisoformat(end).timestamp()
    return None if result.fields["type"] == "file" or not result.time else result.time


def _sample_at(stream: Stream, time: float) -> int:
    """The last sample at or before `time` at which nodes can begin, within the files that are at hand."""
    piece = next((piece for piece in reversed(stream.pieces) if piece.time <= time), stream.pieces[0])
    sample = piece.first + min(max(0, math.floor((time - piece.time) * stream.rate_hz / stream.pace)), piece.frames - 1)
    grid = CUT_GRID_S * stream.rate_hz
    return max(sample // grid * grid, stream.first)


def _time_of(stream: Stream, sample: int) -> float:
    piece = next(piece for piece in reversed(stream.pieces) if piece.first <= sample)
    return stream.time_at(piece, sample - piece.first)
