"""Where a job has to take up.

The store is the only record. A file counts as done in the same transaction as its results, or a later one. To go on
part way through a stream, a job begins some minutes early, at a moment with no vessel, so that the nodes reach the
state that they had; and of what it finds, it keeps only what the store may lack.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from pydantic import Field, InstanceOf

from wakeline.jobs.archive.tasks import Portion
from wakeline.nodes.fusion.node import Fusion, FusionSettings
from wakeline.nodes.ingest.play import file_record
from wakeline.nodes.ingest.streams import Piece, Stream, part
from wakeline.nodes.levels.history import BACKGROUND_S
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.nodes.store import Fields, Store, Writer
from wakeline.nodes.tracker.node import MEMORY_S
from wakeline.pipeline.messages import Message, Record

# Results that end this long before the last sound that is done may still have been held back.
UNSETTLED_S = 2 * MEMORY_S
LEAD_S = max(BACKGROUND_S, MEMORY_S) + MEMORY_S
# With AIS, a vessel's visit and its contact stay open for longer, and across gaps.
AIS_UNSETTLED_S, AIS_LEAD_S = 2 * 3600, 3 * 3600


@dataclass
class Resumption:
    """What is left of a job."""

    portions: list[Portion] = field(default_factory=list)
    settled: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    """For each sensor, the spans of time that are read again only to warm up."""
    unsettled: dict[str, Fields] = field(default_factory=dict)
    """The stored passages that the job will judge again, by id."""
    closing: list[Message] = field(default_factory=list)
    """Where new sound lies before sound that is done: what to store only once the join is judged."""
    joins: list[tuple[str, float]] = field(default_factory=list)
    """The sensor and the time at which that done sound begins. A gap that was stored up to there no longer holds."""


def resume(streams: Iterable[Stream], store: Store | None, *, ais: bool) -> Resumption:
    """The portions that are still to do, with the sound before each that the nodes need."""
    left, by_sensor = Resumption(), defaultdict(list)
    for stream in streams:
        by_sensor[stream.sensor].append(stream)
    for sensor, own in by_sensor.items():
        to_do = {piece.id: piece.done for stream in own for piece in stream.pieces if piece.done < piece.frames}
        if store:
            own = list(_around_joins(own, store, left, AIS_UNSETTLED_S if ais else UNSETTLED_S))
        firsts: dict[int, int] = {}
        for number, stream in enumerate(own):
            piece = next((piece for piece in stream.pieces if piece.id in to_do), None)
            if piece is None:
                continue
            firsts[number] = stream.first
            # A minute's level, and with AIS a visit, may rest on the stream before.
            after_done = number > 0 and number - 1 not in firsts
            reaches_back = after_done and (ais or own[number - 1].end > piece.time // 60 * 60)
            if store is None or not (any(it.done for it in stream.pieces) or piece.first or reaches_back):
                continue
            time = stream.time_at(piece, to_do[piece.id])
            settled = time - (AIS_UNSETTLED_S if ais else UNSETTLED_S)
            begin = _quiet_before(store, sensor, settled) - (AIS_LEAD_S if ais else LEAD_S)
            firsts[number] = _sample_at(stream, begin)
            oldest = number
            while oldest and oldest - 1 not in firsts and own[oldest - 1].end > begin:
                oldest -= 1
                firsts[oldest] = _sample_at(own[oldest], begin)
            # Where the earlier files are not at hand, nothing that began in them can be judged again.
            start = _time_of(own[oldest], firsts[oldest])
            # The results of new sound just before, up to its last minute's level, are no part of the warming up.
            fresh = own[oldest - 1].end + 61 if oldest - 1 in firsts else -math.inf
            warming = max(start - MEMORY_S, fresh), max(settled, start)
            until = min([stream.end, *(since for since, _ in left.settled[sensor] if since > start)])
            left.settled[sensor].append(warming)
            for passage in _passages(store, sensor, max(settled, start), until):
                if passage["time"] >= start:
                    left.unsettled[passage["id"]] = passage
        left.portions += [Portion(own[number], first) for number, first in sorted(firsts.items())]
    return left


def _around_joins(streams: list[Stream], store: Store, left: Resumption, unsettled_s: float) -> Iterator[Stream]:
    """One sensor's streams, cut where a job that reads on from new sound into done sound has nothing more to learn."""
    for before, stream in pairwise(streams):
        if _is_new(before.pieces[-1]) and not _is_new(stream.pieces[0]):
            left.joins.append((stream.sensor, stream.pieces[0].time))
            left.closing += filter(None, [stream.gap])
    for stream in streams:
        pieces, start = list(stream.pieces), 0
        for number, (piece, after) in enumerate(pairwise(stream.pieces)):
            if not _is_new(piece) or _is_new(after):
                continue
            # A job that is cut short must come here again, so the last new piece counts as done only at the end.
            left.joins.append((stream.sensor, after.time))
            left.closing.append(file_record(stream, piece, piece.frames))
            pieces[number] = replace(piece, done=piece.frames)
            quiet = _quiet_after(store, stream.sensor, after.time + unsettled_s)
            until = quiet + unsettled_s
            more = next(filter(_is_new, stream.pieces[number + 1 :]), None)
            # The next new sound is reached by reading on, where its own longest lead could begin before the cut.
            again = _quiet_before(store, stream.sensor, more.time - unsettled_s) - AIS_LEAD_S if more else math.inf
            if until + MEMORY_S < min(again, stream.end):
                stop = _sample_at(stream, until + MEMORY_S)
                *whole, last = part(replace(stream, pieces=pieces[start:]), 0, stop).pieces
                cut = replace(last, frames=stop - last.first, header=replace(last.header, exact=True))
                left.settled[stream.sensor].append((quiet, until + 2 * MEMORY_S))
                yield replace(stream, pieces=[*whole, cut], gap=None if start else stream.gap)
                start += len(whole)
        yield replace(stream, pieces=pieces[start:], gap=None if start else stream.gap)


