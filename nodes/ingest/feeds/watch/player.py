"""Playing what is new of a watched folder's streams, on from the sound before it where that can be done."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import field, replace
from typing import Any

from wakeline.formats.network import TICK_S
from wakeline.nodes.ingest.feeds.watch.arrivals import Arrivals
from wakeline.nodes.ingest.feeds.watch.heard import Heard
from wakeline.nodes.ingest.feeds.watch.joins import REACH_S, time_of, widened
from wakeline.nodes.ingest.play import play_piece
from wakeline.nodes.ingest.rows import file_record
from wakeline.nodes.ingest.streams import COARSE_S, LAG_S, Piece, Stream, part
from wakeline.nodes.ingest.unlisted import Span, heard_of, union
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Data, Gap, Message, Record

# The state is saved with each block, so it keeps only so many spans of a sensor.
MOST_SPANS = 64
# A sink commits within a second. One that never gets the rows is waited for no longer than this.
STORE_PATIENCE_S = 30.0


class FolderEdge(Data):
    """Where a sensor's sound has come to."""

    record: Record
    """The row of the piece that was played last."""
    owed: bool = False
    """Whether that has changed since it was sent."""
    time: float
    frames: int = 0
    """The length of the stream under way. Zero between streams."""
    rate_hz: int
    channels: tuple[int, ...]


class FolderState(Data):
    """How far a watched folder has come. The account of it is the store's; this is what the store may lack."""

    time: float = 0.0
    edges: dict[str, FolderEdge] = field(default_factory=dict)
    spans: dict[str, list[Span]] = field(default_factory=dict)
    """The times of each sensor that were heard last. With no store, they stand for all that was heard."""


def new_ranges(stream: Stream) -> Iterator[tuple[int, int]]:
    """The runs of samples that are not done."""
    first = None
    for piece in stream.pieces:
        if first is not None and piece.done:
            yield first, piece.first
            first = None
        if first is None and piece.done < piece.frames:
            first = piece.first + piece.done
    if first is not None:
        yield first, stream.stop


