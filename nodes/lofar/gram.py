"""One channel's latest rows, kept until the tracker has said which passages they belong to."""

import math
from dataclasses import field

from wakeline.nodes.lofar.level import quietest
from wakeline.nodes.lofar.signature import ToneSignature, signature_of, stride
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.narrowband import ROW_S, Narrowband
from wakeline.pipeline.messages import Data

# An open passage is measured again once it has grown by this factor and by this long. At each update would cost more
# than all the rest.
GROWTH, GROWTH_S = 1.5, 90
LEAST_SHARE = 0.3


class PassageRows(Data):
    """What is kept of a passage that is open."""

    start: float
    before: list[Narrowband]
    rows: list[Narrowband] = field(default_factory=list)
    signature: ToneSignature | None = None


class Gram(Data):
    """The latest rows, and those of each open passage by its id."""

    rows: list[Narrowband] = field(default_factory=list)
    passages: dict[str, PassageRows] = field(default_factory=dict)
    ended: bool = False
    """Whether a gap came after the last row. The passages that it ends are still to come then."""

    def add(self, row: Narrowband) -> None:
        """One more row. After a gap it is the first."""
        if self.ended:
            self.rows, self.ended = [], False
        self.rows.append(row)

    def forget(self, before: float) -> None:
        """Drop the rows that no passage yet to be announced can reach back to."""
        self.rows = [row for row in self.rows if row.time >= before]

    def sign(self, passage: Passage) -> Passage:
        """The passage with its tones, its closest approach and its picture."""
        kept = self.passages.pop(passage.id, None)
        if not kept or kept.start != passage.time:
            earlier = [row for row in self.rows if row.time + row.duration_s <= passage.time]
            rows = sorted({row.time: row for row in (kept.rows if kept else []) + self.rows}.items())
            kept = PassageRows(start=passage.time, before=quietest(earlier) if earlier else [])
            kept.rows = [row for _, row in rows if _is_within(row, passage)]
        else:
            latest = kept.rows[-1].time if kept.rows else -math.inf
            kept.rows += [row for row in self.rows if row.time > latest and _is_within(row, passage)]
        if (every_s := ROW_S * stride(passage.duration_s)) > ROW_S:
            kept.rows = [row for row in kept.rows if row.place.stream_s % every_s == 0]
        measured_s = kept.signature.duration_s if kept.signature else -math.inf
        grown = passage.duration_s >= max(GROWTH * measured_s, measured_s + GROWTH_S)
        if kept.rows and (grown or passage.state == "ended"):
            kept.signature = signature_of(kept.rows, kept.before, passage.time, passage.duration_s)
        if passage.state == "open":
            self.passages[passage.id] = kept
        return kept.signature.on(passage) if kept.signature else passage


def _is_within(row: Narrowband, passage: Passage) -> bool:
    """Whether the passage holds at least `LEAST_SHARE` of the row, or lies in its middle."""
    margin_s = LEAST_SHARE * row.duration_s
    return (
        passage.time < row.time + row.duration_s - margin_s and row.time + margin_s < passage.time + passage.duration_s
    )
