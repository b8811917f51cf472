"""A store's results as rows under headings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from wakeline.formats.times import iso_utc
from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.rows import LEVEL_BANDS, Fields
from wakeline.pipeline.errors import InputError, require

if TYPE_CHECKING:
    import pandas

Table = tuple[Sequence[str], Iterable[Sequence[object]]]

# Each column is the field of that path in a record, and is headed by the path with underscores.
_PASSAGE = """
    id state sensor channel start end duration_s file offset_s line_hz shaft_hz blade_hz blades
    best.shaft_hz best.blades best.p score stationary
    level_db band_63_db band_125_db loudest_db loudest excess_db level_unit
    ais.status ais.mmsi ais.name ais.range_m ais.speed_kn
    review.verdict review.shaft_hz review.blades review.vessel review.note
    cues tones_hz closest continues warnings
"""
_TIMES = ("start", "end", "closest", "loudest", "hour")
# The endings of columns' names, by which a column with no value at all still gets its type.
_WHOLE_NUMBERS, _MEASURES = ("blades", "mmsi", "passages"), ("_s", "_hz", "_db", "_m", "_kn", "_p", "_share")
_UNHEARD = "sensor start end closest mmsi name range_m speed_kn masked"
_CONTACT = """
    id type start end time duration_s disagreement
    evidence.sensor evidence.kind evidence.track evidence.label best.label best.p
"""


def passages(store: Store, where: Filter) -> Table:
    """A row a passage, with its best candidate, which is there even where no answer is stated."""
    records = (
        record
        | {
            "best": next(iter(record["candidates"]), None),
            "cues": " ".join(record["cues"]),
            "tones_hz": " ".join(f"{tone['hz']:.1f}" for tone in record["tones"]) or None,
            "warnings": "; ".join(record.get("warnings", ())) or None,
        }
        for record in store.passages(where)
    )
    return _columns(_PASSAGE, records)


def presence(store: Store, where: Filter) -> Table:
    """A row for each channel and UTC hour. An hour with no effort says nothing of vessels, and its cells are empty."""

    def rows() -> Iterator[Sequence[object]]:
        for one in store.presence(where):
            hours = zip(*(a.tolist() for a in (one.time, one.effort_s, one.present_s, one.passages)), strict=True)
            for time, effort_s, present_s, begun in hours:
                heard = (present_s, round(present_s / effort_s, 4), begun) if effort_s else (None, None, begun or None)
                yield one.sensor, one.channel, iso_utc(time), effort_s, *heard

    return ("sensor", "channel", "hour", "effort_s", "present_s", "present_share", "passages"), rows()


def effort(store: Store, where: Filter) -> Table:
    """A row for each unbroken stretch listened to."""
    return _columns("sensor channel start end offset_s duration_s", map(_timed, store.effort(where)))


def levels(store: Store, where: Filter) -> Table:
    """A row for each channel and minute."""
    paths = f"sensor channel start offset_s duration_s {' '.join(LEVEL_BANDS)} unit"
    return _columns(paths, map(_timed, store.levels(where)))


def unheard(store: Store, where: Filter) -> Table:
    """A row for each vessel whose AIS came within reach, and that was not heard."""
    records = (one for one in _records(store, "unheard", where) if where.sensor in (None, one["sensor"]))
    return _columns(_UNHEARD, records)


def contacts(store: Store, where: Filter) -> Table:
    """A row for each piece of evidence of each contact, and of each report that is unassigned."""
    records = (
        record | {"evidence": piece, "best": next(iter(piece["candidates"]), None)}
        for type in ("contact", "unassigned")
        for record in _records(store, type, where)
        if where.sensor in (None, *record["sensors"])
        for piece in record["evidence"]
    )
    return _columns(_CONTACT, records)


TABLES: dict[str, Callable[[Store, Filter], Table]] = {
    table.__name__: table for table in (passages, presence, effort, levels, unheard, contacts)
}


def data_frame(store: Store, name: str, where: Filter) -> "pandas.DataFrame":
    """One of the `TABLES`, with its times as UTC timestamps."""
    if name not in TABLES:
        raise InputError(f"a store has no table {name!r}; choose from {', '.join(TABLES)}")
    require("pandas", "tables")
    import pandas

    headings, rows = TABLES[name](store, where)
    frame = pandas.DataFrame(list(rows), columns=list(headings))
    for column in frame.columns:
        if column in _TIMES:
            frame[column] = pandas.to_datetime(frame[column], utc=True, format="ISO8601")
        elif column.endswith(_WHOLE_NUMBERS):
            frame[column] = frame[column].astype("Int64")
        elif column.endswith(_MEASURES) and column != "tones_hz":
            frame[column] = frame[column].astype(float)
    return frame


def _records(store: Store, type: str, where: Filter) -> Iterator[Fields]:
    records = store.records(type, since=where.span[0], until=where.span[1])
    return (one for one in records if one.get("start") or not where.omits_undated)


def _timed(stretch: Fields) -> Fields:
    time, duration_s = stretch["time"], round(stretch["duration_s"], 3)
    when = {"start": iso_utc(time), "end": iso_utc(time + duration_s)} if stretch["clock"] else {"offset_s": time}
    return stretch | when | {"duration_s": duration_s}


def _columns(paths: str, records: Iterable[Fields]) -> Table:
    keys = [path.split(".") for path in paths.split()]
    return ["_".join(path) for path in keys], ([reduce(_field, path, record) for path in keys] for record in records)


def _field(record: Any, key: str) -> Any:
    return record.get(key) if record else None