def _is_new(piece: Piece) -> bool:
    return piece.done < piece.frames


def close(left: Resumption, stale: Iterable[str], out: Path) -> None:
    """End a job that ran through: withdraw the `stale` passages, and store what waited for that."""
    with Writer(out) as writer, Store(out) as store:
        writer.withdraw(stale)
        for sensor, time in left.joins:
            sql = "SELECT id, time, record FROM records WHERE type = 'gap' AND sensor = ? AND time < ?"
            for id, since, record in list(store.query(f"{sql} ORDER BY time DESC LIMIT 1", [sensor, time])):
                if abs(since + json.loads(record)["duration_s"] - time) < 1:
                    fields = {"type": "gap", "id": id, "state": "withdrawn"}
                    writer.add(Record(time=since, sensor=sensor, fields=fields))
        for message in left.closing:
            writer.add(message)
        writer.commit()


def _passages(store: Store, sensor: str, since: float, until: float) -> list[Fields]:
    rows = store.query(
        "SELECT time, record FROM passages JOIN passage_details USING (id)"
        " WHERE sensor = ? AND time + duration_s >= ? AND time < ?",
        [sensor, since, until],
    )
    return [json.loads(record) | {"time": time} for time, record in rows]


def _quiet_before(store: Store, sensor: str, time: float) -> float:
    """The latest moment, up to `time`, before which the tracker had heard no vessel for as long as it remembers."""
    while starts := [passage["time"] for passage in _passages(store, sensor, time - UNSETTLED_S, time)]:
        time = min(starts)
    return time


def _quiet_after(store: Store, sensor: str, time: float) -> float:
    """The first moment, from `time`, with no stored passage on either side for as long as the tracker remembers."""
    while near := _passages(store, sensor, time - MEMORY_S, time + MEMORY_S):
        time = max(passage["time"] + passage["duration_s"] for passage in near) + MEMORY_S + 1
    return time


def _sample_at(stream: Stream, time: float) -> int:
    """The last sample on the tracker's grid at or before `time`, within the files that are at hand."""
    piece = next((piece for piece in reversed(stream.pieces) if piece.time <= time), stream.pieces[0])
    sample = piece.first + min(max(0, math.floor((time - piece.time) * stream.rate_hz / stream.pace)), piece.frames - 1)
    grid = MEMORY_S * stream.rate_hz
    return max(sample // grid * grid, stream.first)


def _time_of(stream: Stream, sample: int) -> float:
    piece = next(piece for piece in reversed(stream.pieces) if piece.first <= sample)
    return stream.time_at(piece, sample - piece.first)


class ResumedSettings(FusionSettings):
    left: InstanceOf[Resumption] = Field(exclude=True)


class ResumedFusion(Fusion):
    """The sink of a job that goes on from an earlier one. It leaves alone what that one settled."""

    settings: ResumedSettings

    def report(self, messages: Iterable[Message]) -> list[Record]:
        return super().report(message for message in messages if not self._is_stored(message))

    def _is_stored(self, message: Message) -> bool:
        left = self.settings.left
        if isinstance(message, Passage):
            end, stored = message.time + message.duration_s, left.unsettled.get(message.id)
            # Were the job cut short again, an early update would be left in place of the longer passage.
            if stored and message.state == "open" and message.duration_s <= stored["duration_s"]:
                return True
        elif isinstance(message, Effort):
            return False  # it is kept as a union
        elif isinstance(message, Record) and message.fields["type"] == "level":
            end = message.time + 60
        elif isinstance(message, Record) and message.fields.get("end"):
            end = datetime.fromisoformat(message.fields["end"]).timestamp()
        else:
            return False
        sensors = [message.sensor] if message.sensor in left.settled else []
        if isinstance(message, Record) and "sensors" in message.fields:
            sensors = [name for name in left.settled if name in message.fields["sensors"]] or list(left.settled)
        return any(since <= end < until for sensor in sensors for since, until in left.settled[sensor])
