"""Messages as the records that users see, and as rows of the store."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import msgpack
import numpy as np

from wakeline.nodes.messages.acoustic import Detection, Passage, Picture
from wakeline.pipeline.messages import Gap, Message, Notice, Record

Fields = dict[str, Any]
Row = tuple[Any, ...]
Table = tuple[Sequence[str], Iterable[Sequence[object]]]
"""Headings, and the rows under them."""
Query = Callable[[str, Sequence[Any]], Iterator[sqlite3.Row]]
"""Runs SQL with the values of its placeholders."""
AisStatus = Literal["matched", "ambiguous", "none", "no coverage", "unknown"]
LEVEL_BANDS = ("broadband_db", "band_63_db", "band_125_db")
# What a passage of format 1, which was always heard by its propeller, has for the fields that came later.
FORMAT_1_FIELDS: Fields = {"cues": ["propeller"], "tones": [], "closest_s": None, "closest": None}


def as_record(message: Message) -> Fields | None:
    """The JSON line of a passage, gap, notice or record. None for other messages, and for a recording's plain end."""
    match message:
        case Passage():
            return message.record()
        case Detection() if message.state == "rejected":
            return message.record()
        case Record():
            return message.fields
        case Gap() if message.cause != "end":
            # A feed tells of an outage when it notices it, and again with its length.
            return {"type": "gap", "id": f"{message.sensor} {message.time:.3f}", **vars(message)}
        case Notice():
            fields = {"type": "notice", **vars(message), "channels": list(message.channels)}
            return {name: value for name, value in fields.items() if value or name not in ("trouble", "channels")}
    return None


def is_final(fields: Mapping[str, Any]) -> bool:
    """Whether a record belongs among the results: it is not under way, and does not withdraw one that only was."""
    return fields.get("state") != "open" and not fields.get("provisional")


def to_json(fields: Mapping[str, Any]) -> str:
    """One line of strict JSON. A number that is not finite is unknown, and so null."""
    try:
        return json.dumps(fields, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(fields), parse_constant=lambda _: None))


def storable(*values: Any) -> Row:
    """`values` as SQLite takes them: a file's name may hold bytes that are no text."""
    return tuple(v.encode(errors="backslashreplace").decode() if isinstance(v, str) else v for v in values)


def passage_row(passage: Passage) -> Row:
    """A row of `passages`: what lists are filtered, sorted and totalled by."""
    found = passage.findings
    ais = found.get("ais") or {}
    vessel = " ".join(str(ais[key]) for key in ("name", "mmsi") if ais.get(key))
    return storable(
        *(passage.id, passage.state, passage.sensor, passage.channel, passage.clock, passage.time, passage.duration_s),
        *(passage.file, passage.line_hz, passage.shaft_hz, passage.blades, passage.score),
        *(found.get("level_db"), found.get("excess_db"), ais.get("status"), vessel or None),
        *(" ".join(passage.cues), ais.get("mmsi"), found.get("continues")),
    )


def details_row(passage: Passage, line: str) -> Row:
    """A row of `passage_details`: the JSON `line`, and the arrays."""
    waterfall, looks = passage.waterfall, passage.looks
    return storable(
        *(passage.id, line, passage.step_hz, passage.averages, passage.waterfall_hz),
        None if waterfall is None else len(waterfall),
        *(None if array is None else array.astype("<f4").tobytes() for array in (passage.features, passage.spectrum)),
        None if waterfall is None else zlib.compress(waterfall.tobytes(), 1),
        _packed(passage.pictures) if passage.pictures else None,
        *((None, None) if looks is None else (looks.astype("<f4").tobytes(), len(looks))),
    )


def _packed(pictures: Mapping[str, Picture]) -> bytes:
    plain = {
        name: {**vars(picture), "levels": picture.levels.tobytes(), "rows": len(picture.levels)}
        for name, picture in pictures.items()
        if picture.levels.size
    }
    return zlib.compress(msgpack.packb(plain, default=float), 1)


def unpacked_pictures(packed: bytes | None) -> dict[str, Picture]:
    """The `pictures` of a row of `passage_details`."""
    pictures = {}
    for name, fields in (msgpack.unpackb(zlib.decompress(packed)) if packed else {}).items():
        levels = np.frombuffer(fields.pop("levels"), np.uint8).reshape(fields.pop("rows"), -1)
        pictures[name] = Picture(levels=levels, **fields)
    return pictures


def record_row(message: Message, fields: Fields) -> Row:
    """A row of `records`. A record with no `id` is known by its content."""
    line = to_json(fields)
    content = ascii((message.sensor, float(message.time), line)).encode()
    id = str(fields.get("id") or hashlib.sha256(content).hexdigest()[:24])
    return storable(fields["type"], id, message.sensor, message.time, line)


def level_row(record: Record) -> Row:
    """A row of `levels`."""
    fields = record.fields
    return storable(
        *(record.sensor, fields["channel"], record.time, fields["clock"], fields["duration_s"], fields["unit"]),
        *(fields.get(band) for band in LEVEL_BANDS),
    )


def differences(old: Any, new: Any, place: str = "") -> dict[str, list[Any]]:
    """The leaves on which two JSON values differ, as `{"dotted.key": [old, new]}`."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        found = {}
        for key in {**old, **new}:
            found.update(differences(old.get(key), new.get(key), f"{place}.{key}" if place else key))
        return found
    return {} if old == new else {place: [old, new]}
