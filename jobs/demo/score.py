"""The demo's contacts beside its truth."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from wakeline.nodes.store import Fields

# A shaft rate is right within this share.
SHAFT_SHARE = 0.03
# Each answer, and the kind of evidence that gives it.
ANSWERS = {
    "class": "hrrp",
    "image": "imagery",
    "shaft_hz": "passage",
    "blades": "passage",
    "identity": "identify",
    "mmsi": "ais",
}


def judge(truths: Sequence[Fields], found: Sequence[Fields], kinds: Collection[str]) -> tuple[list[Fields], Fields]:
    """For each vessel, its truth, its contact's answers and a mark for each; and the totals.

    `found` are contacts and unassigned reports, and `kinds` the kinds of evidence that the graph can give. A mark is
    `right`, `wrong` or `open`, which is no answer where there is one. A vessel is `whole` where one contact has all
    of its evidence, of every kind, and no other's.
    """
    contacts = [one for one in found if one["type"] == "contact"]
    owners = {id(piece): _owner(truths, piece) for one in found for piece in one["evidence"]}
    asked = [name for name, kind in ANSWERS.items() if kind in kinds]
    rows: list[Fields] = []
    for truth in truths:
        own = {key for key, owner in owners.items() if owner is truth}
        held = [[piece for piece in one["evidence"] if id(piece) in own] for one in contacts]
        best = max(range(len(held)), key=lambda at: (len(held[at]), contacts[at]["duration_s"]), default=None)
        contact = contacts[best] if best is not None and held[best] else None
        evidence = contact["evidence"] if contact else []
        due = {ANSWERS[name] for name in asked if truth[name] is not None}
        whole = {id(piece) for piece in evidence} == own and due <= {piece["kind"] for piece in evidence}
        said = answers(evidence)
        marks = {name: _mark(name, truth[name], said[name]) for name in asked}
        rows.append(truth | {"contact": contact and contact["id"], "whole": whole, "found": said, "marks": marks})
    totals = {
        "type": "score",
        "vessels": len(truths),
        "whole": sum(row["whole"] for row in rows),
        "extra_contacts": len({one["id"] for one in contacts} - {row["contact"] for row in rows}),
        "unassigned": len(found) - len(contacts),
        **{name: {"right": 0, "open": 0, "wrong": 0} | Counter(row["marks"][name] for row in rows) for name in asked},
    }
    return rows, totals


def _owner(truths: Sequence[Fields], piece: Fields) -> Fields | None:
    """The vessel whose time a piece of evidence fits best, as their overlap over their union."""

    def fit(truth: Fields) -> float:
        starts, ends = (piece["time"], truth["time"]), [one["time"] + one["duration_s"] for one in (piece, truth)]
        return float((min(ends) - max(starts)) / (max(ends) - min(starts)))

    best = max(truths, key=fit)
    return best if fit(best) >= 0 else None


def answers(evidence: Sequence[Fields]) -> Fields:
    """What a contact says, each from its longest piece of evidence of that kind."""
    longest = {piece["kind"]: piece for piece in sorted(evidence, key=lambda piece: piece["duration_s"])}
    heard = longest["passage"]["details"] if "passage" in longest else {}
    return {
        "class": longest.get("hrrp", {}).get("label"),
        "image": longest.get("imagery", {}).get("label"),
        "shaft_hz": heard.get("shaft_hz"),
        "blades": heard.get("blades"),
        "identity": longest.get("identify", {}).get("label"),
        "mmsi": int(longest["ais"]["track"]) if "ais" in longest else None,
    }


def _mark(name: str, truth: object, answer: object) -> str:
    if name == "shaft_hz" and isinstance(truth, float) and isinstance(answer, float):
        return "right" if math.isclose(truth, answer, rel_tol=SHAFT_SHARE) else "wrong"
    return "right" if answer == truth else "open" if answer is None else "wrong"
