"""One channel's latest rows, kept until the tracker has said which passages they belong to."""

from dataclasses import field

from wakeline.nodes.lofar.level import quietest
from wakeline.nodes.lofar.signature import signed, stride
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.narrowband import ROW_S, Narrowband
from wakeline.pipeline.messages import Data


class PassageRows(Data):
    """What is kept of a passage that is open."""

    start: float
    before: list[Narrowband]
    rows: list[Narrowband]


class Gram(Data):
    rows: list[Narrowband] = field(default_factory=list)
    passages: dict[str, PassageRows] = field(default_factory=dict)
    ended: bool = False
    """Whether a gap came after the last row. The passages that it ends are still to come then."""

    def add(self, row: Narrowband) -> None:
        if self.ended:
            self.rows, self.ended = [], False
        self.rows.append(row)

    def forget(self, before: float) -> None:
        self.rows = [row for row in self.rows if row.time >= before]

    def sign(self, passage: Passage) -> Passage:
        """The passage with its tones, its closest approach and its picture."""
        kept = self.passages.pop(passage.id, None)
        start, end, every = passage.time, passage.time + passage.duration_s, stride(passage.duration_s)
        known = {row.time: row for row in (*(kept.rows if kept else ()), *self.rows)}
        rows = [
            row
            for _, row in sorted(known.items())
            if start < row.time + row.duration_s * 0.7 and row.time + row.duration_s * 0.3 < end
            if round(row.place.stream_s / ROW_S) % every == 0
        ]
        if kept and kept.start == start:
            before = kept.before
        else:
            earlier = [row for row in self.rows if row.time + row.duration_s <= start]
            before = quietest(earlier) if earlier else []
        if passage.state == "open":
            self.passages[passage.id] = PassageRows(start=start, before=before, rows=rows)
        return signed(passage, rows, before) if rows else passage
