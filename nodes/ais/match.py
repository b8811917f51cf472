"""Which vessel a passage was, and which vessels came within reach and were not heard."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import field, replace
from typing import Any, NamedTuple

from wakeline.formats.times import iso_utc
from wakeline.nodes.ais import particulars
from wakeline.nodes.ais.geometry import AisApproach, Position, ranges_m
from wakeline.nodes.ais.reports import Rows
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.ais import KNOT_M_S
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
# Even a lone ship is not certain, since a boat without AIS may be beside it.
HIGHEST_P = 0.999
# A vessel that came closer just outside a passage, while the sensor listened for this long, is an unlikely source.
OUTSIDE_S, MISTIMED = 20.0, 0.1
# A ship's range is taken this long before and after a passage.
AROUND_S = 60.0
# Sound that begins and ends needs a source whose range changes: by 5% (0.4 dB) for a ship that is closest during the
# passage, and by 3 dB for one that only comes or goes, and so explains one end at most.
LEAST_CHANGE, LEAST_CHANGE_MISTIMED = 1.05, 1.41
# The closest approach that the sound shows is this near the true one, with the recorder's drift.
CLOSEST_ERROR_S = 90.0
# Two passages that one channel hears together for this long, or for half of the shorter, are two vessels.
TOGETHER_S = 60.0
# A passage that lasts longer, such as a dredger's, is judged by this much of its end.
LONGEST_MATCH_S = 3 * 3600.0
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


def ruled_out(near: list[AisApproach], hearing: "Hearing", rows: Rows, position: Position) -> set[int]:
    """The vessels that cannot explain why a passage began and ended when it did."""
    before_m = ranges_m(rows, position, hearing.start - AROUND_S, UNDER_WAY_KN)
    after_m = ranges_m(rows, position, hearing.end + AROUND_S, UNDER_WAY_KN)
    steady = {it.mmsi for it in near if hearing.is_steady(it, before_m.get(it.mmsi), after_m.get(it.mmsi))}
    return steady | {it.mmsi for it in near if hearing.is_bystander(it)}


def no_vessel(status: str) -> dict[str, Any]:
    """A finding that names no vessel."""
    unknown = dict.fromkeys(("mmsi", "name", "range_m", "speed_kn", "closest", *particulars.FIELDS))
    return {"status": status, **unknown, "candidates": []}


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
    candidates = [describe(it, name) | {"p": min(round(weights[it.mmsi] / total, 3), HIGHEST_P)} for it in ranked]
    if candidates[0]["p"] < LIKELY:
        return no_vessel("ambiguous") | {"candidates": candidates}
    return no_vessel("matched") | describe(ranked[0], name) | {"candidates": candidates}


class Hearing(NamedTuple):
    """When a passage was heard, in UTC seconds, and what that says of each vessel that was within reach."""

    start: float
    end: float
    closest: float | None
    """Its closest approach, where the sound shows one."""
    still_open: bool
    true_start: bool
    """Whether the sensor listened before it. If not, its start says nothing."""
    true_end: bool
    """Whether it has ended, and the sensor listened after it."""

    def misfit(self, approach: AisApproach) -> float:
        """How far from the passage's closest approach, or else its middle, a vessel was closest, in half passages."""
        expected = (self.start + self.end) / 2 if self.closest is None else self.closest
        return round(2 * abs(approach.closest - expected) / max(self.end - self.start, 1.0), 2)

    def is_mistimed(self, approach: AisApproach) -> bool:
        """Whether a vessel was already leaving at the start, still coming at the end, or closest at another time."""
        if self.closest is None:
            return self._closest_at_an_end(approach)
        # A far or slow ship is within 1 dB of its loudest for this long on either side.
        flat_s = approach.range_m / 2 / (max(approach.speed_kn, UNDER_WAY_KN) * KNOT_M_S)
        return abs(approach.closest - self.closest) > max(CLOSEST_ERROR_S, flat_s)

    def is_bystander(self, approach: AisApproach) -> bool:
        """Whether a vessel was out of reach for most of the passage, and came no closer during it than at one end."""
        brief = approach.last - approach.first < (self.end - self.start) / 2
        coming = self.still_open and abs(approach.closest - self.end) < 1
        return brief and (coming or self._closest_at_an_end(approach))

    def is_steady(self, approach: AisApproach, before_m: float | None, after_m: float | None) -> bool:
        """Whether a vessel's range changed too little to be heard during the passage, and not before or after it.

        A range is None where the vessel was not under way then, or not reported: it may have started or stopped.
        """
        if not (self.true_start and self.true_end) or before_m is None or after_m is None:
            return False
        change = max(before_m, after_m) / max(min(before_m, after_m, approach.range_m), 1.0)
        return change < (LEAST_CHANGE_MISTIMED if self.is_mistimed(approach) else LEAST_CHANGE)

    def _closest_at_an_end(self, approach: AisApproach) -> bool:
        at_start, at_end = abs(approach.closest - self.start) < 1, abs(approach.closest - self.end) < 1
        return (self.true_start and at_start) or (self.true_end and at_end)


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
    heading_errors_deg: list[float] = field(default_factory=list)
    """For an array: how far its bearings were clockwise of those of the last lone ships."""

    def hearing(self, passage: Passage) -> Hearing:
        """A passage's times, beside those of the listening."""
        end, still_open = passage.time + passage.duration_s, passage.state == "open"
        start = max(passage.time, end - LONGEST_MATCH_S)
        has_closest = passage.closest_s is not None and start == passage.time
        return Hearing(
            start=start,
            end=end,
            closest=start + (passage.closest_s or 0.0) if has_closest else None,
            still_open=still_open,
            true_start=self.since <= start - OUTSIDE_S < self.listened,
            true_end=not still_open and max(self.listened - end, passage.quiet_s) >= OUTSIDE_S,
        )

    def unclaimed(self, near: list[AisApproach], passage: Passage, hearing: Hearing) -> list[AisApproach]:
        """`near`, less the vessels of other passages on this channel at this time that fit them at least as well.

        One vessel is not two passages at once, so this is what shows a boat without AIS beside a ship.
        """
        start, end = hearing.start, hearing.end
        claims = {
            other.finding["mmsi"]: other.misfit
            for key, other in self.passages.items()
            if other.channel == passage.channel
            and key != passage.id
            and min(end, other.end) - max(start, other.start)
            > min(TOGETHER_S, (end - start) / 2, (other.end - other.start) / 2)
        }
        return [it for it in near if it.mmsi not in claims or hearing.misfit(it) < claims[it.mmsi]]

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
