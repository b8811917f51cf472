"""Which vessel a passage was, and which vessels came within reach and were not heard."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import field, replace
from typing import Any

from wakeline.formats.times import iso_utc
from wakeline.nodes.ais.geometry import AisApproach
from wakeline.pipeline.messages import Data

Namer = Callable[[int], str | None]

# Vessels at anchor swing at up to this speed, with their propellers still.
UNDER_WAY_KN = 1.0
# Nearer than this, depth and the length of the ship matter as much as range does.
NEAREST_M = 100.0
# A vessel is named where it would be three times as loud as all the others together.
LIKELY = 0.75
# One with this share of a passage may have been heard, and so is not listed as unheard.
POSSIBLE = 0.25
MOST_CANDIDATES = 5
# A vessel that came closer just outside a passage, while the sensor listened for this long, is an unlikely source.
OUTSIDE_S, MISTIMED = 20.0, 0.1
# Two passages that one channel hears together for this long, or for half of the shorter, are two vessels.
TOGETHER_S = 60.0
# A vessel that is out of reach, or stopped, for this long comes back on another visit.
ABSENCE_S = 1800.0
# A ferry that never leaves is judged once a day.
LONGEST_VISIT_S = 86_400.0


def describe(approach: AisApproach, name: Namer) -> dict[str, Any]:
    """An approach as users see it."""
    return {
        "mmsi": approach.mmsi,
        "name": name(approach.mmsi),
        "range_m": round(approach.range_m),
        "speed_kn": round(approach.speed_kn, 1),
        "closest": iso_utc(round(approach.closest)),
    }


def no_vessel(status: str) -> dict[str, Any]:
    """A finding that names no vessel."""
    return {"status": status, **dict.fromkeys(("mmsi", "name", "range_m", "speed_kn", "closest")), "candidates": []}


def finding(near: list[AisApproach], name: Namer, mistimed: Collection[int] = ()) -> dict[str, Any]:
    """A passage's `ais` field, from the vessels within reach while it lasted.

    Each one's `p` is its share of the sound, if all were equally loud and sound spread as 1/r². Those that are
    `mistimed` count for less, and where the best is one, a boat without AIS gets an equal share.
    """
    if not near:
        return no_vessel("none")
    weights = {it.mmsi: max(it.range_m, NEAREST_M) ** -2 * (MISTIMED if it.mmsi in mistimed else 1) for it in near}
    ranked, total = sorted(near, key=lambda it: -weights[it.mmsi])[:MOST_CANDIDATES], sum(weights.values())
    total += weights[ranked[0].mmsi] * (ranked[0].mmsi in mistimed)
    candidates = [describe(it, name) | {"p": round(weights[it.mmsi] / total, 3)} for it in ranked]
    if candidates[0]["p"] < LIKELY:
        return no_vessel("ambiguous") | {"candidates": candidates}
    return {"status": "matched", **describe(ranked[0], name), "candidates": candidates}


def misfit(approach: AisApproach, start: float, end: float) -> float:
    """How far from a passage's middle the vessel was closest: from 0, to 1 at either end."""
    return round(abs(2 * approach.closest - start - end) / max(end - start, 1.0), 2)


class AisHeard(Data):
    """A passage, and the vessels that it may have been."""

    channel: int
    start: float
    end: float
    open: bool
    finding: dict[str, Any]
    judged: float
    """Its end when `finding` was made."""
    misfit: float
    """Of the vessel that `finding` names."""


class AisWatch(Data):
    """One sensor's listening, and the visits that it has not yet accounted for."""

    since: float = 0.0
    examined: float = 0.0
    listened: float = 0.0
    """The sensor listened without a break from `since` to here, and visits are known up to `examined`."""
    visits: dict[int, AisApproach] = field(default_factory=dict)
    passages: dict[str, AisHeard] = field(default_factory=dict)

    def unclaimed(
        self, near: list[AisApproach], passage_id: str, channel: int, start: float, end: float
    ) -> list[AisApproach]:
        """`near`, less the vessels of other passages on this channel at this time that fit them at least as well.

        One vessel is not two passages at once, so this is what shows a boat without AIS beside a ship.
        """
        claims = {
            other.finding["mmsi"]: other.misfit
            for key, other in self.passages.items()
            if other.channel == channel
            and key != passage_id
            and min(end, other.end) - max(start, other.start)
            > min(TOGETHER_S, (end - start) / 2, (other.end - other.start) / 2)
        }
        return [it for it in near if it.mmsi not in claims or misfit(it, start, end) < claims[it.mmsi]]

    def mistimed(self, near: list[AisApproach], start: float, end: float, *, ended: bool) -> set[int]:
        """The vessels that were already leaving when a passage began, or still coming when it ended.

        That says nothing where the listening began or ended with it.
        """
        edges = [start] * (self.since <= start - OUTSIDE_S < self.listened) + [end] * (
            ended and self.listened >= end + OUTSIDE_S
        )
        return {it.mmsi for it in near if any(abs(it.closest - edge) < 1 for edge in edges)}

    def bystanders(self, near: list[AisApproach], start: float, end: float, *, ended: bool) -> set[int]:
        """The vessels that were out of reach for most of a passage, and came no closer during it than at one end."""
        coming = {it.mmsi for it in near if not ended and abs(it.closest - end) < 1}
        brief = {it.mmsi for it in near if it.last - it.first < (end - start) / 2}
        return brief & (coming | self.mistimed(near, start, end, ended=ended))

    def see(self, approach: AisApproach) -> None:
        """Add an approach to its vessel's visit."""
        visit = self.visits.get(approach.mmsi, approach)
        nearer = min(visit, approach, key=lambda each: each.range_m)
        self.visits[approach.mmsi] = replace(nearer, first=visit.first, last=max(visit.last, approach.last))

    def unheard(self, now: float) -> Iterator[tuple[AisApproach, bool]]:
        """Close the visits that are over by `now`. Yields each that was not heard, and whether a passage masked it."""
        for visit in list(self.visits.values()):
            if now - visit.last < ABSENCE_S and now - visit.first < LONGEST_VISIT_S:
                continue
            del self.visits[visit.mmsi]
            during = [
                heard for heard in self.passages.values() if heard.start <= visit.last and visit.first <= heard.end
            ]
            shares = [each for heard in during for each in heard.finding["candidates"] if each["mmsi"] == visit.mmsi]
            if not any(each["p"] >= POSSIBLE for each in shares):
                yield visit, any(heard.start <= visit.closest <= heard.end for heard in during)
        under_way = (max(heard.start, now - LONGEST_VISIT_S) for heard in self.passages.values() if heard.open)
        needed = min([now, *under_way, *(visit.first for visit in self.visits.values())])
        self.passages = {key: heard for key, heard in self.passages.items() if heard.open or heard.end >= needed}
