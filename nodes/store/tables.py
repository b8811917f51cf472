"""A store's results as rows under headings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

from wakeline.formats.times import iso_utc
from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.rows import LEVEL_BANDS, Fields, Table
from wakeline.nodes.store.ships import BAND_LEVELS, measured
from wakeline.nodes.store.soundscape import decidecade_table, share_table
from wakeline.pipeline.errors import InputError, require

if TYPE_CHECKING:
    import pandas

Step = Literal["minute", "hour", "day"]
STEPS_S: dict[Step, int] = {"minute": 60, "hour": 3600, "day": 86400}

# Each column is the field of that path in a record, and is headed by the path with underscores.
_PASSAGE = """
    id state sensor channel start end duration_s file offset_s line_hz shaft_hz blade_hz blades
    best.shaft_hz best.blades best.p score stationary
    level_db band_63_db band_125_db loudest_db loudest excess_db level_unit
    ais.status ais.mmsi ais.name ais.range_m ais.speed_kn
    review.verdict review.shaft_hz review.blades review.vessel review.note
    cues tones_hz closest closest_s continues warnings background_db loudest_s
    ais.closest ais.ship_type ais.length_m ais.beam_m ais.draught_m ais.imo
    noise.withheld noise.ship_class noise.broadband_db noise.over_reference_db
    bearing_deg bearing_sd_deg mirror_deg
"""
_SHIP = "id sensor channel ais.closest ais.mmsi ais.name ais.range_m ais.speed_kn noise.ship_class band_hz"
_TIMES = ("start", "end", "closest", "loudest", *STEPS_S)
# The endings of columns' names, by which a column with no value at all still gets its type.
_WHOLE_NUMBERS = ("blades", "mmsi", "imo", "passages")
_MEASURES = ("_s", "_hz", "_db", "_m", "_kn", "_deg", "_p", "_share")
_UNHEARD = "sensor start end closest mmsi name range_m speed_kn masked"
_CONTACT = """
    id type start end time duration_s disagreement
    evidence.sensor evidence.kind evidence.track evidence.label best.label best.p
    name mmsi dark speed_kn course_deg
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


def presence(store: Store, where: Filter, step: Step = "hour") -> Table:
    """A row for each channel and UTC step. One with no effort says nothing of vessels, and its cells are empty."""

    def rows() -> Iterator[Sequence[object]]:
        for one in store.presence(where, STEPS_S[step]):
            steps = zip(*(a.tolist() for a in (one.time, one.effort_s, one.present_s, one.passages)), strict=True)
            for time, effort_s, present_s, begun in steps:
                heard = (present_s, round(present_s / effort_s, 4), begun) if effort_s else (None, None, begun or None)
                yield one.sensor, one.channel, iso_utc(time), effort_s, *heard

    return ("sensor", "channel", step, "effort_s", "present_s", "present_share", "passages"), rows()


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


def ships(store: Store, where: Filter) -> Table:
    """A row for each band of each passage whose ship's noise was measured."""
    records = (
        passage | {"band_hz": hz} | {name: passage["noise"][name][band] for name in BAND_LEVELS}
        for passage in measured(store, where)
        for band, hz in enumerate(passage["noise"]["hz"])
    )
    return _columns(f"{_SHIP} {' '.join(BAND_LEVELS)}", records)


def share(store: Store, where: Filter, step: Step = "day") -> Table:
    """The vessels' share of the noise, for each channel, UTC step and band."""
    return share_table(store, where, STEPS_S[step])


TABLES: dict[str, Callable[..., Table]] = {
    **{each.__name__: each for each in (passages, presence, effort, levels, unheard, contacts, share, ships)},
    "decidecades": decidecade_table,
}


def table(store: Store, name: str, where: Filter, step: Step | None = None) -> Table:
    """One of the `TABLES`. Only `presence` and `share` have a `step`."""
    if name not in TABLES:
        raise InputError(f"a store has no table {name!r}; choose from {', '.join(TABLES)}")
    if step not in (None, *STEPS_S):
        raise InputError(f"{step!r} is not a step; choose from {', '.join(STEPS_S)}")
    return TABLES[name](store, where, step) if step and name in ("presence", "share") else TABLES[name](store, where)


def data_frame(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> "pandas.DataFrame":
    """A table in pandas, with its times as UTC timestamps."""
    require("pandas", "tables")
    import pandas

    frame = pandas.DataFrame(list(rows), columns=list(headings))
    for column in frame.columns:
        if column.endswith(_TIMES):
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
