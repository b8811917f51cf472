"""What the chart shows: the sensors, the contacts of a period with their trails, and the user's coastline."""

from collections.abc import Iterator

from starlette.requests import Request

from wakeline.console.queries import FilterQuery, read
from wakeline.formats.geojson import read_geojson
from wakeline.jobs.exports.trails import trail_of
from wakeline.nodes.fusion.association import LONGEST_S
from wakeline.nodes.store import Fields, Store

COAST = "coast.geojson"
# More trails than this cannot be told apart, so the latest are shown.
MOST_CONTACTS = 500
# With no period, the chart shows this long up to the latest report.
RECENT_S = 1800
_SHOWN = ("id", "state", "name", "mmsi", "dark", "speed_kn", "course_deg")


def chart(store: Store, request: Request) -> Fields:
    """The contacts that were there between `since` and `until`, each with that part of its trail.

    With neither, they are those of the half hour up to `latest`, the time of the last report.
    """
    asked = read(FilterQuery, request.query_params)
    since, until = asked.where().span
    latest = _latest(store) if asked.since is None and asked.until is None else None
    if latest is not None:
        since = latest - RECENT_S
    contacts = []
    for contact in store.records("contact", since=since - LONGEST_S, until=until, descending=True):
        trail = [point for point in trail_of(contact) if since <= point[0] < until]
        bearings = _bearings(contact, until)
        if trail or (bearings and contact["time"] + contact["duration_s"] >= since):
            contacts.append({name: contact.get(name) for name in _SHOWN} | {"trail": trail, "bearings": bearings})
        if len(contacts) > MOST_CONTACTS:
            break
    return {
        "sensors": list({one["name"]: one for one in _sensors(store)}.values()),
        "contacts": contacts[:MOST_CONTACTS],
        "latest": latest,
        "more": len(contacts) > MOST_CONTACTS,
    }


def coast(store: Store, request: Request) -> Fields:
    """The GeoJSON that the user has put in the store's folder."""
    path = store.folder / COAST
    return read_geojson(path) if path.is_file() else {"type": "FeatureCollection", "features": []}


def _bearings(contact: Fields, until: float) -> list[Fields]:
    """The last bearing before `until` on which each array heard it."""
    last_deg = {
        piece["sensor"]: point["bearing_deg"]
        for piece in contact["evidence"]
        for point in piece["details"].get("bearings", ())
        if piece["time"] + point["offset_s"] < until and point["bearing_deg"] is not None
    }
    return [{"sensor": sensor, "bearing_deg": bearing_deg} for sensor, bearing_deg in last_deg.items()]


def _latest(store: Store) -> float:
    """The end of the contact that was seen last."""
    sql = """SELECT max(time + json_extract(record, '$.duration_s')) FROM records WHERE type = 'contact'
        AND time >= (SELECT max(time) FROM records WHERE type = 'contact') - ?"""
    return float(next(store.query(sql, [LONGEST_S]))[0] or 0)


def _sensors(store: Store) -> Iterator[Fields]:
    """Each one that the last run's settings give a position. Those with a reach come last."""
    nodes = [table for run in store.runs()[-1:] for table in run.get("graph", {}).get("nodes", {}).values()]
    places = [(table.get("sensor"), table) for table in nodes]
    places += [pair for table in nodes if isinstance(table.get("sensors"), dict) for pair in table["sensors"].items()]
    for name, place in sorted(places, key=lambda pair: bool(pair[1].get("reach_m"))):
        if place.get("position"):
            name = "sensor" if name in (None, "*") else name
            yield {"name": name, "position": place["position"], "reach_m": place.get("reach_m")}
