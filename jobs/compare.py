"""How two result stores differ, over the time that both listened to."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from wakeline.nodes.store import Fields, Store, differences

# Smaller differences are no news: two bins of a shaft line, one step of the tracker, and less than any calibration.
RATE_SHARE = 0.02
TIME_S = 10
LEVEL_DB = 0.5
_TOLERANCES = {"time": TIME_S, "duration_s": TIME_S, "level_db": LEVEL_DB}
_MEASURED = ("time", "duration_s", "cues", "line_hz", "shaft_hz", "blades", "level_db")
_COMPARED = (*_MEASURED, "ais", "mmsi", "labels", "tracks")
_JUDGING = ("confirmed", "corrected", "rejected")
# Settings that say where a run worked and wrote, and change no result.
_PLACES = (".out", ".folder", ".index", ".process", ".host", ".publish", ".updates")

Channel = tuple[str, int, bool]


def compare(a: Store, b: Store) -> tuple[list[Fields], Fields]:
    """Each passage or contact that differs, in order of time, and a summary."""
    efforts = _effort(a), _effort(b)
    heard = _passages(a), _passages(b)
    pairs, outside = [], [0, 0]
    for channel in heard[0].keys() | heard[1].keys():
        for one, other in match(heard[0][channel], heard[1][channel]):
            # What the other run never listened to, it did not miss.
            if one and not other and not _within(efforts[1][channel], one):
                outside[0] += 1
            elif other and not one and not _within(efforts[0][channel], other):
                outside[1] += 1
            else:
                pairs.append((one, other))
    contacts = _contacts(a), _contacts(b)
    spans = [_span(effort, some) for effort, some in zip(efforts, contacts, strict=True)]
    seen = [
        (one, other)
        for one, other in match(*contacts)
        if (one and other) or (one and _within(spans[1], one)) or (other and _within(spans[0], other))
    ]

    found = [_difference(of, *pair) for of, some in (("passage", pairs), ("contact", seen)) for pair in some]
    counts = Counter((one["of"], one["change"]) for one in found)
    changes = ("same", "changed", "only in a", "only in b")
    summary = {
        "type": "comparison",
        **{f"{of}s": {change: counts[of, change] for change in changes} for of in ("passage", "contact")},
        "effort_s": [round(sum(end - start for spans in e.values() for start, end in spans), 3) for e in efforts],
        "outside_common_effort": outside,
        "reviews": _reviews(pairs),
        "settings": _settings(a.runs()[-1], b.runs()[-1]) if a.runs() and b.runs() else {},
    }
    differing = (one for one in found if one["change"] != "same")
    return sorted(differing, key=lambda one: (one["time"], one["sensor"], one["id"])), summary


def match(ones: list[Fields], others: list[Fields]) -> Iterator[tuple[Fields | None, Fields | None]]:
    """Pair contacts, or one channel's passages, each list in order of time. Ids would not do: they move with starts."""
    starts = [other["time"] for other in others]
    latest_ends = list(accumulate((other["time"] + other["duration_s"] for other in others), max))
    fits: list[tuple[bool, float, int, int]] = []
    for i, one in enumerate(ones):
        start, end = one["time"], one["time"] + one["duration_s"]
        for j in range(bisect_left(latest_ends, start), bisect_right(starts, end)):
            other = others[j]
            common_s = min(end, other["time"] + other["duration_s"]) - max(start, other["time"])
            if common_s > 0 or one["id"] == other["id"]:
                overlap = common_s / max(one["duration_s"], other["duration_s"], 1)
                fits.append((not _alike(one, other), -overlap, i, j))
    # Pairs that are alike come first, and then those that overlap most.
    free_ones, free_others = dict(enumerate(ones)), dict(enumerate(others))
    for *_, i, j in sorted(fits):
        if i in free_ones and j in free_others:
            yield free_ones.pop(i), free_others.pop(j)
    yield from ((one, None) for one in free_ones.values())
    yield from ((None, other) for other in free_others.values())


