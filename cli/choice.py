"""`--sensor`, `--since` and `--until`: the part of a store that `report` and `export` cover."""

from datetime import UTC, tzinfo

from wakeline.formats.times import parse_time
from wakeline.nodes.store import Filter, Store
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.settings import suggest

MOST_SUGGESTED = 50


def chosen(store: Store, sensor: str | None, since: str | None, until: str | None, zone: tzinfo = UTC) -> Filter:
    """The options as a filter. Those that could only choose nothing are refused."""
    begin, end = _time("--since", since, zone), _time("--until", until, zone)
    if begin is not None and end is not None and end <= begin:
        raise InputError(f"--until {until} must come after --since {since}")
    if sensor is not None and sensor not in (known := store.sensors()):
        raise InputError(f"{store.folder}: no sensor is called {sensor}. {suggest(sensor, known[:MOST_SUGGESTED])}")
    return Filter(sensor=sensor, since=begin, until=end)


def _time(option: str, text: str | None, zone: tzinfo) -> float | None:
    with naming(option):
        return None if text is None else parse_time(text, zone)
