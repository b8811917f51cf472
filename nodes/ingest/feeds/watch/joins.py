"""How much finished sound to hear again where new sound joins it, so that a vessel across the join is one passage."""

import math
from collections.abc import Sequence

from wakeline.nodes.ingest.streams import Stream
from wakeline.nodes.ingest.unlisted import Span

# A passage that ends this near to a join may have been cut by it, and a vessel heard for less may have been missed.
EDGE_S = 20.0
# A passage that is judged again gets at least this much of the sound before and after it.
MARGIN_S = 30.0
# No more than this is heard again on each side.
REACH_S = 2 * 3600.0


def widened(stream: Stream, first: int, stop: int, passages: Sequence[Span]) -> tuple[int, int]:
    """New samples `first` to `stop` of a stream, with those around them that have to be played too."""
    start, end = stream.pieces[0].time, stream.end
    # Where the stream's earlier files are not at hand, its first minute cannot be measured again.
    since = _back(time_of(stream, first), passages, math.ceil(start / 60) * 60 if stream.first else start)
    until = -_back(-time_of(stream, stop), [(-until, -since) for since, until in passages], -end)
    return min(first, _sample_at(stream, since)), max(stop, _sample_at(stream, until))


def _back(join: float, passages: Sequence[Span], earliest: float) -> float:
    """A time before `join` that lies within no passage: a whole minute where it can be, since levels are kept so."""
    since = max((join - EDGE_S) // 60 * 60, earliest)
    if not any(start < join and end > join - EDGE_S for start, end in passages):
        # What is finished is left alone.
        since = max([since, *(end for start, end in passages if start < join)])
        return min(math.ceil(since / 60) * 60, join) if since > earliest and since // 60 < join // 60 else since
    while starts := [start for start, end in passages if start < join and end > since and start - MARGIN_S < since]:
        if since == earliest:
            # One that began before the sound at hand cannot be judged again.
            return min(max([since, *(end for start, end in passages if start < since - 1)]), join)
        since = max((min(starts) - MARGIN_S) // 60 * 60, earliest)
    return since


def time_of(stream: Stream, sample: int) -> float:
    """The time of a sample of the stream, or of its end."""
    piece = next(piece for piece in reversed(stream.pieces) if piece.first <= sample)
    return stream.time_at(piece, sample - piece.first)


def _sample_at(stream: Stream, time: float) -> int:
    piece = next((piece for piece in reversed(stream.pieces) if piece.time <= time), stream.pieces[0])
    return piece.first + min(max(0, round((time - piece.time) * stream.rate_hz / stream.pace)), piece.frames)