def _settings(*runs: Fields) -> dict[str, list[Any]]:
    """What differs between two runs. A recording stands in for some nodes and leaves out others, which is no change."""
    graphs = [run.get("graph", {}).get("nodes", {}) for run in runs]
    played = [{name for name, node in nodes.items() if node["kind"] == "recording"} for nodes in graphs]
    aside = set().union(*played)
    for own, other, replayed in zip(graphs, graphs[::-1], played, strict=True):
        aside |= other.keys() - own.keys() if replayed else set()
    kept = [
        {**run, "start": None, "changes": None, "graph": {"nodes": {k: v for k, v in nodes.items() if k not in aside}}}
        for run, nodes in zip(runs, graphs, strict=True)
    ]
    return {name: values for name, values in differences(kept[0], kept[1]).items() if not name.endswith(_PLACES)}


def _alike(one: Fields, other: Fields) -> bool:
    """Of two vessels at once, the comb or the tracks say which is which."""
    if "tracks" in one:
        return not set(one["tracks"]).isdisjoint(other["tracks"])
    return not _differs("line_hz", one["line_hz"], other["line_hz"])


def _difference(of: str, one: Fields | None, other: Fields | None) -> Fields:
    either = one or other or {}
    changes = {}
    if one and other:
        changes = {
            name: [one[name], other[name]]
            for name in _COMPARED
            if name in one and one[name] != other[name] and _differs(name, one[name], other[name])
        }
    change = "only in a" if other is None else "only in b" if one is None else "changed" if changes else "same"
    place = {name: either.get(name) for name in ("id", "sensor", "channel", "time", "start")}
    return {"type": "difference", "of": of, "change": change, **place, "changes": changes, "a": one, "b": other}


def _differs(name: str, one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is not other
    if name.endswith("_hz"):
        return not math.isclose(one, other, rel_tol=RATE_SHARE)
    return bool(abs(one - other) > _TOLERANCES[name] if name in _TOLERANCES else one != other)


def _reviews(pairs: Iterable[tuple[Fields | None, Fields | None]]) -> Fields:
    """Of the passages that a person judged in either store, how many each run has as that person would."""
    judged, agree = 0, [0, 0]
    for pair in pairs:
        reviewed = next((one for one in pair if one and one["review"] and one["review"]["verdict"] in _JUDGING), None)
        if reviewed:
            review = reviewed["review"]
            fallback = reviewed if review["verdict"] == "confirmed" else {}
            right = {name: value for name in ("shaft_hz", "blades") if (value := review[name] or fallback.get(name))}
            judged += 1
            for side, one in enumerate(pair):
                if review["verdict"] == "rejected":
                    agree[side] += one is None
                elif one:
                    agree[side] += not any(_differs(name, value, one[name]) for name, value in right.items())
    return {"judged": judged, "agree": agree}


def _passages(store: Store) -> defaultdict[Channel, list[Fields]]:
    found = defaultdict(list)
    for record in store.passages():
        ais = record.get("ais") or {}
        kept = ("id", "sensor", "channel", "start", *_MEASURED, "review")
        brief = {name: record.get(name) for name in kept} | {"ais": ais.get("status"), "mmsi": ais.get("mmsi")}
        found[record["sensor"], record["channel"], record["start"] is not None].append(brief)
    return found


def _contacts(store: Store) -> list[Fields]:
    return [
        {name: record[name] for name in ("id", "sensor", "start", "time", "duration_s")}
        | {
            "labels": [found["label"] for found in record["classes"]],
            "tracks": sorted({f"{piece['sensor']} {piece['track']}" for piece in record["evidence"]}),
        }
        for record in store.records("contact")
    ]


def _effort(store: Store) -> defaultdict[Channel, list[tuple[float, float]]]:
    found = defaultdict(list)
    for one in sorted(store.effort(), key=lambda one: one["time"]):
        found[one["sensor"], one["channel"], one["clock"]].append((one["time"], one["time"] + one["duration_s"]))
    return found


def _span(effort: Mapping[Channel, list[tuple[float, float]]], contacts: list[Fields]) -> list[tuple[float, float]]:
    """From the first to the last moment of a store. Radar and images keep no effort of their own."""
    times = [time for stretches in effort.values() for stretch in stretches for time in stretch]
    times += [time for one in contacts for time in (one["time"], one["time"] + one["duration_s"])]
    return [(min(times), max(times))] if times else []


def _within(stretches: list[tuple[float, float]], passage: Fields) -> bool:
    middle = passage["time"] + passage["duration_s"] / 2
    at = bisect_right(stretches, (middle, math.inf))
    return at > 0 and middle <= stretches[at - 1][1]
