"""A group of tracks as the record that users see."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from wakeline.formats.times import iso_utc
from wakeline.nodes.fusion.beliefs import Belief, across_sensors, over_time
from wakeline.nodes.fusion.sensor_tracks import Report, SensorTrack
from wakeline.nodes.store.rows import Fields


def contact_id(tracks: Sequence[SensorTrack]) -> str:
    """From the earliest track, so that it holds as the contact grows, and across restart and replay."""
    first = tracks[0]
    # A passage's start may be refined as it goes on, and its name is never used again.
    once = first.passage and not first.passage["cut"]
    return hashlib.sha256(ascii((first.sensor, first.name, once or first.start)).encode()).hexdigest()[:12]


def describe(tracks: Sequence[SensorTrack], correlation: float) -> Fields:
    """The span, last position, classes and evidence of one object's tracks."""
    start, end = tracks[0].start, max(track.end for track in tracks)
    clock = all(report.clock for track in tracks for report in track.latest.values())
    fixes = [track.fixes[-1] for track in tracks if track.fixes]
    classes = list(_classes(tracks, correlation))
    return {
        "sensors": sorted({track.sensor for track in tracks}),
        "time": start,
        "start": iso_utc(start) if clock else None,
        "end": iso_utc(end) if clock else None,
        "duration_s": round(end - start, 3),
        "position": list(max(fixes)[1:]) if fixes else None,
        "disagreement": any(found["disagreement"] for found in classes),
        "classes": classes,
        "evidence": [piece for track in tracks for piece in _evidence(track, correlation)],
    }


def _classes(tracks: Sequence[SensorTrack], correlation: float) -> Iterator[Fields]:
    """One classification for each set of labels. A sensor's channels and stages rest on the same observations."""
    sets: defaultdict[tuple[str, ...], defaultdict[str, list[Report]]] = defaultdict(lambda: defaultdict(list))
    for track in tracks:
        for report in track.reports.values():
            if report.candidates:
                sets[tuple(report.candidates)][track.sensor].append(report)
    for _, by_sensor in sorted(sets.items()):
        beliefs = {sensor: over_time(reports, correlation) for sensor, reports in sorted(by_sensor.items())}
        stated = {sensor: belief.label for sensor, belief in beliefs.items() if belief.label is not None}
        yield {
            "kinds": sorted({report.kind for reports in by_sensor.values() for report in reports}),
            **_classification(across_sensors(list(beliefs.values()))),
            "disagreement": stated if len(set(stated.values())) > 1 else {},
        }


def _evidence(track: SensorTrack, correlation: float) -> Iterator[Fields]:
    """What each stage said of a track."""
    for kind, latest in sorted(track.latest.items()):
        reports = [report for report in track.reports.values() if report.kind == kind]
        labels = next((report.candidates.keys() for report in reversed(reports) if report.candidates), None)
        if labels:
            belief = over_time((report for report in reports if report.candidates.keys() == labels), correlation)
        else:
            belief = Belief(next((report.label for report in reversed(reports) if report.label), None), {})
        start = min(report.first for report in reports)
        yield {
            "sensor": track.sensor,
            "kind": kind,
            "track": track.name,
            "time": start,
            "duration_s": round(latest.end - start, 3),
            **_classification(belief),
            "position": next((report.position for report in reversed(reports) if report.position), None),
            "details": latest.details,
        }


def _classification(belief: Belief) -> Fields:
    candidates = [{"label": label, "p": round(p, 4)} for label, p in belief.candidates.items()]
    return {"label": belief.label, "candidates": candidates}