class Player:
    """Turns streams into messages, and keeps the account. Only where there is a store is anything judged again."""

    def __init__(self, heard: Heard, arrivals: Arrivals, *, stored: bool) -> None:
        self._heard, self._arrivals, self._stored = heard, arrivals, stored
        self._earlier: dict[str, list[Span]] = {}
        self._synced: set[str] = set()
        self.state = FolderState()
        self.playing: Stream | None = None
        """The piece under way, numbered as its blocks are."""

    def begin(self) -> None:
        """Take up the saved state."""
        self._earlier = dict(self.state.spans)
        for edge in self.state.edges.values():
            if edge.frames or edge.owed or not self._stored:
                self.remember(edge.record)

    def remember(self, record: Record) -> None:
        """Enter a `file` record in the account."""
        self._heard.add(record.fields | {"sensor": record.sensor, "time": record.time}, len(self._arrivals))

    def mark_heard(self, stream: Stream) -> None:
        """Mark as done what the saved state covers, and no row."""
        spans = self._earlier.get(stream.sensor, [])
        for piece in stream.pieces:
            if not piece.placed and piece.header.path in self._arrivals.at_start:
                piece.done = round(
                    heard_of(spans, piece.time, piece.frames / stream.rate_hz, COARSE_S) * stream.rate_hz
                )

    def joins_finished(self, stream: Stream, first: int, stop: int) -> bool:
        """Whether these new samples lie against sound whose results are closed."""
        return self._stored and (stop < stream.stop or (first > stream.first and not self._follows(stream, first)))

    def play_new(self, stream: Stream, idle: Callable[[], Message]) -> Iterator[Message]:
        """All of a stream that is not done. `idle` gives what to send while it waits."""
        while new := next(new_ranges(stream), None):
            first, stop = new
            if self.joins_finished(stream, first, stop):
                yield from self.wait_for_store(stream.sensor, idle)
                near = self._heard.passages(
                    stream.sensor, time_of(stream, first) - REACH_S, time_of(stream, stop) + REACH_S
                )
                first, stop = widened(stream, first, stop, [(it["time"], it["time"] + it["duration_s"]) for it in near])
                yield from self._reopen(stream, first, stop)
            elif not self._follows(stream, first):
                yield from self._break_before(stream, first)
            for piece in part(stream, first, stop).pieces:
                yield from self._play(stream, piece, max(first - piece.first, 0), min(stop - piece.first, piece.frames))
            edge = self.state.edges[stream.sensor]
            goes_on = next(new_ranges(stream), (None,))[0] == stop
            if not goes_on and (stop < stream.stop or self._next_heard(edge) < edge.time + REACH_S):
                yield from self._close(stream.sensor, "end", within=stop < stream.stop)

    def wait_for_store(self, sensor: str, idle: Callable[[], Message]) -> Iterator[Message]:
        """End the sensor's stream, and wait until the store has its results."""
        if sensor in self._synced or not (edge := self.state.edges.get(sensor)):
            return
        if edge.frames or "closed" in edge.record.fields:
            yield from self._close(sensor, "end")
            until = time.monotonic() + STORE_PATIENCE_S
            while not self._heard.has_stored(edge.record.fields) and time.monotonic() < until:
                time.sleep(TICK_S / 4)
                yield idle()
        self._synced.add(sensor)
        self.state.spans.pop(sensor, None)

    def close_all(self, cause: str) -> Iterator[Message]:
        """End every stream."""
        for sensor in self.state.edges:
            yield from self._close(sensor, cause)

    def _follows(self, stream: Stream, first: int) -> bool:
        """Whether this sample is the next of the stream under way, whose file may have gone meanwhile."""
        edge = self.state.edges.get(stream.sensor)
        if not (edge and edge.frames) or (edge.rate_hz, edge.channels) != (stream.rate_hz, stream.channels):
            return False
        if first > stream.first:
            last = part(stream, first - 1, first).pieces[-1]
            return (last.id, first - last.first) == (edge.record.fields["id"], edge.record.fields["done"])
        return stream.gap is None and abs(stream.pieces[0].time - edge.time) <= LAG_S

    def _break_before(self, stream: Stream, first: int) -> Iterator[Message]:
        """End the stream under way, and tell of the gap before this sample."""
        sensor, start = stream.sensor, time_of(stream, first)
        edge = self.state.edges.get(sensor)
        ended = edge.time if edge and edge.frames else math.nan
        if stream.gap and stream.gap.cause != "gap" and first == stream.first:
            yield from self._close(sensor, "end", within=True)
            yield stream.gap
            return
        yield from self._close(sensor, "end", coming=start)
        before = self._heard.end_before(sensor, start) if stream.clock else None
        if before is not None and round(start - before, 3) >= COARSE_S and not abs(before - ended) < COARSE_S:
            yield Gap(time=before, sensor=sensor, cause="between files", duration_s=start - before)

    def _close(self, sensor: str, cause: str, *, coming: float = math.inf, within: bool = False) -> Iterator[Message]:
        """End a stream. The gap lasts until the next sound, heard or `coming`, unless this is `within` such sound."""
        if not ((edge := self.state.edges.get(sensor)) and edge.frames):
            return
        edge.frames, edge.owed = 0, True
        until = min(self._next_heard(edge), coming if coming > edge.time else math.inf)
        if within or not edge.time < until < math.inf:
            yield Gap(time=edge.time, sensor=sensor, cause=cause)
        else:
            yield Gap(time=edge.time, sensor=sensor, cause="between files", duration_s=until - edge.time)
        edge.record = _changed(edge.record, closed=time.time())
        yield from self._pay(edge)

    def _next_heard(self, edge: FolderEdge) -> float:
        return self._heard.start_after(edge.record.sensor, max(edge.time - LAG_S, edge.record.time))

    def _reopen(self, stream: Stream, first: int, stop: int) -> Iterator[Message]:
        """Withdraw the results of these samples. They first count as not done, in case the run ends part way."""
        sensor, since, until = stream.sensor, time_of(stream, first), time_of(stream, stop)
        self._earlier.pop(sensor, None)
        for piece in part(stream, first, stop).pieces:
            if piece.done > max(first - piece.first, 0):
                self.remember(record := self._row(stream, piece, max(first - piece.first, 0)))
                yield record
        for passage in self._heard.passages(sensor, since, until):
            if since - COARSE_S < passage["time"] and passage["time"] + passage["duration_s"] < until + COARSE_S:
                yield Record(
                    time=passage["time"], sensor=sensor, fields=passage | {"state": "withdrawn", "provisional": True}
                )
        for id in self._heard.gaps(sensor, since, until):
            yield Record(time=since, sensor=sensor, fields={"type": "gap", "id": id, "state": "withdrawn"})
        if first == stream.first:
            yield from self._break_before(stream, first)

    def _play(self, stream: Stream, piece: Piece, first: int, stop: int) -> Iterator[Message]:
        """Samples `first` to `stop` of a piece."""
        state, sensor = self.state, stream.sensor
        record, edge = self._row(stream, piece, first), state.edges.get(sensor)
        if edge and edge.record.fields["id"] != piece.id:
            yield from self._pay(edge)
        form: dict[str, Any] = {"rate_hz": stream.rate_hz, "channels": stream.channels}
        edge = FolderEdge(record=record, time=stream.time_at(piece, first), frames=edge.frames if edge else 0, **form)
        numbered = replace(piece, first=edge.frames - first)
        self.playing = replace(stream, pieces=[numbered], gap=None)
        self._synced.discard(sensor)
        for message in play_piece(stream, numbered, first, stop):
            if isinstance(message, Audio):
                edge.frames, state.edges[sensor] = edge.frames + len(message.samples), edge
                state.time = edge.time = stream.time_at(piece, edge.frames - numbered.first)
                self._reach(edge, edge.frames - numbered.first, piece)
                self._cover(sensor, message.time, edge.time)
            yield message
        state.edges[sensor], piece.done = edge, max(piece.done, stop)
        self._reach(edge, piece.done, piece)
        if piece.header.path not in self._arrivals.growing:
            yield from self._pay(edge)

    def _reach(self, edge: FolderEdge, done: int, piece: Piece) -> None:
        edge.record, edge.owed = (
            _changed(edge.record, done=done, state="ended" if done >= piece.frames else "open"),
            True,
        )
        self.remember(edge.record)

    def _cover(self, sensor: str, since: float, until: float) -> None:
        spans = union([*self.state.spans.get(sensor, ()), (since, until)], LAG_S)
        if len(spans) > MOST_SPANS:
            spans[:2] = [spans[1] if self._stored else (spans[0][0], spans[1][1])]
        self.state.spans[sensor] = spans

    def _pay(self, edge: FolderEdge) -> Iterator[Record]:
        if edge.owed:
            edge.owed = False
            yield edge.record

    def _row(self, stream: Stream, piece: Piece, done: int) -> Record:
        return _changed(file_record(stream, piece, done), watched=True)


def _changed(record: Record, **fields: Any) -> Record:
    return replace(record, fields=record.fields | fields)
