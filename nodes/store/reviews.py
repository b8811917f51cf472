"""A person's reviews, and how they follow a vessel when its passage is judged again and gets another id."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

from wakeline.pipeline.errors import InputError

VERDICTS = ("confirmed", "corrected", "rejected", "named", "noted")
REVIEW_FIELDS = ("time", "verdict", "shaft_hz", "blades", "vessel", "note")
PLACE = ("sensor", "channel", "clock", "time", "duration_s", "line_hz")
# One vessel's mean line moves about this much when a longer or shorter part of its passage is heard.
SAME_LINE = 0.05
# Judged again, it may be followed by its blade line in place of its shaft line. Chance hits those more easily.
SAME_HARMONIC, HIGHEST_HARMONIC = 0.02, 7
LEAST_OVERLAP = 0.5

_PLACE = ", ".join(PLACE)
_SAME_CHANNEL = "sensor = :sensor AND channel = :channel AND clock = :clock"
_OVERLAPS = f"{_SAME_CHANNEL} AND time <= :time + :duration_s AND time + duration_s >= :time"


class StaleReviewError(InputError):
    """The review that a save was to replace is no longer the stored one."""


def note_withdrawal(db: sqlite3.Connection, id: str) -> None:
    """Keep the place of a passage that is about to be deleted."""
    db.execute(f"REPLACE INTO withdrawn (id, {_PLACE}) SELECT id, {_PLACE} FROM passages WHERE id = ?", [id])


def follow_vessels(db: sqlite3.Connection, changed: Iterable[str]) -> None:
    """Find successors for the withdrawn passages at or near those `changed`, and hand their reviews on.

    The successor may be stored before the withdrawal or after it. A review never takes the place of another.
    """
    waiting: dict[str, dict[str, Any]] = {}
    for id in changed:
        sql = f"SELECT {_PLACE} FROM passages WHERE id = ?1 UNION ALL SELECT {_PLACE} FROM withdrawn WHERE id = ?1"
        if place := db.execute(sql, [id]).fetchone():
            near = db.execute(f"SELECT * FROM withdrawn WHERE successor IS NULL AND {_OVERLAPS}", dict(place))
            waiting |= {row["id"]: dict(row) for row in near}
    if not waiting:
        return
    # The bound lets the search use the index of times.
    (longest_s,) = db.execute("SELECT max(duration_s) FROM passages").fetchone()
    sql = f"SELECT id, {_PLACE} FROM passages WHERE state = 'ended' AND {_OVERLAPS} AND time >= :time - :longest_s"
    pairs = [
        (fit, old["id"], new["id"])
        for old in waiting.values()
        for new in db.execute(sql, old | {"longest_s": longest_s})
        if (fit := _fit(old, new))
    ]
    for _, old_id, new_id in sorted(pairs, reverse=True):
        if waiting.pop(old_id, None):
            db.execute("UPDATE withdrawn SET successor = ? WHERE id = ?", [new_id, old_id])
            db.execute("UPDATE OR IGNORE reviews SET id = ? WHERE id = ?", [new_id, old_id])


def unplaced(db: sqlite3.Connection) -> list[dict[str, Any]]:
    """The reviews that belong to no stored passage, as `Store.unplaced_reviews` describes them."""
    rows = db.execute(
        f"SELECT r.id, w.successor, {', '.join(f'w.{name}' for name in PLACE)},"
        f" {', '.join(f'r.{name} AS review_{name}' for name in REVIEW_FIELDS)}"
        " FROM reviews r LEFT JOIN withdrawn w USING (id)"
        " WHERE NOT EXISTS (SELECT 1 FROM passages p WHERE p.id = r.id) ORDER BY w.time, r.id"
    )
    return [
        {name: row[name] for name in ("id", "successor", *PLACE)}
        | {"review": {name: row[f"review_{name}"] for name in REVIEW_FIELDS}}
        for row in rows
    ]


def _fit(old: Mapping[str, Any], new: Mapping[str, Any]) -> float:
    """From 0, where two passages of one channel are not one vessel's, to 1, where they also have the same span."""
    end = min(old["time"] + old["duration_s"], new["time"] + new["duration_s"])
    overlap_s = end - max(old["time"], new["time"])
    shorter_s, longer_s = sorted((old["duration_s"], new["duration_s"]))
    lines_hz = [line_hz for line_hz in (old["line_hz"], new["line_hz"]) if line_hz]
    if overlap_s <= 0 or (len(lines_hz) == 2 and not _harmonically_related(*lines_hz)):
        return 0.0
    # Where only one has a comb, nothing but time says that they are the same, so that must agree for both.
    enough_s = LEAST_OVERLAP * (longer_s if len(lines_hz) == 1 else shorter_s)
    return float(overlap_s / longer_s) if overlap_s >= enough_s else 0.0


def _harmonically_related(one_hz: float, other_hz: float) -> bool:
    ratio = max(one_hz, other_hz) / min(one_hz, other_hz)
    order = round(ratio)
    return order <= HIGHEST_HARMONIC and abs(ratio / order - 1) <= (SAME_LINE if order == 1 else SAME_HARMONIC)
