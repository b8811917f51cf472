"""Contacts as GeoJSON."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wakeline.formats.geojson import feature, write_features
from wakeline.nodes.store import Fields, Filter, Store

PROPERTIES = ("id", "name", "mmsi", "dark", "start", "end", "speed_kn", "course_deg", "sensors")


def trail_of(contact: Fields) -> list[list[float]]:
    """A contact's times, latitudes and longitudes. One that was stored in format 1 has only its last position."""
    last = [[contact["time"] + contact["duration_s"], *contact["position"]]] if contact["position"] else []
    return list(contact.get("trail") or last)


def write_trails(store: Store, where: Filter, path: Path) -> Path:
    """A line for each contact that has a position, and begins in the period."""
    since, until = where.span
    contacts = store.records("contact", since=since, until=until)
    write_features(path, _features(one for one in contacts if where.sensor in (None, *one["sensors"])))
    return path


def _features(contacts: Iterable[Fields]) -> Iterator[Fields]:
    for contact in contacts:
        if trail := trail_of(contact):
            yield feature([point[1:] for point in trail], {name: contact.get(name) for name in PROPERTIES})
