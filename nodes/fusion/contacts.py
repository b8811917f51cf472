"""A group of tracks as the record that users see."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from wakeline.formats.times import iso_utc
from wakeline.nodes.fusion.beliefs import HIGHEST_P, Belief, Opinion, combined, comparable, disagreeing, over_time
from wakeline.nodes.fusion.sensor_tracks import Report, SensorTrack
from wakeline.nodes.store.rows import Fields

# A trail has up to this many points, evenly spread, and its last.
TRAIL_POINTS = 120


def contact_id(tracks: Sequence[SensorTrack]) -> str:
    """From the earliest track, so that it holds as the contact grows, and across restart and replay."""
    first = tracks[0]
    # A passage's start may be refined as it goes on, and its name is never used again.
    once = first.passage and not first.passage["cut"]
    return hashlib.sha256(ascii((first.sensor, first.name, once or first.start)).encode()).hexdigest()[:12]


def describe(tracks: Sequence[SensorTrack], correlation: float) -> Fields:
    """The name, span, motion, classes and evidence of one object's tracks."""
    start, end = tracks[0].start, max(track.end for track in tracks)
    clock = all(report.clock for track in tracks for report in track.latest.values())
    fixes = [track.fixes[-1] for track in tracks if track.fixes]
    classes = list(_classes(tracks, correlation))
    evidence = [piece for track in tracks for piece in _evidence(track, correlation)]
    identity = _identity(evidence)
    return {
        **identity,
        "dark": identity["mmsi"] is None and any(map(_lacks_ais, tracks)),
        "sensors": sorted({track.sensor for track in tracks}),
        "time": start,
        "start": iso_utc(start) if clock else None,
        "end": iso_utc(end) if clock else None,
        "duration_s": round(end - start, 3),
        "position": list(max(fixes)[1:]) if fixes else None,
        **_motion(tracks),
        "disagreement": any(found["disagreement"] for found in classes),
        "classes": classes,
        "evidence": evidence,
    }


def _identity(evidence: Sequence[Fields]) -> Fields:
    """The vessel's `mmsi`, and its `name`: from AIS, or else as it was identified."""
    of_ais = [one for one in evidence if one["kind"] in ("ais", "track")]
    reported = [{"name": one["label"], "mmsi": one["details"].get("mmsi")} for one in of_ais]
    matched = [one["details"].get("ais") or {} for one in evidence if one["kind"] == "passage"]
    identified = [{"name": one["label"]} for one in evidence if one["kind"] == "identify"]
    sources = [*reported, *matched, *identified]
    return {key: next((source[key] for source in sources if source.get(key)), None) for key in ("name", "mmsi")}


def _lacks_ais(track: SensorTrack) -> bool:
    """Whether radar or sound has it while AIS is being received, and does not."""
    return bool(track.motion.get("dark")) or (track.passage.get("ais") or {}).get("status") == "none"


def _motion(tracks: Sequence[SensorTrack]) -> Fields:
    """The last speed and course, and the trail of `tracks` or else of the sensor that placed it most."""
    reports = [report for track in tracks for report in track.latest.values() if "speed_kn" in report.details]
    last = max(reports, key=lambda report: report.end).details if reports else {}
    by_sensor: defaultdict[str, list[tuple[float, ...]]] = defaultdict(list)
    for track in [track for track in tracks if track.motion] or tracks:
        by_sensor[track.sensor] += track.fixes
    fixes = max(by_sensor.values(), key=len)
    fixes.sort()
    kept = [*fixes[: -1 : math.ceil(len(fixes) / TRAIL_POINTS) or 1], *fixes[-1:]]
    trail = [[round(time, 1), round(latitude, 6), round(longitude, 6)] for time, latitude, longitude in kept]
    return {"speed_kn": last.get("speed_kn"), "course_deg": last.get("course_deg"), "trail": trail}


def _classes(tracks: Sequence[SensorTrack], correlation: float) -> Iterator[Fields]:
    """One classification for each group of models that share labels. A sensor's channels count as one."""
    by_model: defaultdict[tuple[tuple[str, ...], str], list[Report]] = defaultdict(list)
    for track in tracks:
        for report in track.reports.values():
            if report.candidates:
                by_model[tuple(report.candidates), track.sensor].append(report)
    opinions = [
        Opinion(sensor, sorted({report.kind for report in reports}), over_time(reports, correlation))
        for (_, sensor), reports in sorted(by_model.items())
    ]
    for group in comparable(opinions):
        yield {
            "kinds": sorted({kind for one in group for kind in one.kinds}),
            **_classification(combined(group)),
            "disagreement": _by_speaker(disagreeing(group)),
        }


def _by_speaker(opinions: Sequence[Opinion]) -> dict[str, str | None]:
    """Each one's label, by its sensor, and by its stage too where a sensor has several."""
    models = Counter(one.sensor for one in opinions)
    names = [one.sensor if models[one.sensor] == 1 else " ".join([one.sensor, *one.kinds]) for one in opinions]
    return {name: one.belief.label for name, one in zip(names, opinions, strict=True)}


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
            "channel": track.passage.get("channel"),
            "time": start,
            "start": iso_utc(start) if latest.clock else None,
            "duration_s": round(latest.end - start, 3),
            **_classification(belief),
            "position": next((report.position for report in reversed(reports) if report.position), None),
            "details": latest.details,
        }


def _classification(belief: Belief) -> Fields:
    candidates = [{"label": label, "p": round(min(p, HIGHEST_P), 4)} for label, p in belief.candidates.items()]
    return {"label": belief.label, "candidates": candidates}
